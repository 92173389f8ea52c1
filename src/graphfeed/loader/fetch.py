"""Carries out a batch's requests.

Our own storages are read where the batch is finished. Every other storage has a lane, a thread
that takes its calls in batch order, so that slow storages wait side by side.
"""

import contextlib
import threading
import time
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
import torch

from graphfeed.core import threads
from graphfeed.core.errors import GraphfeedError, IdError, MissingRowError
from graphfeed.core.ids import Array, first_outside
from graphfeed.features.base import LocalStorage
from graphfeed.features.foreign import ForeignStorage
from graphfeed.loader.attachments import Attachment, Attachments
from graphfeed.loader.device import Transfer
from graphfeed.loader.join import Join, Request
from graphfeed.loader.stats import Cost


class _Call:
    """One call to a foreign storage, for all that a batch needs of one feature."""

    def __init__(self, requests: list[Request], fetch: Callable[[], torch.Tensor]) -> None:
        self.requests = requests
        self.fetch = fetch
        self.seconds = 0.0
        self.outcome: SimpleQueue[torch.Tensor | BaseException] = SimpleQueue()

    def run(self) -> None:
        start = time.perf_counter()
        try:
            rows = self.fetch()
            self.seconds = time.perf_counter() - start
            self.outcome.put(rows)
        except BaseException as error:
            self.outcome.put(error)


class Pending(NamedTuple):
    join: Join
    calls: list[_Call]
    cost: Cost


class Ready(NamedTuple):
    batch: Any
    cost: Cost
    #: What the consumer must wait for before it may use the batch on its device.
    token: Any


class Fetcher:
    """Serves one pass. `begin` and `finish` are each called in batch order, from one thread."""

    def __init__(
        self, attachments: Attachments, transfer: Transfer, depth: int, convert: bool
    ) -> None:
        self.used: set[Attachment] = set()
        #: The feature that the oldest unfinished batch is waiting for.
        self.waiting_for: Attachment | None = None
        self.threads: list[threading.Thread] = []
        self._attachments = attachments
        self._transfer = transfer
        self._depth = depth
        self._convert = convert
        self._lanes: dict[object, SimpleQueue[_Call | None]] = {}
        self._cancelled = False

    def begin(self, sample: Any, number: int, cost: Cost) -> Pending:
        join = Join(sample, number, self._attachments, self._convert)
        foreign: dict[Attachment, list[Request]] = {}
        for request in join.requests:
            self.used.add(request.attachment)
            if isinstance(request.attachment.storage, ForeignStorage):
                foreign.setdefault(request.attachment, []).append(request)
        calls = []
        for attachment, requests in foreign.items():
            ids = np.concatenate([request.ids.reshape(-1) for request in requests])
            calls.append(_Call(requests, partial(self._fetch_foreign, attachment, ids, number)))
            self._submit(attachment.storage, calls[-1])
        return Pending(join, calls, cost)

    def finish(self, pending: Pending) -> Ready:
        join, calls, cost = pending
        with self._transfer.context():
            for request in join.requests:
                if isinstance(request.attachment.storage, LocalStorage):
                    self._gather(request.attachment.storage, request, join.number, cost)
            for call in calls:
                self._collect(call, cost)
            self.waiting_for = None
            start = time.perf_counter()
            batch, token = self._transfer.send(join.batch())
        cost.transfer_seconds = time.perf_counter() - start
        return Ready(batch, cost, token)

    def cancel(self) -> None:
        self._cancelled = True
        for lane in list(self._lanes.values()):
            lane.put(None)

    def _gather(self, storage: LocalStorage, request: Request, number: int, cost: Cost) -> None:
        self.waiting_for = request.attachment
        start = time.perf_counter()
        try:
            rows = storage.fetch(request.ids, self._transfer.device, self._transfer.pin)
        except IdError:
            raise _bad_id(request.attachment, request.ids, len(storage), number) from None
        except MissingRowError as error:
            raise MissingRowError(f"{request.attachment}, batch {number}: {error}") from None
        request.deliver(rows)
        cost.add_fetch(request.attachment.name, time.perf_counter() - start, rows.nbytes)

    def _fetch_foreign(self, attachment: Attachment, ids: Array, number: int) -> torch.Tensor:
        storage: Any = attachment.storage
        if self._cancelled:
            raise GraphfeedError("the pass was cancelled")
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

    def _collect(self, call: _Call, cost: Cost) -> None:
        attachment = self.waiting_for = call.requests[0].attachment
        rows = call.outcome.get()
        if isinstance(rows, BaseException):
            raise rows
        start = 0
        for _, ids, deliver in call.requests:
            piece = rows if ids.shape == rows.shape[:1] else rows[start : start + ids.size]
            if piece is not rows:
                # `data` gives each piece its own version, as autograd expects of separate tensors.
                piece = piece.reshape((*ids.shape, *rows.shape[1:])).data
            deliver(piece)
            start += ids.size
        cost.add_fetch(attachment.name, call.seconds, rows.numel() * rows.element_size())

    def _submit(self, storage: Any, call: _Call) -> None:
        if not self._depth:
            call.run()
            return
        lane = self._lanes.get(storage.turn)
        if lane is None:
            lane = self._lanes[storage.turn] = SimpleQueue()
            for _ in range(self._depth if storage.thread_safe else 1):
                self.threads.append(threads.start("fetch", partial(_serve, lane), self.cancel))
        lane.put(call)
        if self._cancelled:  # `cancel` may have missed this lane, or ended it already
            call.outcome.put(GraphfeedError("the pass was cancelled"))
            lane.put(None)


def _serve(lane: "SimpleQueue[_Call | None]") -> None:
    while call := lane.get():
        call.run()
        del call  # or its rows would stay in memory until the next call
    lane.put(None)  # for the lane's other threads


def _bad_id(attachment: Attachment, ids: Array, rows: int | None, number: int) -> IdError:
    bad = first_outside(ids, rows) or 0
    asks = f"batch {number} asks for {'row' if attachment.kind == 'data' else attachment.kind}"
    if bad < 0 or rows is None:
        return IdError(f"{asks} {bad:,} of {attachment}, but ids cannot be negative")
    return IdError(
        f"{attachment} has {rows:,} rows, but {asks} {bad:,}. "
        "Were the samples drawn from another graph?"
    )
