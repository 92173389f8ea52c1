import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import graphfeed as gf
from graphfeed.io import folder_lock
from graphfeed.io.folder import LocalFolder
from graphfeed.io.folder_lock import locked


@pytest.fixture
def folder(tmp_path):
    return LocalFolder(str(tmp_path))


@pytest.fixture
def clock(monkeypatch):
    """Time passes only while a contender pauses, or when the test says."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += 10

    monkeypatch.setattr(folder_lock, "time", clock := Clock())
    return clock


def test_only_one_holds_it_at_a_time(folder):
    inside, most = [], []

    def hold(number):
        with locked(folder):
            inside.append(number)
            time.sleep(0.005)
            most.append(len(inside))
            inside.remove(number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(hold, range(12)))
    assert (most, folder.sizes("")) == ([1] * 12, {})


@pytest.mark.parametrize("reaping", [0, os.WNOWAIT])
def test_a_claim_of_a_process_killed_on_this_machine_is_taken_at_once(folder, clock, reaping):
    if not (child := os.fork()):
        with locked(folder):
            os.kill(os.getpid(), signal.SIGKILL)
    os.waitid(os.P_PID, child, os.WEXITED | reaping)
    assert len(folder.sizes("")) == 1
    with locked(folder):
        assert clock.now <= 10
    if reaping:
        os.waitpid(child, 0)
    assert folder.sizes("") == {}


def test_a_claim_from_another_machine_is_taken_once_it_has_stopped_changing(
    folder, clock, monkeypatch, caplog
):
    claim, sleep = ".graphfeed-lock-elsewhere-999999999-0", clock.sleep

    def sleep_while_it_renews(seconds):
        sleep(seconds)
        if clock.now <= 500:
            folder.write(claim, bytes(int(clock.now)))

    monkeypatch.setattr(clock, "sleep", sleep_while_it_renews)
    folder.write(claim, b"")
    with locked(folder):
        assert 500 + folder_lock.LEASE < clock.now <= 520 + folder_lock.LEASE
    assert "waiting for another writer's lock" in caplog.text


def test_a_holder_renews_its_claim_and_gives_up_after_a_stall(folder, clock):
    with locked(folder) as renew:
        for size in (1, 2, 3):
            clock.now += folder_lock.LEASE / 2
            renew()
            assert list(folder.sizes("").values()) == [size]
        clock.now += folder_lock.LEASE
        with pytest.raises(gf.StoreError, match="stalled"):
            renew()
