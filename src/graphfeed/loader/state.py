"""A loader's checkpoint, and whether one fits."""

import json
from collections.abc import Mapping

import xxhash

from graphfeed._util.aliases import Fields
from graphfeed.errors import StateError
from graphfeed.loader.options import Options
from graphfeed.loader.progress import Progress
from graphfeed.samples.any_dataset import epoch_of, length_of
from graphfeed.samples.provenance import layers_of, metadata_of
from graphfeed.store.reader import SampleStore

VERSION = 1


def save(options: Options, progress: Progress) -> Fields:
    return {
        "version": VERSION,
        "epoch": progress.epoch,
        "position": progress.position,
        "seed": options.seed,
        "order": _order(options, progress.epoch),
    }


def load(given: object, options: Options, progress: Progress) -> None:
    state = given if isinstance(given, Mapping) else {}
    if type(state.get("version")) is int and state["version"] > VERSION:
        raise StateError(f"the state has version {state['version']}; upgrade graphfeed to load it")
    if (
        not all(type(state.get(field)) is int for field in ("version", "epoch", "position", "seed"))
        or min(state["epoch"], state["position"]) < 0
        or not isinstance(state.get("order"), Mapping)
    ):
        raise StateError("this is not a state from GraphDataLoader.state_dict()")
    saved = state["order"]
    for name, value in _order(options, state["epoch"]).items():
        unknown = name in ("fingerprint", "length") and None in (value, saved.get(name))
        if saved.get(name) != value and not unknown:
            cause = "another dataset" if name in ("fingerprint", "length") else "another order"
            raise StateError(
                f"the state is from {cause}: it was saved with {name}={saved.get(name)!r}, "
                f"but this loader has {name}={value!r}"
            )
    options.seed = state["seed"]
    progress.load(state["epoch"], state["position"])


def _order(options: Options, epoch: int) -> Fields:
    """All that a position's meaning depends on."""
    dataset = options.dataset
    samples = epoch_of(dataset, epoch)
    order = {
        "length": length_of(samples),
        "fingerprint": None,
        "source": _orderer(options),
        "shuffle": options.shuffle,
    }
    if described := metadata_of(dataset):
        # A position means the same in every version of the store's format.
        if "version" in described and any(isinstance(d, SampleStore) for d in layers_of(dataset)):
            described = described | {"version": 1}
        text = json.dumps(described, sort_keys=True, default=str)
        order["fingerprint"] = xxhash.xxh3_64_hexdigest(text.encode())
    if not options.map_style:
        order["batch_size"] = options.batch_size
        order["splitting_workers"] = max(1, options.num_workers * options.splits_itself)
    return order


def _orderer(options: Options) -> str:
    if options.batch_sampler is not None:
        return "batch_sampler"
    if options.sampler is not None:
        return "sampler"
    return "map-style" if options.map_style else "iterable"
