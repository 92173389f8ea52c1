"""What graphfeed's own samplers have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import ClassVar

import numpy as np

from graphfeed._runtime.random import key_from
from graphfeed._util.aliases import Sample
from graphfeed._util.arguments import one_of
from graphfeed._util.messages import listing
from graphfeed.errors import GraphError
from graphfeed.graph.block import Block
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import AnyType, ByType, EdgeType, is_etype
from graphfeed.sampling.exclusion import Targets
from graphfeed.sampling.expansion import Roots, Rules
from graphfeed.sampling.neighborhoods import neighborhoods
from graphfeed.sampling.sampler import Sampler
from graphfeed.sampling.seed_table import Columns, SeedTable, node_seeds
from graphfeed.sampling.seeds import Seeds
from graphfeed.sampling.times import warn_of_untimed, with_times
from graphfeed.topology.queries import checked_fanout
from graphfeed.topology.topology import Topology

Fanouts = Sequence[ByType[int]]
Types = AnyType | Iterable[AnyType]


def type_list(given: Types) -> tuple[AnyType, ...]:
    """From one type or several. A set is sorted, so that a sampler's `repr` does not vary."""
    if isinstance(given, str) or is_etype(given):
        return (given,)
    return tuple(sorted(given, key=str) if isinstance(given, set | frozenset) else given)


class BuiltinSampler(Sampler):
    """One of graphfeed's. It holds only its arguments, and its `repr` gives them all.

    `gf.sample` calls it, and any subclass, with seeds that are checked already and with a key for
    graphfeed's own generator, whose draws are the same under every version of NumPy.
    """

    gives_blocks = False

    @abstractmethod
    def seed_table(self, graph: Topology, seeds: object) -> SeedTable:
        """The user's seeds, checked. It raises if this sampler cannot be used on `graph`."""

    def sample(  # type: ignore[override]  # released as `key`, and taken as `rng` too
        self,
        graph: Topology,
        seeds: Seeds | Columns,
        key: np.random.Generator | int | None = None,
        *,
        rng: np.random.Generator | None = None,
    ) -> Sample:
        """Draw one minibatch. Your own `Sampler` may call this with the arguments that it got.

        Args:
            graph: The graph to sample from.
            seeds: The batch's `Seeds`; or, from `gf.sample`, their columns as a dict by type.
            key: A generator; or, from `gf.sample`, a 64-bit number.
            rng: Another name for `key`.

        Returns:
            The sample that the class describes.
        """
        if not isinstance(seeds, dict) or not all(isinstance(c, dict) for c in seeds.values()):
            seeds = self._batch_columns(graph, seeds)
        number = key if isinstance(key, int | np.integer) else key_from(key or rng)
        return self._draw_batch(graph, seeds, int(number))

    def _batch_columns(self, graph: Topology, seeds: object) -> Columns:
        table = self.seed_table(graph, seeds)
        return table.take(np.arange(len(table)))

    def _draw_batch(self, graph: Topology, seeds: Columns, key: int) -> Sample:
        raise NotImplementedError


class LayeredSampler(BuiltinSampler):
    """Draws some in-neighbours of each node, a number of times over."""

    _fanouts_name: ClassVar[str] = "fanouts"

    def __init__(self, fanouts: Fanouts, rules: Rules) -> None:
        if isinstance(fanouts, str | Mapping) or not isinstance(fanouts, Sized) or not len(fanouts):
            raise ValueError(
                f"{self._fanouts_name} must be a list of a fan-out per layer, but is {fanouts!r}"
            )
        self.fanouts = [
            {etype: checked_fanout(count) for etype, count in layer.items()}
            if isinstance(layer, Mapping)
            else checked_fanout(layer)
            for layer in fanouts
        ]
        one_of(rules.strategy, "strategy", ("uniform", "last"))
        for name, value in (("weights", rules.weights), ("time", rules.time)):
            if value is not None and (not isinstance(value, str) or not value):
                raise TypeError(
                    f"{name} is the name of one of the topology's edata or ndata, not the data"
                )
        if rules.strategy == "last" and (not rules.time or rules.replace or rules.weights):
            raise ValueError("strategy='last' needs time=, and takes neither replace nor weights")
        for name in ("untimed", "inclusive"):
            if getattr(rules, name) and not rules.time:
                raise ValueError(f"{name} has no effect without time=")
        # In merged trees, one seed would see what another drew from its future.
        disjoint = bool(rules.disjoint or rules.time)
        self.rules = rules._replace(
            replace=bool(rules.replace), inclusive=bool(rules.inclusive), disjoint=disjoint
        )

    replace = property(lambda self: self.rules.replace)
    disjoint = property(lambda self: self.rules.disjoint)

    def __repr__(self) -> str:
        changed = {k: v for k, v in self.rules._asdict().items() if v != Rules._field_defaults[k]}
        options = "".join(f", {name}={value!r}" for name, value in changed.items())
        return f"{type(self).__name__}({self.fanouts}{options})"

    def check(self, graph: Topology) -> None:
        layers = self.layers(graph)
        neighborhoods(graph, self.rules.weights, self.rules.time)
        if self.rules.time:
            drawn = [etype for etype in graph.relations if any(each[etype] for each in layers)]
            warn_of_untimed(graph, self.rules.time, self.rules.untimed, drawn)

    def seed_table(self, graph: Topology, seeds: object) -> SeedTable:
        self.check(graph)
        return with_times(graph, node_seeds(graph, seeds), self.rules.time)

    def layers(self, graph: Topology) -> list[dict[EdgeType, int]]:
        """The fan-outs by edge type, in the order that they were given."""
        return [_by_etype(layer, graph) for layer in self.fanouts]

    @abstractmethod
    def around(
        self, graph: Topology, roots: Roots, targets: dict[EdgeType, list[Targets]], key: int
    ) -> Graph | list[Block]:
        """The blocks or the graph around `roots`, which come first in it, without `targets`."""


def _by_etype(layer: int | dict[AnyType, int], graph: Topology) -> dict[EdgeType, int]:
    if isinstance(layer, int):
        return dict.fromkeys(graph.relations, layer)
    fanouts = {graph.to_canonical_etype(name): count for name, count in layer.items()}
    if missing := [etype for etype in graph.relations if etype not in fanouts]:
        raise GraphError(f"the fan-outs leave out {listing(missing)}; give 0 to sample none")
    return fanouts
