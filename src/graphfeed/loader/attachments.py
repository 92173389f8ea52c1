"""The features attached to a loader, and which of them serves which rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from graphfeed._util.arguments import one_of
from graphfeed._util.messages import listing
from graphfeed.errors import FeatureError, MissingStorageError
from graphfeed.features.foreign import ForeignStorage
from graphfeed.features.opening import as_storage, is_by_type
from graphfeed.features.storage import Backend
from graphfeed.graph import fingerprints
from graphfeed.graph.names import (
    NID,
    AnyType,
    EdgeType,
    TypeIndex,
    is_etype,
    match_type,
    names_etype,
    of_type,
)
from graphfeed.loader.leaks import check_propagated
from graphfeed.samples.provenance import numberings_of

_PLACES = {"node": (None, "inputs", "outputs"), "edge": (None, "blocks", "pairs"), "data": (None,)}
ATTACH = {"node": "attach_ndata", "edge": "attach_edata", "data": "attach_data"}


@dataclass(frozen=True, eq=False)
class Attachment:
    kind: str  # "node", "edge" or "data"
    name: str
    type: AnyType | None
    on: str | None
    storage: Backend

    def __str__(self) -> str:
        return _shown(self.kind, self.name, self.type)


def _shown(kind: str, name: str, type_: AnyType | None) -> str:
    return f"{kind}{'' if kind == 'data' else ' feature'} {name!r}{of_type(type_)}"


class Matches(dict[str, dict[AnyType, Attachment]]):
    """By a feature's name, who serves it for each of a graph's types. Some may have no one."""

    def __init__(
        self,
        named: dict[str, list[Attachment]],
        types: Iterable[AnyType],
        reverses: Iterable[EdgeType],
    ) -> None:
        self._named = named
        self._types = TypeIndex(types)
        self._reverse_of = {
            (reverse[2], reverse[1].removeprefix("rev_"), reverse[0]): reverse
            for reverse in reverses
            if reverse in self._types
        }

    def __missing__(self, name: str) -> dict[AnyType, Attachment]:
        matches: dict[Any, Attachment] = {}
        types = self._types
        for item in self._named.get(name, ()):
            if item.type is None and len(types) > 1:
                raise FeatureError(
                    f"{item} was attached without a type, but the graph has {listing(types)}. "
                    f"Pass {item.kind[0]}type=, or a dict of storages by type."
                )
            for type_ in types if item.type is None else [match_type(item.type, types)]:
                if type_ is not None:
                    matches[type_] = item
        for forward, item in list(matches.items()):
            # Seed pairs are numbered type by type, so their features do not carry over.
            if forward in self._reverse_of and item.on != "pairs":
                matches.setdefault(self._reverse_of[forward], item)
        self[name] = matches
        return matches


class Attachments:
    """Immutable, so that a pass keeps the set that it started with."""

    def __init__(self, items: tuple[Attachment, ...] = ()) -> None:
        self.items = items

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.items,)  # without the caches, which a running pass may be filling

    @cached_property
    def _cache(self) -> dict[object, Matches]:
        return {}

    @cached_property
    def _named(self) -> dict[str, dict[str, list[Attachment]]]:
        named: dict[str, dict[str, list[Attachment]]] = {kind: {} for kind in ATTACH}
        for item in self.items:
            named[item.kind].setdefault(item.name, []).append(item)
        return named

    @cached_property
    def placements(self) -> list[tuple[str, str, str | None]]:
        """Each kind, name and `on` under which node or edge features are attached, once."""
        return list(dict.fromkeys((i.kind, i.name, i.on) for i in self.items if i.kind != "data"))

    def attach(
        self,
        kind: str,
        name: str,
        storage: object,
        type_: AnyType | None,
        on: str | None,
        dataset: object,
    ) -> "Attachments":
        if not isinstance(name, str):
            raise TypeError(f"a feature's name must be a string, but got {type(name).__name__}")
        if name == NID:
            raise FeatureError(f"{NID!r} is where graphs keep their ids; choose another name")
        one_of(on, "on", _PLACES[kind])
        is_dict = is_by_type(storage)
        if is_dict and (type_ is not None or kind == "data"):
            raise TypeError(f"{ATTACH[kind]} takes one storage here, not a dict of them by type")
        new = []
        for each, features in storage.items() if is_by_type(storage) else [(type_, storage)]:
            named = isinstance(each, str) or (kind == "edge" and names_etype(each))
            if not named and (is_dict or each is not None):
                raise TypeError(f"{each!r} is not the name of a type of {kind}")
            backend = ForeignStorage(as_storage(features), _shown(kind, name, each))
            new.append(Attachment(kind, name, each, on, backend))
        _check_numbering(new, dataset)
        for item in new:
            check_propagated(str(item), item.storage.propagated, dataset)
        stay = [
            old
            for old in self.items
            if old.name != name or old.kind != kind or (type_ and old.type and old.type != type_)
        ]
        return Attachments((*stay, *new))

    def detach(self, name: str) -> "Attachments":
        if all(item.name != name for item in self.items):
            raise MissingStorageError(f"{name!r} is not attached. {self.summary()}")
        return Attachments(tuple(item for item in self.items if item.name != name))

    def has(self, kind: str, name: str) -> bool:
        return name in self._named[kind]

    def matches(
        self, kind: str, types: tuple[AnyType, ...], reverses: tuple[EdgeType, ...] = ()
    ) -> Matches:
        """For a graph with these `types`, of which `add_reverse` made `reverses`."""
        key = (kind, types, reverses)
        if (found := self._cache.get(key)) is None:
            found = self._cache[key] = Matches(self._named[kind], types, reverses)
        return found

    def summary(self) -> str:
        return f"Attached: {', '.join(map(str, self.items)) or 'nothing'}."


def _check_numbering(items: list[Attachment], dataset: object) -> None:
    """Refuse features from an import that numbers them otherwise than the samples' does."""
    items = [item for item in items if item.storage.id_fingerprint and item.kind != "data"]
    for prints in numberings_of(dataset) if items else ():
        types = TypeIndex(each for each in prints if is_etype(each) == (items[0].kind == "edge"))
        for item in items:
            own = str(item.storage.id_fingerprint)
            meant = types if item.type is None else [match_type(item.type, types)]
            known = [prints[each] for each in meant if each is not None]
            if known and not any(fingerprints.serves(own, each) for each in known):
                advice = ", or import those with numbered_like= the samples' dataset"
                raise FeatureError(
                    f"the rows of {item} are numbered otherwise than the samples' "
                    f"{item.kind}s: they are of another type, or from another import. "
                    "Sample again from the import that the features belong to"
                    f"{advice * (item.kind == 'node')}."
                )
