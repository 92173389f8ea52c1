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
        typer.Argument(metavar="URL", help="A store, dataset, topology or file of features."),
    ],
    as_json: AsJson = False,
    storage_options: StorageJson = None,
) -> None:
    """Check a store, dataset, topology or file of features. The status is 1 if it is damaged.

    Example: graphfeed verify s3://bucket/train
    """
    from graphfeed.features.row_file import problem_of, row_files_at
    from graphfeed.store.checking import check_samples

    checks: Iterator[dict[str, Any] | None]
    if files := row_files_at(url, parse_storage(storage_options)):
        noun, checks = "files", map(_as_damage, map(problem_of, files))
    elif _holds_only_a_topology(url, storage_options):
        noun, checks = "files", map(_as_damage, _topology_problems(url, storage_options))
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


def _holds_only_a_topology(url: str, storage_options: str | None) -> bool:
    from graphfeed.io.artifact import DATASET, STORE, TOPOLOGY
    from graphfeed.io.remote import open_folder

    names = open_folder(url, parse_storage(storage_options)).entries("")
    return TOPOLOGY.manifest in names and not names.keys() & {DATASET.manifest, STORE.manifest}


def _topology_problems(url: str, storage_options: str | None) -> Iterator[str | None]:
    """For each array, what is wrong with it, or None; or else why it does not open."""
    from graphfeed.topology.saved import stored_arrays

    try:
        graph = gf.Topology.open(url, storage_options=parse_storage(storage_options))
    except gf.CorruptStoreError as error:
        yield str(error)
        return
    for array in stored_arrays(graph.relations.values(), graph.ndata):
        try:
            array.verify()
        except gf.CorruptStoreError as error:
            yield str(error)
        else:
            yield None


def _as_damage(problem: str | None) -> dict[str, Any] | None:
    return {"problem": problem} if problem else None
