"""Hashes of an import's numbering. They travel with its topology, samples and features, so that
samples are never joined to features that number their rows otherwise.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import xxhash

from graphfeed._util.aliases import Array
from graphfeed.graph.names import AnyType, check_etype

KEY = "id_fingerprints"


def of_nodes(id_map: str, degrees: Array) -> str:
    """Beside the ids' hash, it has one of the degrees as a set and one of them node by node.

    Ids from 0 to n - 1 say nothing of which node is which. But the same degrees on other nodes show
    that the files themselves were renumbered.
    """
    little = degrees.astype("<u4")
    hashes = (xxhash.xxh3_64_hexdigest(each.data) for each in (np.sort(little), little))
    return "-".join([id_map, *hashes])


def agree(first: str, second: str) -> bool:
    one, other = first.split("-"), second.split("-")
    return one[0] == other[0] and (one[1:2] != other[1:2] or one == other)


def to_json(prints: Mapping[AnyType, str]) -> list[list[str | list[str]]]:
    return [[each if isinstance(each, str) else list(each), text] for each, text in prints.items()]


def from_json(pairs: Iterable[tuple[AnyType, object]]) -> dict[AnyType, str]:
    return {
        each if isinstance(each, str) else check_etype(tuple(each)): str(text)
        for each, text in pairs
    }
