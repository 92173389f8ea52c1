import threading
import time
import weakref

import pytest
import torch
from support import eventually

import graphfeed as gf
from graphfeed._runtime.parallel import keeping_helpers, run_together


def threads_of_one_run(count):
    found, everyone = set(), threading.Barrier(count, timeout=30)

    def work():
        everyone.wait()
        found.add(threading.current_thread())

    run_together(work, count)
    found.remove(threading.current_thread())
    return found


def test_helpers_end_with_their_work_unless_they_are_kept():
    assert [thread.is_alive() for thread in threads_of_one_run(3)] == [False, False]
    with keeping_helpers():
        few, more, fewer = (threads_of_one_run(count) for count in (3, 5, 2))
        assert len(more) == 4
        assert few | fewer <= more
    assert not any(thread.is_alive() for thread in more)


@pytest.mark.parametrize("failing", ["owner", "helper"])
def test_an_error_waits_for_the_others_and_spoils_no_later_work(failing):
    owner, finished = threading.current_thread(), []

    def work():
        if (threading.current_thread() is owner) == (failing == "owner"):
            raise OSError(failing)
        time.sleep(0.05)
        finished.append(1)

    with keeping_helpers():
        with pytest.raises(OSError, match=failing):
            run_together(work, 2)
        assert finished == [1]
        assert len(threads_of_one_run(2)) == 1


def test_work_may_ask_for_help_of_its_own():
    inner = []
    with keeping_helpers():
        run_together(lambda: inner.extend(threads_of_one_run(3)), 2)
    assert len(set(inner)) == 4


def test_idle_helpers_hold_nothing_of_their_last_work():
    rows = torch.ones(3)
    alive = weakref.ref(rows)
    with keeping_helpers():
        run_together(rows.sum, 2)
        del rows
        assert alive() is None


@pytest.mark.parametrize("whole", [True, False])
def test_a_pass_keeps_one_set_of_helpers_until_it_ends(monkeypatch, whole):
    def helpers():
        return {thread for thread in threading.enumerate() if thread.name == "graphfeed-helper"}

    monkeypatch.setenv("GRAPHFEED_THREADS", "3")
    table, ids = torch.randn(1000, 256), torch.randint(1000, (16_000,))
    loader = gf.GraphDataLoader([gf.LazyFeature("x", ids)] * 12, batch_size=None)
    loader.attach_data("x", table)
    seen = []
    for number, rows in enumerate(loader):
        assert torch.equal(rows, table[ids])
        seen.append(helpers())
        if number == 4 and not whole:
            break
    assert len(seen[0]) == 2
    assert seen[:5] == [seen[0]] * 5
    eventually(lambda: not helpers())


@pytest.mark.parametrize(
    ("depth", "name", "nth"), [(0, "helper", 1), (0, "helper", 3), (2, "read", 1), (2, "join", 1)]
)
def test_ctrl_c_while_a_thread_starts_leaves_none_behind(monkeypatch, depth, name, nth):
    started, start = [], threading.Thread.start

    def interrupted(thread):
        start(thread)
        started.append(thread)
        if [each.name for each in started].count(f"graphfeed-{name}") == nth:
            monkeypatch.setattr(threading.Thread, "start", start)
            raise KeyboardInterrupt

    monkeypatch.setenv("GRAPHFEED_THREADS", "4")
    samples = [gf.LazyFeature("x", torch.randint(1000, (20_000,)))] * 12
    loader = gf.GraphDataLoader(samples, batch_size=None, prefetch_depth=depth)
    loader.attach_data("x", torch.randn(1000, 256))
    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        next(iter(loader))
    eventually(lambda: not any(thread.is_alive() for thread in started))
    assert sum(1 for _ in loader) == 12
