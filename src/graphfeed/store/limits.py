"""The format's limits. The writer keeps to them; the reader checks them before it allocates."""

from typing import Any

MANIFEST_BYTES = 256 << 20
SHARD_SAMPLES = 1 << 16
RECORD_BYTES = 2 << 30
HEADER_BYTES = 16 << 20
DECODED_BYTES = 8 << 30
NESTING = 32
DIMENSIONS = 16
NODES = 1 << 48


class MalformedError(Exception):
    """Stored bytes break the format. The reader adds where they came from."""


# What taking apart JSON of the wrong structure raises.
MISSHAPEN = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)


def bounded(value: Any, least: int, most: int, what: str) -> int:
    if type(value) is not int or not least <= value <= most:
        raise MalformedError(f"{what} is {value!r:.40}, outside the limits {least:,} to {most:,}")
    return value


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise MalformedError(problem)
