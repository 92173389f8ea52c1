import re
import threading
import time

import pytest
from support import ROOT

from graphfeed._runtime.executor import CancelledError, Executor, OverdueError, shut_down


def test_nothing_else_starts_a_thread():
    starts = re.compile(r"\bThread\(|ThreadPoolExecutor\(|\bTimer\(|start_new_thread")
    found = [p.name for p in (ROOT / "src").rglob("*.py") if starts.search(p.read_text())]
    assert found == ["executor.py"]


@pytest.mark.parametrize("threads", [0, 1, 3])
def test_each_call_has_its_own_result_or_error(threads):
    executor = Executor("test", threads)
    calls = [executor.submit(divmod, 6, number) for number in (2, 0, 4)]
    assert (calls[2].result(), calls[0].result()) == ((1, 2), (3, 0))
    with pytest.raises(ZeroDivisionError):
        calls[1].result()
    shut_down([executor], 30)
    assert [thread.is_alive() for thread in executor.threads] == [False] * threads


def test_cancelling_drops_the_waiting_calls_and_lets_the_running_one_end():
    started, stop, ran = threading.Event(), threading.Event(), []
    executor = Executor("test", 1, on_cancel=stop.set)
    running = executor.submit(lambda: started.set() or stop.wait(30))
    waiting = executor.submit(ran.append, 1)
    started.wait(30)
    with pytest.raises(OverdueError):
        running.result(time.monotonic() + 0.01)
    executor.cancel()
    for call in (waiting, executor.submit(ran.append, 2)):
        with pytest.raises(CancelledError):
            call.result()
    assert (running.result(), ran) == (True, [])
