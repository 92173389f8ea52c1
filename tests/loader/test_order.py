import random
import time

import numpy as np
import pytest
import torch
from support import NODES, Rows, assert_same, ring, sampled
from torch.utils.data import DistributedSampler, IterableDataset, get_worker_info

import graphfeed as gf
from graphfeed.transforms import Map


def numbers(count=20, **options):
    return gf.GraphDataLoader(range(count), **{"batch_size": None, **options})


def test_shuffling_depends_on_the_seed_and_the_epoch_alone():
    loader = numbers(shuffle=True, seed=1)
    first, second = list(loader), list(loader)
    assert sorted(first) == sorted(second) == list(range(20))
    assert first != second
    other = numbers(shuffle=True, seed=1, num_workers=2)
    other.set_epoch(1)
    assert list(other.sampler) == list(other) == second
    assert list(numbers(shuffle=True, seed=2)) != first


def test_the_seed_is_drawn_once_from_the_generator():
    def order(seed, own):
        generator = torch.Generator().manual_seed(seed) if own else None
        torch.manual_seed(0 if own else seed)
        return list(numbers(shuffle=True, generator=generator))

    for own in (False, True):
        assert order(1, own) == order(1, own) != order(2, own)


@pytest.mark.parametrize("workers", [0, 2])
def test_iteration_never_touches_the_global_generators(workers):
    loader = gf.GraphDataLoader(sampled(shuffle=True), shuffle=True, num_workers=workers)
    before = (torch.get_rng_state(), np.random.get_state()[1:3], random.getstate())
    assert len(list(loader)) == 5
    assert_same((torch.get_rng_state(), np.random.get_state()[1:3], random.getstate()), before)


@pytest.mark.parametrize("count", [1, 20])
def test_a_peek_changes_nothing(count):
    loader, twin = numbers(count, shuffle=True, seed=0), numbers(count, shuffle=True, seed=0)
    state, first = loader.state_dict(), next(iter(loader))
    assert (loader.state_dict(), next(iter(loader)), loader.epoch) == (state, first, 0)
    for _ in range(2):
        assert [batch for batch in loader if next(iter(loader)) is not None] == list(twin)
    assert loader.epoch == 2


def test_the_epoch_advances_for_a_consumer_that_counts_its_steps():
    loader, twin = numbers(shuffle=True, seed=0), numbers(shuffle=True, seed=0)
    for _ in range(3):
        batches = iter(loader)
        assert [next(batches) for _ in range(len(loader))] == list(twin)


def test_the_order_is_fixed_at_the_first_next():
    loader, twin = numbers(shuffle=True, seed=0), numbers(shuffle=True, seed=0)
    batches = iter(loader)
    loader.set_epoch(4)
    twin.set_epoch(4)
    first = next(batches)
    loader.set_epoch(9)
    assert [first, *batches] == list(twin)
    assert loader.epoch == 9


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
def test_two_iterators_both_give_every_batch(options):
    with numbers(**options) as loader:
        unused, first, second = iter(loader), iter(loader), iter(loader)
        start = [next(first), next(first)]
        assert list(second) == start + list(first) == list(unused) == list(range(20))


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_delays_and_workers_do_not_change_the_sequence(workers):
    def dawdle(value):
        time.sleep(random.Random().random() / 200)
        return value

    table = torch.arange(NODES)
    storage = Rows(table, dawdle)
    storage.thread_safe = True
    dataset = Map([ring(first=k) for k in range(30)], dawdle)
    loader = gf.GraphDataLoader(
        dataset, batch_size=None, shuffle=True, seed=5, num_workers=workers, prefetch_depth=4
    )
    loader.attach_ndata("x", storage)
    assert [int(g.ndata["x"][0]) for g in loader] == list(numbers(30, shuffle=True, seed=5))


def test_a_sampler_of_the_users_is_told_the_epoch():
    sampler = DistributedSampler(range(20), num_replicas=2, rank=1)
    loader = numbers(sampler=sampler, batch_size=5)
    for epoch in range(2):
        expected = list(sampler)
        assert (sampler.epoch, torch.cat(list(loader)).tolist()) == (epoch, expected)
    loader.sampler.set_epoch(7)
    assert (sampler.epoch, len(loader), loader.sampler.rank) == (7, 2, 1)


class SplitsItself(IterableDataset):
    offset = 0

    def __iter__(self):
        info = get_worker_info()
        values = range(self.offset, self.offset + 10)
        return iter(values[info.id :: info.num_workers] if info else values)


class SplitsNothing(IterableDataset):
    def __iter__(self):
        return iter(range(10))


class Plain:
    def __init__(self, inner):
        self.inner = inner

    def __iter__(self):
        return iter(self.inner)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("dataset", "shard"),
    [
        (SplitsItself(), None),
        (Plain(range(10)), None),
        (SplitsNothing(), True),
        (Plain(SplitsItself()), False),
    ],
)
def test_an_iterable_gives_each_sample_once(dataset, shard, workers):
    options = {"batch_size": 2, "shard": shard, "num_workers": workers}
    loader = gf.GraphDataLoader(Map(dataset, float), **options)
    for _ in range(2):
        assert sorted(torch.cat(list(loader)).tolist()) == list(range(10))
    with pytest.raises(TypeError, match="no length"):
        len(loader)


def shift_dataset(worker_id):
    get_worker_info().dataset.offset = 100


def test_a_worker_init_fn_finds_the_users_dataset():
    loader = gf.GraphDataLoader(
        SplitsItself(), batch_size=None, num_workers=2, worker_init_fn=shift_dataset
    )
    assert list(loader) == list(range(100, 110))


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_in_an_iterable_arrives_in_its_turn(workers):
    def failing():
        yield from range(3)
        raise KeyError("sample 3")

    batches = iter(gf.GraphDataLoader(failing(), batch_size=None, num_workers=workers))
    assert [next(batches) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(KeyError, match="sample 3"):
        next(batches)


def test_a_second_pass_over_an_iterator_gives_a_warning():
    loader = gf.GraphDataLoader(iter(range(3)), batch_size=None)
    assert list(loader) == [0, 1, 2]
    with pytest.warns(gf.GraphfeedWarning, match="is an iterator"):
        assert list(loader) == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shuffle": True, "sampler": [0]}, "sampler and shuffle"),
        ({"batch_sampler": [[0]], "batch_size": 2}, "batch_sampler makes the batches"),
        ({"batch_sampler": [[0]], "shuffle": True}, "batch_sampler and shuffle"),
        ({"batch_size": None, "drop_last": True}, "drop_last needs a batch_size"),
        ({"use_ddp": True, "sampler": [0]}, "cannot follow a sampler"),
        ({"seed": 1, "generator": torch.Generator()}, "seed and generator"),
        ({"seed": 1, "use_ddp": True, "ddp_seed": 2}, "seed and ddp_seed"),
        ({"persistent_workers": True}, "needs worker processes"),
        ({"prefetch_factor": 2}, "needs worker processes"),
        ({"timeout": 1, "prefetch_depth": 0}, "timeout needs"),
        ({"timeout": -1}, "timeout must be"),
        ({"ddp_tail": "wrap"}, "ddp_tail must be one of"),
        ({"batch_size": 0}, "at least 1"),
        ({"num_workers": -1}, "at least 0"),
        ({"device": "cuda:99"}, "CUDA devices"),
        ({"dataset": iter([1]), "shuffle": True}, "an iterable sets its own order"),
        ({"dataset": "samples/train"}, "SampleStore"),
        ({"pack": True, "collate_fn": len}, "pack replaces collation"),
        ({"pack": True, "dataset": sampled()}, "the same in every epoch"),
        ({"collate_fn": 32}, "batch_size by keyword"),
    ],
)
def test_arguments_that_conflict_are_refused_with_the_reason(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        gf.GraphDataLoader(**{"dataset": [1], **options})
