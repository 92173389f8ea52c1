"""The files behind a URL, in the order of their rows."""

import fnmatch
import itertools
import os
import posixpath
import re
import warnings
from collections.abc import Iterator

from graphfeed._runtime.parallel import on_threads
from graphfeed._util.aliases import StorageOptions
from graphfeed.errors import FeatureError, GraphfeedWarning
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
#: What writers, editors and systems leave among the parts, and which holds no rows.
_MARKER = re.compile(
    r"(?i)_(success|(common_|spark_)?metadata|started|committed|manifest|logs|_pycache|_macosx).*"
    r"|.*\.(crc|swp|lock)|\.(_|ds_store|git|ipynb_checkpoints|hive-staging|nfs|~).*"
)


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
        found = {
            n: size for n, size in folder.entries("").items() if fnmatch.fnmatchcase(n, pattern)
        }
        if not (
            names := [n for n, size in found.items() if size is not None and not _is_hidden(n)]
        ):
            raise
        for name in sorted(found.keys() - set(names)):
            if not name.startswith("."):  # a shell's * would not match it either
                _pass_over(folder, name, found[name])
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
        path = posixpath.join(subfolder, name)
        if _is_hidden(name):
            _pass_over(folder, path, size)
        else:
            yield from _walk(folder, path, depth + 1) if size is None else [path]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))


def _pass_over(folder: Folder, path: str, size: int | None) -> None:
    """Say that an entry is left out, unless it can hold no rows."""
    name = posixpath.basename(path)
    if size != 0 and not _MARKER.fullmatch(name):
        why = f"its name starts with {name[0]!r}" if _is_hidden(name) else "* matches only files"
        message = f"{folder.path_of(path)!r} is left out, since {why}"
        warnings.warn(message, GraphfeedWarning, stacklevel=2)


def _numbers(name: str, keep_text: bool = False) -> list[int | str]:
    pieces = re.split("([0-9]+)", name)
    return [int(p) if i % 2 else p for i, p in enumerate(pieces) if i % 2 or keep_text]


def lacking_parts(files: list[InputFile]) -> str | None:
    """Words for it, if the names of the files in a folder say that there should be others."""
    totals = {
        (file.folder.name, re.sub("[0-9]+-of-.*", "", file.name), int(total[1])): file.name
        for file in files
        if (total := re.search("[0-9]-of-([0-9]+)", file.name))
    }
    for (folder, stem, count), name in totals.items():
        found = sum(f.folder.name == folder and f.name.startswith(stem) for f in files)
        if found != count:
            return f"{name!r} is one of {count:,} parts, but {folder!r} has {found:,}"
    return None


def check_series(files: list[InputFile], advice: str) -> None:
    """Rows are counted through the files, so their names must say which comes next."""
    names = [file.name for file in files]
    if lack := lacking_parts(files):
        raise FeatureError(lack)
    for name in names:
        if "=" in posixpath.dirname(name):
            raise FeatureError(
                f"{files[0].folder.name!r} is partitioned by value, which has changed the order "
                f"of its rows. {advice}"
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
