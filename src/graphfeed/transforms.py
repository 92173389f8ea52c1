"""Dataset wrappers that change each sample as it is read, mostly to mark its features."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING, Any

from torch.utils.data import Dataset, IterableDataset, Subset

from graphfeed.errors import SampleError
from graphfeed.interop.marking import Names, checked_names, mark
from graphfeed.interop.registry import is_block_list, is_plain_graph
from graphfeed.interop.walk import describe, rebuild
from graphfeed.samples.source import (
    Share,
    check_dataset,
    each_sample,
    has_epochs,
    holds_batches,
    is_map_style,
    portion,
    reading_ahead,
)

__all__ = [
    "Map",
    "SetBlockListLazyFeatures",
    "SetPairGraphLazyFeatures",
    "SetSubgraphLazyFeatures",
    "Transform",
    "mark",
]


class Transform:
    """A dataset whose samples are `apply(sample)` of another's.

    It is map-style if `dataset` is, and iterable otherwise, and it passes epochs on. `apply` should
    return a new sample and leave the one that it was given alone.

        class FirstBlock(Transform):
            def apply(self, sample):
                return sample[-1][0]
    """

    def __init__(self, dataset: Any) -> None:
        check_dataset(dataset, type(self).__name__)
        self.dataset = dataset
        # PyTorch tells the two styles apart by class, so each transform has a subclass for each.
        self.__class__ = _styled(_written_class(self), _style_of(dataset))

    def apply(self, sample: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define apply(sample)")

    def __iter__(self) -> Iterator[Any]:
        return (self.apply(sample) for sample in each_sample(self.dataset))

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Any: ...
        def __len__(self) -> int: ...

    def __getattr__(self, name: str) -> Any:
        if name == "epoch" and has_epochs(self.dataset):
            return self._epoch
        if name == "holds_batches":
            return holds_batches(self.dataset)
        if name in ("num_epochs", "metadata"):
            return getattr(self.dataset, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _epoch(self, epoch: int) -> "Transform":
        view = copy.copy(self)
        Transform.__init__(view, self.dataset.epoch(epoch))
        return view

    def _portion(self, indices: range, share: Share) -> Any:
        if type(self).__getitem__ is not _MapStyle.__getitem__:  # a subclass has its own indices
            return Subset(self, indices)  # type: ignore[arg-type]
        view = copy.copy(self)
        view.dataset = portion(self.dataset, indices, share)
        return view

    def _ahead(self, indices: Iterable[int], stack: ExitStack) -> Any:
        if type(self).__getitem__ is not _MapStyle.__getitem__:
            return None
        view = copy.copy(self)
        view.dataset = reading_ahead(self.dataset, indices, stack)
        return None if view.dataset is None else view

    def __reduce_ex__(self, protocol: Any) -> Any:
        state = super().__reduce_ex__(2)[2:3]
        return _blank, (_written_class(self), getattr(self, "_style", None)), *state


class _MapStyle(Dataset[Any]):
    def __getitem__(self: Any, index: int) -> Any:
        return self.apply(self.dataset[index])

    def __len__(self: Any) -> int:
        return len(self.dataset)


class _Iterable(IterableDataset[Any]):
    pass


class _SizedIterable(_Iterable):
    def __len__(self: Any) -> int:
        return len(self.dataset)


def _style_of(dataset: Any) -> type:
    if is_map_style(dataset):
        return _MapStyle
    return _SizedIterable if hasattr(dataset, "__len__") else _Iterable


def _written_class(transform: Transform) -> Any:
    return vars(type(transform)).get("_written", type(transform))


@cache
def _styled(written: Any, style: type) -> Any:
    fields = {"_written": written, "_style": style, "__module__": written.__module__}
    return type(written.__name__, (written, style), fields)


def _blank(written: Any, style: type | None) -> Any:
    return object.__new__(_styled(written, style) if style else written)


class Map(Transform):
    """Applies `fn` to each sample, for example to build blocks from stored indices."""

    def __init__(self, dataset: Any, fn: Callable[[Any], Any]) -> None:
        if not callable(fn):
            raise TypeError(f"Map needs a function of one sample, but got {type(fn).__name__}")
        super().__init__(dataset)
        self.fn = fn

    def apply(self, sample: Any) -> Any:
        return self.fn(sample)


class SetBlockListLazyFeatures(Transform):
    """Marks samples whose last element is a list of blocks.

    Node features go on the first block's sources, labels on the last block's destinations, and edge
    features on every block. Each argument is a list of names, or a dict of lists by type.
    """

    def __init__(
        self,
        dataset: Any,
        prefetch_node_feats: Names = None,
        prefetch_labels: Names = None,
        prefetch_edge_feats: Names = None,
    ) -> None:
        super().__init__(dataset)
        self.prefetch_node_feats = checked_names(prefetch_node_feats, "prefetch_node_feats")
        self.prefetch_labels = checked_names(prefetch_labels, "prefetch_labels")
        self.prefetch_edge_feats = checked_names(prefetch_edge_feats, "prefetch_edge_feats")

    def apply(self, sample: Any) -> Any:
        blocks = _element(self, sample, -1, is_block_list, "last element is a list of blocks")
        marked = [
            mark(
                block,
                srcdata=self.prefetch_node_feats if layer == 0 else (),
                dstdata=self.prefetch_labels if layer == len(blocks) - 1 else (),
                edata=self.prefetch_edge_feats,
            )
            for layer, block in enumerate(blocks)
        ]
        return _replace(sample, -1, rebuild(blocks, list(enumerate(marked))))


class SetPairGraphLazyFeatures(Transform):
    """Marks the edges of the pair graph, the second element of a link prediction sample."""

    def __init__(self, dataset: Any, prefetch_labels: Names = None) -> None:
        super().__init__(dataset)
        self.prefetch_labels = checked_names(prefetch_labels, "prefetch_labels")

    def apply(self, sample: Any) -> Any:
        pairs = _element(self, sample, 1, is_plain_graph, "second element is a pair graph")
        return _replace(sample, 1, mark(pairs, edata=self.prefetch_labels))


class SetSubgraphLazyFeatures(Transform):
    """Marks the nodes and edges of a sample that is a graph, or whose last element is one."""

    def __init__(
        self, dataset: Any, prefetch_node_feats: Names = None, prefetch_edge_feats: Names = None
    ) -> None:
        super().__init__(dataset)
        self.prefetch_node_feats = checked_names(prefetch_node_feats, "prefetch_node_feats")
        self.prefetch_edge_feats = checked_names(prefetch_edge_feats, "prefetch_edge_feats")

    def apply(self, sample: Any) -> Any:
        if is_plain_graph(sample):
            return mark(sample, ndata=self.prefetch_node_feats, edata=self.prefetch_edge_feats)
        need = "last element is a graph, or a graph itself"
        return _replace(sample, -1, self.apply(_element(self, sample, -1, is_plain_graph, need)))


def _element(owner: Transform, sample: Any, at: int, fits: Callable[[Any], bool], need: str) -> Any:
    if isinstance(sample, tuple | list) and len(sample) > max(at, 0) and fits(sample[at]):
        return sample[at]
    raise SampleError(
        f"{type(owner).__name__} needs a sample whose {need}, but got {describe(sample)}. "
        "For another layout, use Map with gf.mark."
    )


def _replace(sample: Any, at: int, value: Any) -> Any:
    items = list(sample)
    items[at] = value
    return rebuild(sample, list(enumerate(items)))
