"""Small JSON files that carry their format, version and checksum."""

import json
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import xxhash

from graphfeed._util.aliases import Fields
from graphfeed.errors import CorruptStoreError, StoreVersionError
from graphfeed.io.folder import Folder
from graphfeed.io.malformed import MISSHAPEN, MalformedError, bounded, expect

DOCUMENT_BYTES = 256 << 20
READ_ATTEMPTS = 5

_T = TypeVar("_T")


class Kind(NamedTuple):
    format: str
    #: The latest version that is read. It is written, unless the fields name another.
    version: int
    noun: str

    def seal(self, fields: Fields) -> bytes:
        document = {"format": self.format, "version": self.version, **fields}
        return _canonical({**document, "checksum": hash_of(document)})

    def matches(self, document: object) -> bool:
        return isinstance(document, dict) and document.get("format") == self.format

    def read(self, folder: Folder, name: str, parse: Callable[[Fields], _T]) -> _T:
        """`parse` of the file's fields. It may fail in any way on fields of the wrong shape."""
        try:
            return reread(lambda: self.unseal(read_document(folder, name), folder.name, parse))
        except MalformedError as error:
            raise CorruptStoreError(f"{name} in {folder.name!r} cannot be used: {error}") from None

    def unseal(self, document: Fields, where: str, parse: Callable[[Fields], _T]) -> _T:
        expect(self.matches(document), f"it is not the manifest of a graphfeed {self.noun}")
        # The version comes first, since a later one may compute its checksum differently.
        version = bounded(document.get("version"), 1, 1 << 31, "the format version")
        if version > self.version:
            raise StoreVersionError(
                f"the {self.noun} in {where!r} has format version {version}, but this "
                f"graphfeed reads only up to version {self.version}. Upgrade graphfeed."
            )
        try:
            checksum = document.pop("checksum")
            expect(checksum == hash_of(document), "it does not match its checksum")
            return parse(document)
        except MISSHAPEN as error:
            raise MalformedError(f"it is malformed ({error!r:.200})") from None


def _canonical(document: object) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def hash_of(document: object) -> str:
    return xxhash.xxh3_128_hexdigest(_canonical(document))


def is_sealed(data: bytes) -> bool:
    """Whether these are a document's bytes, and match its checksum."""
    try:
        document = json.loads(data)
        return bool(document.pop("checksum") == hash_of(document))
    except MISSHAPEN:
        return False


def reread(read: Callable[[], _T]) -> _T:
    """Call `read` until its bytes pass their checks: a network can garble what is stored well."""
    for _ in range(READ_ATTEMPTS - 1):
        try:
            return read()
        except MalformedError:
            continue
    return read()


def read_document(folder: Folder, name: str) -> Fields:
    size = bounded(folder.size(name), 1, DOCUMENT_BYTES, "its size")
    return parsed(folder.read(name, 0, size).tobytes())


def parsed(data: bytes) -> Fields:
    try:
        document: Fields = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise MalformedError(f"it is not JSON ({error})") from None
    return document
