"""Negative pairs for link prediction."""

from dataclasses import dataclass

from graphfeed._runtime.random import derive, integers
from graphfeed._util.aliases import Array
from graphfeed._util.arguments import one_of, whole_number
from graphfeed._util.capacity import refuse_beyond_memory
from graphfeed.errors import SampleError

MOST_NEGATIVES = 1 << 20


@dataclass(frozen=True)
class Negatives:
    """How a `LinkSampler` draws negative pairs. Their ends are uniform over all the nodes.

    Attributes:
        k: How many to draw for each positive pair.
        corrupt: "dst" keeps the positive's source, and "both" draws that too.
        layout: The fields of a `HopSampler`'s batch. "binary" has `edge_label_index` and
            `edge_label`, and "triplet" has `src_index`, `dst_pos_index` and `dst_neg_index`.

    Example:
        ```python
        sampler = gf.LinkSampler(gf.HopSampler([10]), gf.Negatives(5, layout="triplet"))
        ```
    """

    k: int
    corrupt: str = "dst"
    layout: str = "binary"

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", whole_number(self.k, "the number of negatives"))
        if self.k > MOST_NEGATIVES:
            raise ValueError(f"a positive may have at most {MOST_NEGATIVES:,} negatives")
        one_of(self.corrupt, "corrupt", ("dst", "both"))
        one_of(self.layout, "layout", ("binary", "triplet"))
        if self.layout == "triplet" and self.corrupt == "both":
            raise ValueError("a triplet has one source, so layout='triplet' needs corrupt='dst'")

    def draw(self, positives: int, num_src: int, num_dst: int, key: int) -> dict[str, Array]:
        """Columns with a row per positive. No edge affects them, so no split can leak in."""
        ends = {"neg_dst": num_dst} | ({"neg_src": num_src} if self.corrupt == "both" else {})
        count = positives * self.k
        refuse_beyond_memory(32 * count, f"{count:,} negatives in one batch", SampleError)
        return {
            name: integers(count, max(1, nodes), derive(key, n)).reshape(-1, self.k)
            for n, (name, nodes) in enumerate(ends.items() if self.k else ())
        }
