"""Stopping a job's tasks, wherever they run, so that none writes after the job has failed.

Cancelling cannot do that. Dask calls a task cancelled at once, even while a worker is still at it,
and then never reports its end. So the tasks are told through the store's folder, which is all that
every executor's workers are sure to share with the job, and each is awaited.
"""

import contextlib
import logging
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import Any, NamedTuple

from graphfeed._runtime.executor import SIGNAL_WAIT
from graphfeed.errors import GraphfeedError
from graphfeed.io.artifact import JOB
from graphfeed.io.folder import Folder
from graphfeed.store.strip import Record
from graphfeed.store.tasks import Task, records_of

LOOK_EVERY = 1.0  # seconds between two looks of a running task at the folder
TELL_AFTER = 5.0
#: Orders, as the size of the file that gives them. The second includes the first.
_START_NOTHING, _GIVE_UP = 0, 1
#: Their futures know whether a call has started, and so refuse to be cancelled once it has.
_POOLS = (futures.ThreadPoolExecutor, futures.ProcessPoolExecutor)


class StoppedError(Exception):
    """The task's job has failed. It differs from any error that a sampler can raise."""


class Brake(NamedTuple):
    """The name of a file that exists only if the job has failed. The next commit removes it."""

    name: str

    @classmethod
    def new(cls) -> "Brake":
        return cls(f"{JOB}/stop-{uuid.uuid4().hex}")

    def records(self, task: Task) -> Iterator[Record]:
        """The task's records. A StoppedError ends them, at once or later, if it must stop."""
        self._obey(task.folder, _START_NOTHING)
        return self._until_given_up(task)

    def _until_given_up(self, task: Task) -> Iterator[Record]:
        looked, count = time.monotonic(), len(task.samples)
        for index, record in enumerate(records_of(task.calls(), task.memory)):
            # The shard is published as soon as it has its last record.
            if index == count - 1 or time.monotonic() - looked > LOOK_EVERY:
                self._obey(task.folder, _GIVE_UP)
                looked = time.monotonic()
            yield record

    def _obey(self, folder: Folder, order: int) -> None:
        with contextlib.suppress(FileNotFoundError):
            if folder.size(self.name) >= order:
                raise StoppedError

    def stop(
        self,
        folder: Folder,
        executor: futures.Executor,
        pending: Sequence[futures.Future[Any]],
        cause: BaseException,
    ) -> None:
        """Return when all of `pending` have ended. Only another interruption cuts that short."""
        # After an error in a task, what is under way is left to finish, so that it is kept.
        lost_track = isinstance(cause, futures.CancelledError | futures.BrokenExecutor)
        finish = isinstance(cause, Exception) and not lost_track
        if finish and not pending:
            return
        try:
            if isinstance(executor, _POOLS):
                pending = [future for future in pending if not future.cancel()]
            self._give(folder, _START_NOTHING if finish else _GIVE_UP)
            _wait_for(pending, folder)
        except BaseException:
            self._give(folder, _GIVE_UP)
            for future in pending:
                future.cancel()
            raise

    def _give(self, folder: Folder, order: int) -> None:
        with contextlib.suppress(OSError, GraphfeedError):  # the wait is then only longer
            folder.write(self.name, bytes(order))


def _wait_for(pending: Sequence[futures.Future[Any]], folder: Folder) -> None:
    start, told = time.monotonic(), False
    while pending := [future for future in pending if not future.done()]:
        if not told and time.monotonic() - start > TELL_AFTER:
            told = True
            message = "waiting for the tasks that write to %r to end. Ctrl-C stops waiting."
            logging.getLogger("graphfeed").warning(message, folder.name)
        futures.wait(pending, SIGNAL_WAIT)
