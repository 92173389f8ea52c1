"""One sample to one record."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from graphfeed._util.aliases import Array, Sample
from graphfeed._util.dtypes import torch_dtype
from graphfeed.errors import SampleError
from graphfeed.graph.marks import is_mark
from graphfeed.graph.structure import Structure, end_counts
from graphfeed.store import limits
from graphfeed.store.arrays import ArrayWriter
from graphfeed.store.bit_writer import SLACK


def encode_sample(sample: Sample) -> bytes:
    """The record of a sample whose graphs are ours. Everything in it is stored."""
    arrays = ArrayWriter()
    tree = _tree(sample, arrays, 0)
    table, payload = arrays.finish()
    header = json.dumps([table, tree], separators=(",", ":")).encode()
    if len(header) > limits.HEADER_BYTES:
        raise SampleError(
            f"a sample's scalars and nesting may take at most {limits.HEADER_BYTES:,} bytes, "
            f"but take {len(header):,}. Make long lists of numbers into tensors."
        )
    pieces: list[Any] = [len(header).to_bytes(4, "little"), header, *payload, bytes(SLACK)]
    size = sum(map(len, pieces))
    if size > limits.RECORD_BYTES:
        raise SampleError(
            f"a stored sample may take at most {limits.RECORD_BYTES:,} bytes, but takes {size:,}"
        )
    return b"".join(pieces)


def _tree(value: object, arrays: ArrayWriter, depth: int) -> object:
    if depth > limits.NESTING:
        raise SampleError(f"a sample may be nested at most {limits.NESTING} deep")

    def inner(item: object) -> object:
        return _tree(item, arrays, depth + 1)

    if isinstance(value, torch.Tensor):
        return ["tensor", arrays.add(value)]
    if isinstance(value, Structure):
        return _graph(value, arrays, inner)
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str | bytes):
        tag = "ndarray" if isinstance(value, np.ndarray) else "scalar"
        return [tag, arrays.add(_as_tensor(value))]
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return ["float", value.hex()]
    if isinstance(value, bytes):
        return ["bytes", arrays.add(_as_tensor(np.frombuffer(value, np.uint8)))]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return ["named", type(value).__name__, value._fields, [inner(item) for item in value]]
    if isinstance(value, tuple | list):
        return ["list" if isinstance(value, list) else "tuple", [inner(item) for item in value]]
    if isinstance(value, Mapping):
        return ["dict", [[inner(key), inner(item)] for key, item in value.items()]]
    if is_mark(value):
        return ["mark", inner(value.name), inner(value.id_)]
    raise SampleError(
        f"a {type(value).__name__} cannot be stored. A sample is tuples, lists and dicts of "
        "graphs, tensors, arrays, numbers and strings."
    )


def _as_tensor(value: Array | np.generic) -> torch.Tensor:
    numeric = value.dtype.kind in "biufc" and torch_dtype(value.dtype) is not None
    if not numeric or isinstance(value, np.ma.MaskedArray):
        raise SampleError(f"a {type(value).__name__} of dtype {value.dtype} cannot be stored")
    return torch.from_numpy(np.array(value, value.dtype.newbyteorder("="), order="C"))


def _graph(graph: Structure, arrays: ArrayWriter, inner: Callable[[object], object]) -> object:
    parts = []
    for part in dict.fromkeys((*graph.ends, "edge")):
        frames = []
        for type_, frame in graph.frames[part].items():
            if frame.rows > min(limits.NODES, torch.iinfo(graph.idtype).max):
                raise SampleError(f"a graph of {frame.rows:,} nodes is too large to store")
            size = frame.rows
            if part == "edge":
                size = arrays.add_edges(graph.adjacency[type_], *end_counts(graph, type_))
            counts = graph.batch_counts.get(part, {}).get(type_)
            if counts is not None and int(counts.sum()) != frame.rows:
                raise SampleError(f"a batched graph's {part} counts do not add up to its {part}s")
            columns = {name: inner(column) for name, column in frame.columns.items()}
            frames.append([type_, size, columns, inner(counts)])
        parts.append(frames)
    return ["block" if graph.is_block else "graph", parts, inner(graph.attrs)]
