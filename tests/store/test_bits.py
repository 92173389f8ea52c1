import numpy as np
import pytest

from graphfeed.store import bits


def packed(fields, width):
    """The plain reference. The slack is all ones, which no field may pick up."""
    each = (fields[:, None] >> np.arange(width)) & 1
    data = np.packbits(each.astype(np.uint8), bitorder="little")
    return np.concatenate([data, np.full(bits.SLACK, 0xFF, np.uint8)])


@pytest.mark.parametrize(("dtype", "widest"), [(np.int64, bits.WIDEST), (np.int32, 31)])
def test_fields_of_every_width_and_count_are_unpacked_exactly(dtype, widest):
    rng = np.random.default_rng(0)
    for width in range(1, widest + 1):
        for count in (*range(26), 1003):
            fields = rng.integers(1 << width, size=count)
            data, space = packed(fields, width), np.full(count + 2, 77, dtype)
            largest = bits.unpack(data.ctypes.data, -5, width, space[1:-1])
            assert space.tolist() == [77, *(fields - 5).tolist(), 77]
            assert largest == fields.max(initial=0)


@pytest.mark.parametrize("place", range(19))
def test_the_largest_field_is_found_wherever_it_lies(place):
    fields = np.ones(19, np.int64)
    fields[place] = 1 << 40  # and even if the output's type cannot hold it
    data = packed(fields, 41)
    assert bits.unpack(data.ctypes.data, 0, 41, np.empty(19, np.int32)) == 1 << 40
