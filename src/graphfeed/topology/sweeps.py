"""Elements of a saved array for many paused batches, from one pass over its file in order."""

import os
from collections import deque
from functools import partial

import numpy as np
import xxhash

from graphfeed._runtime.kernel import copy_bytes, kernel, load_word, prefetch
from graphfeed._runtime.parallel import on_threads, thread_count
from graphfeed._runtime.pausing import running_call
from graphfeed._runtime.pool import empty_array
from graphfeed._util.aliases import Array
from graphfeed.io.direct import DirectFile, page_buffers
from graphfeed.topology.digests import PART_BYTES
from graphfeed.topology.stored_array import StoredArray

_REQUEST_BYTES = 1024  # Python's objects
_MOST_READERS = 4
#: A window is what one thread reads at a time. It is small, to stay in the processor's cache,
#: unless that makes more than so many.
_WINDOW_BYTES, _WINDOWS = 4 * PART_BYTES, 512
_AHEAD = 16
_PART_BITS = PART_BYTES.bit_length() - 1


def fetch(array: StoredArray, places: Array, width: int = 1) -> Array:
    """`width` consecutive elements from each of the `places`, checked. In a sweep, it may pause."""
    dtype, values, places = array.unchecked.dtype, None, np.ascontiguousarray(places, np.int64)
    if len(places) and array.origin.reopen and (call := running_call()):
        request = call.ask(array, partial(_Request, array, places, width, call.buffer_bytes))
        values = request.answer(places)
    if values is None:
        array.check_runs(places, np.full(len(places), width))
        return array.unchecked.take(places if width == 1 else places[:, None] + np.arange(width))
    found: Array = values.view(dtype).reshape((-1, width) if width > 1 else -1)
    array.obey(found)
    return found


class _Request:
    """A slot for each place, grouped by window. It holds the place, and then what is there.

    The order is not kept, since the batch has its places again when it comes for the answer.
    """

    def __init__(self, array: StoredArray, places: Array, width: int, memory: int) -> None:
        self.array, self._hash = array, xxhash.xxh3_64_intdigest(places.data)
        size, self.slot = array.unchecked.nbytes, array.unchecked.itemsize * width
        window = min(max(_WINDOW_BYTES, size // _WINDOWS), memory // _readers() - PART_BYTES)
        self.shift = max(window, PART_BYTES).bit_length() - 1
        self.slots = np.empty(len(places) * self.slot, np.uint8)
        #: Where each window's slots start.
        self.bounds = np.zeros((size >> self.shift) + 2, np.int64)
        _deal(places, array.unchecked.itemsize, self.shift, self.bounds, self.slot, self.slots)
        self.nbytes = self.slots.nbytes + 2 * self.bounds.nbytes + _REQUEST_BYTES

    def answer(self, places: Array) -> Array | None:
        """None if these are other places, as a source that draws anew each time would have."""
        if xxhash.xxh3_64_intdigest(places.data) != self._hash:
            return None
        out, size = empty_array(self.slots.shape, np.uint8), self.array.unchecked.itemsize
        _collect(places, size, self.shift, self.bounds.copy(), self.slot, self.slots, out)
        return out

    @staticmethod
    def serve(requests: "list[_Request]") -> None:
        array, slot, shift = requests[0].array, requests[0].slot, requests[0].shift
        # For each window, the address of each request's first slot there.
        edges = np.stack([each.slots.ctypes.data + each.bounds * slot for each in requests], 1)
        opened = array.origin.reopen() if array.origin.reopen and hasattr(os, "preadv") else None
        file, readers = DirectFile(opened) if opened else None, _readers()
        # A slot may reach into the part after its window.
        buffers = deque(page_buffers(readers, (1 << shift) + PART_BYTES))

        # The requests are an argument, so that they outlive a thread that Ctrl-C leaves behind.
        def serve_window(requests: list[_Request], window: int) -> None:
            buffer, start = buffers.pop(), window << shift
            try:
                wanted = np.zeros(len(buffer) // PART_BYTES, np.bool_)
                slots = edges[window], edges[window + 1], slot, array.unchecked.itemsize
                _mark(*slots, start, wanted)
                _read_parts(array, file, start, wanted, buffer)
                _fill(*slots, buffer.ctypes.data - start)
            finally:
                buffers.append(buffer)

        windows = np.flatnonzero((edges[1:] > edges[:-1]).any(1)).tolist()
        deque(on_threads(partial(serve_window, requests), windows, readers, 4 * readers), 0)


def _readers() -> int:
    """More than the cores, since each mostly waits for the disk."""
    return min(_MOST_READERS, 2 * thread_count())


def _read_parts(
    array: StoredArray, file: DirectFile | None, start: int, wanted: Array, buffer: Array
) -> None:
    """`buffer` stands for the file from `start` on. Without a `file`, the map is read."""
    data = array.unchecked.view(np.uint8)[start:]
    runs = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2)
    for low, high in (runs * PART_BYTES).tolist():
        end = min(high, len(data))
        if file is None:
            buffer[low:end] = data[low:end]
        elif file.read(start + low, buffer[low:high]) < end - low:
            raise array.damage("it has been cut short since it was opened")
        for at in range(low, end, PART_BYTES):
            array.match((start + at) // PART_BYTES, buffer[at : min(at + PART_BYTES, end)])


@kernel
def _copy(to: int, origin: int, size: int) -> None:
    """The usual size compiles to one move."""
    if size == 8:
        copy_bytes(to, origin, 8)
    else:
        copy_bytes(to, origin, size)


@kernel
def _deal(places: Array, size: int, shift: int, bounds: Array, slot: int, slots: Array) -> None:
    """Put each place, whose element has `size` bytes, at the start of a slot among its window's."""
    for place in places:
        bounds[np.uint64((place * size >> shift) + 1)] += 1
    bounds[:] = np.cumsum(bounds)
    cursors, to, origin = bounds.copy(), np.int64(slots.ctypes.data), np.int64(places.ctypes.data)
    for i in range(len(places)):
        window = np.uint64(places[i] * size >> shift)
        copy_bytes(to + cursors[window] * slot, origin + 8 * i, 8)
        cursors[window] += 1


@kernel
def _collect(
    places: Array, size: int, shift: int, cursors: Array, slot: int, slots: Array, out: Array
) -> None:
    """Undo `_deal`."""
    to, origin = int(np.int64(out.ctypes.data)), int(np.int64(slots.ctypes.data))
    for i in range(len(places)):
        window = np.uint64(places[i] * size >> shift)
        _copy(to + i * slot, origin + cursors[window] * slot, slot)
        cursors[window] += 1


@kernel
def _mark(firsts: Array, ends: Array, slot: int, size: int, start: int, wanted: Array) -> None:
    for i in range(len(firsts)):
        for address in range(firsts[i], ends[i], slot):
            offset = load_word(address) * size - start
            wanted[np.uint64(offset >> _PART_BITS)] = True
            wanted[np.uint64((offset + slot - 1) >> _PART_BITS)] = True


@kernel
def _fill(firsts: Array, ends: Array, slot: int, size: int, base: int) -> None:
    """`base` is the address that the file's first byte would have."""
    for i in range(len(firsts)):
        for address in range(firsts[i], ends[i], slot):
            if address + _AHEAD * slot < ends[i]:
                prefetch(base + load_word(address + _AHEAD * slot) * size)
            _copy(address, base + load_word(address) * size, slot)
