"""Edge lists."""

import re

import numpy as np
import pyarrow.compute as pc

from graphfeed.errors import DatasetError
from graphfeed.graph.names import EdgeType
from graphfeed.importer.inputs import Inputs
from graphfeed.importer.readers.splits import add_columns
from graphfeed.tables.headings import find_ends, required
from graphfeed.tables.id_column import OriginalIds
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import Picks, TableFile, read_columns
from graphfeed.tables.reporting import first_few, note
from graphfeed.tables.table import Table

_NO_END = re.compile(r"(edge.?|e)?(id|idx|index)|time(stamp)?|date|ts|weight|label|type|relation")


def _pick(table: Table, names: list[str], options: Options) -> Picks:
    if table.width < 2:
        raise DatasetError(
            f"{table.path!r} has one column, but an edge list needs two. If it has more, pass "
            "separator=."
        )
    # A nameless first column is the row number that pandas and R write.
    indexed = table.width > 2 and table.headings[:1] == [""] and not options.names
    free = list(range(indexed, table.width))
    plain = True
    if options.src is not None and options.dst is not None:
        ends = required(names, options.src, table.path), required(names, options.dst, table.path)
        if ends[0] == ends[1]:
            raise DatasetError(f"src= and dst= both name the column {names[ends[0]]!r}")
    elif (named := find_ends(names)) is not None:
        ends = named
        plain = set(ends) == set(free[:2])
    else:
        ends = free[0], free[1]
        unlikely = any(_NO_END.fullmatch(names[at]) for at in ends)
        if len(free) > 2 and (unlikely or _is_no_list(table)):
            raise DatasetError(
                f"it is unclear which of {first_few(names)} in {table.path!r} are an edge's "
                "ends. If each row is an edge, name them with src= and dst=, as in src='col1' "
                "and dst='col2'."
            )
        plain = not table.headings or len(free) == 2
    if not plain:
        note(f"{table.path!r}: edges run from {names[ends[0]]!r} to {names[ends[1]]!r}")
    return ends, [at for at in free if at not in ends]


def _is_no_list(table: Table) -> bool:
    """Whether it looks like a matrix, or like a knowledge graph's head, relation and tail."""
    sample = table.sample()
    if not table.headings and table.width > 4 and 2 <= len(sample[0]) <= table.width:
        return True
    first, second, third = (set(map(str, column)) for column in sample[:3])
    words = not any(text.lstrip("-").isdigit() for text in second)
    return words and not first & second and bool(first & third)


def _starts_apart(src: OriginalIds, dst: OriginalIds) -> bool:
    """Whether the first edge is from 0 to 1, which no other of many edges touches."""
    if len(src) < 20 or (src.item(0), dst.item(0)) != (0, 1) or src.huge or dst.huge:
        return False
    return bool(min(src.values[1:].min(), dst.values[1:].min()) > 1)


def read_edges(inputs: Inputs, etype: EdgeType, files: list[TableFile], by: str | None) -> None:
    """`by` names the column, if there is one, that says which split each edge is in."""
    read = read_columns(files, "edges", _pick, inputs.progress, by or "")
    # Files that were strung together repeat their header, which would pass for text ids.
    if read.table.headings and not any(ids.numeric for ids in read.ids):
        headings = {heading.lower(): heading for heading in read.table.headings}
        ends = zip(read.ids, read.id_names, strict=True)
        src, dst = (np.asarray(pc.equal(ids.values, headings.get(name, ""))) for ids, name in ends)
        read.places.refuse(src & dst, "this repeats the header")
    inputs.add_edges(etype, *read.ids)
    if read.table.headings:
        for ntype, name in zip(etype[::2], read.id_names, strict=True):
            inputs.id_names(ntype).append(name)
    elif read.header_unsure and _starts_apart(*read.ids):
        note(f"{read.places.name(0)}: if 0 and 1 are pandas' column names, pass header=True")
    add_columns(inputs, read, "edge", etype, by)
