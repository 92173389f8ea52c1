"""Seed nodes, as users give them and as a batch takes them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from graphfeed.core.errors import IdError
from graphfeed.core.ids import Array, as_id_vector, check_range
from graphfeed.core.names import of_type, resolve_type
from graphfeed.sampling.topology import Topology


class SeedBatch(NamedTuple):
    """By node type: the seeds of one batch, and each one's position among the seeds of its type."""

    nodes: dict[str, Array]
    positions: dict[str, Array]


class SeedNodes:
    """All the seeds, numbered type after type. They are copied, so they cannot change later."""

    def __init__(self, graph: Topology, seeds: Any) -> None:
        self.by_type: dict[str, Array] = {}
        for name, given in (seeds if isinstance(seeds, Mapping) else {None: seeds}).items():
            ntype = resolve_type(name, graph.counts, "node")
            self.by_type[ntype] = _ids(given, graph.counts[ntype], f"the seeds{of_type(ntype)}")

    def __len__(self) -> int:
        return sum(map(len, self.by_type.values()))

    def take(self, numbers: Array) -> SeedBatch:
        batch, first = SeedBatch({}, {}), 0
        for ntype, ids in self.by_type.items():
            positions = numbers[(numbers >= first) & (numbers < first + len(ids))] - first
            batch.nodes[ntype], batch.positions[ntype] = ids[positions], positions
            first += len(ids)
        return batch


def _ids(given: Any, count: int, what: str) -> Array:
    if isinstance(given, list | tuple):
        given = np.asarray(given)
    if getattr(given, "dtype", None) in (torch.bool, np.dtype(bool)):
        mask = given.numpy(force=True) if isinstance(given, torch.Tensor) else np.asarray(given)
        if mask.shape != (count,):
            raise IdError(f"{what} are a mask of shape {mask.shape}, but there are {count:,} nodes")
        return np.flatnonzero(mask)
    ids = as_id_vector(given, what).astype(np.int64)
    check_range(ids, count, what)
    return ids
