"""A lock on a folder, for any file system on which a listing shows each finished write.

A contender writes a claim, an empty file of a unique name, and then lists the folder. It holds the
lock if its claim is the only one, and otherwise withdraws it and tries again. Of two that overlap,
at least one sees the other. Object stores have no other lock in common with disks.
"""

import contextlib
import logging
import os
import random
import re
import socket
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import xxhash

from graphfeed.errors import StoreError
from graphfeed.io.folder import Folder

#: Seconds after which a claim that has not changed is taken for a dead writer's.
LEASE = 180.0
_CLAIM = re.compile(r"\.graphfeed-lock-(\w+)-([0-9]{1,9})-\w+")


@contextlib.contextmanager
def locked(folder: Folder) -> Iterator[Callable[[], None]]:
    """Wait for the lock. Call what it yields before each change, to keep the lock meanwhile."""
    claim = f".graphfeed-lock-{new_owner()}"
    renewed, size = 0.0, 0

    def renew() -> None:
        nonlocal renewed, size
        age = time.monotonic() - renewed
        if age > LEASE * 3 / 4:
            raise StoreError(f"the writer stalled for so long that it lost {folder.name!r}'s lock")
        if age > LEASE / 4:
            renewed, size = time.monotonic(), size + 1
            folder.write(claim, bytes(size))

    try:
        while True:
            _wait_for_others(folder)
            renewed = time.monotonic()
            folder.write(claim, b"")
            if list(_claims(folder)) == [claim]:
                break
            folder.remove(claim)
            _pause()
        yield renew
    finally:
        folder.remove(claim)


def _wait_for_others(folder: Folder) -> None:
    first_seen: dict[tuple[str, int], float] = {}
    tell_at = time.monotonic() + 5
    while claims := _claims(folder):
        now = time.monotonic()
        for claim, size in claims.items():
            if _has_died(claim) or now - first_seen.setdefault((claim, size), now) > LEASE:
                folder.remove(claim)
        if now > tell_at:
            tell_at = now + LEASE
            message = "waiting for another writer's lock on %r, for %g seconds if it has died"
            logging.getLogger("graphfeed").warning(message, folder.name, LEASE)
        _pause()


def _pause() -> None:
    time.sleep(random.SystemRandom().uniform(0.01, 0.1))  # contenders must not retry in step


def _claims(folder: Folder) -> dict[str, int]:
    return {name: size for name, size in folder.sizes("").items() if _CLAIM.fullmatch(name)}


def _machine() -> str:
    """It is the same for two processes only if they can see each other's process ids."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        place = socket.gethostname() + boot + os.readlink("/proc/self/ns/pid")
    except OSError:
        return uuid.uuid4().hex
    return xxhash.xxh3_64_hexdigest(place.encode())


def new_owner() -> str:
    """The end of a unique name, by which `is_running` knows this process."""
    return f"{_machine()}-{os.getpid()}-{uuid.uuid4().hex}"


def is_running(name: str) -> bool:
    """Whether the name's owner is known to be alive, as only one on this machine can be."""
    found = re.search(rf"-({_machine()}-[0-9]{{1,9}}-\w+)$", name)
    return found is not None and not _has_died(f".graphfeed-lock-{found[1]}")


def _has_died(claim: str) -> bool:
    machine, pid = _CLAIM.findall(claim)[0]
    if machine != _machine():
        return False
    try:
        os.kill(int(pid), 0)  # signal 0 only asks whether the process exists
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
    except OSError as error:
        return isinstance(error, ProcessLookupError)
