"""A storage that is not ours. Only here is an object probed for what it has."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any

import numpy as np
import torch

from graphfeed._runtime.locks import ForkSafeLock
from graphfeed._util.aliases import Device, Ids
from graphfeed._util.dtypes import torch_dtype
from graphfeed.errors import FeatureError, IdError
from graphfeed.features.memory import LEARNABLE, ArrayStorage
from graphfeed.features.sparse_rows import SparseStorage, is_sparse
from graphfeed.features.storage import Backend, FeatureStorage
from graphfeed.graph.ids import first_outside
from graphfeed.io.document import hash_of

#: By the id of a user's object, the lock of every attachment and loader that uses that object.
_locks: "weakref.WeakValueDictionary[int, ForkSafeLock]" = weakref.WeakValueDictionary()


class ForeignStorage(Backend):
    """It calls a user's or a framework's storage one call at a time, and checks each answer.

    `name` is the attached feature's, as messages show it.
    """

    lock: ForkSafeLock

    def __new__(cls, storage: object, name: str = "") -> Backend:  # type: ignore[misc]
        """One of ours needs no wrapper, even where a released pickle has given it one."""
        return storage if isinstance(storage, Backend) else super().__new__(cls)

    def __init__(self, storage: Any, name: str = "a feature") -> None:
        self.storage, self.name = storage, name
        self.thread_safe = bool(getattr(storage, "thread_safe", False))
        # Without this flag, a `version` or a `read_range` of the user's may mean anything.
        self.plannable = isinstance(storage, FeatureStorage) and storage.plannable is True
        # A wrapper of ours names the object behind it, which other wrappers may share.
        owner = getattr(storage, "_graphfeed_owner", storage)
        self.lock = _locks.setdefault(id(owner), ForkSafeLock())

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.storage, self.name)

    def num_rows(self) -> int | None:
        """The number of rows, if the storage tells. It is asked each time, since it may grow."""
        shape = getattr(self.storage, "shape", None)
        # DGL's columns have a `shape` too, but it is that of one row.
        if type(self.storage).__module__ == "dgl.frame":
            return len(self.storage)
        if isinstance(shape, tuple | list) and shape and isinstance(shape[0], int | np.integer):
            return int(shape[0]) if shape[0] >= 0 else None
        return None

    def fetch(
        self, indices: Ids, device: Device = "cpu", pin_memory: bool = False, **kwargs: object
    ) -> torch.Tensor:
        ids = np.array(indices, np.int64)
        if (bad := first_outside(ids, self.num_rows())) is not None:
            raise IdError(f"the storage of {self.name} has no row {bad}")
        return self._ask(len(ids), self.storage.fetch, torch.from_numpy(ids), device, pin_memory)

    def read_range(self, start: int, stop: int) -> torch.Tensor:
        return self._ask(stop - start, self.storage.read_range, start, stop)

    def scannable(self) -> bool:
        """It also notes the shape and the type, which must hold for as long as the plan does."""
        if not self.plannable and not hasattr(self.storage, "scan"):
            return False
        shape, named = getattr(self.storage, "shape", None), getattr(self.storage, "dtype", None)
        dtype = None if named is None else torch_dtype(named)
        if self.plannable and (self.num_rows() is None or dtype is None):
            raise self._broken(
                "is plannable, so it needs a shape, such as (1000, 64), and a dtype, such as "
                f"torch.float32; it lacks a valid {'shape' if dtype else 'dtype'}"
            )
        if shape is None or dtype is None:
            return False
        self.shape, self.dtype, self.stored_dtype = tuple(map(int, shape)), dtype, dtype
        return True

    def scan(self, rows: int | None = None) -> Iterator[tuple[int, torch.Tensor]]:
        return self._own_scan() if hasattr(self.storage, "scan") else super().scan(rows)

    def current_version(self, ask_servers: bool) -> str | None:
        if not self.plannable:
            return None
        with self._turn():
            # A default would hide the `AttributeError` of a faulty property.
            in_class = hasattr(type(self.storage), "version")
            version = self.storage.version if in_class else getattr(self.storage, "version", None)
        if not isinstance(version, str | Real | None):
            raise self._broken(f"must have a string or a number as its version, not {version!r}")
        return None if version is None else str(version)

    def identity(self, stored: torch.dtype) -> str | None:
        # Users' versions are often as plain as 1, so a version alone does not tell tables apart.
        kind, version = type(self.storage), self.current_version(True)
        table = [kind.__module__, kind.__qualname__, self.name, self.shape, str(stored)]
        return None if version is None else hash_of([*table, version])

    def _own_scan(self) -> Iterator[tuple[int, torch.Tensor]]:
        """The user's `scan()` takes no argument, and so chooses the size of its pieces."""
        with self._turn():
            pieces, done, total = iter(self.storage.scan()), 0, self.shape[0]
        while True:
            with self._turn():
                first, rows = next(pieces, (total, None))
            if first != done or (rows is not None and done + len(rows) > total):
                raise FeatureError(
                    f"scan() of {self.name} must give its {total:,} rows in order, but "
                    f"{'ended' if rows is None else f'gave row {first:,}'} after {done:,}"
                )
            if rows is None:
                return
            yield done, self._as_tensor(rows)
            done += len(rows)

    def _turn(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext() if self.thread_safe else self.lock()

    def _ask(self, count: int, method: Callable[..., object], *arguments: object) -> torch.Tensor:
        # A future is awaited under the lock too: its work may share a file position or a socket.
        with self._turn():
            answer = method(*arguments)
            if not isinstance(answer, torch.Tensor):
                if hasattr(answer, "wait"):
                    answer = answer.wait()
                elif hasattr(answer, "result"):
                    answer = answer.result()
        rows = self._as_tensor(answer)
        if (shape := tuple(rows.shape))[:1] != (count,):
            raise self._broken(f"was asked for {count:,} rows, but returned shape {shape}")
        if rows.requires_grad:
            raise self._broken(f"is learnable: {LEARNABLE}")
        return rows

    def _as_tensor(self, rows: object) -> torch.Tensor:
        if is_sparse(rows):
            sparse = SparseStorage(rows)
            return sparse.fetch(np.arange(len(sparse)))
        if isinstance(rows, np.ndarray) and rows.ndim:
            return ArrayStorage(rows).fetch(np.arange(len(rows)))
        if not isinstance(rows, torch.Tensor):
            hint = " DGL's threaded fetch gives None when its thread fails." * (rows is None)
            raise self._broken(f"returned {type(rows).__name__}, not a tensor.{hint}")
        return rows

    def _broken(self, complaint: str) -> FeatureError:
        return FeatureError(f"the storage of {self.name} {complaint}")
