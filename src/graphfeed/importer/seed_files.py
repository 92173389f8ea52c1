"""Seeds from a file of original ids, with any times and labels that stand beside them."""

from typing import NamedTuple

import numpy as np

from graphfeed._util.aliases import Array, StorageOptions
from graphfeed.dataset.dataset import Dataset
from graphfeed.graph.names import AnyType
from graphfeed.importer.inputs import Inputs, shown
from graphfeed.importer.readers.edge_lists import read_edges
from graphfeed.importer.readers.split_files import read_members_with
from graphfeed.io.urls import Url
from graphfeed.tables.id_join import numbers_in
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import first_few, note
from graphfeed.tables.rows import NO_CLASS, Rows

LABELS = ("label", "labels", "y")


class FileSeeds(NamedTuple):
    #: Node numbers or a mask, for a node type. For an edge type, two rows of node numbers.
    members: Array
    time: Array | None
    label: Array | None


def read_seeds(
    data: Dataset, url: Url, type_: AnyType, time: str | None, remote: StorageOptions | None
) -> FileSeeds:
    """`time` names the column of times, if the file has it. Unused columns are reported."""
    maps = [data.ids(ntype) for ntype in ([type_] if isinstance(type_, str) else type_[::2])]
    inputs = Inputs(Options(text_ids=not any(each.numeric for each in maps)), remote)
    time = (time or "").lower()
    if isinstance(type_, str):
        found, columns = read_members_with(inputs, url, "", inputs.id_names(type_), (time, *LABELS))
        members = found if isinstance(found, np.ndarray) else numbers_in(maps[0], found)
    else:
        read_edges(inputs, type_, inputs.find(url), None)
        members = np.array(list(map(numbers_in, maps, inputs.edges[type_])))
        columns = {key[2]: column.rows for key, column in inputs.columns.items()}
    times = labels = None
    if time in columns:
        if columns[time].classes is not None:
            raise ValueError(f"the column {time!r} of {shown(url)!r} holds texts that are no times")
        times = columns.pop(time).whole()
    for name in [name for name in LABELS if name in columns][:1]:
        if (labels := _labels(data, type_, name, columns[name])) is not None:
            del columns[name]
    if columns:
        why = ". Labels must be numbers, or the dataset's classes" * (labels is None)
        why *= any(name in columns for name in LABELS)
        note(f"{shown(url)!r}: the seeds leave unused {first_few(columns)}{why}")
    return FileSeeds(members, times, labels)


def _labels(data: Dataset, type_: AnyType, name: str, rows: Rows) -> Array | None:
    """Texts take the dataset's class numbers, since each file's own would disagree."""
    if rows.classes is None:
        return rows.whole()
    known = data.classes.get(name, [])
    known = known.get(type_, []) if isinstance(known, dict) else known
    numbers = {text: number for number, text in enumerate(known)}
    if not numbers.keys() >= set(rows.classes):
        return None
    return np.asarray(np.array([*(numbers[text] for text in rows.classes), NO_CLASS])[rows.whole()])
