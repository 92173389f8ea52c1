"""Packs that outlast a pass: a file for each feature, with the cache's rows and every batch's run.

A file is named by all that decides its content, so a stale one is never found. It is a cache, not
stored data: whatever cannot be used is made again. After its blocks comes an index of 64-bit
words, and at the very end the index's length and checksum.
"""

import contextlib
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Literal

import numpy as np
import xxhash

from graphfeed._util.aliases import Array
from graphfeed.errors import PlanError
from graphfeed.io.direct import NO_PLANS, PAGE, DirectFile, padded, page_buffers
from graphfeed.io.document import hash_of
from graphfeed.planning.packs import PackFile, Run, blocks_for, empty_run, writing
from graphfeed.planning.planned_feature import Feature
from graphfeed.planning.row_cache import key_of

VERSION = 1
FOLDER = "graphfeed-packs"
_OURS = re.compile(r"[0-9a-f]{32}\.pack(\.part)?")
_PATIENCE = 60  # seconds, before a wait for another process is mentioned
_WORD = (1 << 64) - 1


def most_bytes(rows: int, runs: int, width: int, block: int) -> int:
    """A bound on the file that holds `runs` runs of `rows` rows in all."""
    per_block = block // width
    blocks = rows // per_block + runs
    index = padded(8 * (1 + 3 * runs + 2 * blocks + 2))
    return -(-rows * padded(per_block * width) // per_block) + runs * PAGE + index


def name_of(feature: Feature, digest: int, block: int) -> str:
    cached = key_of(feature.cache.rows())
    return f"{hash_of([VERSION, feature.identity, hex(digest), hex(cached), block])}.pack"


class Volume:
    """One feature's file. Without a name it is nameless on disk too, and ends with the process."""

    def __init__(self, directory: str, name: str | None, block: int) -> None:
        self.directory, self.name, self.block = directory, name, block
        self.path = os.path.join(directory, name or "")
        self.runs: dict[int, Run] = {}
        self.size = 0
        self.packs: PackFile

    def open(self) -> bool:
        """Whether the file is there with a sound index. Blocks are checked as they are read."""
        if self.name is None or not os.path.isfile(self.path) or os.path.islink(self.path):
            return False
        with contextlib.suppress(OSError):
            os.utime(self.path)
        self._hold(open(self.path, "r+b" if os.access(self.path, os.W_OK) else "rb", 0))  # noqa: SIM115
        self.size = os.fstat(self.packs.file.descriptor).st_size
        index = self._read_index()
        if index is None:
            del self.packs
            self.size = 0
            return False
        heads = index[1 : 1 + 3 * int(index[0])].reshape(-1, 3).tolist()
        offsets, sums = index[1 + 3 * len(heads) :].reshape(2, -1)
        offsets, at = offsets.view(np.int64), 0
        for high, low, blocks in heads:
            key = high << 64 | low
            self.runs[key] = Run(key, offsets[at : at + blocks], sums[at : at + blocks])
            at += blocks
        return True

    def create(self) -> None:
        with writing(self.directory):
            if self.name is None:
                self._hold(tempfile.TemporaryFile(buffering=0, dir=self.directory))  # noqa: SIM115
            else:
                self._hold(open(f"{self.path}.part", "x+b", 0))  # noqa: SIM115

    def add(self, rows: Array, width: int) -> Run | None:
        """Set room aside for the run of `rows`. None if it is empty, or has room already."""
        if not len(rows) or (key := key_of(rows)) in self.runs:
            return None
        per_block = self.block // width
        run = self.runs[key] = empty_run(key, blocks_for(len(rows), width, self.block))
        run.offsets[:] = self.size + padded(per_block * width) * np.arange(len(run.offsets))
        self.size = int(run.offsets[-1]) + padded(((len(rows) - 1) % per_block + 1) * width)
        return run

    def reserve(self) -> None:
        """Writes into room that is already allotted are faster, and leave the file in one piece."""
        if sys.platform == "linux" and self.size and self.packs.file.unit > 1:
            with contextlib.suppress(OSError):  # where it matters, the writes will report it
                os.posix_fallocate(self.packs.file.descriptor, 0, self.size)

    def publish(self) -> None:
        runs = list(self.runs.values())
        heads = [word for r in runs for word in (r.key >> 64, r.key & _WORD, len(r.offsets))]
        pieces = [np.array([len(runs), *heads], np.uint64)]
        pieces += [run.offsets.view(np.uint64) for run in runs] + [run.sums for run in runs]
        index = np.concatenate(pieces)
        tail = page_buffers(1, index.nbytes + 16)[0]
        tail.view(np.uint64)[: len(index)] = index
        tail.view(np.uint64)[-2:] = len(index), self._checksum(index)
        with writing(self.directory):
            self.packs.file.write(self.size, tail)
            if self.name is not None:
                os.fsync(self.packs.file.descriptor)
                os.replace(f"{self.path}.part", self.path)
        self.size += len(tail)

    def release(self) -> None:
        """Let other plans delete it. A forked worker would else hold the lock until it ends."""
        _flock(self.packs.file.descriptor, "release")

    def discard(self) -> None:
        os.ftruncate(self.packs.file.descriptor, 0)  # a traceback may hold the file open
        if self.name is not None:
            Path(f"{self.path}.part").unlink(missing_ok=True)

    def _hold(self, file: IO[bytes]) -> None:
        self.packs = PackFile(DirectFile(file), self.block, self.directory)
        # It tells `make_room` that the file is in use.
        _flock(self.packs.file.descriptor, "share")

    def _read_index(self) -> Array | None:
        def last(size: int) -> Array:
            buffer = page_buffers(1, size)[0]
            self.packs.file.read(self.size - len(buffer), buffer)
            words: Array = buffer.view(np.uint64)
            return words

        if self.size < PAGE or self.size % PAGE:
            return None
        words, checksum = last(PAGE)[-2:].tolist()
        if 8 * words + 16 > min(self.size, PAGE + self.size // 64):
            return None
        index = last(8 * words + 16)[:words]
        return index if words and self._checksum(index) == checksum else None

    def _checksum(self, index: Array) -> int:
        return xxhash.xxh3_64_intdigest((self.name or "").encode() + index.tobytes())


@contextlib.contextmanager
def sole_use(directory: str) -> Iterator[None]:
    """Other processes wait here while this one packs, and then find its files."""
    from filelock import FileLock, Timeout

    lock = FileLock(os.path.join(directory, "lock"))
    with writing(directory):
        try:
            lock.acquire(timeout=_PATIENCE)
        except Timeout:
            logging.getLogger("graphfeed").warning("waiting for a plan that packs in %r", directory)
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def make_room(directory: str, size: int, budget: int, replaced: list[str], own: set[object]) -> int:
    """Delete what a dead writer left, the `replaced` files, and the longest unused of the rest,
    until those that remain leave `size` of the `budget`. Returns the bytes that other plans use.
    """
    unused, others = [], 0
    for entry in list(os.scandir(directory)):
        if not _OURS.fullmatch(entry.name) or not entry.is_file(follow_symlinks=False):
            continue
        if entry.name.endswith(".part") or entry.name in replaced:
            Path(entry.path).unlink(missing_ok=True)
            continue
        if not in_use(entry.path):
            unused.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        elif entry.name not in own:
            others += entry.stat().st_size
    excess = sum(each for _, each, _ in unused) + size - budget
    for _, each, path in sorted(unused):
        if excess > 0:
            Path(path).unlink(missing_ok=True)
            excess -= each
    return others


def in_use(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            _flock(file.fileno(), "try")
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False


def _flock(descriptor: int, action: Literal["share", "try", "release"]) -> None:
    if sys.platform == "win32":
        raise PlanError(NO_PLANS)
    import fcntl

    flags = {"share": fcntl.LOCK_SH, "try": fcntl.LOCK_EX | fcntl.LOCK_NB, "release": fcntl.LOCK_UN}
    fcntl.flock(descriptor, flags[action])


def check_free(directory: str, size: int) -> None:
    if size > (free := shutil.disk_usage(directory).free):
        raise PlanError(
            f"the packs need {size:,} bytes in {directory!r}, but its disk has {free:,} free. "
            "Free some space, lower disk=, or choose another directory=."
        )
