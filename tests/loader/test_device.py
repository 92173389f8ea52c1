"""The order of stream operations is tested on any machine; the real thing needs a GPU."""

import contextlib
import dataclasses
import functools
import gc
import importlib
import subprocess
import sys
import threading
import types

import pytest
import torch
from support import EDGES, NODES, Rows, assert_same, ndata, need, ring, sampled

import graphfeed as gf
from graphfeed.interop.walk import leaves
from graphfeed.loader import device as device_module
from graphfeed.loader import loader as loader_module
from graphfeed.loader.device import CudaTransfer

X, W = torch.randn(NODES, 5), torch.randn(EDGES)


class Stream:
    """Stands in for one of CUDA's streams, and writes down what is asked of it."""

    def __init__(self, name, streams):
        self.name, self.note = name, streams.note

    def wait_stream(self, other):
        self.note(f"{self.name} waits for {other.name}")

    def record_event(self):
        event = object()
        self.note("event", event)
        return event

    def wait_event(self, event):
        self.note("wait", event)


class Streams:
    def __init__(self):
        self.log, self.local = [], threading.local()
        self.consumer, self.default = Stream("consumer", self), Stream("default", self)

    def note(self, what, value=None):
        self.log.append((what, value, getattr(self.local, "stream", "consumer")))

    def places(self, what, value=None):
        return [k for k, e in enumerate(self.log) if e[0] == what and value in (None, id(e[1]))]

    def recorded(self, tensor):
        """Whether its memory was recorded on the consumer's stream."""
        recorded = (value for what, value, _ in self.log if what == "record on consumer")
        return tensor.data_ptr() in {each.data_ptr() for each in recorded}

    def new(self, device):
        self.note("new stream")
        return Stream("side", self)

    @contextlib.contextmanager
    def entered(self, stream):
        assert self.local.selected, "leaving a stream would select GPU 0, and open a context there"
        outer, self.local.stream = getattr(self.local, "stream", "consumer"), stream.name
        yield
        self.local.stream = outer

    @contextlib.contextmanager
    def selected(self, device):
        outer, self.local.selected = getattr(self.local, "selected", False), True
        yield
        self.local.selected = outer


@pytest.fixture
def streams(monkeypatch):
    """The loader takes its CUDA path, with the host for a device."""
    importlib.import_module("torch._dynamo")  # PyG imports it, and it would keep the stand-ins
    fake = Streams()

    def pin(tensor):
        pinned = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype)
        fake.note("copy", pinned.copy_(tensor))  # as PyTorch does it, which fails on overlaps
        return pinned

    def record(tensor, stream):
        tensor.untyped_storage()  # PyTorch needs one too, which a sparse tensor lacks
        fake.note(f"record on {stream.name}", tensor)

    def make_transfer(device, pin):
        transfer = CudaTransfer(torch.device("cuda", 1))
        transfer.device = device
        return transfer

    monkeypatch.setattr(torch.cuda, "Stream", fake.new)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: fake.consumer)
    monkeypatch.setattr(torch.cuda, "default_stream", lambda device: fake.default)
    monkeypatch.setattr(torch.cuda, "stream", fake.entered)
    monkeypatch.setattr(torch.cuda, "device", fake.selected)
    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)
    monkeypatch.setattr(torch.Tensor, "record_stream", record)
    monkeypatch.setattr(loader_module, "make_transfer", make_transfer)
    fresh = functools.cache(device_module._side_stream.__wrapped__)
    monkeypatch.setattr(device_module, "_side_stream", fresh)
    return fake


class Wrapped:
    """Like a `SparseTensor` or a `TensorFrame`, it holds tensors deep down. It moves in place."""

    __slots__ = ("__weakref__", "inner", "pinned")

    def __init__(self, tensor):
        self.inner, self.pinned = types.SimpleNamespace(parts={"a": [tensor]}), False

    tensor = property(lambda self: self.inner.parts["a"][0])

    def to(self, device):
        self.inner = types.SimpleNamespace(parts={"a": [self.tensor.to(device)]})
        return self

    def pin_memory(self):
        self.pinned = True
        return self


@dataclasses.dataclass(frozen=True)
class Pair:
    to: torch.Tensor
    name: str = "a field may be called to"


def oddities():
    return {
        "coo": torch.eye(3).to_sparse(),
        "csr": torch.eye(3).to_sparse_csr(),
        "expanded": torch.arange(3.0).expand(1000, 3),
        "sliced": torch.arange(12.0).view(3, 4)[:, ::2],
        "wrapped": Wrapped(torch.arange(4.0)),
        "pair": Pair(torch.arange(5.0)),
        "packed": torch.nn.utils.rnn.pack_sequence([torch.ones(2), torch.ones(1)]),
    }


def inner_tensors(odd):
    sparse = [odd["coo"]._indices(), odd["coo"]._values(), odd["csr"].crow_indices()]
    own = [odd["wrapped"].tensor, odd["pair"].to, odd["packed"].data]
    return [*sparse, odd["csr"].values(), odd["expanded"], odd["sliced"], *own]


def holding(kind, odd):
    """A sample with these values in it, and how to find them in its batch."""
    if kind == "plain":
        return odd, lambda batch: batch
    graph = ring(kind)
    if kind == "pyg":
        return graph.update(odd), lambda batch: batch
    graph.attrs = odd
    return graph, lambda batch: batch.attrs


def only_batch(sample, **options):
    [batch] = gf.GraphDataLoader([sample], batch_size=None, **options)
    return batch


def tensors_of(batch):
    found = []
    for leaf in leaves(batch):
        if isinstance(leaf, torch.Tensor):
            found.append(leaf)
        elif hasattr(leaf, "stores"):
            found += [value for value in leaf.to_dict().values() if torch.is_tensor(value)]
        else:
            leaf.apply(found.append)
    assert found
    return found


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize("graphs", ["blocks", "pyg"])
def test_copies_then_an_event_then_the_wait_then_record_stream(streams, depth, graphs):
    if graphs == "pyg":
        need("pyg")
    dataset = sampled() if graphs == "blocks" else [(ring("pyg"), torch.ones(1))] * 5
    loader = gf.GraphDataLoader(dataset, batch_size=None, prefetch_depth=depth)
    loader.attach_ndata("x", X)
    loader.attach_edata("w", Rows(W, lambda ids: streams.note("fetch")))
    for number, batch in enumerate(loader):
        event, wait = streams.places("event")[number], streams.places("wait")[number]
        assert streams.log[wait][1:] == (streams.log[event][1], "consumer")
        assert streams.places("side waits for consumer")[0] < streams.places("copy")[0]
        assert streams.places("fetch")[number] < event < wait
        for tensor in tensors_of(batch):
            assert streams.places("copy", id(tensor))[0] < event
            assert streams.places("record on consumer", id(tensor))[0] > wait
    assert {stream for what, _, stream in streams.log if what in ("copy", "fetch")} == {"side"}
    assert number == 4


def test_all_passes_and_loaders_share_one_side_stream(streams):
    for _ in range(2):
        loader = gf.GraphDataLoader([torch.ones(1)])
        assert len([*loader, *loader]) == 2
    assert len(streams.places("new stream")) == 1


def test_threads_work_on_the_gpu_of_the_thread_that_started_them(monkeypatch):
    local, seen = threading.local(), []
    local.gpu = 3

    def note(value=None):
        seen.append((threading.current_thread().name, torch.cuda.current_device()))
        return value

    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: getattr(local, "gpu", 0))
    monkeypatch.setattr(torch.cuda, "set_device", lambda gpu: setattr(local, "gpu", gpu))
    loader = gf.GraphDataLoader([ring()], lambda graphs: note(graphs[0]), transform=note)
    loader.attach_ndata("x", Rows(X, note))
    list(loader)
    assert sorted(seen) == [(f"graphfeed-{name}", 3) for name in ("fetch", "join", "read")]


@pytest.mark.interop
@pytest.mark.parametrize("kind", ["plain", "native", "dgl", "pyg"])
@pytest.mark.parametrize("made_by", ["the dataset", "the transform"])
def test_memory_inside_any_object_is_recorded(streams, kind, made_by):
    if kind != "plain":
        need(kind)
    sample, find = holding(kind, oddities())
    if made_by == "the dataset":
        odd = find(only_batch(sample))
    else:
        odd = find(only_batch(torch.ones(1), transform=lambda _: sample))
    assert [streams.recorded(tensor) for tensor in inner_tensors(odd)] == [True] * 9
    assert_same(inner_tensors(odd), inner_tensors(oddities()))


@pytest.mark.interop
def test_the_caches_of_pygs_edge_index_are_recorded(streams, pyg):
    index = pyg.EdgeIndex([[0, 1], [1, 0]], sparse_size=(2, 2), sort_order="row").fill_cache_()
    moved = only_batch(pyg.data.Data(edge_index=index, num_nodes=2)).edge_index
    assert type(moved) is pyg.EdgeIndex
    assert all(map(streams.recorded, (moved._data, moved._indptr, moved._T_perm)))


@pytest.mark.interop
def test_dgls_graphs_are_safe_without_its_tensor_adapter(streams, dgl, monkeypatch):
    monkeypatch.setattr(dgl._ffi.base, "tensor_adapter_loaded", False)
    [batch] = gf.GraphDataLoader([ring("dgl"), ring("dgl")], batch_size=2, prefetch_depth=0)
    assert all(map(streams.recorded, (batch.batch_num_nodes(), batch.batch_num_edges())))
    # DGL then copies on the default stream, which the batch's event must cover.
    assert streams.places("side waits for default")[0] < streams.places("event")[0]
    del streams.log[:]
    del batch
    assert [entry[0] for entry in streams.log] == ["side waits for consumer"]


def test_the_side_stream_waits_once_before_unseen_memory_is_freed(streams):
    class Opaque:
        device = torch.device("cpu")

        def to(self, device):
            return self

    loader = gf.GraphDataLoader([Opaque()] * 3, batch_size=None, prefetch_depth=0)
    [opaque] = set(loader)
    del streams.log[:], loader
    assert streams.log == []
    del opaque
    gc.collect()
    assert [entry[0] for entry in streams.log] == ["side waits for consumer"]


def test_the_side_stream_waits_for_tensors_that_the_dataset_made_on_the_device(streams):
    tensor = torch.ones(1)
    only_batch(tensor)
    assert len(streams.places("side waits for consumer")) == 2  # one is the pass's own
    assert streams.places("record on side", id(tensor))[0] < streams.places("event")[0]


def test_without_prefetching_each_batch_waits_for_the_step_before(streams):
    for _ in gf.GraphDataLoader(["a", "b"], batch_size=None, prefetch_depth=0):
        assert [entry[0] for entry in streams.log[-3:]] == [
            "side waits for consumer",
            "event",
            "wait",
        ]
        streams.note("step")
    assert len(streams.places("step")) == 2


def test_rows_that_stay_on_the_device_are_used_on_the_side_stream(streams, monkeypatch):
    select = torch.Tensor.index_select
    monkeypatch.setattr(torch.Tensor, "index_select", lambda *a: streams.note("pick") or select(*a))
    loader = gf.GraphDataLoader(sampled())
    loader.attach_ndata("x", X, on="inputs")
    loader.plan(device_memory=1000)
    for nodes, _, blocks in loader:
        assert torch.equal(blocks[0].srcdata["x"], X[nodes])
        assert streams.recorded(blocks[0].srcdata["x"])
    assert [stream for what, _, stream in streams.log if what == "pick"] == ["side"] * 5


@pytest.mark.interop
@pytest.mark.parametrize("kind", ["plain", "native", "pyg"])
def test_users_own_objects_move_and_the_datasets_stay(kind):
    if kind != "plain":
        need(kind)
    original = oddities()
    sample, find = holding(kind, {name: original[name] for name in ("wrapped", "pair", "packed")})
    odd = find(only_batch(sample, device="meta"))
    assert [t.is_meta for t in (odd["wrapped"].tensor, odd["pair"].to, odd["packed"].data)] == [
        True
    ] * 3
    assert odd["packed"].batch_sizes.tolist() == [2, 1]
    assert all(tensor.is_cpu for tensor in inner_tensors(original))


def test_an_object_whose_to_is_not_about_devices_is_left_alone():
    class Length:
        def to(self, unit):
            return {"m": 1.0}[unit.lower()]

    assert type(only_batch(Length(), device="meta")) is Length


def test_an_object_with_pin_memory_pins_itself(streams):
    original = Wrapped(torch.ones(1))
    assert (only_batch(original).pinned, original.pinned) == (True, False)


def test_stats_count_the_bytes_that_cross():
    sample = torch.ones(3).expand(1000, 3), Wrapped(torch.ones(5)), gf.LazyFeature("x", [1, 2])
    for device, expected in (("meta", 4 * (3 + 5 + 2 * 5)), ("cpu", 0)):
        loader = gf.GraphDataLoader([sample], batch_size=None, device=device)
        loader.attach_data("x", X)
        [(expanded, _, _)] = loader
        assert (expanded.shape, loader.stats.transfer_bytes) == ((1000, 3), expected)


def test_a_device_like_mps_is_used_only_from_the_consumers_thread(monkeypatch):
    users, to = set(), torch.Tensor.to

    def noting(tensor, *args, **kwargs):
        if (moved := to(tensor, *args, **kwargs)).is_meta:
            users.add(threading.current_thread())
        return moved

    monkeypatch.setattr(torch.Tensor, "to", noting)
    readers = set()
    loader = gf.GraphDataLoader(sampled(), device="meta", transform=lambda b: (b[0].to("meta"), b))
    loader.attach_ndata("x", X)
    loader.attach_ndata("there", X.to("meta"))
    loader.attach_edata("w", Rows(W, lambda ids: readers.add(threading.current_thread().name)))
    loader.plan(device_memory=1000)
    assert all(tensor.is_meta for tensor in tensors_of(list(loader)))
    assert (users, readers) == ({threading.current_thread()}, {"graphfeed-fetch"})


@pytest.mark.interop
def test_pygs_loader_reads_attributes_on_such_a_device_from_the_consumers_thread(pyg, monkeypatch):
    from graphfeed.pyg import NeighborLoader

    users, select = set(), torch.Tensor.index_select
    monkeypatch.setattr(
        torch.Tensor, "index_select", lambda *a: users.add(threading.current_thread()) or select(*a)
    )
    data = pyg.data.Data(X.to("meta"), torch.randint(NODES, (2, EDGES)))
    loader = NeighborLoader(data, [3], batch_size=20, device="meta", num_workers=2)
    assert [batch.x.is_meta for batch in loader] == [True] * (NODES // 20)
    assert users == {threading.current_thread()}


def test_structure_and_features_move_together():
    loader = gf.GraphDataLoader(sampled(), device="meta")
    loader.attach_ndata("x", X)
    loader.attach_edata("w", Rows(W))
    tensors = tensors_of(next(iter(loader)))
    assert len(tensors) > 15
    assert all(tensor.is_meta for tensor in tensors)


@pytest.mark.skipif(torch.cuda.is_available(), reason="it is about machines without a GPU")
def test_pin_memory_without_a_gpu_is_only_a_warning():
    with pytest.warns(gf.GraphfeedWarning, match="no effect"):
        loader = gf.GraphDataLoader([torch.ones(1)], pin_memory=True)
    assert len(list(loader)) == 1


def passes(dataset, x, **options):
    loader = gf.GraphDataLoader(dataset, **options)
    loader.attach_ndata("x", x)
    loader.attach_edata("w", Rows(W))
    return list(loader)


@pytest.mark.cuda
@pytest.mark.parametrize("features_on", ["cpu", "cuda"])
@pytest.mark.parametrize("workers", [0, 2])
def test_batches_on_the_gpu_equal_those_on_the_cpu(features_on, workers):
    batches = passes(sampled(), X.to(features_on), device="cuda", num_workers=workers)
    assert all(tensor.is_cuda for tensor in tensors_of(batches))
    assert_same(batches, passes(sampled(), X))


@pytest.mark.cuda
def test_batched_graphs_on_the_gpu(kind):
    if kind == "dgl":
        try:
            ring(kind).to("cuda")
        except need("dgl").DGLError:
            pytest.skip("this build of DGL has no CUDA")
    graphs = [ring(kind, first=k) for k in range(9)]
    batches = passes(graphs, X, device="cuda", batch_size=4)
    assert ndata(batches[0], "x").is_cuda
    assert_same(batches, passes(graphs, X, batch_size=4))


@pytest.mark.cuda
def test_no_buffer_is_reused_while_the_gpu_is_behind():
    table = torch.arange(200_000.0).unsqueeze(1).repeat(1, 64)
    graphs = [ring(size=50_000, first=1000 * k) for k in range(40)]
    loader = gf.GraphDataLoader(graphs, batch_size=None, device="cuda")
    loader.attach_ndata("x", table)
    right = []
    for graph in loader:
        torch.cuda._sleep(50_000_000)  # the host runs ahead, and frees batches not yet read
        right.append((graph.ndata["x"] == graph.ndata[gf.NID].unsqueeze(1)).all())
    assert torch.stack(right).tolist() == [True] * 40


@pytest.mark.cuda
@pytest.mark.parametrize("kind", ["plain", "native", "pyg"])
def test_sparse_and_expanded_tensors_and_own_objects_reach_the_gpu(kind):
    if kind != "plain":
        need(kind)
    sample, find = holding(kind, oddities())
    moved = inner_tensors(find(only_batch(sample, device="cuda")))
    assert all(tensor.is_cuda for tensor in moved)
    assert_same(moved, inner_tensors(oddities()))


@pytest.mark.cuda
@pytest.mark.parametrize("own_stream", [False, True])
def test_no_object_is_overwritten_while_the_gpu_is_behind(own_stream):
    samples = [Wrapped(torch.full((1 << 18,), float(k))) for k in range(40)]

    def transform(wrapped):
        return wrapped, types.SimpleNamespace(twice=2 * wrapped.tensor)

    loader = gf.GraphDataLoader(samples, batch_size=None, device="cuda", transform=transform)
    right = []
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for k, (wrapped, made) in enumerate(loader):
            torch.cuda._sleep(20_000_000)
            right.append(((wrapped.tensor == k) & (made.twice == 2 * k)).all())
        assert torch.stack(right).tolist() == [True] * 40


@pytest.mark.cuda
def test_later_passes_reuse_the_gpus_memory():
    loader = gf.GraphDataLoader([torch.ones(8 << 20)], batch_size=None, device="cuda")
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    for _ in range(20):
        assert [batch.is_cuda for batch in loader] == [True]
        torch.cuda.synchronize()
    assert torch.cuda.memory_reserved() - before <= 3 * (32 << 20)


@pytest.mark.cuda
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="it needs two GPUs")
@pytest.mark.parametrize("options", ["device='cuda'", "pin_memory=True"])
def test_a_rank_opens_no_context_on_gpu_0(options):
    program = f"""
import torch, graphfeed as gf
torch.cuda.set_device(1)
loader = gf.GraphDataLoader([gf.LazyFeature("x", [1, 2])] * 4, batch_size=None, {options})
loader.attach_data("x", torch.ones(9, 4))
loader.plan(device_memory=16)
assert len(list(loader)) == 4 and not torch._C._cuda_hasPrimaryContext(0)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.cuda
def test_pin_memory_pins_everything():
    assert all(t.is_pinned() for t in tensors_of(passes(sampled(), X, pin_memory=True)))


@pytest.mark.cuda
def test_a_bad_id_never_reaches_features_on_the_gpu():
    with pytest.raises(gf.IdError, match="has 200 rows"):
        passes([ring(first=199)], X.cuda(), device="cuda")
    assert float(torch.ones(1, device="cuda")) == 1
