"""What samplers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch

from graphfeed._util.aliases import Array
from graphfeed._util.arguments import one_of, whole_number
from graphfeed._util.messages import listing
from graphfeed.errors import GraphError
from graphfeed.graph.edges import Edges
from graphfeed.graph.frames import Frame
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import EID, ETYPE, NID, NTYPE, EdgeType
from graphfeed.sampling.exclusion import Targets
from graphfeed.sampling.expansion import Drawn, Expansion, Roots, Rules
from graphfeed.sampling.neighborhoods import neighborhoods
from graphfeed.sampling.seeds import Columns, SeedTable, count_of, node_seeds
from graphfeed.topology.topology import Topology

MOST_NEIGHBORS = (1 << 31) - 1
Fanouts = Sequence[int | Mapping[Any, int]]


class Sampler(ABC):
    """A sampler holds only its arguments, and its `repr` gives them all."""

    gives_blocks = False

    @abstractmethod
    def seed_table(self, graph: Topology, seeds: Any) -> SeedTable:
        """The user's seeds, checked. It raises if this sampler cannot be used on `graph`."""

    @abstractmethod
    def sample(self, graph: Topology, seeds: Columns, key: int) -> Any:
        """One batch, which depends on these arguments alone."""


class LayeredSampler(Sampler):
    """Draws some in-neighbours of each node, a number of times over."""

    _fanouts_name: ClassVar[str] = "fanouts"

    def __init__(self, fanouts: Fanouts, rules: Rules) -> None:
        if (
            isinstance(fanouts, str | Mapping)
            or not hasattr(fanouts, "__len__")
            or not len(fanouts)
        ):
            raise ValueError(
                f"{self._fanouts_name} must be a list of a fan-out per layer, but is {fanouts!r}"
            )
        self.fanouts = [
            {etype: _fanout(count) for etype, count in layer.items()}
            if isinstance(layer, Mapping)
            else _fanout(layer)
            for layer in fanouts
        ]
        one_of(rules.strategy, "strategy", ("uniform", "last"))
        for name, value in (("weights", rules.weights), ("time", rules.time)):
            if value is not None and (not isinstance(value, str) or not value):
                raise TypeError(f"{name} is the name of one of the topology's edata, not the data")
        if rules.strategy == "last" and (not rules.time or rules.replace or rules.weights):
            raise ValueError("strategy='last' needs time=, and takes neither replace nor weights")
        # In merged trees, one seed would see what another drew from its future.
        disjoint = bool(rules.disjoint or rules.time)
        self.rules = rules._replace(replace=bool(rules.replace), disjoint=disjoint)

    replace = property(lambda self: self.rules.replace)
    disjoint = property(lambda self: self.rules.disjoint)

    def __repr__(self) -> str:
        changed = {k: v for k, v in self.rules._asdict().items() if v != Rules._field_defaults[k]}
        options = "".join(f", {name}={value!r}" for name, value in changed.items())
        return f"{type(self).__name__}({self.fanouts}{options})"

    def check(self, graph: Topology) -> None:
        self.layers(graph)
        neighborhoods(graph, self.rules.weights, self.rules.time)

    def seed_table(self, graph: Topology, seeds: Any) -> SeedTable:
        self.check(graph)
        return node_seeds(graph, seeds, self.rules.time)

    def layers(self, graph: Topology) -> list[dict[EdgeType, int]]:
        """The fan-outs by edge type, in the order that they were given."""
        return [_by_etype(layer, graph) for layer in self.fanouts]

    @abstractmethod
    def around(
        self, graph: Topology, roots: Roots, targets: dict[EdgeType, list[Targets]], key: int
    ) -> Any:
        """The blocks or the graph around `roots`, which come first in it, without `targets`."""


def _fanout(count: Any) -> int:
    count = whole_number(count, "a fan-out", -1)
    if count > MOST_NEIGHBORS:
        raise ValueError(f"a fan-out may be at most {MOST_NEIGHBORS:,}; -1 takes all neighbours")
    return int(count)


def _by_etype(layer: int | dict[Any, int], graph: Topology) -> dict[EdgeType, int]:
    if isinstance(layer, int):
        return dict.fromkeys(graph.relations, layer)
    fanouts = {graph.to_canonical_etype(name): count for name, count in layer.items()}
    if missing := [etype for etype in graph.relations if etype not in fanouts]:
        raise GraphError(f"the fan-outs leave out {listing(missing)}; give 0 to sample none")
    return fanouts


def roots_of(seeds: Columns) -> Roots:
    roots, first = Roots({}, {}, {}), 0
    for ntype, columns in seeds.items():
        roots.nodes[ntype] = columns["id"]
        roots.groups[ntype] = first + np.arange(count_of(columns))
        first += count_of(columns)
        if "time" in columns:
            roots.times[ntype] = columns["time"]
    return roots


def seed_fields(seeds: Columns) -> dict[str, dict[Any, Any]]:
    """What a sample says of its seed nodes, by field and then by type."""
    names = {"position": "input_id", "time": "seed_time", "label": "seed_label"}
    return {
        field: {ntype: torch.from_numpy(columns[name]) for ntype, columns in seeds.items()}
        for name, field in names.items()
        if all(name in columns for columns in seeds.values())
    }


def seed_attrs(seeds: Columns) -> dict[str, Any]:
    """The `attrs` of a graph whose first nodes are its seeds."""
    fields = seed_fields(seeds)
    fields["batch_size"] = {ntype: count_of(columns) for ntype, columns in seeds.items()}
    return {name: as_attr(by_type) for name, by_type in fields.items()}


def as_attr(by_type: dict[Any, Any]) -> Any:
    """As in PyG, a value stands alone only where the types have no names."""
    return next(iter(by_type.values())) if set(by_type) in ({NTYPE}, {ETYPE}) else by_type


def as_nodes(graph: Topology, by_type: dict[str, Any]) -> Any:
    """As in DGL, node ids are a dict only where the graph has several node types."""
    return next(iter(by_type.values())) if len(graph.counts) == 1 else by_type


def frame_of(**columns: Array) -> Frame:
    return Frame(count_of(columns), {k: torch.from_numpy(v) for k, v in columns.items()})


def node_frames(expansion: Expansion, disjoint: bool) -> dict[str, Frame]:
    frames = {ntype: frame_of(**{NID: expansion.nodes(ntype)}) for ntype in expansion.counts()}
    for ntype, frame in frames.items() if disjoint else ():
        frame.columns["batch"] = torch.from_numpy(expansion.batch_vector(ntype))
    return frames


def edge_parts(drawn: dict[EdgeType, Drawn]) -> tuple[dict[EdgeType, Edges], dict[Any, Frame]]:
    adjacency = {t: Edges(*map(torch.from_numpy, each[:2])) for t, each in drawn.items()}
    return adjacency, {etype: frame_of(**{EID: each.ids}) for etype, each in drawn.items()}


def graph_of(nodes: dict[str, Frame], drawn: dict[EdgeType, Drawn]) -> Graph:
    adjacency, edges = edge_parts(drawn)
    return Graph.unchecked(adjacency, {"node": nodes, "edge": edges})


def ids_of(frames: dict[str, Frame]) -> dict[str, torch.Tensor]:
    return {ntype: frame[NID] for ntype, frame in frames.items()}
