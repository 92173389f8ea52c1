"""Node tables."""

import re
import warnings

from graphfeed._util.messages import listing
from graphfeed.errors import DatasetError, GraphfeedWarning
from graphfeed.importer.inputs import Column, Inputs, NodeTable
from graphfeed.importer.readers.splits import splits_from_column
from graphfeed.tables.headings import find_id, is_like_id, required
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import File, Picks, read_columns
from graphfeed.tables.reporting import note
from graphfeed.tables.table import Table

_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.I)


def id_position(table: Table, names: list[str], options: Options, others: list[str]) -> int | None:
    """The column that the user or its name says holds the ids."""
    if options.id_column:
        return required(names, options.id_column, table.path)
    return find_id(names, others)


def beside(table: Table, at: int | None) -> list[int]:
    """The other columns, less the row numbers that pandas and R write without a name."""
    return [each for each in range(table.headings[:1] == [""], table.width) if each != at]


def _guess(table: Table, names: list[str]) -> int:
    """The first column, unless another could as well hold the ids."""
    if not table.headings or not table.headings[0] or table.width == 1:
        return 0
    unique = [
        at for at, cells in enumerate(table.sample()) if len(set(map(str, cells))) == len(cells)
    ]
    found = [at for at in unique if not at or names[at].endswith("id")]
    if len(found) > 1 and not is_like_id(table.headings[0]):
        raise DatasetError(
            f"the ids in {table.path!r} could be in any of {listing(names[at] for at in found)}. "
            "Name them with id_column=."
        )
    note(f"{table.path!r}: joined by its column {names[at := next(iter(found), 0)]!r}")
    return at


def read_nodes(
    inputs: Inputs, ntype: str, files: list[File], split_column: str | None, progress: bool | None
) -> None:
    def pick(table: Table, names: list[str], options: Options) -> Picks:
        at = id_position(table, names, options, inputs.names_for(ntype))
        at = _guess(table, names) if at is None else at
        return Picks([at], beside(table, at))

    read = read_columns(files, "nodes", pick, progress, [split_column] if split_column else [])
    if (last := len(read.ids[0]) - 1) >= 0 and _TOTAL.fullmatch(str(read.ids[0].item(last))):
        message = f"{read.places.name(last)} looks like a row of totals, but is taken for a node"
        warnings.warn(message, GraphfeedWarning, stacklevel=1)
    inputs.tables[ntype] = NodeTable(read.ids[0], files[0].options.fill is not None)
    if read.table.headings:
        inputs.names_for(ntype).insert(0, read.id_names[0])
    inputs.splits += splits_from_column(read, split_column, "node", ntype)
    for name, rows in read.values.items():
        column = Column(rows, read.table.path, files[0].options, read.ids[0])
        inputs.add(("node", ntype, name), column)
