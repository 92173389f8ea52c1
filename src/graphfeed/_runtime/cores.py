"""How many cores this process can keep busy.

In a container, the system reports all the host's cores. Threads beyond the container's quota use it
up early in each period, and then the whole process stands still. Dask and joblib read a quota too,
but not that of an enclosing group, which is where Slurm, systemd and Kubernetes may set it.
"""

import contextlib
import math
import os
from functools import cache
from pathlib import Path

from graphfeed._runtime.control_groups import control_groups

PROC = Path("/proc/self")
#: The files that hold a group's quota and its period, by the type of the file system.
_QUOTA_FILES = {"cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"], "cgroup2": ["cpu.max"]}


def visible_cores() -> int:
    """Those that the process may run on, which is what most libraries count."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_cores() -> int:
    """No more than the quota pays for. A fraction counts as a core, or it would go unused."""
    return math.ceil(min(visible_cores(), _quota(PROC)))


@cache
def _quota(proc: Path) -> float:
    """The tightest quota, in cores, of the process's control groups and those that enclose them."""
    quotas = [math.inf]
    with contextlib.suppress(OSError, ValueError):  # only Linux has these files
        for group, kind in control_groups(proc, "cpu"):
            names = _QUOTA_FILES[kind]
            with contextlib.suppress(OSError, ValueError):  # no files, or a quota of "max"
                quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
                if quota > 0 and period > 0:
                    quotas.append(quota / period)
    return min(quotas)
