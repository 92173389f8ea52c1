"""The one join by id, which `open_features` and the importer share.

It has three steps: `IdIndex.find` matches ids, `first_repeat` finds one that comes twice, and
`place_rows` gives each known id its row. All three ask where an id first occurs in a sequence.
"""

import contextlib
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type
from graphfeed.tables.cells import plain
from graphfeed.tables.id_column import OriginalIds, as_texts
from graphfeed.tables.lookalikes import warn_of_lookalikes
from graphfeed.tables.lookup import Lookup, first_places
from graphfeed.tables.reporting import excerpt
from graphfeed.tables.text_pieces import to_texts
from graphfeed.tables.text_sets import places_among, unique


class IdIndex:
    """Original ids in any order. An id's number is its first place among them."""

    def __init__(self, originals: range | Array | pa.Array, huge: bool = False) -> None:
        self.originals, self.huge = _in_numpy_if_whole(originals), huge

    def find(self, ids: Array | pa.Array, spend: bool = False) -> Array:
        """Look up many ids at once, where an unknown one is no error.

        Args:
            ids: A vector of NumPy integers, or an Arrow array. A number matches the text that
                spells it.
            spend: Whether `ids` may be overwritten with the result. They must then all be known.

        Returns:
            Each id's number, or -1 for one that is unknown.
        """
        ids = _in_numpy_if_whole(ids)
        if self.numeric and isinstance(ids, np.ndarray):
            kind = index_type(len(self))
            if spend and not ids.flags.writeable:  # they lie in a file, and so should their numbers
                return self._lookup.collected(ids, kind)
            numbers = ids if spend and ids.itemsize >= kind.itemsize else np.empty(len(ids), kind)
            self._lookup.places(ids, numbers)
            return numbers
        given, known = pa.array(ids) if isinstance(ids, np.ndarray) else ids, self.to_arrow()
        if given.type != known.type and any(map(pa.types.is_integer, (given.type, known.type))):
            given, known = to_texts(as_texts, given), to_texts(as_texts, known)
        return places_among(given, known)

    def _forget_lookup(self) -> None:
        """Free the table that `find` has made, which is several times as large as the ids."""
        self.__dict__.pop("_lookup", None)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.originals)

    @property
    def numeric(self) -> bool:
        """Whether every id is a whole number that fits int64."""
        return isinstance(self.originals, range | np.ndarray)

    def to_arrow(self) -> pa.Array:
        """All the original ids as an Arrow array, in the order of their numbers."""
        if isinstance(self.originals, range):
            return pa.array(np.arange(len(self)) + self.originals.start)
        return pa.array(self.originals) if self.numeric else self.originals

    def __len__(self) -> int:
        return len(self.originals)


def _in_numpy_if_whole(ids: range | Array | pa.Array) -> pa.Array:
    if isinstance(ids, range | np.ndarray):
        return ids
    if not pa.types.is_integer((ids := plain(ids)).type) or ids.null_count:
        return ids
    with contextlib.suppress(pa.ArrowInvalid):  # a uint64 may not fit
        return ids.cast(pa.int64()).to_numpy()
    return ids


def first_repeat(ids: Array | pa.Array) -> tuple[int, int] | None:
    """The first row whose id an earlier row has too, and that earlier row."""
    index = IdIndex(ids)
    if not index.numeric and len(unique(ids)) == len(ids):  # it hashes each text only once
        return None
    firsts = index.find(index.originals)
    again = np.flatnonzero(firsts != np.arange(len(ids), dtype=firsts.dtype))
    return (int(again[0]), int(firsts[again[0]])) if len(again) else None


def numbers_in(index: IdIndex, ids: OriginalIds, noun: str = "node") -> Array:
    """The numbers of `ids`. An unknown one is an error that gives its file, row and value."""
    numbers = index.find(ids.values)
    if not ids.numeric and not index.numeric and (numbers < 0).any():
        unknown = pc.unique(ids.values.filter(numbers < 0))
        warn_of_lookalikes(pa.chunked_array(map(as_texts, (index.originals, unknown))), "the ids")
    ids.refuse(numbers < 0, f"no {noun} has the id")
    return numbers


def distinct_numbers(index: IdIndex, ids: OriginalIds, noun: str, advice: str = "") -> Array:
    """The same, where an id that comes twice is an error too."""
    numbers = numbers_in(index, ids, noun)
    if repeat := first_repeat(numbers):
        problem = f"the id {excerpt(ids.item(repeat[0]))} is also in {ids.places.name(repeat[1])}"
        raise ids.places.error(repeat[0], problem + advice)
    return numbers


def place_rows(index: IdIndex, ids: OriginalIds, noun: str) -> Array:
    """For each number of the `index`, the row of `ids` that has it, or -1."""
    places = first_places(numbers_in(index, ids, noun), len(index))
    if np.count_nonzero(places >= 0) < len(ids):  # only then is it worth seeking the repeat
        distinct_numbers(index, ids, noun)
    return places
