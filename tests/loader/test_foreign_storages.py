import concurrent.futures
import pickle
import threading
import time
import traceback

import fsspec
import numpy as np
import pytest
import torch
from support import NODES, Rows, assert_same, need, ring, sampled

import graphfeed as gf
from graphfeed.features.foreign import ForeignStorage

X = torch.randn(NODES, 3)


def joined(storage, samples=None, **options):
    loader = gf.GraphDataLoader(samples or [ring(first=3)], batch_size=None, **options)
    loader.attach_ndata("x", storage)
    return loader


class Answers:
    def __init__(self, answer):
        self.fetch = lambda indices, device, pin_memory: answer(X[indices])


class Waitable:
    def __init__(self, rows):
        self.wait = lambda: rows


def future_of(rows):
    future = concurrent.futures.Future()
    threading.Timer(0.01, future.set_result, [rows]).start()
    return future


@pytest.mark.parametrize("answer", [lambda rows: rows, Waitable, future_of, torch.Tensor.numpy])
@pytest.mark.parametrize("depth", [0, 2])
def test_a_fetch_may_answer_with_rows_or_a_future(answer, depth):
    [graph] = joined(Answers(answer), prefetch_depth=depth)
    assert_same(graph.ndata["x"], X[3:8])


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda rows: Waitable(None), "returned NoneType"),
        (lambda rows: rows[1:], r"asked for 5 rows, but returned shape \(4, 3\)"),
        (lambda rows: rows.requires_grad_(), r"embedding\(ids\)"),
    ],
)
def test_a_wrong_answer_is_an_error(answer, words):
    with pytest.raises(gf.FeatureError, match=f"node feature 'x'.*{words}"):
        list(joined(Answers(answer)))


@pytest.mark.interop
def test_the_storages_of_dgl(dgl):
    graph = dgl.graph(([], []), num_nodes=NODES)
    graph.ndata["x"] = X
    for storage in (
        dgl.storages.TensorStorage(X),
        dgl.storages.NumpyStorage(X.numpy()),  # it answers with a future
        graph.get_node_storage("x"),  # its `shape` is that of a row
    ):
        assert_same(next(iter(joined(storage))).ndata["x"], X[3:8])


@pytest.mark.interop
def test_a_graphbolt_feature():
    feature = need("graphbolt").TorchBasedFeature(X)
    assert_same(next(iter(joined(feature))).ndata["x"], X[3:8])
    with pytest.raises(gf.IdError, match="has 200 rows"):
        list(joined(feature, [ring(first=199)]))


@pytest.mark.interop
def test_an_attribute_of_a_pyg_feature_store(pyg):
    store = pyg.data.HeteroData()
    store["paper"].x = X
    view = store.view(group_name="paper", attr_name="x")
    assert_same(next(iter(joined(view))).ndata["x"], X[3:8])
    with pytest.raises(gf.IdError, match="has 200 rows"):
        list(joined(view, [ring(first=199)]))
    with pytest.raises(TypeError, match=r"view\(group_name="):
        joined(store)
    with pytest.raises(gf.FeatureError, match="attr_name"):
        joined(store.view(group_name="paper"))
    with pytest.raises(gf.FeatureError, match="no attribute 'y'"):
        joined(store.view(group_name="paper", attr_name="y"))


def test_each_feature_is_fetched_once_a_batch():
    storage = Rows(torch.arange(2000.0))
    loader = gf.GraphDataLoader(sampled())
    loader.attach_edata("w", storage)
    for _, _, blocks in loader:
        for block in blocks:
            assert_same(block.edata["w"], block.edata[gf.EID].float())
    assert len(storage.calls) == 5


def test_calls_to_one_storage_are_serial_even_across_names_and_loaders():
    inside, overlaps = threading.Lock(), []

    def alone(indices):
        if inside.acquire(blocking=False):
            time.sleep(0.002)
            inside.release()
        else:
            overlaps.append(indices)

    storage = Rows(X, alone)
    loaders = [joined(storage, [ring()] * 20, prefetch_depth=4) for _ in range(2)]
    loaders[0].attach_edata("w", storage)
    assert len(list(zip(*loaders, strict=True))) == 20
    assert (len(storage.calls), overlaps) == (60, [])


def test_a_thread_safe_storage_serves_several_batches_at_once():
    meeting = threading.Barrier(3, timeout=30)
    storage = Rows(X, lambda indices: meeting.wait())
    storage.thread_safe = True
    graphs = list(joined(storage, [ring(first=k) for k in range(6)], prefetch_depth=3))
    assert_same([graph.ndata["x"] for graph in graphs], [X[k : k + 5] for k in range(6)])


def test_several_slow_storages_are_fetched_at_the_same_time():
    meeting = threading.Barrier(3, timeout=30)  # it breaks unless all three wait at once
    loader = gf.GraphDataLoader([ring()] * 4, batch_size=None, prefetch_depth=1)
    for name in "abc":
        loader.attach_ndata(name, Rows(X, lambda indices: meeting.wait()))
    assert [set(graph.ndata) for graph in loader] == [{gf.NID, *"abc"}] * 4


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_arrives_after_the_batches_before_it_with_its_traceback(workers):
    def fail_on_batch_3(indices):
        if indices[0] == 3:
            raise ConnectionError("no answer")

    samples = [ring(first=k) for k in range(8)]
    batches = iter(joined(Rows(X, fail_on_batch_3), samples, num_workers=workers))
    assert_same([next(batches).ndata["x"] for _ in range(3)], [X[k : k + 5] for k in range(3)])
    with pytest.raises(ConnectionError, match="no answer") as caught:
        next(batches)
    assert "fail_on_batch_3" in "".join(traceback.format_tb(caught.tb))


def test_stop_iteration_from_a_storage_does_not_end_the_epoch_quietly():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(joined(Rows(X, lambda indices: next(iter(())))))


@pytest.mark.slow
def test_a_slow_storage_is_waited_for_unless_the_user_sets_a_timeout():
    release = threading.Event()
    storage = Rows(X, lambda indices: release.wait())
    loader = joined(storage, timeout=0.2)
    loader.attach_ndata("quick", X)
    try:
        with pytest.raises(gf.LoaderTimeoutError, match="waiting for node feature 'x'"):
            list(loader)
    finally:
        threading.Timer(1, release.set).start()
    patient = joined(storage)
    assert patient.timeout == 0
    assert len(list(patient)) == 1


def test_a_storages_own_id_error_is_not_blamed_on_the_batch():
    def fail(indices):
        raise gf.IdError("no such shard")

    with pytest.raises(gf.IdError, match="no such shard"):
        list(joined(Rows(X, fail)))


def test_a_storage_of_ours_that_a_released_pickle_wraps_comes_back_bare():
    class AsReleased:
        def __reduce__(self):
            return ForeignStorage, (ranged,)

    with fsspec.open("memory://foreign/x.npy", "wb") as file:
        np.save(file, X.numpy())
    ranged = gf.open_features("memory://foreign/x.npy", keep_bytes=0)
    assert type(pickle.loads(pickle.dumps(AsReleased()))) is type(ranged)
