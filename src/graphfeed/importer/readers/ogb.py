"""The Open Graph Benchmark's folders, as they are downloaded."""

import posixpath
import re

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.graph.names import ETYPE, NTYPE, AnyType, check_etype
from graphfeed.importer.inputs import Part, Split, report_left_out
from graphfeed.importer.readers.library_folder import UNTYPED, LibraryFolder, numbered
from graphfeed.tables.array_layouts import find_layout, npz_names
from graphfeed.tables.decoding import whole_text
from graphfeed.tables.id_column import OriginalIds, narrowed
from graphfeed.tables.rows import held

_SPLIT = re.compile(r"(.+?)\.csv(\.gz)?")
#: What these say, the other files say too.
_REDUNDANT = re.compile(r"(.*/)?(nodetype-has-(label|split)|num-edge-list)\.csv(\.gz)?")
_TYPED_FOLDERS = ("node-feat", "node-label", "relations")


def read_ogb(library: LibraryFolder) -> bool:
    """Whether the folder is one, or is the `raw` folder of one."""
    for raw in ("raw", ""):
        names = {name.removesuffix(".gz") for name in library.folder.sizes(raw)}
        if "num-node-list.csv" in names:
            _plain(library, raw)
        elif "num-node-dict.csv" in names:
            _typed(library, raw)
        elif "data.npz" in library.entries(raw):
            _binary(library, raw)
        else:
            continue
        _splits(library)
        folders = ["split", *([raw] if raw else _TYPED_FOLDERS)]
        files = [name for folder in folders for name in library.data_files(folder)]
        files += library.data_files("", depth=0)
        library.report_unused(name for name in files if not _REDUNDANT.fullmatch(name))
        return True
    return False


def _csv(library: LibraryFolder, folder: str, stem: str) -> str:
    """The path of a CSV file. It is that of the compressed one, unless only the other exists."""
    names = library.folder.sizes(folder).keys() & {f"{stem}.csv", f"{stem}.csv.gz"}
    return posixpath.join(folder, max(names, default=f"{stem}.csv.gz"))


def _lines(library: LibraryFolder, name: str) -> list[list[str]]:
    text = whole_text(library.file(name)).decode(errors="replace")
    return [line.split(",") for line in text.splitlines() if line]


def _features(library: LibraryFolder, folder: str, types: dict[Part, AnyType]) -> None:
    for name in library.entries(folder):
        for part, type_ in types.items():
            if found := re.fullmatch(rf"{part}[-_](.+?)\.csv(\.gz)?", name):
                path = posixpath.join(folder, name)
                library.add((part, type_, found[1]), library.matrix(path, found[1] != "feat"), path)


def _plain(library: LibraryFolder, raw: str) -> None:
    counts = (library.ids(_csv(library, raw, f"num-{p}-list"), 1)[0] for p in ("node", "edge"))
    nodes, edges = (each.values.astype(np.int64) for each in counts)
    _graphs(library, library.ids(_csv(library, raw, "edge"), 2), nodes, edges)
    _features(library, raw, UNTYPED)


def _graphs(library: LibraryFolder, ends: list[OriginalIds], nodes: Array, edges: Array) -> None:
    """Each graph numbers its own nodes from 0."""
    total = sum(edges.tolist())  # NumPy's sum could wrap around
    if len(nodes) != len(edges) or total != len(ends[0]) or min(*nodes, *edges, 0) < 0:
        raise DatasetError(
            f"the counts of nodes and edges in {library.folder.name!r} do not fit its "
            f"{len(ends[0]):,} edges: they give {total:,} in {len(edges):,} graphs"
        )
    library.inputs.fix_nodes(NTYPE, range(sum(nodes.tolist())), library.folder.name)
    if len(nodes) > 1:
        library.inputs.graph_sizes = nodes
        firsts, sizes = np.repeat(np.cumsum(nodes) - nodes, edges), np.repeat(nodes, edges)
        for end in ends:
            bad = (end.values < 0) | (end.values >= sizes)
            end.places.refuse(bad, "the edge's graph has no such node")
        ends = [OriginalIds(narrowed(end.values + firsts), end.places) for end in ends]
    library.inputs.add_edges(ETYPE, *ends)


def _of_type(library: LibraryFolder, parent: str, name: str) -> str:
    """The folder of a type. Its name comes from a file, and could be a path."""
    path = posixpath.join(parent, name)
    return path if re.fullmatch(r"[\w -]+", name) else library.inside(path)


def _typed(library: LibraryFolder, raw: str) -> None:
    name = _csv(library, raw, "num-node-dict")
    lines = _lines(library, name)
    if len(lines) != 2 or len(lines[0]) != len(lines[1]) or not all(map(str.isdecimal, lines[1])):
        raise DatasetError(f"{library.folder.path_of(name)!r} must count the nodes of one graph")
    for ntype, count in zip(*lines, strict=True):
        library.inputs.fix_nodes(ntype, range(int(count)), library.folder.path_of(name))
        for kind in ("node-feat", "node-label"):
            _features(library, _of_type(library, posixpath.join(raw, kind), ntype), {"node": ntype})
    for triplet in _lines(library, _csv(library, raw, "triplet-type-list")):
        etype = check_etype(tuple(triplet))
        folder = _of_type(library, posixpath.join(raw, "relations"), "___".join(etype))
        library.inputs.add_edges(etype, *library.ids(_csv(library, folder, "edge"), 2))
        _features(library, folder, {"edge": etype})


def _arrays(library: LibraryFolder, name: str) -> dict[str, Array]:
    """Large ones are mapped, and not loaded."""
    file, arrays = library.file(name), {}
    for key in npz_names(file) or ["edge_index"]:  # for a damaged file, `find_layout` says why
        found = find_layout(file, key, None, None, False)
        if found.unpacked is not None:
            arrays[key] = found.over(found.unpacked)
        elif file.remote or not found.size:
            arrays[key] = found.over(file.read(found.offset, found.offset + found.size, False))
        else:
            arrays[key] = found.over(np.memmap(file.path, mode="r"), found.offset)
    return arrays


def _binary(library: LibraryFolder, raw: str) -> None:
    name = posixpath.join(raw, "data.npz")
    arrays, path = _arrays(library, name), library.folder.path_of(name)
    keys = ("edge_index", "num_nodes_list", "num_edges_list")
    index, nodes, edges = (arrays.pop(key, None) for key in keys)
    if index is None or nodes is None or edges is None or len(index) != 2:
        raise DatasetError(f"{path!r} lacks edge_index, num_nodes_list or num_edges_list")
    _graphs(library, [numbered(end, path) for end in index], nodes, edges)
    for labels in {"node-label.npz", "graph-label.npz"} & library.entries(raw).keys():
        more = _arrays(library, posixpath.join(raw, labels))
        report_left_out(path, "array", sorted(arrays.keys() & more), f", for that in {labels!r}")
        arrays |= more
    for key, array in sorted(arrays.items()):
        prefix, _, feature = key.partition("_")
        if (part := next((each for each in UNTYPED if each == prefix), None)) is None:
            raise DatasetError(f"{path!r} has the array {key!r}, of neither nodes nor edges")
        rows = held(array[:, 0] if array.shape[1:] == (1,) else array)
        library.add((part, UNTYPED[part], feature), rows, name)


def _splits(library: LibraryFolder) -> None:
    schemes = [name for name, size in library.entries("split").items() if size is None]
    inputs = library.inputs
    part: Part = "node" if inputs.graph_sizes is None else "graph"
    for scheme in schemes:
        folder, prefix = f"split/{scheme}", f"{scheme}/" * (len(schemes) > 1)
        if pickles := [name for name in library.entries(folder) if name.endswith(".pt")]:
            why = ", since splits that are pickles can run code"
            report_left_out(library.folder.path_of(folder), "file", pickles, why)
            library.used |= {f"{folder}/{name}" for name in pickles}
        for ntype in inputs.ranges:
            own = folder if ntype == NTYPE else _of_type(library, folder, ntype)
            for found in filter(None, map(_SPLIT.fullmatch, library.entries(own))):
                (ids,), path = library.ids(f"{own}/{found[0]}", 1), library.folder.path_of(own)
                type_ = ntype if part == "node" else ""
                inputs.splits.append(Split(prefix + found[1], part, type_, ids, path))
