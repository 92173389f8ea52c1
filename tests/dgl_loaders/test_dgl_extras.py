"""What the loaders of `graphfeed.dgl` have beyond one pass of DGL's batches."""

import importlib
import inspect
import json
import pickle

import numpy as np
import pytest
import torch
from dgl_batches import assert_same, dgl, dl, ids_of, random_graph, summary
from support import finish, need, start_script

import graphfeed as gf
import graphfeed.dgl as ours
from graphfeed.dgl import DataLoader, GraphDataLoader

pytestmark = pytest.mark.interop


class Subclass(dl.NeighborSampler):
    pass


def links(inner):
    negatives = dl.negative_sampler.Uniform(2)
    return dl.as_edge_prediction_sampler(inner, exclude="self", negative_sampler=negatives)


def loader_of(sampler=None, graph=None, **options):
    sampler = sampler or dl.NeighborSampler([2, 2], prefetch_node_feats=["x"])
    options = {"batch_size": 4, "shuffle": True} | options
    return DataLoader(graph or random_graph(0), torch.arange(30), sampler, **options)


def small_graphs():
    return [(random_graph(seed), seed) for seed in range(11)]


@pytest.mark.parametrize("name", ["DataLoader", "GraphDataLoader"])
def test_the_arguments_are_dgl_s(name):
    def arguments(module):
        return [
            (p.name, p.default)
            for p in inspect.signature(getattr(module, name).__init__).parameters.values()
        ]

    assert arguments(ours) == arguments(dl)


def test_other_names_are_dgl_s_own():
    assert (ours.NeighborSampler, ours.negative_sampler) == (
        dl.NeighborSampler,
        dl.negative_sampler,
    )
    assert importlib.import_module("graphfeed.dgl.negative_sampler") is dl.negative_sampler
    assert not hasattr(ours, "Nothing")


@pytest.mark.parametrize("sampler", [None, links(dl.NeighborSampler([2]))])
def test_dgl_s_seed_decides_the_draw_and_every_pass_draws_anew(sampler):
    def passes(seed, **options):
        dgl.seed(seed)
        loader = loader_of(sampler, **options)
        return [summary(next(iter(loader))), summary(list(loader)), summary(list(loader))]

    first = passes(1)
    assert first == passes(1) == passes(1, use_prefetch_thread=False) != passes(2)
    assert first[1] != first[2]
    assert first[0] != first[1][1][0]


def test_pytorch_s_seed_decides_the_negatives_where_nothing_else_is_drawn():
    def batches(seed):
        torch.manual_seed(seed)
        return summary(list(loader_of(links(dl.NeighborSampler([-1])))))

    assert batches(1) == batches(1) != batches(2)


def test_stock_samplers_run_on_our_kernels_and_subclasses_do_not(monkeypatch):
    def refuse(*args, **kwargs):
        raise LookupError("DGL sampled")

    for name in ("sample_neighbors", "sample_neighbors_fused"):
        monkeypatch.setattr(dgl.DGLGraph, name, refuse)
    for sampler in (dl.MultiLayerFullNeighborSampler(1), links(dl.ShaDowKHopSampler([2]))):
        assert len(list(loader_of(sampler))) == 8
    patched = dl.NeighborSampler([2])
    patched.sample_blocks = refuse
    for sampler in (Subclass([2]), links(Subclass([2])), patched):
        with pytest.raises(LookupError, match="DGL sampled"):
            list(loader_of(sampler))


def test_a_state_resumes_with_the_same_batches():
    loader, resumed = loader_of(), loader_of()
    batches = iter(loader)
    next(batches), next(batches)
    resumed.load_state_dict(state := json.loads(json.dumps(loader.state_dict())))
    assert summary(list(resumed)) == summary(list(batches))
    assert loader.stats.batches == 8
    other = DataLoader(random_graph(0), torch.arange(1, 31), loader.graph_sampler, shuffle=True)
    with pytest.raises(gf.StateError, match="another dataset"):
        other.load_state_dict(state)


def test_an_attached_feature_takes_the_place_of_the_graph_s(tmp_path):
    np.save(tmp_path / "x.npy", table := np.arange(80.0).reshape(40, 2))
    graph = random_graph(0)
    sampler = dl.NeighborSampler([2], prefetch_node_feats=["x"], prefetch_labels=["y"])
    loader = loader_of(sampler, graph)
    loader.attach_ndata("x", gf.open_features(tmp_path / "x.npy"))
    loader.attach_edata("e", torch.arange(90) * 2, on="blocks")
    assert loader.plan("64MB").method != "unplanned"
    for inputs, outputs, [block] in loader:
        assert block.srcdata["x"].tolist() == table[inputs].tolist()
        assert block.dstdata["y"].equal(outputs * 7)
        assert block.edata["e"].equal(block.edata[dgl.EID] * 2)


def test_without_marks_only_what_is_attached_is_placed():
    graph = random_graph(0, typed=True)
    loader = DataLoader(graph, ids_of(graph, "nodes"), dl.NeighborSampler([2]), batch_size=20)
    loader.attach_ndata("y", -torch.arange(30), ntype="user")
    [(inputs, _, [block])] = loader
    assert block.srcnodes["user"].data["y"].equal(-inputs["user"])
    assert block.srcnodes["item"].data["y"].equal(inputs["item"] * 7)


@pytest.mark.parametrize(
    "sampler",
    [
        dl.NeighborSampler([2, 2], prefetch_node_feats=["x"]),
        dl.ShaDowKHopSampler([2]),
        links(dl.NeighborSampler([2])),
        Subclass([2]),
        dl.LaborSampler([2], importance_sampling=1, prefetch_node_feats=["x"]),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_samples_are_stored_and_replayed(sampler, tmp_path):
    loader = loader_of(sampler, graph := random_graph(0), drop_last=True)
    copied = pickle.loads(pickle.dumps(samples := loader.samples))
    gf.write_samples(tmp_path / "store", samples, epochs=2)
    store = gf.SampleStore(tmp_path / "store", format="dgl")
    assert samples is loader.samples
    assert len(samples) == len(loader) == 7
    for epoch in range(2):
        assert_same(store.epoch(epoch), copied.epoch(epoch))
    assert summary(samples.epoch(0)[0]) != summary(samples.epoch(1)[0])
    replay = gf.GraphDataLoader(store)
    replay.attach_ndata("x", graph.ndata["x"])
    for inputs, *_, sampled in replay:
        first = sampled[0] if isinstance(sampled, list) else sampled
        assert set(first.srcdata) == {"x", dgl.NID}
        assert first.srcdata["x"].equal(graph.ndata["x"][inputs])
        assert ("edge_weights" in first.edata) == isinstance(sampler, dl.LaborSampler)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [dl.NeighborSampler, Subclass])
def test_worker_processes_give_dgl_s_batches(kind):
    graph, sampler = random_graph(0), kind([-1, -1], prefetch_labels=["y"])
    loader = loader_of(sampler, graph, shuffle=False, num_workers=2, worker_init_fn=abs)
    assert_same(loader, dl.DataLoader(graph, torch.arange(30), sampler, batch_size=4))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"use_uva": True}, ValueError, "use_uva=True cannot be honoured"),
        ({"gpu_cache": {"node": {"x": 9}}}, ValueError, "gpu_cache cannot be honoured"),
        ({"pin_prefetcher": True}, ValueError, "needs a CUDA device"),
        ({"device": "cuda", "use_alternate_streams": False}, ValueError, "cannot be honoured"),
        ({"graph": random_graph(0, typed=True)}, TypeError, "a dict of names by type"),
        ({"collate_fn": list}, TypeError, "takes no collate_fn"),
        ({"batch_size": None}, (TypeError, ValueError), "batch_size"),
        ({"sampler": gf.NeighborSampler([2])}, TypeError, "in DGL's style"),
        ({"sampler": dl.NeighborSampler([2], edge_dir="up")}, ValueError, "edge_dir"),
        ({"sampler": dl.NeighborSampler([{}])}, gf.GraphError, "leave out"),
        ({"sampler": dl.NeighborSampler([2], prefetch_labels=["z"])}, gf.MissingStorageError, "z"),
        (
            {"graph": dgl.graph(([0], [9])), "sampler": dl.NeighborSampler([2])},
            gf.IdError,
            "10 nodes",
        ),
        (
            {"graph": dgl.graph(([0], [9])), "sampler": links(dl.NeighborSampler([2]))},
            gf.IdError,
            "edges",
        ),
    ],
)
def test_what_cannot_be_honoured_is_an_error(options, error, message):
    with pytest.raises(error, match=message):
        list(loader_of(**options))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": None},
        {"batch_size": 4},
        {"batch_size": 4, "drop_last": True},
        {"sampler": [3, 1]},
    ],
)
def test_whole_graphs_are_batched_as_in_dgl(options):
    loaders = (kind(small_graphs(), **options) for kind in (GraphDataLoader, dl.GraphDataLoader))
    for mine, theirs in zip(*loaders, strict=True):
        assert summary(mine) == summary(theirs)
        assert summary(mine[0].batch_num_edges()) == summary(theirs[0].batch_num_edges())


def test_batches_of_whole_graphs_are_stored_with_their_features(tmp_path):
    loader = GraphDataLoader(small_graphs(), batch_size=4)
    gf.write_samples(tmp_path / "store", loader.samples)
    replay = gf.GraphDataLoader(gf.SampleStore(tmp_path / "store", format="dgl"))
    for (stored, labels), (graph, expected) in zip(replay, loader, strict=True):
        assert labels.equal(expected)
        assert stored.ndata["x"].equal(graph.ndata["x"])
        assert stored.batch_num_nodes().equal(graph.batch_num_nodes())


RANK = """
    import os, sys, torch, torch.distributed as dist
    from dgl_batches import assert_same, dl, ids_of, random_graph
    import graphfeed.dgl as ours

    rank = int(sys.argv[1])
    dist.init_process_group("gloo", f"file://{os.getcwd()}/meet", rank=rank, world_size=2)
    graph, sampler = random_graph(0, typed=True), dl.NeighborSampler([-1])
    ids = {"user": torch.arange(8), "item": torch.arange(7)}
    for drop in (False, True):
        options = {"use_ddp": True, "batch_size": 3, "drop_last": drop}
        assert_same(*(m.DataLoader(graph, ids, sampler, **options) for m in (ours, dl)))
        options |= {"ddp_seed": 4, "shuffle": True}
        loaders = [m.GraphDataLoader(range(15), **options) for m in (ours, dl)]
        for epoch in (0, 5):
            for loader in loaders:
                loader.set_epoch(epoch)
            mine, theirs = ([batch.tolist() for batch in loader] for loader in loaders)
            assert mine == theirs

    def shuffled(seed):
        options = {"use_ddp": True, "ddp_seed": seed, "batch_size": 5, "shuffle": True}
        return ours.DataLoader(random_graph(0), range(40), sampler, **options)

    def seeds(batches):
        return [node for batch in batches for node in batch[1].tolist()]

    assert seeds(shuffled(1)) == seeds(shuffled(1)) != seeds(shuffled(2))
    loader = shuffled(1)
    assert seeds(b for _, b in zip(range(2), loader)) != seeds(loader)[:10]
    print(sorted(seeds(loader)))
    dist.destroy_process_group()
"""


@pytest.mark.slow
def test_ranks_get_the_shares_that_dgl_gives_them(tmp_path):
    ranks = [start_script(tmp_path, RANK, rank, GLOO_SOCKET_IFNAME="lo") for rank in range(2)]
    assert [json.loads(finish(rank)) for rank in ranks] == [list(range(20)), list(range(20, 40))]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::lightning")
def test_lightning_trains_and_validates(tmp_path):
    lightning, seen = need("lightning"), []

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.conv = dgl.nn.SAGEConv(3, 1, "mean")

        def training_step(self, batch):
            seen.extend(batch[1].tolist())
            return self.conv(batch[2][0], batch[2][0].srcdata["x"]).square().mean()

        def validation_step(self, batch):
            seen.extend(batch[1].tolist())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
    options = {"max_epochs": 2, "accelerator": "cpu", "num_sanity_val_steps": 0, **quiet}
    lightning.Trainer(default_root_dir=tmp_path, **options).fit(Model(), loader_of(), loader_of())
    assert sorted(seen) == sorted([*range(30)] * 4)
    assert seen[:30] != seen[60:90]
