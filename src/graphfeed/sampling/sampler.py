"""The protocol of a sampler."""

from abc import ABC, abstractmethod

import numpy as np

from graphfeed._util.aliases import Sample
from graphfeed.samples.identity import identify
from graphfeed.sampling.seeds import Seeds
from graphfeed.topology.topology import Topology


class Sampler(ABC):
    """Makes one minibatch from its seeds. Subclass it, and define `sample`.

    `gf.sample` then gives it epochs, all cores, stores, Dask, resuming and DDP. A store keeps the
    columns that it puts on a graph. A job that was stopped goes on only if the class's code and
    all the sampler's attributes are the same, and otherwise starts afresh.

    Example:
        ```python
        class OneHop(gf.Sampler):
            def sample(self, graph, seeds, rng):
                src, dst, edge_ids = graph.sample_neighbors(seeds.nodes, 5, rng)
                return graph.subgraph(np.union1d(seeds.nodes, src))

        subgraphs = gf.sample(graph, train_ids, OneHop(), batch_size=256)
        ```
    """

    @abstractmethod
    def sample(self, graph: Topology, seeds: Seeds, rng: np.random.Generator) -> Sample:
        """Draw one minibatch. It may be called on several threads at once, and in any order.

        The result must depend on the arguments and the sampler's attributes alone, so take every
        random number from `rng`, and change nothing.

        Args:
            graph: The graph to sample from.
            seeds: This batch's seeds, as NumPy arrays, with their `positions` among all the seeds.
            rng: A generator that is seeded for this batch of this epoch.

        Returns:
            A graph whose nodes and edges have their ids in `gf.NID` and `gf.EID`; or graphs,
                tensors, arrays and plain values in tuples, lists and dicts.
        """

    def __repr__(self) -> str:
        return describe(self)


def describe(sampler: Sampler) -> str:
    """Stores and loader states hold this text, so it has no address and no text of the user's."""
    slots = [name for kind in type(sampler).__mro__ for name in vars(kind).get("__slots__", ())]
    names = [name for name in (*vars(sampler), *slots) if not name.startswith("__")]
    fields = ", ".join(f"{name}={_shown(getattr(sampler, name, None))}" for name in names)
    return f"{type(sampler).__name__}({fields})"


def _shown(value: object) -> str:
    if isinstance(value, int | float | None):
        return str(value)
    if isinstance(value, list | tuple) and len(value) <= 16:
        return f"[{', '.join(map(_shown, value))}]"
    return f"<{type(value).__name__} {identify(value, code=False)!s:.8}>"
