"""KONECT's edge lists, whose first two comments say what kind of graph they hold."""

import re

from graphfeed.importer.readers.edge_file import EdgeFile
from graphfeed.tables.reading import TableFile

_HEADER = re.compile(
    r"% *(sym|asym|bip)(?:[ \t]+\w+)?[ \t]*\n(?:%[ \t]*(\d+)[ \t]+(\d+)[ \t]+(\d+)[ \t]*\n)?", re.I
)


def is_bipartite(start: str) -> bool:
    """Whether each column counts its own nodes from 1."""
    found = _HEADER.match(start)
    return found is not None and found[1].lower() == "bip"


def konect_edges(source: TableFile, start: str) -> EdgeFile | None:
    if not (found := _HEADER.match(start)):
        return None
    count, left, right = (int(each[:30]) for each in found.groups("0")[1:])
    sides = (range(1, left + 1), range(1, right + 1)) if found[2] else None
    return EdgeFile(source, sides, found[1].lower() == "sym", count)
