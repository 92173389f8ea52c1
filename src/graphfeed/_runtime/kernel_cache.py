"""Numba's disk cache, made so that a fault in it costs only the time to compile again."""

import contextlib
import io
import secrets
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import xxhash
from numba.core.caching import FunctionCache, IndexDataCacheFile

_CHECKSUM_BYTES = 8


def _checksum(path: str, content: bytes) -> bytes:
    """It covers the name, so that one kernel's file cannot stand in for another's."""
    return xxhash.xxh3_64_digest(Path(path).name.encode() + content)


def _is_sound(path: str) -> bool:
    try:
        data = Path(path).read_bytes()
    except OSError:
        return False
    return data[-_CHECKSUM_BYTES:] == _checksum(path, data[:-_CHECKSUM_BYTES])


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Each file ends in a checksum, which pickle ignores. A file that fails it counts as absent.

    Damage inside the machine code would unpickle without an error, and then run.
    """

    def _data_name(self, number: int) -> Any:
        # Numba numbers a kernel's files from 1, without a lock. Ranks that compile at once would
        # then run the code of another dtype, or of an earlier release. So no name is used twice.
        return super()._data_name(secrets.randbits(63))

    def _load_index(self) -> Any:
        return super()._load_index() if _is_sound(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_sound(self._data_path(name)) else None

    @contextlib.contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        buffer = io.BytesIO()
        yield buffer
        with super()._open_for_write(path) as file:
            file.write(buffer.getvalue() + _checksum(path, buffer.getvalue()))


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Making one raises a RuntimeError if no folder is writable."""

    #: Set it to have the first kernel that is not in the cache say why the program waits.
    announces = False

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _CheckedFiles

    def load_overload(self, signature: Any, context: Any) -> Any:
        found = super().load_overload(signature, context)
        if found is None and KernelCache.announces:
            KernelCache.announces = False
            message = (
                "graphfeed is compiling its kernels. They are kept, so later runs start at once."
            )
            print(message, file=sys.stderr)
        return found

    def _guard_against_spurious_io_errors(self) -> contextlib.suppress:
        """Numba loads and saves inside this. The disk may be full, read-only or gone by then."""
        return contextlib.suppress(OSError)
