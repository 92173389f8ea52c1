"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import os
import sys
from typing import Annotated

import typer

from graphfeed import __version__
from graphfeed._runtime.cores import usable_cores, visible_cores
from graphfeed.cli import (
    feature_commands,
    import_command,
    info,
    replay,
    sample_command,
    tables_command,
    terminal,
    verify,
)

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback(invoke_without_command=True)
def _common(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """Sample a graph once, store the structure, and replay it with prefetched features.

    \b
    Example:
      graphfeed import edges.csv --nodes nodes.csv --split train=80% --out data
      graphfeed sample data --split train --fanouts 10,10 --out samples
      graphfeed info samples
    """
    if version:
        typer.echo(f"graphfeed {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())
        raise typer.Exit(2)


app.command("import")(import_command.import_files)
app.command("import-tables")(tables_command.import_tables)
for command in (
    feature_commands.propagate,
    feature_commands.quantize,
    sample_command.sample,
    info.info,
    verify.verify,
    replay.plan,
    replay.bench,
):
    app.command()(command)


@app.command()
def demo(
    nodes: Annotated[
        int, typer.Option(min=1000, max=10_000_000, help="The graph's size.")
    ] = 100_000,
    epochs: Annotated[int, typer.Option(min=1, help="Passes of training.")] = 4,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Decides every random draw.")] = 0,
) -> None:
    """Train a small GraphSAGE from stored samples of a generated graph.

    Example: graphfeed demo --nodes 500000
    """
    from graphfeed.cli.demo import run

    run(nodes, epochs, seed)


def main() -> None:
    if usable_cores() < visible_cores():
        # PyTorch, pyarrow and BLAS size their pools by this when they load. The process is ours.
        os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))
    root = typer.main.get_group(app)
    chosen = next((root.commands[word] for word in sys.argv[1:] if word in root.commands), root)
    flags = {flag for each in chosen.params for flag in (*each.opts, *each.secondary_opts)}
    flags.add("--no-edge-ids")  # the commands that read a store tell how `sample` wrote it
    raise SystemExit(terminal.run(lambda: app(prog_name="graphfeed", standalone_mode=False), flags))
