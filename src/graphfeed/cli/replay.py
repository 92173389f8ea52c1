"""`graphfeed plan` and `graphfeed bench`, which put a loader over the user's store and features."""

import dataclasses
import itertools
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

import graphfeed as gf
from graphfeed.cli.common_flags import AsJson, StorageJson, Text, Texts, parse_storage, text
from graphfeed.cli.terminal import inert, print_json

if TYPE_CHECKING:
    from graphfeed.planning.report import PlanReport

_ATTACHED_ON = {"features": "inputs", "labels": "outputs", "edge_features": "blocks"}
_FEATURE = "[TYPE:]NAME[=FILE]"
Store = Annotated[str, typer.Argument(metavar="STORE", help="What `graphfeed sample` wrote.")]
Data = Annotated[
    Text,
    typer.Argument(
        metavar="[DIR]", help="A dataset. Unless some are named, all its node features."
    ),
]
Features = Annotated[Texts, text("For the input nodes.", _FEATURE)]
Labels = Annotated[Texts, text("For the seeds.", _FEATURE)]
EdgeFeatures = Annotated[Texts, text("For the edges.", _FEATURE)]
Disk = Annotated[str, text("For packs.", "SIZE")]
Directory = Annotated[Text, text("Where packs are kept for later runs.", "DIR")]
BatchSize = Annotated[int | None, typer.Option(min=1, help="For a store of small graphs.")]


def plan(
    store: Store,
    memory: Annotated[str, text("For cached rows and buffers, as in 8GB.", "SIZE")],
    dataset: Data = None,
    features: Features = None,
    labels: Labels = None,
    edge_features: EdgeFeatures = None,
    disk: Disk = "0",
    directory: Directory = None,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Make kept packs again.")] = False,
    batch_size: BatchSize = None,
    storage_options: StorageJson = None,
    as_json: AsJson = False,
) -> None:
    """Plan for features that do not fit in memory, and say what an epoch would read.

    Training finds the packs in --directory, if it has the same features and budgets.

    \b
    Example:
      graphfeed plan samples --features feat=feat.npy --memory 8GB --disk 200GB --directory packs
    """
    with _loader(locals(), "batch_size") as loader:
        report = loader.plan(memory, disk, directory, rebuild)
    if as_json:
        print_json(_plain(report))
    else:
        _print_lines(report)


def bench(
    store: Store,
    dataset: Data = None,
    features: Features = None,
    labels: Labels = None,
    edge_features: EdgeFeatures = None,
    batches: Annotated[int, typer.Option(min=1, help="How many to time.")] = 100,
    step_ms: Annotated[float, typer.Option(min=0, help="Stand in for a training step.")] = 0,
    memory: Annotated[Text, text("Plan first, with this much.", "SIZE")] = None,
    disk: Disk = "0",
    directory: Directory = None,
    prefetch_depth: Annotated[int, typer.Option(min=0, help="Batches made ahead.")] = 2,
    device: Annotated[str, text("Where batches end up.")] = "cpu",
    batch_size: BatchSize = None,
    storage_options: StorageJson = None,
    as_json: AsJson = False,
) -> None:
    """Time the loader on your own store and features, and name its slowest stage.

    Example: graphfeed bench samples data --features feat --step-ms 50
    """
    from graphfeed._runtime.progress_bar import progress_bar

    if memory is None and (disk != "0" or directory):
        raise ValueError("--disk and --directory need --memory")
    with _loader(locals(), "batch_size", "device", "prefetch_depth") as loader:
        report = None if memory is None else loader.plan(memory, disk, directory)
        next(iter(loader))  # it loads the kernels, which is no part of any later batch
        loader.stats.reset()
        endless = itertools.chain.from_iterable(itertools.repeat(loader))
        with progress_bar("Replaying", batches, None) as advance:
            for _ in itertools.islice(endless, batches):
                time.sleep(step_ms / 1e3)
                advance(1)
    stats = loader.stats
    ms, speed = 1e3 * stats.total_seconds / stats.batches, stats.fetch_bytes / stats.total_seconds
    if as_json:
        rates = {
            "ms_per_batch": ms,
            "feature_bytes_per_second": speed,
            "wait_share": stats.wait_share,
            "bottleneck": stats.bottleneck,
        }
        print_json({**rates, **dataclasses.asdict(stats), "plan": report and _plain(report)})
        return
    _print_lines(report or "")
    print(f"{ms:.2f} ms a batch, with {speed / 1e6:,.0f} MB of features a second.")
    _print_lines(stats)


def _print_lines(value: object) -> None:
    for line in str(value).splitlines():
        print(inert(line))


def _plain(report: "PlanReport") -> dict[str, object]:
    totals = {name: getattr(report, name) for name in ("method", "source_bytes", "pack_bytes")}
    return totals | dataclasses.asdict(report)


def _loader(flags: dict[str, Any], *options: str) -> "gf.GraphDataLoader":
    """From a command's `flags`, of which those named in `options` go to the loader as they are."""
    remote, dataset = parse_storage(flags["storage_options"]), flags["dataset"]
    store = gf.SampleStore(flags["store"], storage_options=remote)
    if not all(store.metadata()["num_samples"]):
        raise ValueError("the store has an epoch without samples")
    data = None if dataset is None else gf.open_dataset(dataset, storage_options=remote)
    loader = gf.GraphDataLoader(store, shuffle=True, seed=0, **{n: flags[n] for n in options})
    named = [(on, each) for flag, on in _ATTACHED_ON.items() for each in flags[flag] or ()]
    if data is not None and not named:
        for name, storage in data.ndata.items():
            loader.attach_ndata(name, storage, on="inputs")
    for on, each in named:
        attach = loader.attach_edata if on == "blocks" else loader.attach_ndata
        attach(*_feature(each, data, on == "blocks", remote), on=on)
    return loader


def _feature(
    given: str, data: "gf.Dataset | None", of_edges: bool, remote: dict[str, object] | None
) -> tuple[str, "gf.FeatureStorage", Any]:
    """Its name, storage and type."""
    from graphfeed.importer.file_roles import edge_type, labelled, one_of_types

    ((label, url),) = labelled(given)
    in_dataset = label is None and data is not None
    prefix, _, name = (given if in_dataset else str(label or "feat")).rpartition(":")
    type_ = edge_type(prefix) if ":" in prefix else prefix or None
    if data is None or not in_dataset:
        return name, gf.open_features(url, storage_options=remote), type_
    storage = (data.edata if of_edges else data.ndata)[name]
    if type_ is not None and isinstance(storage, dict):
        type_ = one_of_types(type_, storage, "edge" if of_edges else "node", name)
        storage = storage[type_]
    return name, storage, type_
