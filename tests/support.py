"""Graphs, datasets and comparisons that many tests use."""

import importlib
import json
import os
import pickle
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import graphfeed as gf

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("GRAPHFEED_TEST_DATA", ROOT.parent / "shared" / "data"))
NODES, EDGES = 200, 1500

_MODULES = {
    "native": "graphfeed",
    "dgl": "dgl",
    "graphbolt": "dgl.graphbolt",
    "pyg": "torch_geometric",
    "pyg-samplers": "pyg_lib",
    "lightning": "lightning",
    "dask": "distributed",
    "adlfs": "adlfs",
    "gcsfs": "gcsfs",
    "pymetis": "pymetis",
}


def need(name):
    """Import a peer. Its absence skips the test, unless GRAPHFEED_TEST_NEEDS promises it."""
    try:
        module = importlib.import_module(_MODULES[name])
        if name == "graphbolt" and not hasattr(module, "TorchBasedFeature"):
            raise ImportError("this DGL is too old for GraphBolt")
    except (ImportError, OSError):
        if name in os.environ.get("GRAPHFEED_TEST_NEEDS", "").split(","):
            raise
        pytest.skip(
            f"{name} is not in this environment; `make test-peers` has it", allow_module_level=True
        )
    return module


def data_folder(name):
    if not (DATA / name).is_dir():
        pytest.skip(f"the {name} data is absent; set GRAPHFEED_TEST_DATA to its parent folder")
    return DATA / name


def random_edges(nodes=NODES, edges=EDGES, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).integers(nodes, size=(2, edges)))


def topology():
    return gf.Topology.from_edges(*random_edges(), num_nodes=NODES)


def sampled(seeds=40, batch_size=8, **options):
    sampler = gf.NeighborSampler([3, 4])
    return gf.sample(topology(), np.arange(seeds), sampler, batch_size=batch_size, **options)


LIKES_POST, LIKES_SHOP = ("user", "likes", "post"), ("user", "likes", "shop")
BY, FOLLOWS = ("post", "by", "user"), ("user", "follows", "user")
COUNTS = {"user": 30, "post": 50, "shop": 7}


def typed_edges():
    rng = np.random.default_rng(1)
    return {
        etype: tuple(torch.from_numpy(rng.integers(COUNTS[t], size=120)) for t in etype[::2])
        for etype in (LIKES_POST, LIKES_SHOP, BY, FOLLOWS)
    }


def make_graph(kind, edges, num_nodes, ndata=(), edata=()):
    """A homogeneous graph of the given kind. Ids go under `gf.NID` and `gf.EID` for all kinds."""
    index = torch.as_tensor(edges)
    if kind == "pyg":
        nodes = {"n_id" if name == gf.NID else name: v for name, v in dict(ndata).items()}
        edges = {"e_id" if name == gf.EID else name: v for name, v in dict(edata).items()}
        return need("pyg").data.Data(edge_index=index, num_nodes=num_nodes, **nodes, **edges)
    if kind == "dgl":
        graph = need("dgl").graph(tuple(index), num_nodes=num_nodes)
    else:
        graph = gf.Graph(index, num_nodes)
    graph.ndata.update(dict(ndata))
    graph.edata.update(dict(edata))
    return graph


def ring(kind="native", size=5, first=0):
    """As many edges as nodes. Node ids count up from `first`, and edge ids count down to it."""
    nodes = torch.arange(size)
    edges = torch.stack([nodes, (nodes + 1) % size])
    ids = first + nodes
    return make_graph(kind, edges, size, {gf.NID: ids}, {gf.EID: ids.flip(0)})


def ndata(graph, name):
    return graph.ndata[name] if hasattr(graph, "ndata") else graph[name.replace(gf.NID, "n_id")]


def edata(graph, name):
    return graph.edata[name] if hasattr(graph, "edata") else graph[name.replace(gf.EID, "e_id")]


def bits(tensor):
    flat = tensor.cpu().reshape(-1).clone(memory_format=torch.contiguous_format)
    return flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""


def plain(value):
    """A sample as nested Python values that compare exactly, read through public accessors only."""
    if isinstance(value, torch.Tensor):
        return ("tensor", str(value.dtype), tuple(value.shape), bits(value))
    if isinstance(value, np.ndarray | np.generic):
        return (type(value).__name__, value.dtype.name, value.shape, value.tobytes())
    if isinstance(value, float):
        return ("float", value.hex())
    if isinstance(value, tuple | list):
        return ("list" if isinstance(value, list) else "tuple", [plain(item) for item in value])
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if hasattr(value, "canonical_etypes"):
        return _plain_graph(value)
    if hasattr(value, "stores"):
        fields = {store._key: dict(store) for store in value.stores}
        for store in value.node_stores:
            fields[store._key]["num_nodes"] = store.num_nodes
        return plain(fields)
    if type(value).__name__ in ("LazyFeature", "PlacedMark", "DglMark"):
        return ("mark", value.name, plain(value.id_))
    return (type(value).__name__, value)


def _plain_graph(graph):
    fields = {}
    if graph.is_block:
        for t in graph.srctypes:
            fields["src", t] = (graph.num_src_nodes(t), dict(graph.srcnodes[t].data))
        for t in graph.dsttypes:
            fields["dst", t] = (graph.num_dst_nodes(t), dict(graph.dstnodes[t].data))
    else:
        for t in graph.ntypes:
            counts = graph.batch_num_nodes(t).tolist()
            fields["node", t] = (graph.num_nodes(t), counts, dict(graph.nodes[t].data))
    for t in graph.canonical_etypes:
        counts = None if graph.is_block else graph.batch_num_edges(t).tolist()
        fields["edge", t] = (tuple(graph.edges(etype=t)), counts, dict(graph.edges[t].data))
    return plain({**fields, "attrs": getattr(graph, "attrs", {})})


def assert_same(actual, expected):
    assert plain(actual) == plain(expected)


class MyFiles:
    """A user's own dataset: one file per sample, and nothing but these two methods."""

    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return pickle.loads(self.paths[index].read_bytes())


def save_files(folder, samples):
    paths = []
    for number, sample in enumerate(samples):
        paths.append(folder / f"{number}.pkl")
        paths[-1].write_bytes(pickle.dumps(sample))
    return paths


class Rows:
    """A user's own storage, which notes its calls. `before` runs at the start of each."""

    def __init__(self, table, before=None):
        self.table = table
        self.before = before
        self.calls = []

    def fetch(self, indices, device, pin_memory=False, **kwargs):
        self.calls.append(indices.tolist())
        if self.before:
            self.before(indices)
        return self.table[indices].to(device)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.01)


def start_script(folder, source, *arguments, **variables):
    """Run Python source in a process of its own, where it can import this module."""
    path = Path(folder) / "script.py"
    source = textwrap.dedent(source)
    if not path.exists() or path.read_text() != source:
        path.write_text(source)
    path_list = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, path, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path_list, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=folder,
        start_new_session=True,
    )


def finish(process, status=0, seconds=200):
    try:
        out, err = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, 9)
        pytest.fail(f"the script hung:\n{process.communicate()[1]}")
    assert process.returncode == status, err
    return out if status == 0 else err


def run_script(folder, source, *arguments, **variables):
    return finish(start_script(folder, source, *arguments, **variables))


class Watched(gf.NeighborSampler):
    """Notes each batch in a file, by process. It fails, or stalls once, at a given seed.

    The faults are in a file too: as attributes, they would make it another sampler.
    """

    def __init__(self, log, fail=None, stall=None):
        super().__init__([3, 4])
        self.log = log.absolute()
        log.with_suffix(".faults").write_text(json.dumps([fail, stall]))

    def sample(self, graph, seeds, key):
        first = int(seeds["_N"]["id"][0])
        with open(self.log, "a") as log:
            log.write(f"{first} {os.getpid()} {id(graph)}\n")
        fail, stall = json.loads(self.log.with_suffix(".faults").read_text())
        if first == fail:
            # Whichever task runs first, the job has finished a shard by the time that it fails.
            eventually(lambda: any(self.log.parent.glob("*/.graphfeed-job/*-0-*.json")), 60)
            raise OSError("the machine failed")
        if first == stall and len(self.calls(first)) == 1:
            time.sleep(200)
        return super().sample(graph, seeds, key)

    def calls(self, first=None):
        rows = [list(map(int, line.split())) for line in self.log.read_text().splitlines()]
        return [row for row in rows if first in (None, row[0])]


def watched(tmp_path, graph=None, seed=0, **faults):
    (tmp_path / "log").write_text("")
    sampler = Watched(tmp_path / "log", **faults)
    return gf.sample(graph or topology(), np.arange(20), sampler, batch_size=1, seed=seed)
