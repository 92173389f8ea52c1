"""Making written shards a store, from one writer or from the parts of several."""

import itertools
import re

from graphfeed._util.aliases import StorageOptions
from graphfeed._util.arguments import whole_number
from graphfeed._util.messages import listing
from graphfeed.errors import StoreError
from graphfeed.io.artifact import STORE, publish
from graphfeed.io.folder import Folder
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url
from graphfeed.store.manifest import Manifest, read_manifest

PARTS = "parts"
_PART_NAME = re.compile(STORE.places[PARTS])
_OVERWRITE = "overwrite"  # in a part's `source`: its writer was allowed to replace the store


def commit(folder: Folder, manifest: Manifest, overwrite: bool) -> None:
    if len(manifest.epochs) > 1 and not manifest.epochs[-1] and manifest.epochs[-2]:
        manifest.epochs.pop()  # from a loop that calls next_epoch after every epoch, the last too
    shards = {shard.path: shard.size for shard in manifest.shards.values()}
    publish(folder, STORE, manifest.to_bytes(), shards, overwrite)


def part_path(part: int) -> str:
    return f"{PARTS}/part-{part}.json"


def finish_part(folder: Folder, part: int, manifest: Manifest, overwrite: bool) -> None:
    manifest.source = {**manifest.source, _OVERWRITE: overwrite}
    folder.write(part_path(part), manifest.to_bytes())


def commit_samples(
    url: Url,
    parts: int,
    *,
    overwrite: bool = False,
    storage_options: StorageOptions | None = None,
) -> None:
    """Make one store of what `SampleWriter(url, part=k)` wrote, for `k` from 0 to `parts - 1`.

    Each epoch holds part 0's samples, then part 1's, and so on.

    Args:
        url: The folder that the writers were given.
        parts: How many writers there were. Each must have been closed.
        overwrite: Whether to replace a store that is there. It is enough if every writer had it.
        storage_options: Arguments for the file system's client.

    Example:
        ```python
        for part in range(2):
            with gf.SampleWriter("samples/parts", part) as writer:
                writer.write(batches[part])
        gf.commit_samples("samples/parts", parts=2)
        ```
    """
    folder, count = open_folder(url, storage_options), whole_number(parts, "parts", 1)
    finished = {int(found[1]) for found in map(_PART_NAME.fullmatch, folder.sizes(PARTS)) if found}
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
