"""An imported dataset, opened."""

import copy
import io
import json
import os
import posixpath
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
import torch

from graphfeed._util.aliases import Array, Fields, StorageOptions
from graphfeed._util.messages import listing
from graphfeed.dataset.dataset_manifest import (
    ARRAYS,
    DERIVED,
    check_file,
    read_manifest,
    version_of,
)
from graphfeed.dataset.id_map import IdMap
from graphfeed.dataset.small_graphs import SmallGraphs
from graphfeed.errors import CorruptStoreError, DatasetError, StoreError, StoreNotFoundError
from graphfeed.features.opening import KEEP_BYTES, open_features
from graphfeed.features.storage import RowStorage
from graphfeed.graph import fingerprints
from graphfeed.graph.lineage import Lineage
from graphfeed.graph.names import ByType, EdgeType, resolve_type
from graphfeed.io.document import hash_of
from graphfeed.io.folder import Folder
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url, local_path
from graphfeed.sampling.seeds import Seeds
from graphfeed.tables.headings import spelled_as
from graphfeed.topology.spare_columns import SpareColumn
from graphfeed.topology.topology import Topology, open_topology

_T = TypeVar("_T")
_Make = Callable[[list[Fields]], object]


class _Named(Mapping[str, Any]):
    """Each value is opened when it is first asked for. A name is found in any letter case.

    The values are typed as `Any`, since whether one is a dict by type depends on the dataset.
    """

    def __init__(self, noun: str, entries: list[Fields], make: _Make) -> None:
        self._noun, self._make, self._made = noun, make, dict[str, object]()
        self._entries: dict[str, list[Fields]] = {}
        for entry in entries:
            self._entries.setdefault(entry["name"], []).append(entry)

    def entries(self, name: str) -> list[Fields]:
        if (key := self._key(name)) is not None:
            return self._entries[key]
        raise _AbsentError(f"there is no {self._noun} {name!r}; the dataset has {listing(self)}")

    def __getitem__(self, name: str) -> Any:
        entries = self.entries(name)
        if (key := entries[0]["name"]) not in self._made:
            self._made[key] = self._make(entries)
        return self._made[key]

    def __contains__(self, name: object) -> bool:
        return self._key(name) is not None

    def _key(self, name: object) -> str | None:
        for key in (str(name), str(name).lower()):
            if key in self._entries:
                return key
        return spelled_as(name, self._entries)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<{self._noun}s: {listing(self)}>"


class _AbsentError(DatasetError, KeyError):
    __str__ = Exception.__str__


class Dataset:
    r"""A folder that `import_dataset` wrote: a topology with its features, splits and original ids.

    Each part is read, and checked against its checksum, when it is first asked for. Names are found
    in any letter case. If the graph has several types, each value of `ndata`, `edata`, `classes`
    and `splits` is a dict by type, which the loader and `sample` take as it is.

    Args:
        url: The dataset's folder, local or remote.
        storage_options: Arguments for the client of a remote file system.

    Attributes:
        ndata: The node features by name, as storages to attach to a loader or to fetch from.
        edata: The edge features, in the same way.
        gdata: For a set of many small graphs, the features that have a row for each graph.
        classes: For each feature that holds classes, the list of what its numbers stand for.
        splits: The members of each split by its name: a tensor of node, edge or graph numbers, or
            `Seeds` for a split of node pairs.

    Example:
        ```python
        from pathlib import Path

        Path("edges.csv").write_text("src,dst,kind\nann,bob,likes\nbob,cy,knows\n")
        data = gf.import_dataset("edges.csv", "data", splits={"train": ["bob"]})
        assert data.topology.num_edges() == 2
        assert data.classes["kind"] == ["knows", "likes"]
        assert data.edata["kind"].fetch([0, 1]).tolist() == [1, 0]
        assert data.ids().decode(data.splits["train"]).tolist() == ["bob"]
        ```
    """

    def __init__(self, url: Url, storage_options: StorageOptions | None = None) -> None:
        self._url, self._storage_options = local_path(url) or os.fspath(url), storage_options
        self._folder = open_folder(url, storage_options)
        self._fields = fields = read_manifest(self._folder)
        self._maps: dict[str, IdMap] = {}
        features = {
            part: [entry for entry in fields["features"] if entry["part"] == part]
            for part in ("graph", "node", "edge")
        }
        self.gdata, self.ndata, self.edata = (
            _Named(f"{part} feature", entries, partial(self._by_type, self._storage))
            for part, entries in features.items()
        )
        # Where parts share a name, it is the graphs', or else the nodes'.
        named = [entry for entries in features.values() for entry in entries if entry["classes"]]
        parts = {entry["name"]: entry["part"] for entry in named[::-1]}
        named = [entry for entry in named if parts[entry["name"]] == entry["part"]]
        self.classes = _Named("feature of classes", named, partial(self._by_type, self._classes))
        self.splits = _Named("split", fields["splits"], self._split)

    @cached_property
    def topology(self) -> Topology:
        """The graph's structure, to sample from."""
        spare: dict[str, dict[EdgeType, SpareColumn]] = {}
        graph = open_topology(self._folder.child(self._fields["topology"]), spare)
        for entry in filter(_is_edge_number, self._fields["features"]):
            name, etype, file = entry["name"], entry["type"], entry["file"]
            if name not in graph.relations[etype].edata:
                read = partial(_read_array, self._folder, file, self._fields["files"][file])
                spare.setdefault(name, {})[etype] = SpareColumn(file, read)
        return graph

    def topology_of(self, split: str) -> Topology:
        """The topology with only one split's edges, and any loops that `self_loops=True` added.

        Args:
            split: The name of a split of the edges. Edge types that it does not divide stay whole.

        Returns:
            A topology in which the edges keep their ids.
        """
        if (kind := self.split_kind(split)) != "edge":
            raise DatasetError(f"the split {split!r} is of {kind}s, not of edges")
        kept = {entry["type"]: self._array(entry["file"]) for entry in self.splits.entries(split)}
        for etype in [t for t in kept if self._fields["made"]["self_loops"] and t[0] == t[2]]:
            relation = self.topology.relations[etype]
            loops = relation.signed_ids[relation.sources == relation.destinations()]
            for entry in self._fields["splits"]:
                if (entry["part"], entry["type"]) == ("edge", etype):
                    loops = np.setdiff1d(loops, self._array(entry["file"]))
            kept[etype] = np.append(kept[etype], loops)
        return self.topology.edge_subset(kept)

    def ids(self, ntype: str | None = None) -> IdMap:
        """The map between original ids and node numbers.

        Args:
            ntype: The node type. It may be left out if the graph has only one.
        """
        entries = {entry["type"]: entry for entry in self._fields["ids"]}
        entry = entries[resolve_type(ntype, entries, "node")]
        if entry["type"] not in self._maps:
            ids = self._id_map(entry)
            prints = fingerprints.from_json(self._fields["made"]["id_fingerprints"])
            ids._told = fingerprints.without_degrees(prints.get(entry["type"], ""))
            self._maps[entry["type"]] = ids
        return self._maps[entry["type"]]

    def graphs(self, split: str | None = None, label: str = "label") -> SmallGraphs:
        """For a set of many small graphs, such as molecules, the graphs one at a time.

        Args:
            split: The split to take the graphs from. By default, all are taken.
            label: The name in `gdata` of their labels. If `gdata` is empty, a graph's label is
                its number.

        Returns:
            A map-style dataset of `(graph, label)` for `GraphDataLoader`. The graphs hold ids and
                no features, so attach `ndata` and `edata` to the loader.

        Raises:
            DatasetError: The dataset holds one graph, or the split is not one of graphs.
        """
        if self._fields["graph_sizes"] is None:
            raise DatasetError(f"{self._folder.name!r} holds one graph, which is its `topology`")
        sizes = self._array(self._fields["graph_sizes"])
        if split is not None and self.split_kind(split) != "graph":
            raise DatasetError(f"the split {split!r} is not one of graphs")
        numbers = np.arange(len(sizes)) if split is None else self.splits[split].numpy()
        labels = self.gdata[label].fetch(numbers) if self.gdata else torch.from_numpy(numbers)
        return SmallGraphs(self.topology, sizes, numbers, labels)

    def split_kind(self, name: str) -> str:
        """What the members of a split are.

        Args:
            name: The split's name.

        Returns:
            `"node"`, `"edge"`, `"pair"` or `"graph"`.
        """
        return str(self.splits.entries(name)[0]["part"])

    def metadata(self) -> Fields:
        """What the dataset holds and how it was imported.

        Returns:
            Plain values, as `graphfeed info` prints them in JSON: the totals `nodes`, `edges`,
                `graphs` and `bytes`; the lists `node_types`, `edge_types`, `features` and
                `splits`; the format's `version`; and `undirected` and `self_loops`. A database
                also has `tables`, each with its `name`, `key`, `links` and `time`.
        """
        fields, made = copy.deepcopy((self._fields, self._fields["made"]))

        def listed(entries: list[Fields], *keys: str) -> list[Fields]:
            return [{key: e[key] for key in ("name", "part", "type", *keys)} for e in entries]

        features = listed(fields["features"], "shape", "dtype")
        for each, entry in zip(features, fields["features"], strict=True):
            each["bytes"] = fields["files"][entry["file"]]
            each["classes"] = entry["classes"] and len(self._classes(entry))
        topology = self._folder.sizes(fields["topology"])
        return {
            "version": version_of(self._fields),
            "nodes": sum(entry["count"] for entry in fields["ids"]),
            "edges": sum(entry["count"] for entry in made["edge_types"]),
            "graphs": made["graphs"],
            "node_types": [{key: e[key] for key in ("type", "count")} for e in fields["ids"]],
            "edge_types": made["edge_types"],
            "features": features,
            "splits": listed(fields["splits"], "count"),
            "undirected": made["undirected"],
            "self_loops": made["self_loops"],
            **({"tables": made["tables"]} if "tables" in made else {}),
            "bytes": sum(fields["files"].values()) + sum(topology.values()),
        }

    def check(self) -> Iterator[str | None]:
        """Read every byte of the dataset, and compare it with its checksum.

        Yields:
            For the topology and then each other file, what is wrong with it, or None.
        """
        reads = [partial(self._read, name, keep=False) for name in self._fields["files"]]
        for read in (partial(getattr, self, "topology"), *reads):
            try:
                read()
            except (CorruptStoreError, StoreNotFoundError) as error:
                yield str(error)
            else:
                yield None

    def _id_map(self, entry: Fields) -> IdMap:
        if "first" in entry:
            return IdMap(range(entry["first"], entry["first"] + entry["count"]))
        if entry["file"].endswith(".npy"):
            return IdMap(self._array(entry["file"]))
        column = pa.ipc.open_file(self._read(entry["file"])).read_all()["id"]
        return IdMap(column.combine_chunks(), entry["huge"])

    def _gone(self, ntype: str) -> Array:
        """The sorted numbers of the nodes that only an earlier import had."""
        (entry,) = (entry for entry in self._fields["ids"] if entry["type"] == ntype)
        return self._array(entry["gone"]) if "gone" in entry else np.empty(0, np.int64)

    def _by_type(self, make: Callable[[Fields], _T], entries: list[Fields]) -> ByType[_T]:
        part = entries[0]["part"]
        types = self._fields["ids"] if part == "node" else self._fields["made"]["edge_types"]
        if part != "graph" and len(types) > 1:
            return {entry["type"]: make(entry) for entry in entries}
        return make(entries[0])

    def _storage(self, entry: Fields) -> RowStorage:
        size = self._fields["files"][entry["file"]]
        check_file(self._folder, entry["file"], size, size <= KEEP_BYTES)
        url = posixpath.join(self._url, ARRAYS, entry["file"])
        prints = fingerprints.from_json(self._fields["made"]["id_fingerprints"])
        fingerprint = prints.get(entry["type"]) if entry["part"] != "graph" else None
        seen = tuple(map(Lineage.from_json, entry.get("propagated", ())))
        return _open(url, entry["dtype"], self._storage_options, fingerprint, seen)

    def _classes(self, entry: Fields) -> list[str | int]:
        return list(json.loads(self._read(entry["classes"])))

    def _split(self, entries: list[Fields]) -> object:
        def tensors(key: str) -> ByType[torch.Tensor]:
            return self._by_type(lambda entry: torch.from_numpy(self._array(entry[key])), entries)

        if entries[0]["part"] != "pair":
            return tensors("file")
        label, negatives, indexes = (
            tensors(key) if all(entry.get(key) for entry in entries) else None
            for key in ("labels", "negatives", "indexes")
        )
        return Seeds(pairs=tensors("file"), label=label, negatives=negatives, indexes=indexes)

    def _read(self, name: str, keep: bool = True) -> bytes:
        return check_file(self._folder, name, self._fields["files"][name], True, keep)

    def _array(self, name: str) -> Array:
        return _read_array(self._folder, name, self._fields["files"][name])

    def __reduce__(self) -> tuple[object, ...]:
        return _open_copy, (self._url, self._storage_options, hash_of(self._fields))

    def __repr__(self) -> str:
        return f"Dataset({self._folder.name!r})"


def _is_edge_number(feature: Fields) -> bool:
    one_each = feature["part"] == "edge" and list(feature["shape"][1:]) in ([], [1])
    plain = not feature["classes"] and not feature.get(DERIVED)
    return one_each and plain and "complex" not in feature["dtype"]


def _read_array(folder: Folder, name: str, size: int) -> Array:
    return np.asarray(np.load(io.BytesIO(check_file(folder, name, size, True, True))))


def _open_copy(url: str, remote: StorageOptions | None, fingerprint: str) -> Dataset:
    data = Dataset(url, remote)
    if hash_of(data._fields) != fingerprint:
        raise StoreError(f"the dataset in {data._folder.name!r} was replaced after it was opened")
    return data


def _open(
    url: str,
    dtype: str,
    remote: StorageOptions | None,
    fingerprint: str | None,
    propagated: tuple[Lineage, ...] = (),
) -> RowStorage:
    storage = cast(RowStorage, open_features(url, dtype=dtype, storage_options=remote))
    storage.id_fingerprint, storage.propagated = fingerprint, propagated or storage.propagated
    # The file is named by its content, so another import or a copy changes nothing but its time.
    storage.file_versions = [version.timeless() for version in storage.file_versions]
    shown = storage.opened[0] if storage.opened else ""
    storage.opened = shown, partial(_open, url, dtype, remote, fingerprint, propagated)
    return storage


def open_dataset(url: Url, *, storage_options: StorageOptions | None = None) -> Dataset:
    r"""Open a folder that `import_dataset` or `graphfeed import` wrote.

    Args:
        url: The dataset's folder, local or remote.
        storage_options: Arguments for the client of a remote file system.

    Returns:
        The dataset. Only its manifest has been read so far.

    Raises:
        StoreNotFoundError: There is no finished dataset at `url`.
        StoreVersionError: A later release wrote it, in a format that this one cannot read.
        CorruptStoreError: Its manifest is damaged.

    Example:
        ```python
        from pathlib import Path

        Path("edges.csv").write_text("src,dst\n0,1\n1,2\n2,0\n")
        gf.import_dataset("edges.csv", "data", features={"feat": np.eye(3)}, splits={"train": [1]})

        data = gf.open_dataset("data")
        sampler = gf.NeighborSampler([2])
        batches = gf.sample(data.topology, data.splits["train"], sampler, batch_size=32)
        loader = gf.GraphDataLoader(batches)
        loader.attach_ndata("feat", data.ndata["feat"], on="inputs")
        for input_nodes, output_nodes, blocks in loader:
            assert blocks[0].srcdata["feat"].tolist() == [[0, 1, 0], [1, 0, 0]]
        ```
    """
    return Dataset(url, storage_options)
