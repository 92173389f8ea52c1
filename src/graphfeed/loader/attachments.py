"""The features attached to a loader, and which of them serves which rows."""

from collections.abc import Mapping
from dataclasses import dataclass

from graphfeed._util.arguments import one_of
from graphfeed._util.messages import listing
from graphfeed.errors import FeatureError, MissingStorageError
from graphfeed.features.foreign import ForeignStorage
from graphfeed.features.opening import as_storage
from graphfeed.features.storage import Backend
from graphfeed.graph import fingerprints
from graphfeed.graph.names import NID, AnyType, EdgeType, is_etype, match_type, of_type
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


class Attachments:
    """Immutable, so that a pass keeps the set that it started with."""

    def __init__(self, items: tuple[Attachment, ...] = ()) -> None:
        self.items = items
        self._matches: dict[object, dict[AnyType, Attachment]] = {}

    def attach(
        self, kind: str, name: str, storage: object, type_: AnyType | None, on: str | None
    ) -> "Attachments":
        if not isinstance(name, str):
            raise TypeError(f"a feature's name must be a string, but got {type(name).__name__}")
        if name == NID:
            raise FeatureError(f"{NID!r} is where graphs keep their ids; choose another name")
        one_of(on, "on", _PLACES[kind])
        by_type = storage if isinstance(storage, Mapping) else {}
        is_dict = storage is by_type and not hasattr(storage, "fetch")
        if is_dict and (type_ is not None or kind == "data"):
            raise TypeError(f"{ATTACH[kind]} takes one storage here, not a dict of them by type")
        new = []
        for each, features in (by_type if is_dict else {type_: storage}).items():
            named = isinstance(each, str) or (kind == "edge" and is_etype(each))
            if not named and (is_dict or each is not None):
                raise TypeError(f"{each!r} is not the name of a type of {kind}")
            backend = ForeignStorage(as_storage(features), _shown(kind, name, each))
            new.append(Attachment(kind, name, each, on, backend))

        def replaced(old: Attachment) -> bool:
            same_type = type_ is None or old.type in (None, type_)
            return (old.kind, old.name) == (kind, name) and same_type

        return Attachments((*(old for old in self.items if not replaced(old)), *new))

    def check_numbering(self, dataset: object) -> None:
        """Refuse features from an import that numbers them otherwise than the samples' does."""
        for item in self.items:
            own = item.storage.id_fingerprint
            for prints in numberings_of(dataset) if own and item.kind != "data" else ():
                types = [each for each in prints if is_etype(each) == (item.kind == "edge")]
                meant = types if item.type is None else [match_type(item.type, types)]
                known = [prints[each] for each in meant if each is not None]
                if own and known and not any(fingerprints.agree(own, each) for each in known):
                    raise FeatureError(
                        f"the rows of {item} are numbered otherwise than the samples' "
                        f"{item.kind}s: they are of another type, or from another import. "
                        "Sample again from the import that the features belong to."
                    )

    def detach(self, name: str) -> "Attachments":
        if all(item.name != name for item in self.items):
            raise MissingStorageError(f"{name!r} is not attached. {self.summary()}")
        return Attachments(tuple(item for item in self.items if item.name != name))

    def has(self, kind: str, name: str) -> bool:
        return any((item.kind, item.name) == (kind, name) for item in self.items)

    def by_type(
        self, kind: str, name: str, types: tuple[AnyType, ...], reverses: tuple[EdgeType, ...] = ()
    ) -> dict[AnyType, Attachment]:
        """Who serves the feature `name` for each of a graph's `types`. Some may have no one."""
        key = (kind, name, types, reverses)
        if key not in self._matches:
            matches = {}
            for item in self.items:
                if (item.kind, item.name) != (kind, name):
                    continue
                if item.type is None and len(types) > 1:
                    raise FeatureError(
                        f"{item} was attached without a type, but the graph has {listing(types)}. "
                        f"Pass {kind[0]}type=, or a dict of storages by type."
                    )
                for type_ in types if item.type is None else [match_type(item.type, types)]:
                    if type_ is not None:
                        matches[type_] = item
            for reverse in reverses:
                forward = (reverse[2], reverse[1].removeprefix("rev_"), reverse[0])
                # Seed pairs are numbered type by type, so their features do not carry over.
                if reverse in types and forward in matches and matches[forward].on != "pairs":
                    matches.setdefault(reverse, matches[forward])
            self._matches[key] = matches
        return self._matches[key]

    def summary(self) -> str:
        return f"Attached: {', '.join(map(str, self.items)) or 'nothing'}."
