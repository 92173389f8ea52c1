"""Making written shards a store.

Shards are named by content, so new ones never damage old ones. The manifest is replaced in one
step, and only then is anything removed. Wherever a writer dies, the old store or the new is whole.
"""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from graphfeed.core.arguments import whole_number
from graphfeed.core.errors import StoreError, StoreExistsError
from graphfeed.core.names import listing
from graphfeed.io.folder import TEMPORARY, Folder
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url
from graphfeed.store.document import read_document
from graphfeed.store.limits import MalformedError
from graphfeed.store.manifest import KIND, MANIFEST, Manifest, read_manifest
from graphfeed.store.shard import SHARD_NAME, SHARDS

PARTS = "parts"
JOB = ".graphfeed-job"  # what an unfinished `write_samples` keeps beside its shards
_PART_NAME = re.compile(r"part-(\d+)\.json")
_OVERWRITE = "overwrite"  # in a part's `source`: its writer was allowed to replace the store


def check_writable(folder: Folder, overwrite: bool) -> None:
    try:
        ours = KIND.matches(read_document(folder, MANIFEST))
    except FileNotFoundError:
        return
    except NotADirectoryError:
        raise StoreExistsError(f"{folder.name!r} is a file, but a store is a folder") from None
    except MalformedError:
        ours = False
    # Shards beside it show that an unreadable manifest is a damaged one of ours.
    if not ours and not any(map(SHARD_NAME.fullmatch, folder.sizes(SHARDS))):
        raise StoreExistsError(
            f"{folder.name!r} holds a {MANIFEST} that is not graphfeed's. Choose another folder."
        )
    if not overwrite:
        raise StoreExistsError(
            f"there is already a store in {folder.name!r}. Pass overwrite=True to replace it."
        )


def commit(folder: Folder, manifest: Manifest, overwrite: bool) -> None:
    check_writable(folder, overwrite)
    if len(manifest.epochs) > 1 and not manifest.epochs[-1] and manifest.epochs[-2]:
        manifest.epochs.pop()  # from a loop that calls next_epoch after every epoch, the last too
    present, shards = folder.sizes(SHARDS), manifest.shards
    for shard in shards.values():
        if present.get(shard.name) != shard.size:
            raise StoreError(
                f"{shard.path} in {folder.name!r} is gone or changed since it was written, so "
                "nothing was committed. Was another job writing to the same store, or does a "
                "worker see another folder under this name?"
            )
    folder.write(MANIFEST, manifest.to_bytes())
    # Part files first: left behind, they could be committed again without their shards.
    for number in _finished_parts(folder):
        folder.remove(part_path(number))
    for name in folder.sizes(JOB):
        folder.remove(f"{JOB}/{name}")
    for subfolder in (PARTS, JOB):
        folder.prune(subfolder)
    for name in present:
        if SHARD_NAME.fullmatch(name) and name not in shards:
            folder.remove(f"{SHARDS}/{name}")
    for name in folder.sizes(""):
        if name.startswith(TEMPORARY):
            folder.remove(name)


def part_path(part: int) -> str:
    return f"{PARTS}/part-{part}.json"


def finish_part(folder: Folder, part: int, manifest: Manifest, overwrite: bool) -> None:
    manifest.source = {**manifest.source, _OVERWRITE: overwrite}
    folder.write(part_path(part), manifest.to_bytes())


def _finished_parts(folder: Folder) -> set[int]:
    return {int(found[1]) for name in folder.sizes(PARTS) if (found := _PART_NAME.fullmatch(name))}


def commit_samples(
    url: Url,
    parts: int,
    *,
    overwrite: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Make one store of what `SampleWriter(url, part=k)` wrote, for `k` from 0 to `parts - 1`.

    Each epoch holds part 0's samples, then part 1's, and so on. An existing store is replaced if
    `overwrite` is given here, or was given to every writer.
    """
    folder, count = open_folder(url, storage_options), whole_number(parts, "parts", 1)
    finished = _finished_parts(folder)
    if missing := list(itertools.islice((k for k in range(count) if k not in finished), 10)):
        raise StoreError(
            f"part {listing(missing)} of {count} in {folder.name!r} is not finished. Every writer "
            "must be closed before the commit, even one with nothing to write."
        )
    if extra := sorted(k for k in finished if k >= count):
        raise StoreError(
            f"parts={count} would drop part {listing(extra)} in {folder.name!r}. "
            f"If that is left from an earlier job, remove {part_path(extra[0])}."
        )
    written = [read_manifest(folder, part_path(k)) for k in range(count)]
    allowed = [part.source.pop(_OVERWRITE, False) for part in written]
    commit(folder, _merge(written), overwrite or all(allowed))


def _merge(parts: list[Manifest]) -> Manifest:
    parts = [part for part in parts if part.shards] or parts[:1]
    first = parts[0]
    for part in parts:
        for what, ours, theirs in (
            ("number of epochs", len(first.epochs), len(part.epochs)),
            ("edge_ids", first.edge_ids, part.edge_ids),
            ("keep", first.keep, part.keep),
        ):
            if ours != theirs:
                raise StoreError(f"the parts differ in their {what}: {ours!r} and {theirs!r}")
    return Manifest(
        epochs=[[s for part in parts for s in part.epochs[e]] for e in range(len(first.epochs))],
        edge_ids=first.edge_ids,
        keep=first.keep,
        has_blocks=any(part.has_blocks for part in parts),
        holds_batches=any(part.holds_batches for part in parts),
        source=first.source if all(part.source == first.source for part in parts) else {},
    )
