"""What a PyG program may ask of a pass, and samples of a graph with ids of its own."""

import os

import pytest
import torch
from support import need

import graphfeed as gf


def loader(ids, **options):
    need("pyg")
    from torch_geometric.data import Data

    from graphfeed.pyg import NeighborLoader

    data = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), n_id=torch.tensor(ids), num_nodes=3)
    return NeighborLoader(data, [1], **options)


def test_samples_warn_that_they_are_joined_by_the_graphs_own_ids():
    assert loader([0, 1, 2]).samples[2].n_id.tolist() == [2, 1]
    with pytest.warns(gf.GraphfeedWarning, match="an n_id of its own"):
        assert loader([2, 1, 0]).samples[2].n_id.tolist() == [0, 1]


@pytest.mark.slow
def test_a_pass_has_a_length_and_shows_its_pinned_workers():
    pinned, core = loader([0, 1, 2], num_workers=1), min(os.sched_getaffinity(0))
    with pinned.enable_cpu_affinity(loader_cores=[core]):
        batches = pinned._get_iterator()
        assert (next(batches).n_id.tolist(), len(batches)) == ([0], 3)
        assert [os.sched_getaffinity(each.pid) for each in batches._workers] == [{core}]
