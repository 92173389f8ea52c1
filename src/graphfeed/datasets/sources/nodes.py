"""Node tables."""

from graphfeed.datasets.inputs import Column, Inputs
from graphfeed.datasets.options import Options, note
from graphfeed.datasets.sources.splits import splits_from_column
from graphfeed.datasets.tables.base import Table
from graphfeed.datasets.tables.headings import find_id, is_like_id, required
from graphfeed.datasets.tables.reading import File, Picks, read_columns


def id_position(table: Table, names: list[str], options: Options, others: list[str]) -> int | None:
    """The column that the user or its name says holds the ids."""
    if options.id_column:
        return required(names, options.id_column, table.path)
    return find_id(names, others)


def beside(table: Table, at: int | None) -> list[int]:
    """The other columns, less the row numbers that pandas and R write without a name."""
    return [each for each in range(table.headings[:1] == [""], table.width) if each != at]


def read_nodes(
    inputs: Inputs, ntype: str, files: list[File], split_column: str | None, progress: bool | None
) -> None:
    def pick(table: Table, names: list[str], options: Options) -> Picks:
        if (at := id_position(table, names, options, [f"{ntype}_id", ntype])) is None:
            at = next((i for i, heading in enumerate(table.headings) if is_like_id(heading)), 0)
            at = 0 if len(set(column := table.sample()[at])) < len(column) else at
            if table.headings:
                note(f"{table.path!r}: joined by its column {names[at]!r}")
        return Picks([at], beside(table, at))

    read = read_columns(files, "nodes", pick, progress, [split_column] if split_column else [])
    inputs.tables[ntype] = read.ids[0], read.id_names[0], files[0].options
    inputs.splits += splits_from_column(read, split_column, "node", ntype)
    for name, rows in read.values.items():
        column = Column(rows, read.table.path, files[0].options, read.ids[0])
        inputs.add(("node", ntype, name), column)
