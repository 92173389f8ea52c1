"""One layer of a sampled computation."""

from graphfeed.errors import GraphError
from graphfeed.graph.edges import EdgeList, edge_lists, node_counts
from graphfeed.graph.frames import ColumnMap, TypeView
from graphfeed.graph.names import AnyType, ByType, of_type
from graphfeed.graph.structure import Structure


class Block(Structure):
    """Edges from source nodes to destination nodes, which are the first of the sources.

    It has DGL's accessors, and `edge_index` for PyG's layers.

    Args:
        edges: `(sources, destinations)` in the block's own numbers, or a dict of them by edge type.
        num_src_nodes: A count, or a dict of them by node type.
        num_dst_nodes: The same for the destinations.

    Example:
        ```python
        block = gf.Block(([1, 2, 2], [0, 0, 1]), num_src_nodes=3, num_dst_nodes=2)
        block.srcdata[gf.NID] = torch.tensor([40, 7, 19])
        ```
    """

    is_block = True
    ends = ("src", "dst")

    def __init__(
        self, edges: ByType[EdgeList], num_src_nodes: ByType[int], num_dst_nodes: ByType[int]
    ) -> None:
        lists = edge_lists(edges)
        src = node_counts(num_src_nodes, lists, (0,), "num_src_nodes")
        dst = node_counts(num_dst_nodes, lists, (1,), "num_dst_nodes")
        for ntype, count in dst.items():
            if count > src.get(ntype, count):
                raise GraphError(
                    f"a block's destinations are the first of its sources, but it has {count:,} "
                    f"destinations and {src[ntype]:,} sources{of_type(ntype)}"
                )
        self._build(lists, {"src": src, "dst": dst})

    @property
    def srctypes(self) -> list[str]:
        """The node types of the sources."""
        return list(self.frames["src"])

    @property
    def dsttypes(self) -> list[str]:
        """The node types of the destinations."""
        return list(self.frames["dst"])

    @property
    def srcdata(self) -> ColumnMap:
        """The sources' columns by name. With several types, each is a dict by type."""
        return self._data("src")

    @property
    def dstdata(self) -> ColumnMap:
        """The destinations' columns by name. With several types, each is a dict by type."""
        return self._data("dst")

    @property
    def srcnodes(self) -> TypeView:
        """`srcnodes[ntype].data` gives the columns of one type of source."""
        return self._nodes("src")

    @property
    def dstnodes(self) -> TypeView:
        """`dstnodes[ntype].data` gives the columns of one type of destination."""
        return self._nodes("dst")

    def num_src_nodes(self, ntype: str | None = None) -> int:
        """The number of sources of one type, or with None of all."""
        return self._count("src", ntype)

    def num_dst_nodes(self, ntype: str | None = None) -> int:
        """The number of destinations of one type, or with None of all."""
        return self._count("dst", ntype)

    def __getitem__(self, etype: AnyType) -> "Block":
        """The block of one edge type. It shares its columns with this one."""
        return Block.unchecked(*self._one_type(etype))
