"""How the readers tell users what they found.

Users' text stands in a message only between two quotes, as `repr` gives it. That keeps it apart
from the names of arguments, which the command line shows as its flags.
"""

import logging
from collections.abc import Collection

from graphfeed._util.messages import warn_caller

_MOST_CHARACTERS, _MOST_NAMES = 100, 30

#: Says what an import decided by itself, such as a title that it skipped. Python shows it too.
note = logging.getLogger("graphfeed").warning
#: Says what may be a mistake in the files.
warn = warn_caller


def excerpt(value: object) -> str:
    """The `repr` of a value. A long one is cut first, so that its quotes still close."""
    text = value if isinstance(value, str) else repr(value)
    return repr(value if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}...")


def first_few(names: Collection[str]) -> str:
    """A listing of names, of which there may be thousands."""
    shown = ", ".join(map(excerpt, list(names)[:_MOST_NAMES])) or "none"
    return shown + ", ..." * (len(names) > _MOST_NAMES)
