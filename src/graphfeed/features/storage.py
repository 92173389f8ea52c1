"""The contract of a feature storage, and what the loader and its plans ask of one beyond that."""

import contextlib
import math
import mmap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, SupportsIndex

import torch

from graphfeed._runtime.locks import ForkSafeLock
from graphfeed._runtime.pool import empty_tensor
from graphfeed._util.aliases import Array, Device, DType, Ids
from graphfeed._util.dtypes import torch_dtype
from graphfeed.errors import FeatureError, IdError
from graphfeed.features.file_versions import FileVersion, check_versions
from graphfeed.graph.ids import as_ids, first_outside
from graphfeed.graph.lineage import Lineage
from graphfeed.graph.names import EdgeType
from graphfeed.io.direct import DirectFile
from graphfeed.io.document import hash_of
from graphfeed.io.input_file import InputFile

SCAN_BYTES = 16 << 20

#: Copies the rows at some ids into a tensor. It returns False if an id is out of range.
Gather = Callable[[Array, torch.Tensor], bool]


class FeatureStorage:
    """Rows of one feature, by id. Subclass it to attach features from wherever they live.

    Only `fetch` is required, and a subclass need not call `super().__init__()`. The contract is
    DGL's, so DGL's storages can be attached too.

    A storage that sets `plannable = True` and has a `shape` and a `dtype` takes part in
    `GraphDataLoader.plan`, which copies its rows into a cache and into packs. The plan reads
    scattered rows with `fetch`, whose ids are then sorted and distinct, and the whole table with
    `read_range`. A storage that can only stream its rows may define `scan()` instead, which yields
    `(first id, rows)` for consecutive pieces. Any object with `scan`, `shape` and `dtype` is
    planned, but only a subclass that is `plannable` is asked for its `version`.

    Attributes:
        shape: The number of rows, and then the shape of a row. It is optional without a plan.
            The loader checks ids against it before any call.
        dtype: The type of the rows' elements, as PyTorch or NumPy names it. Only a plan needs it.
        thread_safe: Whether the storage may be called from several threads at once. By default,
            calls to one storage are made one at a time.
        plannable: Whether a plan may serve copies of the rows, which must then stay the same for
            as long as the plan is used.
        version: A string or a number that changes whenever a row does. It is optional, and may be
            a property. With it, packs are kept in the plan's `directory`, and a later run reuses
            them if the class, the feature's name, `shape`, `dtype` and `version` are all the same.
            So it must also tell apart two tables that one class serves, as a path with a
            modification time does. It is read for each batch, and a change under a plan raises
            `FeatureError`. Without it, all of the plan's packs end with the process.

    Example:
        ```python
        class Squares(gf.FeatureStorage):
            shape, dtype = (10_000,), torch.int64
            plannable, version = True, "the squares of 0 to 9,999"

            def fetch(self, indices, device, pin_memory=False, **kwargs):
                return (indices**2).to(device)


        loader = gf.GraphDataLoader(gf.SampleStore("samples/train"))
        loader.attach_ndata("square", Squares(), on="inputs")
        assert loader.plan(memory="10MB").method == "memory"
        ```
    """

    thread_safe: bool = False
    plannable: bool = False
    # These have no default, which would hide a subclass's own attribute in a later base class or
    # behind `__getattr__`, and would become the default of a dataclass's field.
    shape: tuple[int, ...]
    dtype: torch.dtype
    version: str | float | None

    def fetch(
        self, indices: Ids, device: Device, pin_memory: bool = False, **kwargs: object
    ) -> Any:
        """Read the rows at some ids. The loader calls it on a background thread, once a batch.

        Args:
            indices: The ids. The loader passes an int64 tensor of one dimension, which may be
                empty or hold repeats.
            device: Where the rows are wanted. The loader moves rows that come back elsewhere.
            pin_memory: Whether rows in host memory are wanted in pinned memory.
            **kwargs: DGL's contract allows further arguments. The loader passes none.

        Returns:
            A row for each id, as a tensor or a NumPy array, or an object whose `wait()` or
                `result()` returns that. The storage must not write to those rows again.
        """
        raise NotImplementedError(f"{type(self).__name__} must define fetch()")

    def read_range(self, start: int, stop: int) -> Any:
        """Read consecutive rows. A plan scans a `plannable` storage in ranges that fit its memory.

        By default it calls `fetch`. Override it where a range costs less than its ids one by one,
        as it does in a file of compressed chunks or in a database.

        Args:
            start: The id of the first row.
            stop: The id after the last row. It is above `start`, and at most `shape[0]`.

        Returns:
            `stop - start` rows, in any form that `fetch` may return.
        """
        return self.fetch(torch.arange(start, stop), torch.device("cpu"), False)


class Extent(NamedTuple):
    """Rows that lie one after another in a file, exactly as `gather` would copy them."""

    file: DirectFile | InputFile
    offset: int
    rows: int
    shown: str
    verify: bool = False

    @property
    def remote(self) -> bool:
        return isinstance(self.file, InputFile)

    @property
    def unit(self) -> int:
        """Reads start and end on multiples of this."""
        return self.file.unit if isinstance(self.file, DirectFile) else 1


class Backend(FeatureStorage):
    """A storage as the loader and its plans use it: one of ours, or a user's in a `ForeignStorage`.

    The names below are not on `FeatureStorage`, where they could clash with a user's own.
    """

    #: Whether it reads this machine's memory, which is quick enough to need no thread of its own.
    in_memory = False
    #: Storages over one object of the user's have the same lock.
    lock: ForkSafeLock | None = None
    #: For rows that are numbered by an import: see `graph.fingerprints`.
    id_fingerprint: str | None = None
    #: For rows that come from `propagate`: the graphs whose every edge they have seen, and the
    #: columns that each path of edge types gave.
    propagated: tuple[Lineage, ...] = ()
    slices: Mapping[tuple[EdgeType, ...], slice] | None = None
    #: For one from `open_features`: its files, and the options that decide what rows they give.
    files: Sequence[InputFile] = ()
    recipe = ""
    #: The type of the elements as they are stored, before any cast to `dtype`.
    stored_dtype: torch.dtype

    def num_rows(self) -> int | None:
        return self.shape[0]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.stored_dtype.itemsize

    def undecoded(self) -> "Backend":
        """The storage of the form in which its rows are cached, packed and sent to a device."""
        return self

    def decode(self, rows: torch.Tensor, pin_memory: bool = False) -> torch.Tensor:
        """Its own rows, from those of `undecoded()`, on the device where those are."""
        return rows

    def lend(self) -> contextlib.AbstractContextManager[Array | None]:
        """Its rows as `fetch` gives them, if they lie in one dense array, for a kernel to read."""
        return contextlib.nullcontext()

    def maps(self) -> list[mmap.mmap]:
        """The mapped files that its rows lie in."""
        return []

    def scannable(self) -> bool:
        """Whether a plan may scan it and serve copies of its rows, and could gain by that."""
        return bool(self.extents())

    def scan(self, rows: int | None = None) -> Iterator[tuple[int, torch.Tensor]]:
        """All the rows in order, `rows` at a time, each piece with the id of its first row."""
        step = rows or max(1, SCAN_BYTES // max(1, self.row_bytes))
        for start in range(0, self.shape[0], step):
            yield start, self.read_range(start, min(start + step, self.shape[0]))

    def extents(self) -> list[Extent]:
        """Where the stored rows lie, if a plan can read them from files by range of bytes."""
        return []

    def current_version(self, ask_servers: bool) -> str | None:
        """It must stay the same under a plan. Where a storage knows better, it raises itself."""
        return None

    def identity(self, stored: torch.dtype) -> str | None:
        """What tells these rows, read as `stored`, from all others in any process; or None."""
        # A remote file has no stamp, so nothing tells it apart unless its server gives a version.
        files = [[f.path, *f.stat] if f.remote and f.stat.version else f.stamp for f in self.files]
        if not files or None in files:
            return None
        return hash_of([files, self.recipe, str(stored), self.shape[1:]])

    def rows_of(self, ids: Array) -> Array | None:
        """The stored rows that `ids` need, or None if it finds an id out of range."""
        return ids

    def by_id(self, gather: Gather) -> Gather:
        """A gather by id, from one by stored row."""
        return gather

    def fetch_with(
        self, gather: Gather, stored: torch.dtype, indices: Ids, device: Device, pin_memory: bool
    ) -> torch.Tensor:
        """`fetch`, from the rows of `stored` that `gather` copies.

        Only this turns stored rows into the user's, so a plan caches and packs them as stored.
        """
        given = as_ids(indices, "indices")
        ids, shape = given.reshape(-1), (given.size, *self.shape[1:])
        # Pinned memory must come from PyTorch, whose allocator knows about copies in flight.
        if pinned := pin_memory and torch.cuda.is_available():
            rows = torch.empty(shape, dtype=self.dtype, pin_memory=True)
        else:
            rows = empty_tensor(shape, self.dtype)
        read = rows if stored == self.dtype else empty_tensor(shape, stored)
        if not gather(ids, read):
            raise self.out_of_range(ids)
        if read is not rows:
            rows.copy_(read)
        if given.ndim != 1:
            rows = rows.view((*given.shape, *shape[1:]))
        return rows.to(device, non_blocking=pinned)

    def out_of_range(self, ids: Array) -> IdError:
        rows = self.shape[0]
        return IdError(f"the storage has {rows:,} rows, and no row {first_outside(ids, rows)}")


class RowStorage(Backend):
    """A storage of ours: it copies rows into a buffer that it is given, and is safe to share."""

    thread_safe = True
    #: For one from `open_features`: how messages show its URL, and the call that opens it again.
    opened: tuple[str, Callable[[], FeatureStorage]] | None = None
    #: Those of its `files` when it was opened. A copy must find the same.
    file_versions: Sequence[FileVersion] = ()

    def __init__(self, stored_dtype: torch.dtype, dtype: object) -> None:
        wanted = stored_dtype if dtype is None else torch_dtype(dtype)
        if wanted is None:
            raise FeatureError(f"dtype={dtype!r} is not a type that PyTorch has")
        self.stored_dtype, self.dtype = stored_dtype, wanted

    def gather(self, ids: Array, out: torch.Tensor) -> bool:
        """Copy rows into `out`, as `stored_dtype`. Return False if an id is out of range."""
        raise NotImplementedError

    def fetch(
        self, indices: Ids, device: Device = "cpu", pin_memory: bool = False, **kwargs: object
    ) -> torch.Tensor:
        return self.fetch_with(self.gather, self.stored_dtype, indices, device, pin_memory)

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        if not self.opened:
            return super().__reduce_ex__(protocol)
        return _open_copy, (*self.opened, self.file_versions)

    source_dtype = property(lambda self: self.stored_dtype)  # its name in release 04ea458

    def __setstate__(self, fields: dict[str, object]) -> None:
        # The pickles of release 04ea458 have the stored type under another name.
        vars(self).update({"stored_dtype": fields.get("source_dtype"), **fields})

    def __repr__(self) -> str:
        url = f"{self.opened[0]!r}, " if self.opened else ""
        return f"{type(self).__name__}({url}shape={self.shape}, dtype={self.dtype})"


def _open_copy(
    shown: str, reopen: Callable[[], RowStorage], versions: Sequence[FileVersion]
) -> RowStorage:
    storage = reopen()
    check_versions(shown, storage.files, storage.file_versions, versions)
    storage.file_versions = versions
    return storage


class LocalStorage(RowStorage):
    in_memory = True


def checked_fill(fill: object, dtype: DType) -> float:
    """`fill` as a Python number. It is refused unless `dtype` holds it, short of rounding."""
    element = torch_dtype(dtype)
    value = fill.item() if hasattr(fill, "item") and getattr(fill, "ndim", 0) == 0 else fill
    if not isinstance(value, int | float) or element is None:
        raise TypeError(f"fill must be one number, but is {fill!r}")
    try:
        held = torch.tensor(value, dtype=element).item()
    except (OverflowError, RuntimeError, ValueError):
        held = math.inf
    rounds = element.is_floating_point and math.isinf(abs(held)) == math.isinf(value)
    if held != value and not rounds:
        raise FeatureError(f"fill={fill!r} is not a value of the features' type, {element}")
    return value
