"""An imported dataset, opened."""

import copy
import io
import json
import os
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from importlib import import_module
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
from graphfeed.dataset.pyg_data import whole_graph
from graphfeed.dataset.small_graphs import SmallGraphs
from graphfeed.dataset.stacking import NodeTable, chosen_features, cut_for, stack_table
from graphfeed.errors import CorruptStoreError, DatasetError, StoreError, StoreNotFoundError
from graphfeed.features.opening import KEEP_BYTES, open_features
from graphfeed.features.storage import RowStorage
from graphfeed.graph import fingerprints
from graphfeed.graph.lineage import Lineage
from graphfeed.graph.names import AnyType, ByType, EdgeType, resolve_type
from graphfeed.io.document import hash_of
from graphfeed.io.folder import Folder
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url, local_path
from graphfeed.sampling.seeds import Seeds
from graphfeed.sampling.time_cuts import Moment
from graphfeed.tables.headings import spelled_as
from graphfeed.topology.spare_columns import SpareColumn
from graphfeed.topology.topology import TIME, Topology, open_topology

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
            ids._told = fingerprints.without_degrees(self._fingerprint(entry["type"]) or "")
            self._maps[entry["type"]] = ids
        return self._maps[entry["type"]]

    def seeds(
        self,
        table: object,
        *,
        type: AnyType | None = None,
        id_column: str | Sequence[str | Sequence[str]] | None = None,
        time: str | None = None,
        label: str | Sequence[str] | None = None,
        classes: Sequence[str | int] | None = None,
        storage_options: StorageOptions | None = None,
        **options: object,
    ) -> Seeds:
        r"""Read a training table: what to predict for, by original id, and as of when.

        Args:
            table: A file or a folder of parts, with a header; a data frame; or an Arrow table. An
                id may come any number of times.
            type: The seeds' node or edge type. By default it is the only one, or the node type
                whose key `id_column` is named after.
            id_column: The column of ids. For an edge type it is a pair, the sources' and the
                destinations'. A composite key takes a list of columns. By default it is the column
                that is named like the type's key or a link to it, or the only one that is left.
            time: The column of times. Without it, a table that seems to have one gets a warning.
            label: The column of labels, or a list of columns that make a row of them. Truth values
                and yes or no become 1 and 0, and other texts are classes.
            classes: The label's classes, in the order of their numbers. By default they are those
                of the dataset's feature of that name. They never come from the table itself, since
                another table could then number them otherwise.
            storage_options: Arguments for the client of the table's file system.
            **options: How to read text, as for `import_tables`.

        Returns:
            Seeds in the table's order, as NumPy arrays. Times that are dates are `datetime64`.

        Raises:
            DatasetError: An id is unknown, or an id, a time or a label is null. The message gives
                the row and the value.

        Example:
            ```python
            from pathlib import Path

            Path("edges.csv").write_text("src,dst,day\nann,bob,3\ncy,bob,8\n")
            Path("churn.csv").write_text("id,day,left\nbob,5,no\nbob,9,yes\n")
            data = gf.import_dataset("edges.csv", "data")
            seeds = data.seeds("churn.csv", time="day", label="left")
            assert (seeds.nodes.tolist(), seeds.label.tolist()) == ([1, 1], [0, 1])
            ```
        """
        # It needs the importer's readers, which are built on this package.
        reader = import_module("graphfeed.importer.training_tables")
        opened = reader.open_table(table, options, storage_options)
        return cast(Seeds, reader.table_seeds(self, opened, type, id_column, time, label, classes))

    def stack(
        self,
        columns: ByType[str | Sequence[str]] | None = None,
        *,
        standardize: bool = False,
        before: Moment | None = None,
    ) -> Any:
        """Put each node type's numeric features side by side, as a model's input.

        Keys, links, times and classes are no quantities, and are left out. A null or an infinite
        value becomes 0, which after standardising is the mean.

        Args:
            columns: The features to take, in order: a list of names, each for every type that has
                it or as `"type.name"`; or a dict of lists, for those types alone. By default, all
                that were imported.
            standardize: Whether to give each column the mean 0 and the standard deviation 1. A
                constant column is only shifted, and one with no value to go by becomes 0.
            before: The statistics come only from nodes that are earlier than this date or number,
                and from all the nodes of a type without times. Pass the end of the training data.

        Returns:
            A float32 storage in memory, or with several node types a dict of them by type. Its
                `columns` are the names of its columns. A type with none gets one column of zeros,
                since layers cannot take rows of no width.

        Example:
            ```python
            import pyarrow as pa

            orders = pa.table({"id": [1, 2, 3], "day": [3, 4, 9], "price": [10, 30, 70]})
            data = gf.import_tables({"orders": orders}, "shop", times={"orders": "day"})
            x = data.stack(standardize=True, before=5)
            assert (x.columns, x.fetch([0, 1, 2]).tolist()) == (("price",), [[-1], [1], [5]])
            ```
        """
        graph, stacked = self.topology, {}
        cut = cut_for(graph, standardize, before)
        for ntype, entries in chosen_features(self._fields, columns).items():
            features = [(entry["name"], self._storage(entry)) for entry in entries]
            times = graph.ndata.get(TIME, {}).get(ntype)
            table = NodeTable(ntype, graph.counts[ntype], features, times, self._gone(ntype))
            stacked[ntype] = stack_table(table, standardize, cut)
            stacked[ntype].id_fingerprint = self._fingerprint(ntype)
        return stacked if len(graph.counts) > 1 else stacked.get(graph.ntypes[0], stacked)

    def to_pyg(
        self,
        *,
        ndata: Mapping[str, object] | None = None,
        edata: Mapping[str, object] | None = None,
    ) -> Any:
        r"""The whole graph in memory as PyG's, for `graphfeed.pyg` or for PyG's own loaders.

        Each feature is an attribute of its name, and each split of nodes or edges is a mask such
        as `train_mask`. In a `Data`, an edge's or a graph's feature that is named like a node's
        gets `edge_` or `graph_` before it. Any other name that is taken gets `_` after it.

        A database's node times are `time`, which tables without times lack. It is int64, as PyG's
        own samplers need, unless it is a plain number with fractions. Dates count seconds since
        1970, rounded up. Loaders in PyG's style also draw rows of the seed's own time, so subtract
        1 from `input_time` to draw only earlier ones, as `gf.sample` does.

        Args:
            ndata: The node features to take in place of the dataset's, by name. Each is what
                `attach_ndata` takes, such as the result of `stack`.
            edata: The same for the edges.

        Returns:
            A `Data`, or a `HeteroData` if the types have names. Added reverses are edges too, and
                come after the others. For many small graphs, `batch` gives each node's graph.

        Example:
            ```py
            from graphfeed.pyg import NeighborLoader

            whole = data.to_pyg(ndata={"x": data.stack(standardize=True, before="2005-01-01")})
            seconds = torch.from_numpy(train.time.astype("datetime64[s]").astype("int64"))
            loader = NeighborLoader(
                whole, [128, 64], ("drivers", train.nodes), input_time=seconds - 1, time_attr="time"
            )
            ```
        """
        features = {
            "node": self.ndata if ndata is None else ndata,
            "edge": self.edata if edata is None else edata,
            "graph": self.gdata,
        }
        return whole_graph(self.topology, features, self._fields, self._array)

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
        reads: list[Callable[[], object]] = [lambda: self.topology._verify()]
        reads += [partial(self._read, name, keep=False) for name in self._fields["files"]]
        for read in reads:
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
        fingerprint = self._fingerprint(entry["type"]) if entry["part"] != "graph" else None
        seen = tuple(map(Lineage.from_json, entry.get("propagated", ())))
        return _open(url, entry["dtype"], self._storage_options, fingerprint, seen)

    def _fingerprint(self, type_: AnyType) -> str | None:
        return fingerprints.from_json(self._fields["made"]["id_fingerprints"]).get(type_)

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
