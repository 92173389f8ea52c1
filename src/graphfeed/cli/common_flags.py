"""Options and arguments that several commands take."""

import json
from typing import Annotated, Any

import typer

import graphfeed as gf


def text(help: str, metavar: str = "TEXT") -> Any:
    return typer.Option(help=help, metavar=metavar)


Text = str | None
Texts = list[str] | None
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is at --out.")]
StorageJson = Annotated[Text, text("For the server's client. AWS_* variables work too.", "JSON")]
# For both importers.
NumberedLike = Annotated[
    Text, text("An earlier dataset, whose ids and classes keep their numbers.", "DIR")
]
Separator = Annotated[Text, text("Such as ';', tab or space.")]
Header = Annotated[
    bool | None, typer.Option("--header/--no-header", help="Whether names come first.")
]
SkipLines = Annotated[int | None, text("Lines above the header or the rows.", "N")]
Decimal = Annotated[Text, text("The decimal mark.", ".|,")]
DateOrder = Annotated[Text, text("For dates such as 03/04/21.", "dmy|mdy|ymd")]
Encoding = Annotated[Text, text("For text that is not UTF-8 and has no mark.")]
Comments = Annotated[Text, text("What starts a comment; by default # or %.")]
Quote = Annotated[Text, text("The quotation mark; '' for none.")]


def parse_storage(given: str | None) -> dict[str, object] | None:
    try:
        options = json.loads(given or "{}")
    except ValueError:
        options = None
    if not isinstance(options, dict):  # it may hold secrets, so it is not shown
        raise ValueError("""--storage-options takes a JSON object, such as '{"anon": true}'""")
    return options or None


def opened(url: str, storage_json: str | None) -> "gf.Dataset | gf.SampleStore":
    """The dataset or the store at `url`."""
    from graphfeed.dataset.dataset_manifest import holds_dataset
    from graphfeed.io.remote import open_folder

    if holds_dataset(open_folder(url, remote := parse_storage(storage_json))):
        return gf.open_dataset(url, storage_options=remote)
    try:
        return gf.SampleStore(url, storage_options=remote)
    except gf.StoreNotFoundError as error:
        raise type(error)(str(error).replace("no sample store", "no dataset or store", 1)) from None
