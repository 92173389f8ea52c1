"""`graphfeed.dgl.DataLoader` gives the batches that DGL's own gives."""

import copy
from collections import Counter

import numpy as np
import pytest
import torch
from dgl_batches import ETYPES, REVERSES, assert_same, dgl, dl, ids_of, random_graph, summary

from graphfeed.dgl import DataLoader
from graphfeed.errors import GraphfeedWarning

pytestmark = pytest.mark.interop
typed = pytest.mark.parametrize("typed", [False, True], ids=["untyped", "typed"])
idtype = pytest.mark.parametrize("idtype", [torch.int64, torch.int32], ids=str)


def compare(graph, ids, sampler, **options):
    theirs, ours = (kind(graph, ids, sampler, **options) for kind in (dl.DataLoader, DataLoader))
    assert len(ours) == len(theirs)
    assert_same(ours, theirs)


def full(kind, graph, prefetch=False, **options):
    """DGL's fused sampler makes broken blocks from int32 graphs."""
    if prefetch:
        typed = len(graph.ntypes) > 1
        options["prefetch_node_feats"] = {"user": ["x"], "item": ["x", "y"]} if typed else ["x"]
        options["prefetch_edge_feats"] = {"buys": ["w"]} if typed else ["w"]
        if kind != "shadow":
            options["prefetch_labels"] = {"item": ["y"]} if typed else ["y"]
    if kind == "shadow":
        return dl.ShaDowKHopSampler([-1, -1], **options)
    options["fused"] = graph.idtype == torch.int64
    if kind == "full":
        return dl.MultiLayerFullNeighborSampler(2, **options)
    return dl.NeighborSampler([dict.fromkeys(graph.etypes, -1), -1, -1], **options)


@typed
@idtype
@pytest.mark.parametrize("kind", ["neighbor", "full", "shadow"])
@pytest.mark.parametrize("prefetch", [False, True])
def test_node_batches_are_equal_at_full_fan_out(typed, idtype, kind, prefetch):
    weights = [{}, {"prob": "w"}, {"replace": True}] + [{"mask": "keep"}] * (kind != "shadow")
    for seed, options in enumerate(weights):
        graph = random_graph(seed, typed, idtype)
        sampler = full(kind, graph, prefetch, **options)
        compare(graph, ids_of(graph, "nodes"), sampler, batch_size=12, drop_last=bool(seed % 2))


def shifted(graph, edges):
    """A user's negative sampler that leaves nothing to chance."""
    if isinstance(edges, dict):
        return {t: shifted_pairs(graph, ids, t) for t, ids in edges.items()}
    return shifted_pairs(graph, edges, graph.canonical_etypes[0])


def shifted_pairs(graph, ids, etype):
    src, dst = graph.find_edges(ids, etype=etype)
    return src.repeat(2), torch.cat([dst + 1, dst + 5]) % graph.num_nodes(etype[2])


def exclusions(graph):
    counts = {t: graph.num_edges(t) for t in graph.canonical_etypes}
    mirror = {t: torch.arange(n, dtype=graph.idtype).flip(0) for t, n in counts.items()}
    fixed = {t: ids[::3].clone() for t, ids in mirror.items()}
    if len(counts) == 1:
        [mirror], [fixed] = mirror.values(), fixed.values()
    else:
        yield {"exclude": "reverse_types", "reverse_etypes": REVERSES}
    yield from ({"exclude": each} for each in (None, "self", fixed))
    yield {"exclude": "reverse_id", "reverse_eids": mirror}
    yield {"exclude": lambda ids: dgl.utils.recursive_apply(ids, lambda each: each // 2)}


def with_copied_exclusions(graph, sampler):
    """DGL sorts the excluded ids in place, and so, for "self", the pair graph's ids and labels."""

    def exclude(ids):
        given = sampler.exclude, sampler.reverse_eids, sampler.reverse_etypes
        found = dl.find_exclude_eids(graph, ids, *given)
        return None if found is None else dgl.utils.recursive_apply(found, torch.clone)

    mended = copy.copy(sampler)
    mended.exclude = exclude
    return mended


@typed
@pytest.mark.parametrize(  # DGL cannot exclude edges from an int32 subgraph
    ("kind", "idtype"), [("full", torch.int64), ("full", torch.int32), ("shadow", torch.int64)]
)
@pytest.mark.parametrize("negatives", [None, shifted])
def test_edge_batches_are_equal_at_full_fan_out(typed, idtype, kind, negatives):
    graph = random_graph(3, typed, idtype)
    for number, options in enumerate(exclusions(graph)):
        if number % 2:
            options["prefetch_labels"] = {"buys": ["w"]} if typed else ["w"]
        inner = full(kind, graph, number % 2)
        sampler = dl.as_edge_prediction_sampler(inner, negative_sampler=negatives, **options)
        ids, mended = ids_of(graph, "edges"), with_copied_exclusions(graph, sampler)
        ours = DataLoader(graph, ids, sampler, batch_size=12)
        assert_same(ours, dl.DataLoader(graph, ids, mended, batch_size=12))


@pytest.mark.parametrize("form", [list, np.array, lambda ids: {"_N": torch.tensor(ids)}])
def test_indices_may_be_of_any_form_and_repeat(form):
    graph = random_graph(0)
    compare(graph, form([4, 9, 4, 1, 30]), full("full", graph), batch_size=2)


@typed
def test_a_graph_may_have_only_one_sparse_format(typed):
    graph = random_graph(0, typed)
    sampler = dl.as_edge_prediction_sampler(full("full", graph, True))
    ids = ids_of(graph, "edges")
    ours = DataLoader(graph.formats("csc"), ids, sampler, batch_size=9)
    assert_same(ours, dl.DataLoader(graph, ids, sampler, batch_size=9))


def test_indices_may_come_in_batches():
    class Batches(torch.utils.data.IterableDataset):
        device = torch.device("cpu")

        def __iter__(self):
            return iter(torch.arange(20).split([3, 12, 5]))

        def __len__(self):
            return 3

    graph = random_graph(0)
    compare(graph, Batches(), full("full", graph, True))


def test_a_subgraph_s_own_ids_and_lazy_columns_are_inherited():
    graph = random_graph(0).subgraph(torch.arange(35, 5, -1))
    ours = DataLoader(graph, torch.arange(20), sampler := full("full", graph, True), batch_size=8)
    assert_same(list(ours), dl.DataLoader(graph, torch.arange(20), sampler, batch_size=8))


def test_a_column_that_is_not_prefetched_is_read_late_and_passes_gradients():
    graph = random_graph(0)
    graph.ndata["learnt"] = learnt = torch.zeros(40, requires_grad=True)
    [(inputs, _, blocks)] = DataLoader(graph, [1, 2], full("full", graph, True), batch_size=2)
    graph.ndata["y"][:] = 7
    assert blocks[0].srcdata["y"].tolist() == [7] * len(inputs)
    blocks[0].srcdata["learnt"].sum().backward()
    assert learnt.grad.nonzero().flatten().tolist() == sorted(inputs.tolist())


@typed
def test_out_edges_give_the_blocks_of_the_reversed_graph(typed):
    """DGL draws these edges too, but its blocks point at destinations that they do not have."""
    graph = random_graph(1, typed)
    ids, turned = ids_of(graph, "nodes"), dgl.reverse(graph, copy_edata=True)
    ours = DataLoader(graph, ids, full("full", graph, True, edge_dir="out", prob="w"), batch_size=9)
    assert_same(ours, dl.DataLoader(turned, ids, full("full", graph, True, prob="w"), batch_size=9))


def test_a_prob_that_the_graph_lacks_warns():
    graph = random_graph(0)
    with pytest.warns(GraphfeedWarning, match="'nothing', which is not among"):
        compare(graph, [1, 2], full("full", graph, prob="nothing"))


def test_each_pass_sees_the_graph_and_the_sampler_as_they_are_then():
    graph = random_graph(0)
    sampler = full("full", graph, True, prob="w")
    loaders = [k(graph, range(20), sampler, batch_size=9) for k in (DataLoader, dl.DataLoader)]
    for change in (
        lambda: graph.ndata.update(x=torch.rand(40, 2), more=torch.rand(40)),
        lambda: graph.edata["w"].numpy().__setitem__(slice(30), 0),
        lambda: graph.remove_edges(torch.arange(30, 50)),
        lambda: sampler.fanouts.append(-1),
    ):
        change()
        assert_same(*loaders)


class Marking(dl.NeighborSampler):
    def sample(self, graph, seeds):
        inputs, outputs, blocks = super().sample(graph, seeds)
        blocks[0].srcdata["renamed"] = dgl.LazyFeature("y")
        blocks[0].edata["noise"] = torch.rand(blocks[0].num_edges())
        return {"blocks": blocks, "ids": (inputs, outputs), "more": dgl.LazyFeature("table", seeds)}


@pytest.mark.parametrize(
    "sampler",
    [
        Marking([2, 2], prefetch_node_feats=["x"], fused=False),  # fused, its order varies
        dl.LaborSampler([2], batch_dependency=2, prefetch_labels=["y"]),
        dl.SAINTSampler("node", 9, prefetch_ndata=["x"]),
        dl.as_edge_prediction_sampler(
            dl.LaborSampler([2], importance_sampling=1),
            negative_sampler=dl.negative_sampler.Uniform(2),
        ),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_other_samplers_draw_just_what_they_draw_in_dgl(sampler):
    graph, batches = random_graph(0), []
    for kind in (DataLoader, dl.DataLoader):
        loader = kind(graph, torch.arange(20), copy.deepcopy(sampler), batch_size=8)
        if isinstance(sampler, Marking):
            loader.attach_data("table", torch.arange(40) * 3)
        dgl.seed(1), torch.manual_seed(1)
        batches.append(list(loader))
    assert_same(*batches)


STARS = 5000


def edge_counts(kind, graph, seeds, sampler):
    """How often each of a star's five edges is drawn, and how often each number of edges is."""
    [(*_, [block])] = kind(graph, seeds, sampler, batch_size=STARS)
    stars, edges = np.divmod(block.edata[dgl.EID].numpy(), 5)
    sizes = np.bincount(np.bincount(stars, minlength=STARS), minlength=5)
    return np.append(np.bincount(edges, minlength=5), sizes) / STARS


@pytest.mark.parametrize(
    ("options", "exclude"),
    [
        ({}, None),
        ({"replace": True}, None),
        ({"prob": "w"}, None),
        ({"prob": "w", "replace": True}, None),
        ({"mask": "keep"}, None),
        ({}, "self"),
    ],
    ids=str,
)
def test_edges_are_drawn_as_often_as_dgl_draws_them(options, exclude):
    edges = torch.arange(5 * STARS)
    graph = dgl.graph((STARS + edges, edges // 5))
    graph.edata.update(w=torch.tensor([0, 1, 1, 2, 8.0]).repeat(STARS), keep=edges % 5 != 2)
    sampler, seeds = dl.NeighborSampler([2], **options), torch.arange(STARS)
    if exclude:
        sampler, seeds = dl.as_edge_prediction_sampler(sampler, exclude=exclude), seeds * 5
    dgl.seed(0)
    ours, theirs = (edge_counts(k, graph, seeds, sampler) for k in (DataLoader, dl.DataLoader))
    assert np.abs(ours - theirs).max() < 0.05  # nearly four standard errors of the widest
    assert ((ours == 0) == (theirs == 0)).all()


def negative_pairs(graph, negatives, size):
    inner = dl.NeighborSampler([2])
    sampler = dl.as_edge_prediction_sampler(inner, negative_sampler=negatives)
    dgl.seed(0)
    for _, positive, negative, blocks in DataLoader(
        graph, ids_of(graph, "edges"), sampler, batch_size=size
    ):
        nodes = summary(negative.ndata[dgl.NID])
        assert nodes == summary(positive.ndata[dgl.NID]) == summary(blocks[-1].dstdata[dgl.NID])
        for etype in graph.canonical_etypes:
            ends = zip(etype[::2], negative.edges(etype=etype), strict=True)
            src, dst = (negative.nodes[t].data[dgl.NID][ids].tolist() for t, ids in ends)
            yield etype, positive.edges[etype].data[dgl.EID], src, dst


@typed
def test_uniform_negatives_keep_each_source_and_spread_over_all_nodes(typed):
    graph, seen = random_graph(0, typed), Counter()
    for etype, edges, src, dst in negative_pairs(graph, dl.negative_sampler.Uniform(600), 9):
        assert src == graph.find_edges(edges, etype=etype)[0].repeat_interleave(600).tolist()
        seen.update(dst if etype == (ETYPES[0] if typed else etype) else ())
    counts = np.array([seen[node] for node in range(graph.num_nodes("item" if typed else None))])
    assert np.abs(counts - counts.mean()).max() < 4 * counts.mean() ** 0.5


@typed
@pytest.mark.parametrize(("no_loops", "replace"), [(True, False), (False, True)])
def test_global_negatives_are_never_edges(typed, no_loops, replace):
    graph, loops, repeats = random_graph(0, typed), 0, 0
    negatives = dl.negative_sampler.GlobalUniform(20, no_loops, replace)
    for etype, edges, src, dst in negative_pairs(graph, negatives, 9):
        assert len(src) == 20 * len(edges)
        assert not src or not graph.has_edges_between(src, dst, etype=etype).any()
        loops += sum(a == b for a, b in zip(src, dst, strict=True)) * (etype[0] == etype[2])
        repeats += len(src) - len(set(zip(src, dst, strict=True)))
    assert (loops == 0, repeats > 0) == (no_loops, replace)


@typed
def test_a_layer_gives_the_same_values_and_gradients(typed):
    graph, results = random_graph(2, typed), []
    conv = dgl.nn.HeteroGraphConv(
        {name: dgl.nn.GATConv(3, 2, 2, allow_zero_in_degree=True) for name in graph.etypes}
    )
    for kind in (DataLoader, dl.DataLoader):
        [(_, _, blocks)] = kind(graph, ids_of(graph, "nodes"), full("full", graph), batch_size=99)
        x = {t: blocks[-1].srcnodes[t].data["x"] for t in graph.ntypes if t != "lonely"}
        conv.zero_grad()
        out = conv(blocks[-1], x)
        sum(h.square().sum() for h in out.values()).backward()
        results.append((out, [p.grad.clone() for p in conv.parameters() if p.grad is not None]))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
