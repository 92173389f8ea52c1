"""`graphfeed info`."""

from typing import Annotated, Any

import typer

from graphfeed._util.messages import size_text
from graphfeed.cli import common_flags
from graphfeed.cli.common_flags import type_name
from graphfeed.cli.terminal import print_json, print_rows

_SHOWN_SHARES = (0.01, 0.1, 0.25, 0.5)


def info(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A dataset or a store.")],
    as_json: common_flags.AsJson = False,
    plot: Annotated[
        str | None,
        common_flags.text(
            "Draw a store's hit rate against cache size: .png, .svg or .pdf.", "FILE"
        ),
    ] = None,
    samples: Annotated[
        int, typer.Option(min=0, help="Count the rows' uses in at most this many.")
    ] = 1024,
    storage_options: common_flags.StorageOptions = None,
) -> None:
    """Describe a dataset or a store, and how often its samples use each row.

    Example: graphfeed info samples/train --plot reuse.png
    """
    found = common_flags.opened(path, storage_options)
    if hasattr(found, "ndata"):
        if plot is not None:
            raise ValueError("--plot needs a store: a dataset has no samples to reuse rows")
        show_dataset(found, as_json)
        return
    from graphfeed.cli import reuse

    figure = None if plot is None else reuse.new_figure(plot)
    curves = reuse.measure(found, samples)
    if figure is not None and plot is not None:
        reuse.draw(figure, curves, plot)
    show_store(found, curves, as_json)


def _typed(entry: dict[str, Any]) -> str:
    return ":".join(filter(None, [type_name(entry["type"]), entry["name"]]))


def show_dataset(data: Any, as_json: bool) -> None:
    known = data.metadata()
    if as_json:
        print_json({"kind": "dataset", **known})
        return
    rows: list[list[str]] = [["Graphs", f"{known['graphs']:,}"]] * (known["graphs"] != 1)
    for entry in known["node_types"]:
        ids = data.ids(entry["type"])
        ends = " to ".join(f"{ids.decode(at)!r:.30}" for at in (0, len(ids) - 1) if len(ids))
        detail = ", ".join(filter(None, [type_name(entry["type"]), ends and f"ids {ends}"]))
        rows.append(["Nodes", f"{entry['count']:,}", detail])
    added = [
        words
        for key, words in (("undirected", "undirected"), ("self_loops", "with self-loops"))
        if known[key]
    ]
    for entry in known["edge_types"]:
        detail = ", ".join(filter(None, [type_name(entry["type"]), *added]))
        rows.append(["Edges", f"{entry['count']:,}", detail])
    for entry in known["features"]:
        shape = " x ".join(f"{size:,}" for size in entry["shape"])
        kind = entry["dtype"] if entry["classes"] is None else f"{entry['classes']:,} classes"
        rows.append([f"{entry['part'].title()} feature", _typed(entry), f"{shape}, {kind}"])
    rows += [["Split", _typed(e), f"{e['count']:,} {e['part']}s"] for e in known["splits"]]
    print_rows([*rows, ["Size", size_text(known["bytes"])]])


def show_store(store: Any, curves: list[dict[str, Any]] | None, as_json: bool) -> None:
    known = store.metadata()
    count = sum(known["num_samples"])
    if as_json:
        print_json({"kind": "store", **known, "samples": count, "reuse": curves})
        return
    each = f", {size_text(known['bytes'] / count)} a sample" if count else ""
    rows = [
        ["Samples", f"{count:,} in {known['num_epochs']:,} epoch{'s' * (known['num_epochs'] > 1)}"],
        [
            "Size",
            f"{size_text(known['bytes'])}{each}, {'with' if known['edge_ids'] else 'no'} edge ids",
        ],
    ]
    if counts := known.get("num_nodes"):
        rows.append(
            ["Graph", ", ".join(f"{n:,} {type_name(t) or 'nodes'}" for t, n in counts.items())]
        )
    if how := known.get("sampling"):
        order = f"{'shuffled' if how['shuffle'] else 'in order'}, random seed {how['seed']}"
        rows.append(["Sampler", how["sampler"]])
        rows.append(
            ["Seeds", f"{how['num_seeds']:,}, in batches of {how['batch_size']:,}, {order}"]
        )
    if known["keep"]:
        rows.append(["Kept", ", ".join(known["keep"])])
    for curve in curves or ():
        noun = type_name(curve["type"]) or "node"
        uses = (
            f"{curve['samples']:,} samples use {curve['rows_used']:,} of {curve['rows']:,} {noun} "
            f"rows, {curve['uses'] / curve['rows_used']:.1f} times each"
        )
        rates = {point["share"]: point["hit_rate"] for point in curve["hit_rates"]}
        hits = ", ".join(f"{rates[share]:.0%} with {share:.0%}" for share in _SHOWN_SHARES)
        rows += [["Reuse", uses], ["Hit rate", f"{hits} of the rows cached"]]
    print_rows(rows)
