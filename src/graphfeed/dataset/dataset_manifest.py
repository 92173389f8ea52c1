"""The files of a dataset. docs/store-format.md specifies them."""

import re

import xxhash

from graphfeed._util.aliases import Fields
from graphfeed.errors import CorruptStoreError, StoreNotFoundError
from graphfeed.io.artifact import DATASET, HASH
from graphfeed.io.document import reread
from graphfeed.io.folder import Folder
from graphfeed.io.input_file import InputFile
from graphfeed.io.malformed import MalformedError, bounded, expect
from graphfeed.tables.reporting import excerpt

ARRAYS = "arrays"
#: It is true in the entry of a feature that was computed from another.
DERIVED = "derived"
_FILE_NAME = re.compile(DATASET.places[ARRAYS])
_TOPOLOGY_NAME = re.compile(f"topology-{HASH}")
_FIELDS = ("topology", "files", "ids", "features", "splits", "graph_sizes", "made")
#: The ids and classes of types and features that only earlier imports had.
RETIRED = "retired"


def holds_dataset(folder: Folder) -> bool:
    """Whether an import has finished there, or has begun."""
    return any(n == DATASET.manifest or _TOPOLOGY_NAME.fullmatch(n) for n in folder.entries(""))


def read_manifest(folder: Folder) -> Fields:
    try:
        return DATASET.kind.read(folder, DATASET.manifest, _parse)
    except (FileNotFoundError, NotADirectoryError):
        why = ": an import there is still running, or was killed" * holds_dataset(folder)
        raise StoreNotFoundError(f"there is no dataset in {folder.name!r}{why}") from None


def sealed(fields: Fields) -> bytes:
    return DATASET.kind.seal(fields | {"version": version_of(fields)})


def version_of(fields: Fields) -> int:
    """The lowest that is enough, so that earlier releases open all that they can."""
    return 2 if any(entry.get("unsorted") for entry in fields["ids"]) else 1


def _parse(fields: Fields) -> Fields:
    """Every name that becomes a path is checked."""
    expect(_TOPOLOGY_NAME.fullmatch(fields["topology"]), "it names no topology")
    for name, size in fields["files"].items():
        expect(_FILE_NAME.fullmatch(name), f"{excerpt(name)} is not the name of an array")
        bounded(size, 1, 1 << 62, "the size of an array")
    for name in files_of(fields):
        expect(name in fields["files"], f"it does not list {excerpt(name)}")
    for entry in _entries(fields):
        entry["type"] = entry["type"] if isinstance(entry["type"], str) else tuple(entry["type"])
    return {name: fields[name] for name in (*_FIELDS, *fields.keys() & {RETIRED})}


def _entries(fields: Fields) -> list[Fields]:
    return [*fields["ids"], *fields["features"], *fields["splits"], *fields.get(RETIRED, ())]


def files_of(fields: Fields) -> list[str]:
    """The arrays that a manifest uses."""
    keys = ("file", "classes", "labels", "negatives", "indexes", "gone", "row_hashes")
    names = [entry.get(key) for entry in _entries(fields) for key in keys]
    return list(filter(None, [*names, fields["graph_sizes"]]))


def check_file(folder: Folder, name: str, size: int, whole: bool, keep: bool = False) -> bytes:
    """Raise if a file has the wrong size or, if `whole`, content. With `keep`, return that."""
    path = f"{ARRAYS}/{name}"

    def read() -> bytes:
        stat, hasher, pieces = folder.stat(path), xxhash.xxh3_128(), []
        if stat is None or stat.size != size:
            raise MalformedError(f"it was written with {size:,} bytes, and has another size")
        for piece in InputFile(folder, path, stat).pieces(0, size, False) if whole else ():
            hasher.update(piece.data)
            pieces += [piece.data] * keep
        expect(not whole or name.startswith(hasher.hexdigest()), "it does not match its checksum")
        return b"".join(pieces)

    try:
        return reread(read) if folder.remote else read()
    except (FileNotFoundError, MalformedError) as error:
        gone = "it is missing. Has the dataset been imported again since it was opened?"
        reason = error if isinstance(error, MalformedError) else gone
        raise CorruptStoreError(f"{path} in {folder.name!r} cannot be used: {reason}") from None
