"""An imported dataset, opened."""

import copy
import io
import json
import os
import posixpath
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pyarrow as pa
import torch

from graphfeed._util.aliases import Array
from graphfeed._util.messages import listing
from graphfeed.dataset import dataset_manifest
from graphfeed.dataset.id_map import IdMap
from graphfeed.dataset.small_graphs import SmallGraphs
from graphfeed.errors import CorruptStoreError, DatasetError, StoreNotFoundError
from graphfeed.features.opening import KEEP_BYTES, open_features
from graphfeed.features.storage import RowStorage
from graphfeed.graph import fingerprints
from graphfeed.graph.names import resolve_type
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url, local_path
from graphfeed.sampling.seeds import Seeds
from graphfeed.topology.topology import Topology, open_topology

Entry = dict[str, Any]


class _Named(Mapping[str, Any]):
    """Each value is opened when it is first asked for. A name is found in any letter case."""

    def __init__(self, noun: str, entries: list[Entry], make: Callable[[list[Entry]], Any]) -> None:
        self._noun, self._make, self._made = noun, make, dict[str, Any]()
        self._entries: dict[str, list[Entry]] = {}
        for entry in entries:
            self._entries.setdefault(entry["name"], []).append(entry)

    def entries(self, name: str) -> list[Entry]:
        for key in (name, str(name).lower()):
            if key in self._entries:
                return self._entries[key]
        raise _AbsentError(f"there is no {self._noun} {name!r}; the dataset has {listing(self)}")

    def __getitem__(self, name: str) -> Any:
        entries = self.entries(name)
        if (key := entries[0]["name"]) not in self._made:
            self._made[key] = self._make(entries)
        return self._made[key]

    def __contains__(self, name: object) -> bool:
        return name in self._entries or str(name).lower() in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<{self._noun}s: {listing(self)}>"


class _AbsentError(DatasetError, KeyError):
    __str__ = Exception.__str__


class Dataset:
    """What `import_dataset` wrote.

    `ndata`, `edata` and `gdata` map names to storages, `classes` a feature's name to what its
    numbers stand for, and `splits` names to seeds. With several types, values are dicts by type.
    """

    def __init__(self, url: Url, storage_options: Mapping[str, Any] | None = None) -> None:
        self._url, self._storage_options = local_path(url) or os.fspath(url), storage_options
        self._folder = folder = open_folder(url, storage_options)
        try:
            self._fields = fields = dataset_manifest.KIND.read(
                folder, dataset_manifest.MANIFEST, dataset_manifest.parse
            )
        except (FileNotFoundError, NotADirectoryError):
            begun = any(map(dataset_manifest.TOPOLOGY_NAME.fullmatch, folder.entries("")))
            why = ": an import there is still running, or was killed" * begun
            raise StoreNotFoundError(f"there is no dataset in {folder.name!r}{why}") from None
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
        return open_topology(self._folder.child(self._fields["topology"]))

    def ids(self, ntype: str | None = None) -> IdMap:
        """The map between one type's original ids and its node numbers."""
        entries = {entry["type"]: entry for entry in self._fields["ids"]}
        entry = entries[resolve_type(ntype, entries, "node")]
        if entry["type"] not in self._maps:
            if "first" in entry:
                ids = IdMap(range(entry["first"], entry["first"] + entry["count"]))
            elif entry["file"].endswith(".npy"):
                ids = IdMap(self._array(entry["file"]))
            else:
                column = pa.ipc.open_file(self._read(entry["file"])).read_all()["id"]
                ids = IdMap(column.combine_chunks(), entry["huge"])
            self._maps[entry["type"]] = ids
        return self._maps[entry["type"]]

    def graphs(self, split: str | None = None, label: str = "label") -> SmallGraphs:
        """For a set of many small graphs: a map-style dataset of `(graph, its label)`."""
        if self._fields["graph_sizes"] is None:
            raise DatasetError(f"{self._folder.name!r} holds one graph, which is its `topology`")
        sizes = self._array(self._fields["graph_sizes"])
        if split is not None and self.split_kind(split) != "graph":
            raise DatasetError(f"the split {split!r} is not one of graphs")
        numbers = np.arange(len(sizes)) if split is None else self.splits[split].numpy()
        labels = self.gdata[label].fetch(numbers) if self.gdata else torch.from_numpy(numbers)
        return SmallGraphs(self.topology, sizes, numbers, labels)

    def split_kind(self, name: str) -> str:
        """What a split's members are: "node", "edge", "pair" or "graph"."""
        return str(self.splits.entries(name)[0]["part"])

    def metadata(self) -> dict[str, Any]:
        """What it holds and how it was imported, as plain values."""
        fields, made = self._fields, self._fields["made"]

        def listed(entries: list[Entry], *keys: str) -> list[Entry]:
            return [
                {key: entry[key] for key in ("name", "part", "type", *keys)} for entry in entries
            ]

        features = listed(fields["features"], "shape", "dtype")
        for each, entry in zip(features, fields["features"], strict=True):
            each["bytes"] = fields["files"][entry["file"]]
            each["classes"] = entry["classes"] and len(self._classes(entry))
        topology = self._folder.sizes(fields["topology"])
        return copy.deepcopy(
            {
                "version": dataset_manifest.KIND.version,
                "nodes": sum(entry["count"] for entry in fields["ids"]),
                "edges": sum(entry["count"] for entry in made["edge_types"]),
                "graphs": made["graphs"],
                "node_types": [{key: e[key] for key in ("type", "count")} for e in fields["ids"]],
                "edge_types": made["edge_types"],
                "features": features,
                "splits": listed(fields["splits"], "count"),
                "undirected": made["undirected"],
                "self_loops": made["self_loops"],
                "bytes": sum(fields["files"].values()) + sum(topology.values()),
            }
        )

    def check(self) -> Iterator[str | None]:
        """Read every byte. For the topology and each other file: what is wrong with it, or None."""
        checks: list[Callable[[], Any]] = [lambda: self.topology]
        for name, size in self._fields["files"].items():
            checks.append(partial(dataset_manifest.checked, self._folder, name, size, True))
        for check in checks:
            try:
                check()
            except (CorruptStoreError, StoreNotFoundError) as error:
                yield str(error)
            else:
                yield None

    @cached_property
    def _prints(self) -> dict[Any, str]:
        return fingerprints.from_json(self._fields["made"]["id_fingerprints"])

    def _typed(self, part: str) -> bool:
        types = self._fields["ids"] if part == "node" else self._fields["made"]["edge_types"]
        return part != "graph" and len(types) > 1

    def _by_type(self, make: Callable[[Entry], Any], entries: list[Entry]) -> Any:
        if self._typed(entries[0]["part"]):
            return {entry["type"]: make(entry) for entry in entries}
        return make(entries[0])

    def _storage(self, entry: Entry) -> RowStorage:
        size = self._fields["files"][entry["file"]]
        dataset_manifest.checked(self._folder, entry["file"], size, size <= KEEP_BYTES)
        url = posixpath.join(self._url, dataset_manifest.ARRAYS, entry["file"])
        fingerprint = self._prints.get(entry["type"]) if entry["part"] != "graph" else None
        return _open(url, entry["dtype"], self._storage_options, fingerprint)

    def _classes(self, entry: Entry) -> list[Any]:
        return list(json.loads(self._read(entry["classes"])))

    def _split(self, entries: list[Entry]) -> Any:
        def tensors(key: str) -> Any:
            found = {entry["type"]: torch.from_numpy(self._array(entry[key])) for entry in entries}
            return found if self._typed(entries[0]["part"]) else found[entries[0]["type"]]

        if entries[0]["part"] != "pair":
            return tensors("file")
        labelled = all(entry["labels"] for entry in entries)
        return Seeds(pairs=tensors("file"), label=tensors("labels") if labelled else None)

    def _read(self, name: str) -> bytes:
        return dataset_manifest.checked(
            self._folder, name, self._fields["files"][name], True, keep=True
        )

    def _array(self, name: str) -> Array:
        array: Array = np.load(io.BytesIO(self._read(name)))
        return array

    def __reduce__(self) -> Any:
        return Dataset, (self._url, self._storage_options)

    def __repr__(self) -> str:
        return f"Dataset({self._folder.name!r})"


def _open(url: str, dtype: str, storage_options: Any, fingerprint: str | None) -> RowStorage:
    storage = cast(RowStorage, open_features(url, dtype=dtype, storage_options=storage_options))
    storage.id_fingerprint = fingerprint
    shown = storage.opened[0] if storage.opened else ""
    storage.opened = shown, partial(_open, url, dtype, storage_options, fingerprint)
    return storage


def open_dataset(url: Url, *, storage_options: Mapping[str, Any] | None = None) -> Dataset:
    """Open a folder that `import_dataset` or `graphfeed import` wrote, local or remote.

    data = gf.open_dataset("cora")
    batches = gf.sample(data.topology, data.splits["train"], sampler, batch_size=32)
    loader = gf.GraphDataLoader(batches)
    loader.attach_ndata("feat", data.ndata["feat"], on="inputs")
    """
    return Dataset(url, storage_options)
