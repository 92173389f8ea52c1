"""The library's messages name Python's arguments, where a command's user needs the flags."""

import re
from collections.abc import Container

#: The arguments whose flags are called otherwise.
_RENAMED = {"splits": "split", "file_options": "file_option"}
_RENAMED |= {"keys": "key", "links": "link", "times": "time"}

# A quote that a message has cut short runs to its end.
_QUOTED = r"""b?(?:'(?:[^'\\]|\\.?)*(?:'|$)|"(?:[^"\\]|\\.?)*(?:"|$))"""
# Users' text is always quoted, so the first branch steps over it. An apostrophe opens no quote.
_QUOTE_OR_ARGUMENT = re.compile(
    rf"""(?<![\w'"]){_QUOTED}|(?<!\S)(\w+)=(True|False|\d|{_QUOTED}|(?=[\s.,;]|$))"""
)


def with_flags(message: str, flags: Container[str]) -> str:
    """Show `fill=` as `--fill`, `src='a'` as `--src a` and `header=False` as `--no-header`.

    An argument that is none of the `flags` stays as it is.
    """

    def spelled(found: re.Match[str]) -> str:
        name, value = found.groups("")
        flag = "--" + "no-" * (value == "False") + _RENAMED.get(name, name).replace("_", "-")
        if not name or flag not in flags:
            return found[0]
        if value in ("", "True", "False"):
            return flag
        return flag + " " + re.sub(r"^'([\w.,-]+)'$", r"\1", value)

    return _QUOTE_OR_ARGUMENT.sub(spelled, message)
