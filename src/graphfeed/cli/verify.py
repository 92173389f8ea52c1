"""`graphfeed verify`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from graphfeed.cli import common_flags
from graphfeed.cli.terminal import inert, print_json, say


def verify(
    url: Annotated[str, typer.Argument(metavar="URL", help="A store or a dataset.")],
    as_json: common_flags.AsJson = False,
    storage_options: common_flags.StorageOptions = None,
) -> None:
    """Check every sample of a store, or file of a dataset. The status is 1 if any is damaged.

    Example: graphfeed verify s3://bucket/train
    """
    found = common_flags.opened(url, storage_options)
    if hasattr(found, "ndata"):
        noun, checks = "files", ({"problem": each} if each else None for each in found.check())
    else:
        noun, checks = "samples", _check_samples(found)  # type: ignore[assignment]
    count, damaged = 0, []
    for damage in checks:
        count += 1
        if damage:
            damaged.append(damage)
            if not as_json:
                print(inert(damage["problem"]))
    if as_json:
        print_json({noun: count, "damaged": damaged})
    elif not damaged:
        print(f"No damage found; {noun} checked: {count:,}")
    if damaged:
        say(f"{len(damaged):,} of {count:,} {noun} are damaged")
        raise typer.Exit(1)


def _check_samples(store: Any) -> Iterator[dict[str, Any] | None]:
    from graphfeed._runtime.parallel import map_ahead
    from graphfeed._runtime.progress_bar import progress_bar
    from graphfeed.errors import CorruptStoreError

    def check(place: tuple[int, int]) -> dict[str, Any] | None:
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
