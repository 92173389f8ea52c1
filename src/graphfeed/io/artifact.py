"""The one way to publish a folder: a sample store, a topology or a dataset.

Files are named by their content, so new ones never damage old ones. Under the folder's lock, the
manifest is replaced in one step, and only then is anything removed. Wherever a writer dies, the old
artifact or the new is whole. Of two writers, the later finds the other's manifest, or misses its
own files, and is told.
"""

import contextlib
import logging
import os
import posixpath
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import xxhash

from graphfeed.errors import GraphfeedWarning, StoreError, StoreExistsError
from graphfeed.io.document import Kind, is_sealed, read_document, reread
from graphfeed.io.folder import TEMPORARY, Draft, Folder
from graphfeed.io.folder_lock import locked
from graphfeed.io.malformed import MalformedError, expect
from graphfeed.io.owners import is_running
from graphfeed.io.retry import OutageError

HASH = "[0-9a-f]{32}"
#: The folder of an unfinished job's receipts. With a hash added, it holds a topology for workers.
JOB = ".graphfeed-job"
_JOB_FOLDERS = f"{re.escape(JOB)}(-{HASH})?"
# Only these are ever removed, so a subfolder that is a link to a user's own loses nothing.
_TOPOLOGY_FILES = rf"topology\.json|{HASH}\.array|\.graphfeed-(tmp|lock)-[\w-]+"
_JOB_FILES = rf"stop-{HASH}|\w+-\d+-\d+\.json|{_TOPOLOGY_FILES}"


class Artifact(NamedTuple):
    kind: Kind
    manifest: str
    #: Patterns for the subfolders that hold its files and for their names, in the order of removal.
    places: Mapping[str, str]

    def files_in(self, folder: Folder) -> dict[str, int]:
        """The size of each file there that a writer of this kind may have left."""
        subfolders = ["", *(name for name, size in folder.entries("").items() if size is None)]
        return {
            posixpath.join(subfolder, name): size
            for where, pattern in self.places.items()
            for subfolder in subfolders
            if re.fullmatch(where, subfolder)
            for name, size in folder.sizes(subfolder).items()
            if re.fullmatch(pattern, name)
        }


TOPOLOGY = Artifact(
    Kind("graphfeed-topology", 2, "topology"), "topology.json", {"": rf"{HASH}\.array"}
)
DATASET = Artifact(
    Kind("graphfeed-dataset", 2, "dataset"),
    "dataset.json",
    {"arrays": rf"{HASH}\.(npy|arrow|json)", f"topology-{HASH}": _TOPOLOGY_FILES},
)
STORE = Artifact(
    Kind("graphfeed-samples", 1, "sample store"),
    "manifest.json",
    # Parts go first: left behind, they could be committed again without their shards.
    {"parts": r"part-(\d+)\.json", _JOB_FOLDERS: _JOB_FILES, "shards": rf"{HASH}\.shard"},
)


def check_folder(folder: Folder, artifact: Artifact, overwrite: bool) -> bytes:
    """What every writer asks before it starts, so that no work is done in vain.

    Returns the manifest that is there, if any.
    """
    _check_manifest(folder, artifact, overwrite)
    # The commands take a folder that has both for a dataset, and so could not reach the store.
    if artifact is DATASET and STORE.files_in(folder):
        raise StoreExistsError(f"{folder.name!r} holds a sample store. Choose another folder.")
    if artifact is STORE and DATASET.files_in(folder):
        message = (
            f"{folder.name!r} holds a dataset, so the command line will not see a store there, and "
            "the dataset cannot be imported again. Choose another folder, such as one inside it."
        )
        warnings.warn(message, GraphfeedWarning, stacklevel=3)
    return manifest_in(folder, artifact) if overwrite else b""


def _check_manifest(folder: Folder, artifact: Artifact, overwrite: bool) -> None:
    noun = artifact.kind.noun
    try:
        document = read_document(folder, artifact.manifest)
        damaged = isinstance(document, dict) and "checksum" in document
    except FileNotFoundError:
        return
    except NotADirectoryError:
        raise StoreExistsError(f"{folder.name!r} is a file, but a {noun} is a folder") from None
    except MalformedError:
        document, damaged = {}, True
    # Only our files beside it show that what looks like a damaged manifest is one of ours.
    if not artifact.kind.matches(document) and not (damaged and artifact.files_in(folder)):
        raise StoreExistsError(
            f"{folder.name!r} holds a {artifact.manifest} that is not graphfeed's. "
            "Choose another folder."
        )
    if not overwrite:
        raise StoreExistsError(
            f"there is already a {noun} in {folder.name!r}. Pass overwrite=True to replace it."
        )


def publish(
    folder: Folder,
    artifact: Artifact,
    manifest: bytes,
    files: Mapping[str, int],
    overwrite: bool,
    amended: bytes | None = None,
) -> None:
    """Make `files`, which are written and have these sizes, the folder's artifact.

    `amended` is the manifest that this one was made from, which must still be there.
    """
    with locked(folder) as renew:
        _check_manifest(folder, artifact, overwrite)
        if amended is not None and manifest_in(folder, artifact) != amended:
            raise StoreError(
                f"another job has changed the {artifact.kind.noun} in {folder.name!r} meanwhile, "
                "so nothing was committed. Try again."
            )
        present = artifact.files_in(folder)
        for name, size in files.items():
            if present.get(name) != size:
                raise StoreError(
                    f"{name} in {folder.name!r} is gone or changed since it was written, so "
                    "nothing was committed. Was another job writing to the same folder, or does a "
                    "worker see another folder under this name?"
                )
        renew()
        _replace_manifest(folder, artifact, manifest)
        with _tidying(folder):
            drafts = [name for name in folder.sizes("") if name.startswith(TEMPORARY)]
            if artifact is TOPOLOGY:  # it may lie beside a store that is still being written
                drafts = [name for name in drafts if is_running(name) is False]
            _remove(folder, artifact, [*(n for n in present if n not in files), *drafts], renew)


def _replace_manifest(folder: Folder, artifact: Artifact, manifest: bytes) -> None:
    """A move that fails halfway may take the earlier manifest with it, which is then put back."""
    try:
        earlier = reread(lambda: _sealed_manifest(folder, artifact))
    except MalformedError:
        earlier = manifest_in(folder, artifact)
    try:
        folder.write(artifact.manifest, manifest)
    except OutageError:
        raise
    except (OSError, StoreError):
        with contextlib.suppress(OSError, StoreError):
            if not earlier:
                folder.remove(artifact.manifest)
            elif manifest_in(folder, artifact) != earlier:
                folder.write(artifact.manifest, earlier)
        raise


def _sealed_manifest(folder: Folder, artifact: Artifact) -> bytes:
    """Its bytes, if they match their checksum, or nothing if there is none."""
    data = manifest_in(folder, artifact)
    expect(not data or is_sealed(data), "it does not match its checksum")
    return data


def manifest_in(folder: Folder, artifact: Artifact) -> bytes:
    try:
        return folder.read(artifact.manifest, 0, folder.size(artifact.manifest)).tobytes()
    except FileNotFoundError:
        return b""


def withdraw(folder: Folder, artifact: Artifact, names: Iterable[str]) -> None:
    """Remove the files of a writer that has failed, except those that the manifest needs.

    The manifest may be that writer's after all, or name the same content for another.
    """
    with contextlib.suppress(OSError, StoreError, MalformedError), locked(folder) as renew:
        manifest = reread(lambda: _sealed_manifest(folder, artifact))
        used = set(re.findall(HASH, manifest.decode("latin-1")))
        _remove(folder, artifact, [n for n in names if used.isdisjoint(re.findall(HASH, n))], renew)


def _remove(
    folder: Folder, artifact: Artifact, names: Iterable[str], renew: Callable[[], None]
) -> None:
    for name in names:
        renew()
        # Behind a link, files of this kind may be another folder's.
        if not folder.is_link(posixpath.dirname(name)):
            with _tidying(folder):
                folder.remove(name)
    for name, size in folder.entries("").items():
        if size is None and any(re.fullmatch(where, name) for where in artifact.places):
            folder.prune(name)


@contextlib.contextmanager
def _tidying(folder: Folder) -> Iterator[None]:
    """A file that cannot be removed, as an open one cannot on Windows, is no reason to fail."""
    try:
        yield
    except OutageError:
        raise
    except OSError as error:
        message = "an unused file stays in %r until the folder is next written: %s"
        logging.getLogger("graphfeed").warning(message, folder.name, error)


class _Adopted(Draft):
    """A file that is written already. Closing leaves it, so that a failed upload can be retried."""

    def __init__(self, path: str, hasher: xxhash.xxh3_128) -> None:
        self.path, self.size, self.hasher = path, os.path.getsize(path), hasher
        self.file = open(path, "r+b", buffering=0)  # noqa: SIM115

    def close(self) -> None:
        self.file.close()


class Publication:
    """The files of an artifact that one process writes. `publishing` gives it."""

    def __init__(self, folder: Folder, artifact: Artifact, overwrite: bool) -> None:
        self._folder, self._artifact, self._overwrite = folder, artifact, overwrite
        self.files: dict[str, int] = {}

    def add(self, pieces: Iterable[bytes | memoryview], named: Callable[[str], str]) -> str:
        """Write a file, and return its name: `named` of its content's hash."""
        with contextlib.closing(self._folder.draft()) as draft:
            for piece in pieces:
                draft.write(piece)
            name = named(draft.hasher.hexdigest())
            self.files[name] = draft.size
            self._folder.publish(draft, name)
        return name

    def adopt(self, path: str, name: str, hasher: xxhash.xxh3_128) -> None:
        """Move a complete local file in. It must be on a local folder's own file system."""
        with contextlib.closing(_Adopted(path, hasher)) as draft:
            self.files[name] = draft.size
            self._folder.publish(draft, name)

    def finish(self, manifest: bytes) -> None:
        publish(self._folder, self._artifact, manifest, self.files, self._overwrite)


@contextlib.contextmanager
def publishing(folder: Folder, artifact: Artifact, overwrite: bool) -> Iterator[Publication]:
    """After a failure inside, the folder is as it was, or as another writer has left it."""
    check_folder(folder, artifact, overwrite)
    publication, before = Publication(folder, artifact, overwrite), artifact.files_in(folder)
    absent = absent_folders(folder)
    try:
        yield publication
    except BaseException:
        if added := publication.files.keys() - before.keys():
            withdraw(folder, artifact, added)
        with contextlib.suppress(OSError):
            for path in absent:
                os.rmdir(path)
        raise


def nearest_present(folder: Folder) -> str:
    """A local folder's path or, until it is made, that of its nearest parent that exists."""
    absent = absent_folders(folder)
    return os.path.dirname(absent[-1]) if absent else folder.name


def absent_folders(folder: Folder) -> list[str]:
    """A local folder and those of its parents that do not exist yet, innermost first."""
    absent, path = [], folder.name
    while not folder.remote and not os.path.lexists(path) and path not in absent:  # as `Z:/` may be
        absent.append(path)
        path = os.path.dirname(path)
    return absent
