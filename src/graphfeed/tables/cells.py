"""From the columns of an Arrow record batch to rows of numbers."""

import functools
import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed.errors import FeatureError
from graphfeed.io.spool import Spool

#: Makes the error for a row of a batch, from the words that follow the row's name.
RowError = Callable[[int, str], Exception]
_VIEWS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}


def is_list(kind: pa.DataType) -> bool:
    return type(kind) in (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or kind == pa.bool_())


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type of its values, for a type that is only another way to store those."""
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return plain_type(kind.value_type)
    if pa.types.is_nested(kind):
        return pa.large_list(kind.value_type) if "ListView" in type(kind).__name__ else kind
    return _VIEWS.get(str(kind), kind)


def plain(cells: pa.Array) -> pa.Array:
    """The same values in their `plain_type`, which all of Arrow's functions take."""
    if (kind := plain_type(cells.type)) == cells.type:
        return cells
    if isinstance(cells, pa.ChunkedArray):
        return pa.chunked_array(map(plain, cells.chunks), kind)
    if isinstance(cells, pa.ExtensionArray):
        return plain(cells.storage)
    if isinstance(cells, pa.DictionaryArray):
        return plain(cells.dictionary).take(cells.indices)
    if isinstance(cells, pa.RunEndEncodedArray):
        rows = cells.offset + np.arange(len(cells))
        return plain(cells.values).take(np.searchsorted(cells.run_ends, rows, "right"))
    if not is_list(kind):
        return cells.cast(kind)
    nulls = cells.is_null()
    offsets = np.concatenate([[0], np.cumsum(np.where(nulls, 0, cells.sizes), dtype=np.int64)])
    return pa.LargeListArray.from_arrays(offsets, cells.flatten(), mask=nulls)


def type_text(kind: pa.DataType) -> str:
    """For a message. A nested type is quoted, since it holds the user's names for its fields."""
    return repr(str(kind)) if pa.types.is_nested(kind) else str(kind)


@functools.cache
def _numpy_type(kind: pa.DataType) -> np.dtype:
    return np.asarray(pa.array([], kind)).dtype


class NumberColumn:
    """A column of numbers, or of lists of them.

    It learns its rows' shape from the first that is not null, and holds the rest to that.
    """

    def __init__(self, name: str, stored: pa.DataType, path: str) -> None:
        self.name, self._widths, kind = name, list[int | None](), plain_type(stored)
        while is_list(kind):
            self._widths.append(getattr(kind, "list_size", None))
            kind = plain_type(kind.value_type)
        kind = pa.float64() if pa.types.is_decimal(kind) else kind
        if not is_number(kind):
            hint = " Turn a Spark vector into a list with vector_to_array."
            raise FeatureError(
                f"the column {name!r} of {path!r} holds {type_text(stored)}, but features must be "
                "numbers. Name the features with columns=, and the ids with id_column=."
                + hint
                * pa.types.is_struct(kind)
            )
        self.dtype = _numpy_type(kind)
        self._tensor_shape = tuple(getattr(stored, "shape", ()))
        if getattr(stored, "permutation", None) not in (None, [*range(len(self._tensor_shape))]):
            raise FeatureError(f"the column {name!r} of {path!r} holds permuted tensors")

    @property
    def known(self) -> bool:
        return None not in self._widths

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self._tensor_shape or tuple(width or 0 for width in self._widths)

    def learn(self, cells: pa.Array) -> None:
        for depth in range(0 if self.known else len(self._widths)):
            cells = plain(cells).drop_null()
            if self._widths[depth] is None and len(cells):
                self._widths[depth] = len(cells[0])
            cells = cells.flatten()

    def rows(self, cells: pa.Array, dtype: np.dtype, fill: float | None, error: RowError) -> Array:
        cells, count, column = plain(cells), len(cells), f"the column {self.name!r}"
        # The place of each of `cells` among all that there would be, if none above were null.
        places, per_row = None, 1
        for width in [*(width or 0 for width in self._widths), None]:
            if cells.null_count:
                places = np.arange(len(cells)) if places is None else places
                valid = cells.is_valid().to_numpy(zero_copy_only=False)
                if fill is None:
                    raise error(
                        int(places[valid.argmin()]) // per_row,
                        f"has a null in {column}. Pass fill= to put a value in its place.",
                    )
                cells, places = cells.drop_null(), places[valid]
            if width is None:
                break
            lengths = pc.list_value_length(cells).to_numpy()
            if (lengths != width).any():
                at = int((lengths != width).argmax())
                raise error(
                    (at if places is None else int(places[at])) // per_row,
                    f"has a list of {lengths[at]:,} in {column}, but the first has {width:,}",
                )
            cells, per_row = plain(cells.flatten()), per_row * width
            if places is not None:
                places = (places[:, None] * width + np.arange(width)).reshape(-1)
        values: Array = cells.to_numpy(zero_copy_only=False).astype(dtype, copy=False)
        if places is not None:
            values, present = np.full(count * per_row, fill, dtype), values
            values[places] = present
        return values.reshape(count, per_row)


class Matrix:
    """Columns side by side, collected batch by batch. It may be far larger than memory."""

    def __init__(self, columns: list[NumberColumn], dtype: np.dtype, fill: float | None) -> None:
        self.columns, self._dtype, self._fill = columns, dtype, fill
        self._spool, self.count = Spool(), 0
        #: Nulls cannot be filled until each column has shown the length of its lists.
        self._waiting: list[tuple[list[pa.Array], RowError]] = []

    def add(self, batch: list[pa.Array], error: RowError) -> None:
        for column, cells in zip(self.columns, batch, strict=True):
            column.learn(cells)
        self._waiting.append((batch, error))
        self.count += len(batch[0])
        if all(column.known for column in self.columns):
            self._write()

    def _write(self) -> None:
        while self._waiting:
            batch, error = self._waiting.pop(0)
            pairs = zip(self.columns, batch, strict=True)
            pieces = [column.rows(cells, self._dtype, self._fill, error) for column, cells in pairs]
            self._spool.add(np.concatenate(pieces, axis=1).reshape(-1))

    def finish(self) -> Array:
        """A single column keeps the shape of its rows, and several are flattened."""
        self._write()
        shapes = [column.row_shape for column in self.columns]
        shape = shapes[0] if len(shapes) == 1 else (sum(map(math.prod, shapes)),)
        return self._spool.finish().view(self._dtype).reshape(self.count, *shape)
