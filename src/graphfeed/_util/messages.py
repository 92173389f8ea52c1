"""Names and quantities as messages show them."""

from collections.abc import Iterable


def listing(names: Iterable[object]) -> str:
    """Names for a message. `repr` keeps control characters in users' text inert."""
    return ", ".join(map(repr, names)) or "none"


def size_text(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.2f} {unit}"
    return f"{size:.0f} bytes"
