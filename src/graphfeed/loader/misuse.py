"""Uses of the loader that are allowed, but that seldom do what was meant."""

from collections.abc import Iterator

from torch.utils import data

from graphfeed._util.messages import listing
from graphfeed.interop.pyg_transforms import attributes_of, transforms_in
from graphfeed.interop.registry import bases_of
from graphfeed.loader.attachments import Attachments
from graphfeed.loader.batch_reader import untransformed
from graphfeed.loader.options import Options
from graphfeed.loader.ranks import rank_and_world
from graphfeed.samples.any_dataset import HIDDEN_EPOCHS, hides_epochs, varies
from graphfeed.samples.provenance import layers_of
from graphfeed.samples.transform import Transform

_RANDOM = (data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)


def at_pass(options: Options, again: bool, restarts: int) -> Iterator[str]:
    """The warnings that are due as a pass starts."""
    world, inner = rank_and_world()[1], untransformed(options.dataset)[0]
    own_order = options.sampler is not None or options.batch_sampler is not None
    if world > 1 and not (options.use_ddp or own_order or options.shard is False):
        yield (
            f"each of the {world} ranks will read every sample. Pass use_ddp=True to split them, "
            "or shard=False if this is what you want."
        )
    if options.split().world > 1 and isinstance(inner, data.DataLoader) and draws_its_order(inner):
        yield (
            "the ranks deal out the batches of a loader that shuffles, so unless it draws the same "
            "order on each, samples will repeat and go missing. Have that loader split itself "
            "among the ranks, and pass shard=False."
        )
    events = ("torch_geometric", "TemporalData") in bases_of(type(inner))
    if events and options.collates and options.collate_fn is None:
        yield (
            "the dataset is one TemporalData, so each event is collated as a graph of its own, "
            "with its src and dst shifted. Pass TemporalDataLoader(data, batch_size) in its place."
        )
    if again and isinstance(inner, Iterator):
        yield (
            "the dataset is an iterator, so this pass gets only what earlier ones did not read or "
            "read ahead. Pass something that can be iterated again."
        )
    if again and hides_epochs(inner):
        yield HIDDEN_EPOCHS
    if restarts == 2 and (options.shuffle or varies(inner)):
        yield (
            "this pass gives the same batches as the last two, which stopped early: the epoch "
            "advances only when a pass ends. Call set_epoch before each pass."
        )


def early_transforms(dataset: object, attachments: Attachments) -> Iterator[str]:
    """A warning for each of PyG's transforms that would run before its features are joined."""
    attached = {name for _, name, _ in attachments.placements}
    for layer in layers_of(dataset) if attached else ():
        fields = getattr(layer, "__dict__", {})
        held = fields.values() if isinstance(layer, Transform) else [fields.get("transform")]
        for transform in (each for value in held for each in transforms_in(value)):
            if names := sorted(attributes_of(transform) & attached):
                yield (
                    f"the dataset's {type(layer).__name__} applies {type(transform).__name__} "
                    f"before the loader joins {listing(names)}, so the attached rows are not "
                    "transformed. Pass it as GraphDataLoader(..., transform=) instead."
                )


def draws_its_order(loader: "Options | data.DataLoader[object]") -> bool:
    """Whether its order is known to come from a generator whose state we do not have."""
    samplers = (loader.sampler, getattr(loader.batch_sampler, "sampler", None))
    by_dgl = isinstance(loader, data.DataLoader) and getattr(loader.dataset, "_shuffle", 0) is True
    dynamic = ("torch_geometric", "DynamicBatchSampler") in bases_of(type(loader.batch_sampler))
    by_pyg = dynamic and getattr(loader.batch_sampler, "shuffle", False) is True
    return any(isinstance(each, _RANDOM) for each in samplers) or by_dgl or by_pyg
