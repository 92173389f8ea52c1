"""Adding to a dataset a feature that is computed from one of its own."""

import posixpath
from collections.abc import Callable, Mapping
from functools import partial
from typing import cast

from graphfeed._util.aliases import Fields
from graphfeed._util.dtypes import DTYPE_NAMES
from graphfeed.dataset.dataset import Dataset
from graphfeed.dataset.dataset_manifest import ARRAYS, DERIVED, files_of, read_manifest, sealed
from graphfeed.errors import DatasetError, StoreError, StoreExistsError
from graphfeed.features.opening import open_features
from graphfeed.features.row_writer import Destination
from graphfeed.features.storage import RowStorage
from graphfeed.graph.names import NID, ByType
from graphfeed.io.artifact import DATASET, manifest_in, publish, withdraw

#: Given a feature's storages and the `out` to pass on, it gives the new feature's.
Derive = Callable[[object, Destination], ByType[RowStorage]]


def add_feature(
    data: Dataset, part: str, source: str, name: str, derive: Derive, overwrite: bool
) -> Dataset:
    """Returns the dataset with the feature `name`. After a failure, the folder is as it was."""
    folder, known = data._folder, data.ndata if part == "node" else data.edata
    earlier, fields = manifest_in(folder, DATASET), read_manifest(folder)
    if fields != data._fields:
        raise StoreError(f"the dataset in {folder.name!r} was replaced after it was opened")
    if name == NID:
        raise DatasetError(f"{NID!r} is where graphs keep their ids. Pass another name=.")
    entries = known.entries(source)
    if any(entry["classes"] for entry in entries):
        raise DatasetError(f"{source!r} holds classes, whose numbers are no quantities")
    replaced = known.entries(name) if name in known else []
    if not all(entry.get(DERIVED) for entry in replaced):
        raise StoreExistsError(f"the feature {name!r} was imported, and stays. Pass another name=.")
    if replaced and not overwrite:
        raise StoreExistsError(
            f"the dataset has the feature {name!r} already. Pass overwrite=True, or another name=."
        )
    written: list[str] = []

    def named(checksum: str) -> str:
        written.append(f"{ARRAYS}/{checksum}.npy")
        return written[-1]

    try:
        made = derive(known[source], Destination(folder, named, partial(_open, data)))
        by_type = made if isinstance(made, Mapping) else {entries[0]["type"]: made}
        fields["features"] = [entry for entry in fields["features"] if entry not in replaced]
        for type_, storage in by_type.items():
            fields["features"].append({"part": part, "type": type_, "name": name} | _entry(storage))
            fields["files"][fields["features"][-1]["file"]] = storage.files[0].size
        fields["files"] = {file: fields["files"][file] for file in files_of(fields)}
        present = DATASET.files_in(folder).items()
        kept = {file: size for file, size in present if file.startswith(fields["topology"])}
        kept |= {f"{ARRAYS}/{file}": size for file, size in fields["files"].items()}
        publish(folder, DATASET, sealed(fields), kept, True, earlier)
    except BaseException:
        withdraw(folder, DATASET, written)
        raise
    return Dataset(data._url, data._storage_options)


def _open(data: Dataset, file: str) -> RowStorage:
    url = posixpath.join(data._url, file)
    unread = open_features(url, storage_options=data._storage_options, keep_bytes=0, verify=False)
    return cast(RowStorage, unread)


def _entry(storage: RowStorage) -> Fields:
    return {
        "file": posixpath.basename(storage.files[0].path),
        "shape": storage.shape,
        "dtype": DTYPE_NAMES[storage.dtype],
        "classes": None,
        DERIVED: True,
    }
