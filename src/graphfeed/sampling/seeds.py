"""Seeds, as users give them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from graphfeed import _released
from graphfeed._util.aliases import Ids, Numbers
from graphfeed.graph.edges import EdgeList
from graphfeed.graph.names import AnyType, ByType
from graphfeed.sampling.time_cuts import Moment, split_fields


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Seeds:
    """What to sample around: exactly one of `nodes`, `edges` and `pairs`, and what goes with them.

    For seeds of several types, make every argument a dict by type. A `Sampler` gets each batch's
    seeds in the same form, as NumPy arrays. Seed edges then come with their ends, in `pairs`.

    Attributes:
        nodes: Node ids, or a mask.
        edges: The ids of edges of the topology, or a mask.
        pairs: `(sources, destinations)`, which need not be edges of the topology.
        type: The seeds' node or edge type.
        time: A time for each seed, as numbers or as NumPy's dates.
        label: A row for each seed, which its batch carries along.
        negatives: Each edge's or pair's own negatives: destinations, of shape `(N,)` or `(N, k)`,
            or both ends, of shape `(2, N, k)`.
        ids: The edge ids of `pairs`, by which their features are joined. Without them, a pair's id
            is its position.
        positions: In a batch, each seed's position among all the seeds of its type. The samplers
            give it as `input_id`.
        indexes: For pairs that are ranked in groups, as in GraphBolt's test sets, each one's
            group. Samplers do not read it; look up a batch's groups by its `input_id`.

    Example:
        ```python
        seeds = gf.Seeds(nodes=train_ids, label=labels[train_ids])
        links = gf.Seeds(pairs=([0, 1], [5, 6]), negatives=[7, 8])
        ```
    """

    nodes: ByType[Ids] | None = None
    edges: ByType[Ids] | None = None
    pairs: ByType[EdgeList] | None = None
    type: AnyType | None = None
    time: ByType[Numbers] | None = None
    label: ByType[Numbers] | None = None
    negatives: ByType[Ids | Sequence[Ids]] | None = None
    ids: ByType[Ids] | None = None
    positions: ByType[Ids] | None = None
    indexes: ByType[Ids] | None = None

    def __post_init__(self) -> None:
        given = [each for each in (self.nodes, self.edges, self.pairs) if each is not None]
        edges_with_ends = self.nodes is None and self.positions is not None
        if len(given) != 1 and not (given and edges_with_ends):
            raise TypeError("Seeds takes exactly one of nodes=, edges= and pairs=")
        if self.nodes is not None and self.negatives is not None:
            raise TypeError("negatives go with edges= or pairs=, not with nodes=")
        if self.ids is not None and self.pairs is None:
            raise TypeError("ids= goes with pairs=")
        if isinstance(given[0], Mapping) and self.type is not None:
            raise TypeError("seeds that are a dict by type need no type=")

    def split(self, *times: Moment) -> tuple["Seeds", ...]:
        """Cut the seeds by their times, as into those for training, validation and testing.

        Args:
            *times: Where to cut, in ascending order. If the seeds' times are dates, these are dates
                or texts such as `"2010-01-01"`, in UTC unless they name a zone. Otherwise they are
                numbers. A seed whose time is a cut belongs to the later part.

        Returns:
            One part more than there are cuts. Each has its seeds in their old order, with their
                rows of every field. A batch's `input_id` counts within its part.

        Example:
            ```python
            days = np.array(["2024-03-01", "2023-07-09", "2024-01-01"], "datetime64[D]")
            train, test = gf.Seeds(nodes=[7, 7, 9], time=days).split("2024-01-01")
            assert (train.nodes.tolist(), test.nodes.tolist()) == ([7], [7, 9])
            ```
        """
        return tuple(replace(self, **fields) for fields in split_fields(self, times))


__getattr__ = _released.old_names("sampling.seeds")
