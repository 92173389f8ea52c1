"""How often a store's samples use each node's row, and what a cache would make of that."""

import os
from typing import Any

import numpy as np

from graphfeed._runtime.progress_bar import progress_bar
from graphfeed._util.aliases import Array
from graphfeed._util.extras import import_extra
from graphfeed.cli.common_flags import type_name
from graphfeed.cli.terminal import inert
from graphfeed.graph.ids import first_outside
from graphfeed.graph.names import NID
from graphfeed.graph.structure import Structure
from graphfeed.interop.walk import leaves
from graphfeed.planning.survey import Usage
from graphfeed.store.reader import SampleStore

_MOST_ROWS = 1 << 32  # a count takes four bytes a row


def _node_ids(sample: Any) -> dict[str, Array]:
    found: dict[str, list[Array]] = {}
    for graph in leaves(sample):
        for ntype, frame in (
            graph.frames[graph.ends[0]].items() if isinstance(graph, Structure) else ()
        ):
            if NID in frame.columns and frame.rows:
                found.setdefault(ntype, []).append(np.asarray(frame.columns[NID]).reshape(-1))
    return {ntype: np.concatenate(ids) for ntype, ids in found.items()}


def measure(store: SampleStore, most: int) -> list[dict[str, Any]]:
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


def _curve(ntype: str, usage: Usage, samples: int) -> dict[str, Any]:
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


def new_figure(path: str) -> Any:
    """It is made first, so that what would stop the plot does not wait for the samples."""
    import_extra("matplotlib", "plot", "--plot")
    if not path.lower().endswith((".png", ".svg", ".pdf")):
        raise ValueError(f"--plot takes a file that ends in .png, .svg or .pdf, but got {path!r}")
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise FileNotFoundError(f"there is no folder for {path!r}")
    from matplotlib.figure import Figure

    return Figure(figsize=(6, 4), layout="constrained")


def draw(figure: Any, curves: list[dict[str, Any]], path: str) -> None:
    if not curves:
        raise ValueError("there is nothing to plot: no sample that was read has node ids")
    axes, lines, labels = figure.subplots(), [], []
    for curve in curves:
        points = [(100 * each["share"], 100 * each["hit_rate"]) for each in curve["hit_rates"]]
        lines += axes.plot(*zip(*points, strict=True))
        labels.append(f"{inert(type_name(curve['type'])) or 'nodes'} ({curve['rows']:,} rows)")
    for label in axes.legend(lines, labels, loc="lower right").get_texts():
        label.set_parse_math(False)
    axes.set(xlim=(0, 100), ylim=(0, 101), ylabel="hit rate, %")
    axes.set_xlabel("cache size, in % of the rows, most used first")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=150)
