"""Copying a loader that has been used, and orders that cannot tell their length."""

import copy
import pickle

import numpy as np
import pytest
import torch
from support import NODES, assert_same, ring, sampled

import graphfeed as gf


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["after a pass", "during a pass", "after a plan"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_loader_with_persistent_workers_can_be_copied(tmp_path, moment, duplicate):
    np.save(tmp_path / "x.npy", np.arange(NODES))
    with gf.GraphDataLoader(sampled(), num_workers=1, persistent_workers=True) as loader:
        loader.attach_ndata("x", gf.open_features(tmp_path / "x.npy"))
        if moment == "after a plan":
            loader.plan("1MB")
        list(loader)
        running = iter(loader)
        taken = [next(running)] if moment == "during a pass" else []
        with duplicate(loader) as other:
            assert_same(list(other), [*taken, *running])


class Endless:
    def __init__(self, items, error):
        self.items, self.error = items, error

    def __iter__(self):
        return iter(self.items)

    def __len__(self):
        raise self.error("it depends")


@pytest.mark.parametrize("error", [ValueError, NotImplementedError, TypeError])
@pytest.mark.parametrize("role", ["sampler", "batch_sampler", "dataset"])
def test_an_order_that_refuses_to_tell_its_length(tmp_path, role, error):
    items = Endless([[2, 0], [1]] if role == "batch_sampler" else [2, 0, 1], error)
    size = {} if role == "batch_sampler" else {"batch_size": 2}
    loader = gf.GraphDataLoader(**{"dataset": range(3), role: items, **size})
    with pytest.raises(TypeError, match="no length, since its Endless has none"):
        len(loader)
    loader.load_state_dict(loader.state_dict())
    assert [batch.tolist() for batch in list(loader)] == [[2, 0], [1]]
    gf.write_samples(tmp_path, items)
    assert list(gf.SampleStore(tmp_path)) == items.items


@pytest.mark.interop
def test_pygs_dynamic_batch_sampler_can_be_planned(tmp_path, pyg):
    graphs = [ring("pyg", size, 5 * size) for size in (2, 4, 5, 1)]
    order = pyg.loader.DynamicBatchSampler(graphs, max_num=6)
    loader = gf.GraphDataLoader(graphs, batch_sampler=order)
    np.save(tmp_path / "x.npy", np.arange(30))
    loader.attach_ndata("x", gf.open_features(tmp_path / "x.npy"))
    loader.plan("1MB")
    expected = [torch.cat([graph.n_id for graph in part]) for part in (graphs[:2], graphs[2:])]
    assert_same([batch.x for batch in loader], expected)
