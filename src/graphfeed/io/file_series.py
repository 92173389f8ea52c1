"""The files behind a URL, in the order of their rows."""

import fnmatch
import itertools
import os
import posixpath
import re
from collections.abc import Iterator

from graphfeed._runtime.parallel import on_threads
from graphfeed._util.aliases import StorageOptions
from graphfeed.errors import FeatureError
from graphfeed.io.folder import Folder
from graphfeed.io.input_file import InputFile
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url, local_path

AT_ONCE = 16
_DEEPEST = 8
_NOT_PLAIN = {
    "_temporary": "is still being written",
    "_delta_log": "is a Delta table, whose folder also holds deleted rows. Export it to Parquet",
}


def find_files(url: Url, options: StorageOptions | None) -> list[InputFile]:
    """A file, the files under a folder, or if neither exists those that match a `*` in the name."""
    folder = open_folder(url, options)
    try:
        stat = folder.stat("")
    except FileNotFoundError:
        parent, pattern = posixpath.split(local_path(url) or os.fspath(url))
        if "*" not in pattern:
            raise
        folder, pattern = open_folder(parent, options), re.sub(r"[\[?]", r"[\g<0>]", pattern)
        names = [name for name in folder.sizes("") if fnmatch.fnmatchcase(name, pattern)]
        if not (names := [name for name in names if not name.startswith((".", "_"))]):
            raise
    else:
        if stat is not None:
            return [InputFile(folder, "", stat)]
        names = list(_walk(folder, "", 0))
    if not names:
        raise FeatureError(f"{folder.name!r} is a folder without files of features")
    names.sort(key=lambda name: (_numbers(name, keep_text=True), name))
    stats = on_threads(folder.stat, names, min(len(names), AT_ONCE if folder.remote else 1))
    return [InputFile(folder, name, stat) for name, stat in zip(names, stats, strict=True) if stat]


def _walk(folder: Folder, subfolder: str, depth: int) -> Iterator[str]:
    if depth > _DEEPEST:
        raise FeatureError(f"{folder.name!r} has folders more than {_DEEPEST} deep")
    for name, size in folder.entries(subfolder).items():
        if name in _NOT_PLAIN:
            raise FeatureError(f"{folder.path_of(subfolder)!r} {_NOT_PLAIN[name]}")
        if not name.startswith((".", "_")):  # checksums, and markers such as _SUCCESS
            path = posixpath.join(subfolder, name)
            yield from _walk(folder, path, depth + 1) if size is None else [path]


def _numbers(name: str, keep_text: bool = False) -> list[int | str]:
    pieces = re.split("([0-9]+)", name)
    return [int(p) if i % 2 else p for i, p in enumerate(pieces) if i % 2 or keep_text]


def check_series(files: list[InputFile], advice: str) -> None:
    """Rows are counted through the files, so their names must say which comes next."""
    names = [file.name for file in files]
    for name in names:
        if "=" in posixpath.dirname(name):
            raise FeatureError(
                f"{files[0].folder.name!r} is partitioned by value, which has changed the order "
                f"of its rows. {advice}"
            )
        if (total := re.search("[0-9]-of-([0-9]+)", name)) and int(total[1]) != len(names):
            raise FeatureError(
                f"{name!r} is one of {int(total[1]):,} parts, but {files[0].folder.name!r} has "
                f"{len(names):,}"
            )
        if re.sub("[0-9]+", "0", name) != re.sub("[0-9]+", "0", names[0]):
            raise FeatureError(
                f"{names[0]!r} and {name!r} in {files[0].folder.name!r} are not numbered parts "
                f"of one series, so the order of their rows is unknown. {advice}"
            )


def check_complete(files: list[InputFile], rows: list[int]) -> None:
    """A missing part would shift every later row. Parts count up by one, or by their rows."""
    series = zip(*(_numbers(file.name) for file in files), strict=True)
    varying = [numbers for numbers in series if len(set(numbers)) > 1]
    firsts = tuple(itertools.accumulate([0, *rows[:-1]]))
    for numbers in varying:
        if numbers == firsts or list(numbers) in ([*range(n, n + len(rows))] for n in (0, 1)):
            return
    if varying:
        raise FeatureError(
            f"the parts in {files[0].folder.name!r} are numbered {varying[0]!r:.200}, so one "
            "seems to be missing. If none is, pass a list of the files, in order."
        )
