"""A whole graph in one .npz file: its edges, with arrays for its nodes and for those edges."""

import dataclasses
import re
from typing import Any

import numpy as np

from graphfeed.errors import DatasetError
from graphfeed.graph.names import EdgeType
from graphfeed.importer.inputs import Column, Inputs, Part, Split, report_left_out
from graphfeed.importer.masks import split_of_ids, split_of_mask
from graphfeed.importer.readers.archives import Archive
from graphfeed.importer.readers.dense_matrices import dense_edges
from graphfeed.importer.readers.edge_file import EdgeFile, listed
from graphfeed.importer.readers.library_folder import numbered
from graphfeed.importer.readers.sparse_matrices import (
    CSR_PARTS,
    from_parts,
    sparse_edges,
    sparse_rows,
)
from graphfeed.tables.headings import find_ends, position
from graphfeed.tables.reading import TableFile
from graphfeed.tables.reporting import warn
from graphfeed.tables.rows import Rows, as_classes, held

_EDGES = re.compile(r"edges?(_?(index|indices|list))?|links", re.I)
_ADJACENCY = re.compile(r"adj(acency)?(_?mat(rix)?)?|a|network|graph", re.I)
_PART = re.compile(r"(.*?)[._]?indptr")
_COUNT = re.compile(r"(num|n|number_of)_?nodes", re.I)
_OF_NODES = re.compile(r"x|y|node.*|feat(ure)?s?|attr(ibute)?s?(_matrix)?|labels?", re.I)
_OF_EDGES = re.compile(r"edge.*|weights?|w", re.I)
#: These go by class or by column, of which there may happen to be as many as nodes.
_OF_NEITHER = re.compile(
    r"(class|attr|feat|feature|label)_?names|classes|idx_to_(attr|class)", re.I
)


class Bundle:
    def __init__(self, source: TableFile, archive: Archive) -> None:
        self._source, self._archive, self._path = source, archive, source.file.path
        #: The arrays that have not been given a place yet.
        self._shapes = dict(archive.shapes)
        self._matrices: dict[str, dict[str, str]] = {}
        for found in filter(None, map(_PART.fullmatch, archive.shapes)):
            keys = {part: found[0].removesuffix("indptr") + part for part in CSR_PARTS}
            if set(keys.values()) <= self._shapes.keys():
                self._matrices[found[1] or "adj"] = keys
                self._shapes = {k: s for k, s in self._shapes.items() if k not in keys.values()}

    def edges(self) -> EdgeFile | None:
        """None if the file is a table, with one column in each array, or has no edges."""
        source, names = self._source, list(self._shapes)
        for name in filter(_ADJACENCY.fullmatch, self._matrices):
            return sparse_edges(source, self._matrix(name))
        ends: tuple[int | None, int | None] | None = find_ends(names)
        if source.options.src and source.options.dst:
            ends = position(names, source.options.src), position(names, source.options.dst)
        keys = [names[at] for at in ends or () if at is not None]
        if len(keys) == 2 and all(len(self._shapes[key]) == 1 for key in keys):
            even = len({shape[:1] for shape in self._shapes.values()}) == 1
            if (even and not self._matrices) or len({self._shapes[key] for key in keys}) > 1:
                return None
            return self._listed([self._take(key) for key in keys])
        for name, shape in self._shapes.items():
            if _EDGES.fullmatch(name) and len(shape) == 2 and 2 in shape:
                array = self._take(name)
                return self._listed(list(array if self._ends_are_rows(name, shape) else array.T))
            if _ADJACENCY.fullmatch(name) and len(shape) == 2 and shape[0] == shape[1]:
                return dense_edges(source, self._take(name))
        return None

    def _ends_are_rows(self, name: str, shape: tuple[int, ...]) -> bool:
        src = self._source.options.src
        if shape != (2, 2) or (src is None and "ind" in name):
            return shape[0] == 2
        if src is None:
            raise DatasetError(
                f"{name!r} in {self._path!r} has shape (2, 2), so its edges could be rows or "
                "columns. Pass src='col1' and dst='col2' if each row is an edge, or else "
                "src='row1' and dst='row2'."
            )
        return src.startswith("row")

    def _listed(self, ends: list[Any]) -> EdgeFile:
        options = self._source.options
        ends = ends[::-1] if options.src in ("row2", "col2") else ends
        source = self._source._replace(options=dataclasses.replace(options, src=None, dst=None))
        return EdgeFile(listed(source, ["src", "dst"], ends))

    def _take(self, name: str) -> Any:
        del self._shapes[name]
        return self._archive[name]

    def _matrix(self, name: str) -> Any:
        parts = {part: self._archive[key] for part, key in self._matrices.pop(name).items()}
        return from_parts(parts, self._path)

    def add_rest(self, inputs: Inputs, etype: EdgeType, edges: EdgeFile) -> None:
        """Each array goes to the nodes or the edges by its name and its length, or is reported."""
        options, path = self._source.options, self._path
        for name in options.drop_columns:
            if name in self._shapes or name in self._matrices:
                self._source.named[name] = True
                (self._shapes if name in self._shapes else self._matrices).pop(name)
        rows = {name: sparse_rows(self._matrix(name), path) for name in list(self._matrices)}
        self._shapes |= {name: each.shape for name, each in rows.items()}
        counts: dict[Part, int | None] = {"node": None, "edge": len(inputs.edges[etype][0])}
        if etype[0] == etype[2]:
            counts["node"] = self._count_nodes(inputs, etype, edges)
        left_out = []
        for name, shape in self._shapes.items():
            dtype = rows[name].dtype if name in rows else self._archive.dtypes[name]
            split, by_row = split_of_ids(name), False
            if split and counts["node"] and len(shape) == 1 and dtype.kind in "iu":
                members = numbered(self._archive[name], path)
                inputs.implied.append(Split(split, "node", etype[0], members, path))
                continue
            if split_of_mask(name) and len(shape) == 2 and shape[1] in counts.values():
                by_row = shape[0] not in counts.values() or name.endswith("s")
            part = _owner(name, shape[::-1] if by_row else shape, counts)
            if part is None or dtype.kind not in "biufcUS":
                left_out.append(name)
                continue
            told = _OF_NODES.fullmatch(name) or _OF_EDGES.fullmatch(name) or split_of_mask(name)
            if counts["node"] == counts["edge"] and not told:
                warn(
                    f"{path!r} has as many edges as nodes, and {name!r} is taken for the nodes'. "
                    f"Call it {'edge_' + name!r} or {'node_' + name!r} to say whose it is."
                )
            own = rows.get(name) or _rows(self._archive[name].T if by_row else self._archive[name])
            inputs.add(
                (part, etype[0] if part == "node" else etype, name), Column(own, path, options)
            )
        why = ", since an array needs a row of numbers or texts for each node or for each edge"
        why = why if etype[0] == etype[2] else ", since the nodes are of two types"
        report_left_out(
            path, "array", left_out, f"{why}. Name those that you do not need in drop_columns=."
        )

    def _count_nodes(self, inputs: Inputs, etype: EdgeType, edges: EdgeFile) -> int:
        """A matrix's size or `num_nodes` tells, or else the length of an array of the nodes."""
        counts = [max(map(len, edges.sides))] if edges.sides else []
        for name in filter(_COUNT.fullmatch, list(self._shapes)):
            if self._shapes[name] in ((), (1,)) and self._archive.dtypes[name].kind in "iu":
                counts.append(int(self._take(name).item()))
        ends = [ids.values for ids in inputs.edges[etype] if ids.numeric and len(ids)]
        low = min((int(end.min()) for end in ends), default=0)
        high = max((int(end.max()) for end in ends), default=-1)
        shapes = {name: shape for name, shape in self._shapes.items() if shape}
        counts += [shape[0] for name, shape in shapes.items() if _OF_NODES.fullmatch(name)]
        sizes = sorted({n for name, shape in shapes.items() if split_of_mask(name) for n in shape})
        counts += [n for n in sizes[::-1] if n > high and n != len(inputs.edges[etype][0])]
        if counts and low >= 0 and high < counts[0] and not edges.sides:
            inputs.declare_nodes(etype[0], range(counts[0]), self._path)
        return counts[0] if counts else high + 1


def _owner(name: str, shape: tuple[int, ...], counts: dict[Part, int | None]) -> Part | None:
    parts = [part for part, count in counts.items() if shape[:1] == (count,)]
    if _OF_EDGES.fullmatch(name) or _OF_NODES.fullmatch(name):
        parts = [part for part in parts if (part == "edge") == bool(_OF_EDGES.fullmatch(name))]
    return None if _OF_NEITHER.fullmatch(name) else next(iter(parts), None)


def _rows(array: Any) -> Rows:
    if array.dtype.kind in "US":
        return as_classes(
            np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array
        )
    return held(array)
