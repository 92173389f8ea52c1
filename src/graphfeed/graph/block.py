"""One layer of a sampled computation."""

from collections.abc import MutableMapping
from typing import Any

from graphfeed.errors import GraphError
from graphfeed.graph.edges import edge_lists, node_counts, stack_edges
from graphfeed.graph.frames import TypeView
from graphfeed.graph.names import AnyType, of_type
from graphfeed.graph.structure import Structure


class Block(Structure):
    """Edges from source nodes to destination nodes, which are the first of the sources.

        block = gf.Block(([1, 2, 2], [0, 0, 1]), num_src_nodes=3, num_dst_nodes=2)
        block.srcdata[gf.NID] = torch.tensor([40, 7, 19])

    With several types, `edges` is a dict by `(source, relation, destination)` and the counts are
    dicts by node type.
    """

    is_block = True
    ends = ("src", "dst")

    def __init__(self, edges: Any, num_src_nodes: Any, num_dst_nodes: Any) -> None:
        lists = edge_lists(edges)
        src = node_counts(num_src_nodes, lists, (0,), "num_src_nodes")
        dst = node_counts(num_dst_nodes, lists, (1,), "num_dst_nodes")
        for ntype, count in dst.items():
            if count > src.get(ntype, count):
                raise GraphError(
                    f"a block's destinations are the first of its sources, but it has {count:,} "
                    f"destinations and {src[ntype]:,} sources{of_type(ntype)}"
                )
        self._build(stack_edges(lists), {"src": src, "dst": dst})

    @property
    def srctypes(self) -> list[str]:
        return list(self.frames["src"])

    @property
    def dsttypes(self) -> list[str]:
        return list(self.frames["dst"])

    @property
    def srcdata(self) -> MutableMapping[str, Any]:
        return self._data("src")

    @property
    def dstdata(self) -> MutableMapping[str, Any]:
        return self._data("dst")

    @property
    def srcnodes(self) -> TypeView:
        return self._nodes("src")

    @property
    def dstnodes(self) -> TypeView:
        return self._nodes("dst")

    def num_src_nodes(self, ntype: str | None = None) -> int:
        return self._count("src", ntype)

    def num_dst_nodes(self, ntype: str | None = None) -> int:
        return self._count("dst", ntype)

    def __getitem__(self, etype: AnyType) -> "Block":
        """The block of one edge type. It shares its columns with this one."""
        found = self.to_canonical_etype(etype)
        return Block.unchecked(
            {found: self.adjacency[found]},
            {
                "src": {found[0]: self.frames["src"][found[0]]},
                "dst": {found[2]: self.frames["dst"][found[2]]},
                "edge": {found: self.frames["edge"][found]},
            },
        )
