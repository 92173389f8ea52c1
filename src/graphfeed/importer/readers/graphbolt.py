"""GraphBolt's `OnDiskDataset`: a metadata.yaml, and the files that it names."""

import io
import pickle
from typing import Any

import numpy as np
import torch

from graphfeed._util.aliases import Array
from graphfeed._util.arguments import whole_number
from graphfeed.errors import DatasetError, GraphfeedError
from graphfeed.graph.names import ETYPE, NTYPE, check_etype
from graphfeed.importer.inputs import Column, Split
from graphfeed.importer.readers.feature_files import from_storage
from graphfeed.importer.readers.library_folder import PLAIN, Layout, numbered
from graphfeed.tables import decoding
from graphfeed.tables.rows import NO_CLASS, held
from graphfeed.tables.typed_table import load_arrays

METADATA = "metadata.yaml"
_SETS = {"train_set": "train", "validation_set": "valid", "test_set": "test"}


def read_graphbolt(layout: Layout) -> bool:
    """Whether the folder is one."""
    if METADATA not in layout.entries():
        return False
    import yaml

    source = layout.source(METADATA)
    try:
        _read(layout, yaml.safe_load(b"".join(p for p, _ in decoding.pieces(source, "utf-8"))))
    except GraphfeedError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, yaml.YAMLError) as error:
        problem = (
            f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        )
        raise DatasetError(f"{source.path!r} is not an OnDiskDataset's: {problem:.300}") from None
    return True


def _etype(entry: dict[str, Any]) -> Any:
    return check_etype(tuple(entry["type"].split(":"))) if entry.get("type") else ETYPE


def _load(layout: Layout, entry: dict[str, Any]) -> Array:
    source = layout.source(entry["path"])
    if entry["format"] == "numpy":
        return load_arrays(source)[""]
    try:
        data = io.BytesIO(source.read(0, source.size, False).data) if source.remote else source.path
        tensor = torch.load(data, map_location="cpu", weights_only=True)
    except (EOFError, RuntimeError, pickle.UnpicklingError):
        tensor = None
    if not isinstance(tensor, torch.Tensor):
        raise DatasetError(f"{source.path!r} does not hold a plain tensor")
    return from_storage(tensor.detach()).take(np.arange(len(tensor)))


def _read(layout: Layout, metadata: dict[str, Any]) -> None:
    inputs, graph = layout.inputs, metadata["graph"]
    for entry in graph["nodes"]:
        inputs.ranges[entry.get("type") or NTYPE] = range(whole_number(entry["num"], "num"))
    for entry in graph["edges"]:
        path = layout.folder.path_of(entry["path"])
        if entry["format"] == "csv":
            ends = layout.ids(entry["path"], 2)
        elif len(index := _load(layout, entry)) == 2:
            ends = [numbered(end, path) for end in index]
        else:
            raise DatasetError(f"{path!r} has shape {index.shape}, but edges need (2, N)")
        inputs.add_edges(_etype(entry), *ends)
    for entry in [*(graph.get("feature_data") or ()), *(metadata.get("feature_data") or ())]:
        part = entry["domain"]
        type_ = _etype(entry) if part == "edge" else entry.get("type") or NTYPE
        if part not in ("node", "edge"):
            raise ValueError(f"features of the domain {part!r} are not supported")
        layout.add((part, type_, entry["name"]), held(_load(layout, entry)), entry["path"])
    tasks = metadata.get("tasks") or ()
    for number, task in enumerate(tasks):
        _task(layout, task, f"{task.get('name', number)}/" * (len(tasks) > 1))


def _task(layout: Layout, task: dict[str, Any], prefix: str) -> None:
    """Nodes' labels come with each set. They become one feature, which is -1 elsewhere."""
    inputs, labelled = layout.inputs, dict[str, list[tuple[Array, Array]]]()
    for key, name in _SETS.items():
        for entry in task.get(key) or ():
            arrays = {each.get("name") or "seeds": _load(layout, each) for each in entry["data"]}
            path, labels = layout.folder.path_of(entry["data"][0]["path"]), arrays.get("labels")
            names = ("seeds", "seed_nodes", "node_pairs")
            seeds = arrays[next((each for each in names if each in arrays), "seeds")]
            if labels is not None and len(labels) != len(seeds):
                raise ValueError(f"{path!r} has {len(seeds):,} seeds, but {len(labels):,} labels")
            if seeds.ndim == 2 and seeds.shape[1] == 2:
                ends = [numbered(end, path) for end in seeds.T]
                inputs.splits.append(
                    Split(prefix + name, "pair", _etype(entry), ends, path, labels)
                )
                continue
            ntype = entry.get("type") or NTYPE
            inputs.splits.append(Split(prefix + name, "node", ntype, numbered(seeds, path), path))
            if labels is not None:
                labelled.setdefault(ntype, []).append((seeds, labels))
    for ntype, sets in labelled.items():
        seeds, labels = (np.concatenate(each) for each in zip(*sets, strict=True))
        distinct, first, back = np.unique(seeds, return_index=True, return_inverse=True)
        if not np.array_equal(labels[first][back], labels, equal_nan=True):
            raise ValueError("its sets give one node different labels")
        path, options = layout.folder.path_of(METADATA), PLAIN.updated({"fill": NO_CLASS})
        name = prefix + ("labels" if ("node", ntype, "label") in inputs.columns else "label")
        column = Column(held(labels[first]), path, options, numbered(distinct, path))
        inputs.add(("node", ntype, name), column)
