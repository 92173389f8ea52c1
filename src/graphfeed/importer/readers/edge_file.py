"""What a file says about its edges, beyond their list."""

from typing import NamedTuple

from graphfeed._util.aliases import Array
from graphfeed.tables.id_column import OriginalIds
from graphfeed.tables.reading import TableFile
from graphfeed.tables.typed_table import ArrayTable

Side = range | OriginalIds


class EdgeFile(NamedTuple):
    source: TableFile
    #: All the ids that its first column may hold, and its second, such as a matrix's rows.
    sides: tuple[Side, Side] | None = None
    #: It lists one direction of edges that have both.
    symmetric: bool = False
    #: How many edges it claims to list.
    promised: int = 0


def listed(source: TableFile, headings: list[str], columns: list[Array]) -> TableFile:
    """The file as a table of these columns, to which the options for tables then apply."""
    return source._replace(table=ArrayTable(source.file.path, headings, columns))
