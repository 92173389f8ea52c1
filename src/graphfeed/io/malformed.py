"""Checks of stored bytes, none of which are trusted."""


class MalformedError(Exception):
    """Stored bytes break the format. The reader adds where they came from."""


# What taking apart JSON of the wrong structure raises.
MISSHAPEN = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)


def bounded(value: object, least: int, most: int, what: str) -> int:
    if type(value) is not int or not least <= value <= most:
        raise MalformedError(f"{what} is {value!r:.40}, outside the limits {least:,} to {most:,}")
    return value


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise MalformedError(problem)
