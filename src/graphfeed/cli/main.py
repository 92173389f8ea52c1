"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

from typing import Annotated

import typer

from graphfeed import GraphfeedError, __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"graphfeed {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Sample a graph once, store the structure, and replay it with prefetched features."""


@app.command()
def demo(
    nodes: Annotated[
        int, typer.Option(min=1000, max=10_000_000, help="The graph's size.")
    ] = 100_000,
    epochs: Annotated[int, typer.Option(min=1, help="Passes of training.")] = 4,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Decides every random draw.")] = 0,
) -> None:
    """Generate a graph, sample it to a store, and train a small GraphSAGE from that.

    Example: graphfeed demo --nodes 500000
    """
    from graphfeed.cli.demo import run

    run(nodes, epochs, seed)


def main() -> None:
    try:
        app()
    except (GraphfeedError, OSError) as error:
        typer.echo(f"graphfeed: {error}", err=True)
        raise SystemExit(1) from None
