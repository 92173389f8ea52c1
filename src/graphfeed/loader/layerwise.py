"""Inference a layer at a time, so that each node's row is computed once for each layer."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from graphfeed._runtime.progress_bar import progress_bar
from graphfeed._util.aliases import Device, Sample, StorageOptions
from graphfeed._util.arguments import one_of, whole_number
from graphfeed.errors import GraphError
from graphfeed.features.opening import is_by_type
from graphfeed.features.row_file import About
from graphfeed.features.row_writer import Destination, Out, destination, destinations
from graphfeed.features.storage import Backend, FeatureStorage
from graphfeed.graph.names import AnyType, resolve_type
from graphfeed.loader.layer_modules import (
    Layer,
    evaluating,
    takes_edge_index,
    warn_of_wider_reach,
)
from graphfeed.loader.layer_outputs import LayerOutputs
from graphfeed.loader.loader import GraphDataLoader
from graphfeed.sampling.batches import sample
from graphfeed.sampling.hops import HopSampler
from graphfeed.sampling.neighbor import NeighborSampler
from graphfeed.topology.node_features import node_storages
from graphfeed.topology.topology import Topology

_INPUT = "x"


def layerwise(
    graph: Topology,
    features: object,
    layers: Iterable[Layer],
    out: Out = None,
    *,
    batch_size: int = 4096,
    device: Device = "cpu",
    format: str = "native",
    storage_options: StorageOptions | None = None,
    progress: bool | None = None,
) -> Any:
    """Embed or score every node from all its neighbours, as a pass over the whole graph would.

    Each layer runs over all nodes, in batches and without gradients, before the next one starts.
    Its output stays in memory if it fits, and otherwise goes to a temporary file. The modules that
    a layer is, or refers to by name, are in evaluation mode meanwhile.

    Args:
        graph: The graph, all of whose edges are used.
        features: A tensor, an array or a storage, with a row for each node. With several node
            types, a dict by type, which may leave some out.
        layers: Functions or modules, each called as `layer(block, x)`. `x` has the rows of the
            block's sources, and the result a row for each destination. If `features` is a dict,
            both are dicts by node type, and a type that a layer leaves out has no rows after it.
        out: The file for the last layer's rows, local or remote, which `open_features` opens again.
            For a dict it is a folder, which gets a file `TYPE.gf` for each type, or a dict of
            files. Only a file that graphfeed wrote is replaced.
        batch_size: The number of destinations in a block.
        device: Where the blocks and `x` are sent. The layers must be there already.
        format: "native" or "dgl" for a block. With "pyg" it is a `Data` or a `HeteroData` as from
            `NeighborLoader`, whose first nodes are the destinations, and a layer may return a row
            for every node of it.
        storage_options: Arguments for the client of a remote `out`.
        progress: Whether to show a progress bar. By default, only in a terminal or a notebook.

    Returns:
        A storage of the last layer's rows by node id, or a dict of storages by node type.

    Raises:
        FeatureError: The features, or a layer's result, do not have a row for each node.
        StoreExistsError: `out` is the input, or a file that graphfeed did not write.

    Example:
        ```python
        def mean_of_neighbors(block, x):
            indptr, sources, _ = block.csc()
            return torch.nn.functional.embedding_bag(sources, x, indptr[:-1])

        smooth = gf.layerwise(graph, features, [mean_of_neighbors, mean_of_neighbors])
        rows = smooth.fetch(train_ids)
        ```
    """
    rows = node_storages(graph, features, "layerwise")
    steps, typed = _checked_layers(layers), is_by_type(features)
    one_of(format, "format", ("native", "dgl", "pyg"))
    batch_size = whole_number(batch_size, "batch_size", 1)
    inputs = [each for each in rows.values() if isinstance(each, Backend)]
    places: Mapping[AnyType, Destination | None]
    if typed:
        named = out if isinstance(out, Mapping) else graph.counts
        types = [resolve_type(name, graph.counts, "node") for name in named]
        places = destinations(out, types, storage_options, inputs)
    else:
        places = dict.fromkeys(rows, destination(out, storage_options, inputs))
    if not (seeds := {ntype: np.arange(n) for ntype, n in graph.counts.items() if n}):
        raise GraphError("the graph has no nodes to run the layers over")
    sampler = HopSampler([-1]) if format == "pyg" else NeighborSampler([-1])
    batches = sample(graph, seeds, sampler, batch_size=batch_size, format=format)
    if len(batches) > 1:
        warn_of_wider_reach(steps)
    seen = tuple(dict.fromkeys([*(m for each in inputs for m in each.propagated), graph._lineage]))
    abouts = {t: About(seen, None, graph.id_fingerprints.get(t)) for t in graph.counts}
    nowhere = destinations(None, graph.counts, None)
    bar = progress_bar("Running the layers", len(steps) * graph.num_nodes(), progress)
    with torch.no_grad(), evaluating(steps), bar as advance:
        for number, layer in enumerate(steps):
            kept = places if number == len(steps) - 1 else nowhere
            loader = GraphDataLoader(batches, device=device, seed=0)
            loader.attach_ndata(_INPUT, rows, on="inputs")
            outputs = LayerOutputs(f"layers[{number}]", graph.counts, typed, kept)
            with contextlib.closing(loader), contextlib.closing(outputs):
                for batch, wanted in zip(loader, _shares(graph.counts, batch_size), strict=True):
                    block, x, sizes = _opened(batch, format, graph.ntypes, rows)
                    outputs.add(layer(block, x if typed else x.popitem()[1]), wanted, sizes)
                    advance(sum(wanted.values()))
                rows = {**outputs.finish(abouts)}
    return rows if typed else rows.popitem()[1]


def _checked_layers(layers: Iterable[Layer]) -> list[Layer]:
    if not isinstance(layers, Iterable):
        raise TypeError(
            "layers must be a list of functions of (block, x), one for each layer, but got "
            f"{type(layers).__name__}"
        )
    if not (steps := list(layers)):
        raise ValueError("layers is empty, so there is nothing to run")
    for number, layer in enumerate(steps):
        if not callable(layer):
            raise TypeError(f"layers[{number}] must be a function of (block, x), but is {layer!r}")
        if takes_edge_index(layer):
            raise TypeError(
                f"layers[{number}] is called as layer(block, x), but takes (x, edge_index). Pass "
                "lambda data, x: layer(x, data.edge_index), with format='pyg'."
            )
    return steps


def _shares(counts: Mapping[str, int], batch_size: int) -> Iterator[dict[str, int]]:
    """How many destinations of each type each batch has. The types follow one another."""
    sizes = np.array(list(counts.values()))
    ends = sizes.cumsum()
    for start in range(0, ends[-1], batch_size):
        shares = np.minimum(ends, start + batch_size) - np.maximum(ends - sizes, start)
        yield dict(zip(counts, shares.clip(0).tolist(), strict=True))


def _opened(
    batch: Sample, format: str, ntypes: list[str], rows: Mapping[str, FeatureStorage]
) -> tuple[Sample, dict[str, torch.Tensor], dict[str, int]]:
    """What a layer is given, and for PyG, whose layers give a row for every node, how many."""
    if format != "pyg":
        [block] = batch[-1]
        return block, {ntype: block.srcnodes[ntype].data[_INPUT] for ntype in rows}, {}
    stores = {ntype: batch[ntype] if hasattr(batch, "node_types") else batch for ntype in ntypes}
    sizes = {ntype: store.num_nodes for ntype, store in stores.items()}
    return batch, {ntype: stores[ntype][_INPUT] for ntype in rows}, sizes
