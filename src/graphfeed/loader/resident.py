"""Rows that stay on the loader's device, and how a batch is put together from them and the rest.

It takes only PyTorch's own operations, which are the same on every device. Ids are looked up on the
host, so the device sees no index but those made here.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import torch
import xxhash

from graphfeed._runtime.progress_bar import progress_bar
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type, tensor_bytes
from graphfeed.errors import FeatureError, PlanError
from graphfeed.features.memory import TensorStorage
from graphfeed.features.storage import SCAN_BYTES, Backend
from graphfeed.loader.attachments import Attachment
from graphfeed.loader.device import HOST, Transfer
from graphfeed.tables.lookup import Lookup

#: Every device can index these, which is not so for every type of feature.
_WORDS = (torch.int64, torch.int32, torch.int16, torch.uint8)


def width_of(storage: Backend) -> int:
    """The bytes of a row as it is fetched."""
    return math.prod(storage.shape[1:]) * storage.dtype.itemsize


def table_of(attachment: Attachment) -> Hashable:
    """Equal for attachments with the same rows. DGL's loader wraps a column anew for each pass."""
    storage = attachment.storage
    if isinstance(storage, TensorStorage) and type(tensor := storage.tensor) is torch.Tensor:
        view = tensor.shape, tensor.stride(), tensor.dtype, tensor.is_conj(), tensor.is_neg()
        return tensor.device, tensor.data_ptr(), view, storage.dtype
    return id(storage)


class Lookout(NamedTuple):
    """Where a batch's rows are to be found."""

    #: Each id's place on the device, or 0 if it has none.
    places: Array
    #: The ids that have none, and their positions in the batch.
    missing: Array
    positions: Array


class Resident:
    """The rows of `ids`, which are sorted, in the form in which they would have crossed."""

    def __init__(self, attachment: Attachment, ids: Array) -> None:
        self.attachment, self.ids = attachment, ids
        self._storage = storage = attachment.storage.undecoded()
        self._lookup, self.width = Lookup(ids), width_of(storage)
        self._word = next(word for word in _WORDS if not self.width % word.itemsize)
        self._version = storage.current_version(True)
        self._table = torch.empty(0)
        #: The device that was loaded, and `_writes` and `_spot_check` at that time.
        self._loaded: tuple[torch.device, int, int] | None = None

    def load(self, transfer: Transfer, progress: bool | None) -> None:
        """Copy the rows to the device, unless they are there and look unchanged."""
        self._check_version()
        if self._loaded == (state := (transfer.device, self._writes(), self._spot_check())):
            return
        step, label = max(1, SCAN_BYTES // self.width), f"Sending {self.attachment}"
        with (
            transfer.context(),  # batches read the table on the same stream, and so after this
            torch.inference_mode(False),
            progress_bar(label, len(self.ids), progress) as advance,
        ):
            if self._loaded is None or self._loaded[0] != transfer.device:
                self._table = self._allocate(transfer.device)
            for start in range(0, len(self.ids), step):
                rows = self._storage.fetch(self.ids[start : start + step], HOST)
                self._table[start : start + step].copy_(self._as_words(rows))
                advance(len(rows))
        self._check_version()
        self._loaded = state

    def is_current(self) -> bool:
        """False from a write to a tensor until the next `load`."""
        self._check_version(ask_servers=False)
        return self._loaded is not None and self._loaded[1] == self._writes()

    def look_up(self, ids: Array) -> Lookout:
        """An id that is out of range counts as missing, so that the storage refuses it."""
        places = self._lookup.find(ids)
        positions = np.flatnonzero(places < 0)
        narrow = index_type(max(len(self.ids), len(ids)))
        return Lookout(places.clip(0).astype(narrow), ids[positions], positions.astype(narrow))

    def assemble(self, lookout: Lookout, missing: torch.Tensor, transfer: Transfer) -> torch.Tensor:
        """All the rows on the device, given the `missing` ones on the host."""
        if len(missing) == len(lookout.places):
            return transfer.move(missing)
        rows = self._table.index_select(0, transfer.move(torch.from_numpy(lookout.places)))
        if len(missing):
            positions = transfer.move(torch.from_numpy(lookout.positions)).long()
            rows[positions] = transfer.move(self._as_words(missing))
        return rows.view(self._storage.dtype).view(len(rows), *self._storage.shape[1:])

    def _as_words(self, rows: torch.Tensor) -> torch.Tensor:
        storage = self._storage
        if (rows.dtype, rows.shape[1:]) != (storage.dtype, storage.shape[1:]):
            raise FeatureError(
                f"the storage of {self.attachment} has rows of {storage.dtype} and shape "
                f"{storage.shape[1:]}, but gave {rows.dtype} and {tuple(rows.shape[1:])}"
            )
        flat = rows.resolve_conj().resolve_neg().contiguous().view(-1)
        if flat.storage_offset():  # a user's storage may give a slice that starts within a word
            flat = flat.clone()
        return flat.view(self._word).view(len(rows), -1)

    def _allocate(self, device: torch.device) -> torch.Tensor:
        shape = len(self.ids), self.width // self._word.itemsize
        try:
            return torch.empty(shape, dtype=self._word, device=device)
        except torch.cuda.OutOfMemoryError:
            raise PlanError(
                f"{str(device)!r} has no room for {len(self.ids) * self.width:,} bytes of "
                f"{self.attachment}. Lower device_memory=."
            ) from None

    def _check_version(self, ask_servers: bool = True) -> None:
        if (version := self._storage.current_version(ask_servers)) != self._version:
            raise FeatureError(
                f"the storage of {self.attachment} has changed since it was planned, from version "
                f"{self._version!r} to {version!r}. Call plan() again."
            )

    def _writes(self) -> int:
        """PyTorch counts a tensor's changes in place. Nothing counts an array's."""
        if isinstance(self._storage, TensorStorage) and not self._storage.tensor.is_inference():
            return self._storage.tensor._version
        return 0

    def _spot_check(self) -> int:
        """A hash of evenly spaced rows, for the changes that nothing else would tell of."""
        if not self._storage.in_memory or self._version is not None or self._storage.files:
            return 0
        some = self.ids[:: -(-len(self.ids) * self.width // SCAN_BYTES)]
        return xxhash.xxh3_64_intdigest(tensor_bytes(self._storage.fetch(some, HOST)).data)


class Residents(dict[Hashable, Resident]):
    """By `table_of`. Each keeps its storage alive, so no other can come to have its key."""

    def of(self, attachment: Attachment) -> Resident | None:
        return self.get(table_of(attachment)) if self else None

    def missing(self, attachment: Attachment, ids: Array) -> Array:
        """The ids whose rows must come from the host."""
        resident = self.of(attachment)
        return ids if resident is None else resident.look_up(ids).missing
