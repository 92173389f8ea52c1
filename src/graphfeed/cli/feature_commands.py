"""`graphfeed propagate` and `graphfeed quantize`, which add a feature to a dataset."""

from typing import Annotated, Any

import typer

import graphfeed as gf
from graphfeed.cli.common_flags import AsJson, StorageJson, Text, parse_storage, text
from graphfeed.cli.info import show_dataset

Data = Annotated[str, typer.Argument(metavar="DIR", help="What `graphfeed import` wrote.")]
Feature = Annotated[str, typer.Argument(metavar="FEATURE", help="The feature to start from.")]
Replace = Annotated[
    bool, typer.Option("--overwrite", help="Replace a computed feature that has the new name.")
]


def propagate(
    dataset: Data,
    feature: Feature,
    name: Annotated[Text, text("The new feature's.  [default: FEATURE_propagated]")] = None,
    hops: Annotated[int, typer.Option(min=1, help="How many times to aggregate.")] = 1,
    reduce: Annotated[str, text("How neighbours are combined.", "mean|sum|gcn")] = "mean",
    keep_self: Annotated[bool, typer.Option(help="Start a row with the node's own.")] = True,
    over: Annotated[Text, text("Use only this split of the edges.", "NAME")] = None,
    memory: Annotated[Text, text("The most to use, as in 8GB.", "SIZE")] = None,
    overwrite: Replace = False,
    storage_options: StorageJson = None,
    as_json: AsJson = False,
) -> None:
    """Add a node feature that holds each node's row and its neighbours' mean.

    Samples then need a hop fewer. They may not be drawn with --time or --exclude.

    Example: graphfeed propagate data feat --memory 8GB
    """
    from graphfeed.dataset.derived_features import add_feature

    data = gf.open_dataset(dataset, storage_options=parse_storage(storage_options))

    def derive(rows: object, out: Any) -> Any:
        graph = data.topology if over is None else data.topology_of(over)
        return gf.propagate(
            graph, rows, out, hops=hops, reduce=reduce, keep_self=keep_self, memory=memory
        )

    name = name or f"{feature}_propagated"
    show_dataset(add_feature(data, "node", feature, name, derive, overwrite), as_json)


def quantize(
    dataset: Data,
    feature: Feature,
    name: Annotated[Text, text("The new feature's.  [default: FEATURE_8bit or _4bit]")] = None,
    bits: Annotated[int, text("For each value.", "8|4")] = 8,
    dtype: Annotated[str, text("What rows are decoded to.", "TYPE")] = "float32",
    overwrite: Replace = False,
    storage_options: StorageJson = None,
    as_json: AsJson = False,
) -> None:
    """Add a copy of a node or edge feature that takes 8 or 4 bits for each value.

    Example: graphfeed quantize data feat_propagated --name small
    """
    from graphfeed.dataset.derived_features import add_feature

    data = gf.open_dataset(dataset, storage_options=parse_storage(storage_options))

    def derive(rows: object, out: Any) -> Any:
        return gf.quantize(rows, out, bits=bits, dtype=dtype)

    part = "edge" if feature in data.edata and feature not in data.ndata else "node"
    name = name or f"{feature}_{bits}bit"
    show_dataset(add_feature(data, part, feature, name, derive, overwrite), as_json)
