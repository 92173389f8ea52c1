"""`graphfeed verify`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

import graphfeed as gf
from graphfeed.cli.common_flags import AsJson, StorageJson, opened, parse_storage
from graphfeed.cli.terminal import inert, print_json, say


def verify(
    url: Annotated[
        str,
        typer.Argument(metavar="URL", help="A store, a dataset, or features that graphfeed wrote."),
    ],
    as_json: AsJson = False,
    storage_options: StorageJson = None,
) -> None:
    """Check a store, a dataset or a file of features. The status is 1 if anything is damaged.

    Example: graphfeed verify s3://bucket/train
    """
    from graphfeed.features.row_file import problem_of, row_files_at
    from graphfeed.store.checking import check_samples

    checks: Iterator[dict[str, Any] | None]
    if files := row_files_at(url, parse_storage(storage_options)):
        noun, checks = "files", map(_as_damage, map(problem_of, files))
    elif isinstance(found := opened(url, storage_options), gf.SampleStore):
        noun, checks = "samples", check_samples(found)
    else:
        noun, checks = "files", map(_as_damage, found.check())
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


def _as_damage(problem: str | None) -> dict[str, Any] | None:
    return {"problem": problem} if problem else None
