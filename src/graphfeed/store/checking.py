"""Finding the damaged samples of a store."""

from collections.abc import Iterator

from graphfeed._runtime.parallel import map_ahead
from graphfeed._runtime.progress_bar import progress_bar
from graphfeed._util.aliases import Fields
from graphfeed.errors import CorruptStoreError
from graphfeed.store.reader import SampleStore


def check_samples(store: SampleStore) -> Iterator[Fields | None]:
    """Read every sample. For each, it yields its place and what is wrong with it, or None."""

    def check(place: tuple[int, int]) -> Fields | None:
        try:
            store.epoch(place[0])[place[1]]
        except CorruptStoreError as error:
            return {"epoch": place[0], "sample": place[1], "problem": str(error)}
        return None

    counts = store.metadata()["num_samples"]
    places = ((epoch, index) for epoch, count in enumerate(counts) for index in range(count))
    with progress_bar("Checking", sum(counts), None) as advance:
        for damage in map_ahead(check, places):
            advance(1)
            yield damage
