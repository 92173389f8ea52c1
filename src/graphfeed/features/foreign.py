"""Calling a storage that is not ours: one call at a time, and with its answer checked."""

import contextlib
import os
import threading
import weakref
from typing import Any

import numpy as np
import torch

from graphfeed._util.aliases import Array
from graphfeed.errors import FeatureError
from graphfeed.features.memory import LEARNABLE, ArrayStorage


class _Turn:
    """The lock of one object, shared by every attachment and loader that uses that object."""

    def __init__(self, owner: object) -> None:
        self.owner = owner  # held, so that no other object can take its id
        self.lock = threading.Lock()


_turns: "weakref.WeakValueDictionary[int, _Turn]" = weakref.WeakValueDictionary()


class ForeignStorage:
    def __init__(self, storage: Any) -> None:
        self.storage = storage
        self.thread_safe = bool(getattr(storage, "thread_safe", False))
        # A wrapper of ours names the object behind it, which other wrappers may share.
        owner = getattr(storage, "_graphfeed_owner", storage)
        self.turn = _turns.setdefault(id(owner), _Turn(owner))

    def __reduce__(self) -> Any:
        return type(self), (self.storage,)

    def num_rows(self) -> int | None:
        """The number of rows, if the storage tells. It is asked each time, since it may grow."""
        shape = getattr(self.storage, "shape", None)
        # DGL's columns have a `shape` too, but it is that of one row.
        if type(self.storage).__module__ == "dgl.frame":
            return len(self.storage)
        if isinstance(shape, tuple | list) and shape and isinstance(shape[0], int | np.integer):
            return int(shape[0]) if shape[0] >= 0 else None
        return None

    def fetch(self, ids: Array, device: torch.device, pin_memory: bool, what: str) -> torch.Tensor:
        # A future is awaited under the lock too: its work may share a file position or a socket.
        with contextlib.nullcontext() if self.thread_safe else self.turn.lock:
            rows = self.storage.fetch(torch.from_numpy(ids.astype(np.int64)), device, pin_memory)
            if not isinstance(rows, torch.Tensor):
                if hasattr(rows, "wait"):
                    rows = rows.wait()
                elif hasattr(rows, "result"):
                    rows = rows.result()
        if isinstance(rows, np.ndarray) and rows.ndim:
            rows = ArrayStorage(rows).fetch(np.arange(len(rows)))
        if not isinstance(rows, torch.Tensor):
            hint = " DGL's threaded fetch gives None when its thread fails." * (rows is None)
            raise FeatureError(
                f"the storage of {what} returned {type(rows).__name__}, not a tensor.{hint}"
            )
        if rows.shape[:1] != ids.shape:
            raise FeatureError(
                f"the storage of {what} was asked for {len(ids):,} rows, "
                f"but returned shape {tuple(rows.shape)}"
            )
        if rows.requires_grad:
            raise FeatureError(f"the storage of {what} is learnable: {LEARNABLE}")
        return rows


def _unlock_all() -> None:
    for turn in list(_turns.values()):
        turn.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)
