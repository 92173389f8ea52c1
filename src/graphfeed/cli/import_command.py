"""`graphfeed import`."""

import re
from typing import Annotated

import typer

import graphfeed as gf
from graphfeed.cli import common_flags
from graphfeed.cli.common_flags import AsJson, Overwrite, StorageJson, Text, Texts, text
from graphfeed.cli.info import show_dataset


def import_files(
    edges: Annotated[
        list[str],
        typer.Argument(
            metavar="EDGES...",
            help="Edge lists, each FILE or SOURCE:RELATION:DESTINATION=FILE; or one folder in "
            "OGB's, TU's or GraphBolt's layout.",
        ),
    ],
    out: Annotated[str, text("The dataset's folder, local or remote.", "DIR")],
    nodes: Annotated[Texts, text("A table whose columns are joined by id.", "[TYPE=]TABLE")] = None,
    features: Annotated[
        Texts, text("Node features: .npy, .npz, a table or JSON.", "[TYPE:]NAME=FILE")
    ] = None,
    edge_features: Annotated[Texts, text("A row for each edge.", "[RELATION:]NAME=FILE")] = None,
    split: Annotated[
        Texts, text("Ids or a mask; or a share to draw, as in train=80%.", "[TYPE:]NAME=FILE")
    ] = None,
    split_column: Annotated[Text, text("It names each node's or edge's split.", "COLUMN")] = None,
    undirected: Annotated[bool, typer.Option("--undirected", help="Add reverse edges.")] = False,
    self_loops: Annotated[bool, typer.Option("--self-loops", help="Add missing loops.")] = False,
    seed: Annotated[int, typer.Option(help="Decides the splits that are drawn.")] = 0,
    numbered_like: common_flags.NumberedLike = None,
    overwrite: Overwrite = False,
    allow_outside: Annotated[
        bool, typer.Option("--allow-outside", help="Let a folder name files outside of it.")
    ] = False,
    src: Annotated[Text, text("The edges' sources: a name, or as col1.", "COLUMN")] = None,
    dst: Annotated[Text, text("Their destinations.", "COLUMN")] = None,
    names: Annotated[Text, text("Names for an edge list's columns.", "A,B,...")] = None,
    id_column: Annotated[Text, text("A table's ids; '' for none.", "COLUMN")] = None,
    columns: Annotated[Text, text("What to take from a feature file.", "A,B,...")] = None,
    text_columns: Annotated[Text, text("Read these as classes.", "A,B,...")] = None,
    drop_columns: Annotated[Text, text("Leave these out.", "A,B,...")] = None,
    text_ids: Annotated[bool, typer.Option("--text-ids", help="No id is a number.")] = False,
    fill: Annotated[float | None, text("For values that are missing.", "NUMBER")] = None,
    row_order: Annotated[Text, text("Whose an array's rows are.", "id|table|sorted")] = None,
    json_lists: Annotated[Text, text("What lists in JSON hold.", "ids|values")] = None,
    separator: common_flags.Separator = None,
    header: common_flags.Header = None,
    skip_lines: common_flags.SkipLines = None,
    decimal: common_flags.Decimal = None,
    date_order: common_flags.DateOrder = None,
    encoding: common_flags.Encoding = None,
    comments: common_flags.Comments = None,
    quote: common_flags.Quote = None,
    file_option: Annotated[
        Texts, text("One of the above for one file, as in a.csv:no-header.", "FILE:OPTION[=VALUE]")
    ] = None,
    storage_options: StorageJson = None,
    as_json: AsJson = False,
) -> None:
    """Turn edge lists and tables into a dataset.

    Text may be CSV, TSV or split by spaces, and compressed; Parquet, NumPy and Matrix Market
    files work too. The options from --src on are needed only where a message asks for one.

    \b
    Example:
      graphfeed import edges.csv --nodes nodes.csv --features feat=feat.npy \\
          --split train=80% --split test=20% --undirected --out data
    """
    options = dict(locals())
    for name in ("edges", "out", "split", "file_option", "storage_options", "as_json"):
        del options[name]
    options["splits"], options["file_options"] = split, _by_file(file_option or [])
    remote = common_flags.parse_storage(storage_options)
    show_dataset(gf.import_dataset(edges, out, storage_options=remote, **options), as_json)


def _by_file(given: list[str]) -> dict[str, dict[str, object]]:
    options: dict[str, dict[str, object]] = {}
    for each in given:
        if not (found := re.fullmatch(r"(.+?):-*([a-z_-]+)(?:=(.*))?", each, re.S)):
            raise ValueError(f"--file-option takes FILE:OPTION[=VALUE], but got {each!r}")
        name, value = found[2].replace("-", "_"), found[3]
        parsed: object = value
        if name in ("header", "no_header", "text_ids"):
            if value is not None:
                raise ValueError(f"{found[2]} takes no value, but got {each!r}")
            name, parsed = name.removeprefix("no_"), name != "no_header"
        elif value is None:
            raise ValueError(f"{found[2]} needs a value, as in {each + '=VALUE'!r}")
        elif name in ("fill", "skip_lines"):
            parsed = float(value) if name == "fill" else int(value)
        options.setdefault(found[1], {})[name] = parsed
    return options
