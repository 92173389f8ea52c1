"""The `indices` of DGL's loader: the ids that are dealt into batches."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
import xxhash

from graphfeed._util.aliases import Array
from graphfeed.graph.ids import as_id_vector, check_range
from graphfeed.graph.names import AnyType, of_type

#: What DGL's samplers take and give: ids, or a dict of them by type.
TypedIds: TypeAlias = Any


def are_ids(indices: object) -> bool:
    """Anything else gives whole batches when it is iterated over."""
    return isinstance(indices, torch.Tensor | np.ndarray | Mapping | Sequence)


class Indices:
    """They are numbered through the types, in the order that those were given."""

    def __init__(self, given: TypedIds) -> None:
        self._typed = isinstance(given, Mapping)
        by_type = given if self._typed else {None: given}
        self._ids = {type_: torch.as_tensor(ids).cpu() for type_, ids in by_type.items()}
        self._ends = np.cumsum([0, *map(len, self._ids.values())])

    def __len__(self) -> int:
        return int(self._ends[-1])

    def take(self, positions: Array) -> TypedIds:
        """A dict has only the types that occur among them."""
        if not self._typed:
            return torch.from_numpy(self._ids[None].numpy()[positions])
        owners = np.searchsorted(self._ends, positions, "right") - 1
        return {
            type_: torch.from_numpy(ids.numpy()[own - self._ends[number]])
            for number, (type_, ids) in enumerate(self._ids.items())
            if len(own := positions[owners == number])
        }

    def fingerprint(self) -> list[tuple[str, str]]:
        return [
            (str(type_), xxhash.xxh3_64_hexdigest(ids.numpy().tobytes()))
            for type_, ids in self._ids.items()
        ]


def share_of(count: int, rank: int, world: int, drop_last: bool) -> Array:
    """DGL gives each rank one run of the positions, and pads a short run from its own start."""
    size = count // world if drop_last else -(-count // world)
    run = np.arange(rank * size, min(count, (rank + 1) * size))
    return np.resize(run if len(run) else np.arange(count), size)


def checked_ids(ids: object, count: int, noun: str, type_: AnyType) -> Array:
    """A copy that the kernels can trust, since they check nothing."""
    what = f"the batch's {noun}{of_type(type_)}"
    array = as_id_vector(ids, what)
    check_range(array, count, what, noun)
    return array.astype(np.int64)
