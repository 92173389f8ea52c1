"""Where a job's tasks run: on this machine's cores, or on the user's executor."""

import contextlib
import itertools
import pickle
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, cast

from graphfeed._runtime.executor import SIGNAL_WAIT
from graphfeed._runtime.parallel import map_ahead
from graphfeed._runtime.progress_bar import Advance
from graphfeed._util.extras import import_extra
from graphfeed.store.stopping import Brake, StoppedError
from graphfeed.store.tasks import Job, Receipt, Task

SUBMITTED = 2048  # tasks hold their seeds, so only this many exist at a time
RECORDS_AHEAD = 64


def as_executor(executor: Any) -> Executor:
    if callable(getattr(executor, "get_executor", None)):  # a Dask client
        executor = executor.get_executor(pure=False)
    if isinstance(executor, type) or not callable(getattr(executor, "submit", None)):
        raise TypeError(
            "executor must be an instance of concurrent.futures.Executor or a Dask Client, "
            f"but is {executor!r}"
        )
    return cast(Executor, executor)


def run_here(job: Job, advance: Advance) -> list[Receipt]:
    """Threads share the samples, not the shards, so that a store of one shard uses them all."""
    to_write, to_sample = itertools.tee(job.tasks(True, advance))
    calls = (partial(task.record, i) for task in to_sample for i in range(len(task.samples)))
    records = (call() for call in calls)
    if not job.in_turn:  # the threads work ahead while a shard is flushed
        records = map_ahead(lambda call: call(), calls, min(job.size, RECORDS_AHEAD))
    with contextlib.closing(records):
        return [task.write(records, advance) for task in to_write]


def run_on(executor: Executor, job: Job, advance: Advance) -> list[Receipt]:
    """The executor schedules the tasks. Dask's also repeats those of a worker that dies."""
    tasks: Iterator[Task | bytes] = job.tasks(isinstance(executor, ThreadPoolExecutor), advance)
    if type(executor).__module__.startswith("distributed."):
        tasks = map(import_extra("cloudpickle", "graphfeed[dask]", "Dask").dumps, tasks)
    pending: list[Future[Receipt | None]] = []
    receipts: list[Receipt] = []
    brake = Brake.new()
    try:
        while True:
            for task in itertools.islice(tasks, SUBMITTED - len(pending)):
                pending.append(executor.submit(partial(write_shard, brake.name), task))
            if not pending:
                return receipts
            for future in wait(pending, SIGNAL_WAIT, "FIRST_COMPLETED").done:
                pending.remove(future)
                receipts.append(cast(Receipt, future.result()))
                advance(receipts[-1].shard.samples)
    except BaseException as error:
        brake.stop(job.folder, executor, pending, error)
        raise


def write_shard(brake: str, sent: Task | bytes) -> Receipt | None:
    """Dask gets bytes, since a worker that cannot import a user's class would die, and not tell.

    A task that is stopped returns None, because Dask would log an error for each that raised.
    """
    task: Task = pickle.loads(sent) if isinstance(sent, bytes) else sent
    try:
        return task.write(Brake(brake).records(task), lambda steps: None)
    except StoppedError:
        return None
