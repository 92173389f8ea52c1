"""A local folder for a long job's scratch files, which the same job finds again after a kill.

Its name holds the job's identity and its owner. A job takes a folder over by renaming it, so tasks
that have outlived the earlier owner no longer find their files, and need no other way to stop.
"""

import contextlib
import errno
import json
import os
import shutil
import tempfile
from collections.abc import Iterator

from graphfeed._util.aliases import Fields
from graphfeed._util.messages import size_text
from graphfeed.errors import GraphfeedError, RemoteError, StoreError
from graphfeed.io.document import Kind, hash_of, is_sealed
from graphfeed.io.folder import Folder, LocalFolder
from graphfeed.io.owners import is_running, new_owner

_BUILD, _IMPORT = ".graphfeed-build-", ".graphfeed-import-"
_NOTE = Kind("graphfeed-scratch", 1, "note")
#: The error numbers of a full disk, a file-size limit and a quota.
DISK_FULL: tuple[int, ...] = (errno.ENOSPC, errno.EFBIG, getattr(errno, "EDQUOT", errno.ENOSPC))


class NoRoomError(StoreError, OSError):
    """The disk is full, or would be."""


class ScratchError(StoreError):
    """Scratch files are missing, or are not what was written."""


class Workspace:
    """Its files lie directly in `path`. `workspace` gives it."""

    def __init__(self, path: str) -> None:
        self.path = path
        sizes = LocalFolder(path).sizes("")
        #: Whether it holds an earlier attempt's work.
        self.resumed = bool(sizes)
        self.room = shutil.disk_usage(path).free + sum(sizes.values())
        self._peaks: dict[str, int] = {}
        #: Whether its finished files will be published, and so must reach the disk.
        self.durable = True

    @property
    def needed(self) -> int:
        """The sum of what `expect` was told."""
        return sum(self._peaks.values())

    def path_of(self, name: str) -> str:
        return os.path.join(self.path, name)

    def expect(self, peaks: dict[str, int], so_far: bool = False, hint: str = "") -> None:
        """Refuse unless there is room for the most bytes that each part of the job will hold."""
        self._peaks |= peaks
        if self.needed > self.room:
            raise no_room(
                f"building the graph needs {'at least' if so_far else 'about'} "
                f"{size_text(self.needed)} of disk space, but {os.path.dirname(self.path)!r} has "
                f"room for {size_text(self.room)}{hint}"
            )

    def clear(self) -> None:
        for name in os.listdir(self.path):
            os.remove(self.path_of(name))

    def note(self, name: str, fields: Fields) -> None:
        """Nothing here is flushed to the disk, so a note must hold checksums of what it tells."""
        with open(draft := self.path_of(f"{name}.draft"), "wb") as file:
            file.write(_NOTE.seal(fields))
        os.replace(draft, self.path_of(f"{name}.json"))

    def recall(self, name: str) -> Fields | None:
        try:
            with open(self.path_of(f"{name}.json"), "rb") as file:
                data = file.read()
        except FileNotFoundError:
            return None
        if not is_sealed(data):
            raise damaged(self.path)
        fields: Fields = json.loads(data)
        return fields


def damaged(path: str) -> ScratchError:
    return ScratchError(
        f"the scratch files in {os.path.dirname(path)!r} are gone or changed since they were "
        "written. Was another job writing there, or does a worker not see that folder?"
    )


def no_room(message: str, number: int = errno.ENOSPC) -> NoRoomError:
    error = NoRoomError(message)
    error.errno = number
    return error


@contextlib.contextmanager
def telling_of_full_disk(where: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_FULL or isinstance(error, GraphfeedError):
            raise
        raise no_room(
            f"the disk of {where!r} is full ({os.strerror(error.errno or 0)}), so the job has "
            "stopped. Free some space, or choose another folder."
        ) from error


def _import_prefix(output: str) -> str:
    return f"{_IMPORT}{hash_of(output)}-"


def remove_abandoned(parent: str, output: str) -> None:
    """Remove the workspaces of dead imports. Another machine's is dead if it had this `output`."""
    own = _import_prefix(output)
    with contextlib.suppress(OSError):
        for name in (name for name in os.listdir(parent) if name.startswith(_IMPORT)):
            if (running := is_running(name)) is False or (running is None and name.startswith(own)):
                shutil.rmtree(os.path.join(parent, name), ignore_errors=True)


@contextlib.contextmanager
def workspace(
    folder: Folder, identity: str | None = None, output: str | None = None
) -> Iterator[Workspace]:
    """Scratch space inside `folder`, or in the temporary directory if that is remote.

    Those of dead jobs for the same folder are removed, and this one is when the block ends. But a
    job with an `identity`, which must hash all its input, keeps what it has noted if it is
    interrupted or loses its workers, and finds that again. An import names its `output`, since
    imports to other places may share its `folder`.
    """
    parent, prefix = folder.name, _BUILD if output is None else _import_prefix(output)
    if folder.remote:
        parent, prefix = tempfile.gettempdir(), f"{_BUILD}{hash_of(folder.name)}-"
    stem = os.path.join(parent, f"{prefix}{identity or 'once'}-")
    path, keep = stem + new_owner(), False
    with telling_of_full_disk(parent):
        os.makedirs(parent, exist_ok=True)
        for name in os.listdir(parent):
            if name.startswith(prefix) and not is_running(name):
                found = os.path.join(parent, name)
                if identity and found.startswith(stem) and not os.path.exists(path):
                    with contextlib.suppress(OSError):
                        os.rename(found, path)
                else:
                    shutil.rmtree(found, ignore_errors=True)
        os.makedirs(path, exist_ok=True)
        try:
            yield Workspace(path)
        except BaseException as error:
            hopeless = isinstance(error, GraphfeedError) and not isinstance(error, RemoteError)
            keep = bool(identity) and not hopeless and getattr(error, "errno", 0) not in DISK_FULL
            raise
        finally:
            keep = keep and any(name.endswith(".json") for name in LocalFolder(path).sizes(""))
            with contextlib.suppress(OSError):
                os.rename(path, left := f"{stem}left{os.urandom(8).hex()}")
                path = left
            if not keep:
                shutil.rmtree(path, ignore_errors=True)
