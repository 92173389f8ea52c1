"""Whatever two writers do, and wherever one fails, a folder is one writer's, whole.

Each writer is a process that stops before every step on the disk, until a seeded schedule lets it
take that step. While both stand still, the test reads the folder.
"""

import itertools
import os
import random
import shutil
import signal
import socket
import traceback

import pytest
from imports import files_in
from publishers import KINDS

import graphfeed as gf
from graphfeed.io import folder_lock
from graphfeed.io.folder import TEMPORARY, Draft, LocalFolder

EARLIER, LATER = 3, 4
MOVE, REMOVAL, OTHER, WON, LOST, CRASHED = (bytes([each]) for each in b"mrowlc")


def refuse(*_):
    raise OSError("the move failed")


MOVES = {
    "does nothing": lambda replace, old, new: None,
    "raises": refuse,
    "raises afterwards": lambda replace, old, new: refuse(replace(old, new)),
    "copies": lambda replace, old, new: replace(shutil.copy(old, f"{old}-copy"), new),
    "loses the file": lambda replace, old, new: os.unlink(old),
}
#: Whether there is an earlier artifact, and whether each writer may overwrite.
SETTINGS = [(False, False, False), (False, True, False), (False, False, True), (False, True, True)]
SETTINGS += [(True, True, True), (True, True, False)]


class Writer:
    """`fault` strikes at its step number `at`: a kill at any step, or else at a move."""

    def __init__(self, work, fault=None, at=None):
        self._line, theirs = socket.socketpair()
        self._fault, self._left, self.struck = fault, at, False
        if not (pid := os.fork()):
            try:
                theirs.send(self._in_child(work, theirs))
            finally:
                os._exit(0)
        theirs.close()
        self._pid, self.next = pid, self._line.recv(1)

    def _in_child(self, work, line):
        def stepping(kind, call):
            def step(*arguments):
                line.send(kind)
                if line.recv(1) == b"!":
                    return MOVES[self._fault](call, *arguments)
                return call(*arguments)

            return step

        os.replace, os.fsync = stepping(MOVE, os.replace), lambda descriptor: None
        LocalFolder.remove = stepping(REMOVAL, LocalFolder.remove)
        LocalFolder.sizes = stepping(OTHER, LocalFolder.sizes)
        Draft.write = stepping(OTHER, Draft.write)
        folder_lock._pause = lambda: None
        try:
            work()
        except (gf.StoreError, OSError):
            return LOST
        except BaseException:
            traceback.print_exc()
            return CRASHED
        return WON

    @property
    def running(self):
        return self.next in (MOVE, REMOVAL, OTHER)

    def step(self):
        """Returns whether it may have changed what a reader sees."""
        kind, strikes = self.next, False
        if self._fault == "kill" or (self._fault and kind == MOVE):
            strikes, self._left = self._left == 0, self._left - 1
        self.struck |= strikes
        if strikes and self._fault == "kill":
            self.end()
            self.next = None
        else:
            self._line.send(b"!" if strikes else b".")
            self.next = self._line.recv(1)
        return kind != OTHER

    def end(self):
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
            self._line.close()
            self._pid = None


class Trials:
    def __init__(self, name, scratch):
        (self.write, self.read), self.scratch = KINDS[name], scratch
        for number in (EARLIER, LATER):  # this also compiles the kernels, before any fork
            self.write(scratch / f"alone-{number}", number, scratch)

    def seen(self, url):
        try:
            return self.read(url)
        except gf.StoreNotFoundError:
            assert not list(url.glob("*.json"))
            return None

    def run(self, seed, setting, fault, at):
        """Returns whether the first writer got as far as its fault."""
        print(f"seed {seed}, setting {setting}: {fault!r} at {at}")
        rng, url, (earlier, *overwrites) = random.Random(seed), self.scratch / "out", setting
        shutil.rmtree(url, ignore_errors=True)
        if earlier:
            shutil.copytree(self.scratch / f"alone-{EARLIER}", url)

        def work(number):
            return lambda: self.write(url, number, self.scratch, overwrite=overwrites[number - 1])

        history, writers = [self.seen(url)], [Writer(work(1), fault, at), Writer(work(2))]
        try:
            switching, writer = rng.choice([0.03, 0.15, 0.5]), rng.choice(writers)
            while running := [each for each in writers if each.running]:
                if not writer.running or rng.random() < switching:
                    writer = rng.choice(running)
                if writer.step() and (now := self.seen(url)) != history[-1]:
                    assert now == writers.index(writer) + 1
                    assert history[-1] is None or overwrites[now - 1]
                    history.append(now)
        finally:
            for writer in writers:
                writer.end()
        for number, writer in enumerate(writers, 1):
            assert writer.next is None or writer.next == (WON if number in history else LOST)
        assert writers[0].struck or history[-1] in (1, 2)
        self.write(url, LATER, self.scratch, overwrite=True)
        left = {k: v for k, v in files_in(url).items() if not k.name.startswith(TEMPORARY)}
        assert left == files_in(self.scratch / f"alone-{LATER}")
        return writers[0].struck


@pytest.fixture(params=KINDS)
def trials(request, tmp_path):
    return Trials(request.param, tmp_path)


def test_a_folder_is_always_one_writers(trials):
    rng = random.Random(0)
    faults = [("kill", rng.randrange(25)), *((fault, rng.randrange(4)) for fault in MOVES)]
    cases = enumerate(zip(SETTINGS, faults, strict=True))
    assert sum(trials.run(seed, setting, *fault) for seed, (setting, fault) in cases) >= 3


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["kill", *MOVES])
def test_with_a_fault_at_every_step(trials, fault):
    """It ends at a step that the first writer does not reach in any setting."""
    seeds = itertools.count()

    def strikes(at):
        tries = itertools.islice(seeds, len(SETTINGS))
        return any(trials.run(seed, SETTINGS[seed % len(SETTINGS)], fault, at) for seed in tries)

    # A writer that waits for the lock takes any number of steps.
    steps = list(itertools.takewhile(strikes, range(60)))
    assert len(steps) >= (15 if fault == "kill" else 4)
