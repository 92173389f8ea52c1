"""The Open Graph Benchmark's folders, as they are downloaded."""

import posixpath
import re
import warnings
import zipfile
from typing import Any

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError, GraphfeedWarning
from graphfeed.graph.names import ETYPE, NTYPE, EdgeType, check_etype
from graphfeed.importer.inputs import Part, Split
from graphfeed.importer.readers.feature_files import squeezed
from graphfeed.importer.readers.library_folder import Layout, numbered
from graphfeed.tables.array_layouts import find_layout
from graphfeed.tables.id_column import Ids, narrowed

_FEATURE = re.compile(r"(node|edge|graph)[-_](.+?)\.csv(\.gz)?")
_SPLIT = re.compile(r"(.+?)\.csv(\.gz)?")


def read_ogb(layout: Layout) -> bool:
    """Whether the folder is one, or is the `raw` folder of one."""
    for raw in ("raw", ""):
        if layout.csv_name(raw, "num-node-list"):
            _plain(layout, raw)
        elif layout.csv_name(raw, "num-node-dict"):
            _typed(layout, raw)
        elif "data.npz" in layout.entries(raw):
            _binary(layout, raw)
        else:
            continue
        _splits(layout)
        return True
    return False


def _needed(layout: Layout, *path: str) -> str:
    return layout.csv_name(*path) or f"{posixpath.join(*path)}.csv.gz"


def _features(layout: Layout, folder: str, types: dict[Part, Any]) -> None:
    for name in layout.entries(folder):
        if (found := _FEATURE.fullmatch(name)) and found[1] in types:
            part: Any = found[1]
            path = posixpath.join(folder, name)
            layout.add((part, types[part], found[2]), layout.matrix(path, found[2] != "feat"), path)


def _plain(layout: Layout, raw: str) -> None:
    nodes, edges = (layout.numbers(_needed(layout, raw, f"num-{p}-list")) for p in ("node", "edge"))
    _graphs(layout, layout.ids(_needed(layout, raw, "edge"), 2), nodes, edges)
    _features(layout, raw, {"node": NTYPE, "edge": ETYPE, "graph": ""})


def _graphs(layout: Layout, ends: list[Ids], nodes: Array, edges: Array) -> None:
    """Each graph numbers its own nodes from 0."""
    if len(nodes) != len(edges) or edges.sum() != len(ends[0]) or min(*nodes, *edges, 0) < 0:
        raise DatasetError(
            f"the counts of nodes and edges in {layout.folder.name!r} do not fit its "
            f"{len(ends[0]):,} edges"
        )
    layout.inputs.ranges[NTYPE] = range(int(nodes.sum()))
    if len(nodes) > 1:
        layout.inputs.graph_sizes = nodes
        firsts, sizes = np.repeat(np.cumsum(nodes) - nodes, edges), np.repeat(nodes, edges)
        for end in ends:
            if (bad := (end.values < 0) | (end.values >= sizes)).any():
                raise end.places.error(int(bad.argmax()), "the edge's graph has no such node")
        ends = [Ids(narrowed(end.values + firsts), end.places) for end in ends]
    layout.inputs.add_edges(ETYPE, *ends)


def _typed(layout: Layout, raw: str) -> None:
    name = _needed(layout, raw, "num-node-dict")
    lines = layout.lines(name)
    if len(lines) != 2 or len(lines[0]) != len(lines[1]) or not all(map(str.isdecimal, lines[1])):
        raise DatasetError(f"{layout.folder.path_of(name)!r} must count the nodes of one graph")
    for ntype, count in zip(*lines, strict=True):
        layout.inputs.ranges[ntype] = range(int(count))
        for kind in ("node-feat", "node-label"):
            _features(layout, posixpath.join(raw, kind, ntype), {"node": ntype})
    for triplet in layout.lines(_needed(layout, raw, "triplet-type-list")):
        etype: EdgeType = check_etype(tuple(triplet))
        folder = posixpath.join(raw, "relations", "___".join(etype))
        layout.inputs.add_edges(etype, *layout.ids(_needed(layout, folder, "edge"), 2))
        _features(layout, folder, {"edge": etype})


def _arrays(layout: Layout, name: str) -> dict[str, Array]:
    """Large ones are mapped, and not loaded."""
    source, arrays = layout.source(name), {}
    with source.open(False) as file:
        keys = zipfile.ZipFile(file).namelist() if zipfile.is_zipfile(file) else ["edge_index"]
    for key in (each.removesuffix(".npy") for each in keys):
        found = find_layout(source, key, None, None, False)
        if found.unpacked is not None:
            arrays[key] = found.over(found.unpacked)
        elif source.remote or not found.size:
            arrays[key] = found.over(source.read(found.offset, found.offset + found.size, False))
        else:
            arrays[key] = found.over(np.memmap(source.path, mode="r"), found.offset)
    return arrays


def _binary(layout: Layout, raw: str) -> None:
    name = posixpath.join(raw, "data.npz")
    arrays, path = _arrays(layout, name), layout.folder.path_of(name)
    index, nodes, edges = (
        arrays.pop(key, None) for key in ("edge_index", "num_nodes_list", "num_edges_list")
    )
    if index is None or nodes is None or edges is None or len(index) != 2:
        raise DatasetError(f"{path!r} lacks edge_index, num_nodes_list or num_edges_list")
    _graphs(layout, [numbered(end, path) for end in index], nodes, edges)
    for labels in {"node-label.npz", "graph-label.npz"} & layout.entries(raw).keys():
        arrays |= _arrays(layout, posixpath.join(raw, labels))
    types: dict[Any, Any] = {"node": NTYPE, "edge": ETYPE, "graph": ""}
    for key, array in sorted(arrays.items()):
        part: Any
        part, _, feature = key.partition("_")
        if part not in types:
            raise DatasetError(f"{path!r} has the array {key!r}, of neither nodes nor edges")
        layout.add((part, types[part], feature), squeezed(array), name)


def _splits(layout: Layout) -> None:
    schemes = [name for name, size in layout.entries("split").items() if size is None]
    inputs = layout.inputs
    for scheme in schemes:
        folder, prefix = f"split/{scheme}", f"{scheme}/" * (len(schemes) > 1)
        if any(name.endswith(".pt") for name in layout.entries(folder)):
            warnings.warn(
                f"the splits in {layout.folder.path_of(folder)!r} are pickles, and are left out",
                GraphfeedWarning,
                stacklevel=1,
            )
        for ntype in inputs.ranges:
            own = folder if ntype == NTYPE else f"{folder}/{ntype}"
            for found in filter(None, map(_SPLIT.fullmatch, layout.entries(own))):
                (ids,), path = layout.ids(f"{own}/{found[0]}", 1), layout.folder.path_of(own)
                if inputs.graph_sizes is None:
                    inputs.splits.append(Split(prefix + found[1], "node", ntype, ids, path))
                else:
                    inputs.splits.append(Split(prefix + found[1], "graph", "", ids, path))
