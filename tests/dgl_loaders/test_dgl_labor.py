"""DGL's `LaborSampler` runs on graphfeed's kernels, with DGL's distribution."""

from collections import Counter

import numpy as np
import pytest
import torch
from dgl_batches import assert_same, dgl, dl, ids_of, random_graph
from reference import agree

from graphfeed.dgl import DataLoader

pytestmark = pytest.mark.interop
STARS = 3000


@pytest.mark.parametrize("typed", [False, True], ids=["untyped", "typed"])
@pytest.mark.parametrize("idtype", [torch.int64, torch.int32], ids=str)
def test_batches_are_equal_where_nothing_is_left_to_chance(typed, idtype):
    graph = random_graph(0, typed, idtype)
    names = {"item": ["x"]} if typed else ["x"]
    sampler = dl.LaborSampler([-1, 1000], prefetch_node_feats=names, prefetch_labels=names)
    arguments = graph, ids_of(graph, "nodes"), sampler
    assert_same(*(kind(*arguments, batch_size=12) for kind in (DataLoader, dl.DataLoader)))


def outcomes(kind, graph, seeds, sampler):
    """How often a star gets each combination of edges, over all layers."""
    dgl.seed(0)
    sampler_of_nodes = getattr(sampler, "sampler", sampler)
    sampler_of_nodes.set_seed(0)
    [(*_, blocks)] = kind(graph, seeds, sampler, batch_size=STARS)
    drawn = np.zeros((len(blocks), 4 * STARS), np.bool_)
    for row, block in zip(drawn, blocks, strict=True):
        row[block.edata[dgl.EID].numpy()] = True
    return Counter(star.tobytes() for star in drawn.T.reshape(STARS, -1))


@pytest.mark.parametrize(
    ("fanouts", "dependency", "exclude"),
    [([1], False, None), ([1, 2], False, None), ([1, 2], True, None), ([2], False, "self")],
)
def test_edges_are_drawn_together_as_dgl_draws_them(fanouts, dependency, exclude):
    centres = torch.arange(STARS).repeat_interleave(4)
    graph = dgl.graph((STARS + 3 * centres + torch.tensor([0, 1, 2, 1]).repeat(STARS), centres))
    sampler, seeds = dl.LaborSampler(fanouts, layer_dependency=dependency), torch.arange(STARS)
    if exclude:
        sampler, seeds = dl.as_edge_prediction_sampler(sampler, exclude=exclude), 4 * seeds
    ours, theirs = (outcomes(kind, graph, seeds, sampler) for kind in (DataLoader, dl.DataLoader))
    assert set(ours) == set(theirs)
    assert agree(ours, theirs)


def test_destinations_share_their_sources_and_samples_repeat():
    graph = dgl.graph((torch.arange(200).repeat(50), torch.arange(50).repeat_interleave(200)))
    samples = DataLoader(
        graph, torch.arange(50).repeat(40), dl.LaborSampler([5]), batch_size=50
    ).samples
    sizes = []
    for *_, [block] in samples:
        sizes.append(len(block.edges()[0].unique()))
        assert block.in_degrees().tolist() == [sizes[-1]] * 50
    assert 3.5 < np.mean(sizes) < 6.5 < max(sizes)
    assert_same([samples[3]], [samples[3]])


def test_weighted_draws_are_left_to_dgl():
    graph, batches = random_graph(0), []
    graph.edata["w"] += 1  # DGL gives NaN for a node whose edges weigh nothing
    for kind in (DataLoader, dl.DataLoader):
        sampler = dl.LaborSampler([2], prob="w")
        sampler.set_seed(3)
        batches.append(list(kind(graph, torch.arange(20), sampler, batch_size=8)))
    assert_same(*batches)
