"""How many cores this process can keep busy.

In a container, the system reports all the host's cores. Threads beyond the container's quota use it
up early in each period, and then the whole process stands still. Dask and joblib read a quota too,
but not that of an enclosing group, which is where Slurm, systemd and Kubernetes may set it.
"""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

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
        for group, names in _groups(proc):
            with contextlib.suppress(OSError, ValueError):  # no files, or a quota of "max"
                quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
                if quota > 0 and period > 0:
                    quotas.append(quota / period)
    return min(quotas)


def _groups(proc: Path) -> Iterator[tuple[Path, list[str]]]:
    """The folder of each such group that is mounted here, and the names of its quota's files."""
    own = {}
    for line in _lines(proc / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines(proc / "mountinfo"):
        where, _, what = line.partition(" - ")
        if group := own.get(kind := what.split(" ")[0]):
            root, point = map(_unescaped, where.split(" ")[3:5])
            # A container may see only its own part of the tree, whose top is then the mount point.
            inside = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            for each in (inside, *inside.parents):
                yield Path(point, each), _QUOTA_FILES[kind]


def _lines(path: Path) -> list[str]:
    return [os.fsdecode(line) for line in path.read_bytes().splitlines()]


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)
