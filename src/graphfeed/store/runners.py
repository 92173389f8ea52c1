"""Where a job's tasks run: on this machine's cores, or on the user's executor."""

import contextlib
import itertools
import pickle
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar, cast

from graphfeed._runtime.executor import SIGNAL_WAIT
from graphfeed._runtime.parallel import map_ahead
from graphfeed._runtime.progress_bar import Advance
from graphfeed._util.extras import import_extra
from graphfeed.store.stopping import Brake, StoppedError
from graphfeed.store.tasks import Job, Receipt, Task

SUBMITTED = 2048  # tasks hold their seeds, so only this many exist at a time
RECORDS_AHEAD = 64

_Item = TypeVar("_Item")
_T = TypeVar("_T")


def as_executor(executor: Any) -> Executor:
    if callable(getattr(executor, "get_executor", None)):  # a Dask client
        executor = executor.get_executor(pure=False)
    if isinstance(executor, type) or not callable(getattr(executor, "submit", None)):
        raise TypeError(
            "executor must be an instance of concurrent.futures.Executor or a Dask Client, "
            f"but is {executor!r}"
        )
    return cast(Executor, executor)


def is_on_this_machine(executor: Executor) -> bool:
    """Whether its tasks are known to share this machine's memory."""
    return isinstance(executor, ThreadPoolExecutor | ProcessPoolExecutor)


def in_order(
    executor: Executor, function: Callable[[_Item], _T], items: Iterable[_Item], window: int
) -> Generator[_T, None, None]:
    """`map(function, items)` as the executor's tasks, with at most `window` under way.

    A result is given as soon as it is there. Closing cancels the rest, but a cluster's tasks may go
    on, so they must be harmless by then.
    """
    pending = deque[Future[_T]]()

    def first() -> _T:
        while not pending[0].done():
            wait([pending[0]], SIGNAL_WAIT)
        return pending.popleft().result()

    try:
        for item in items:
            pending.append(executor.submit(partial(function, item)))  # Dask searches arguments
            while pending and (len(pending) >= window or pending[0].done()):
                yield first()
        while pending:
            yield first()
    finally:
        running = [future for future in pending if not future.cancel()]
        while is_on_this_machine(executor) and not all(future.done() for future in running):
            wait(running, SIGNAL_WAIT)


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
                with _holding_ctrl_c():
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


@contextlib.contextmanager
def _holding_ctrl_c() -> Iterator[None]:
    """Inside `submit`, it would lose the future of a task that has started, and is awaited."""
    earlier, caught = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(earlier):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
        if caught:
            earlier(*caught[0])


def write_shard(brake: str, sent: Task | bytes) -> Receipt | None:
    """Dask gets bytes, since a worker that cannot import a user's class would die, and not tell.

    A task that is stopped returns None, because Dask would log an error for each that raised.
    """
    task: Task = pickle.loads(sent) if isinstance(sent, bytes) else sent
    try:
        return task.write(Brake(brake).records(task), lambda steps: None)
    except StoppedError:
        return None
