"""A file of rows, and how its columns reach those who collect them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from graphfeed._runtime.parallel import on_threads, thread_count
from graphfeed._util.aliases import Array
from graphfeed.tables.places import Places


class Collector(Protocol):
    def prepare(self, cells: Any, table: "Table") -> Any:
        """Make what it can of an Arrow array. This runs on any thread, and in any order."""

    def add(self, prepared: Any) -> None: ...


class Batch(NamedTuple):
    rows: int
    breaks: Array
    #: Gives an Arrow array for each wanted column.
    cells: Callable[[], Iterable[Any]]
    #: The bytes of the file that it stands for.
    size: int


class Table(ABC):
    #: What messages call a row's place.
    noun = "row"
    #: For text.
    separator: str | None = None
    #: The line of a comment that could as well be a row, or 0. It is known once all is read.
    doubt = 0

    def __init__(self, path: str, headings: list[str], width: int) -> None:
        #: The headings are as in the file, and there are none without a header.
        self.path, self.headings, self.width = path, headings, width

    @abstractmethod
    def batches(self, columns: list[int]) -> Iterator[Batch]: ...

    @abstractmethod
    def sample(self) -> list[list[Any]]:
        """Each column's first values."""

    def read(
        self, collectors: Mapping[int, Collector], places: Places, advance: Callable[[int], None]
    ) -> None:
        def prepare(batch: Batch) -> tuple[Batch, list[Any]]:
            pairs = zip(collectors.values(), batch.cells(), strict=True)
            return batch, [collector.prepare(cells, self) for collector, cells in pairs]

        threads = thread_count()
        for batch, prepared in on_threads(
            prepare, self.batches(list(collectors)), threads, threads + 1
        ):
            places.add(batch.rows, self.path, self.noun, batch.breaks)
            for collector, each in zip(collectors.values(), prepared, strict=True):
                collector.add(each)
            advance(batch.size)
