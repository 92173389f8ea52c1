import itertools

import pytest
import torch
from support import random_edges, sampled
from torch.utils import data

import graphfeed as gf


@pytest.mark.parametrize("wrap", [lambda d: data.Subset(d, [0, 1]), lambda d: d + d])
def test_a_wrapper_that_hides_epochs_is_reported_on_the_second_pass(wrap):
    quiet, loader = (
        gf.GraphDataLoader(wrap(d), batch_size=None) for d in (sampled().epoch(0), sampled())
    )
    assert len(list(quiet)) == len(list(quiet)) == len(list(loader))
    with pytest.warns(gf.GraphfeedWarning, match="only epoch 0"):
        list(loader)


def test_passes_that_keep_stopping_early_are_reported():
    loader = gf.GraphDataLoader(range(50), shuffle=True)
    for epoch in (0, 1, 2):
        loader.set_epoch(epoch)
        list(itertools.islice(loader, 3))
    list(itertools.islice(loader, 3))
    with pytest.warns(gf.GraphfeedWarning, match="Call set_epoch"):
        list(itertools.islice(loader, 3))


def test_resuming_a_random_sampler_is_reported():
    loader = gf.GraphDataLoader(range(9), sampler=data.RandomSampler(range(9)))
    loader.load_state_dict(loader.state_dict())
    with pytest.warns(gf.GraphfeedWarning, match="draws a new order"):
        loader.load_state_dict(loader.state_dict() | {"position": 4})


@pytest.mark.interop
@pytest.mark.parametrize("maker", ["torch", "dgl"])
def test_dealing_out_a_loader_that_shuffles_is_reported(monkeypatch, dgl, maker):
    def inner(shuffle):
        if maker == "torch":
            return data.DataLoader(range(8), batch_size=2, shuffle=shuffle)
        graph, sampler = dgl.graph(tuple(random_edges())), dgl.dataloading.NeighborSampler([1])
        return dgl.dataloading.DataLoader(
            graph, torch.arange(8), sampler, batch_size=2, shuffle=shuffle
        )

    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(list(gf.GraphDataLoader(inner(False), use_ddp=True))) == 2
    with pytest.warns(gf.GraphfeedWarning, match="a loader that shuffles"):
        list(gf.GraphDataLoader(inner(True), use_ddp=True))
