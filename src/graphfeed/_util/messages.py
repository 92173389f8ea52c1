"""Names and quantities as messages show them, and warnings that point at the user's line."""

import sys
import warnings
from collections.abc import Iterable

from graphfeed.errors import GraphfeedWarning


def warn_caller(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("graphfeed."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, GraphfeedWarning, stacklevel=level)


def listing(names: Iterable[object]) -> str:
    """Names for a message. `repr` keeps control characters in users' text inert."""
    return ", ".join(map(repr, names)) or "none"


def size_text(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.2f} {unit}"
    return f"{size:.0f} bytes"
