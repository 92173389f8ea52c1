"""Carries out a batch's requests.

Storages in memory are read where the batch is finished. Every other one, and each that a plan
serves, has a lane: threads that take its calls in batch order, so that slow ones wait side by side.

A fetch has a part on the host and then one on the device. If the device does not allow threads, the
second part waits for the consumer's thread, and so do the batch's move and its transform.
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
from graphfeed.features.foreign import ForeignStorage
from graphfeed.graph.ids import first_outside
from graphfeed.loader.attachments import Attachment, Attachments
from graphfeed.loader.device import HOST, Token, Transfer, allows_threads, home_of
from graphfeed.loader.join import Join, Request
from graphfeed.loader.stats import Cost

if TYPE_CHECKING:
    from graphfeed.loader.resident import Residents
    from graphfeed.planning.serving import Serving

#: It gives a fetch's rows on the device.
_Arrive = Callable[[], torch.Tensor]
#: That, and the seconds that the fetch has taken so far.
_Timed = tuple[_Arrive, float]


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
    #: The consumer calls it, on its own thread, for the batch. It adds to `cost`.
    take: Callable[[], Sample]
    cost: Cost


class Fetcher:
    """Serves one pass. `begin` and `finish` are each called in batch order, from one thread."""

    def __init__(
        self,
        attachments: Attachments,
        transfer: Transfer,
        depth: int,
        convert: bool,
        serving: "Serving[Attachment] | None",
        residents: "Residents | None",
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
        self._residents = residents
        self._transfer = transfer
        homes = (home_of(item.storage) for item in attachments.items)
        self._on_threads = all(map(allows_threads, (transfer.device, *homes)))
        self._depth = depth
        self._convert = convert
        self._transform = transform
        self._lanes: dict[object, Executor] = {}
        self._cancelled = False

    def begin(self, sample: object, number: int, cost: Cost) -> Pending:
        if not self._depth:  # nothing is read ahead, so the last step's writes must be seen
            self._transfer.catch_up()
        self._transfer.adopt(sample)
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
        fetched = []
        with self._transfer.context():
            for fetch in fetches:
                self.waiting_for = fetch.requests[0].attachment
                fetched.append((fetch.requests, fetch.result()))
        self.waiting_for = None
        if self._serving:
            cost.source_bytes, cost.pack_bytes = self._serving.finish(join.number)
        complete = partial(self._complete, join, fetched, cost)
        if self._on_threads:
            return Ready(partial(self._hand_over, *complete()), cost)
        return Ready(lambda: self._hand_over(*complete()), cost)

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
        with self._transfer.context():
            return self._fetch(attachment, ids, number)

    def _fetch(self, attachment: Attachment, ids: Array, number: int) -> _Timed:
        start = time.perf_counter()
        with naming(attachment, ids, number):
            arrive = self._read(attachment, ids, number)
        if not self._on_threads:
            return arrive, time.perf_counter() - start
        rows = arrive()
        return lambda: rows, time.perf_counter() - start

    def _read(self, attachment: Attachment, ids: Array, number: int) -> _Arrive:
        """The part on the host."""
        storage, transfer = attachment.storage, self._transfer
        device, pin = transfer.device, transfer.pin
        if home_of(storage) != HOST:
            return naming(attachment, ids, number)(partial(storage.fetch, ids, device, pin))
        resident = self._residents.of(attachment) if self._residents else None
        lookout = resident.look_up(ids) if resident and resident.is_current() else None
        wanted = ids if lookout is None else lookout.missing
        if self._serving and attachment in self._planned:
            rows = self._serving.fetch(attachment, number, wanted, HOST, pin)
        elif lookout is None and (device.type == "cpu" or isinstance(storage, ForeignStorage)):
            # On the host, a storage decodes as it gathers. A user's may have its own way across.
            rows = storage.fetch(ids, device if self._on_threads else HOST, pin)
            return partial(transfer.move, rows)
        else:
            rows = storage.undecoded().fetch(wanted, HOST, pin)
        if resident is None or lookout is None:
            return lambda: storage.decode(transfer.move(rows), pin)
        return lambda: storage.decode(resident.assemble(lookout, rows, transfer), pin)

    def _complete(
        self, join: Join, fetched: list[tuple[list[Request], _Timed]], cost: Cost
    ) -> tuple[Sample, Token]:
        """The part on the device."""
        transfer = self._transfer
        with transfer.context():
            for requests, timed in fetched:
                _deliver(requests, timed, cost)
            start = time.perf_counter()
            batch, token = transfer.send(join.batch())
            cost.transfer_seconds = time.perf_counter() - start
            if self._transform is not None:
                start = time.perf_counter()
                if (batch := self._transform(batch)) is None:
                    raise SampleError("the loader's transform must return the batch, not None")
                # The consumer must wait for the transform's work on the device too.
                batch, token = transfer.send(batch)
                cost.transform_seconds = time.perf_counter() - start
        cost.transfer_bytes = transfer.take_crossed()
        return batch, token

    def _hand_over(self, batch: Sample, token: Token) -> Sample:
        self._transfer.receive(batch, token)
        return batch


def _deliver(requests: list[Request], timed: _Timed, cost: Cost) -> None:
    began, (arrive, seconds) = time.perf_counter(), timed
    rows, start = arrive(), 0
    seconds += time.perf_counter() - began
    for _, ids, deliver in requests:
        piece = rows if ids.shape == rows.shape[:1] else rows[start : start + ids.size]
        if piece is not rows:
            # `data` gives each piece its own version, as autograd expects of separate tensors.
            piece = piece.reshape((*ids.shape, *rows.shape[1:])).data
        deliver(piece)
        start += ids.size
    cost.add_fetch(requests[0].attachment.name, seconds, rows.numel() * rows.element_size())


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
