"""PyG's `NeighborLoader`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch_geometric.loader.utils import get_input_nodes
from torch_geometric.sampler import NodeSamplerInput

from graphfeed._util.aliases import Array
from graphfeed.graph.names import NTYPE
from graphfeed.pyg.batch_layout import SeedField
from graphfeed.pyg.kernel_sampler import KernelSampler
from graphfeed.pyg.sampling_loader import SamplingLoader
from graphfeed.pyg.seed_inputs import NodeInputs
from graphfeed.pyg.whole_graph import Source


class NeighborLoader(SamplingLoader):
    """Samples the neighbours of seed nodes, and gives the batches of PyG's class of this name.

    Args:
        data: A `Data`, a `HeteroData`, or a `(FeatureStore, GraphStore)`.
        num_neighbors: A count for each hop, or -1 for all; or a dict of such lists by edge type.
        input_nodes: The seeds, as ids or a mask. By default, all nodes. With types, the type's
            name, or a pair of that and the seeds.
        input_time: A time for each seed. By default, that of its node.
        replace: Whether an edge may be drawn more than once.
        subgraph_type: "directional" for the drawn edges, "bidirectional" for their reverses too,
            or "induced" for all the edges among the drawn nodes.
        disjoint: Whether each seed has a tree of its own, which `batch` names.
        temporal_strategy: "uniform", or "last" for the latest neighbours.
        time_attr: The attribute with the nodes' or the edges' times. Nothing later than the seed
            is drawn, and batches are `disjoint`.
        weight_attr: The attribute in proportion to which edges are drawn.
        transform: Is called on each batch, and returns the batch to hand over.
        transform_sampler_output: Likewise on PyG's `SamplerOutput`, before features are read.
        is_sorted: Says that the edges are sorted by destination. Batches are right either way.
        filter_per_worker: False makes each batch only when it is asked for, on the caller's thread.
        neighbor_sampler: A PyG sampler to call, or another loader's `node_sampler`. It takes the
            place of the arguments that say how to sample.
        directed: False is an old way to say `subgraph_type="induced"`.
        **kwargs: The arguments of PyTorch's `DataLoader` and of `gf.GraphDataLoader`, and PyG's
            `input_id` and `custom_cls`.

    Example:
        ```python
        from torch_geometric.data import Data

        from graphfeed.pyg import NeighborLoader

        data = Data(x=torch.randn(100, 8), edge_index=torch.randint(100, (2, 500)))
        for batch in NeighborLoader(data, [10, 5], batch_size=20, shuffle=True):
            seeds = batch.x[: batch.batch_size]
        ```
    """

    def __init__(
        self,
        data: Source,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: torch.Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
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
        if input_time is not None and time_attr is None:
            raise ValueError("'input_time' is set while 'time_attr' is not set; give both")
        if neighbor_sampler is None:
            how = replace, subgraph_type, disjoint, temporal_strategy, time_attr, weight_attr
            neighbor_sampler = KernelSampler(data, num_neighbors, *how, directed)
        self.node_sampler = neighbor_sampler
        self.input_nodes, self.input_time = input_nodes, input_time
        self.input_id = kwargs.pop("input_id", None)
        ntype, nodes, input_id = get_input_nodes(data, _with_tensors(input_nodes), self.input_id)
        self.input_data = NodeSamplerInput(input_id, nodes, input_time, ntype)
        self._inputs: tuple[object, object, NodeInputs] | None = None
        items = {"input_id": 0, "seed_time": 1, "batch_size": 0}
        fields = [SeedField(ntype or NTYPE, *each) for each in items.items()]
        hooks = transform, transform_sampler_output, filter_per_worker
        super().__init__(data, len(nodes), fields, *hooks, **kwargs)

    _sampler = property(lambda self: self.node_sampler)

    def _sampling(self) -> Callable[[Array, int], Any]:
        sampler, given = self.node_sampler, self.input_data
        if type(sampler) is not KernelSampler:
            return partial(_call, sampler, given)
        if self._inputs is None or self._inputs[0] is not sampler or self._inputs[1] is not given:
            self._inputs = sampler, given, NodeInputs(given, sampler.graph, sampler.hops)
        return partial(sampler.draw, self._inputs[2])


def _call(sampler: Any, given: Any, positions: Array, key: int) -> Any:
    return sampler.sample_from_nodes(given[torch.from_numpy(positions)])


def _with_tensors(seeds: Any) -> Any:
    """PyG would take a mask that is no tensor for the ids 0 and 1."""
    if isinstance(seeds, list | tuple) and len(seeds) == 2 and isinstance(seeds[0], str):
        return seeds[0], _with_tensors(seeds[1])
    if isinstance(seeds, list | tuple | np.ndarray) and np.asarray(seeds).dtype == bool:
        return torch.tensor(seeds)
    return seeds
