"""A counter-based generator: every draw is a pure function of a key and a position.

It is SplitMix64. Being our own, it gives the same samples under every version of NumPy and
PyTorch, and never touches their global state.
"""

from typing import Any

import numpy as np

from graphfeed._util.aliases import Array

STEP = 0x9E3779B97F4A7C15
MULTIPLIERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
_MASK = (1 << 64) - 1


def mixed(bits: Any) -> Any:
    """Works on one int, and on an array of uint64."""
    bits = (bits ^ (bits >> 30)) * MULTIPLIERS[0] & _MASK
    bits = (bits ^ (bits >> 27)) * MULTIPLIERS[1] & _MASK
    return bits ^ (bits >> 31)


def derive(*path: int) -> int:
    """A 64-bit key for a path of numbers, such as (seed, epoch, batch)."""
    key = 0
    for number in path:
        key = int(mixed((mixed((key + STEP) & _MASK) + number) & _MASK))
    return key


def key_from(rng: object) -> int:
    """The key for one of our draws, from a generator of the user's."""
    if not isinstance(rng, np.random.Generator):
        raise TypeError(f"rng must be a np.random.Generator, but is {rng!r:.60}")
    return int(rng.integers(1 << 64, dtype=np.uint64))


def _draws(count: int, key: int) -> Array:
    bits: Array = mixed(np.arange(1, count + 1, dtype=np.uint64) * np.uint64(STEP) + np.uint64(key))
    return bits


def permutation(count: int, key: int) -> Array:
    """The numbers below `count` in an order that depends on `key` alone."""
    return np.argsort(_draws(count, key))  # the mix is one to one, so there are no ties


def integers(count: int, bound: int, key: int) -> Array:
    """`count` uniform draws below `bound`."""
    return (_draws(count, key) % np.uint64(bound)).astype(np.int64)
