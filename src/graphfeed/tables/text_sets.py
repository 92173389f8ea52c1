"""The distinct texts of a column, their order, and their places.

Arrow does this where an import's budget has room for the worst case. Otherwise the hash table and
the texts lie in NumPy's arrays, which can move to files. The results are the same.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphfeed._runtime.kernel import kernel, prefetch
from graphfeed._util.aliases import Array
from graphfeed._util.dtypes import index_type
from graphfeed.io.memory_budget import room_for
from graphfeed.tables.growing import Growing
from graphfeed.tables.text_pieces import ROWS, pieces, to_numbers

#: What Arrow's hash table may take for each text beside its bytes, while it grows.
_ARROW_BYTES = 128
_AHEAD = 16
#: A slot has a text's place plus one in so many bits, and above them the top of its hash.
_PLACE_BITS = 40
_PLACE = (1 << _PLACE_BITS) - 1


def _suits_arrow(texts: pa.Array) -> bool:
    if texts.type != pa.large_string() or texts.null_count:
        return True
    return room_for(3 * texts.nbytes + _ARROW_BYTES * len(texts))


def _buffers(texts: pa.Array) -> tuple[Array, Array]:
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return _frozen(ends), _frozen(np.frombuffer(data or b"", np.uint8))


def _frozen(view: Array) -> Array:
    view.flags.writeable = False
    return view


def _from_buffers(ends: Array, data: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(ends) - 1, buffers, 0)


@kernel
def _hash_texts(ends: Array, data: Array, out: Array) -> None:
    for i in range(len(out)):
        bits = np.uint64(0xCBF29CE484222325)
        for at in range(ends[i], ends[i + 1]):
            bits = (bits ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
        out[i] = (bits ^ bits >> np.uint64(29)) >> np.uint64(1)


@kernel
def _seek(
    slots: Array, own: tuple[Array, Array], count: int, given: tuple[Array, Array], out: Array
) -> int:
    """`out` comes with the hashes of the `given` texts, and gets their places among `own`, or -1.

    Unless `count` is negative, it is how many `own` has, and new texts are added.
    """
    (own_ends, own_data), (ends, data), mask = own, given, len(slots) - 1
    for i in range(len(out)):
        if i + 3 * _AHEAD < len(out):
            prefetch(slots.ctypes.data + 8 * (out[i + 3 * _AHEAD] & mask))
            prefetch(own_ends.ctypes.data + 8 * (slots[out[i + 2 * _AHEAD] & mask] & _PLACE) - 8)
            near = max(0, (slots[out[i + _AHEAD] & mask] & _PLACE) - 1)
            prefetch(own_data.ctypes.data + own_ends[near])
        at, top, start, size = out[i] & mask, out[i] & ~_PLACE, ends[i], ends[i + 1] - ends[i]
        while slots[at]:
            place = (slots[at] & _PLACE) - 1
            if slots[at] & ~_PLACE == top and own_ends[place + 1] - own_ends[place] == size:
                first, differs = own_ends[place], 0
                for byte in range(size):
                    differs |= own_data[first + byte] ^ data[start + byte]
                if not differs:
                    break
            at = (at + 1) & mask
        if count >= 0 and not slots[at]:
            for byte in range(size):
                own_data[own_ends[count] + byte] = data[start + byte]
            own_ends[count + 1] = own_ends[count] + size
            count += 1
            slots[at] = top | count
        out[i] = (slots[at] & _PLACE) - 1
    return count


@kernel
def _enter(slots: Array, hashes: Array, first: int) -> None:
    """For distinct texts, whose places count from `first`."""
    for i in range(len(hashes)):
        at = hashes[i] & (len(slots) - 1)
        while slots[at]:
            at = (at + 1) & (len(slots) - 1)
        slots[at] = hashes[i] & ~_PLACE | first + i + 1


def _hashes(texts: pa.Array) -> Array:
    _hash_texts(*_buffers(texts), out := np.empty(len(texts), np.int64))
    return out


def _with_room(array: Array, used: int, needed: int) -> Array:
    if needed <= len(array):
        return array
    larger = np.empty(needed * 3 // 2, array.dtype)
    larger[:used] = array[:used]
    return larger


class _TextSet:
    """Texts in the order in which they first came."""

    def __init__(self) -> None:
        self._slots, self._count = np.zeros(1, np.int64), 0
        self._ends, self._data = np.zeros(1, np.int64), np.empty(0, np.uint8)

    @property
    def texts(self) -> pa.Array:
        ends = self._ends[: self._count + 1]
        return _from_buffers(ends, self._data[: ends[-1]])

    def add(self, piece: pa.Array) -> Array:
        """It gives each text's place."""
        most, size, given = self._count + len(piece), int(self._ends[self._count]), _buffers(piece)
        self._ends = _with_room(self._ends, self._count + 1, most + 1)
        self._data = _with_room(self._data, size, size + int(given[0][-1] - given[0][0]))
        if 3 * most > 2 * len(self._slots):
            del self._slots
            self._slots = np.zeros(1 << (3 * most // 2).bit_length(), np.int64)
            for number, each in enumerate(pieces(self.texts)):
                _enter(self._slots, _hashes(each), number * ROWS)
        places = _hashes(piece)
        self._count = _seek(self._slots, (self._ends, self._data), self._count, given, places)
        return places

    def find(self, piece: pa.Array) -> Array:
        places = _hashes(piece)
        _seek(self._slots, (self._ends, self._data), -1, _buffers(piece), places)
        return places


def unique(texts: pa.Array) -> pa.Array:
    """In the order in which they first come."""
    if _suits_arrow(texts):
        return pc.unique(texts)
    seen = _TextSet()
    for piece in pieces(texts):
        seen.add(piece)
    return seen.texts


def encoded(texts: pa.ChunkedArray) -> tuple[pa.Array, Array]:
    """The same, and each text's place among them."""
    if _suits_arrow(texts):
        coded = texts.dictionary_encode().combine_chunks()
        return coded.dictionary, coded.indices.to_numpy()
    seen = _TextSet()
    codes = to_numbers(seen.add, texts, index_type(len(texts)).type)
    return seen.texts, codes


def places_among(texts: pa.Array, known: pa.Array) -> Array:
    """Each text's first place among the `known`, or -1."""
    plain = texts.type in (pa.string(), pa.large_string()) and not texts.null_count
    if not plain or known.type != pa.large_string() or known.null_count:
        return np.asarray(pc.index_in(texts, value_set=known).fill_null(-1), np.int32)
    if _suits_arrow(known) and room_for(16 * len(texts)):
        return np.asarray(pc.index_in(texts, value_set=known).fill_null(-1), np.int32)
    seen, kind = _TextSet(), index_type(len(known)).type
    codes = to_numbers(seen.add, known, kind)
    firsts = np.full(len(seen.texts) + 1, -1, kind)
    firsts[codes[::-1]] = np.arange(len(codes), dtype=kind)[::-1]
    del codes
    return to_numbers(lambda piece: firsts[seen.find(piece.cast(known.type))], texts, kind)


@kernel
def _words(ends: Array, data: Array, rows: Array, depth: int, out: Array) -> None:
    """Seven bytes of each row from `depth` on, and in the eighth how many of those it has."""
    for i in range(len(rows)):
        start, word = ends[rows[i]] + depth, np.uint64(0)
        size = min(7, ends[rows[i] + 1] - start)
        for byte in range(size):
            word |= np.uint64(data[start + byte]) << np.uint64(56 - 8 * byte)
        out[i] = word | np.uint64(size)


def _order(texts: pa.Array) -> Array:
    """Of distinct texts, by their bytes. Each round sorts those that are tied by seven more."""
    order, depth = np.arange(len(texts)), 0
    tied, groups = np.arange(len(texts)), np.zeros(len(texts), np.int64)
    while len(tied):
        _words(*_buffers(texts), order[tied], depth, words := np.empty(len(tied), np.uint64))
        moves = np.argsort(words)
        if groups[0] != groups[-1]:  # ranks are distinct, so no sort has to be stable
            moves = moves[np.argsort(groups[moves] * len(moves) + np.arange(len(moves)))]
        order[tied], words = order[tied[moves]], words[moves]
        starts = np.ones(len(tied) + 1, np.bool_)
        starts[1:-1] = (words[1:] != words[:-1]) | (groups[1:] != groups[:-1])
        shared = ~(starts[:-1] & starts[1:])
        tied, groups, depth = tied[shared], np.cumsum(starts[:-1][shared]), depth + 7
    return order


def in_order(texts: pa.Array) -> pa.Array:
    """Distinct texts, sorted by their bytes."""
    if texts.type != pa.large_string() or room_for(2 * texts.nbytes + 16 * len(texts)):
        return texts.sort()
    order, ends, data, size = _order(texts), Growing(np.int64), Growing(np.uint8), 0
    ends.add(np.zeros(1, np.int64))
    for rows in pieces(order):
        own_ends, own_data = _buffers(texts.take(rows))
        ends.add(own_ends[1:] + size)
        data.add(own_data[: own_ends[-1]])
        size += int(own_ends[-1])
    return _from_buffers(ends.finish(), data.finish())
