"""Which format a file of edges has."""

import re

from graphfeed.errors import DatasetError
from graphfeed.importer.inputs import Inputs
from graphfeed.importer.readers.archives import Archive
from graphfeed.importer.readers.bundles import Bundle
from graphfeed.importer.readers.dense_matrices import dense_edges, is_adjacency, matrix_in_text
from graphfeed.importer.readers.edge_file import EdgeFile
from graphfeed.importer.readers.konect import konect_edges
from graphfeed.importer.readers.matrix_market import is_matrix_market, market_edges
from graphfeed.importer.readers.sparse_matrices import load_sparse, sparse_edges
from graphfeed.tables.array_layouts import is_sparse, kind_of
from graphfeed.tables.reading import TableFile
from graphfeed.tables.reporting import warn


def open_edges(inputs: Inputs, source: TableFile, alone: bool) -> tuple[EdgeFile, Bundle | None]:
    """`alone` says that it is its relation's only file. A bundle has more than its edges."""
    options, start = source.options, inputs.start_of(source)
    told = options.src is not None or bool(options.names)
    if not start and kind_of(source.file, raw=False) in (".npy", ".npz"):
        return _arrays(source, alone, told)
    if is_matrix_market(start) and options.skip_lines is None:
        return market_edges(source), None
    if options.skip_lines is None and re.search(r"\.mtx(\.\w+)?$", source.file.path):
        warn(
            f"{source.file.path!r} has no Matrix Market banner, so a line with its size would be "
            "read as an edge. Pass skip_lines= with the number of lines above the entries."
        )
    if found := konect_edges(source, start):
        return found, None
    if start and alone and not told and (table := source.open("edges")):
        source = source._replace(table=table)
        found = matrix_in_text(source, table, start)
    return found or EdgeFile(source), None


def _arrays(source: TableFile, alone: bool, told: bool) -> tuple[EdgeFile, Bundle | None]:
    archive, path = Archive(source.file), source.file.path
    if is_sparse(archive.shapes):
        return sparse_edges(source, load_sparse(source.file)), None
    if len(archive.shapes) > 1 and (edges := (bundle := Bundle(source, archive)).edges()):
        if not alone:
            raise DatasetError(f"{path!r} holds a whole graph; give it as a relation of its own")
        return edges, bundle
    for name, shape in archive.shapes.items() if len(archive.shapes) == 1 and not told else ():
        if len(shape) == 2 and shape[0] == shape[1] > 2:
            if is_adjacency(matrix := archive[name]):
                return dense_edges(source, matrix), None
            raise DatasetError(
                f"{path!r} has shape {shape}. If it is an adjacency matrix, save it with "
                "scipy.sparse.save_npz. Or else pass src='col1' and dst='col2' if each row is an "
                "edge, or src='row1' and dst='row2' if each column is."
            )
    return EdgeFile(source), None
