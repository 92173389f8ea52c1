"""Types that would otherwise be read differently from the same values in a text file."""

import contextlib
import uuid

import pyarrow as pa

_DAY = 86_400 * 10**9


def as_in_text(cells: pa.Array) -> pa.Array:
    kind = cells.type
    if getattr(kind, "extension_name", "") == "arrow.uuid":
        texts = [each and str(uuid.UUID(bytes=each)) for each in cells.storage.to_pylist()]
        return pa.array(texts, pa.string())
    if pa.types.is_decimal(kind) and not kind.scale:
        with contextlib.suppress(pa.ArrowInvalid):  # they may be too large
            return cells.cast(pa.int64())
    if pa.types.is_interval(kind):
        spans = cells.to_pylist()
        if not any(span and span.months for span in spans):  # a month has no length
            seconds = [span and (span.days * _DAY + span.nanoseconds) / 1e9 for span in spans]
            return pa.array(seconds, pa.float64())
    return cells
