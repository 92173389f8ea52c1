"""A topology as files. docs/store-format.md specifies them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from graphfeed._util.aliases import Array, Fields
from graphfeed.errors import StoreNotFoundError
from graphfeed.features.memory import mapping_of
from graphfeed.graph import fingerprints
from graphfeed.graph.names import AnyType, EdgeType, check_etype
from graphfeed.io.artifact import TOPOLOGY, Publication, publishing
from graphfeed.io.folder import Folder
from graphfeed.io.malformed import bounded, expect
from graphfeed.io.mapped_file import MappedFile
from graphfeed.topology.array_files import open_array
from graphfeed.topology.digests import Digest, Entry, entry_of, name_of
from graphfeed.topology.node_columns import NodeColumns
from graphfeed.topology.relation import Relation
from graphfeed.topology.stored_array import (
    StoredArray,
    StoredColumns,
    checked_by_type,
    checked_columns,
)
from graphfeed.topology.stored_relation import StoredRelation, set_rules

#: Relations, node counts, and the added reverse types.
Parts = tuple[dict[EdgeType, Relation], dict[str, int], dict[EdgeType, EdgeType]]

LAYOUT = TOPOLOGY.manifest
#: The fields that are no part of the fingerprint: what an import knew of the edata, and the
#: fingerprints of the topologies of which this is a subset.
TRAITS, PARENTS = NOTES = "traits", "parents"
NDATA = "ndata"
#: By an array's file, the file of its parts' checksums. Only the layout file has this field.
CHECKSUMS = "checksums"
_FIELDS = ("nodes", "relations", fingerprints.KEY, NDATA, *NOTES)
_INDEX_TYPES = ("int32", "int64")
_WRITE_BYTES = 4 << 20
_LARGEST = 1 << 62


def _hashed(array: Array) -> Entry:
    return entry_of(name_of(array.view(np.uint8)), len(array), array.dtype)


def describe(
    parts: Parts,
    prints: Mapping[AnyType, str],
    ndata: NodeColumns,
    entry: Callable[[Array], Entry] = _hashed,
) -> Fields:
    """The fields of the layout file. Arrays are named by their hashes, so it tells graphs apart.

    Only `entry` looks at the arrays, so a writer that does not hold them may pass stand-ins.
    """
    relations, counts, reverses = parts
    columns = [[name, t, entry(each)] for name, own in ndata.items() for t, each in own.items()]
    optional = {fingerprints.KEY: prints and fingerprints.to_json(prints), NDATA: columns}
    return {name: value for name, value in optional.items() if value} | {
        "nodes": list(counts.items()),
        "relations": [
            {
                "type": etype,
                "reverse_of": reverses.get(etype),
                "num_ids": relation.num_ids,
                "mirrored": relation.mirrored,
                "indptr": entry(relation.indptr),
                "entries": entry(relation.entries),
                "edata": {name: entry(values) for name, values in relation.edata.items()},
            }
            for etype, relation in relations.items()
        ],
    }


class Writer:
    """Adds a topology's files to a publication, under `subfolder`, which is empty or ends in /."""

    def __init__(self, publication: Publication, subfolder: str = "") -> None:
        self._publication, self._subfolder = publication, subfolder
        self._checksums: dict[str, str] = {}

    def add(self, pieces: Iterable[Array], dtype: np.dtype) -> Entry:
        """Write an array that comes in pieces, and return its entry in the layout."""
        digest = Digest()
        self._add_file(map(digest.update, pieces))
        self.add_checksums(digest)
        return digest.entry(dtype)

    def add_checksums(self, digest: Digest) -> None:
        """For an array whose own file is written otherwise than by `add`."""
        if sums := digest.sums():
            self._checksums[digest.name] = self._add_file([sums])

    def adopt(self, path: str, digest: Digest) -> None:
        """Move in an array that is a local file already."""
        self._publication.adopt(path, self._subfolder + digest.name, digest.whole)
        self.add_checksums(digest)

    def add_all(self, parts: Parts, ndata: NodeColumns) -> None:
        arrays = [a for r in parts[0].values() for a in (r.indptr, r.entries, *r.edata.values())]
        for array in (*arrays, *(array for own in ndata.values() for array in own.values())):
            data = array.view(np.uint8)
            pieces = (data[at : at + _WRITE_BYTES] for at in range(0, len(data), _WRITE_BYTES))
            self.add(pieces, array.dtype)

    def sealed(self, layout: Fields) -> bytes:
        """The layout file, once all arrays are added, in the lowest version that is enough."""
        own = {"version": 2, CHECKSUMS: self._checksums} if self._checksums else {"version": 1}
        return TOPOLOGY.kind.seal(layout | own)

    def _add_file(self, pieces: Iterable[bytes | memoryview]) -> str:
        name = self._publication.add(pieces, f"{self._subfolder}{{}}.array".format)
        return name.removeprefix(self._subfolder)


def save(folder: Folder, parts: Parts, ndata: NodeColumns, layout: Fields, overwrite: bool) -> None:
    with publishing(folder, TOPOLOGY, overwrite) as publication:
        writer = Writer(publication)
        writer.add_all(parts, ndata)
        publication.finish(writer.sealed(layout))


def load(folder: Folder) -> tuple[Parts, NodeColumns, Fields]:
    """The parts and their layout. What has no checksums by part is checked whole, at once."""

    def parse(fields: Fields) -> tuple[Parts, NodeColumns, Fields]:
        counts = {name: bounded(n, 0, _LARGEST, "a node count") for name, n in fields["nodes"]}
        parts: Parts = ({}, counts, {})
        array = partial(open_array, folder, fields.get(CHECKSUMS, {}))
        for described in fields["relations"]:
            etype = check_etype(tuple(described["type"]))
            parts[0][etype] = _relation(array, described, counts[etype[0]], counts[etype[2]])
            if described["reverse_of"] is not None:
                parts[2][etype] = check_etype(tuple(described["reverse_of"]))
        own: dict[str, dict[str, StoredArray]] = {}
        for name, ntype, entry in fields.get(NDATA, ()):
            own.setdefault(name, {})[ntype] = _column(array(*entry), counts[ntype], "ndata")
        return (
            parts,
            checked_by_type(own),
            {name: fields[name] for name in _FIELDS if name in fields},
        )

    try:
        return TOPOLOGY.kind.read(folder, LAYOUT, parse)
    except (FileNotFoundError, NotADirectoryError):
        raise StoreNotFoundError(f"there is no saved topology in {folder.name!r}") from None


def _relation(
    array: Callable[..., StoredArray], described: Fields, num_src: int, num_dst: int
) -> Relation:
    indptr, entries = (array(*described[name]) for name in ("indptr", "entries"))
    types = described["indptr"][2:] + described["entries"][2:]
    expect(entries.unchecked.dtype.names and len(types) == 3, "an array has the wrong fields")
    expect(set(types) <= set(_INDEX_TYPES), "an index is not of int32 or int64")
    expect(len(indptr.unchecked) == num_dst + 1, "the nodes' runs do not cover the edges")
    count, columns = len(entries.unchecked), described["edata"].items()
    edata = checked_columns({name: _column(array(*each), count, "edata") for name, each in columns})
    num_ids = bounded(described["num_ids"], 0, _LARGEST, "the number of edge ids")
    relation = StoredRelation.of(indptr, entries, num_ids, bool(described["mirrored"]), edata)
    set_rules(relation, num_src)
    return relation


def _column(array: StoredArray, count: int, what: str) -> StoredArray:
    values = array.unchecked
    expect(values.dtype.kind in "biufM" and len(values) == count, f"{what} do not fit")
    return array


def stored_arrays(relations: Iterable[Relation], ndata: NodeColumns) -> Iterator[StoredArray]:
    """Those of these that were opened from files."""
    columns: list[object] = [ndata]
    for relation in relations:
        columns.append(relation.edata)
        if isinstance(relation, StoredRelation):
            yield from (relation.stored_indptr, relation.stored_entries)
    for each in columns:
        yield from each.arrays if isinstance(each, StoredColumns) else ()


def mapped_files(relations: Collection[Relation], ndata: NodeColumns) -> list[MappedFile]:
    """The saved files that these lie in."""
    arrays = [each.unchecked for each in stored_arrays(relations, ndata)]
    for each in relations:
        arrays += each.unchecked.indptr, each.unchecked.entries
        arrays += () if isinstance(each.edata, StoredColumns) else each.edata.values()
    return [*{id(m): m for m in map(mapping_of, arrays) if isinstance(m, MappedFile)}.values()]
