"""Telling local paths from URLs, and showing a URL without its secrets."""

import os
import re

Url = str | os.PathLike[str]

_SCHEME = re.compile(r"(?:[A-Za-z][\w+.-]*::)*([A-Za-z][\w+.-]*)://")


def local_path(url: Url) -> str | None:
    """The absolute path that `url` names, or None if it is remote.

    A path never goes through fsspec, which would read `*`, `[` and `::` in it as syntax.
    """
    text = os.fspath(url)
    if not text:
        raise ValueError("the path is empty")
    if text.startswith("file://"):
        text = text.removeprefix("file://")
    elif _SCHEME.match(text):
        return None
    return os.path.abspath(os.path.expanduser(text))


def redact(url: Url) -> str:
    """`url` without the password and the query, which is where signed links keep their keys."""
    return re.sub(r"(?<=://)[^/]*@", "***@", re.sub(r"\?.*", "?***", os.fspath(url)))
