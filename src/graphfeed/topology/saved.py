"""A topology as files. docs/store-format.md specifies them."""

import mmap
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from graphfeed._util.aliases import Array, Fields
from graphfeed.errors import CorruptStoreError, StoreNotFoundError
from graphfeed.features.memory import mapping_of
from graphfeed.graph import fingerprints
from graphfeed.graph.names import AnyType, EdgeType, check_etype
from graphfeed.io.artifact import TOPOLOGY, Publication, publishing
from graphfeed.io.document import reread
from graphfeed.io.folder import Folder
from graphfeed.io.malformed import MalformedError, bounded, expect
from graphfeed.io.mapped_file import MappedFile
from graphfeed.topology.digests import Digest, Entry, entry_of, name_of
from graphfeed.topology.node_columns import NodeColumns
from graphfeed.topology.relation import CHUNK, Relation, unsigned

#: Relations, node counts, and the added reverse types.
Parts = tuple[dict[EdgeType, Relation], dict[str, int], dict[EdgeType, EdgeType]]

LAYOUT = TOPOLOGY.manifest
_ARRAY_NAME = re.compile(TOPOLOGY.places[""])
#: The fields that are no part of the fingerprint: what an import knew of the edata, and the
#: fingerprints of the topologies of which this is a subset.
TRAITS, PARENTS = NOTES = "traits", "parents"
NDATA = "ndata"
#: By an array's file, the file of its parts' checksums. Only the layout file has this field.
CHECKSUMS = "checksums"
_FIELDS = ("nodes", "relations", fingerprints.KEY, NDATA, *NOTES)
_INDEX_TYPES = ("int32", "int64")
_DOWNLOAD_BYTES = 64 << 20
_WRITE_BYTES = 4 << 20
#: A shorter array is read whole, since a mapped one must be checked for each batch.
MAPPED_BYTES = 1 << 20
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

    def add(self, pieces: Iterable[Array], dtype: np.dtype[np.generic]) -> Entry:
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
    """The parts, with every index checked, and their layout."""

    def parse(fields: Fields) -> tuple[Parts, NodeColumns, Fields]:
        counts = {name: bounded(n, 0, _LARGEST, "a node count") for name, n in fields["nodes"]}
        parts: Parts = ({}, counts, {})
        for described in fields["relations"]:
            etype = check_etype(tuple(described["type"]))
            parts[0][etype] = _relation(folder, described, counts[etype[0]], counts[etype[2]])
            if described["reverse_of"] is not None:
                parts[2][etype] = check_etype(tuple(described["reverse_of"]))
        ndata: dict[str, dict[str, Array]] = {}
        for name, ntype, entry in fields.get(NDATA, ()):
            values = ndata.setdefault(name, {})[ntype] = _array(folder, *entry).copy()
            expect(
                values.dtype.kind in "biufM" and len(values) == counts[ntype], "ndata do not fit"
            )
        return parts, ndata, {name: fields[name] for name in _FIELDS if name in fields}

    try:
        return TOPOLOGY.kind.read(folder, LAYOUT, parse)
    except (FileNotFoundError, NotADirectoryError):
        raise StoreNotFoundError(f"there is no saved topology in {folder.name!r}") from None


def _relation(folder: Folder, described: Fields, num_src: int, num_dst: int) -> Relation:
    indptr, entries = (_array(folder, *described[name]) for name in ("indptr", "entries"))
    types = described["indptr"][2:] + described["entries"][2:]
    expect(entries.dtype.names and len(types) == 3, "an array has the wrong fields")
    expect(set(types) <= set(_INDEX_TYPES), "an index is not of int32 or int64")
    edata = {name: _array(folder, *entry) for name, entry in described["edata"].items()}
    for values in edata.values():
        expect(values.dtype.kind in "biufM" and len(values) == len(entries), "edata do not fit")
    num_ids = bounded(described["num_ids"], 0, _LARGEST, "the number of edge ids")
    relation = Relation(indptr, entries, num_ids, bool(described["mirrored"]), edata)
    spans = len(indptr) == num_dst + 1 and indptr[0] == 0 and indptr[-1] == len(entries)
    expect(spans and (indptr[1:] >= indptr[:-1]).all(), "the nodes' runs do not cover the edges")
    for start in range(0, len(entries), CHUNK):
        src, ids = (each[start : start + CHUNK] for each in (relation.sources, relation.signed_ids))
        expect(int(src.min()) >= 0 and int(src.max()) < num_src, "a source is out of range")
        ends = np.array([ids.min(), ids.max()])
        expect(int(unsigned(ends).max()) < num_ids, "an edge id is out of range")
        expect(relation.mirrored or ends[0] >= 0, "an edge id is negative")
    return relation


def _array(folder: Folder, name: str, length: int, *types: str) -> Array:
    expect(_ARRAY_NAME.fullmatch(name), f"{name!r:.60} is not the name of an array")
    dtype = np.dtype(types[0] if len(types) == 1 else [("src", types[0]), ("id", types[1])])
    size = bounded(length, 0, _LARGEST, "an array's length") * dtype.itemsize

    def read() -> Array:
        found = folder.size(name)
        expect(found == size, f"it has {found:,} bytes, but was written with {size:,}")
        data = _bytes_of(folder, name, size)
        expect(len(data) == size and name_of(data) == name, "it does not match its checksum")
        return data

    try:
        return reread(read).view(dtype)
    except (FileNotFoundError, MalformedError) as error:
        reason = error if isinstance(error, MalformedError) else "it is missing"
        raise CorruptStoreError(f"{name} in {folder.name!r} cannot be used: {reason}") from None


def _bytes_of(folder: Folder, name: str, size: int) -> Array:
    if size < MAPPED_BYTES:
        return np.frombuffer(folder.read(name, 0, size).tobytes(), np.uint8)
    if not folder.remote:
        with open(path := folder.path_of(name), "rb", buffering=0) as stored:
            mapped = MappedFile(stored, path, CorruptStoreError)
        mapped.checksum = name.removesuffix(".array")
        return np.frombuffer(mapped, np.uint8)
    # A temporary file has no name, so its space is freed however the process ends.
    with tempfile.TemporaryFile() as file:
        for start in range(0, size, _DOWNLOAD_BYTES):
            file.write(folder.read(name, start, min(size, start + _DOWNLOAD_BYTES)).data)
        expect(file.tell() == size, "it was cut short")
        file.flush()
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def mapped_files(relations: Iterable[Relation]) -> list[MappedFile]:
    """The saved files that these lie in."""
    arrays = (a for each in relations for a in (each.indptr, each.entries, *each.edata.values()))
    return [each for each in map(mapping_of, arrays) if isinstance(each, MappedFile)]
