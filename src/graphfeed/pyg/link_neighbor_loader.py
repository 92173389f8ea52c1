"""PyG's `LinkNeighborLoader`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch_geometric.loader.utils import get_edge_label_index
from torch_geometric.sampler import EdgeSamplerInput, NegativeSampling

from graphfeed._util.aliases import Array
from graphfeed.graph.names import ETYPE, EdgeType
from graphfeed.interop.pyg_stores import plain, typed_stores
from graphfeed.pyg.batch_layout import SeedField
from graphfeed.pyg.kernel_sampler import KernelSampler
from graphfeed.pyg.sampling_loader import SamplingLoader
from graphfeed.pyg.seed_inputs import PairInputs
from graphfeed.pyg.whole_graph import Source, edges_of, is_remote, is_typed, matrices_of


class LinkNeighborLoader(SamplingLoader):
    """Samples around seed pairs, and gives the batches of PyG's class of this name.

    Args:
        data: A `Data`, a `HeteroData`, or a `(FeatureStore, GraphStore)`.
        num_neighbors: A count for each hop, or -1 for all; or a dict of such lists by edge type.
        edge_label_index: The seed pairs, of shape `(2, N)`. By default, all edges. With types, the
            edge type, or a pair of that and the seeds.
        edge_label: A label for each pair. With binary negatives, whose label is 0, labels that
            start at 0 are all raised by 1.
        edge_label_time: A time for each pair. It goes with `time_attr`.
        replace: Whether an edge may be drawn more than once.
        subgraph_type: "directional", "bidirectional" or "induced", as for `NeighborLoader`.
        disjoint: Whether each end of each pair has a tree of its own.
        temporal_strategy: "uniform", or "last" for the latest neighbours.
        neg_sampling: PyG's `NegativeSampling`, or its mode, or a dict of its arguments.
        neg_sampling_ratio: The number of binary negatives for each pair, in its place.
        time_attr: The attribute with the nodes' or the edges' times. Nothing later than the seed
            is drawn, and batches are `disjoint`.
        weight_attr: The attribute in proportion to which edges are drawn.
        transform: Is called on each batch, and returns the batch to hand over.
        transform_sampler_output: Likewise on PyG's `SamplerOutput`, before features are read.
        is_sorted: Says that the edges are sorted by destination. Batches are right either way.
        filter_per_worker: False makes each batch only when it is asked for, on the caller's thread.
        neighbor_sampler: A PyG sampler to call, or another loader's `link_sampler`. It takes the
            place of the arguments that say how to sample.
        directed: False is an old way to say `subgraph_type="induced"`.
        **kwargs: The arguments of PyTorch's `DataLoader` and of `gf.GraphDataLoader`, and PyG's
            `input_id` and `custom_cls`.

    Example:
        ```python
        from torch_geometric.data import Data

        from graphfeed.pyg import LinkNeighborLoader

        data = Data(x=torch.randn(100, 8), edge_index=torch.randint(100, (2, 500)))
        for batch in LinkNeighborLoader(data, [10, 5], neg_sampling="binary", batch_size=50):
            src, dst = batch.x[batch.edge_label_index]
        ```
    """

    def __init__(
        self,
        data: Source,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: torch.Tensor | None = None,
        edge_label_time: torch.Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        if (edge_label_time is None) != (time_attr is None):
            absent = "time_attr" if time_attr is None else "edge_label_time"
            raise ValueError(
                f"temporal sampling needs edge_label_time and time_attr, but {absent!r} is not set"
            )
        if neighbor_sampler is None:
            how = replace, subgraph_type, disjoint, temporal_strategy, time_attr, weight_attr
            neighbor_sampler = KernelSampler(data, num_neighbors, *how, directed)
        self.link_sampler, self.edge_label_index = neighbor_sampler, edge_label_index
        if neg_sampling_ratio:
            neg_sampling = NegativeSampling("binary", neg_sampling_ratio)
        self.neg_sampling = negatives = NegativeSampling.cast(neg_sampling)
        triplets = negatives is not None and negatives.is_triplet()
        if negatives is not None and edge_label is not None:
            if triplets:
                raise ValueError(
                    "'edge_label' needs to be undefined for triplets, whose src_index, "
                    "dst_pos_index and dst_neg_index tell positives from negatives"
                )
            if edge_label.numel() and edge_label.min() == 0:
                edge_label = edge_label + 1
        etype, pairs = _seed_pairs(data, edge_label_index)
        src, dst = plain(pairs)
        input_id = kwargs.pop("input_id", None)
        self.input_data = EdgeSamplerInput(input_id, src, dst, edge_label, edge_label_time, etype)
        self._inputs: tuple[tuple[object, ...], PairInputs] | None = None
        hooks = transform, transform_sampler_output, filter_per_worker
        super().__init__(data, len(src), _fields(etype or ETYPE, triplets), *hooks, **kwargs)

    _sampler = property(lambda self: self.link_sampler)

    def _sampling(self) -> Callable[[Array, int], Any]:
        sampler, given, negatives = parts = self.link_sampler, self.input_data, self.neg_sampling
        if type(sampler) is not KernelSampler:
            return partial(_call, *parts)
        if self._inputs is None or list(map(id, self._inputs[0])) != list(map(id, parts)):
            self._inputs = parts, PairInputs(given, sampler.graph, sampler.hops, negatives)
        return partial(sampler.draw, self._inputs[1])

    def _seed_parts(self) -> tuple[object, ...]:
        return *super()._seed_parts(), self.neg_sampling


def _call(sampler: Any, given: Any, negatives: Any, positions: Array, key: int) -> Any:
    return sampler.sample_from_edges(given[torch.from_numpy(positions)], neg_sampling=negatives)


def _seed_pairs(data: Source, given: Any) -> tuple[EdgeType | None, torch.Tensor]:
    """PyG's own reading, which knows neither PyTorch's matrices nor untyped stores."""
    if is_remote(data):
        if not is_typed(data) and not isinstance(given, list | tuple):
            return None, torch.stack(data[1].coo()[:2]) if given is None else given
    elif not is_typed(data):
        return None, edges_of(data._store) if given is None else given
    elif isinstance(given, list | tuple) and (isinstance(given[0], str) or given[1] is None):
        etype = data._to_canonical(*(given if isinstance(given[0], str) else given[0]))
        if (store := typed_stores(data)[1].get(etype)) is not None and matrices_of(store):
            return etype, edges_of(store)
    etype, pairs = get_edge_label_index(data, given)
    return etype, pairs


def _fields(etype: EdgeType, triplets: bool) -> list[SeedField]:
    src, _, dst = etype
    fields: list[tuple[Any, str, int | None]] = [(etype, "input_id", 0)]
    if triplets:
        fields += [(src, "src_index", 1), (dst, "dst_pos_index", 2), (dst, "dst_neg_index", 3)]
        fields += [(src, "seed_time", 4), (dst, "seed_time", 4)]
        fields += [(etype, "edge_label_index", None), (etype, "edge_label_time", None)]
    else:
        names = ("edge_label_index", "edge_label", "edge_label_time")
        fields += [(etype, name, item) for item, name in enumerate(names, 1)]
    return [SeedField(*each) for each in fields]
