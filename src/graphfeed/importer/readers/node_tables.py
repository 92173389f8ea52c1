"""Node tables."""

import re

from graphfeed._util.messages import listing
from graphfeed.errors import DatasetError
from graphfeed.importer.inputs import Inputs
from graphfeed.importer.readers.splits import add_columns
from graphfeed.tables.headings import find_id, is_like_id, required
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import Picks, TableFile, read_columns
from graphfeed.tables.reporting import note, warn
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
    unique = [len(set(map(str, cells))) == len(cells) for cells in table.sample()]
    found = [at for at, name in enumerate(names) if unique[at] and (not at or name.endswith("id"))]
    if len(found) > 1 and not is_like_id(table.headings[0]):
        raise DatasetError(
            f"the ids in {table.path!r} could be in any of {listing(names[at] for at in found)}. "
            "Name them with id_column=."
        )
    note(f"{table.path!r}: joined by its column {names[at := next(iter(found), 0)]!r}")
    return at


def read_nodes(inputs: Inputs, ntype: str, files: list[TableFile], by: str | None) -> None:
    """`by` names the column, if there is one, that says which split each node is in."""

    def pick(table: Table, names: list[str], options: Options) -> Picks:
        at = id_position(table, names, options, inputs.id_names(ntype))
        at = _guess(table, names) if at is None else at
        return [at], beside(table, at)

    read = read_columns(files, "nodes", pick, inputs.progress, by or "")
    (ids,) = read.ids
    if (last := len(ids) - 1) >= 0 and _TOTAL.fullmatch(str(ids.item(last))):
        warn(f"{read.places.name(last)} looks like a row of totals, but is taken for a node")
    inputs.tables[ntype] = ids, read.options.fill is not None
    if read.table.headings:
        inputs.id_names(ntype).insert(0, read.id_names[0])
    add_columns(inputs, read, "node", ntype, by)
