"""Writing a store one sample at a time."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from graphfeed._util.aliases import Sample, StorageOptions
from graphfeed._util.arguments import name_list, whole_number
from graphfeed._util.messages import listing
from graphfeed.errors import GraphfeedWarning, StoreError
from graphfeed.io.artifact import STORE, check_folder, manifest_in, withdraw
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url
from graphfeed.store import limits
from graphfeed.store.commit import commit, finish_part, part_path
from graphfeed.store.manifest import Manifest
from graphfeed.store.shard import ShardWriter
from graphfeed.store.strip import Notes, Recorder

SHARD_BYTES = 64 << 20
MOST_SAMPLES_BY_DEFAULT = 4096


def samples_that_fit(record: bytes) -> int:
    """Samples per shard: a power of two, so that it rarely depends on one record's exact size."""
    fitting = min(max(1, SHARD_BYTES // len(record)), MOST_SAMPLES_BY_DEFAULT)
    return 1 << fitting.bit_length() - 1


class SampleWriter:
    """Writes a store one sample at a time. Nothing of it can be read until `close`.

    Leaving its `with` block by an exception abandons the work, and any older store stays as it was.

    Args:
        url: The folder to write: a path, or a URL.
        part: For one of several processes, its number from 0. One then calls `commit_samples`.
        edge_ids: As for `write_samples`.
        keep: As for `write_samples`.
        overwrite: Whether to replace a store that is there.
        samples_per_shard: How many samples go in one file. By default, about 64 MB of them.
        storage_options: Arguments for the file system's client.

    Example:
        ```python
        with gf.SampleWriter("samples/by-hand") as writer:
            for sample in batches:
                writer.write(sample)
        ```
    """

    def __init__(
        self,
        url: Url,
        part: int | None = None,
        *,
        edge_ids: bool = True,
        keep: Iterable[str] = (),
        overwrite: bool = False,
        samples_per_shard: int | None = None,
        storage_options: StorageOptions | None = None,
    ) -> None:
        self._part = None if part is None else whole_number(part, "part")
        if samples_per_shard is not None and (
            whole_number(samples_per_shard, "samples_per_shard", 1) > limits.SHARD_SAMPLES
        ):
            raise ValueError(f"samples_per_shard may be at most {limits.SHARD_SAMPLES:,}")
        if isinstance(keep, Mapping):
            raise TypeError("keep is a list of feature names, which applies to all types")
        self._samples_per_shard = samples_per_shard
        self._recorder = Recorder(bool(edge_ids), frozenset(name_list(keep, "keep")))
        self._notes = Notes()
        self._overwrite = bool(overwrite)
        self._folder = open_folder(url, storage_options)
        self._manifest = Manifest([[]], self._recorder.edge_ids, sorted(self._recorder.keep))
        self._shard: ShardWriter | None = None
        self._state = "open"
        self._earlier = check_folder(self._folder, STORE, overwrite)
        if self._part is not None:
            # If this writer dies, an earlier job's part must not be committed in its place.
            self._folder.remove(part_path(self._part))

    def write(self, sample: Sample) -> None:
        """Add a sample to the current epoch.

        Args:
            sample: Graphs, tensors, arrays and plain values, in tuples, lists and dicts.

        Raises:
            SampleError: It cannot be stored. The writer is still usable.
        """
        self._check_open()
        record, notes = self._recorder(sample)
        self._notes |= notes
        if self._samples_per_shard is None:
            self._samples_per_shard = samples_that_fit(record)
        with self._writing():
            if self._shard is None:
                self._shard = ShardWriter(self._folder)
            self._shard.add(record)
        if len(self._shard) == self._samples_per_shard:
            self._cut()

    def next_epoch(self) -> None:
        """End the current epoch. The samples that follow go into a new one."""
        self._check_open()
        self._cut()
        self._manifest.epochs.append([])

    def close(self) -> None:
        """Finish the store, or this part of it. Closing again does nothing."""
        if self._state == "closed":
            return
        self._check_open()
        self._cut()
        manifest, notes = self._manifest, self._notes
        manifest.has_blocks = notes.has_blocks
        manifest.holds_batches |= notes.has_batches
        with self._writing():
            if self._part is None:
                commit(self._folder, manifest, self._overwrite)
            else:
                finish_part(self._folder, self._part, manifest, self._overwrite)
        self._state = "closed"
        if manifest.shards and (unseen := sorted(self._recorder.keep - notes.kept)):
            message = f"keep names {listing(unseen)}, which no graph in the samples has"
            warnings.warn(message, GraphfeedWarning, stacklevel=2)
        for message in notes.losses():
            warnings.warn(message, GraphfeedWarning, stacklevel=2)

    def abort(self) -> None:
        """Give up. Finished shards stay until the next commit to this store removes them."""
        self._stop("aborted")

    def __enter__(self) -> "SampleWriter":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.abort()
        elif self._state != "aborted":  # one that failed says so here
            self.close()

    def _stop(self, state: str) -> None:
        if self._state == "open":
            self._state = state
            if self._shard is not None:
                self._shard.close()

    def _check_open(self) -> None:
        if self._state != "open":
            raise StoreError(f"the writer of {self._folder.name!r} has been {self._state}")

    def _cut(self) -> None:
        if self._shard is not None:
            with self._writing():
                self._manifest.epochs[-1].append(self._shard.finish())
            self._shard = None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """After a failure inside, the store would lack samples, so the writer takes no more."""
        try:
            yield
        except BaseException as error:
            if self._state == "open":
                self._stop("abandoned after an error")
                if isinstance(error, StoreError) and self._part is None:
                    self._give_way()
            raise

    def _give_way(self) -> None:
        """If another job has published meanwhile, no later commit may come to remove our files."""
        with suppress(OSError):
            if manifest_in(self._folder, STORE) != self._earlier:
                withdraw(self._folder, STORE, self._own_files())

    def _own_files(self) -> list[str]:
        return [shard.path for shard in self._manifest.shards.values()]
