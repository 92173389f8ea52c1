"""A lock on a folder, for any file system on which a listing shows each finished write.

A contender writes a claim, an empty file of a unique name, and then lists the folder. It holds the
lock if its claim is the only one, and otherwise withdraws it and tries again. Of two that overlap,
at least one sees the other. Object stores have no other lock in common with disks.
"""

import contextlib
import logging
import random
import re
import time
from collections.abc import Callable, Iterator

from graphfeed.errors import StoreError
from graphfeed.io.folder import Folder
from graphfeed.io.owners import OWNER, is_running, new_owner

#: Seconds after which a claim that has not changed is taken for a dead writer's.
LEASE = 180.0
_CLAIM = re.compile(rf"\.graphfeed-lock-{OWNER}")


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
            unchanged = now - first_seen.setdefault((claim, size), now)
            if is_running(claim) is False or unchanged > LEASE:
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
