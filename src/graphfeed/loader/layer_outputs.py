"""Checks what one layer of `layerwise` returns, batch after batch, and keeps the rows."""

import contextlib
from collections.abc import Mapping

import torch

from graphfeed._util.aliases import Sample
from graphfeed._util.dtypes import DTYPE_NAMES
from graphfeed._util.messages import listing
from graphfeed.errors import FeatureError
from graphfeed.features.row_file import About
from graphfeed.features.row_writer import Destination, RowWriter, writing_rows
from graphfeed.features.storage import Backend
from graphfeed.graph.names import AnyType, of_type

#: NumPy lacks these types, and float32 holds all their values.
_WIDENED = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


class LayerOutputs:
    """`name` is the layer's in messages. With `typed`, it must return dicts by node type."""

    def __init__(
        self,
        name: str,
        counts: Mapping[str, int],
        typed: bool,
        places: Mapping[AnyType, Destination | None],
    ) -> None:
        self._name, self._counts, self._typed, self._places = name, counts, typed, places
        self._writers: dict[str, RowWriter] = {}
        #: The type and the shape of each node type's rows, or None if it has none.
        self._forms: dict[str, tuple[torch.dtype, tuple[int, ...]] | None] = {}
        self._drafts = contextlib.ExitStack()

    def add(self, result: Sample, wanted: Mapping[str, int], sizes: Mapping[str, int]) -> None:
        """Keep the first `wanted` rows of each type. There must be so many, or as in `sizes`."""
        by_type = self._by_type(result)
        for ntype, count in wanted.items():
            rows = by_type.get(ntype)
            if not count and (self._counts[ntype] or rows is None):
                continue
            form = None if rows is None else (rows.dtype, tuple(rows.shape[1:]))
            if (first := self._forms.setdefault(ntype, form)) != form:
                shown = [
                    f"rows of {f[0]} and shape {f[1]}" if f else "nothing" for f in (first, form)
                ]
                raise FeatureError(
                    f"{self._name} returned {shown[0]} for one batch of nodes{of_type(ntype)}, and "
                    f"{shown[1]} for another. It must treat all alike, even a block without edges."
                )
            if rows is None:
                continue
            if len(rows) not in (count, sizes.get(ntype)):
                other = f" among {sizes[ntype]:,} nodes" if sizes else ""
                raise FeatureError(
                    f"{self._name} returned {len(rows):,} rows for {count:,} destinations"
                    f"{of_type(ntype)}{other}. The destinations are the first of the sources."
                    + " For PyG's layers, pass format='pyg'."
                    * (not sizes)
                )
            self._write(ntype, rows[:count])

    def _by_type(self, result: Sample) -> dict[str, torch.Tensor]:
        if not self._typed:
            result = dict.fromkeys(self._counts, result)
        elif not isinstance(result, Mapping):
            raise TypeError(
                f"{self._name} must return a dict by node type, since the features are one, but "
                f"returned {type(result).__name__}"
            )
        if unknown := [name for name in result if name not in self._counts]:
            raise FeatureError(
                f"{self._name} returned rows for {listing(unknown)}, but the graph's node types "
                f"are {listing(self._counts)}"
            )
        # PyG's `to_hetero` gives None for a type that no edge ends at.
        given = {t: rows for t, rows in result.items() if rows is not None or not self._typed}
        for ntype, rows in given.items():
            dense = isinstance(rows, torch.Tensor) and rows.layout == torch.strided
            if not dense or not rows.ndim or rows.dtype not in DTYPE_NAMES:
                raise TypeError(
                    f"{self._name} must return a dense tensor with a row for each destination"
                    f"{of_type(ntype)}, but returned {rows!r:.60}"
                )
        return given

    def _write(self, ntype: str, rows: torch.Tensor) -> None:
        array = (rows.float() if DTYPE_NAMES[rows.dtype] in _WIDENED else rows).numpy(force=True)
        if ntype not in self._writers:
            if ntype not in self._places:
                raise FeatureError(f"out has no file for {ntype!r}, which {self._name} returns")
            shape = self._counts[ntype], *array.shape[1:]
            writing = writing_rows(shape, array.dtype, self._places[ntype])
            self._writers[ntype] = self._drafts.enter_context(writing)
        self._writers[ntype].add(array)

    def finish(self, abouts: Mapping[str, About]) -> dict[str, Backend]:
        if not self._writers:
            raise FeatureError(f"{self._name} returned no rows for any node type")
        storages: dict[str, Backend] = {}
        for ntype, form in self._forms.items():
            if form is not None:
                storages[ntype] = self._writers[ntype].finish(abouts[ntype])
                if self._places[ntype] is None:
                    storages[ntype].dtype = form[0]  # the next layer gets what this one gave
        return storages

    def close(self) -> None:
        """It removes any file that was not finished."""
        self._drafts.close()
