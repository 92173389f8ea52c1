"""Carries out a batch's requests.

Storages in memory are read where the batch is finished. Every other one, and each that a plan
serves, has a lane: threads that take its calls in batch order, so that slow ones wait side by side.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import torch

from graphfeed._runtime.executor import Call, CancelledError, Executor
from graphfeed._util.aliases import Array
from graphfeed.errors import IdError, MissingRowError
from graphfeed.features.storage import LocalStorage, RowStorage
from graphfeed.graph.ids import first_outside
from graphfeed.loader.attachments import Attachment, Attachments
from graphfeed.loader.device import Transfer
from graphfeed.loader.join import Join, Request
from graphfeed.loader.stats import Cost

if TYPE_CHECKING:
    from graphfeed.planning.serving import Serving


class _Fetch(NamedTuple):
    """One call to a foreign or planned storage, for all that a batch needs of one feature."""

    requests: list[Request]
    #: It gives the rows, and the seconds that they took.
    call: Call[tuple[torch.Tensor, float]]


class Pending(NamedTuple):
    join: Join
    fetches: list[_Fetch]
    cost: Cost


class Ready(NamedTuple):
    batch: Any
    cost: Cost
    #: What the consumer must wait for before it may use the batch on its device.
    token: Any


class Fetcher:
    """Serves one pass. `begin` and `finish` are each called in batch order, from one thread."""

    def __init__(
        self,
        attachments: Attachments,
        transfer: Transfer,
        depth: int,
        convert: bool,
        serving: "Serving | None",
    ) -> None:
        self.used: set[Attachment] = set()
        #: The feature that the oldest unfinished batch is waiting for.
        self.waiting_for: Attachment | None = None
        self.executors = list(serving.executors) if serving else []
        self._serving = serving
        self._planned = serving.features if serving else {}
        self._attachments = attachments
        self._transfer = transfer
        self._depth = depth
        self._convert = convert
        self._lanes: dict[object, Executor] = {}
        self._cancelled = False

    def begin(self, sample: Any, number: int, cost: Cost) -> Pending:
        join = Join(sample, number, self._attachments, self._convert)
        foreign: dict[Attachment, list[Request]] = {}
        for request in join.requests:
            self.used.add(request.attachment)
            if not self._in_memory(request.attachment):
                foreign.setdefault(request.attachment, []).append(request)
        fetches = []
        for attachment, requests in foreign.items():
            ids = np.concatenate([request.ids.reshape(-1) for request in requests])
            storage: Any = attachment.storage
            if attachment in self._planned:
                lane, fetch = self._lane(attachment, True), self._fetch_planned
            else:
                lane, fetch = self._lane(storage.turn, storage.thread_safe), self._fetch_foreign
            call = lane.submit(_timed, partial(fetch, attachment, ids, number))
            fetches.append(_Fetch(requests, call))
        return Pending(join, fetches, cost)

    def finish(self, pending: Pending) -> Ready:
        join, fetches, cost = pending
        with self._transfer.context():
            for request in join.requests:
                if self._in_memory(request.attachment):
                    self._gather(request, join.number, cost)
            for fetch in fetches:
                self._collect(fetch, cost)
            self.waiting_for = None
            if self._serving:
                cost.source_bytes, cost.pack_bytes = self._serving.finish(join.number)
            start = time.perf_counter()
            batch, token = self._transfer.send(join.batch())
        cost.transfer_seconds = time.perf_counter() - start
        return Ready(batch, cost, token)

    def cancel(self) -> None:
        self._cancelled = True
        if self._serving:
            self._serving.cancel()
        for lane in list(self._lanes.values()):
            lane.cancel()

    def _lane(self, key: object, concurrent: bool) -> Executor:
        if key not in self._lanes:
            self._lanes[key] = Executor("fetch", self._depth if concurrent else min(1, self._depth))
            self.executors.append(self._lanes[key])
        if self._cancelled:  # `cancel` may have missed this lane
            self._lanes[key].cancel()
        return self._lanes[key]

    def _in_memory(self, attachment: Attachment) -> bool:
        return isinstance(attachment.storage, LocalStorage) and attachment not in self._planned

    def _gather(self, request: Request, number: int, cost: Cost) -> None:
        attachment = self.waiting_for = request.attachment
        start, storage = time.perf_counter(), cast(RowStorage, attachment.storage)
        rows = self._fetch_rows(storage, attachment, request.ids, number)
        request.deliver(rows)
        cost.add_fetch(attachment.name, time.perf_counter() - start, rows.nbytes)

    def _fetch_planned(self, attachment: Attachment, ids: Array, number: int) -> torch.Tensor:
        storage = cast("Serving", self._serving).storage(attachment, number)
        with self._transfer.context():
            return self._fetch_rows(storage, attachment, ids, number)

    def _fetch_rows(
        self, storage: RowStorage, attachment: Attachment, ids: Array, number: int
    ) -> torch.Tensor:
        with naming(attachment, ids, len(storage), number):
            return storage.fetch(ids, self._transfer.device, self._transfer.pin)

    def _fetch_foreign(self, attachment: Attachment, ids: Array, number: int) -> torch.Tensor:
        storage: Any = attachment.storage
        if self._cancelled:
            raise CancelledError("the pass was cancelled")
        rows = storage.num_rows()
        if first_outside(ids, rows) is not None:
            raise _bad_id(attachment, ids, rows, number)
        try:
            with self._transfer.context():
                device, pin = self._transfer.device, self._transfer.pin
                return self._transfer.move(storage.fetch(ids, device, pin, str(attachment)))
        except Exception as error:
            with contextlib.suppress(AttributeError):  # notes came with Python 3.11
                error.add_note(f"while fetching {attachment} for batch {number}")
            raise

    def _collect(self, fetch: _Fetch, cost: Cost) -> None:
        attachment = self.waiting_for = fetch.requests[0].attachment
        rows, seconds = fetch.call.result()
        start = 0
        for _, ids, deliver in fetch.requests:
            piece = rows if ids.shape == rows.shape[:1] else rows[start : start + ids.size]
            if piece is not rows:
                # `data` gives each piece its own version, as autograd expects of separate tensors.
                piece = piece.reshape((*ids.shape, *rows.shape[1:])).data
            deliver(piece)
            start += ids.size
        cost.add_fetch(attachment.name, seconds, rows.numel() * rows.element_size())


def _timed(fetch: Callable[[], torch.Tensor]) -> tuple[torch.Tensor, float]:
    start = time.perf_counter()
    return fetch(), time.perf_counter() - start


@contextlib.contextmanager
def naming(attachment: Attachment, ids: Array, rows: int, number: int) -> Iterator[None]:
    """Say which feature and batch a storage's complaint about `ids` concerns."""
    try:
        yield
    except IdError:
        raise _bad_id(attachment, ids, rows, number) from None
    except MissingRowError as error:
        raise MissingRowError(f"{attachment}, batch {number}: {error}") from None


def _bad_id(attachment: Attachment, ids: Array, rows: int | None, number: int) -> IdError:
    bad = first_outside(ids, rows) or 0
    asks = f"batch {number} asks for {'row' if attachment.kind == 'data' else attachment.kind}"
    if bad < 0 or rows is None:
        return IdError(f"{asks} {bad:,} of {attachment}, but ids cannot be negative")
    return IdError(
        f"{attachment} has {rows:,} rows, but {asks} {bad:,}. "
        "Were the samples drawn from another graph?"
    )
