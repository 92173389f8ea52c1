"""A graph with node and edge data. It is a container: it does no message passing."""

from collections.abc import Mapping

import torch

from graphfeed.errors import GraphError
from graphfeed.graph.block import Block
from graphfeed.graph.edges import EdgeList, Edges, edge_lists, node_counts
from graphfeed.graph.frames import ColumnMap, Frame, FramesByType, TypeView
from graphfeed.graph.marks import is_mark
from graphfeed.graph.names import SAMPLER_COLUMNS, AnyType, ByType, Part, of_type, resolve_type
from graphfeed.graph.structure import Structure


class Graph(Structure):
    """A directed graph with columns of node and edge data. It does no message passing.

    It has DGL's accessors, and `edge_index` for PyG's layers.

    Args:
        edges: `(sources, destinations)`, or a dict of them by `(source, relation, destination)`.
        num_nodes: A count, or a dict of them by node type. By default, as many as the edges need.

    Example:
        ```python
        small = gf.Graph(([0, 1], [1, 2]), num_nodes=3)
        small.ndata[gf.NID] = torch.tensor([40, 7, 19])
        ```
    """

    is_block = False
    ends = ("node", "node")

    def __init__(self, edges: ByType[EdgeList], num_nodes: ByType[int] | None = None) -> None:
        lists = edge_lists(edges)
        counts = node_counts(num_nodes, lists, (0, 1), "num_nodes")
        self._build(lists, {"node": counts})

    @property
    def ndata(self) -> ColumnMap:
        """The nodes' columns by name. With several types, each is a dict by type."""
        return self._data("node")

    @property
    def nodes(self) -> TypeView:
        """`nodes()` gives the nodes' own numbers, and `nodes[ntype].data` one type's columns."""
        return self._nodes("node")

    def num_nodes(self, ntype: str | None = None) -> int:
        """The number of nodes of one type, or with None of all."""
        return self._count("node", ntype)

    def __getitem__(self, etype: AnyType) -> "Graph":
        """The graph of one edge type. It shares its columns with this one."""
        return Graph.unchecked(*self._one_type(etype))

    @property
    def batch_size(self) -> int:
        """How many graphs this one was batched from."""
        return next((len(counts) for counts in self.batch_counts.get("node", {}).values()), 1)

    def batch_num_nodes(self, ntype: str | None = None) -> torch.Tensor:
        """The number of nodes in each of the graphs that this one was batched from."""
        return self._batch_counts("node", ntype)

    def batch_num_edges(self, etype: AnyType | None = None) -> torch.Tensor:
        """The number of edges in each of the graphs that this one was batched from."""
        return self._batch_counts("edge", etype)

    def _batch_counts(self, part: Part, type_: AnyType | None) -> torch.Tensor:
        found = self._resolve(part, type_)
        if self.batch_counts:
            return self.batch_counts[part][found]
        return torch.tensor([self.frames[part][found].rows], device=self.device)

    def to_blocks(self) -> list[Block]:
        """A graph in hop order as one block per layer, the outermost first.

        The blocks hold what PyG's `trim_to_layer` leaves for each layer, and views of its data.

        Returns:
            A list of blocks, as a `NeighborSampler` gives.
        """
        nodes = self._hop_counts("node", "num_sampled_nodes")
        edges = self._hop_counts("edge", "num_sampled_edges")

        def first(part: Part, counts: dict[AnyType, list[int]], hops: int) -> FramesByType:
            return {t: _head(f, sum(counts[t][:hops])) for t, f in self.frames[part].items()}

        blocks = []
        for hops in range(max(map(len, edges.values()), default=0), 0, -1):
            src, dst = first("node", nodes, hops + 1), first("node", nodes, hops)
            frames = first("edge", edges, hops)
            adjacency = {}
            for etype, frame in frames.items():
                index = self.adjacency[etype].index[:, : frame.rows]
                bounds = index.new_tensor([[src[etype[0]].rows], [dst[etype[2]].rows]])
                if bool((index >= bounds).any()):
                    raise GraphError(f"the edges{of_type(etype)} are not in hop order")
                adjacency[etype] = Edges(index)
            blocks.append(Block.unchecked(adjacency, {"src": src, "dst": dst, "edge": frames}))
            blocks[-1].attrs = {k: v for k, v in self.attrs.items() if k == SAMPLER_COLUMNS}
        return blocks

    def _hop_counts(self, part: Part, name: str) -> dict[AnyType, list[int]]:
        if name not in self.attrs:
            raise GraphError(f"to_blocks needs a graph in hop order, with attrs[{name!r}]")
        given, frames = self.attrs[name], self.frames[part]
        by_type = given if isinstance(given, Mapping) else {resolve_type(None, frames, part): given}
        counts = {type_: [int(count) for count in by_type.get(type_, ())] for type_ in frames}
        for type_, frame in frames.items():
            if sum(counts[type_]) != frame.rows:
                raise GraphError(
                    f"attrs[{name!r}] counts {sum(counts[type_]):,} {part}s{of_type(type_)}, "
                    f"but the graph has {frame.rows:,}"
                )
        return counts


def _head(frame: Frame, rows: int) -> Frame:
    return Frame(rows, {name: v if is_mark(v) else v[:rows] for name, v in frame.columns.items()})
