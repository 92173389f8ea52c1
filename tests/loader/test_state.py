import itertools
import json
import os
import signal

import pytest
import torch
from loader.test_order import Plain, SplitsItself, numbers
from support import assert_same, finish, sampled, start_script

import graphfeed as gf
from graphfeed.io.artifact import STORE
from graphfeed.store import manifest
from graphfeed.transforms import Map


def state_after(loader, steps):
    batches = iter(loader)
    taken = list(itertools.islice(batches, steps))
    return taken, json.loads(json.dumps(loader.state_dict()))


LOADERS = {
    "shuffled": lambda **o: gf.GraphDataLoader(range(10), batch_size=2, shuffle=True, **o),
    "sampler": lambda **o: gf.GraphDataLoader(range(20), batch_size=2, sampler=range(9), **o),
    "batch sampler": lambda **o: gf.GraphDataLoader(range(9), batch_sampler=[[1, 2], [0]] * 3, **o),
    "iterable": lambda **o: gf.GraphDataLoader(Plain(range(9)), batch_size=2, **o),
    "online": lambda **o: gf.GraphDataLoader(sampled(shuffle=True), shuffle=True, **o),
}


@pytest.mark.slow
@pytest.mark.parametrize("make", LOADERS.values(), ids=LOADERS)
@pytest.mark.parametrize("steps", [0, 1, 3, 5])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_resumed_loader_gives_the_remaining_batches_and_goes_on(make, steps, workers):
    unbroken, broken, resumed = make(seed=1), make(seed=1), make(seed=2, num_workers=workers)
    list(unbroken), list(broken)
    taken, state = state_after(broken, steps)
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    assert_same(taken + list(resumed), list(unbroken))
    assert_same(list(resumed), list(unbroken))
    assert len(json.dumps(state)) < 300


def test_an_iterable_that_splits_itself_resumes_with_the_same_workers_only():
    def make(workers):
        return gf.GraphDataLoader(SplitsItself(), batch_size=2, num_workers=workers)

    taken, state = state_after(make(2), 3)
    resumed = make(2)
    resumed.load_state_dict(state)
    assert_same(taken + list(resumed), list(make(2)))
    with pytest.raises(gf.StateError, match="splitting_workers=2"):
        make(3).load_state_dict(state)


def test_consumed_samples_are_not_read_again_even_with_another_batch_size():
    taken, state = state_after(numbers(shuffle=True, batch_size=4), 2)
    read = []
    resumed = gf.GraphDataLoader(Map(range(20), read.append), batch_size=3, shuffle=True)
    resumed.load_state_dict(state)
    assert len(list(resumed)) == 4
    assert sorted(torch.cat(taken).tolist() + read) == list(range(20))


def test_a_state_may_be_saved_after_a_break():
    loader = numbers()
    for batch in loader:
        if batch == 6:
            break
    resumed = numbers()
    resumed.load_state_dict(loader.state_dict())
    assert (list(resumed), list(loader)) == (list(range(7, 20)), list(range(20)))


def test_set_epoch_and_peeks_keep_a_loaded_position():
    saved = numbers()
    saved.set_epoch(1)
    _, state = state_after(saved, 15)
    loader = numbers()
    iter(loader)
    loader.load_state_dict(state)
    batches = iter(loader)
    loader.set_epoch(1)
    assert next(iter(loader)) == 15
    assert list(batches) == [15, 16, 17, 18, 19]
    loader.load_state_dict(state)
    loader.set_epoch(2)
    assert list(loader) == list(range(20))


def noisy(value):
    return value + torch.rand(())


def test_random_transforms_in_workers_resume_exactly():
    def make(workers):
        return gf.GraphDataLoader(Map(range(8), noisy), seed=0, num_workers=workers)

    taken, state = state_after(make(2), 3)
    resumed = make(1)
    resumed.load_state_dict(state)
    whole = list(make(2))
    assert_same(taken + list(resumed), whole)
    assert len({float(value % 1) for value in whole}) == 8


def test_a_state_from_another_dataset_or_order_is_refused(tmp_path):
    for seed in (0, 1):
        gf.write_samples(tmp_path / str(seed), sampled(seed=seed))
    stores = [gf.GraphDataLoader(Map(gf.SampleStore(tmp_path / name), tuple)) for name in "01"]
    online = [gf.GraphDataLoader(sampled(seed=seed)) for seed in (0, 1)]
    for saved, other, words in (
        (numbers(20), numbers(21), r"another dataset.*length=20.*length=21"),
        (*stores, r"another dataset.*fingerprint"),
        (*online, r"another dataset.*fingerprint"),
        (numbers(shuffle=True), numbers(), "shuffle=True"),
        (numbers(), numbers(sampler=range(20)), "source='sampler'"),
    ):
        before = other.state_dict()
        with pytest.raises(gf.StateError, match=words):
            other.load_state_dict(saved.state_dict())
        assert other.state_dict() == before


def test_a_state_outlives_the_version_of_the_store_s_format(tmp_path, monkeypatch):
    def loader(name):
        return gf.GraphDataLoader(Map(gf.SampleStore(tmp_path / name), tuple), shuffle=True, seed=0)

    gf.write_samples(tmp_path / "old", sampled())
    taken, state = state_after(loader("old"), 2)
    whole = list(loader("old"))
    later = STORE._replace(kind=STORE.kind._replace(version=STORE.kind.version + 1))
    monkeypatch.setattr(manifest, "STORE", later)
    gf.write_samples(tmp_path / "new", sampled())
    for name, version in (("old", STORE.kind.version), ("new", later.kind.version)):
        resumed = loader(name)
        assert resumed.dataset.metadata()["version"] == version
        resumed.load_state_dict(state)
        assert_same(taken + list(resumed), whole)


def test_what_is_not_a_state_is_refused():
    good = numbers().state_dict()
    for state in ({}, None, good | {"position": -1}, good | {"epoch": "0"}):
        with pytest.raises(gf.StateError, match="not a state"):
            numbers().load_state_dict(state)
    with pytest.raises(gf.StateError, match="upgrade"):
        numbers().load_state_dict(good | {"version": 2})


TRAINING = """
    import os, signal, sys
    import torch
    import graphfeed as gf
    from graphfeed.cli.demo import SageLayer

    checkpoint, workers, die_at = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    torch.set_num_threads(1)
    torch.manual_seed(0)
    x, model = torch.randn(200, 4), SageLayer(4, 3)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    loader = gf.GraphDataLoader(gf.SampleStore("store"), shuffle=True, num_workers=workers)
    loader.attach_ndata("x", x)
    parts, steps = {"model": model, "optimizer": optimizer, "loader": loader}, 0
    if os.path.exists(checkpoint):
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)
    while loader.epoch < 3:
        for _, seeds, blocks in loader:
            scores = model(blocks[0], blocks[0].srcdata["x"])[: len(seeds)]
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(scores, seeds % 3).backward()
            optimizer.step()
            steps += 1
            if steps == die_at:
                os.killpg(0, signal.SIGKILL)
            if steps % 3 == 0:
                torch.save({name: part.state_dict() for name, part in parts.items()}, checkpoint)
    print(steps, [weights.tolist() for weights in model.parameters()])
"""


@pytest.mark.slow
def test_training_killed_mid_epoch_ends_with_the_same_weights(tmp_path):
    gf.write_samples(tmp_path / "store", sampled(80, shuffle=True), epochs=2)
    unbroken = start_script(tmp_path, TRAINING, "unbroken.pt", 0, -1)
    finish(start_script(tmp_path, TRAINING, "broken.pt", 2, 14), -signal.SIGKILL)
    assert os.path.exists(tmp_path / "broken.pt")
    steps, weights = finish(start_script(tmp_path, TRAINING, "broken.pt", 1, -1)).split(" ", 1)
    assert (steps, f"30 {weights}") == ("18", finish(unbroken))
