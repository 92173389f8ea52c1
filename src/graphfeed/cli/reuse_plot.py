"""The plot of `graphfeed info --plot`."""

import os

from graphfeed._util.aliases import Fields
from graphfeed._util.extras import import_extra
from graphfeed.cli.terminal import inert, type_name


def check_plot(path: str) -> None:
    """It is called first, so that what would stop the plot does not wait for the samples."""
    import_extra("matplotlib", "graphfeed[plot]", "--plot")
    if not path.lower().endswith((".png", ".svg", ".pdf")):
        raise ValueError(f"--plot takes a file that ends in .png, .svg or .pdf, but got {path!r}")
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise FileNotFoundError(f"there is no folder for {path!r}")


def draw(curves: list[Fields], path: str) -> None:
    from matplotlib.figure import Figure

    if not curves:
        raise ValueError("there is nothing to plot: no sample that was read has node ids")
    figure = Figure(figsize=(6, 4), layout="constrained")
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
