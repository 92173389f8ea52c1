"""Propagated rows have seen every edge, so they must not reach samples that may not."""

import pickle

import numpy as np
import pytest
import torch
from support import EDGES, NODES, random_edges
from torch.utils.data import ConcatDataset, Subset
from walks import Walks

import graphfeed as gf

X = np.random.default_rng(0).random((NODES, 4), np.float32)
GRAPH = gf.Topology.from_edges(*random_edges(), NODES, edata={"time='t'": np.arange(1, EDGES + 1)})
TRAIN, MOST = GRAPH.edge_subset(np.arange(500)), GRAPH.edge_subset(np.arange(1000))


def nodes(graph=GRAPH, sampler=None, **options):
    seeds = gf.Seeds(nodes=range(9), time=[700] * 9 if "time" in options else None)
    return gf.sample(graph, seeds, sampler or gf.NeighborSampler([2], **options), batch_size=9)


def links(exclude):
    sampler = gf.LinkSampler(gf.HopSampler([2]), exclude=exclude)
    return gf.sample(GRAPH, gf.Seeds(edges=range(9)), sampler, batch_size=9)


def attach(dataset, features):
    loader = gf.GraphDataLoader(dataset, batch_size=None)
    loader.attach_ndata("x", features, on="inputs")
    return loader


def stored(dataset, folder, format="native"):
    gf.write_samples(folder / "store", dataset, overwrite=True)
    return gf.SampleStore(folder / "store", format=format)


WRAPPERS = {
    "live": lambda dataset, _: dataset,
    "an epoch": lambda dataset, _: dataset.epoch(3),
    "mapped": lambda dataset, _: gf.transforms.Map(dataset, tuple),
    "joined": lambda dataset, _: ConcatDataset([nodes(), Subset(dataset, [0])]),
    "pickled": lambda dataset, _: pickle.loads(pickle.dumps(dataset)),
    "stored": stored,
    "stored in part": lambda dataset, folder: stored(Subset(dataset, [0]), folder),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_samples_that_must_not_see_every_edge_are_refused(tmp_path, wrap):
    x = gf.propagate(GRAPH, X)
    for dataset, why in [
        (nodes(time="time='t'"), "with time=, so it could show them the future"),
        (links("self"), "with exclude=, so it could show them the very edges"),
        (links(np.str_("reverse")), "with exclude="),
        (nodes(TRAIN), "from an edge_subset"),
        (nodes(MOST.edge_subset(np.arange(300))), "from an edge_subset"),
    ]:
        with pytest.raises(gf.FeatureError, match=f"node feature 'x' was propagated .* {why}"):
            attach(wrap(dataset, tmp_path), x)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_samples_that_may_see_those_edges_get_the_rows(tmp_path, wrap):
    for over, dataset in [
        (GRAPH, nodes(weights="time='t'")),
        (GRAPH, nodes(GRAPH.edge_subset(np.arange(EDGES)))),
        (TRAIN, nodes(TRAIN)),
        (TRAIN, nodes()),
    ]:
        x = gf.propagate(over, X)
        ids, _, [block] = next(iter(attach(wrap(dataset, tmp_path), x)))
        assert np.array_equal(block.srcdata["x"], x.fetch(ids))


def test_the_mark_survives_whatever_is_done_with_the_rows(tmp_path):
    x = gf.propagate(GRAPH, X, tmp_path / "x.npy")
    gf.quantize(x, tmp_path / "x.gf")
    np.save(tmp_path / "edges.npy", random_edges())
    data = gf.import_dataset(tmp_path / "edges.npy", tmp_path / "data", features={"x": x})
    for each in [
        gf.open_features(tmp_path / "x.npy", dtype="float16"),
        gf.open_features(tmp_path / "x.gf"),
        gf.quantize(gf.propagate(GRAPH, X)),
        gf.propagate(TRAIN, x),
        gf.layerwise(GRAPH, X, [lambda block, h: h[: block.num_dst_nodes()]]),
        data.ndata["x"],
    ]:
        with pytest.raises(gf.FeatureError, match="edge_subset"):
            attach(nodes(TRAIN), pickle.loads(pickle.dumps(each)))


def test_a_saved_subset_knows_its_parent_and_keeps_its_fingerprint(tmp_path):
    TRAIN.save(tmp_path)
    again = gf.Topology.open(tmp_path)
    alone = gf.Topology(TRAIN.relations, TRAIN.counts, {})
    assert again.fingerprint == alone.fingerprint
    for over in (GRAPH, MOST):
        with pytest.raises(gf.FeatureError, match="edge_subset"):
            attach(nodes(again), gf.propagate(over, X))


@pytest.mark.parametrize("wrap", [WRAPPERS["live"], stored])
@pytest.mark.parametrize(
    ("dataset", "why"),
    [
        (list(nodes()), "do not say how they were drawn"),
        (nodes(gf.Topology.from_edges(*random_edges()[:, :99], NODES)), "another graph"),
        (nodes(sampler=gf.NeighborSampler([{"_E": 0}])), "leaves out an edge type"),
        (nodes(sampler=Walks(2)), "not one of graphfeed's"),
    ],
)
def test_what_cannot_be_told_is_a_warning(tmp_path, wrap, dataset, why):
    with pytest.warns(gf.GraphfeedWarning, match=why) as caught:
        attach(wrap(dataset, tmp_path), gf.propagate(GRAPH, X))
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.interop
@pytest.mark.parametrize("replayed", [False, True])
def test_the_loader_for_pyg_tells_its_graph_and_its_times(pyg, tmp_path, replayed):
    from graphfeed.pyg import NeighborLoader

    data = pyg.data.Data(edge_index=random_edges(), t=torch.arange(NODES), num_nodes=NODES)
    x = gf.propagate(gf.Topology.from_pyg(data), X)

    def attached(**options):
        loader = NeighborLoader(data, [2], torch.arange(9), batch_size=9, **options)
        loader = gf.GraphDataLoader(stored(loader.samples, tmp_path, "pyg")) if replayed else loader
        loader.attach_ndata("x", x, on="inputs")
        return next(iter(loader))

    batch = attached()
    assert np.array_equal(batch.x, x.fetch(batch.n_id))
    with pytest.raises(gf.FeatureError, match="with time="):
        attached(time_attr="t")


@pytest.mark.interop
@pytest.mark.parametrize("replayed", [False, True])
def test_the_loader_for_dgl_tells_its_graph_and_its_exclusion(dgl, tmp_path, replayed):
    from graphfeed.dgl import DataLoader

    graph = dgl.graph(tuple(random_edges()), num_nodes=NODES)
    x, inner = gf.propagate(gf.Topology.from_dgl(graph), X), dgl.dataloading.NeighborSampler([2])

    def attached(exclude):
        sampler = dgl.dataloading.as_edge_prediction_sampler(inner, exclude=exclude)
        loader = DataLoader(graph, torch.arange(9), sampler, batch_size=9)
        loader = gf.GraphDataLoader(stored(loader.samples, tmp_path)) if replayed else loader
        loader.attach_ndata("x", x, on="inputs")
        return next(iter(loader))

    ids, _, [block] = attached(None)
    assert np.array_equal(block.srcdata["x"], x.fetch(ids))
    with pytest.raises(gf.FeatureError, match="with exclude="):
        attached("self")
    graph.edata["train"] = torch.arange(EDGES) < 500
    inner = dgl.dataloading.NeighborSampler([2], mask="train")
    with pytest.raises(gf.FeatureError, match="with mask="):
        attached(None)
