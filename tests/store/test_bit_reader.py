import numpy as np
import pytest

from graphfeed._runtime.pool import empty_array
from graphfeed.store import bit_reader, bit_writer


def packed(fields, width):
    """The plain reference. The slack is all ones, which no field may pick up."""
    each = (fields[:, None] >> np.arange(width)) & 1
    data = np.packbits(each.astype(np.uint8), bitorder="little")
    return np.concatenate([data, np.full(bit_writer.SLACK, 0xFF, np.uint8)])


@pytest.mark.parametrize(("dtype", "widest"), [(np.int64, bit_writer.WIDEST), (np.int32, 31)])
def test_fields_of_every_width_and_count_are_unpacked_exactly(dtype, widest):
    rng = np.random.default_rng(0)
    for width in range(1, widest + 1):
        for count in (*range(26), 1003):
            fields = rng.integers(1 << width, size=count)
            data, space = packed(fields, width), np.full(count + 2, 77, dtype)
            largest = bit_reader.read_fields(data.ctypes.data, -5, width, space[1:-1])
            assert space.tolist() == [77, *(fields - 5).tolist(), 77]
            assert largest == fields.max(initial=0)


@pytest.mark.parametrize("place", range(19))
def test_the_largest_field_is_found_wherever_it_lies(place):
    fields = np.ones(19, np.int64)
    fields[place] = 1 << 40  # and even if the output's type cannot hold it
    data = packed(fields, 41)
    assert bit_reader.read_fields(data.ctypes.data, 0, 41, np.empty(19, np.int32)) == 1 << 40


def merged(flags, fields, width, out):
    """Returns the largest field. The flags' last byte has noise in its unused bits."""
    padded = np.concatenate([flags, np.arange(-len(flags) % 8) % 2 == 0])
    data, flag_bytes = packed(fields, width), np.packbits(padded, bitorder="little")
    assert bit_reader.count_zeros(flag_bytes, len(flags)) == len(fields)
    return bit_reader.merge_counted(flag_bytes, 900, data.ctypes.data, len(fields), -5, width, out)


def plain_merge(flags, fields):
    values = 899 + np.cumsum(flags)
    values[~flags] = fields - 5
    return values


@pytest.mark.parametrize(("dtype", "widest"), [(np.int64, bit_writer.WIDEST), (np.int32, 31)])
@pytest.mark.parametrize("share", [0, 0.5, 0.9, 1])
def test_a_counter_is_merged_with_fields_of_every_width_and_count(dtype, widest, share):
    rng = np.random.default_rng(0)
    for width in range(1, widest + 1):
        for count in (*range(26), 1003):
            flags = rng.random(count) < share
            fields = rng.integers(1 << width, size=count - flags.sum())
            space = np.full(count + 2, 77, dtype)
            assert merged(flags, fields, width, space[1:-1]) == fields.max(initial=0)
            assert space.tolist() == [77, *plain_merge(flags, fields).tolist(), 77]


@pytest.mark.parametrize("dtype", [np.int64, np.int32])
@pytest.mark.parametrize("offset", [0, 1, 4])
def test_large_results_are_exact_whether_or_not_they_start_on_a_line(dtype, offset):
    rng, count = np.random.default_rng(0), bit_reader.STREAM_BYTES // 4 + 3
    space, flags = empty_array((offset + count + 1,), dtype), rng.random(count) < 0.6
    space.fill(77)
    out, fields = space[offset:-1], rng.integers(1 << 21, size=count)
    data = packed(fields, 21)
    assert bit_reader.read_fields(data.ctypes.data, -5, 21, out) == fields.max()
    assert np.array_equal(out, fields - 5)
    assert merged(flags, fields[~flags], 21, out) == fields[~flags].max()
    assert np.array_equal(out, plain_merge(flags, fields[~flags]))
    assert space[:offset].tolist() + space[-1:].tolist() == [77] * (offset + 1)
