"""Which faults of a server pass, and waiting for them to."""

import contextlib
import copy
import math
import os
import random
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from graphfeed._runtime.locks import ForkSafeLock
from graphfeed._util.aliases import StorageOptions
from graphfeed.errors import AccessError, GraphfeedError, RemoteError
from graphfeed.io.urls import scrub

_T = TypeVar("_T")

PATIENCE = 60.0
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0

# By class name, so that no client has to be imported. botocore and redis-py each have their own
# ConnectionError and TimeoutError, and to redis-py a wrong password is one of the first.
_REFUSED = {
    "AuthenticationError",
    "AuthorizationError",
    "ClientAuthenticationError",
    "DefaultCredentialsError",
    "NoCredentialsError",
    "NoPermissionError",
    "PartialCredentialsError",
    "PermissionError",
}
_LASTING = {"SSLCertVerificationError", "ClientSSLError", "SSLError"}
_PASSING = {
    "ChecksumError",
    "ChunkedEncodingError",
    "ClientConnectionError",
    "ClientPayloadError",
    "ConnectionError",
    "FlexibleChecksumError",
    "HTTPClientError",
    "IncompleteRead",
    "IncompleteReadError",
    "InvalidResponse",
    "ResponseParserError",
    "ServiceRequestError",
    "ServiceResponseError",
    "Timeout",
    "TimeoutError",
    "TransportError",
}
_PASSING_STATUS = {408, 429, 500, 502, 503, 504}
_PASSING_CODES = {
    "BadDigest",
    "IncompleteBody",
    "InternalError",
    "RequestTimeout",
    "XAmzContentSHA256Mismatch",
}
# Where the status is: in the errors of aiohttp, of Azure and requests, and of Google's clients.
_STATUS_NAMES = ("status", "status_code", "code")


class OutageError(RemoteError):
    """A server did not recover in time, so there is no use in asking it anything else."""


class Gate:
    """A lock around a request that several threads need. Those that wait share its failure.

    Otherwise each would, in its turn, wait out a server that is already known to be away.
    """

    def __init__(self) -> None:
        self._lock = ForkSafeLock()
        self._failure: RemoteError | None = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        known = self._failure
        with self._lock():
            if self._failure is not None and self._failure is not known:
                raise copy.copy(self._failure)
            try:
                yield
            except RemoteError as error:
                self._failure = copy.copy(error)  # without its traceback, and what that holds
                raise


def patience() -> float:
    setting = os.environ.get("GRAPHFEED_RETRY_SECONDS")
    try:
        seconds = float(setting or PATIENCE)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise ValueError(f"GRAPHFEED_RETRY_SECONDS must be a number of seconds: {setting!r}")
    return seconds


def http_reply(error: BaseException) -> tuple[int | None, str | None]:
    """The HTTP status and S3's code behind an error, as far as they are known."""
    # s3fs turns botocore's error into an OSError, and does not always name it as the cause.
    for each in (error, error.__cause__, error.__context__):
        if isinstance(reply := getattr(each, "response", None), Mapping):
            status = reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
            return status, reply.get("Error", {}).get("Code")
    holders = (error, getattr(error, "response", None), error.__cause__)
    statuses = (getattr(holder, name, None) for holder in holders for name in _STATUS_NAMES)
    return next((status for status in statuses if isinstance(status, int) and status), None), None


def persist(action: Callable[[], _T], shown: str, url: str, options: StorageOptions) -> _T:
    """Call `action` until it works, or until its fault is known to last.

    Errors name `shown`. They have no cause, since a client's own error may quote a secret.
    """
    allowed, pause, since = patience(), FIRST_PAUSE, None
    while True:
        try:
            return action()
        except (GraphfeedError, ImportError, MemoryError):
            raise
        except Exception as error:
            verdict = _judge(error)
            lines = scrub(f"{type(error).__name__}: {error}", url, options).splitlines()
        said = "".join(c if c.isprintable() else "?" for c in lines[0][:300])
        if verdict == "missing":
            raise FileNotFoundError(f"{shown!r} does not exist")
        if verdict == "refused":
            raise AccessError(f"access to {shown!r} was refused; check the credentials ({said})")
        if verdict == "lasting":
            raise RemoteError(f"a request for {shown!r} failed ({said})")
        since = since or time.monotonic()
        if time.monotonic() - since >= allowed:
            raise OutageError(
                f"requests for {shown!r} have failed for {allowed:g} seconds ({said}). "
                "GRAPHFEED_RETRY_SECONDS sets how long to keep trying."
            )
        time.sleep(pause * random.SystemRandom().uniform(0.5, 1))  # ranks must not retry in step
        pause = min(2 * pause, LONGEST_PAUSE)


def _judge(error: Exception) -> str:
    status, code = http_reply(error)
    # fsspec's HTTP client reports every failure as a missing file, with the real one as its cause.
    names = {kind.__name__ for each in (error, error.__cause__) for kind in type(each).__mro__}
    forbidden = type(error) is OSError and str(error).startswith("Forbidden")  # gcsfs's 403
    if names & _REFUSED or status in (401, 403) or forbidden:
        return "refused"
    passing = names & _PASSING or status in _PASSING_STATUS or code in _PASSING_CODES
    if passing and not names & _LASTING:
        return "passing"
    return "missing" if isinstance(error, FileNotFoundError) and not names & _LASTING else "lasting"
