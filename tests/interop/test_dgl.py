import pytest
import torch
from support import (
    COUNTS,
    EDGES,
    LIKES_POST,
    NODES,
    assert_same,
    random_edges,
    run_script,
    sampled,
    typed_edges,
)

import graphfeed as gf

pytestmark = pytest.mark.interop


def parent(dgl, typed=False, idtype=torch.int64):
    if typed:
        graph = dgl.heterograph(typed_edges(), COUNTS, idtype=idtype)
    else:
        graph = dgl.graph(tuple(random_edges()), num_nodes=NODES, idtype=idtype)
    for ntype in graph.ntypes:
        graph.nodes[ntype].data["x"] = torch.randn(graph.num_nodes(ntype), 4)
    for etype in graph.canonical_etypes:
        graph.edges[etype].data["w"] = torch.randn(graph.num_edges(etype))
    return graph


def make_loader(dgl, graph, task):
    loading, typed = dgl.dataloading, len(graph.ntypes) > 1
    seeds = torch.arange(24, dtype=graph.idtype)
    sampler = (
        loading.ShaDowKHopSampler([2, 2])
        if "shadow" in task
        else loading.NeighborSampler([2, 3], fused=graph.idtype == torch.int64)
    )
    if "link" in task:
        negatives = loading.negative_sampler.Uniform(2) if "negatives" in task else None
        sampler = loading.as_edge_prediction_sampler(sampler, "self", negative_sampler=negatives)
    if task == "saint":
        return loading.DataLoader(graph, torch.arange(3), loading.SAINTSampler("walk", (4, 3)))
    seeds = {LIKES_POST if "link" in task else "post": seeds} if typed else seeds
    return loading.DataLoader(graph, seeds, sampler, batch_size=8, shuffle=True)


class Recording:
    def __init__(self, loader):
        self.loader, self.epochs = loader, []

    def __iter__(self):
        self.epochs.append(list(self.loader))
        return iter(self.epochs[-1])


def graphs_in(sample):
    if isinstance(sample, list | tuple):
        return [graph for item in sample for graph in graphs_in(item)]
    return [sample] if hasattr(sample, "canonical_etypes") else []


TASKS = ["nodes", "link", "link with negatives", "shadow", "shadow link with negatives"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "typed", "idtype"),
    [(task, typed, torch.int64) for task in TASKS for typed in (False, True)]
    + [("saint", False, torch.int64), ("nodes", False, torch.int32), ("link", True, torch.int32)],
)
def test_what_a_dgl_loader_yields_comes_back_with_its_features(tmp_path, dgl, task, typed, idtype):
    graph = parent(dgl, typed, idtype)
    recording = Recording(make_loader(dgl, graph, task))
    gf.write_samples(tmp_path, recording, epochs=2)
    loader = gf.GraphDataLoader(gf.SampleStore(tmp_path, "dgl"), batch_size=None)
    loader.attach_ndata("x", graph.ndata["x"])
    loader.attach_edata("w", graph.edata["w"])
    for epoch, originals in enumerate(recording.epochs):
        for joined, original in zip(loader, originals, strict=True):
            ours, theirs = graphs_in(joined), graphs_in(original)
            first = next((k for k, each in enumerate(ours) if each.is_block), None)
            if first is None:
                assert_same(ours[-1].ndata["x"], theirs[-1].ndata["x"])
            else:
                assert_same(ours[first].srcdata["x"], theirs[first].srcdata["x"])
                assert_same(ours[-1].dstdata["x"], theirs[-1].dstdata["x"])
            for mine, other in zip(ours, theirs, strict=True):
                assert type(mine) is type(other)
                assert_same(dict(mine.edata).get("w"), dict(other.edata).get("w"))
                for frame in (*other._node_frames, *other._edge_frames):
                    frame.pop("x", None), frame.pop("w", None)
        for format in ("dgl", "native"):
            assert_same(list(gf.SampleStore(tmp_path, format).epoch(epoch)), originals)
    assert len(recording.epochs) == 2


def test_the_broken_blocks_that_dgl_draws_from_int32_graphs_are_not_stored(tmp_path, dgl):
    graph, sampler = parent(dgl, idtype=torch.int32), dgl.dataloading.NeighborSampler([2, 3])
    samples = [sampler.sample(graph, torch.arange(k, k + 8).int()) for k in range(20)]
    with pytest.raises(gf.GraphError, match="fused=False"):
        gf.write_samples(tmp_path, samples)


@pytest.mark.slow
def test_a_store_written_with_dgl_opens_where_dgl_is_not_installed(tmp_path, dgl):
    gf.write_samples(tmp_path / "store", make_loader(dgl, parent(dgl), "nodes"))
    script = """
        import sys
        sys.modules["dgl"] = None  # makes it impossible to import
        import pytest, torch, graphfeed as gf
        store = gf.SampleStore("store")
        loader = gf.GraphDataLoader(store)
        loader.attach_ndata("x", torch.arange(store.num_nodes()))
        print(sorted(sum((blocks[-1].dstdata["x"].tolist() for _, _, blocks in loader), [])))
        with pytest.raises(ImportError, match="needs the package dgl"):
            gf.SampleStore("store", format="dgl")
    """
    assert run_script(tmp_path, script).strip() == str(list(range(24)))


def test_inherited_columns_are_never_read(tmp_path, dgl):
    sample = next(iter(make_loader(dgl, parent(dgl), "nodes")))
    gf.write_samples(tmp_path, [sample])
    loader = gf.GraphDataLoader([sample], batch_size=None)
    loader.attach_ndata("x", torch.arange(NODES))
    [(inputs, _, blocks)] = loader
    assert_same(blocks[0].srcdata["x"], inputs)
    assert sample[2][0]._node_frames[0]._columns["x"].index is not None


@pytest.mark.parametrize("workers", [0, 2])
def test_the_marks_of_dgl_are_resolved(dgl, workers):
    graph, x = dgl.graph(tuple(random_edges()), num_nodes=NODES), torch.randn(NODES, 2)
    sampler = dgl.dataloading.NeighborSampler(
        [2], prefetch_node_feats=["x"], prefetch_edge_feats=["w"]
    )
    sample = (*sampler.sample(graph, torch.arange(4)), dgl.LazyFeature("y", torch.tensor([2, 0])))
    loader = gf.GraphDataLoader([sample], batch_size=None, num_workers=workers)
    loader.attach_ndata("x", x)
    loader.attach_edata("w", torch.arange(EDGES))
    loader.attach_data("y", x)
    [(inputs, _, [block], y)] = loader
    assert_same(
        [block.srcdata["x"], block.edata["w"], y], [x[inputs], block.edata[gf.EID], x[[2, 0]]]
    )


def test_converted_blocks_compute_what_the_blocks_of_dgl_do(dgl):
    layer = dgl.nn.GATConv(4, 3, 2, allow_zero_in_degree=True)
    for block in sampled()[0][2]:
        x = torch.randn(block.num_src_nodes(), 4, requires_grad=True)
        theirs = dgl.create_block(block.edges(), block.num_src_nodes(), block.num_dst_nodes())
        results = []
        for graph in (block.to_dgl(), theirs):
            out, attention = layer(graph, x, get_attention=True)
            results.append((out, attention, *torch.autograd.grad(out.square().sum(), x)))
        torch.testing.assert_close(*results)
        assert_same(block.to_dgl(), block)


def test_a_dgl_block_whose_destinations_are_not_sources(tmp_path, dgl):
    block = dgl.create_block({LIKES_POST: ([0, 1], [2, 0])}, {"user": 2}, {"post": 3})
    block.srcdata[gf.NID], block.dstdata[gf.NID] = torch.tensor([4, 5]), torch.tensor([7, 8, 9])
    gf.write_samples(tmp_path, [block])
    assert_same(gf.SampleStore(tmp_path, "dgl")[0], block)


def test_a_full_fanout_gives_the_neighbourhood_that_dgl_does(dgl):
    seeds = torch.tensor([5, 1, 9])
    graph = gf.Topology.from_edges(*random_edges(), num_nodes=NODES)
    ours = gf.sample(graph, seeds, gf.NeighborSampler([-1, -1]), batch_size=3)[0][2]
    theirs = dgl.dataloading.NeighborSampler([-1, -1]).sample(parent(dgl), seeds)[2]
    for mine, other in zip(ours, theirs, strict=True):
        assert_same(mine.edata[gf.EID].sort()[0], other.edata[gf.EID].sort()[0])
        assert_same(mine.srcdata[gf.NID].sort()[0], other.srcdata[gf.NID].sort()[0])


def test_the_pair_ids_that_dgl_gets_wrong_are_warned_of(tmp_path, dgl):
    src, dst = random_edges()

    def pairs_are_right(exclude):
        inner = dgl.dataloading.NeighborSampler([-1])
        sampler = dgl.dataloading.as_edge_prediction_sampler(inner, exclude=exclude)
        loader = dgl.dataloading.DataLoader(
            dgl.graph((src, dst)), torch.tensor([9, 2, 5]), sampler, batch_size=3
        )
        gf.write_samples(tmp_path, loader, overwrite=True)
        _, pairs, [block] = gf.SampleStore(tmp_path)[0]
        assert not {9, 2, 5} & set(block.edata[gf.EID].tolist())
        return torch.equal(pairs.ndata[gf.NID][pairs.edges()[0]], src[pairs.edata[gf.EID]])

    assert pairs_are_right(torch.clone)
    with pytest.warns(gf.GraphfeedWarning, match="exclude=torch.clone"):
        assert not pairs_are_right("self")
