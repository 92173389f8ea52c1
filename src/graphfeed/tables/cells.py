"""From the columns of an Arrow record batch to rows of numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed.errors import FeatureError


def is_list(kind: Any) -> bool:
    return bool(
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def plain_type(kind: Any) -> Any:
    if isinstance(kind, pa.BaseExtensionType):
        return kind.storage_type
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def number_type(field: Any, path: str) -> np.dtype[Any]:
    kind = plain_type(field.type)
    while is_list(kind):
        kind = kind.value_type
    if pa.types.is_decimal(kind):
        return np.dtype(np.float64)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        dtype: np.dtype[Any] = pa.array([], kind).to_numpy(zero_copy_only=False).dtype
        return dtype
    hint = " Turn a Spark vector into a list with vector_to_array." * pa.types.is_struct(kind)
    raise FeatureError(
        f"the column {field.name!r} of {path!r} holds {field.type}, but features must be numbers. "
        f"Name the features with columns=, and the ids with id_column=.{hint}"
    )


class Column:
    """It learns its rows' shape from the first that is not null, and holds the rest to that."""

    def __init__(self, field: Any, path: str) -> None:
        self.name, self.dtype = field.name, number_type(field, path)
        self._tensor_shape = tuple(getattr(field.type, "shape", ()))
        if getattr(field.type, "permutation", None) not in (
            None,
            [*range(len(self._tensor_shape))],
        ):
            raise FeatureError(f"the column {self.name!r} of {path!r} holds permuted tensors")
        self._widths: list[int | None] = []
        kind = plain_type(field.type)
        while is_list(kind):
            self._widths.append(getattr(kind, "list_size", None))
            kind = kind.value_type

    @property
    def known(self) -> bool:
        return None not in self._widths

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self._tensor_shape or tuple(width or 0 for width in self._widths)

    def learn(self, cells: Any) -> None:
        cells = _plain(cells)
        for depth in range(len(self._widths)):
            cells = cells.drop_null()
            if self._widths[depth] is None and len(cells):
                self._widths[depth] = len(cells[0])
            cells = cells.flatten()

    def rows(self, cells: Any, dtype: Any, fill: Any, name_of: Callable[[int], str]) -> Array:
        """`name_of(i)` is how a message names row `i`."""
        cells, count = _plain(cells), len(cells)
        # The place of each of `cells` among all that there would be, if none above were null.
        places, per_row = None, 1
        for width in [*(width or 0 for width in self._widths), None]:
            if cells.null_count:
                places = np.arange(len(cells)) if places is None else places
                valid = cells.is_valid().to_numpy(zero_copy_only=False)
                if fill is None:
                    raise FeatureError(
                        f"{name_of(int(places[valid.argmin()]) // per_row)} has a null in the "
                        f"column {self.name!r}. Pass fill= to put a value in its place."
                    )
                cells, places = cells.drop_null(), places[valid]
            if width is None:
                break
            lengths = pc.list_value_length(cells).to_numpy()
            if (lengths != width).any():
                at = int((lengths != width).argmax())
                raise FeatureError(
                    f"{name_of((at if places is None else int(places[at])) // per_row)} has a list "
                    f"of {lengths[at]:,} in the column {self.name!r}, but the first has {width:,}"
                )
            cells, per_row = cells.flatten(), per_row * width
            if places is not None:
                places = (places[:, None] * width + np.arange(width)).reshape(-1)
        values: Array = cells.to_numpy(zero_copy_only=False).astype(dtype, copy=False)
        if places is not None:
            values, present = np.full(count * per_row, fill, dtype), values
            values[places] = present
        return values.reshape(count, per_row)


def _plain(cells: Any) -> Any:
    if isinstance(cells, pa.ExtensionArray):
        return cells.storage
    return cells.dictionary_decode() if isinstance(cells, pa.DictionaryArray) else cells
