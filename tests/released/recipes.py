"""What tests/fixtures/04ea458 holds, made and read through the public API alone.

That commit wrote the folder with `python -m released.recipes FOLDER`, run in `tests`. Never write
it again, and never change what a recipe makes or observes. Each release gets its own.
"""

import collections
import hashlib
import inspect
import json
import os
import pickle
import sys
import tempfile
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import typer
from support import plain
from torch.utils.data import Subset

import graphfeed as gf
from graphfeed import transforms
from graphfeed.cli.main import app

# A pickle holds absolute paths. This one means the working folder, wherever that is.
HERE = "/proc/self/cwd"
LIKES, FOLLOWS = ("user", "likes", "post"), ("user", "follows", "user")
NODES, EDGES = 40, 240
X = np.arange(NODES * 3, dtype=np.float32).reshape(NODES, 3)


def ends(sources, destinations):
    """From arithmetic, since NumPy's generators may change."""
    numbers = np.arange(EDGES)
    return numbers**2 // 7 % sources, numbers * 5 % 43 % destinations


def graph():
    edata = {"t": np.arange(EDGES) * 11 % 40, "w": np.arange(EDGES) % 5 / 2}
    return gf.Topology.from_edges(*ends(NODES, NODES), num_nodes=NODES, edata=edata)


def typed_graph():
    edges = {LIKES: ends(NODES, 25), FOLLOWS: ends(NODES, NODES)}
    edata = {"t": dict.fromkeys(edges, np.arange(EDGES) * 7 % 31)}
    return gf.Topology.from_edges(edges, {"user": NODES, "post": 25}, edata=edata, add_reverse=True)


def sampled(sampler, seeds=range(12), typed=False, **options):
    whole = typed_graph() if typed else graph()
    return gf.sample(whole, seeds, sampler, batch_size=4, shuffle=True, seed=5, **options)


def small_graph(size):
    nodes = torch.arange(size)
    small = gf.Graph((nodes, (nodes + 1) % size), size)
    small.ndata[gf.NID], small.edata[gf.EID] = nodes + size, nodes
    return small


def timed_seeds():
    return gf.Seeds(nodes=np.arange(12), time=np.arange(12) * 3, label=np.arange(12) % 2)


def links(inner, **options):
    return sampled(gf.LinkSampler(inner, **options), gf.Seeds(edges=np.arange(12)))


SAMPLES = {
    "blocks": lambda: sampled(gf.NeighborSampler([2, 3])),
    "weighted": lambda: sampled(gf.NeighborSampler([2], weights="w", replace=True)),
    "latest": lambda: sampled(gf.NeighborSampler([2], time="t", strategy="last"), timed_seeds()),
    "hops": lambda: sampled(gf.HopSampler([3, 2], disjoint=True)),
    "typed-hops": lambda: sampled(gf.HopSampler([2, 2]), {"post": range(12)}, typed=True),
    "link-blocks": lambda: links(gf.NeighborSampler([2]), negatives=2, exclude="self"),
    "link-hops": lambda: links(gf.HopSampler([2], time="t"), negatives=gf.Negatives(1, "both")),
    "triplets": lambda: links(gf.HopSampler([2]), negatives=gf.Negatives(2, layout="triplet")),
    "typed-links": lambda: sampled(
        gf.LinkSampler(gf.NeighborSampler([2]), 1, "reverse"), {LIKES: range(12)}, typed=True
    ),
    "shadow": lambda: sampled(gf.ShaDowKHopSampler([2, 2])),
    "saint": lambda: sampled(gf.SAINTSampler(3)),
    "small-graphs": lambda: [(small_graph(size), size % 2) for size in range(3, 9)],
    "named": lambda: [collections.namedtuple("Pair", "ids name")(torch.arange(3), "a")] * 3,
}
# METIS may split a graph otherwise in another build, so this store is only ever read.
STORES = SAMPLES | {"clusters": lambda: sampled(gf.ClusterGCNSampler(8), range(8))}


def store(name="blocks", **options):
    return gf.SampleStore(f"{HERE}/stores/{name}", **options)


def dataset():
    return gf.open_dataset(f"{HERE}/dataset")


def import_to(folder, out):
    users = [f"u{number * 7 % NODES}" for number in range(NODES)]
    src, dst = ends(NODES, NODES)
    edges = [f"{users[a]},{users[b]},{a / 4}" for a, b in zip(src, dst, strict=True)]
    nodes = [f"{user},{'xyz'[n % 3]},{n / 2}" for n, user in enumerate(users)]
    (folder / "edges.csv").write_text("\n".join(["src,dst,weight", *edges, ""]))
    (folder / "nodes.csv").write_text("\n".join(["id,kind,age", *nodes, ""]))
    splits = {"train": 0.5, "test": 0.25}
    return gf.import_dataset(folder / "edges.csv", out, nodes=folder / "nodes.csv", splits=splits)


def import_molecules(folder, out):
    files = {"A": "1, 2\n2, 1\n3, 4\n4, 5\n", "graph_indicator": "1\n1\n2\n2\n2\n"}
    (folder / "M").mkdir()
    for name, text in (files | {"graph_labels": "1\n-1\n"}).items():
        (folder / f"M/M_{name}.txt").write_text(text)
    return gf.import_dataset(folder / "M", out)


def put_in_memory():
    """Copy files to a remote file system, which the pickles of remote things name."""
    memory = fsspec.filesystem("memory")
    for path in [*Path("stores/blocks").rglob("*.*"), Path("x.npy")]:
        memory.pipe_file(f"/released/{path}", path.read_bytes())


def last(sample):
    return sample[-1]


class Second(transforms.Transform):
    def apply(self, sample):
        return sample[1]


class Ones(gf.FeatureStorage):
    def fetch(self, indices, device, pin_memory=False, **kwargs):
        return torch.ones(len(indices), 2)


class Stream:
    def __iter__(self):
        return iter(range(9))


def marked():
    return transforms.SetBlockListLazyFeatures(store(), ["x"], ["y"])


def loader_of(samples, **options):
    return gf.GraphDataLoader(samples, seed=3, **options)


def attached(samples, x=X, **options):
    loader = loader_of(samples, **options)
    loader.attach_ndata("x", x)
    loader.attach_ndata("y", Ones())
    return loader


LOADERS = {
    **{f"store-{n}": lambda n=n: loader_of(store(n), shuffle=True) for n in STORES},
    **{f"lazy-{n}": lambda n=n: loader_of(SAMPLES[n](), shuffle=True) for n in SAMPLES},
    "marked": lambda: attached(marked(), shuffle=True),
    "mapped": lambda: loader_of(transforms.Map(SAMPLES["blocks"](), last)),
    "one-epoch": lambda: loader_of(store().epoch(1)),
    "subset": lambda: loader_of(Subset(store().epoch(0), [2, 0, 1]), batch_size=None),
    "iterable": lambda: loader_of(Stream(), batch_size=2),
    "sampler": lambda: loader_of(range(9), sampler=[4, 2, 7, 1]),
}


def state_of(loader):
    """One batch into the second epoch."""
    list(loader)
    batches = iter(loader)
    next(batches)
    return loader.state_dict()


def used(loader):
    list(loader)
    return loader


def planned():
    loader = attached(store(), gf.open_features(f"{HERE}/x.npy"))
    return loader, loader.plan(memory="8MB", progress=False)


def caught(call):
    try:
        call()
    except gf.GraphfeedError as error:
        return error


def epochs_of(samples):
    return [[samples.epoch(e)[i] for i in range(len(samples.epoch(e)))] for e in range(2)]


def passes_of(loader):
    return [list(loader), list(loader)]


def rows_of(storage):
    return storage.fetch(torch.tensor([7, 0, 7, 39]), "cpu")


def edges_of(whole):
    edges = {t: (whole.edges(t), whole.edge_ids(t)) for t in whole.canonical_etypes}
    return edges, whole.fingerprint


def contents_of(data):
    ids = data.ids().decode(np.arange(NODES)).tolist()
    columns = {name: rows_of(each) for name, each in {**data.ndata, **data.edata}.items()}
    return edges_of(data.topology), ids, columns, dict(data.classes), dict(data.splits)


def drawn_by(sampler):
    return repr(sampler), list(sampled(sampler))


def itself(value):
    return value


def in_format(name, format):
    return gf.mark(store(name, format=format)[0], ndata=["x"])


#: Each pickle's maker, and what is observed of it.
PICKLES = {
    "blocks": (lambda: marked()[0], itself),
    "graph": (lambda: store("typed-hops")[0], itself),
    "batched": (lambda: gf.collate([small_graph(3), small_graph(4)]), itself),
    "dgl-marks": (lambda: in_format("hops", "dgl"), itself),
    "pyg-marks": (lambda: in_format("hops", "pyg"), itself),
    "mark": (lambda: gf.LazyFeature("y", torch.arange(2)), itself),
    "named": (lambda: store("named")[0], lambda pair: pair._asdict()),
    "topology": (typed_graph, edges_of),
    "saved-topology": (lambda: gf.Topology.open(f"{HERE}/topology"), edges_of),
    "seeds": (timed_seeds, lambda seeds: list(sampled(gf.HopSampler([2], time="t"), seeds))),
    "neighbor-sampler": (lambda: gf.NeighborSampler([2, 3], weights="w"), drawn_by),
    "cluster-sampler": (lambda: gf.ClusterGCNSampler(8), repr),
    "cluster-batches": (STORES["clusters"], epochs_of),
    **{f"lazy-{n}": (SAMPLES[n], epochs_of) for n in ("latest", "triplets", "shadow", "saint")},
    "lazy-epoch": (lambda: SAMPLES["typed-links"]().epoch(1), list),
    "store": (store, epochs_of),
    "used-store": (lambda: used(store("hops")), epochs_of),
    "store-epoch": (lambda: store().epoch(1), list),
    "remote-store": (lambda: gf.SampleStore("memory://released/stores/blocks"), epochs_of),
    "cached-store": (lambda: store(cache=f"{HERE}/cache"), epochs_of),
    "marked": (marked, epochs_of),
    "pair-marks": (lambda: transforms.SetPairGraphLazyFeatures(store("link-blocks"), "y"), list),
    "graph-marks": (lambda: transforms.SetSubgraphLazyFeatures(store("saint"), "x"), list),
    "map": (lambda: transforms.Map(store(), last), epochs_of),
    "own-transform": (lambda: Second([(1, 2), (3, 4)]), list),
    "iterable-map": (lambda: transforms.Map(Stream(), str), list),
    "sized-map": (lambda: transforms.Map({1, 2}, str), lambda each: (len(each), list(each))),
    "array": (lambda: gf.as_storage(X), rows_of),
    "tensor": (lambda: gf.as_storage(torch.from_numpy(X)), rows_of),
    "file": (lambda: gf.open_features(f"{HERE}/x.npy", dtype=torch.float16), rows_of),
    "ranged": (lambda: gf.open_features("memory://released/x.npy", keep_bytes=0), rows_of),
    "table": (lambda: gf.open_features(f"{HERE}/x.parquet", id_column="id"), rows_of),
    "table-by-ids": (
        lambda: gf.open_features(f"{HERE}/users.parquet", id_column="id", ids=dataset().ids()),
        rows_of,
    ),
    "dataset": (dataset, contents_of),
    "dataset-feature": (lambda: dataset().ndata["age"], rows_of),
    "id-map": (lambda: dataset().ids(), lambda ids: ids.encode(["u3", "u12"])),
    "used-id-map": (
        lambda: (ids := gf.IdMap(np.array([5, 10**6, 10**13])), ids.encode(np.array([5])))[0],
        lambda ids: (ids.encode(np.array([10**13, 5])), ids.fingerprint),
    ),
    "molecules": (lambda: gf.open_dataset(f"{HERE}/molecules").graphs(), list),
    "loader": (lambda: used(attached(marked(), shuffle=True)), passes_of),
    "loader-workers": (lambda: attached(store(), torch.from_numpy(X), num_workers=1), passes_of),
    "loader-pack": (lambda: attached(SAMPLES["small-graphs"](), batch_size=4, pack=True), list),
    "loader-pack-texts": (lambda: loader_of([("a", 1), ("b", 2)], batch_size=2, pack=True), list),
    "loader-planned": (lambda: planned()[0], passes_of),
    "report": (lambda: planned()[1], lambda report: (report.method, len(report.features))),
    "stats": (lambda: used(attached(store())).stats, lambda s: (s.batches, s.feature_bytes)),
    "error": (lambda: caught(lambda: graph().num_nodes("shop")), lambda e: type(e).__name__),
    "absent": (lambda: caught(lambda: dataset().ndata["z"]), lambda e: isinstance(e, KeyError)),
    "functions": (
        lambda: [getattr(gf, name) for name in ("collate", "mark", "sample", "write_samples")],
        lambda functions: [function.__name__ for function in functions],
    ),
}


def digest(value):
    return hashlib.sha256(repr(plain(value)).encode()).hexdigest()[:16]


def parameters(function):
    def shown(default):
        simple = isinstance(default, int | float | str | tuple | None)
        return "required" if default is inspect.Parameter.empty else repr(default) * simple

    found = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, shown(each.default)] for each in found]


def signatures():
    """Each public name: its parameters if it can be called, and otherwise None."""
    things = {name: getattr(gf, name) for name in gf.__all__}
    things |= {f"transforms.{name}": getattr(transforms, name) for name in transforms.__all__}
    returned = {"batches": SAMPLES["blocks"](), "epoch": store().epoch(0), "report": planned()[1]}
    returned |= {"storage": gf.open_features("x.npy"), "stats": loader_of([1]).stats}
    things |= {f"<{name}>": type(value) for name, value in returned.items()}
    found = {}
    for name, thing in things.items():
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        plain_call = callable(thing) and not is_error and not name.startswith("<")
        found[name] = parameters(thing) if plain_call else None
        ours = [c for c in getattr(thing, "__mro__", ()) if c.__module__.startswith("graphfeed")]
        for member in {key for c in ours for key in vars(c) if not key.startswith("_")}:
            value = getattr(thing, member)
            found[f"{name}.{member}"] = parameters(value) if callable(value) else None
    return found


def flags():
    """By command, each flag and argument with its default, and whether it is required."""
    root = typer.main.get_command(app)
    return {
        name: {
            flag: [repr(each.default), each.required, each.multiple, each.nargs]
            for each in command.params
            for flag in (*each.opts, *each.secondary_opts)
        }
        for name, command in {"": root, **root.commands}.items()
    }


def write(folder):
    os.makedirs(folder)
    os.chdir(folder)
    for name, make in STORES.items():
        gf.write_samples(f"stores/{name}", make(), epochs=2, samples_per_shard=2)
    typed_graph().save("topology")
    with tempfile.TemporaryDirectory() as inputs:
        import_to(Path(inputs), "dataset")
        import_molecules(Path(inputs), "molecules")
    np.save("x.npy", X)
    pq.write_table(pa.table({"id": np.arange(NODES)[::-1], "x": X[:, 0]}), "x.parquet")
    pq.write_table(pa.table({"id": [f"u{n}" for n in range(NODES)], "x": X[:, 1]}), "users.parquet")
    put_in_memory()
    expected = {
        "stores": {name: digest(epochs_of(store(name))) for name in STORES},
        "samples": {name: digest(list(make())) for name, make in SAMPLES.items()},
        "topology": digest(edges_of(gf.Topology.open("topology"))),
        "dataset": digest(contents_of(dataset())),
        "states": {},
        "pickles": {},
    }
    for name, make in LOADERS.items():
        state, resumed = state_of(make()), make()
        resumed.load_state_dict(state)
        expected["states"][name] = [state, digest(passes_of(resumed))]
    os.mkdir("pickles")
    for name, (make, observe) in PICKLES.items():
        Path(f"pickles/{name}.pkl").write_bytes(data := pickle.dumps(make()))
        expected["pickles"][name] = digest(observe(pickle.loads(data)))
    for name, fields in {
        "expected": expected,
        "signatures": signatures(),
        "flags": flags(),
    }.items():
        lines = (f"{json.dumps(key)}: {json.dumps(fields[key])}" for key in sorted(fields))
        Path(f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    from released import recipes  # so that pickles name this module, and not __main__

    recipes.write(sys.argv[1])
