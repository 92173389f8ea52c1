"""Moving all that `import_dataset` has numbered to the numbers of an earlier import.

It comes last, so that arrays, masks and drawn splits mean what they do in a first import.
"""

from collections.abc import Mapping

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.dataset.id_map import IdMap
from graphfeed.errors import DatasetError
from graphfeed.graph.edges import EdgeLists
from graphfeed.importer.earlier_import import Earlier, Gone
from graphfeed.importer.inputs import Key, Split
from graphfeed.tables.id_column import OriginalIds
from graphfeed.tables.rows import Rows, rearranged


def renumber(
    earlier: Earlier,
    maps: dict[str, IdMap],
    edges: EdgeLists,
    columns: dict[Key, Rows],
    splits: list[tuple[Split, Array]],
) -> dict[str, Gone]:
    """It changes its arguments, and gives the nodes that have gone."""
    for ntype in filter(earlier.is_keyless, maps):
        raise DatasetError(
            f"in {earlier.name}, {ntype!r} is a table without a key, so its nodes have no ids that "
            "numbered_like= could match. Import it with import_tables."
        )
    extensions = {t: earlier.extended(t, ids) for t, ids in maps.items() if t in earlier.types}
    maps |= {ntype: each.ids for ntype, each in extensions.items()}
    numbers = {ntype: each.numbers for ntype, each in extensions.items()}
    for etype, (src, dst) in edges.items():
        edges[etype] = _moved(src, numbers.get(etype[0])), _moved(dst, numbers.get(etype[2]))
    for key, rows in columns.items():
        if key[0] == "node" and key[1] in extensions:
            places = extensions[key[1]].places
            columns[key] = rearranged(rows, len(places), places.__getitem__, 0)
    splits[:] = [_split(*each, numbers) for each in splits]
    return {ntype: each.gone for ntype, each in extensions.items()}


def check_graphs(earlier: Earlier, sizes: Array | None) -> None:
    """The nodes of small graphs have only their positions for ids."""
    file = earlier.data._fields["graph_sizes"]
    if file is None and sizes is None:
        return
    if file is None or sizes is None:
        raise DatasetError(
            f"only one of {earlier.name} and this import is a set of small graphs, so "
            "numbered_like= cannot match their nodes"
        )
    old = earlier.data._array(file)
    if not np.array_equal(old, sizes[: len(old)]):
        raise DatasetError(
            f"this import does not start with the {len(old):,} graphs of {earlier.name}. Small "
            "graphs have no ids, so with numbered_like= they can only be added at the end."
        )


def _moved(nodes: Array, numbers: Array | None) -> Array:
    return nodes if numbers is None else numbers[nodes]


def _split(split: Split, members: Array, numbers: Mapping[str, Array]) -> tuple[Split, Array]:
    def pairs(ends: Array) -> Array:
        both = zip(ends, split.type[::2], strict=True)
        return np.array([_moved(end, numbers.get(ntype)) for end, ntype in both], np.int64)

    if split.part == "node":
        members = _moved(members, numbers.get(str(split.type))).astype(np.int64)
        return split, members if isinstance(split.members, OriginalIds) else np.sort(members)
    if split.part != "pair":
        return split, members
    if (negatives := split.negatives) is not None and negatives.ndim == 3:
        negatives = pairs(negatives)
    elif negatives is not None:
        negatives = _moved(negatives, numbers.get(split.type[2])).astype(np.int64)
    return split._replace(negatives=negatives), pairs(members)
