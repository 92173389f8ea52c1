"""Once `write_samples` has raised, none of its tasks writes to the folder."""

import logging
import signal
import threading
from concurrent.futures import CancelledError, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from types import SimpleNamespace

import pytest
from held import Held
from support import eventually

import graphfeed as gf
from graphfeed.store import stopping


@pytest.fixture(
    params=[
        "threads",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("spawn", "dask", "wrapped dask")),
    ]
)
def executor(request):
    """Each runs two tasks at a time."""
    if request.param == "threads":
        with ThreadPoolExecutor(2) as pool:
            yield pool
    elif request.param == "spawn":
        with ProcessPoolExecutor(2, get_context("spawn")) as pool:
            yield pool
    else:
        client = request.getfixturevalue("client")
        wrapped = SimpleNamespace(submit=client.get_executor(pure=False).submit)
        yield client if request.param == "dask" else wrapped


def write(folder, executor, samples, size=1, **options):
    gf.write_samples(
        folder / "store", samples, executor=executor, samples_per_shard=size, **options
    )


def marks(folder, name):
    return len(list(folder.glob(f"{name}-*")))


def left_in(folder):
    """The shards and the drafts."""
    return len(list(folder.glob("store/shards/*"))), len(list(folder.glob("store/.*-tmp-*")))


def meanwhile(*steps):
    def run():
        for condition, action in steps:
            eventually(condition, 120)
            action()

    thread = threading.Thread(target=run)
    thread.start()
    return thread


@pytest.fixture
def ctrl_c():
    """A shell's background job starts with the signal ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, earlier)


def test_after_an_error_the_task_under_way_ends_first_and_no_other_starts(tmp_path, executor):
    with pytest.raises(OSError, match="the machine failed"):
        write(tmp_path, executor, Held(tmp_path, 40, fail=True))
    # The worker whose task failed may have taken one more before the job heard of it.
    assert marks(tmp_path, "began") in (2, 3)
    assert marks(tmp_path, "ended") == marks(tmp_path, "began") - 1
    assert left_in(tmp_path) == (marks(tmp_path, "ended"), 0)
    write(tmp_path, executor, list("abc"))
    assert list(gf.SampleStore(tmp_path / "store")) == list("abc")
    assert {path.name for path in (tmp_path / "store").iterdir()} == {"manifest.json", "shards"}


def test_after_ctrl_c_the_tasks_under_way_give_up_and_are_awaited(tmp_path, executor, ctrl_c):
    user = meanwhile((lambda: marks(tmp_path, "began") == 2, ctrl_c))
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, executor, Held(tmp_path, 40))
    assert (marks(tmp_path, "began"), marks(tmp_path, "ended")) == (2, 2)
    assert left_in(tmp_path) == (0, 0)
    user.join()


def test_ctrl_c_during_a_submission_does_not_lose_that_task(tmp_path, ctrl_c):
    class Slow(ThreadPoolExecutor):
        def submit(self, *arguments):
            future = super().submit(*arguments)
            eventually(lambda: marks(tmp_path, "began") == 1)
            ctrl_c()
            return future

    with Slow(1) as pool:
        with pytest.raises(KeyboardInterrupt):
            write(tmp_path, pool, Held(tmp_path, 40))
        assert (marks(tmp_path, "ended"), left_in(tmp_path)) == (1, (0, 0))


def test_a_long_task_gives_up_in_the_middle(tmp_path, monkeypatch, ctrl_c):
    monkeypatch.setattr(stopping, "LOOK_EVERY", 0)
    user = meanwhile((lambda: marks(tmp_path, "began") == 1, ctrl_c))
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        write(tmp_path, pool, Held(tmp_path, 40), size=40)
    assert (marks(tmp_path, "ended"), left_in(tmp_path)) == (1, (0, 0))
    user.join()


def test_ctrl_c_ends_the_wait_and_the_late_task_publishes_nothing(
    tmp_path, executor, monkeypatch, caplog, ctrl_c
):
    monkeypatch.setattr(stopping, "TELL_AFTER", 0)
    monkeypatch.setattr(logging.getLogger("graphfeed"), "handlers", [caplog.handler])
    user = meanwhile((lambda: "Ctrl-C stops waiting" in caplog.text, ctrl_c))
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, executor, Held(tmp_path, 4, fail=True, until="go"))
    user.join()
    assert marks(tmp_path, "ended") == 0
    (tmp_path / "go").touch()
    eventually(lambda: marks(tmp_path, "ended") == marks(tmp_path, "began") - 1)
    eventually(lambda: left_in(tmp_path) == (0, 0))


@pytest.mark.slow
def test_tasks_that_dask_has_cancelled_publish_nothing(tmp_path, client):
    dask = client.get_executor(pure=False)
    user = meanwhile((lambda: marks(tmp_path, "began") == 2, lambda: dask.shutdown(wait=False)))
    with pytest.raises(CancelledError):
        write(tmp_path, dask, Held(tmp_path, 4))
    user.join()
    eventually(lambda: marks(tmp_path, "ended") == 2)
    eventually(lambda: left_in(tmp_path) == (0, 0))


def test_a_task_that_cannot_be_sent_leaves_no_folder(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        pass
    with pytest.raises(RuntimeError, match="after shutdown"):
        write(tmp_path, pool, list("abc"))
    assert not (tmp_path / "store").exists()
