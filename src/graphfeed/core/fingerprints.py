"""Hashes of an import's numbering. They travel with its topology, samples and features, so that
samples are never joined to features that number their rows otherwise.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xxhash
from torch.utils.data import ConcatDataset

from graphfeed.core.datasets import Epoch
from graphfeed.core.ids import Array
from graphfeed.core.names import AnyType

KEY = "id_fingerprints"


def of_nodes(id_map: str, degrees: Array) -> str:
    """Beside the ids' hash, it has one of the degrees as a set and one of them node by node.

    Ids from 0 to n - 1 say nothing of which node is which. But the same degrees on other nodes show
    that the files themselves were renumbered.
    """
    little = degrees.astype("<u4")
    return "-".join(
        [id_map, *(xxhash.xxh3_64_hexdigest(d.data) for d in (np.sort(little), little))]
    )


def agree(first: str, second: str) -> bool:
    one, other = first.split("-"), second.split("-")
    return one[0] == other[0] and (one[1:2] != other[1:2] or one == other)


def to_json(prints: Mapping[AnyType, str]) -> list[Any]:
    return [[each if isinstance(each, str) else list(each), text] for each, text in prints.items()]


def from_json(pairs: Any) -> dict[AnyType, str]:
    return {each if isinstance(each, str) else tuple(each): str(text) for each, text in pairs}


def behind(dataset: Any, depth: int = 32) -> Iterator[dict[AnyType, str]]:
    """Those of each source of samples that `dataset` is or wraps."""
    fields = getattr(dataset, "__dict__", {})
    if own := fields.get(KEY):
        yield own
    elif isinstance(dataset, ConcatDataset):
        for each in dataset.datasets:
            yield from behind(each, depth - 1)
    elif isinstance(dataset, Epoch):
        yield from behind(dataset.source, depth - 1)
    elif depth and (
        "dataset" in fields or isinstance(getattr(type(dataset), "dataset", 0), property)
    ):
        yield from behind(dataset.dataset, depth - 1)
