"""The dataset that `numbered_like=` names, and the numbering that extends its own."""

import os
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphfeed._util.aliases import Array, Fields, StorageOptions
from graphfeed._util.dtypes import index_type
from graphfeed._util.messages import listing
from graphfeed.dataset.dataset import Dataset
from graphfeed.dataset.dataset_manifest import DERIVED, RETIRED
from graphfeed.dataset.id_map import IdMap
from graphfeed.errors import DatasetError
from graphfeed.graph import fingerprints
from graphfeed.graph.names import of_type
from graphfeed.importer.inputs import Key
from graphfeed.io.document import hash_of
from graphfeed.tables.id_column import as_texts
from graphfeed.tables.lookalikes import warn_of_lookalikes
from graphfeed.tables.lookup import first_places
from graphfeed.tables.reporting import excerpt, note, warn
from graphfeed.tables.rows import Rows


class Gone(NamedTuple):
    """The nodes of one type that only earlier imports had."""

    numbers: Array
    #: For a table without a key, what each would be known by if it came back.
    row_hashes: Array | None = None


class Retired(NamedTuple):
    """A node type or a feature that only earlier imports had. It is kept in case it comes back."""

    fields: Fields
    held: IdMap | list[str | int]


class Extension(NamedTuple):
    """A numbering that starts with an earlier one."""

    ids: IdMap
    #: The number of each node that there is today, in the order that it would have had.
    numbers: Array
    #: The inverse of that, with -1 for a node that has gone.
    places: Array
    gone: Gone


class Earlier:
    def __init__(self, data: Dataset) -> None:
        self.data, fields = data, data._fields
        self.name = f"the earlier dataset {data._folder.name!r}"
        retired, prints = fields.get(RETIRED, ()), dict[object, str]()
        prints.update(fingerprints.from_json(fields["made"]["id_fingerprints"]).items())
        tables = {each["name"]: each for each in fields["made"].get("tables", ())}
        #: By node type, the manifest's entry with its `fingerprint` and, in a database, `table`.
        self.types: dict[str, Fields] = {e["type"]: e for e in retired if "part" not in e} | {
            e["type"]: e | {"fingerprint": prints[e["type"]], "table": tables.get(e["type"])}
            for e in fields["ids"]
        }
        self.features: dict[Key, Fields] = {
            (e["part"], e["type"], e["name"]): e
            for e in (*retired, *fields["features"])
            if "part" in e and not e.get(DERIVED)
        }
        #: The node types that are not retired.
        self.current = [e["type"] for e in fields["ids"]]

    @classmethod
    def of(cls, given: object, storage_options: StorageOptions | None) -> "Earlier | None":
        if isinstance(given, str | os.PathLike):
            given = Dataset(given, storage_options)
        if not isinstance(given, Dataset | None):
            kind = type(given).__name__
            raise TypeError(f"numbered_like= takes a dataset or its folder, but got a {kind}")
        return None if given is None else cls(given)

    def check_types(self, ntypes: Collection[str]) -> None:
        """A type that was renamed would silently get other numbers."""
        new = [ntype for ntype in ntypes if ntype not in self.types]
        lost = [ntype for ntype in self.current if ntype not in ntypes]
        if len(new) == len(ntypes):
            raise DatasetError(
                f"{self.name} has the node types {listing(lost)}, but this import has "
                f"{listing(new)}, so numbered_like= can keep no number. Give them the same names."
            )
        if lost and new:
            warn(
                f"only {self.name} has the node types {listing(lost)}, and only this import has "
                f"{listing(new)}. A type that was renamed does not keep its numbers."
            )

    def is_keyless(self, ntype: str) -> bool:
        """Whether the type was a table whose ids are only the positions of its rows."""
        table = self.types.get(ntype, {}).get("table")
        return bool(table and not table["key"])

    def gone(self, ntype: str) -> Array:
        if ntype in self.current:
            return self.data._gone(ntype)
        return np.arange(self.types[ntype]["count"])

    def extended(self, ntype: str, today: IdMap) -> Extension:
        """New ids come after the earlier ones, in the order that they have in `today`."""
        old = self.data._id_map(self.types[ntype])
        ids = today.to_arrow()
        found = old.find(ids)
        _report_mismatch(old, today, found, f"{self.name}{of_type(ntype)}")
        whole = _joined(old, today, ids.filter(found < 0))
        extension = appended(whole, found, len(old))
        earlier = fingerprints.of_ids(self.types[ntype]["fingerprint"])
        # Without gaps, past or present, the ids alone say all, as in a first import.
        plain = earlier == old.fingerprint and not len(self.gone(ntype))
        self.stamp(ntype, extension, whole.fingerprint, plain and not len(extension.gone.numbers))
        return extension

    def stamp(self, ntype: str, extension: Extension, nodes: str, plain: bool = False) -> None:
        """Give it a fingerprint. `nodes` is a hash of which nodes are new.

        It tells which have gone too, since their zeros must never serve samples that have them.
        """
        entry, gone = self.types[ntype], extension.gone.numbers
        own = fingerprints.of_ids(entry["fingerprint"])
        if plain:
            own = nodes
        elif len(extension.ids) > entry["count"] or not np.array_equal(gone, self.gone(ntype)):
            own = hash_of([own, nodes, IdMap(gone).fingerprint])
        extension.ids._told = fingerprints.extending(own, entry["fingerprint"])

    def retired(self, ntypes: Collection[str], columns: Mapping[Key, Rows]) -> list[Retired]:
        """All that has numbers in it, and is not among these."""
        ids = [
            Retired({key: e[key] for key in ("type", "fingerprint", "table")}, self.data._id_map(e))
            for ntype, e in self.types.items()
            if ntype not in ntypes
        ]
        return ids + [
            Retired({key: e[key] for key in ("part", "type", "name")}, self.data._classes(e))
            for key, e in self.features.items()
            if e["classes"] and key not in columns
        ]


def appended(ids: IdMap, found: Array, count: int) -> Extension:
    """`found` is the earlier number of each of today's nodes, which is below `count`, or -1."""
    numbers = found.astype(index_type(len(ids)))
    numbers[found < 0] = np.arange(count, len(ids))
    places = first_places(numbers, len(ids))
    return Extension(ids, numbers, places, Gone(np.flatnonzero(places < 0)))


def _joined(old: IdMap, today: IdMap, new: pa.Array) -> IdMap:
    """If either has texts, all are texts: a number is the same id as the text that spells it."""
    if not len(old) or not len(today):
        return IdMap((kept := old if len(old) else today).originals, kept.huge)
    if old.numeric and today.numeric:
        return IdMap(np.concatenate([old.to_arrow().to_numpy(), new.to_numpy()]))
    texts = pa.concat_arrays([as_texts(old.to_arrow()), as_texts(new)])
    if len(new) and not old.numeric and not today.numeric:
        warn_of_lookalikes(texts, "with the earlier dataset's, the ids")
    return IdMap(texts, all(each.numeric or each.huge for each in (old, today)))


def _report_mismatch(old: IdMap, today: IdMap, found: Array, whose: str) -> None:
    """Recent events may all be new. But ids of another kind have probably been respelled."""
    if len(old) and len(today) and found.max() < 0:
        (note if old.numeric == today.numeric else warn)(
            f"no id of {whose}, such as {excerpt(old.decode(0))}, is among this import's, such as "
            f"{excerpt(today.decode(0))}, so all those nodes count as gone"
        )
