"""The codings of a run of integers. Each is a short JSON list, and some bytes in the payload."""

from typing import Any, NamedTuple

import numpy as np

from graphfeed._runtime.pool import empty_array
from graphfeed._util.aliases import Array
from graphfeed.io.malformed import bounded, expect
from graphfeed.store import bit_reader, bit_writer

INT64_MIN, INT64_MAX = -(1 << 63), (1 << 63) - 1
_WORTH_COUNTING = 32  # fewer values cannot repay the longer description


#: A coding as the record's header has it: its name, and then numbers.
Coding = list[Any]


class Coded(NamedTuple):
    coding: Coding
    data: list[Array]


class Payload:
    """A record's payload, taken piece by piece. `bit_writer.SLACK` readable bytes follow it."""

    def __init__(self, padded: Array) -> None:
        self._bytes = padded
        self._address = padded.ctypes.data
        self._at = 0

    @property
    def left(self) -> int:
        return len(self._bytes) - bit_writer.SLACK - self._at

    def need(self, bit_count: int) -> None:
        expect(bit_count <= 8 * self.left, "an array is larger than the bytes that hold it")

    def skip(self, bit_count: int) -> int:
        """Take whole bytes that hold this many bits, and return their address."""
        self.need(bit_count)
        address = self._address + self._at
        self._at += (bit_count + 7) // 8
        return int(address)

    def take(self, size: int) -> Array:
        self.skip(8 * size)
        return self._bytes[self._at - size : self._at]


def encode(values: Array) -> Coded | None:
    """The smaller of "packed" and "counted", or None if the values span too many bits."""
    values = np.require(values, np.int64, ["C", "A", "W"])
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    width = _width(high - low)
    if width > bit_writer.WIDEST:
        return None
    if len(values) >= _WORTH_COUNTING and low > INT64_MIN and high < INT64_MAX:
        counted, others = empty_array(values.shape, np.bool_), empty_array(values.shape, np.int64)
        length = bit_writer.find_counted(values, high, counted, others)
        if length * width > len(values):
            others = others[length:]
            coding = ["counted", high - length + 1, len(others), low, width]
            flags = np.packbits(counted, bitorder="little")
            return Coded(coding, [flags, _as_fields(others, low, width)])
    return Coded(["packed", low, width], [_as_fields(values, low, width)])


def encode_runs(values: Array, count: int) -> Coded | None:
    """Sorted values below `count`, as how often each occurs. None where that does not pay."""
    if not 0 < count <= 8 * len(values) or bool((values[1:] < values[:-1]).any()):
        return None
    lengths = np.bincount(values, minlength=count).astype(np.int64, copy=False)
    low = int(lengths.min())
    width = _width(int(lengths.max()) - low)
    return Coded(["runs", low, width], [_as_fields(lengths, low, width)])


def decode(coding: Coding, payload: Payload, out: Array, least: int, most: int) -> None:
    """Fill `out`, of int32 or int64, and check that each value is from `least` to `most`."""
    name, *numbers, base, width = coding
    expect(name in ("packed", "counted"), f"there is no coding {name!r:.40}")
    bounded(width, 1, bit_writer.WIDEST, "a field's width")
    bounded(base, least, max(least, most), "the smallest value")
    if name == "packed":
        expect(not numbers, "a coding has too many numbers")
        largest = base + bit_reader.read_fields(payload.skip(len(out) * width), base, width, out)
    else:
        start = bounded(numbers[0], least, most, "a counter's start")
        fields = bounded(numbers[1], 0, len(out), "a count of fields")
        flags = payload.take((len(out) + 7) // 8)
        expect(bit_reader.count_zeros(flags, len(out)) == fields, "flags disagree with their count")
        address = payload.skip(fields * width)
        field = bit_reader.merge_counted(flags, start, address, fields, base, width, out)
        largest = max(base + field, start + len(out) - fields - 1)
    expect(largest <= most or not len(out), f"a value is {largest:,}, above its limit of {most:,}")


def decode_runs(coding: Coding, payload: Payload, out: Array, count: int) -> Array:
    """Fill `out` with sorted values below `count`, and return where each one's run starts."""
    payload.need(count)
    lengths, indptr = empty_array((count,), np.int64), empty_array((count + 1,), out.dtype)
    decode(["packed", *coding[1:]], payload, lengths, 0, len(out))
    filled = bit_reader.expand_runs(lengths, indptr, out)
    expect(filled, "degrees disagree with the number of edges")
    return indptr


def _width(span: int) -> int:
    # Never 0: every value costs a bit, so a small record cannot describe a huge array.
    return max(1, span.bit_length())


def _as_fields(values: Array, base: int, width: int) -> Array:
    size = (len(values) * width + 7) // 8
    data = empty_array((size + bit_writer.SLACK,), np.uint8)
    bit_writer.write_fields(values, base, width, data.ctypes.data)
    return data[:size]
