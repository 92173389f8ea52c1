"""A whole dataset as PyG's `Data` or `HeteroData`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from graphfeed._util.aliases import Array, Fields
from graphfeed._util.extras import import_extra
from graphfeed.errors import FeatureError
from graphfeed.features.opening import as_storage, is_by_type
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import ETYPE, NTYPE, AnyType, of_type, resolve_type
from graphfeed.interop.registry import adapter_named
from graphfeed.sampling.times import is_dated
from graphfeed.topology.topology import TIME, Topology

#: Under these names, PyG or its loaders would take a feature for structure, or write over it.
_RESERVED = {"edge_index", "adj", "adj_t", "num_nodes", "num_edges", "n_id", "e_id", "ptr"}
_RESERVED |= {"batch", "batch_size", "input_id", "seed_time", "_ID"}
_NEVER = 2.0**63 - 1024
#: A part, a type, a name, and a row for each node or edge id.
_Column = tuple[str, Any, str, torch.Tensor]


def whole_graph(
    graph: Topology,
    features: Mapping[str, Mapping[str, object]],
    manifest: Fields,
    read: Callable[[str], Array],
) -> Any:
    """`features` are by part and then by name. `read` gives an array of the manifest's."""
    import_extra("torch_geometric", "sample from the dataset's topology", "to_pyg()")
    whole = Graph({etype: graph.edges(etype) for etype in graph.relations}, graph.counts)
    columns: dict[AnyType, dict[str, torch.Tensor]] = {t: {} for t in graph.counts}
    columns |= {t: {} for t in graph.relations}
    for ntype, times in graph.ndata.get(TIME, {}).items():
        columns[ntype][TIME] = _whole_times(times, is_dated(graph, TIME))
    taken = _RESERVED | graph.ndata.keys()  # in any type, a loader would take `time` for the time
    for part, type_, name, rows in (*_features(graph, features), *_masks(graph, manifest, read)):
        if part == "edge" and is_dated(graph, name) and bool((rows % 1 == 0).all()):
            rows = rows.long()
        beside = columns[NTYPE] if type_ == ETYPE else {}  # a `Data` has one set of names for both
        name = _free("edge_" * (name in beside) + name, {*taken, *beside, *columns[type_]})
        reverses = [t for t, forward in graph.added_reverses.items() if forward == type_]
        for each in (type_, *reverses):
            columns[each][name] = rows if part == "node" else rows[graph.edge_ids(each)]
    for frames in whole.frames.values():
        for type_, frame in frames.items():
            frame.columns.update(columns[type_])
    if manifest["graph_sizes"]:
        sizes = torch.from_numpy(read(manifest["graph_sizes"])).long()
        whole.ndata["batch"] = torch.repeat_interleave(sizes)
        beside = {name: rows for own in columns.values() for name, rows in own.items()}
        for name, storage in features["graph"].items():
            free = _free("graph_" * (name in beside) + name, {*taken, *beside, *whole.attrs})
            whole.attrs[free] = _all_rows(storage, len(sizes), f"the graph feature {name!r}")
    return adapter_named("pyg").from_native(whole)


def _free(name: str, taken: set[str]) -> str:
    return _free(f"{name}_", taken) if name in taken else name


def _whole_times(times: Array, dated: bool) -> torch.Tensor:
    """A date is rounded up, so that no row seems older than it is. Other fractions must stay."""
    if times.dtype.kind != "f" or not (dated or np.array_equal(np.ceil(times), times)):
        return torch.from_numpy(times.copy())
    # The time of a node that has gone is infinite.
    return torch.from_numpy(np.ceil(times).clip(-_NEVER, _NEVER).astype(np.int64))


def _features(graph: Topology, features: Mapping[str, Mapping[str, object]]) -> Iterator[_Column]:
    for part in ("node", "edge"):
        if not isinstance(features[part], Mapping):
            raise TypeError(f"{part[0]}data is a dict of features by name")
        for name, given in features[part].items():
            for key, storage in given.items() if is_by_type(given) else [(None, given)]:
                type_: AnyType
                if part == "node":
                    count = graph.counts[type_ := resolve_type(key, graph.counts, part)]
                else:
                    count = graph.relations[type_ := graph.to_canonical_etype(key)].num_ids
                what = f"the {part} feature {name!r}{of_type(type_)}"
                yield part, type_, name, _all_rows(storage, count, what)


def _all_rows(features: object, count: int, what: str) -> torch.Tensor:
    storage = as_storage(features)
    if (rows := getattr(storage, "shape", [count])[0]) != count:
        raise FeatureError(f"{what} has {rows:,} rows, but needs {count:,}")
    return torch.as_tensor(storage.fetch(torch.arange(count), "cpu"))


def _masks(graph: Topology, manifest: Fields, read: Callable[[str], Array]) -> Iterator[_Column]:
    for entry in (entry for entry in manifest["splits"] if entry["part"] in ("node", "edge")):
        part, type_ = entry["part"], entry["type"]
        count = graph.counts[type_] if part == "node" else graph.relations[type_].num_ids
        mask = np.zeros(count, np.bool_)
        mask[read(entry["file"])] = True
        yield part, type_, f"{entry['name']}_mask", torch.from_numpy(mask)
