"""Telling local paths from URLs, and keeping secrets out of what is shown."""

import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

Url = str | os.PathLike[str]

_SCHEME = re.compile(r"(?:[A-Za-z][\w+.-]*::)*([A-Za-z][\w+.-]+)://")  # `C://` is a drive
# A password may hold any character, but `host:1234/a@b` is a port and a path.
_USER = re.compile(r"(?<=://)(?:[^/@]*:(?!\d+/|//).*|[^/]*)@", re.S)
_SECRET_NAME = re.compile("key|secret|token|passw|credential|auth|sas|sig|connection_string", re.I)


def local_path(url: Url) -> str | None:
    """The absolute path that `url` names, or None if it is remote.

    A path never goes through fsspec, which would read `*`, `[` and `::` in it as syntax. It has `/`
    between its parts on Windows too, so that it can be joined and split as a URL is.
    """
    text = os.fspath(url)
    if not text:
        raise ValueError("the path is empty")
    if text.startswith("file://"):
        text = text.removeprefix("file://")
        text = text[1:] if text[:1] == "/" and os.path.splitdrive(text[1:])[0][1:] == ":" else text
    elif _SCHEME.match(text):
        return None
    elif re.match("(s3a?|hdfs|gs|gcs|az|abfs|rediss?|https?):/", text):
        raise ValueError(
            "a URL has lost one of its two slashes, as it does in a Path; pass a string"
        )
    return os.path.abspath(os.path.expanduser(text)).replace(os.path.sep, "/")


def scheme_of(url: str) -> str:
    return url.partition("://")[0].lower()


def redact(url: Url) -> str:
    """`url` without the password and the query, which is where signed links keep their keys."""
    return re.sub(r"\?.*", "?***", _USER.sub("***@", os.fspath(url)), flags=re.S)


def scrub(text: str, url: str, options: Mapping[str, object]) -> str:
    """A client's message, without the secrets that the client was given."""
    secrets = {*_secrets_in(url), *_secrets_under(options, False)}
    secrets |= {v for k, v in os.environ.items() if k.startswith("AWS_") and _SECRET_NAME.search(k)}
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
    return re.sub(r"\w+://[^\s'\"]+", lambda found: redact(found[0]), text)


def _secrets_in(url: str) -> Iterator[str]:
    if user := _USER.search(url):
        password = user[0][:-1].split(":", 1)[-1]
        yield from (password, unquote(password))
    for name, value in re.findall(r"[?&]([^=&]*)=([^&]*)", url):
        yield from (value, unquote(value)) if _SECRET_NAME.search(name) else ()


def _secrets_under(value: object, secret: bool) -> Iterator[str]:
    if isinstance(value, str):
        yield from [value] if secret else _secrets_in(value)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secrets_under(item, secret or bool(_SECRET_NAME.search(str(name))))
