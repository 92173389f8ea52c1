"""The members of one split, from a file: its ids, or the rows that a mask or a column marks."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed.errors import DatasetError
from graphfeed.importer import masks
from graphfeed.importer.inputs import Inputs, report_left_out
from graphfeed.importer.readers.archives import Archive
from graphfeed.importer.readers.edge_file import listed
from graphfeed.importer.readers.matrix_market import find_tables
from graphfeed.importer.readers.split_columns import pick_columns, with_header
from graphfeed.io.urls import Url
from graphfeed.tables.array_layouts import kind_of
from graphfeed.tables.headings import find_id
from graphfeed.tables.id_column import OriginalIds, matches
from graphfeed.tables.places import Places
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import Picks, read_columns
from graphfeed.tables.reporting import first_few, note
from graphfeed.tables.rows import Rows, held
from graphfeed.tables.table import Table

_FEW_IDS = 20


class _Kept(Places):
    """The places of the rows that a mask keeps."""

    def __init__(self, whole: Places, mask: Array) -> None:
        super().__init__()
        self._whole, self._rows = whole, np.flatnonzero(mask)

    def path(self, row: int) -> str:
        return self._whole.path(int(self._rows[row]))

    def name(self, row: int) -> str:
        return self._whole.name(int(self._rows[row]))


def mask_in(array: Array) -> Array | None:
    """Three or more zeros and ones cannot be distinct ids, and so are a mask too."""
    if array.ndim not in (1, 2) or (array.dtype != np.bool_ and array.size <= 2):
        return None
    return masks.as_mask(held(np.asarray(array)))


def read_members(
    inputs: Inputs, url: Url, split: str = "", id_names: list[str] | None = None
) -> OriginalIds | Array:
    """Original ids, or a mask. Only a `split` that has a name may get several masks."""
    return read_members_with(inputs, url, split, id_names or [], ())[0]


def read_members_with(
    inputs: Inputs, url: Url, split: str, id_names: list[str], wanted: Sequence[str]
) -> tuple[OriginalIds | Array, dict[str, Rows]]:
    """The members, and their rows in those of the `wanted` columns that the file has."""
    files = [with_header(each, inputs.start_of(each)) for each in find_tables(inputs, url)]
    if len(files) == 1 and kind_of(files[0].file, raw=False) in (".npy", ".npz"):
        archive = Archive(files[0].file)
        if (key := _key(list(archive.shapes), split)) is not None:
            mask = mask_in(array := archive[key])
            if mask is not None and (split or mask.ndim == 1):
                return mask, {}
            if array.ndim == 1 and not array.dtype.names:
                files = [listed(files[0], [], [array])]
    others: dict[str, bool] = {}

    def pick(table: Table, names: list[str], options: Options) -> Picks:
        own = [name for name in names if name in wanted and table.width > 1]
        options = dataclasses.replace(options, drop_columns=(*options.drop_columns, *own))
        ids, marks = pick_columns(split, id_names, others, table, names, options)
        return ids, [*marks, *map(names.index, own)]

    read = read_columns(files, "list", pick, inputs.progress)
    found = {name: read.values.pop(name) for name in list(read.values) if name in wanted}
    path = read.table.path
    if not any(column.path == path for column in inputs.columns.values()):
        _report(path, others, split)
    for name, rows in read.values.items():
        mask = _marked(rows, name, split, path)
        found = {key: held(each.whole()[mask], each.classes) for key, each in found.items()}
        if not read.ids or _counts_rows(read.ids[0], read.table, read.id_names):
            return mask, found
        some = read.ids[0].only(mask)
        return OriginalIds(some.values, _Kept(some.places, mask), some.huge), found
    return read.ids[0] if found else _ids_or_mask(read.ids[0], split, read.header_unsure), found


def _counts_rows(ids: OriginalIds, table: Table, id_names: list[str]) -> bool:
    """Whether they are only the row numbers that pandas writes."""
    nameless = table.headings[:1] == [""] and id_names == ["col1"]
    return nameless and ids.numeric and np.array_equal(ids.values, np.arange(len(ids)))


def _key(names: list[str], split: str) -> str | None:
    """The array that is the split, unless the arrays are the columns of a table with ids."""
    if len(names) == 1 or find_id(names) is not None:
        return names[0] if len(names) == 1 else None
    named = ((n, masks.split_of_mask(n) or masks.split_of_ids(n) or n) for n in names)
    return next((name for name, own in named if masks.same_split(own, split)), None)


def _marked(rows: Rows, column: str, split: str, path: str) -> Array:
    if (mask := masks.as_mask(rows)) is not None:
        return mask
    names = [str(each) for each in rows.classes or ()]
    if not (own := [at for at, name in enumerate(names) if masks.same_split(name, split)]):
        if rows.classes is None:
            raise DatasetError(f"the mask {column!r} of {path!r} has values other than 0 and 1")
        if len(names) > 1:
            raise DatasetError(
                f"the column {column!r} of {path!r} names the splits {first_few(names)}, and not "
                f"{split!r}. To take every row, leave it out with drop_columns=."
            )
    return np.isin(rows.whole(), own or [0])


def _report(path: str, others: dict[str, bool], split: str) -> None:
    why = ", and every row is in the split. Name a mask 'mask', and others in drop_columns=."
    report_left_out(path, "column", [name for name, truths in others.items() if truths], why)
    if plain := [name for name, truths in others.items() if not truths]:
        how = "a split takes only ids, and leaves out" if split else "the seeds leave unused"
        note(f"{path!r}: {how} {first_few(plain)}")


def _ids_or_mask(ids: OriginalIds, split: str, header_unsure: bool) -> OriginalIds | Array:
    """A single column, which may also say yes or no for each row, or name its split."""
    if not ids.numeric:
        words = [word.lower() for word in pc.unique(ids.values[:1000]).to_pylist()]
        repeats = len(words) < len(ids)
        if set(words) <= (masks.TRUE | masks.FALSE if repeats else {"true", "false"}):
            yes, no = (
                matches(ids.values, f"(?i)^({'|'.join(e)})$") for e in (masks.TRUE, masks.FALSE)
            )
            return yes if (yes | no).all() else ids
        if repeats and all(map(masks.usual_name, words)) and masks.usual_name(split):
            own = [w for w in pc.unique(ids.values).to_pylist() if masks.same_split(w, split)]
            return matches(ids.values, f"^({'|'.join(own)})$") if own else ids
        return ids
    if (mask := mask_in(ids.values)) is not None:
        return mask
    if header_unsure and len(ids) > _FEW_IDS and ids.item(0) == 0:
        gaps = np.diff(ids.values)
        if gaps.min() < 0 or gaps[0] > 2 * gaps[1:].max():
            note(f"{ids.places.name(0)}: if this 0 is pandas' column name, pass header=True")
    return ids
