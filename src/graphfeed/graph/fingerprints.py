"""Hashes of an import's numbering. They travel with its topology, samples and features, so that
samples are never joined to features that number their rows otherwise.

That of a node type is its own hashes and then, each after a `+`, those of the numberings that it
extends, the latest first. All are in one text, so that whatever copies it keeps them.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import xxhash

from graphfeed._util.aliases import Array
from graphfeed.graph.names import AnyType, check_etype

KEY = "id_fingerprints"


def of_nodes(numbering: str, degrees: Array) -> str:
    """Beside the ids' hash, it has one of the degrees as a set and one of them node by node.

    Ids from 0 to n - 1 say nothing of which node is which. But the same degrees on other nodes show
    that the files themselves were renumbered.
    """
    little = degrees.astype("<u4")
    hashes = (xxhash.xxh3_64_hexdigest(each.data) for each in (np.sort(little), little))
    own, *earlier = numbering.split("+")
    return "+".join(dict.fromkeys(["-".join([own, *hashes]), *earlier]))


def of_ids(fingerprint: str) -> str:
    """Its own hash of the ids."""
    return fingerprint.partition("+")[0].partition("-")[0]


def extending(ids: str, earlier: str) -> str:
    """For `of_nodes`: a hash of ids that keep the numbers of an `earlier` fingerprint."""
    return f"{ids}+{earlier}"


def without_degrees(fingerprint: str) -> str:
    """For rows that are joined by id, and have no graph."""
    return "+".join([of_ids(fingerprint), *fingerprint.split("+")[1:]])


def serves(features: str, samples: str) -> bool:
    """Whether the features have the samples' numbering, or one that extends it."""
    wanted = samples.partition("+")[0]
    return any(_agree(each, wanted) for each in features.split("+"))


def _agree(first: str, second: str) -> bool:
    one, other = first.split("-"), second.split("-")
    return one[0] == other[0] and (one[1:2] != other[1:2] or one == other)


def to_json(prints: Mapping[AnyType, str]) -> list[list[str | list[str]]]:
    return [[each if isinstance(each, str) else list(each), text] for each, text in prints.items()]


def from_json(pairs: Iterable[tuple[AnyType, object]]) -> dict[AnyType, str]:
    return {
        each if isinstance(each, str) else check_etype(tuple(each)): str(text)
        for each, text in pairs
    }
