"""Linux's control groups of a process, and those that enclose them, where limits are set."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def control_groups(proc: Path, controller: str) -> Iterator[tuple[Path, str]]:
    """The folder of each that is mounted here, and the type of its file system."""
    own = {}
    for line in _lines(proc / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines(proc / "mountinfo"):
        where, _, what = line.partition(" - ")
        if group := own.get(kind := what.split(" ")[0]):
            root, point = map(_unescaped, where.split(" ")[3:5])
            # A container may see only its own part of the tree, whose top is then the mount point.
            inside = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            for each in (inside, *inside.parents):
                yield Path(point, each), kind


def _lines(path: Path) -> list[str]:
    return [os.fsdecode(line) for line in path.read_bytes().splitlines()]


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)
