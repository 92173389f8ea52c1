"""Checks of users' arguments that several packages share."""

import operator
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import cast

from graphfeed._util.messages import listing


def whole_number(value: object, name: str, least: int | None = 0) -> int:
    """`value` as an int of at least `least`. Floats and booleans are refused, not rounded."""
    try:
        number = None if isinstance(value, bool) else operator.index(cast(int, value))
    except TypeError:
        number = None
    if number is None:
        raise TypeError(f"{name} must be a whole number, but is {value!r}")
    if least is not None and number < least:
        raise ValueError(f"{name} must be at least {least}, but is {number}")
    return number


def one_of(value: object, name: str, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices)}, but is {value!r}")


def name_list(names: object, what: str) -> tuple[str, ...]:
    """Feature names from a list of them, from a single name, or from None."""
    if names is None:
        return ()
    found = (names,) if isinstance(names, str) or not isinstance(names, Iterable) else tuple(names)
    if not all(isinstance(name, str) for name in found):
        raise TypeError(f"{what} takes feature names, which are strings, but got {names!r}")
    return cast(tuple[str, ...], found)


def byte_count(value: object, name: str) -> int:
    """A number of bytes, or a text such as "8GB" (powers of 1000) or "512 MiB" (of 1024)."""
    if not isinstance(value, str):
        whole = int(value) if isinstance(value, float) and value.is_integer() else value
        return whole_number(whole, name)
    found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", value, re.I | re.A)
    if not found:
        raise ValueError(f'{name} must be a number of bytes or a size such as "8GB": {value!r}')
    power = " kmgt".index((found[2] or " ").lower())
    return int(Decimal(found[1]) * (1024 if found[3] else 1000) ** power)
