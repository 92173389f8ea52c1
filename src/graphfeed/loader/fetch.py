"""Carries out a batch's requests.

Storages in memory are read where the batch is finished. Every other one, and each that a plan
serves, has a lane: threads that take its calls in batch order, so that slow ones wait side by side.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from graphfeed._runtime.executor import CancelledError, Executor
from graphfeed._util.aliases import Array, Sample
from graphfeed.errors import IdError, MissingRowError, SampleError
from graphfeed.graph.ids import first_outside
from graphfeed.loader.attachments import Attachment, Attachments
from graphfeed.loader.device import Transfer
from graphfeed.loader.join import Join, Request
from graphfeed.loader.stats import Cost

if TYPE_CHECKING:
    from graphfeed.planning.serving import Serving

#: Rows, and the seconds that they took.
_Timed = tuple[torch.Tensor, float]


class _Fetch(NamedTuple):
    """One call to a storage. In a lane, it serves all that a batch needs of one feature."""

    requests: list[Request]
    #: It makes the call or waits for it.
    result: Callable[[], _Timed]


class Pending(NamedTuple):
    join: Join
    fetches: list[_Fetch]
    cost: Cost


class Ready(NamedTuple):
    batch: object
    cost: Cost
    #: What the consumer must wait for before it may use the batch on its device.
    token: object


class Fetcher:
    """Serves one pass. `begin` and `finish` are each called in batch order, from one thread."""

    def __init__(
        self,
        attachments: Attachments,
        transfer: Transfer,
        depth: int,
        convert: bool,
        serving: "Serving[Attachment] | None",
        transform: Callable[[Sample], Sample] | None,
    ) -> None:
        #: In order, the attachments that no batch has asked for so far.
        self.unused = dict.fromkeys(attachments.items)
        #: The feature that the oldest unfinished batch is waiting for.
        self.waiting_for: Attachment | None = None
        self.executors = list(serving.executors) if serving else []
        self._serving = serving
        self._planned = serving.features if serving else {}
        self._attachments = attachments
        self.transfer = transfer
        self._depth = depth
        self._convert = convert
        self._transform = transform
        self._lanes: dict[object, Executor] = {}
        self._cancelled = False

    def begin(self, sample: object, number: int, cost: Cost) -> Pending:
        join = Join(sample, number, self._attachments, self._convert)
        in_lanes: dict[Attachment, list[Request]] = {}
        fetches = []
        for request in join.requests:
            self.unused.pop(attachment := request.attachment, None)
            if attachment.storage.in_memory and attachment not in self._planned:
                gather = partial(self._fetch, attachment, request.ids.reshape(-1), number)
                fetches.append(_Fetch([request], gather))
            else:
                in_lanes.setdefault(attachment, []).append(request)
        for attachment, requests in in_lanes.items():
            ids = np.concatenate([request.ids.reshape(-1) for request in requests])
            call = self._lane(attachment).submit(self._fetch_in_lane, attachment, ids, number)
            fetches.append(_Fetch(requests, call.result))
        return Pending(join, fetches, cost)

    def finish(self, pending: Pending) -> Ready:
        join, fetches, cost = pending
        with self.transfer.context():
            for fetch in fetches:
                self._collect(fetch, cost)
            self.waiting_for = None
            if self._serving:
                cost.source_bytes, cost.pack_bytes = self._serving.finish(join.number)
            start = time.perf_counter()
            batch, token = self.transfer.send(join.batch())
            cost.transfer_seconds = time.perf_counter() - start
            if self._transform is not None:
                start = time.perf_counter()
                if (batch := self._transform(batch)) is None:
                    raise SampleError("the loader's transform must return the batch, not None")
                # The consumer must wait for the transform's work on the device too.
                batch, token = self.transfer.send(batch)
                cost.transform_seconds = time.perf_counter() - start
        return Ready(batch, cost, token)

    def cancel(self) -> None:
        self._cancelled = True
        if self._serving:
            self._serving.cancel()
        for lane in list(self._lanes.values()):
            lane.cancel()

    def _lane(self, attachment: Attachment) -> Executor:
        storage, planned = attachment.storage, attachment in self._planned
        key = attachment if planned else storage.lock or storage
        if key not in self._lanes:
            threads = self._depth if planned or storage.thread_safe else min(1, self._depth)
            self._lanes[key] = Executor("fetch", threads)
            self.executors.append(self._lanes[key])
        if self._cancelled:  # `cancel` may have missed this lane
            self._lanes[key].cancel()
        return self._lanes[key]

    def _fetch_in_lane(self, attachment: Attachment, ids: Array, number: int) -> _Timed:
        if self._cancelled:
            raise CancelledError("the pass was cancelled")
        with self.transfer.context():
            return self._fetch(attachment, ids, number)

    def _fetch(self, attachment: Attachment, ids: Array, number: int) -> _Timed:
        start, device, pin = time.perf_counter(), self.transfer.device, self.transfer.pin
        with naming(attachment, ids, number):
            if self._serving and attachment in self._planned:
                rows = self._serving.fetch(attachment, number, ids, device, pin)
                rows = attachment.storage.decode(rows, pin)
            else:
                rows = attachment.storage.fetch(ids, device, pin)
            return self.transfer.move(rows), time.perf_counter() - start

    def _collect(self, fetch: _Fetch, cost: Cost) -> None:
        attachment = self.waiting_for = fetch.requests[0].attachment
        rows, seconds = fetch.result()
        start = 0
        for _, ids, deliver in fetch.requests:
            piece = rows if ids.shape == rows.shape[:1] else rows[start : start + ids.size]
            if piece is not rows:
                # `data` gives each piece its own version, as autograd expects of separate tensors.
                piece = piece.reshape((*ids.shape, *rows.shape[1:])).data
            deliver(piece)
            start += ids.size
        cost.add_fetch(attachment.name, seconds, rows.numel() * rows.element_size())


@contextlib.contextmanager
def naming(attachment: Attachment, ids: Array, number: int) -> Iterator[None]:
    """Say which feature and batch a storage's error concerns."""
    try:
        yield
    except MissingRowError as error:
        error.args = (f"{attachment}, batch {number}: {error}",)
        raise
    except Exception as error:
        if isinstance(error, IdError):
            rows = attachment.storage.num_rows()
            if (bad := first_outside(ids, rows)) is not None:
                raise _bad_id(attachment, bad, rows, number) from None
        with contextlib.suppress(AttributeError):  # notes came with Python 3.11
            error.add_note(f"while fetching {attachment} for batch {number}")
        raise


def _bad_id(attachment: Attachment, bad: int, rows: int | None, number: int) -> IdError:
    asks = f"batch {number} asks for {'row' if attachment.kind == 'data' else attachment.kind}"
    if bad < 0 or rows is None:
        return IdError(f"{asks} {bad:,} of {attachment}, but ids cannot be negative")
    return IdError(
        f"{attachment} has {rows:,} rows, but {asks} {bad:,}. "
        "Were the samples drawn from another graph?"
    )
