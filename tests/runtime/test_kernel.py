import pytest
from support import run_script

SCRIPT = """
import sys, numpy as np
from graphfeed._runtime.kernel import kernel

@kernel
def add(values):
    return values[0] + values[1]

print(add(np.array([-1, 3], sys.argv[1])), sum(add.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_processes_that_compile_at_once_never_run_each_others_code(tmp_path):
    script, cache = tmp_path / "adding.py", tmp_path / "cache"
    script.write_text(SCRIPT)

    def add(dtype):
        source = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import adding"
        return run_script(tmp_path, source, dtype, NUMBA_CACHE_DIR=str(cache)).split()

    assert add("int64") == ["2", "0"]
    (index,) = cache.rglob("*adding.add*.nbi")
    first = index.read_bytes()
    index.unlink()  # the second looked before the first had written its index,
    assert add("float64") == ["2.0", "0"]
    index.write_bytes(first)  # and the first wrote it last
    assert add("int64") == ["2", "1"]
