"""TUDataset's folders: many small graphs, with nodes numbered from 1 through them all."""

import posixpath

import numpy as np

from graphfeed.errors import DatasetError
from graphfeed.graph.names import ETYPE, NTYPE
from graphfeed.importer.readers.library_folder import UNTYPED, LibraryFolder
from graphfeed.tables.rows import as_classes


def read_tu(library: LibraryFolder) -> bool:
    """Whether the folder is one. As PyG downloads them, the files are in `raw`."""
    names = [*library.entries(), *(f"raw/{name}" for name in library.entries("raw"))]
    stems = [name.removesuffix("_A.txt") for name in names if name.endswith("_A.txt")]
    if not stems:
        return False
    if len(stems) > 1:
        raise DatasetError(f"{library.folder.name!r} holds several sets: {stems}")
    stem, inputs = stems[0], library.inputs
    (owners,) = library.ids(f"{stem}_graph_indicator.txt", 1)
    steps = np.diff(owners.values, prepend=0)
    bad = ((steps != 0) | (owners.values < 1)) & (steps != 1)
    owners.places.refuse(bad, "the graphs must count up from 1")
    inputs.graph_sizes = np.bincount(owners.values)[1:]
    inputs.fix_nodes(NTYPE, range(1, len(owners) + 1), library.folder.name)
    inputs.add_edges(ETYPE, *library.ids(f"{stem}_A.txt", 2))
    for part, type_ in UNTYPED.items():
        if (name := f"{stem}_{part}_labels.txt") in names:
            rows = library.matrix(name, vector=True)
            if part == "graph":  # often -1 and 1, or 1 and 2, which no loss takes
                rows = as_classes(rows.whole())
            library.add((part, type_, "label"), rows, name)
        if (name := f"{stem}_{part}_attributes.txt") in names:
            library.add((part, type_, "feat"), library.matrix(name), name)
    library.report_unused(library.data_files(posixpath.dirname(stem), depth=0))
    return True
