"""What a sample says of its seeds and its nodes, in the forms that DGL and PyG give."""

from typing import TypeVar

import torch

from graphfeed._util.aliases import Array
from graphfeed.graph.frames import Frame
from graphfeed.graph.names import ETYPE, NID, NTYPE, AnyType
from graphfeed.sampling.seed_table import Columns, count_of
from graphfeed.topology.topology import Topology

_T = TypeVar("_T")
_Type = TypeVar("_Type", bound=AnyType)
Nodes = torch.Tensor | dict[str, torch.Tensor]
#: Arrays by the name of their field, and then by type.
ByField = dict[str, dict[AnyType, Array]]

#: The field that each of the seeds' columns becomes, for nodes and for edges or pairs.
OF_NODES = {"position": "input_id", "time": "seed_time", "label": "seed_label"}
OF_LINKS = {"position": "input_id", "id": "edge_label_id", "label": "edge_label"}


def seed_fields(seeds: Columns, names: dict[str, str] = OF_NODES) -> ByField:
    """The fields for those of the columns in `names` that every type of seed has."""
    return {
        field: {type_: columns[name] for type_, columns in seeds.items()}
        for name, field in names.items()
        if all(name in columns for columns in seeds.values())
    }


def seed_attrs(seeds: Columns) -> dict[str, object]:
    """The `attrs` of a graph whose first nodes are its seeds."""
    counts = {ntype: count_of(columns) for ntype, columns in seeds.items()}
    return as_attrs(seed_fields(seeds)) | {"batch_size": as_attr(counts)}


def as_attrs(fields: ByField) -> dict[str, object]:
    return {
        name: as_attr({type_: torch.from_numpy(values) for type_, values in by_type.items()})
        for name, by_type in fields.items()
    }


def as_attr(by_type: dict[_Type, _T]) -> _T | dict[_Type, _T]:
    """As in PyG, a value stands alone only where the types have no names."""
    return next(iter(by_type.values())) if set(by_type) in ({NTYPE}, {ETYPE}) else by_type


def as_nodes(graph: Topology, by_type: dict[str, torch.Tensor]) -> Nodes:
    """As in DGL, node ids are a dict only where the graph has several node types."""
    return next(iter(by_type.values())) if len(graph.counts) == 1 else by_type


def nodes_in(graph: Topology, frames: dict[str, Frame]) -> Nodes:
    return as_nodes(graph, {ntype: frame[NID] for ntype, frame in frames.items()})
