"""`quantize`: one pass to choose each column's levels, and one to encode."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import torch

from graphfeed._runtime.parallel import on_threads, thread_count
from graphfeed._runtime.progress_bar import Advance, progress_bar
from graphfeed._util.aliases import Array, DType, StorageOptions
from graphfeed._util.arguments import one_of, whole_number
from graphfeed._util.dtypes import DTYPE_NAMES
from graphfeed.errors import FeatureError
from graphfeed.features.codes import decode_rows, encode_rows, level_table, nonzero_extremes
from graphfeed.features.levels import Levels, fit
from graphfeed.features.opening import is_by_type
from graphfeed.features.quantized import Coding, decoded_type
from graphfeed.features.row_file import About
from graphfeed.features.row_writer import Destination, Out, destination, destinations, writing_rows
from graphfeed.features.storage import RowStorage
from graphfeed.features.whole_rows import WholeRows
from graphfeed.graph.names import NTYPE, of_type

_T = TypeVar("_T")
_PIECE_BYTES = 4 << 20
_UNMAP_PIECES = 64
#: The levels are fitted to evenly spaced rows: so many values, or at least so many rows.
_SAMPLE_VALUES, _SAMPLE_ROWS = 1 << 22, 512


def quantize(
    features: object,
    out: Out = None,
    *,
    bits: int = 8,
    dtype: DType = torch.float32,
    storage_options: StorageOptions | None = None,
    progress: bool | None = None,
) -> Any:
    """Keep each value as a code of 8 or 4 bits, which is decoded only when its row is delivered.

    Rows stay codes in the file, on the network, in a plan's cache and packs, and on their way to a
    GPU. Zero stays zero. Each column has its own levels, which lie closest where most of its values
    are. The features are read twice, in pieces, and may be larger than memory.

    Args:
        features: A tensor, an array or a storage; or a dict of those by type.
        out: The file to write, local or remote, which `open_features` opens again. For a dict it
            is a folder, which gets a file `TYPE.gf` for each type, or a dict of files. Only a file
            that graphfeed wrote is replaced. Without it, the codes stay in memory if they fit.
        bits: 8 or 4.
        dtype: The floating type of the decoded rows.
        storage_options: Arguments for the client of a remote `out`.
        progress: Whether to show a progress bar. By default, only in a terminal or a notebook.

    Returns:
        A storage, or a dict of them by type. Its `error` is a tensor with the most that a value of
            each column differs from its original. That is at most twice the column's range over
            `2**bits - 2`, unless `dtype` itself is too coarse to hold the originals.

    Raises:
        FeatureError: A value is NaN or infinite, or too large for `dtype`.
        StoreExistsError: `out` is the input, or a file that graphfeed did not write.

    Example:
        ```python
        x = gf.quantize(features, "feat.gf", bits=8)
        rows = gf.open_features("feat.gf").fetch([3, 5])
        assert ((rows - torch.from_numpy(features[[3, 5]])).abs() <= x.error).all()
        ```
    """
    one_of(whole_number(bits, "bits"), "bits", (8, 4))
    wanted, typed = decoded_type(dtype), is_by_type(features)
    given = features.items() if is_by_type(features) else [(NTYPE, features)]
    sources = {t: WholeRows(each, f"the features{of_type(t)}") for t, each in given}
    inputs = [source.storage for source in sources.values()]
    if typed:
        places = destinations(out, sources, storage_options, inputs)
    else:
        places = {NTYPE: destination(out, storage_options, inputs)}
    with progress_bar("Quantising", 2 * sum(s.rows for s in sources.values()), progress) as advance:
        # All types are checked before any file is replaced.
        levels = {t: _choose_levels(s, int(bits), wanted, advance) for t, s in sources.items()}
        made = {t: _encode(s, levels[t], wanted, places[t], advance) for t, s in sources.items()}
    return made if typed else made[NTYPE]


def _encode(
    source: WholeRows, levels: Levels, dtype: torch.dtype, out: Destination | None, advance: Advance
) -> RowStorage:
    def encode(start: int, rows: Array) -> tuple[Array, Array]:
        codes, error = encode_rows(rows, levels)
        if dtype.itemsize < levels.numbers.itemsize:  # what counts is the error after the cast
            decoded = np.empty(rows.shape, levels.numbers.dtype)
            decode_rows(codes, np.arange(len(codes)), levels, decoded)
            error = abs(torch.from_numpy(decoded).to(dtype).double().numpy() - rows).max(0)
        return codes, error

    missed, known = np.zeros(source.width), source.storage
    with writing_rows((source.rows, levels.row_bytes), np.uint8, out, coded=True) as writer:
        for codes, error in _pieces(source, encode, advance):
            writer.add(codes)
            missed = np.maximum(missed, error)
        coding = Coding(levels, missed, source.row, DTYPE_NAMES[dtype])
        return writer.finish(About(known.propagated, known.slices, known.id_fingerprint, coding))


def _choose_levels(source: WholeRows, bits: int, dtype: torch.dtype, advance: Advance) -> Levels:
    if not source.width:
        raise FeatureError(f"{source.what} have no columns: a row's shape is {source.row}")
    stride = -(-source.rows // max(_SAMPLE_ROWS, _SAMPLE_VALUES // source.width)) or 1

    def survey(start: int, rows: Array) -> tuple[Array, Array, Array]:
        if (extremes := nonzero_extremes(rows)) is None:
            row, column = np.argwhere(~np.isfinite(rows))[0]
            raise FeatureError(
                f"{source.what} have {rows[row, column]} in row {start + row:,}, column "
                f"{column:,}, but only finite values can be quantised"
            )
        return *extremes, rows[-start % stride :: stride].copy()

    least, most = np.full(source.width, np.inf), np.full(source.width, -np.inf)
    sample = [np.empty((0, source.width), source.dtype)]
    for low, high, rows in _pieces(source, survey, advance):
        least, most = np.minimum(least, low), np.maximum(most, high)
        sample.append(rows)
    least, most = (np.where(least <= most, each, 0) for each in (least, most))
    with np.errstate(over="ignore", invalid="ignore"):
        levels = fit(least, most, np.concatenate(sample), bits, dtype)
    if not (held := torch.from_numpy(level_table(levels)).to(dtype).isfinite().all(0)).all():
        column = int(held.int().argmin())
        raise FeatureError(
            f"column {column:,} of {source.what} runs from {least[column]:g} to {most[column]:g}, "
            f"which is too far for {dtype}. Scale it, or pass a wider dtype=."
        )
    return levels


def _pieces(source: WholeRows, work: Callable[[int, Array], _T], advance: Advance) -> Iterator[_T]:
    """`work(first row, rows)` for each piece in order, on all cores."""
    step = max(1, _PIECE_BYTES // (source.width * source.dtype.itemsize))
    starts, threads = range(0, source.rows, step), thread_count()

    def read(start: int) -> _T:
        return work(start, source.read(start, min(source.rows, start + step)))

    results = on_threads(read, starts, min(threads, len(starts)), 2 * threads)
    for number, (start, result) in enumerate(zip(starts, results, strict=True), 1):
        yield result
        advance(min(step, source.rows - start))
        if not number % _UNMAP_PIECES:
            source.unmap()
