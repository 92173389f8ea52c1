"""Whatever `Topology.build` is given for one edge type, as a stream of checked chunks."""

import mmap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import xxhash

from graphfeed._util.aliases import Array, StorageOptions
from graphfeed.errors import GraphError
from graphfeed.features.memory import mapping_of
from graphfeed.graph.edges import checked_ends
from graphfeed.graph.names import EdgeType, of_type
from graphfeed.io.mapped_file import release_pages
from graphfeed.topology.checked_arrays import as_numbers
from graphfeed.topology.edge_dealing import Chunk
from graphfeed.topology.edge_files import Parts, are_paths, is_path

_FEWEST_ROWS, _MOST_ROWS = 1 << 12, 1 << 20


class _Stream(NamedTuple):
    """Some columns, which come together in pieces. There is at least one piece, if only empty."""

    pieces: Callable[[], Iterator[Sequence[Any]]]
    #: The number of rows, if it is known ahead.
    rows: int | None


class EdgeSource:
    """Files are opened at once, but nothing is taken from an iterable before `chunks`."""

    def __init__(
        self,
        etype: EdgeType,
        edges: Any,
        edata: Mapping[str, object],
        memory: int,
        options: StorageOptions | None,
    ) -> None:
        self._etype, self._what, self._options = etype, f"the edges{of_type(etype)}", options
        self._step = min(max(memory >> 9, _FEWEST_ROWS), _MOST_ROWS)
        self._files: list[Parts] = []
        #: By the name of the edata, the columns of the edges' own table that hold them.
        self._own: dict[str, str] = {}
        self._edges = self._open(edges, edata)
        self._from_files = bool(self._files)
        self._others = {
            name: self._column(name, given, f"the edata {name!r}{of_type(etype)}")
            for name, given in edata.items()
            if name not in self._own
        }
        self._held = [name for name in self._others if not are_paths(edata[name])]
        #: The number of edges, if it is known ahead.
        self.count = self._edges.rows
        for name, column in self._others.items():
            if None not in (self.count, column.rows) and column.rows != self.count:
                raise self._miscounted(name, self.count, column.rows)

    def identity(self) -> object:
        """What tells this input from any other. None unless the edges are in files."""
        files = [parts.identity() for parts in self._files]
        if not self._from_files or None in files:
            return None
        hashes = {}
        for name in self._held:
            hasher = xxhash.xxh3_128()
            for (values,) in self._others[name].pieces():
                hasher.update(values.dtype.str.encode())
                hasher.update(np.ascontiguousarray(values).view(np.uint8).data)
            hashes[name] = hasher.hexdigest()
        return [self._etype, files, self._own, list(self._others), hashes]

    def dtypes(self) -> dict[str, np.dtype[np.generic]]:
        """Those of the edge data."""
        firsts = {name: next(column.pieces())[0] for name, column in self._others.items()}
        if self._own:
            firsts |= zip(self._own, next(self._edges.pieces())[2:], strict=True)
        return {name: self._numbers(name, values[:0]).dtype for name, values in firsts.items()}

    def chunks(self) -> Iterator[Chunk]:
        others = {name: _Cutter(column.pieces()) for name, column in self._others.items()}
        count = 0
        for piece in self._edges.pieces():
            src, dst = checked_ends(piece[:2], self._what, GraphError, "E")
            edata = dict(zip(self._own, piece[2:], strict=True))
            edata |= {name: column.take(len(src)) for name, column in others.items()}
            count += len(src)
            for name in others:
                if len(edata[name]) < len(src):
                    raise self._miscounted(name, f"at least {count:,}", others[name].taken)
            yield src, dst, {name: self._numbers(name, values) for name, values in edata.items()}
            del piece, src, dst  # an iterable's chunk may go before the next is made
        for name, column in others.items():
            if len(column.take(1)):
                raise self._miscounted(name, count, self._others[name].rows or "more")
        for parts in self._files:
            parts.check_unchanged()

    def _numbers(self, name: str, values: Array) -> Array:
        return as_numbers(values, f"the edata {name!r}{of_type(self._etype)}")

    def _miscounted(self, name: str, wanted: object, found: object) -> GraphError:
        wanted, found = (f"{n:,}" if isinstance(n, int) else n for n in (wanted, found))
        what = f"the edata {name!r}{of_type(self._etype)}"
        return GraphError(f"{what} must be {wanted} numbers, one for each edge, but are {found}")

    def _open(self, edges: Any, edata: Mapping[str, object]) -> _Stream:
        if are_paths(edges):
            return self._in_files(edges, edata)
        if _is_one_list(edges):
            src, dst = self._ends(edges)
            return _Stream(partial(_slices, (src, dst), self._step), len(src))
        if not isinstance(edges, Iterable):
            raise TypeError(
                f"{self._what} must be files, arrays or an iterable of (src, dst), "
                f"but are a {type(edges).__name__}"
            )

        def pieces() -> Iterator[Sequence[Any]]:
            yield [np.empty(0, np.int64)] * 2
            for chunk in edges:
                yield from _slices(self._ends(chunk, "each chunk of "), self._step)
                del chunk

        return _Stream(pieces, None)

    def _ends(self, pair: Any, prefix: str = "") -> tuple[Any, Any]:
        """Two vectors of one length. Their ids are converted later, a slice at a time."""
        if hasattr(pair, "__len__") and not isinstance(pair, str | Mapping) and len(pair) == 2:
            src, dst = _array(pair[0]), _array(pair[1])
            if src.ndim == dst.ndim == 1 and len(src) == len(dst):
                return src, dst
            pair = src, dst
        return checked_ends(pair, prefix + self._what, GraphError, "E")

    def _in_files(self, urls: Any, edata: Mapping[str, object]) -> _Stream:
        parts = self._parts(urls)
        if parts.is_table:
            self._own = {n: c for n, c in edata.items() if isinstance(c, str) and c in parts.names}
            names = [*parts.ends([*self._own.values(), *edata]), *self._own.values()]
            return _Stream(partial(parts.table_pieces, names), parts.count(2))
        if is_path(urls) or len(urls) != 2 or not parts.are_vectors:
            return _Stream(partial(parts.array_pieces, 2, self._step), parts.count(2))
        src, dst = map(self._parts, urls)
        if (count := src.count(1)) != (other := dst.count(1)):
            raise GraphError(f"{self._what} have {count:,} sources but {other:,} destinations")

        def pieces() -> Iterator[Sequence[Array]]:
            destinations = _Cutter(dst.array_pieces(1, self._step))
            for (sources,) in src.array_pieces(1, self._step):
                yield sources, destinations.take(len(sources))

        return _Stream(pieces, count)

    def _column(self, name: str, given: Any, what: str) -> _Stream:
        if are_paths(given):
            try:
                parts = self._parts(given)
            except FileNotFoundError:
                if not (self._files and self._files[0].is_table and isinstance(given, str)):
                    raise
                raise GraphError(
                    f"{what} are to come from {given!r}, which is neither a file nor a column of "
                    f"{self._files[0].path!r}"
                ) from None
            if parts.is_table:
                return _Stream(partial(parts.table_pieces, [parts.column(name)]), parts.count(1))
            return _Stream(partial(parts.array_pieces, 1, self._step), parts.count(1))
        values = _array(given)
        if not values.ndim or tuple(values.shape[1:]) not in ((), (1,)):
            shape = tuple(values.shape)
            raise GraphError(f"{what} must be a number for each edge, but have shape {shape}")

        def pieces() -> Iterator[Sequence[Array]]:
            for (piece,) in _slices([values], self._step):
                yield [as_numbers(piece, what).reshape(-1)]

        if values.dtype == object:  # dates, whose type an empty slice would not tell
            values = as_numbers(values, what)
        return _Stream(pieces, len(values))

    def _parts(self, urls: Any) -> Parts:
        self._files.append(Parts(urls, self._options))
        return self._files[-1]


def _is_one_list(edges: object) -> bool:
    """Whether it is `(src, dst)` or an array, as opposed to chunks, of which there may be two."""
    if isinstance(edges, np.ndarray | torch.Tensor):
        return True
    if not isinstance(edges, list | tuple) or len(edges) != 2:
        return False
    first = edges[0]
    if isinstance(first, list | tuple):
        return not first or np.ndim(first[0]) == 0
    return np.ndim(first) < 2


def _array(given: object) -> Array | torch.Tensor:
    return given if isinstance(given, torch.Tensor) else np.asarray(given)


def _slices(arrays: Sequence[Any], step: int) -> Iterator[Sequence[Any]]:
    """The pages of mapped arrays are let go on the way, since they count as the process's."""
    maps = [each for each in map(_shared_mapping, arrays) if each is not None]
    for start in range(0, max(1, len(arrays[0])), step):
        yield [array[start : start + step] for array in arrays]
        for each in maps:
            release_pages(each)


def _shared_mapping(array: object) -> mmap.mmap | None:
    """A private, writable map would lose its changes with its pages."""
    if (mapping := mapping_of(array)) is None:
        return None
    while isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
        array = array.base
    shared = getattr(array, "mode", "c") in ("r+", "w+")
    return mapping if shared or memoryview(mapping).readonly else None


class _Cutter:
    """One column's pieces, cut again to the lengths of the edges' pieces."""

    def __init__(self, pieces: Iterator[Sequence[Array]]) -> None:
        self._pieces = pieces
        self._rest: Array = next(pieces)[0]
        self.taken = 0

    def take(self, count: int) -> Array:
        """Fewer, only at the column's end."""
        held = [self._rest]
        while sum(map(len, held)) < count and (piece := next(self._pieces, None)) is not None:
            held = [each for each in held if len(each)] + [piece[0]]
        values = held[0] if len(held) == 1 else np.concatenate(held)
        values, self._rest = values[:count], values[count:]
        self.taken += len(values)
        return values
