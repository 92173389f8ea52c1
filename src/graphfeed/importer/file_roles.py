"""The ways of saying which file is what: dicts from Python, and `LABEL=FILE` from anywhere."""

import os
from collections.abc import Collection, Iterator, Mapping
from typing import TypeVar

from graphfeed._util.messages import listing
from graphfeed.errors import DatasetError
from graphfeed.graph.names import ETYPE, NTYPE, AnyType, EdgeType, check_etype, resolve_type
from graphfeed.io.urls import Url

_Type = TypeVar("_Type", bound=AnyType)


def labelled(given: object) -> Iterator[tuple[AnyType | None, Url]]:
    """Each file with its label, or None. A text is a plain path if such a file exists."""
    if isinstance(given, Mapping):
        for label, value in given.items():
            urls = value if isinstance(value, list | tuple) else [value]
            yield from ((label, url) for url in urls)
        return
    for each in given if isinstance(given, list | tuple) else [given] * (given is not None):
        if not isinstance(each, str | os.PathLike):
            raise TypeError(
                f"expected a path or a URL, but got {type(each).__name__}. For edges in memory, "
                "use Topology.from_edges."
            )
        label, sign, rest = os.fspath(each).partition("=")
        plain = not sign or not isinstance(each, str) or "/" in label or os.path.exists(each)
        yield (None, each) if plain else (label, rest)


def edge_type(label: AnyType | None) -> EdgeType:
    if not isinstance(label, str):
        return ETYPE if label is None else check_etype(label)
    if len(parts := tuple(label.split(":"))) not in (1, 3) or not all(parts):
        raise DatasetError(f"an edge type is SOURCE:RELATION:DESTINATION, but got {label!r}")
    return (NTYPE, label, NTYPE) if len(parts) == 1 else check_etype(parts)


def named(given: object, argument: str) -> Iterator[tuple[AnyType | None, str, object]]:
    """Each `[TYPE:]NAME=FILE` as its type or None, its name, and its file."""
    for label, value in given.items() if isinstance(given, Mapping) else labelled(given):
        if isinstance(label, str):
            type_, _, name = label.rpartition(":")
        else:
            type_, name = label if isinstance(label, tuple) and len(label) == 2 else ("", "")
        if not name or not isinstance(name, str):
            raise DatasetError(f"{argument} takes [TYPE:]NAME=FILE, but got {label or value!r}")
        for own, each in value.items() if isinstance(value, Mapping) else [(type_, value)]:
            yield own or None, name, each


def one_of_types(type_: AnyType | None, types: Collection[_Type], kind: str, what: str) -> _Type:
    if type_ is None and len(types) > 1:
        shown = (each if isinstance(each, str) else ":".join(each) for each in types)
        raise DatasetError(f"put a type before {what}, one of {listing(shown)}")
    if kind == "edge" and isinstance(type_, str) and ":" in type_:
        type_ = edge_type(type_)
    return resolve_type(type_, types, kind)
