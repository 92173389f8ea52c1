"""What a user's `SampleSource` gets for each thing that it declares."""

import pickle
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
import torch
from support import assert_same, eventually, sampled, topology
from torch.utils.data import Subset

import graphfeed as gf
from graphfeed.transforms import Map, Transform

READ = []


@pytest.fixture(autouse=True)
def _unread():
    READ.clear()


class Numbers(gf.SampleSource):
    def __init__(self, count=8, first=0, fail=None):
        self.count, self.first, self.fail = count, first, fail

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if index == self.fail:
            raise OSError("the machine failed")
        READ.append(index)
        return self.first + index


def test_the_library_s_own_datasets_are_sources(tmp_path):
    gf.write_samples(tmp_path, sampled())
    for source in (sampled(), gf.SampleStore(tmp_path)):
        for each in (source, source.epoch(1), Map(source, lambda sample: sample)):
            assert (isinstance(each, gf.SampleSource), each.thread_safe) == (True, True)
        assert len({source.identity, source.epoch(1).identity, Map(source, tuple).identity}) == 3


def test_two_methods_are_enough(tmp_path):
    loader = gf.GraphDataLoader(Numbers(4), batch_size=2)
    assert [[batch.tolist() for batch in loader] for _ in range(2)] == [[[0, 1], [2, 3]]] * 2
    gf.write_samples(tmp_path, Numbers(4), epochs=2)
    assert list(gf.SampleStore(tmp_path).epoch(1)) == list(Numbers(4)) == [0, 1, 2, 3]


class Epochs(Numbers):
    num_epochs, holds_batches = 2, True

    def epoch(self, epoch):
        return Numbers(2, 10 * (epoch % 2))


@pytest.mark.parametrize("workers", [0, 1])
def test_each_pass_reads_its_epoch(tmp_path, workers):
    loader = gf.GraphDataLoader(Map(Epochs(2), abs), num_workers=workers)
    assert [list(loader) for _ in range(3)] == [[0, 1], [10, 11], [0, 1]]
    gf.write_samples(tmp_path, Epochs(2), epochs=2)
    assert list(gf.SampleStore(tmp_path).epoch(1)) == [10, 11]


class InPlace(Numbers):
    thread_safe = True

    def epoch(self, epoch):
        self.first = 10 * epoch
        return self


@pytest.mark.parametrize("wrap", [lambda source: source, lambda source: Map(source, abs)])
def test_epochs_that_are_one_object_are_written_one_at_a_time(tmp_path, wrap):
    gf.write_samples(tmp_path / "a", wrap(InPlace(2)), epochs=3)
    assert [gf.SampleStore(tmp_path / "a").epoch(e)[1] for e in range(3)] == [1, 11, 21]
    with ThreadPoolExecutor() as pool, pytest.raises(TypeError, match="a new dataset"):
        gf.write_samples(tmp_path / "b", wrap(InPlace(2)), epochs=3, executor=pool)


def test_a_capability_of_the_wrong_type_is_not_taken_for_one(tmp_path):
    class Methods(Numbers):
        def thread_safe(self):
            return False

        def identity(self):
            return "a"

    mapped = Map(Methods(), abs, thread_safe=True)
    assert (mapped.thread_safe, mapped.identity, mapped.metadata()) == (False, None, {})


def test_a_portion_of_the_wrong_length_is_refused(tmp_path):
    class Short(Numbers):
        thread_safe = True

        def portion_of(self, indices, share):
            return [self[index] for index in indices[1:]]

    with pytest.raises(gf.SampleError, match="portion_of gave 7 samples"):
        gf.write_samples(tmp_path, Short())


def records_gradients(sample):
    time.sleep(0.003)
    return threading.get_ident(), torch.is_grad_enabled()


@pytest.mark.parametrize("mode", [False, True])
def test_threads_record_gradients_only_if_the_caller_does(monkeypatch, mode):
    monkeypatch.setenv("GRAPHFEED_THREADS", "2")
    with torch.set_grad_enabled(mode):
        threads, modes = map(set, zip(*Map(sampled(), records_gradients), strict=True))
    assert (len(threads) > 1, modes) == (True, {mode})


def named(identity, **options):
    source = Numbers(**options)
    source.identity = identity
    return source


@pytest.mark.parametrize(("was", "now", "redone"), [("a", "a", 4), ("a", "b", 8), (None, None, 8)])
def test_an_identity_lets_a_job_go_on(tmp_path, was, now, redone):
    with pytest.raises(OSError, match="failed"):
        gf.write_samples(tmp_path, named(was, fail=5), samples_per_shard=2)
    READ.clear()
    gf.write_samples(tmp_path, named(now), samples_per_shard=2)
    assert (len(READ), list(gf.SampleStore(tmp_path))) == (redone, list(range(8)))


def test_a_source_that_has_grown_does_not_reuse_its_short_last_shard(tmp_path):
    class Growing(Numbers):
        identity = "a"

        def epoch(self, epoch):
            return Numbers(self.count, fail=self.fail if epoch else None)

    with pytest.raises(OSError, match="failed"):
        gf.write_samples(tmp_path, Growing(3, fail=0), epochs=2, samples_per_shard=2)
    gf.write_samples(tmp_path, Growing(4), epochs=2, samples_per_shard=2)
    assert list(gf.SampleStore(tmp_path)) == [0, 1, 2, 3]


def test_an_identity_guards_a_loader_state():
    state = gf.GraphDataLoader(named("a")).state_dict()
    gf.GraphDataLoader(Map(named("a"), abs)).load_state_dict(state)
    with pytest.raises(gf.StateError, match="another dataset"):
        gf.GraphDataLoader(named("b")).load_state_dict(state)


class Ahead(Numbers):
    def read_ahead(self, indices):
        try:
            yield from (100 + index for index in indices if index != self.fail)
        finally:
            READ.append("closed")


class Backwards(Transform):
    def __getitem__(self, index):
        return self.dataset[len(self) - 1 - index]


def test_reading_ahead_serves_the_loader_s_order_through_wrappers():
    loader = gf.GraphDataLoader(
        Map(Subset(Ahead(), [7, 5, 3]), str), sampler=[2, 0, 1], batch_size=2
    )
    assert (list(loader), READ) == ([["103", "107"], ["105"]], ["closed"])
    assert list(Map(Ahead(2), str)) == ["100", "101"]
    assert list(gf.GraphDataLoader(Backwards(Ahead(3)), batch_size=None)) == [2, 1, 0]


def test_reading_ahead_is_closed_when_a_pass_stops_and_may_not_end_early():
    assert next(iter(gf.GraphDataLoader(Map(Ahead(99), str)))) == ["100"]
    eventually(lambda: READ == ["closed"])
    with pytest.raises(gf.SampleError, match="fewer samples"):
        list(gf.GraphDataLoader(Ahead(fail=7)))
    with pytest.raises(gf.SampleError, match="fewer samples"):
        list(Ahead(fail=7))


class Degrees:
    def __init__(self, open_graph, nodes):
        self.open_graph, self.nodes = open_graph, nodes

    def __len__(self):
        return len(self.nodes)

    def __getitem__(self, index):
        return int(self.open_graph().in_degrees()[self.nodes[index]])


class Portioned(Degrees, gf.SampleSource):
    def portion_of(self, indices, share):
        return Degrees(share(self.open_graph()), self.nodes[indices.start : indices.stop])


def test_a_worker_gets_only_its_portion_and_the_topology_by_reference(tmp_path):
    graph, sizes = topology(), []

    class Pickling:
        def submit(self, function, task):
            sizes.append(len(data := pickle.dumps(task)))
            return pool.submit(function, pickle.loads(data))

    with ThreadPoolExecutor(2) as pool:
        source = Map(Portioned(lambda: graph, range(200)), abs)
        gf.write_samples(tmp_path, source, executor=Pickling(), samples_per_shard=50)
    assert list(gf.SampleStore(tmp_path)) == graph.in_degrees().tolist()
    assert (len(sizes), max(sizes) < len(pickle.dumps(graph)) / 5) == (4, True)


def test_each_of_several_topologies_reaches_the_workers(tmp_path):
    graphs = [gf.Topology.from_edges([0, 1], [end, end], num_nodes=2) for end in range(2)]

    class ByEpoch(Portioned):
        num_epochs = 2

        def epoch(self, epoch):
            return Portioned(lambda: graphs[epoch], self.nodes)

    class Late:
        """No task starts until all have been submitted."""

        def submit(self, function, task):
            future = Future()
            waiting.append((future, function, pickle.dumps(task)))
            for each, call, data in waiting if len(waiting) == len(graphs) else ():
                each.set_result(call(pickle.loads(data)))
            return future

    waiting, source = [], ByEpoch(lambda: graphs[0], range(2))
    gf.write_samples(tmp_path, source, epochs=2, executor=Late())
    assert [list(gf.SampleStore(tmp_path).epoch(e)) for e in range(2)] == [[2, 0], [0, 2]]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["manifest.json", "shards"]


def test_a_transform_may_use_any_name_for_its_own_attributes(tmp_path):
    class Mine(Transform):
        def __init__(self, dataset):
            super().__init__(dataset)
            self.num_epochs, self.identity, self.holds_batches = 1, torch.eye(2), False

        def apply(self, sample):
            return sample * int(self.identity[0, 0])

    gf.write_samples(tmp_path, Mine(named("a", count=3)))
    assert list(gf.SampleStore(tmp_path)) == [0, 1, 2]


def test_a_subclass_of_the_store_inherits_no_promise(tmp_path):
    class Mine(gf.SampleStore):
        pass

    gf.write_samples(tmp_path, sampled())
    assert (Mine(tmp_path).identity, Mine(tmp_path).thread_safe) == (None, False)
    assert_same(list(Mine(tmp_path)), list(sampled()))


def test_what_is_missing_is_named():
    class Forgets(Numbers):
        def epoch(self, epoch):
            self.first = epoch

    with pytest.raises(NotImplementedError, match="__len__"):
        list(gf.GraphDataLoader(gf.SampleSource()))
    with pytest.raises(TypeError, match=r"Forgets\.epoch\(\) must return"):
        list(gf.GraphDataLoader(Forgets()))
    with pytest.raises(ValueError, match="thread_safe"):
        Map([1], abs, thread_safe="no")
