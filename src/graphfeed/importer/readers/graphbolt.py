"""GraphBolt's `OnDiskDataset`: a metadata.yaml, and the files that it names."""

import io
import pickle

import numpy as np
import torch

from graphfeed._util.aliases import Array, Fields
from graphfeed._util.arguments import whole_number
from graphfeed.errors import DatasetError, GraphfeedError
from graphfeed.graph.names import ETYPE, NTYPE, EdgeType, check_etype
from graphfeed.importer.inputs import Column, Split
from graphfeed.importer.readers.feature_files import from_storage
from graphfeed.importer.readers.library_folder import PLAIN, LibraryFolder, numbered
from graphfeed.tables.decoding import whole_text
from graphfeed.tables.rows import NO_CLASS, held
from graphfeed.tables.typed_table import load_arrays

METADATA = "metadata.yaml"
_SETS = {"train_set": "train", "validation_set": "valid", "test_set": "test"}


def read_graphbolt(library: LibraryFolder) -> bool:
    """Whether the folder is one."""
    if METADATA not in library.entries():
        return False
    import yaml

    file = library.file(METADATA)
    try:
        _read(library, yaml.safe_load(whole_text(file)))
    except GraphfeedError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, yaml.YAMLError) as error:
        said = repr(" ".join(str(error).split())[:300])  # YAML's errors repeat the user's text
        problem = f"it lacks {error}" if isinstance(error, KeyError) else said
        raise DatasetError(f"{file.path!r} is not an OnDiskDataset's: {problem}") from None
    return True


def _etype(entry: Fields) -> EdgeType:
    return check_etype(tuple(entry["type"].split(":"))) if entry.get("type") else ETYPE


def _load(library: LibraryFolder, entry: Fields) -> Array:
    file = library.file(entry["path"])
    if entry["format"] == "numpy":
        return load_arrays(file)[""]
    try:
        data = io.BytesIO(file.read(0, file.size, False).data) if file.remote else file.path
        tensor = torch.load(data, map_location="cpu", weights_only=True)
    except (EOFError, RuntimeError, pickle.UnpicklingError):
        tensor = None
    if not isinstance(tensor, torch.Tensor):
        raise DatasetError(f"{file.path!r} does not hold a plain tensor")
    return from_storage(tensor.detach()).whole()


def _read(library: LibraryFolder, metadata: Fields) -> None:
    inputs, graph = library.inputs, metadata["graph"]
    for entry in graph["nodes"]:
        inputs.ranges[entry.get("type") or NTYPE] = range(whole_number(entry["num"], "num"))
    for entry in graph["edges"]:
        path = library.folder.path_of(entry["path"])
        if entry["format"] == "csv":
            ends = library.ids(entry["path"], 2)
        elif len(index := _load(library, entry)) == 2:
            ends = [numbered(end, path) for end in index]
        else:
            raise DatasetError(f"{path!r} has shape {index.shape}, but edges need (2, N)")
        inputs.add_edges(_etype(entry), *ends)
    for entry in [*(graph.get("feature_data") or ()), *(metadata.get("feature_data") or ())]:
        part = entry["domain"]
        type_ = _etype(entry) if part == "edge" else entry.get("type") or NTYPE
        if part not in ("node", "edge"):
            raise ValueError(f"features of the domain {part!r} are not supported")
        library.add((part, type_, entry["name"]), held(_load(library, entry)), entry["path"])
    tasks = metadata.get("tasks") or ()
    for number, task in enumerate(tasks):
        _task(library, task, f"{task.get('name', number)}/" * (len(tasks) > 1))


def _task(library: LibraryFolder, task: Fields, prefix: str) -> None:
    """Nodes' labels come with each set. They become one feature, which is -1 elsewhere."""
    inputs, labelled = library.inputs, dict[str, list[tuple[Array, Array]]]()
    for key, name in _SETS.items():
        for entry in task.get(key) or ():
            arrays = {each.get("name") or "seeds": _load(library, each) for each in entry["data"]}
            path, labels = library.folder.path_of(entry["data"][0]["path"]), arrays.get("labels")
            names = ("seeds", "seed_nodes", "node_pairs")
            seeds = arrays[next((each for each in names if each in arrays), "seeds")]
            if labels is not None and len(labels) != len(seeds):
                raise ValueError(f"{path!r} has {len(seeds):,} seeds, but {len(labels):,} labels")
            if seeds.ndim == 2 and seeds.shape[1] == 2:
                ends = [numbered(end, path) for end in seeds.T]
                split = Split(prefix + name, "pair", _etype(entry), ends, path, labels)
                inputs.splits.append(split)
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
        path, options = library.folder.path_of(METADATA), PLAIN.updated({"fill": NO_CLASS})
        name = prefix + ("labels" if ("node", ntype, "label") in inputs.columns else "label")
        column = Column(held(labels[first]), path, options, numbered(distinct, path))
        inputs.add(("node", ntype, name), column)
