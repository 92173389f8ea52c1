"""How much more memory this process can take. In a container, the system reports the host's."""

import contextlib
from pathlib import Path

from graphfeed._runtime.control_groups import control_groups

PROC = Path("/proc/self")
_LIMIT_FILES = {"cgroup": "memory.limit_in_bytes", "cgroup2": "memory.max"}


def available_memory() -> int:
    import psutil

    own = psutil.Process().memory_info()
    used = own.rss - getattr(own, "shared", 0)  # mapped files give way when memory is short
    room = [psutil.virtual_memory().available]
    with contextlib.suppress(OSError, ValueError):  # only Linux has these files
        for group, kind in control_groups(PROC, "memory"):
            with contextlib.suppress(OSError, ValueError):  # no file, or a limit of "max"
                room.append(int((group / _LIMIT_FILES[kind]).read_text()) - used)
    return max(0, int(min(room)))
