"""`graphfeed sample`."""

import contextlib
from enum import Enum
from typing import Annotated, Any

import typer

import graphfeed as gf
from graphfeed._util.extras import import_extra
from graphfeed.cli.common_flags import AsJson, Overwrite, StorageJson, Text, parse_storage, text
from graphfeed.cli.info import show_store


class Kind(str, Enum):
    neighbor = "neighbor"
    hop = "hop"
    labor = "labor"
    link = "link"
    link_hop = "link-hop"
    link_labor = "link-labor"
    link_shadow = "link-shadow"
    shadow = "shadow"
    saint = "saint"
    cluster = "cluster"


def sample(
    dataset: Annotated[str, typer.Argument(metavar="DIR", help="What `graphfeed import` wrote.")],
    out: Annotated[str, text("The store's folder, local or remote.", "URL")],
    sampler: Annotated[
        Kind, typer.Option(help="neighbor gives DGL's blocks, and hop PyG's graphs.")
    ] = Kind.neighbor,
    split: Annotated[Text, text("The split that holds the seeds.", "NAME")] = None,
    seeds: Annotated[
        Text, text("Original ids, or pairs for links, with any times and labels.", "[TYPE=]FILE")
    ] = None,
    id_column: Annotated[Text, text("In --seeds, the ids; for links, two.", "NAME[,NAME]")] = None,
    time_column: Annotated[Text, text("In --seeds, the times.", "NAME")] = None,
    label_column: Annotated[Text, text("In --seeds, the labels.", "NAME[,NAME]")] = None,
    classes: Annotated[Text, text("What labels of text are numbered by.", "A,B")] = None,
    date_order: Annotated[Text, text("How --seeds writes dates.", "dmy|mdy|ymd")] = None,
    since: Annotated[Text, text("Take only the seeds of this time or later.", "TIME")] = None,
    before: Annotated[Text, text("Take only the seeds that are earlier.", "TIME")] = None,
    seed_type: Annotated[
        Text, typer.Option("--type", metavar="TYPE", help="That of --seeds, or take all of it.")
    ] = None,
    fanouts: Annotated[Text, text("Neighbours a layer; -1 for all.  [default: 10,10]")] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="Seeds a batch.  [default: 1024; cluster: 1]")
    ] = None,
    epochs: Annotated[int, typer.Option(min=1, help="How many to store.")] = 1,
    seed: Annotated[int, typer.Option(help="Decides every random draw.")] = 0,
    shuffle: Annotated[bool, typer.Option(help="Deal the seeds anew in each epoch.")] = True,
    drop_last: Annotated[bool, typer.Option("--drop-last", help="No short batch.")] = False,
    edge_ids: Annotated[bool, typer.Option(help="Edge features need them.")] = True,
    replace: Annotated[bool, typer.Option("--replace", help="Draw with repeats.")] = False,
    weights: Annotated[Text, text("Draw in proportion to this edge column.", "NAME")] = None,
    time: Annotated[Text, text("Draw only what is earlier; 'time' in a database.", "NAME")] = None,
    strategy: Annotated[Text, text("With --time.", "uniform|last")] = None,
    untimed: Annotated[Text, text("With --time, the relations that have none.", "A,B")] = None,
    disjoint: Annotated[bool, typer.Option("--disjoint", help="A tree a seed.")] = False,
    over: Annotated[Text, text("Draw only from this split of the edges.", "NAME")] = None,
    negatives: Annotated[int | None, text("For each link.  [default: 1]", "K")] = None,
    corrupt: Annotated[Text, text("Which ends negatives draw.", "dst|both")] = None,
    layout: Annotated[Text, text("For link-hop.", "binary|triplet")] = None,
    exclude: Annotated[
        Text, text("Hide the seed edges.  [default: reverse]", "none|self|reverse")
    ] = None,
    walk_length: Annotated[int | None, text("For saint.  [default: 2]", "N")] = None,
    parts: Annotated[int | None, text("For cluster.", "N")] = None,
    scheduler: Annotated[Text, text("Sample on this Dask cluster.", "ADDRESS")] = None,
    memory: Annotated[Text, text("Hold about so much of a larger topology.", "SIZE")] = None,
    overwrite: Overwrite = False,
    storage_options: StorageJson = None,
    as_json: AsJson = False,
) -> None:
    """Sample a dataset to a store. After a crash, the same command does only what was left.

    \b
    Example:
      graphfeed sample data --split train --fanouts 10,10 --epochs 5 --out samples/train
      graphfeed sample shop --seeds churn.csv --time-column day --label-column left --out samples
    """
    flags = dict(locals())
    from graphfeed.cli.sampler_flags import make_sampler
    from graphfeed.cli.seed_flags import graph_and_seeds, settle_time
    from graphfeed.dataset.dataset_manifest import holds_dataset
    from graphfeed.io.remote import open_folder

    remote = parse_storage(storage_options)
    data = gf.open_dataset(dataset, storage_options=remote)
    if holds_dataset(open_folder(out, remote)):
        raise ValueError("--out is a dataset's folder. Choose another, such as one inside it.")
    flags |= settle_time(data, flags)
    made = make_sampler(sampler.value, data, flags)
    graph, chosen = graph_and_seeds(sampler.value, data, flags)
    size = batch_size or (1 if sampler is Kind.cluster else 1024)
    batches = gf.sample(
        graph, chosen, made, batch_size=size, shuffle=shuffle, drop_last=drop_last, seed=seed
    )
    if not len(batches):
        raise ValueError("the seeds fill no batch")
    options = {name: flags[name] for name in ("epochs", "edge_ids", "overwrite", "memory")}
    with _client(scheduler) as client:
        gf.write_samples(out, batches, executor=client, storage_options=remote, **options)
    show_store(gf.SampleStore(out, storage_options=remote), None, as_json)


def _client(scheduler: str | None) -> Any:
    """A context manager for Dask's client, or for None."""
    if scheduler is None:
        return contextlib.nullcontext()
    distributed = import_extra("distributed", "graphfeed[dask]", "--scheduler")
    return distributed.Client(scheduler, timeout=10, set_as_default=False)
