"""What a pickled storage remembers of its files, so that its copy cannot give other rows unseen.

The copy may be on another machine, with files of its own, so an inode or a time proves nothing.
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

from graphfeed.errors import FeatureError, GraphfeedWarning
from graphfeed.io.input_file import InputFile
from graphfeed.io.mapped_file import SAMPLE_BYTES, sample_of


class FileVersion(NamedTuple):
    size: int
    #: A server's version of the file, or the hash of a sample of a local one.
    content: str | int
    #: When a local file was modified, if the sample leaves out some of it.
    time: str = ""

    def timeless(self) -> "FileVersion":
        return FileVersion(self.size, self.content if isinstance(self.content, int) else "")


def version_of(file: InputFile) -> FileVersion:
    if file.remote:
        return FileVersion(*file.stat)
    with open(file.path, "rb", buffering=0) as opened:
        sample = sample_of(opened, file.size)
    return FileVersion(file.size, sample, file.stat.version if file.size > SAMPLE_BYTES else "")


def check_versions(
    shown: str, files: Sequence[InputFile], now: Sequence[FileVersion], then: Sequence[FileVersion]
) -> None:
    since = "since the storage that this is a copy of was opened"
    if len(now) != len(then):
        raise FeatureError(f"{shown!r} has gone from {len(then)} files to {len(now)} {since}")
    modified = []
    for file, ours, theirs in zip(files, now, then, strict=True):
        if (ours.size, ours.content) != (theirs.size, theirs.content):
            raise FeatureError(f"{file.path!r} has changed {since}. Open it again.")
        if theirs.time and ours.time != theirs.time:
            modified.append(file.path)
    if modified:
        message = (
            f"{modified[0]!r} has been written or copied {since}, so some of its rows may differ. "
            "Open it again, or copy it with its time of modification."
        )
        warnings.warn(message, GraphfeedWarning, stacklevel=2)
