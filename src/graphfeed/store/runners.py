"""Where a job's tasks run: on this machine's cores, or on the user's executor."""

import contextlib
import itertools
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from functools import partial
from typing import Any, cast

from graphfeed._runtime.parallel import map_ahead
from graphfeed._util.extras import import_extra
from graphfeed.store.strip import Record
from graphfeed.store.tasks import Receipt, Task

#: A task's place in the store: its epoch, and the index of its first sample.
Place = tuple[int, int]
Tasks = Iterable[tuple[Place, Task]]
Receipts = Generator[tuple[Place, Receipt], None, None]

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


def run_here(tasks: Tasks, ahead: int | None, advance: Callable[[int], None]) -> Receipts:
    """Threads share the samples, not the shards, so that a store of one shard uses them all.

    They work `ahead` by so many records, while a shard is flushed. With None there are no threads.
    """

    def counted(records: Iterable[Record]) -> Iterator[Record]:
        for each in records:
            advance(1)
            yield each

    to_write, to_sample = itertools.tee(tasks)
    calls = (partial(task.record, i) for _, task in to_sample for i in range(len(task.samples)))
    records = (call() for call in calls)
    if ahead is not None:
        records = map_ahead(lambda call: call(), calls, min(ahead, RECORDS_AHEAD))
    with contextlib.closing(records):
        for place, task in to_write:
            yield place, task.write(counted(itertools.islice(records, len(task.samples))))


def run_on(executor: Executor, tasks: Tasks, advance: Callable[[int], None]) -> Receipts:
    """The executor schedules the tasks. Dask's also repeats those of a worker that dies."""
    rest, on_dask = iter(tasks), type(executor).__module__.startswith("distributed.")
    pending: dict[Future[Receipt], Place] = {}
    try:
        while True:
            for place, task in itertools.islice(rest, SUBMITTED - len(pending)):
                sent = import_extra("cloudpickle", "dask", "Dask").dumps(task) if on_dask else task
                pending[executor.submit(write_shard, sent)] = place
            if not pending:
                return
            done, _ = wait(pending, return_when="FIRST_COMPLETED")
            for future in done:
                receipt = future.result()
                advance(receipt.shard.samples)
                yield pending.pop(future), receipt
    except Exception:
        # What is under way is left to finish, so that it is kept and does not race a new job.
        wait([future for future in pending if not future.cancel()])
        raise
    finally:
        for future in pending:
            future.cancel()


def write_shard(sent: Task | bytes) -> Receipt:
    """Dask gets bytes, since a worker that cannot import a user's class would die, and not tell."""
    task: Task = pickle.loads(sent) if isinstance(sent, bytes) else sent
    return task.write(task.record(index) for index in range(len(task.samples)))
