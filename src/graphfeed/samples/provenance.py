"""What a dataset tells of where its samples come from, through any wrappers around it."""

from collections.abc import Iterator, Sequence

from torch.utils.data import ChainDataset, ConcatDataset, DataLoader

from graphfeed._util.aliases import Fields
from graphfeed.graph import fingerprints, lineage
from graphfeed.graph.names import AnyType
from graphfeed.interop.registry import adapter_of
from graphfeed.samples.any_dataset import has_epochs
from graphfeed.samples.epochs import Epoch


def layers_of(dataset: object, depth: int = 32) -> Iterator[object]:
    """It and all that it wraps. By PyTorch's custom, a wrapper keeps that in `dataset`."""
    yield dataset
    for each in _wrapped(dataset) if depth else ():
        yield from layers_of(each, depth - 1)


def _wrapped(dataset: object) -> Sequence[object]:
    if isinstance(dataset, ConcatDataset | ChainDataset):
        return dataset.datasets if isinstance(dataset.datasets, Sequence) else []
    if isinstance(dataset, Epoch):
        return [dataset.source]
    declared = isinstance(getattr(type(dataset), "dataset", None), property)
    wraps = declared or "dataset" in getattr(dataset, "__dict__", {})
    return [getattr(dataset, "dataset", None)] if wraps else []


def numberings_of(dataset: object) -> list[dict[AnyType, str]]:
    """The id fingerprints of each imported graph that its samples were drawn from."""
    found = (getattr(each, "__dict__", {}).get(fingerprints.KEY) for each in layers_of(dataset))
    return list(filter(None, found))


def metadata_of(dataset: object) -> Fields:
    describe = getattr(dataset, "metadata", None) if has_epochs(dataset) else None
    return describe() if callable(describe) else {}


def origin_of(dataset: object) -> Fields:
    """What can be told about the graph and the sampler behind it, as a store records that."""
    origin, found = _graph_and_sampling(dataset), numberings_of(dataset)
    if found and all(each == found[0] for each in found):
        origin[fingerprints.KEY] = fingerprints.to_json(found[0])
    # It is left out where the rest tells as much, as it does for `sample` on a whole graph.
    if (drawn := exposures_of(dataset)) != lineage.exposures_in(origin):
        origin[lineage.KEY] = lineage.to_json(drawn)
    return origin


def exposures_of(dataset: object) -> list[lineage.Exposure]:
    """How each source in it is drawn: as its `_exposures` tell, or else as its metadata do."""
    sources = [each for each in layers_of(dataset) if not _wrapped(each)]
    told = (getattr(s, "_exposures", None) or lineage.exposures_in(metadata_of(s)) for s in sources)
    return list(dict.fromkeys(exposure for each in told for exposure in each))


def _graph_and_sampling(dataset: object) -> Fields:
    if known := metadata_of(dataset):
        return {k: known[k] for k in ("num_nodes", "sampling") if known.get(k)}
    if isinstance(dataset, DataLoader):
        for graph in (getattr(dataset, "graph", None), getattr(dataset, "data", None)):
            if adapter := adapter_of(graph):
                tables = adapter.tables(graph)
                # Samples of a PyG graph that has an n_id of its own carry those ids instead.
                if graph is getattr(dataset, "graph", None) or all(t.ids is None for t in tables):
                    return {"num_nodes": {t.type: t.rows for t in tables if t.part == "node"}}
    return {}
