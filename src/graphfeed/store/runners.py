"""Where a job's tasks run: on this machine's cores, or on the user's executor."""

import concurrent.futures
import contextlib
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from graphfeed._runtime.parallel import map_ahead
from graphfeed.store.tasks import Receipt, Task

#: Tasks and receipts each come with the task's place in the store.
Tasks = Iterable[tuple[Any, Task]]
Receipts = Generator[tuple[Any, Receipt], None, None]

SUBMITTED = 2048  # tasks hold their seeds, so only this many exist at a time
RECORDS_AHEAD = 64


def as_executor(executor: Any) -> Any:
    if callable(getattr(executor, "get_executor", None)):  # a Dask client
        return executor.get_executor(pure=False)
    if isinstance(executor, type) or not callable(getattr(executor, "submit", None)):
        raise TypeError(
            "executor must be an instance of concurrent.futures.Executor or a Dask Client, "
            f"but is {executor!r}"
        )
    return executor


def run_here(tasks: Tasks, per_shard: int, advance: Callable[[int], None]) -> Receipts:
    """Threads share the samples, not the shards, so that a store of one shard uses them all."""

    def record(place: tuple[Task, int]) -> Any:
        task, index = place
        return task.recorder(task.samples[index])

    def counted(records: Iterable[Any]) -> Iterator[Any]:
        for each in records:
            advance(1)
            yield each

    to_write, to_sample = itertools.tee(tasks)
    places = ((task, index) for _, task in to_sample for index in range(len(task.samples)))
    # With a shard's records in hand, the threads go on while the shard before is flushed.
    with contextlib.closing(map_ahead(record, places, min(per_shard, RECORDS_AHEAD))) as records:
        for place, task in to_write:
            yield place, task.write(counted(itertools.islice(records, len(task.samples))))


def run_on(executor: Any, tasks: Tasks, advance: Callable[[int], None]) -> Receipts:
    """The executor schedules the tasks. Dask's also repeats those of a worker that dies."""
    rest = iter(tasks)
    pending: dict[concurrent.futures.Future[Receipt], Any] = {}
    try:
        while True:
            for place, task in itertools.islice(rest, SUBMITTED - len(pending)):
                pending[executor.submit(write_shard, task)] = place
            if not pending:
                return
            done, _ = concurrent.futures.wait(pending, return_when="FIRST_COMPLETED")
            for future in done:
                receipt = future.result()
                advance(receipt.shard.samples)
                yield pending.pop(future), receipt
    except Exception:
        # What is under way is left to finish, so that it is kept and does not race a new job.
        concurrent.futures.wait([future for future in pending if not future.cancel()])
        raise
    finally:
        for future in pending:
            future.cancel()


def write_shard(task: Task) -> Receipt:
    """Dask names a task after its function."""
    return task.run()
