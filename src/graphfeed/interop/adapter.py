"""What the rest of graphfeed needs from a kind of graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

from graphfeed.errors import SampleError
from graphfeed.graph.frames import Column, ColumnMap
from graphfeed.graph.marks import LazyFeature, PlacedMark, is_mark
from graphfeed.graph.names import NID, AnyType, Part, of_type
from graphfeed.graph.structure import Structure

#: One of our graphs, DGL's or PyG's. Neither framework is imported for its types.
AnyGraph: TypeAlias = Any
#: Takes a tensor to a device, or whatever else a graph may hold.
Move = Callable[[Any], Any]
#: Batches the `attrs` of several graphs.
Collate = Callable[[list[ColumnMap]], dict[str, Column]]

HOP_FIELDS = frozenset({"input_id", "num_sampled_nodes"})

NO_PYG_BLOCKS = (
    "format='pyg' cannot give blocks: DGL's way of sampling draws every destination again at each "
    "layer, so blocks do not merge into one exact Data. Sample in hop order (HopSampler, or PyG's "
    "NeighborLoader), or use format='native' and pass each Block.edge_index to PyG's layers."
)


@dataclass(slots=True, eq=False)
class Table:
    """The columns of one node or edge type in one graph, whatever the framework.

    `ids` are the rows' original ids, or None where the graph has none.
    """

    part: Part
    type: AnyType
    rows: int
    columns: ColumnMap
    ids: Column

    #: Where a user is told to put ids that are missing.
    ID_HOMES = {  # noqa: RUF012
        "node": "ndata[NID]",
        "src": "srcdata[NID]",
        "dst": "dstdata[NID]",
        "edge": "edata[EID]",
    }

    @property
    def kind(self) -> str:
        return "edge" if self.part == "edge" else "node"

    def marks(self) -> list[tuple[str, LazyFeature]]:
        return [(name, value) for name, value in self.columns.items() if is_mark(value)]

    def put_mark(self, name: str, any_type: bool) -> None:
        self.columns[name] = PlacedMark(name, None, self.kind, any_type)

    def put(self, name: str, rows: torch.Tensor) -> None:
        self.columns[name] = rows

    def lacks_ids(self) -> str:
        """The end of a sentence about rows that have no ids."""
        return f"its {self.kind}s{of_type(self.type)} have no ids in {self.ID_HOMES[self.part]}"


@dataclass(slots=True, eq=False)
class _TypedPairs(Table):
    """The seed pairs of one edge type. Their data goes in `attrs`, as a dict by type."""

    #: The dicts that the tables of one graph have made, which its original does not share.
    made: dict[str, dict[AnyType, Column]]

    def put(self, name: str, rows: torch.Tensor) -> None:
        if name not in self.made:
            others = self.columns.get(name)
            self.made[name] = self.columns[name] = dict(others) if isinstance(others, dict) else {}
        self.made[name][self.type] = rows


#: Says whether the column of this name, in this table, goes along in a conversion.
Keep = Callable[[Table, str], bool]


def keep_all(table: Table, name: str) -> bool:
    return True


class Adapter(ABC):
    #: What `format=` calls this kind of graph.
    format: str

    def is_block(self, graph: AnyGraph) -> bool:
        return bool(graph.is_block)

    @abstractmethod
    def copy(self, graph: AnyGraph) -> AnyGraph:
        """A copy that shares the tensors, but whose columns can change on their own."""

    @abstractmethod
    def tables(self, graph: AnyGraph) -> list[Table]: ...

    @abstractmethod
    def to_native(self, graph: AnyGraph, keep: Keep = keep_all) -> Structure:
        """Our kind of graph, with the columns that `keep` allows. The others are never read."""

    @abstractmethod
    def from_native(self, graph: Structure) -> AnyGraph: ...

    @abstractmethod
    def batch(self, graphs: Sequence[AnyGraph], collate: Collate) -> AnyGraph:
        """The disjoint union of plain graphs, marks included. `collate` is for their `attrs`."""

    def batch_by_keys(
        self,
        graphs: Sequence[AnyGraph],
        collate: Collate,
        follow: Sequence[str],
        exclude: Sequence[str],
    ) -> AnyGraph:
        """`batch`, with PyG's `follow_batch` and `exclude_keys`."""
        if follow:
            raise SampleError(
                f"follow_batch is for PyG's graphs, but a sample has a {type(graphs[0]).__name__}. "
                "Its batch tells the graphs apart by batch_num_nodes() and batch_num_edges()."
            )
        graphs = [self.copy(graph) for graph in graphs]
        for graph in graphs:
            for columns in (self.attrs(graph), *(table.columns for table in self.tables(graph))):
                for name in exclude:
                    columns.pop(name, None)
        return self.batch(graphs, collate)

    @abstractmethod
    def move(self, graph: AnyGraph, device: torch.device, move: Move) -> AnyGraph:
        """The graph on `device`. `move` takes one value there. `graph` may be changed."""

    def record_stream(self, graph: AnyGraph, stream: torch.Stream) -> object:
        """Record on `stream` the memory that is in none of the graph's tensors.

        Where that cannot be done, it returns the object whose end frees that memory.
        """
        return None

    def follows_streams(self) -> bool:
        """Whether the framework works on PyTorch's current stream, and not on the default one."""
        return True

    def attrs(self, graph: AnyGraph) -> ColumnMap:
        """What the graph holds beside its tables."""
        return {}

    def extras(self, graph: AnyGraph) -> set[str]:
        """The Python attributes that a user has set on the graph, which no conversion takes."""
        return {name for name in vars(graph) if not name.startswith("_")} - {"attrs"}

    def edge_data(self, graph: AnyGraph, name: str) -> dict[AnyType, Column]:
        """The edge column `name`, for each type that has it."""
        tables = (table for table in self.tables(graph) if table.part == "edge")
        # DGL wraps each tensor in a column, whose `data` it is.
        return {table.type: table.columns[name].data for table in tables if name in table.columns}

    def node_data(self, graph: AnyGraph, name: str) -> dict[AnyType, Column]:
        """The node column `name`, for each type that has it."""
        tables = (table for table in self.tables(graph) if table.part == "node")
        found = {table.type: table.columns[name] for table in tables if name in table.columns}
        return {t: each.data if self.format == "dgl" else each for t, each in found.items()}

    def set_attr(self, graph: AnyGraph, name: str, value: object) -> None:
        self.attrs(graph)[name] = value

    def field(self, graph: AnyGraph, name: str) -> dict[AnyType | None, Column]:
        """One of a sampler's fields by type, or under None where the types have no names."""
        value = self.attrs(graph).get(name)
        return value if isinstance(value, dict) else {} if value is None else {None: value}

    def set_field(self, graph: AnyGraph, name: str, type_: AnyType | None, value: Column) -> None:
        by_type = self.field(graph, name) | {type_: value}
        self.set_attr(graph, name, value if type_ is None else by_type)

    def is_sampled(self, graph: AnyGraph) -> bool:
        """Whether it is a minibatch around seeds, as PyG's neighbour loaders make them."""
        return not HOP_FIELDS.isdisjoint(self.attrs(graph))

    def seed_tables(self, graph: AnyGraph, kind: str) -> list[Table] | None:
        """Tables of just the seed nodes or seed pairs, where the graph has a place for them."""
        attrs = self.attrs(graph)
        if kind != "edge" or not holds_pairs(attrs):
            return None
        ids = pair_ids(attrs)
        if isinstance(ids, dict):
            made: dict[str, dict[AnyType, Column]] = {}
            return [_TypedPairs("edge", t, len(i), attrs, i, made) for t, i in ids.items()]
        return [Table("edge", graph.canonical_etypes[0], len(ids), attrs, ids)]


def tables_by_type(tables: list[Table]) -> dict[AnyType, list[Table]]:
    found: dict[AnyType, list[Table]] = {}
    for table in tables:
        found.setdefault(table.type, []).append(table)
    return found


def id_column(columns: ColumnMap, name: str = NID) -> Column:
    ids = columns.get(name)
    return None if is_mark(ids) else ids


def holds_pairs(fields: ColumnMap) -> bool:
    """Whether these are the fields of a link batch, whose `input_id` numbers pairs, not nodes."""
    return "input_id" in fields and ("edge_label_index" in fields or "src_index" in fields)


def pair_ids(fields: ColumnMap) -> Column:
    """What a link batch's pairs are joined by: edge ids if the seeds were edges, or positions."""
    return fields["edge_label_id" if "edge_label_id" in fields else "input_id"]
