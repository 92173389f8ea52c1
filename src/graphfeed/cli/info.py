"""`graphfeed info`."""

from typing import TYPE_CHECKING, Annotated

import typer

import graphfeed as gf
from graphfeed._util.messages import size_text
from graphfeed.cli.common_flags import AsJson, StorageJson, Text, opened, text
from graphfeed.cli.terminal import print_json, print_rows, type_name

if TYPE_CHECKING:
    from graphfeed._util.aliases import Fields

_SHOWN_SHARES = (0.01, 0.1, 0.25, 0.5)


def info(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A dataset or a store.")],
    as_json: AsJson = False,
    plot: Annotated[
        Text, text("Draw a store's hit rate against cache size: .png, .svg or .pdf.", "FILE")
    ] = None,
    samples: Annotated[
        int, typer.Option(min=0, help="Count the rows' uses in at most this many.")
    ] = 1024,
    storage_options: StorageJson = None,
) -> None:
    """Describe a dataset or a store, and how often its samples use each row.

    Example: graphfeed info samples/train --plot reuse.png
    """
    if not isinstance(found := opened(path, storage_options), gf.SampleStore):
        if plot is not None:
            raise ValueError("--plot needs a store: a dataset has no samples to reuse rows")
        return show_dataset(found, as_json)
    from graphfeed.cli.reuse_plot import check_plot, draw
    from graphfeed.planning.row_reuse import measure_reuse

    if plot is not None:
        check_plot(plot)
    curves = measure_reuse(found, samples)
    if plot is not None:
        draw(curves, plot)
    return show_store(found, curves, as_json)


def _typed(entry: "Fields") -> str:
    return ":".join(filter(None, [type_name(entry["type"]), entry["name"]]))


def show_dataset(data: "gf.Dataset", as_json: bool) -> None:
    known = data.metadata()
    if as_json:
        print_json({"kind": "dataset", **known})
        return
    if "tables" in known:
        print_rows([*_schema_rows(known), ["Size", size_text(known["bytes"])]])
        return
    rows: list[list[str]] = [["Graphs", f"{known['graphs']:,}"]] * (known["graphs"] != 1)
    for entry in known["node_types"]:
        ids = data.ids(entry["type"])
        ends = " to ".join(f"{ids.decode(at)!r:.30}" for at in (0, len(ids) - 1) if len(ids))
        detail = ", ".join(filter(None, [type_name(entry["type"]), ends and f"ids {ends}"]))
        rows.append(["Nodes", f"{entry['count']:,}", detail])
    added = ["undirected"] * known["undirected"] + ["with self-loops"] * known["self_loops"]
    for entry in known["edge_types"]:
        detail = ", ".join(filter(None, [type_name(entry["type"]), *added]))
        rows.append(["Edges", f"{entry['count']:,}", detail])
    for entry in known["features"]:
        shape = " x ".join(f"{size:,}" for size in entry["shape"])
        kind = entry["dtype"] if entry["classes"] is None else f"{entry['classes']:,} classes"
        rows.append([f"{entry['part'].title()} feature", _typed(entry), f"{shape}, {kind}"])
    rows += [["Split", _typed(e), f"{e['count']:,} {e['part']}s"] for e in known["splits"]]
    print_rows([*rows, ["Size", size_text(known["bytes"])]])


def _schema_rows(known: "Fields") -> list[list[str]]:
    nodes = {entry["type"]: entry["count"] for entry in known["node_types"]}
    edges = {tuple(entry["type"]): entry["count"] for entry in known["edge_types"]}
    rows = []
    for table in known["tables"]:
        name, key = table["name"], "+".join(table["key"])
        facts = [f"key {key}" if key else "no key", f"time {table['time']}" * bool(table["time"])]
        rows.append([name, ", ".join([f"{nodes[name]:,} rows", *filter(None, facts)])])
        for link, target in table["links"]:
            rows.append(["  link", f"{link} to {target}, {edges[name, link, target]:,} edges"])
        own = [entry for entry in known["features"] if entry["type"] == name]
        for kind, classes in (("  numbers", False), ("  classes", True)):
            names = [entry["name"] for entry in own if (entry["classes"] is not None) == classes]
            rows += [[kind, ", ".join(names)]] * bool(names)
    return rows


def show_store(store: "gf.SampleStore", curves: "list[Fields] | None", as_json: bool) -> None:
    known = store.metadata()
    count = sum(known["num_samples"])
    if as_json:
        print_json({"kind": "store", **known, "samples": count, "reuse": curves})
        return
    each = f", {size_text(known['bytes'] / count)} a sample" if count else ""
    edge_ids = "with edge ids" if known["edge_ids"] else "no edge ids"
    rows = [
        ["Samples", f"{count:,} in {known['num_epochs']:,} epoch{'s' * (known['num_epochs'] > 1)}"],
        ["Size", f"{size_text(known['bytes'])}{each}, {edge_ids}"],
    ]
    if counts := known.get("num_nodes"):
        sizes = (f"{size:,} {type_name(ntype) or 'nodes'}" for ntype, size in counts.items())
        rows.append(["Graph", ", ".join(sizes)])
    if how := known.get("sampling"):
        order = f"{'shuffled' if how['shuffle'] else 'in order'}, random seed {how['seed']}"
        seeds = f"{how['num_seeds']:,}, in batches of {how['batch_size']:,}, {order}"
        rows += [["Sampler", how["sampler"]], ["Seeds", seeds]]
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
