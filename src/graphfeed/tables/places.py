"""Where in which file a row stood, for messages about it."""

import bisect

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError


class Places:
    def __init__(self) -> None:
        self.count = 0
        self._firsts: list[int] = []
        self._runs: list[tuple[str, str, Array]] = []

    def add(self, count: int, path: str, noun: str, breaks: Array) -> None:
        """`breaks` has a row, among these `count`, and its line, wherever lines skip ahead."""
        self._firsts.append(self.count)
        self._runs.append((path, noun, breaks))
        self.count += count

    @classmethod
    def counted(cls, count: int, path: str, noun: str) -> "Places":
        places = cls()
        places.add(count, path, noun, np.array([[0, 1]]))
        return places

    def path(self, row: int) -> str:
        return self._runs[bisect.bisect_right(self._firsts, row) - 1][0]

    def name(self, row: int) -> str:
        run = bisect.bisect_right(self._firsts, row) - 1
        (path, noun, breaks), row = self._runs[run], row - self._firsts[run]
        first, line = breaks[np.searchsorted(breaks[:, 0], row, "right") - 1].tolist()
        return f"{path!r}, {noun} {line + row - first}"

    def error(self, row: int, problem: str) -> DatasetError:
        return DatasetError(f"{self.name(row)}: {problem}")

    def refuse(self, bad: Array, problem: str) -> None:
        """Raise for the first row that the mask `bad` marks, if there is one."""
        if bad.any():
            raise self.error(int(bad.argmax()), problem)
