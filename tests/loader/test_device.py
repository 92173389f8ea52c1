"""The order of stream operations is tested on any machine; the real thing needs a GPU."""

import contextlib
import threading

import pytest
import torch
from support import EDGES, NODES, Rows, assert_same, ndata, need, ring, sampled

import graphfeed as gf
from graphfeed.interop.walk import leaves
from graphfeed.loader import loader as loader_module
from graphfeed.loader.device import CudaTransfer

X, W = torch.randn(NODES, 5), torch.randn(EDGES)


class Streams:
    """Stands in for CUDA's streams, and writes down what is asked of them."""

    def __init__(self):
        self.log, self.local = [], threading.local()

    def note(self, what, value=None):
        self.log.append((what, value, getattr(self.local, "stream", "consumer")))

    def wait_stream(self, other):
        self.note("side waits for consumer")

    def record_event(self):
        event = object()
        self.note("event", event)
        return event

    def wait_event(self, event):
        self.note("wait", event)

    @contextlib.contextmanager
    def entered(self, stream):
        self.local.stream = "side"
        yield
        del self.local.stream


@pytest.fixture
def streams(monkeypatch):
    fake = Streams()

    def copy(tensor):
        tensor = tensor.clone()
        fake.note("copy", tensor)
        return tensor

    def make_transfer(device, pin):
        transfer = CudaTransfer(torch.device("cuda", 0))
        transfer.device = device
        return transfer

    monkeypatch.setattr(torch.cuda, "Stream", lambda device: fake)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: fake)
    monkeypatch.setattr(torch.cuda, "stream", fake.entered)
    monkeypatch.setattr(torch.Tensor, "pin_memory", copy)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda t, stream: fake.note("record", t))
    monkeypatch.setattr(loader_module, "make_transfer", make_transfer)
    return fake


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
        log = list(streams.log)

        def places(what, value=None, log=log):
            return [
                k for k, e in enumerate(log) if e[0] == what and (value is None or e[1] is value)
            ]

        event, wait = places("event")[number], places("wait")[number]
        assert log[wait][1:] == (log[event][1], "consumer")
        assert places("side waits for consumer") == [0]
        assert places("fetch")[number] < event < wait
        for tensor in tensors_of(batch):
            assert places("copy", tensor)[0] < event
            assert places("record", tensor)[0] > wait
    assert {stream for what, _, stream in streams.log if what in ("copy", "fetch")} == {"side"}
    assert number == 4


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
def test_pin_memory_pins_everything():
    assert all(t.is_pinned() for t in tensors_of(passes(sampled(), X, pin_memory=True)))


@pytest.mark.cuda
def test_a_bad_id_never_reaches_features_on_the_gpu():
    with pytest.raises(gf.IdError, match="has 200 rows"):
        passes([ring(first=199)], X.cuda(), device="cuda")
    assert float(torch.ones(1, device="cuda")) == 1
