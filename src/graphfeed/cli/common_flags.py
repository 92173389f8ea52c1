"""Options that several commands take."""

import json
from typing import Annotated, Any

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is at --out.")]
StorageOptions = Annotated[
    str | None,
    typer.Option(metavar="JSON", help="For the server's client. AWS_* variables work too."),
]


def text(help: str, metavar: str = "TEXT") -> Any:
    return typer.Option(help=help, metavar=metavar)


def storage_options(given: str | None) -> dict[str, Any] | None:
    try:
        options = json.loads(given or "{}")
    except ValueError:
        options = None
    if not isinstance(options, dict):  # it may hold secrets, so it is not shown
        raise ValueError("""--storage-options takes a JSON object, such as '{"anon": true}'""")
    return options or None


def type_name(type_: Any) -> str:
    """As the command line spells it. Empty where the graph has no named types."""
    parts = [type_] if isinstance(type_, str) else type_
    return ":".join(part for part in parts if part not in ("_N", "_E"))


def is_dataset(url: str, options: dict[str, Any] | None) -> bool:
    from graphfeed.dataset.dataset_manifest import MANIFEST, TOPOLOGY_NAME
    from graphfeed.io.remote import open_folder

    names = open_folder(url, options).entries("")
    return MANIFEST in names or any(map(TOPOLOGY_NAME.fullmatch, names))


def opened(url: str, options: str | None) -> Any:
    """The dataset or the store at `url`."""
    import graphfeed as gf

    if is_dataset(url, given := storage_options(options)):
        return gf.open_dataset(url, storage_options=given)
    try:
        return gf.SampleStore(url, storage_options=given)
    except gf.StoreNotFoundError as error:
        raise type(error)(str(error).replace("no sample store", "no dataset or store", 1)) from None
