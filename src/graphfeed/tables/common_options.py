"""An option that is given for all of an import's files may have been meant for one."""

from collections.abc import Collection
from typing import NamedTuple

from graphfeed.tables.headings import position
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import note
from graphfeed.tables.table import Table


class _Use(NamedTuple):
    path: str
    #: Whether the file alone would have been read otherwise.
    matters: bool


class CommonOptions:
    """It says, once for each, which options change one table and reach another too."""

    def __init__(self) -> None:
        self._uses: dict[str, list[_Use]] = {}
        self._said: set[str] = set()

    def record(
        self, table: Table, names: list[str], options: Options, own: Collection[str]
    ) -> None:
        """`table` is the first part of one. `own` names the options that are its file's alone."""
        for option in sorted({"drop_columns", "text_columns"} - set(own)):
            for name in getattr(options, option):
                if position(names, name) is not None:
                    self._add(f"{option}={name!r}", _Use(table.path, True))
        for option in sorted({"header", "skip_lines"} - set(own)):
            if (value := getattr(options, option)) is not None and table.separator is not None:
                self._add(f"{option}={value!r}", _Use(table.path, option in table.overruled))

    def _add(self, option: str, use: _Use) -> None:
        uses = self._uses.setdefault(option, [])
        other = next((u for u in uses if u.path != use.path and (u.matters or use.matters)), None)
        uses.append(use)
        if other and option not in self._said:
            self._said.add(option)
            note(
                f"{option} applies to both {other.path!r} and {use.path!r}. If it is meant for "
                "one file, give it with file_options=."
            )
