"""Edge lists."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.graph.names import NTYPE, EdgeType
from graphfeed.importer.inputs import Inputs
from graphfeed.importer.readers import id_spaces, konect
from graphfeed.importer.readers.dense_matrices import warn_if_like_matrix
from graphfeed.importer.readers.edge_file import EdgeFile, Side
from graphfeed.importer.readers.edge_formats import open_edges
from graphfeed.importer.readers.splits import add_columns
from graphfeed.tables.headings import find_ends, is_no_end, likely_ends, position, required
from graphfeed.tables.id_column import OriginalIds
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import Columns, Picks, TableFile, read_columns
from graphfeed.tables.reporting import first_few, note, warn
from graphfeed.tables.table import Table
from graphfeed.tables.text_pieces import to_numbers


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
    elif (likely := likely_ends(names, free)) is not None:
        ends, plain = likely, False
    else:
        ends = free[0], free[1]
        unlikely = any(is_no_end(names[at]) for at in ends)
        if len(free) > 2 and (unlikely or _is_no_list(table)):
            raise DatasetError(
                f"it is unclear which of {first_few(names)} in {table.path!r} are an edge's "
                "ends. If each row is an edge, name them with src= and dst=, as in src='col1' "
                "and dst='col2'. If it is an adjacency matrix, save it with scipy.sparse.save_npz."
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


def _starts_with_counts(read: Columns) -> bool:
    src, dst = read.ids
    plain = read.table.separator and read.options.skip_lines is None
    if not plain or len(src) < 4 or not all(ids.numeric and not ids.huge for ids in read.ids):
        return False
    if dst.item(0) != len(dst) - 1:
        return False
    return int(src.values[0]) - int(max(src.values[1:].max(), dst.values[1:].max())) in (0, 1)


def _equal(ids: OriginalIds, text: str) -> Array:
    return to_numbers(lambda some: pc.equal(some, text), ids.values, np.bool_)


def read_edges(inputs: Inputs, etype: EdgeType, files: list[TableFile], by: str | None) -> None:
    """`by` names the column, if there is one, that says which split each edge is in."""
    opened, bundles = zip(
        *(open_edges(inputs, each, len(files) == 1) for each in files), strict=True
    )
    read = read_columns([each.source for each in opened], "edges", _pick, inputs.progress, by or "")
    # Files that were strung together repeat their header, which would pass for text ids.
    if read.table.headings and not any(ids.numeric for ids in read.ids):
        headings = {heading.lower(): heading for heading in read.table.headings}
        ends = zip(read.ids, read.id_names, strict=True)
        src, dst = (_equal(ids, headings.get(name, "")) for ids, name in ends)
        read.places.refuse(src & dst, "this repeats the header")
    inputs.add_edges(etype, *read.ids)
    if read.table.headings:
        for ntype, name in zip(etype[::2], read.id_names, strict=True):
            inputs.id_names(ntype).append(name)
    elif read.header_unsure and _starts_apart(*read.ids):
        note(f"{read.places.name(0)}: if 0 and 1 are pandas' column names, pass header=True")
    if not read.table.headings and not opened[0].sides and _starts_with_counts(read):
        warn(
            f"{read.places.name(0)} could be the numbers of nodes and edges, but is taken for an "
            "edge. Pass skip_lines= to say where the edges start."
        )
    if read.options.src is None and find_ends(read.id_names) is None:
        warn_if_like_matrix(read)
    if etype[0] == etype[2] == NTYPE and len(read.ids[0]):
        _check_one_kind(inputs, read, opened)
    _follow_headers(inputs, etype, read, opened)
    add_columns(inputs, read, "edge", etype, by)
    if bundles[0]:
        bundles[0].add_rest(inputs, etype, opened[0])


def _check_one_kind(inputs: Inputs, read: Columns, opened: Sequence[EdgeFile]) -> None:
    """For a list that was given no node types."""
    headings = {heading.lower(): heading for heading in read.table.headings}
    src, dst = (headings.get(name, name) for name in read.id_names)
    shapes = [tuple(map(_size, each.sides)) for each in opened if each.sides]
    if any(konect.is_bipartite(inputs.start_of(each.source)) for each in opened):
        id_spaces.warn_if_merged(read, "its first line calls it bipartite")
    elif oblong := [shape for shape in shapes if shape[0] != shape[1]]:
        id_spaces.warn_if_merged(read, f"its shape {oblong[0]} is not square")
    elif id_spaces.name_two_kinds(src, dst, read):
        id_spaces.warn_if_merged(read, f"its ends are called {src!r} and {dst!r}")
    id_spaces.warn_if_graphs_share_ids(read)


def _size(side: Side) -> int:
    return side.stop - side.start if isinstance(side, range) else len(side)


def _follow_headers(
    inputs: Inputs, etype: EdgeType, read: Columns, opened: Sequence[EdgeFile]
) -> None:
    """Keep the nodes that the files count, and both directions where they list one."""
    names = read.options.names or [name.lower() for name in read.table.headings]
    at = [position([*names] or [""] * read.table.width, name) for name in read.id_names]
    for each in opened:
        if each.sides and at in ([0, 1], [1, 0]):
            sides = each.sides[::-1] if at[0] else each.sides
            for ntype, side in dict.fromkeys(zip(etype[::2], sides, strict=True)):
                inputs.declare_nodes(ntype, side, each.source.file.path)
    path, claimed = opened[0].source.file.path, sum(each.promised for each in opened)
    if claimed > (count := len(read.ids[0])):
        warn(f"{path!r} may be cut short: it promises {claimed:,} edges, but has {count:,}")
    if all(each.symmetric for each in opened):
        inputs.symmetric.add(etype)
    elif some := [each.source.file.path for each in opened if each.symmetric]:
        warn(
            f"{some[0]!r} is symmetric, but other lists of its relation are not, so only the "
            "direction that it lists is kept. undirected=True gives both for all of them."
        )
