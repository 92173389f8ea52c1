"""A record's table of arrays: every tensor and edge list of one sample."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from graphfeed._runtime.pool import copy_array, empty_array, empty_tensor
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import DTYPE_NAMES, DTYPES, tensor_bytes
from graphfeed.errors import SampleError
from graphfeed.graph.edges import Edges
from graphfeed.graph.ids import check_range
from graphfeed.io.malformed import bounded, expect
from graphfeed.store import codings, limits
from graphfeed.store.codings import Coded, Coding, Payload

#: One row of the table, as JSON.
_Entry = list[Any]
_INDEX_TYPES = ("int32", "int64")
# The types that are coded, with the integers that their bytes are read as.
_CODED = {"bool": "uint8"} | {
    name: name for name in (*_INDEX_TYPES, "int8", "int16", "uint8", "uint16", "uint32")
}
_RANGES = {name: (int(np.iinfo(t).min), int(np.iinfo(t).max)) for name, t in _CODED.items()}


class ArrayWriter:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._data: dict[int, list[Array]] = {}
        self._tensors: dict[int, torch.Tensor] = {}
        self._seen: dict[Any, int] = {}
        self._decoded = 0

    def add(self, tensor: torch.Tensor) -> int:
        """The tensor's number in the table. One that occurs twice is stored and read back once."""
        if tensor.layout != torch.strided or tensor.is_nested or tensor.dtype not in DTYPE_NAMES:
            raise SampleError(f"a {tensor.layout} tensor of {tensor.dtype} cannot be stored")
        if tensor.ndim > limits.DIMENSIONS:
            raise SampleError(f"a tensor may have at most {limits.DIMENSIONS} dimensions")
        view = (tensor.shape, tensor.stride(), tensor.dtype, tensor.is_conj(), tensor.is_neg())
        identity = (tensor.device, tensor.data_ptr(), view)
        if identity not in self._seen:
            self._count(_decoded_size(tensor.shape, tensor.dtype))
            self._seen[identity] = len(self._entries)
            self._tensors[len(self._entries)] = tensor
            self._entries.append([DTYPE_NAMES[tensor.dtype], list(tensor.shape)])
        return self._seen[identity]

    def add_edges(self, edges: Edges, num_src: int, num_dst: int) -> int:
        self._count(_edges_size(edges.index.shape[1], num_dst))
        src, dst = edges.index.numpy(force=True)
        check_range(src, num_src, "the sources of a graph's edges")
        check_range(dst, num_dst, "the destinations of a graph's edges")
        first = codings.encode(src)
        second = codings.encode_runs(dst, num_dst) or codings.encode(dst)
        assert first is not None and second is not None  # node counts are limited  # noqa: PT018
        self._data[len(self._entries)] = first.data + second.data
        dtype = "int32" if src.dtype == np.int32 else "int64"
        entry = ["edges", dtype, len(src), num_src, num_dst, first.coding, second.coding]
        self._entries.append(entry)
        return len(self._entries) - 1

    def finish(self) -> tuple[list[_Entry], list[Array]]:
        """The table, and the pieces of the payload."""
        whole: dict[Any, list[tuple[int, Array]]] = {}
        # Longest first: each layer's node ids start with those of the next, which cost nothing.
        for number, tensor in sorted(self._tensors.items(), key=lambda item: -item[1].numel()):
            name, data = DTYPE_NAMES[tensor.dtype], tensor_bytes(tensor)
            coded = None
            if name in _CODED and len(data):
                values = data.view(_CODED[name])
                longer = whole.setdefault((name, values[:4].tobytes()), [])
                coded = _as_prefix(values, longer)
                if coded is None:
                    longer.append((number, values))
                    coded = codings.encode(values)
            coding, self._data[number] = coded or Coded(["raw"], [data])
            self._entries[number].append(coding)
        pieces = [piece for _, data in sorted(self._data.items()) for piece in data]
        return self._entries, pieces

    def _count(self, size: int) -> None:
        self._decoded += size
        if self._decoded > limits.DECODED_BYTES:
            raise SampleError(f"a sample's arrays may take at most {limits.DECODED_BYTES:,} bytes")


def _as_prefix(values: Array, longer: list[tuple[int, Array]]) -> Coded | None:
    for number, other in longer[:8]:  # a bounded search keeps many similar arrays linear
        if np.array_equal(values, other[: len(values)]):
            return Coded(["prefix", number], [])
    return None


def _decoded_size(shape: Sequence[int], dtype: torch.dtype) -> int:
    # Sizes of 0 count as 1, so that the other sizes of an empty array are limited too.
    return int(math.prod(max(1, size) for size in shape) * dtype.itemsize)


def _edges_size(count: int, num_dst: int) -> int:
    return 16 * (count + min(num_dst, 8 * count))


class StoredEdges(NamedTuple):
    edges: Edges
    counts: tuple[int, int]


def read_arrays(entries: list[_Entry], payload: Payload) -> list[torch.Tensor | StoredEdges]:
    """Tensors and `StoredEdges`, in the table's order."""
    total = sum(map(_checked_size, entries))
    bounded(total, 0, limits.DECODED_BYTES, "the size of the sample's arrays")
    arrays: list[Any] = []
    for entry in entries:
        if entry[0] == "edges":
            arrays.append(_read_edges(payload, *entry[1:]))
        else:
            arrays.append(None if entry[2][0] == "prefix" else _read_tensor(payload, *entry))
    expect(payload.left == 0, "the payload is longer than its arrays")
    whole = list(arrays)
    for number, entry in enumerate(entries):
        if whole[number] is None:
            name, shape, (_, other) = entry
            longer = whole[bounded(other, 0, len(whole) - 1, "an array's number")]
            expect(isinstance(longer, torch.Tensor), "a prefix is not of a whole array")
            values = longer.numpy().reshape(-1)[: math.prod(shape)]
            expect(values.dtype.name == name, "a prefix is of an array of another type")
            # A copy: a view would tie together two tensors that were apart when written.
            arrays[number] = torch.from_numpy(copy_array(values.reshape(shape)))
    return arrays


def _checked_size(entry: _Entry) -> int:
    if entry[0] == "edges":
        _, name, count, num_src, num_dst, _, _ = entry
        expect(name in _INDEX_TYPES, "edges are not of int32 or int64")
        most = min(limits.NODES, _RANGES[name][1])
        bounded(num_src, 0, most, "a node count")
        bounded(count, 0, most, "an edge count")
        return _edges_size(count, bounded(num_dst, 0, most, "a node count"))
    name, shape, _ = entry
    bounded(len(shape), 0, limits.DIMENSIONS, "the number of dimensions")
    for size in shape:
        bounded(size, 0, limits.DECODED_BYTES, "an array's size")
    return _decoded_size(shape, DTYPES[name])


def _read_tensor(payload: Payload, name: str, shape: list[int], coding: Coding) -> torch.Tensor:
    count = math.prod(shape)
    if coding == ["raw"]:
        data = payload.take(count * DTYPES[name].itemsize)
        tensor = empty_tensor(shape, DTYPES[name])
        tensor_bytes(tensor)[:] = data
        return tensor
    payload.need(count)
    values = empty_array((count,), name if name in _INDEX_TYPES else np.int64)
    codings.decode(coding, payload, values, *_RANGES[name])
    return torch.from_numpy(values.astype(name, copy=False).reshape(shape))


def _read_edges(
    payload: Payload, name: str, count: int, num_src: int, num_dst: int, src: Coding, dst: Coding
) -> StoredEdges:
    payload.need(count)
    index = empty_array((2, count), name)
    codings.decode(src, payload, index[0], 0, num_src - 1)
    indptr = None
    if dst[0] == "runs":
        bounded(num_dst, 1, 8 * count, "the number of runs")
        indptr = torch.from_numpy(codings.decode_runs(dst, payload, index[1], num_dst))
    else:
        codings.decode(dst, payload, index[1], 0, num_dst - 1)
    return StoredEdges(Edges(torch.from_numpy(index), indptr), (num_src, num_dst))
