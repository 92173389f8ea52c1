"""What the commands print: results on standard output, and all else, a line each, on the other."""

import contextlib
import json
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Container, Iterable, Sequence

from graphfeed.cli.flag_spelling import with_flags
from graphfeed.errors import GraphfeedError

_EXPECTED = (GraphfeedError, OSError, ValueError, TypeError, ImportError)
_BROKEN_PIPE = 141  # as a shell reports SIGPIPE, which Windows does not name


def inert(text: object) -> str:
    """Users' text can neither steer the terminal nor break the line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def type_name(type_: str | Sequence[str]) -> str:
    """As the command line spells it. Empty where the graph has no named types."""
    parts = [type_] if isinstance(type_, str) else type_
    return ":".join(part for part in parts if part not in ("_N", "_E"))


def say(message: object, flags: Container[str] = ()) -> None:
    text = with_flags(" ".join(str(message).splitlines()), flags)
    print(f"graphfeed: {inert(text)}", file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_rows(rows: Iterable[Sequence[object]]) -> None:
    """In columns. A row's last cell does not widen its column."""
    cells = [[inert(cell) for cell in row] for row in rows]
    for row in cells:
        widths = (max(len(r[i]) for r in cells if len(r) > i + 1) for i in range(len(row) - 1))
        print("  ".join([*map(str.ljust, row, widths), row[-1]]).rstrip())


def run(command: Callable[[], object], flags: Container[str]) -> int:
    """Run a command that has these `flags`, and return its exit status.

    GRAPHFEED_TRACEBACK=1 lets an error through.
    """

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(record.getMessage(), flags)

    logger = logging.getLogger("graphfeed")
    logger.handlers, logger.propagate = [Notes()], False
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}", flags)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that it tidies up
    with contextlib.suppress(AttributeError):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = command()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        if os.environ.get("GRAPHFEED_TRACEBACK"):
            raise
        if hasattr(error, "format_message"):  # the command line itself is wrong
            say(f"{error.format_message()} See --help.")
            return 2
        if isinstance(error, _EXPECTED):
            say(error, flags)
        else:
            say(f"{type(error).__name__}: {error} (GRAPHFEED_TRACEBACK=1 shows where)")
        return 1
    return status if isinstance(status, int) else 0
