"""GraphBolt's `OnDiskDataset`: a metadata.yaml, and the files that it names."""

import io
import pickle

import numpy as np
import torch

from graphfeed._util.aliases import Array, Fields
from graphfeed._util.arguments import whole_number
from graphfeed.errors import DatasetError, GraphfeedError
from graphfeed.graph.ids import first_outside
from graphfeed.graph.names import ETYPE, NTYPE, EdgeType, check_etype, of_type
from graphfeed.importer.inputs import Column, Inputs, Split, report_left_out
from graphfeed.importer.readers.feature_files import from_storage
from graphfeed.importer.readers.library_folder import PLAIN, LibraryFolder, numbered
from graphfeed.importer.readers.yaml_file import read_yaml
from graphfeed.tables.reporting import excerpt
from graphfeed.tables.rows import NO_CLASS, held
from graphfeed.tables.typed_table import load_arrays

METADATA = "metadata.yaml"
_SETS = {"train_set": "train", "validation_set": "valid", "test_set": "test"}
_NEGATIVES = ("negative_srcs", "negative_dsts")
_WITH_PAIRS = ("labels", "indexes", *_NEGATIVES)


def read_graphbolt(library: LibraryFolder) -> bool:
    """Whether the folder is one."""
    if METADATA not in library.entries():
        return False
    file = library.file(METADATA)
    metadata, paths = read_yaml(file, "path")
    try:
        _read(library, metadata)
    except GraphfeedError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        said = excerpt(" ".join(str(error).split()))  # it may repeat the user's text
        problem = f"it lacks {error}" if isinstance(error, KeyError) else said
        raise DatasetError(f"{file.path!r} is not an OnDiskDataset's: {problem}") from None
    unread = [
        f"{name} ({path})" if name else path for path, name in paths if path not in library.used
    ]
    report_left_out(file.path, "array", unread, ", since a dataset has no place for such data")
    return True


def _text(entry: Fields, key: str) -> str:
    if not isinstance(entry[key], str) or not entry[key]:
        raise TypeError(f"a {key} must be a text, but is {entry[key]!r:.60}")
    return str(entry[key])


def _ntype(entry: Fields) -> str:
    return _text(entry, "type") if entry.get("type") else NTYPE


def _etype(entry: Fields) -> EdgeType:
    return check_etype(tuple(_text(entry, "type").split(":"))) if entry.get("type") else ETYPE


def _load(library: LibraryFolder, entry: Fields) -> Array:
    file = library.file(library.inside(_text(entry, "path")))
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
        if _ntype(entry) in inputs.ranges:
            raise ValueError(f"it counts the nodes{of_type(_ntype(entry))} twice")
        ids = range(whole_number(entry["num"], "num"))
        inputs.fix_nodes(_ntype(entry), ids, library.folder.path_of(METADATA))
    for entry in graph["edges"]:
        path = library.folder.path_of(_text(entry, "path"))
        if entry["format"] == "csv":
            ends = library.ids(library.inside(entry["path"]), 2)
        elif len(index := _load(library, entry)) == 2:
            ends = [numbered(end, path) for end in index]
        else:
            raise DatasetError(f"{path!r} has shape {index.shape}, but edges need (2, N)")
        inputs.add_edges(_etype(entry), *ends)
    for entry in [*(graph.get("feature_data") or ()), *(metadata.get("feature_data") or ())]:
        part = entry["domain"]
        type_ = _etype(entry) if part == "edge" else _ntype(entry)
        if part not in ("node", "edge"):
            raise ValueError(f"features of the domain {part!r} are not supported")
        library.add((part, type_, _text(entry, "name")), held(_load(library, entry)), entry["path"])
    tasks = metadata.get("tasks") or ()
    for number, task in enumerate(tasks):
        _task(library, task, f"{task.get('name', number)}/" * (len(tasks) > 1))


def _task(library: LibraryFolder, task: Fields, prefix: str) -> None:
    """Nodes' labels come with each set. They become one feature, which is -1 elsewhere."""
    inputs, labelled = library.inputs, dict[str, list[tuple[Array, Array]]]()
    for key, name in _SETS.items():
        for entry in task.get(key) or ():
            data = {each.get("name") or "seeds": each for each in reversed(entry["data"])}
            names = ("seeds", "seed_nodes", "node_pairs")
            own = data[next((each for each in names if each in data), "seeds")]
            seeds, path = _load(library, own), library.folder.path_of(own["path"])
            pairs = seeds.ndim == 2 and seeds.shape[1] == 2
            wanted = _WITH_PAIRS if pairs else ("labels",)
            arrays = {each: _load(library, data[each]) for each in wanted if each in data}
            for each, array in arrays.items():
                if len(array) != len(seeds):
                    raise DatasetError(
                        f"{path!r} has {len(seeds):,} seeds, but {len(array):,} {each}"
                    )
            if pairs:
                inputs.splits.append(
                    _pairs(inputs, prefix + name, _etype(entry), seeds, arrays, path)
                )
                continue
            ntype = _ntype(entry)
            inputs.splits.append(Split(prefix + name, "node", ntype, numbered(seeds, path), path))
            if "labels" in arrays:
                labelled.setdefault(ntype, []).append((seeds, arrays["labels"]))
        _report_partial([each for each in inputs.splits if each.name == prefix + name])
    for ntype, sets in labelled.items():
        seeds, labels = (np.concatenate(each) for each in zip(*sets, strict=True))
        distinct, first, back = np.unique(seeds, return_index=True, return_inverse=True)
        if not np.array_equal(labels[first][back], labels, equal_nan=True):
            raise ValueError("its sets give one node different labels")
        path, options = library.folder.path_of(METADATA), PLAIN.updated({"fill": NO_CLASS})
        name = prefix + ("labels" if ("node", ntype, "label") in inputs.columns else "label")
        column = Column(held(labels[first]), path, options, numbered(distinct, path))
        inputs.add(("node", ntype, name), column)


def _pairs(
    inputs: Inputs, name: str, etype: EdgeType, seeds: Array, arrays: dict[str, Array], path: str
) -> Split:
    """A negative that replaces one end keeps its pair's other end."""
    negatives = None
    if given := [key for key in _NEGATIVES if key in arrays]:
        ends = []
        for key, ntype, own in zip(_NEGATIVES, etype[::2], seeds.T, strict=True):
            ids = arrays.get(key, own)
            ends.append(ids[:, None] if ids.ndim == 1 else ids)
            count = len(inputs.ranges[ntype])
            if key in given and (
                ids.dtype.kind not in "iu" or first_outside(ids.reshape(-1), count) is not None
            ):
                raise DatasetError(f"the {key} of {path!r} must be ids from 0 to {count - 1:,}")
        both = given != ["negative_dsts"]
        negatives = (np.stack(np.broadcast_arrays(*ends)) if both else ends[1]).astype(np.int64)
    members = [numbered(end, path) for end in seeds.T]
    labels, indexes = arrays.get("labels"), arrays.get("indexes")
    return Split(name, "pair", etype, members, path, labels, negatives, indexes)


def _report_partial(splits: list[Split]) -> None:
    """`Seeds` has each of these for all of its types, or for none."""
    for field in ("labels", "negatives", "indexes"):
        having = [split for split in splits if getattr(split, field) is not None]
        if having and len(having) < len(splits):
            why = f", since some types of the split {having[0].name!r} have none"
            report_left_out(having[0].path, "array", [field], why)
