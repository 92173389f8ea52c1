"""Negative pairs for link prediction."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xxhash

from graphfeed._runtime.random import derive, integers
from graphfeed._util.aliases import Array, Ids, Numbers
from graphfeed._util.arguments import one_of, whole_number
from graphfeed._util.capacity import refuse_beyond_memory
from graphfeed.errors import SampleError
from graphfeed.graph.names import ByType
from graphfeed.topology.checked_arrays import as_numbers

MOST_NEGATIVES = 1 << 20


@dataclass(frozen=True, repr=False, eq=False)
class Negatives:
    """How a `LinkSampler` draws negative pairs. By default, their ends are uniform.

    If the sampler's `time` is the nodes', only nodes that exist by the seed's time are drawn.

    Attributes:
        k: How many to draw for each positive pair.
        corrupt: "dst" keeps the positive's source, and "both" draws that too.
        layout: The fields of a `HopSampler`'s batch. "binary" has `edge_label_index` and
            `edge_label`, and "triplet" has `src_index`, `dst_pos_index` and `dst_neg_index`.
        weights: Nodes are drawn in proportion to these: the name of one of the topology's ndata, a
            number for each node, or a dict of those by node type.
        among: The only nodes that may be drawn: ids, a mask, or a dict of either by node type.
            Without a dict, this and `weights` are for the type of the seeds' destinations.
        true_edges: "reject" draws again if a pair is its own positive, or an edge of the sampled
            graph. If the edges have times, only those that the seed may see count.

    Example:
        ```python
        sampler = gf.LinkSampler(gf.HopSampler([10]), gf.Negatives(5, layout="triplet"))
        ```
    """

    k: int
    corrupt: str = "dst"
    layout: str = "binary"
    weights: str | ByType[Numbers] | None = None
    among: ByType[Ids] | None = None
    true_edges: str = "allow"

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", whole_number(self.k, "the number of negatives"))
        if self.k > MOST_NEGATIVES:
            raise ValueError(f"a positive may have at most {MOST_NEGATIVES:,} negatives")
        one_of(self.corrupt, "corrupt", ("dst", "both"))
        one_of(self.layout, "layout", ("binary", "triplet"))
        if self.layout == "triplet" and self.corrupt == "both":
            raise ValueError("a triplet has one source, so layout='triplet' needs corrupt='dst'")

        one_of(self.true_edges, "true_edges", ("allow", "reject"))
        for name in ("weights", "among"):
            object.__setattr__(self, name, _copied(getattr(self, name), name))

    @cached_property
    def _text(self) -> str:
        more = {"weights": _shown(self.weights), "among": _shown(self.among)}
        more["true_edges"] = repr(self.true_edges) * (self.true_edges != "allow")
        rest = "".join(f", {name}={text}" for name, text in more.items() if text)
        return f"Negatives(k={self.k}, corrupt={self.corrupt!r}, layout={self.layout!r}{rest})"

    def __repr__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Negatives) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def draw(self, positives: int, num_src: int, num_dst: int, key: int) -> dict[str, Array]:
        """Uniform columns, with a row per positive."""
        ends = {"neg_dst": num_dst} | ({"neg_src": num_src} if self.corrupt == "both" else {})
        count = positives * self.k
        refuse_beyond_memory(32 * count, f"{count:,} negatives in one batch", SampleError)
        return {
            name: integers(count, max(1, nodes), derive(key, n)).reshape(-1, self.k)
            for n, (name, nodes) in enumerate(ends.items() if self.k else ())
        }


def _copied(given: object, name: str) -> object:
    if isinstance(given, Mapping):
        return {ntype: _copied(each, name) for ntype, each in given.items()}
    if given is None or (isinstance(given, str) and name == "weights"):
        return given
    return as_numbers(given, f"the negatives' {name}").copy()


def _shown(given: object) -> str:
    if isinstance(given, Mapping):
        return "{" + ", ".join(f"{ntype!r}: {_shown(each)}" for ntype, each in given.items()) + "}"
    if isinstance(given, np.ndarray):
        return f"<{given.dtype}{list(given.shape)} {xxhash.xxh3_64_hexdigest(given.tobytes())}>"
    return "" if given is None else repr(given)
