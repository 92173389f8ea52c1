"""`import_dataset`: read, join, write."""

import os
import re
from collections.abc import Mapping
from typing import Any

from graphfeed._util.arguments import whole_number
from graphfeed.dataset.dataset import Dataset
from graphfeed.dataset.dataset_manifest import MANIFEST
from graphfeed.errors import DatasetError
from graphfeed.graph import fingerprints
from graphfeed.graph.names import ETYPE, NTYPE, EdgeType, match_type
from graphfeed.importer import dataset_writer, file_roles
from graphfeed.importer.assembly import Contents, join
from graphfeed.importer.inputs import Column, Files, Inputs, Part, Split, shown
from graphfeed.importer.readers.edge_lists import read_edges
from graphfeed.importer.readers.feature_files import from_storage, read_feature
from graphfeed.importer.readers.graphbolt import read_graphbolt
from graphfeed.importer.readers.library_folder import Layout
from graphfeed.importer.readers.node_tables import read_nodes
from graphfeed.importer.readers.ogb import read_ogb
from graphfeed.importer.readers.splits import given_members, read_members
from graphfeed.importer.readers.tu import read_tu
from graphfeed.io.artifact import DATASET, check_folder
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import File


def import_dataset(
    edges: Any,
    out: Url,
    *,
    nodes: Any = None,
    features: Any = None,
    edge_features: Any = None,
    splits: Any = None,
    split_column: str | None = None,
    undirected: bool = False,
    self_loops: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    file_options: Mapping[Any, Mapping[str, Any]] | None = None,
    progress: bool | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Dataset:
    """Turn edge lists and tables, or an OGB, TU or GraphBolt folder, into a dataset at `out`.

    `edges` is a file, a list of them, or a dict by edge type, and `nodes` a table or a dict by node
    type. `features`, `edge_features` and `splits` are dicts by name, whose values may be dicts by
    type. The other `options` say how to read files; docs/datasets.md lists them.

        data = gf.import_dataset("edges.csv", "data", nodes="nodes.csv",
                                 features={"feat": "feat.npy"}, splits={"train": 0.8, "test": 0.2})
    """
    folder, seed = open_folder(out, storage_options), whole_number(seed, "seed", None)
    files = Files(Options().updated(options), file_options or {}, storage_options, progress)
    check_folder(folder, DATASET, overwrite)
    reader = _Reader(files, split_column)
    reader.edges(edges)
    reader.nodes(nodes)
    if split_column is not None and not reader.has_split_column:
        raise DatasetError(f"no node table or edge list has values in a column {split_column!r}")
    reader.features("node", features, "features=")
    reader.features("edge", edge_features, "edge_features=")
    reader.splits(splits)
    files.check_used()
    contents = join(reader.inputs, bool(undirected), bool(self_loops), seed)
    made = _summary(contents) | {"undirected": bool(undirected), "self_loops": bool(self_loops)}
    dataset_writer.write(folder, contents, made, overwrite, progress)
    return Dataset(out, storage_options)


def _summary(contents: Contents) -> dict[str, Any]:
    graph, sizes = contents.topology, contents.graph_sizes
    return {
        "edge_types": [{"type": each, "count": graph.num_edges(each)} for each in graph.relations],
        "graphs": 1 if sizes is None else len(sizes),
        "id_fingerprints": fingerprints.to_json(graph.id_fingerprints),
    }


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


class _Reader:
    def __init__(self, files: Files, split_column: str | None) -> None:
        self.inputs, self._files, self._split_column = Inputs(files.options), files, split_column
        self._given_splits = 0

    @property
    def has_split_column(self) -> bool:
        return len(self.inputs.splits) > self._given_splits

    def edges(self, given: Any) -> None:
        lists: dict[EdgeType, list[File]] = {}
        urls = list(file_roles.labelled(given))
        if not urls:
            raise DatasetError("an import needs an edge list")
        for label, url in urls:
            if label is None and self._is_layout(url):
                if len(urls) > 1:
                    raise DatasetError(f"{shown(url)!r} is a whole dataset; import it by itself")
                self._given_splits = len(self.inputs.splits)
            else:
                lists.setdefault(file_roles.edge_type(label), []).extend(
                    self._files.find(url, True)
                )
        typed = [NTYPE not in etype for etype in lists]
        if (ETYPE in lists and len(lists) > 1) or len(set(typed)) > 1:
            raise DatasetError("give each edge list a type, as SOURCE:RELATION:DESTINATION=FILE")
        for etype, files in lists.items():
            read_edges(self.inputs, etype, files, self._split_column, self._files.progress)

    def _is_layout(self, url: Url) -> bool:
        folder = open_folder(url, self._files.storage_options)
        if not (entries := folder.entries("")) or (folder.remote and folder.stat("")):
            return False
        if MANIFEST in entries:
            raise DatasetError(f"{folder.name!r} is a dataset already")
        layout = Layout(folder, self.inputs, self._files.progress)
        if read_graphbolt(layout) or read_tu(layout) or read_ogb(layout):
            return True
        names = [name for name, size in entries.items() if size and name[0] not in "._"]
        if len({name.rpartition(".")[2] for name in names}) > 1 or not _are_parts(names):
            raise DatasetError(
                f"{folder.name!r} is not in OGB's, TU's or GraphBolt's layout, and its files are "
                "not the numbered parts of one edge list. Name the edge lists themselves."
            )
        return False

    def nodes(self, given: Any) -> None:
        tables: dict[str, list[File]] = {}
        for label, url in file_roles.labelled(given):
            ntype = file_roles.one_of_types(label, self.inputs.ntypes, "node", f"={shown(url)!r}")
            tables.setdefault(ntype, []).extend(self._files.find(url))
        for ntype, files in tables.items():
            read_nodes(self.inputs, ntype, files, self._split_column, self._files.progress)

    def features(self, part: Part, given: Any, argument: str) -> None:
        types: Any = self.inputs.ntypes if part == "node" else self.inputs.edges
        for label, name, value in file_roles.named(given, argument):
            type_ = file_roles.one_of_types(label, types, part, f"the feature {name!r}")
            owners: Any = self.inputs.names_for(type_) if part == "node" else types[type_]
            if _is_path(value):
                column = read_feature(value, name, owners, self._files)
            else:
                column = Column(from_storage(value), f"the array {name}", self._files.options)
            self.inputs.add((part, type_, name), column)

    def splits(self, given: Any) -> None:
        options = self._files.options
        for label, name, value in file_roles.named(given, "splits="):
            (part, type_), path = self._split_of(label, name), f"the split {name}"
            share = (
                re.fullmatch(r"(\d+\.?\d*)%|(0?\.\d+)", value) if isinstance(value, str) else None
            )
            if share and not os.path.exists(value):
                value = float(share[1]) / 100 if share[1] else float(share[2])
            if isinstance(value, float):
                if not 0 < value <= 1:
                    raise DatasetError(f"the split {name!r} cannot be {value:.0%} of the {part}s")
                members: Any = value
            elif _is_path(value):
                path = shown(value)
                members = read_members(self._files.find(value), self._files.progress)
            else:
                members = given_members(
                    sorted(value) if isinstance(value, set) else value, path, options
                )
            self.inputs.splits.append(Split(name, part, type_, members, path))

    def _split_of(self, label: Any, name: str) -> tuple[Part, Any]:
        inputs, what = self.inputs, f"the split {name!r}"
        other = label is not None and label not in inputs.ntypes
        if other and (label == "edges" or ":" in label or match_type(label, inputs.edges)):
            label = None if label == "edges" and len(inputs.edges) == 1 else label
            return "edge", file_roles.one_of_types(label, inputs.edges, "edge", what)
        if inputs.graph_sizes is not None:
            return "graph", ""
        return "node", file_roles.one_of_types(label, inputs.ntypes, "node", what)


def _are_parts(names: list[str]) -> bool:
    """As Spark, Dask and Hive name them, with numbers and perhaps a random id."""
    return len({re.sub(r"[0-9a-f-]*[0-9][0-9a-f-]*", "0", name) for name in names}) <= 1
