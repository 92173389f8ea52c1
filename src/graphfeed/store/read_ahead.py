"""Reading a remote store's records well before their turn."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from graphfeed._runtime.parallel import on_threads
from graphfeed.samples.source import Epoch

MOST_READS = 64
BYTES_AHEAD = 96 << 20


class EpochAhead(Epoch):
    """An epoch whose samples will be asked for in the order of `indices`. Any other order works."""

    def __init__(self, store: Any, epoch: int, indices: Iterable[int], record_bytes: int) -> None:
        super().__init__(store, epoch)
        expected = self._expected = deque[int]()

        def noted() -> Iterator[int]:
            for index in indices:
                expected.append(index)
                yield index

        view = Epoch(store, epoch)
        reads = max(2, min(MOST_READS, BYTES_AHEAD // max(1, record_bytes), len(view)))
        self._records = on_threads(lambda i: store._read(epoch, view.position(i)), noted(), reads)
        self._started = False

    def __getitem__(self, index: int) -> Any:
        if self._started and (not self._expected or self._expected[0] != index):
            return super().__getitem__(index)
        self._started = True
        record = next(self._records, None)
        if record is None or self._expected.popleft() != index:
            return super().__getitem__(index)
        return self.source._decode(self.number, self.position(index), record)  # type: ignore[attr-defined]

    def close(self) -> None:
        self._records.close()
