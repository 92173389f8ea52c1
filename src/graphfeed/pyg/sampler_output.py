"""What a sampler drew, in one form for both kinds of graph, and PyG's two forms of that."""

from typing import Any, NamedTuple

import torch
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput

from graphfeed.graph.names import ETYPE, NTYPE, EdgeType


class Output(NamedTuple):
    """Each dict is by type, and an untyped graph has `NTYPE` and `ETYPE`."""

    node: dict[str, torch.Tensor]
    edge_index: dict[EdgeType, torch.Tensor]
    #: Positions among the graph's own edges, or None where a type's edges have none.
    edge: dict[EdgeType, torch.Tensor | None]
    batch: dict[str, torch.Tensor]
    num_sampled_nodes: dict[str, list[int]]
    num_sampled_edges: dict[EdgeType, list[int]]
    #: The edges before they were made bidirectional, if a sampler of the user's kept them.
    original: dict[EdgeType, torch.Tensor]
    #: The values of the loader's fields about the seeds, in PyG's order.
    metadata: Any


def to_pyg(out: Output) -> Any:
    fields = out._asdict()
    del fields["edge_index"], fields["original"], fields["metadata"]
    for end, name in enumerate(("row", "col")):
        fields[name] = {etype: index[end] for etype, index in out.edge_index.items()}
    if NTYPE in out.node:
        alone = {name: next(iter(each.values()), None) for name, each in fields.items()}
        return SamplerOutput(**alone, metadata=out.metadata)
    for name in ("batch", "num_sampled_nodes", "num_sampled_edges"):
        fields[name] = fields[name] or None
    return HeteroSamplerOutput(**fields, metadata=out.metadata)


def from_pyg(out: object, permutation: Any) -> Output:
    """`permutation` is the sampler's, and leads from its numbering of the edges to the graph's."""
    if not isinstance(out, SamplerOutput | HeteroSamplerOutput):
        raise TypeError(
            f"a sampler gives a SamplerOutput or a HeteroSamplerOutput, not {type(out).__name__}"
        )

    def by_type(value: Any, type_: object) -> dict[Any, Any]:
        if value is None:
            return {}
        return {type_: value} if isinstance(out, SamplerOutput) else dict(value)

    def stacked(rows: Any, columns: Any) -> dict[EdgeType, torch.Tensor]:
        rows, columns = by_type(rows, ETYPE), by_type(columns, ETYPE)
        return {etype: torch.stack([rows[etype], columns[etype]]) for etype in rows}

    index, orders = stacked(out.row, out.col), by_type(permutation, ETYPE)
    edge: dict[EdgeType, torch.Tensor | None] = dict.fromkeys(index)
    for etype, ids in by_type(out.edge, ETYPE).items():
        if ids is not None:
            edge[etype] = ids.long() if orders.get(etype) is None else orders[etype][ids.long()]
    node = by_type(out.node, NTYPE)
    if any(ids is not None and (ids < 0).any() for ids in (*node.values(), *edge.values())):
        raise IndexError("the sampler's output has a negative id of a node or an edge")
    return Output(
        node,
        index,
        edge,
        by_type(out.batch, NTYPE),
        by_type(out.num_sampled_nodes, NTYPE),
        by_type(out.num_sampled_edges, ETYPE),
        stacked(out.orig_row, out.orig_col),
        out.metadata,
    )
