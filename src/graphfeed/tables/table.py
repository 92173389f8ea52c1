"""A file of rows, as a stream of batches of Arrow columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.tables.grid import Grid


class Batch(NamedTuple):
    rows: int
    #: As `Places.add` takes them.
    breaks: Array
    #: Gives an array for each wanted column. It may be called on any thread.
    cells: Callable[[], Iterable[pa.Array]]
    #: The bytes of the file that it stands for.
    size: int
    #: For wide text, all the cells at once. It may be called on any thread.
    grid: Callable[[], Grid] | None = None


class Table(ABC):
    #: What messages call a row's place.
    noun = "row"
    #: For text.
    separator: str | None = None
    #: The line of a comment that could as well be a row, or 0. It is known once all is read.
    doubt = 0
    #: How many columns past `width` belong to the last heading too.
    tail = 0
    #: The options that went against what the file itself suggests.
    overruled: Collection[str] = ()
    sample_rows = 1000

    def __init__(self, path: str, headings: list[str], width: int) -> None:
        #: The headings are as in the file, and there are none without a header.
        self.path, self.headings, self.width = path, headings, width

    @abstractmethod
    def batches(self, columns: list[int]) -> Iterator[Batch]: ...

    def doubt_error(self) -> DatasetError:
        return DatasetError(
            f"{self.path!r}, line {self.doubt}: this could be a comment, or a row that starts with "
            "its mark. Pass comments='#%' to skip such lines, or comments='' to read them."
        )

    def sample(self, most: int | None = None) -> list[list[object]]:
        """The first values of each column, or of the first `most`."""
        columns = list(range(self.width))[:most]
        for batch in self.batches(columns):
            return [cells[: self.sample_rows].to_pylist() for cells in batch.cells()]
        return [[] for _ in columns]
