"""Several samples into one batch, by the rules of DGL's collator."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import torch

from graphfeed._util.aliases import Sample
from graphfeed._util.arguments import name_list
from graphfeed._util.messages import listing
from graphfeed.errors import GraphfeedWarning, SampleError
from graphfeed.graph.marks import is_mark
from graphfeed.graph.names import PYG_BATCHING
from graphfeed.interop.adapter import Adapter, AnyGraph
from graphfeed.interop.merge import merge_marks
from graphfeed.interop.registry import adapter_of
from graphfeed.interop.walk import children, leaves, rebuild

_Names = tuple[str, ...]


def collate(
    samples: Sequence[Sample],
    *,
    follow_batch: Iterable[str] | None = None,
    exclude_keys: Iterable[str] | None = None,
) -> Sample:
    """Batch graphs, stack tensors, arrays and numbers, and do the same inside containers.

    This is the loader's default `collate_fn`. Marks survive it, merged into one for the batch.

    Args:
        samples: Samples of one shape, such as `(graph, label)`.
        follow_batch: Attributes of PyG's graphs. Each gets a vector `NAME_batch` that gives the
            graph of each row, and a `NAME_ptr`, as in PyG.
        exclude_keys: Attributes or columns to leave out of the graphs.

    Returns:
        One sample of that shape, in which each graph is the disjoint union of the samples' graphs.

    Example:
        ```python
        pair = gf.Graph(([0], [1]))
        union, targets = gf.collate([(pair, 0), (pair, 1)])
        ```
    """
    for leaf in leaves(samples[0]):
        if (adapter := adapter_of(leaf)) and (adapter.is_block(leaf) or adapter.is_sampled(leaf)):
            what = "blocks" if adapter.is_block(leaf) else "a graph sampled hop by hop"
            raise SampleError(
                f"a sample with {what} is a whole minibatch already, and cannot be collated. "
                "Pass batch_size=None."
            )
        if adapter and adapter.format != "pyg" and PYG_BATCHING in adapter.attrs(leaf):
            warnings.warn(
                "the graphs were stored from a subclass of PyG's with its own __inc__ or "
                "__cat_dim__, which only format='pyg' follows in batching them.",
                GraphfeedWarning,
                stacklevel=2,
            )
    follow, exclude = (
        name_list(follow_batch, "follow_batch"),
        name_list(exclude_keys, "exclude_keys"),
    )
    return _collate(list(samples), follow, exclude)


def _collate(items: list[Sample], follow: _Names = (), exclude: _Names = ()) -> Sample:
    first = items[0]
    if adapter := adapter_of(first):
        return _graphs(adapter, items, follow, exclude)
    if is_mark(first):
        return merge_marks(first.name, items, stack=True)
    if isinstance(first, str | bytes):
        return items
    if isinstance(first, torch.Tensor | np.ndarray | np.generic | float | int):
        try:
            return _numbers(items)
        except (OverflowError, RuntimeError, TypeError, ValueError) as error:
            raise SampleError(f"the samples' values cannot be stacked: {error}") from None
    if first is None and all(item is None for item in items):
        return None
    return collate_columns(items, partial(_collate, follow=follow, exclude=exclude))


def _graphs(adapter: Adapter, graphs: list[AnyGraph], follow: _Names, exclude: _Names) -> AnyGraph:
    for kind in set(map(type, graphs)) - {type(graphs[0])}:
        other = next(graph for graph in graphs if type(graph) is kind)
        if adapter_of(other) is not adapter or adapter.is_block(other):
            raise SampleError(
                f"a {type(graphs[0]).__name__} cannot be batched with a {kind.__name__}"
            )
    if follow or exclude:
        return adapter.batch_by_keys(graphs, _collate, follow, exclude)
    return adapter.batch(graphs, _collate)


def _numbers(items: list[Sample]) -> torch.Tensor:
    first = items[0]
    if isinstance(first, torch.Tensor):
        if first.ndim == 0 and first.dtype == torch.int64 and first.is_cpu:
            # Class labels. Stacking would first give each a dimension, at twice the cost.
            labels = np.array(list(map(torch.Tensor.tolist, items)))
            if labels.dtype == np.int64:
                return torch.from_numpy(labels)
        return torch.stack(items)
    if isinstance(first, np.ndarray | np.generic):
        return torch.from_numpy(np.stack(items))
    floats = any(isinstance(item, float) for item in items)
    return torch.tensor(items, dtype=torch.float64 if floats else None)


def collate_columns(items: list[Sample], merge: Callable[[list[Sample]], Sample]) -> Sample:
    """One container like each of `items`, with `merge` of all their values in each place."""
    first = items[0]
    if isinstance(first, Sequence):
        sequences = all(issubclass(kind, Sequence) for kind in set(map(type, items)))
        if not sequences or len(set(map(len, items))) > 1:
            raise SampleError("the samples in a batch must be sequences of the same length")
        columns = [merge(list(column)) for column in zip(*items, strict=True)]
        return type(first)(*columns) if hasattr(first, "_fields") else columns
    if children(first) is None:
        raise SampleError(
            f"a {type(first).__name__} cannot be collated. Samples may hold graphs, marks, "
            "tensors, arrays, numbers and strings, in containers. Otherwise pass a collate_fn."
        )
    rows = [dict(children(item) or ()) for item in items]
    for row in rows:
        if row.keys() != rows[0].keys():
            raise SampleError(
                "the samples in a batch must have the same keys, but one has "
                f"{listing(rows[0])} and another {listing(row)}"
            )
    pairs = [(key, merge([row[key] for row in rows])) for key in rows[0]]
    return dict(pairs) if isinstance(first, Mapping) else rebuild(first, pairs)
