"""`graphfeed verify`."""

from typing import Annotated

import typer

import graphfeed as gf
from graphfeed.cli.common_flags import AsJson, StorageJson, opened
from graphfeed.cli.terminal import inert, print_json, say


def verify(
    url: Annotated[str, typer.Argument(metavar="URL", help="A store or a dataset.")],
    as_json: AsJson = False,
    storage_options: StorageJson = None,
) -> None:
    """Check every sample of a store, or file of a dataset. The status is 1 if any is damaged.

    Example: graphfeed verify s3://bucket/train
    """
    from graphfeed.store.checking import check_samples

    if isinstance(found := opened(url, storage_options), gf.SampleStore):
        noun, checks = "samples", check_samples(found)
    else:
        noun, checks = "files", ({"problem": each} if each else None for each in found.check())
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
