"""`import_dataset`: read, join, write."""

import os
import re
from collections.abc import Mapping
from typing import Any

from graphfeed.core import fingerprints
from graphfeed.core.arguments import whole_number
from graphfeed.core.errors import DatasetError
from graphfeed.core.names import ETYPE, NTYPE, EdgeType, match_type
from graphfeed.datasets import arguments, writing
from graphfeed.datasets.dataset import Dataset
from graphfeed.datasets.inputs import Column, Files, Inputs, Part, Split, shown
from graphfeed.datasets.joining import Contents, join
from graphfeed.datasets.manifest import MANIFEST
from graphfeed.datasets.options import Options
from graphfeed.datasets.sources.edges import read_edges
from graphfeed.datasets.sources.features import from_storage, read_feature
from graphfeed.datasets.sources.graphbolt import read_graphbolt
from graphfeed.datasets.sources.layout import Layout
from graphfeed.datasets.sources.nodes import read_nodes
from graphfeed.datasets.sources.ogb import read_ogb
from graphfeed.datasets.sources.splits import given_members, read_members
from graphfeed.datasets.sources.tu import read_tu
from graphfeed.datasets.tables.reading import File
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url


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
    writing.check_writable(folder, overwrite)
    reader = _Reader(files, split_column)
    reader.edges(edges)
    reader.nodes(nodes)
    if split_column is not None and not reader.has_split_column:
        raise DatasetError(f"no node table or edge list has values in a column {split_column!r}")
    reader.features("node", features, "--features")
    reader.features("edge", edge_features, "--edge-features")
    reader.splits(splits)
    files.check_used()
    contents = join(reader.inputs, bool(undirected), bool(self_loops), seed)
    made = _summary(contents) | {"undirected": bool(undirected), "self_loops": bool(self_loops)}
    writing.write(folder, contents, made, overwrite, progress)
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
        urls = list(arguments.labelled(given))
        if not urls:
            raise DatasetError("an import needs an edge list")
        for label, url in urls:
            if label is None and self._is_layout(url):
                if len(urls) > 1:
                    raise DatasetError(f"{shown(url)!r} is a whole dataset; import it by itself")
                self._given_splits = len(self.inputs.splits)
            else:
                lists.setdefault(arguments.edge_type(label), []).extend(self._files.find(url, True))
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
        for label, url in arguments.labelled(given):
            ntype = arguments.one_of_types(label, self.inputs.ntypes, "node", f"={shown(url)!r}")
            tables.setdefault(ntype, []).extend(self._files.find(url))
        for ntype, files in tables.items():
            read_nodes(self.inputs, ntype, files, self._split_column, self._files.progress)

    def features(self, part: Part, given: Any, flag: str) -> None:
        types: Any = self.inputs.ntypes if part == "node" else self.inputs.edges
        for label, name, value in arguments.named(given, flag):
            type_ = arguments.one_of_types(label, types, part, f"the feature {name!r}")
            owners: Any = self.inputs.names_for(type_) if part == "node" else types[type_]
            if _is_path(value):
                column = read_feature(value, name, owners, self._files)
            else:
                column = Column(from_storage(value), f"the array {name}", self._files.options)
            self.inputs.add((part, type_, name), column)

    def splits(self, given: Any) -> None:
        options = self._files.options
        for label, name, value in arguments.named(given, "--split"):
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
            return "edge", arguments.one_of_types(label, inputs.edges, "edge", what)
        if inputs.graph_sizes is not None:
            return "graph", ""
        return "node", arguments.one_of_types(label, inputs.ntypes, "node", what)


def _are_parts(names: list[str]) -> bool:
    """As Spark, Dask and Hive name them, with numbers and perhaps a random id."""
    return len({re.sub(r"[0-9a-f-]*[0-9][0-9a-f-]*", "0", name) for name in names}) <= 1
