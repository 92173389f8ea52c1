"""How often a store's samples use each node's row, and what a cache would make of that."""

import numpy as np

from graphfeed._runtime.progress_bar import progress_bar
from graphfeed._util.aliases import Array, Fields
from graphfeed.graph.ids import first_outside
from graphfeed.graph.names import NID
from graphfeed.graph.structure import Structure
from graphfeed.interop.walk import leaves
from graphfeed.planning.survey import Usage
from graphfeed.store.reader import SampleStore

_MOST_ROWS = 1 << 32  # a count takes four bytes a row


def _node_ids(sample: object) -> dict[str, Array]:
    found: dict[str, list[Array]] = {}
    for graph in (leaf for leaf in leaves(sample) if isinstance(leaf, Structure)):
        for ntype, frame in graph.frames[graph.ends[0]].items():
            if NID in frame.columns and frame.rows:
                found.setdefault(ntype, []).append(np.asarray(frame.columns[NID]).reshape(-1))
    return {ntype: np.concatenate(ids) for ntype, ids in found.items()}


def measure_reuse(store: SampleStore, most: int) -> list[Fields]:
    """By node type, over up to `most` samples that are spread through the store."""
    known, usages = store.metadata(), dict[str, Usage]()
    counts, ends = known.get("num_nodes", {}), np.cumsum(known["num_samples"])
    picks = np.linspace(0, ends[-1] - 1, min(most, ends[-1])).round().astype(int)
    with progress_bar("Reading ids", len(picks), None) as advance:
        for pick, epoch in zip(picks, np.searchsorted(ends, picks, "right"), strict=True):
            for ntype, ids in _node_ids(store.epoch(epoch)[pick - ends[epoch]]).items():
                if ids.dtype.kind == "i" and first_outside(ids, _MOST_ROWS) is None:
                    usage = usages.setdefault(ntype, Usage(0))
                    usage.grow(max(int(ids.max()) + 1, min(_MOST_ROWS, counts.get(ntype, 0))))
                    usage.add(ids)
            advance(1)
    return [_curve(ntype, usage, len(picks)) for ntype, usage in usages.items()]


def _curve(ntype: str, usage: Usage, samples: int) -> Fields:
    rows = len(usage.counts)
    return {
        "type": ntype,
        "samples": samples,
        "rows": rows,
        "rows_used": int(usage.histogram[1:].sum()),
        "uses": usage.uses,
        "hit_rates": [
            {"share": percent / 100, "hit_rate": usage.hits(rows * percent // 100) / usage.uses}
            for percent in range(101)
        ],
    }
