"""Transforms that mark the usual kinds of sample, to say which features the loader fetches."""

from collections.abc import Callable

from graphfeed._util.aliases import Sample
from graphfeed.errors import SampleError
from graphfeed.interop.marking import Names, checked_names, mark
from graphfeed.interop.registry import is_block_list, is_plain_graph
from graphfeed.interop.walk import describe, rebuild
from graphfeed.samples.source import AnyDataset
from graphfeed.samples.transform import Transform


class SetBlockListLazyFeatures(Transform):
    """Marks samples whose last element is a list of blocks.

    Each list of names may instead be a dict of lists by type.

    Args:
        dataset: Samples such as a `NeighborSampler`'s.
        prefetch_node_feats: The features to fetch for the first block's sources.
        prefetch_labels: The features to fetch for the last block's destinations.
        prefetch_edge_feats: The features to fetch for the edges of every block.

    Example:
        ```python
        marked = gf.transforms.SetBlockListLazyFeatures(batches, ["feat"], ["label"])
        ```
    """

    thread_safe = True

    def __init__(
        self,
        dataset: AnyDataset,
        prefetch_node_feats: Names = None,
        prefetch_labels: Names = None,
        prefetch_edge_feats: Names = None,
    ) -> None:
        super().__init__(dataset)
        self.prefetch_node_feats = checked_names(prefetch_node_feats, "prefetch_node_feats")
        self.prefetch_labels = checked_names(prefetch_labels, "prefetch_labels")
        self.prefetch_edge_feats = checked_names(prefetch_edge_feats, "prefetch_edge_feats")

    def apply(self, sample: Sample) -> Sample:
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
    """Marks the edges of the pair graph, the second element of a link prediction sample.

    Args:
        dataset: Samples such as those of a `LinkSampler` over a `NeighborSampler`.
        prefetch_labels: The edge features to fetch for the pairs, or a dict of them by type.

    Example:
        ```python
        links = gf.sample(graph, range(100), gf.LinkSampler(gf.NeighborSampler([5])), batch_size=10)
        marked = gf.transforms.SetPairGraphLazyFeatures(links, ["rating"])
        ```
    """

    thread_safe = True

    def __init__(self, dataset: AnyDataset, prefetch_labels: Names = None) -> None:
        super().__init__(dataset)
        self.prefetch_labels = checked_names(prefetch_labels, "prefetch_labels")

    def apply(self, sample: Sample) -> Sample:
        pairs = _element(self, sample, 1, is_plain_graph, "second element is a pair graph")
        return _replace(sample, 1, mark(pairs, edata=self.prefetch_labels))


class SetSubgraphLazyFeatures(Transform):
    """Marks the nodes and edges of a sample that is a graph, or whose last element is one.

    Args:
        dataset: Samples such as a `HopSampler`'s or a `ShaDowKHopSampler`'s.
        prefetch_node_feats: The node features to fetch, or a dict of them by type.
        prefetch_edge_feats: The edge features to fetch, or a dict of them by type.

    Example:
        ```python
        subgraphs = gf.sample(graph, train_ids, gf.SAINTSampler(3), batch_size=100)
        marked = gf.transforms.SetSubgraphLazyFeatures(subgraphs, ["feat"])
        ```
    """

    thread_safe = True

    def __init__(
        self,
        dataset: AnyDataset,
        prefetch_node_feats: Names = None,
        prefetch_edge_feats: Names = None,
    ) -> None:
        super().__init__(dataset)
        self.prefetch_node_feats = checked_names(prefetch_node_feats, "prefetch_node_feats")
        self.prefetch_edge_feats = checked_names(prefetch_edge_feats, "prefetch_edge_feats")

    def apply(self, sample: Sample) -> Sample:
        if is_plain_graph(sample):
            return mark(sample, ndata=self.prefetch_node_feats, edata=self.prefetch_edge_feats)
        need = "last element is a graph, or a graph itself"
        return _replace(sample, -1, self.apply(_element(self, sample, -1, is_plain_graph, need)))


def _element(
    owner: Transform, sample: Sample, at: int, fits: Callable[[object], bool], need: str
) -> Sample:
    if isinstance(sample, tuple | list) and len(sample) > max(at, 0) and fits(sample[at]):
        return sample[at]
    raise SampleError(
        f"{type(owner).__name__} needs a sample whose {need}, but got {describe(sample)}. "
        "For another layout, use Map with gf.mark."
    )


def _replace(sample: Sample, at: int, value: Sample) -> Sample:
    items = list(sample)
    items[at] = value
    return rebuild(sample, list(enumerate(items)))
