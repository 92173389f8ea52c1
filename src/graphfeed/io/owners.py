"""File names that tell which process made them, so that what a dead one has left can be removed."""

import contextlib
import os
import re
import socket
import uuid
from pathlib import Path

import xxhash

OWNER = r"(\w+)-([0-9]{1,9})-\w+"


def new_owner() -> str:
    """The end of a unique name."""
    owner = f"{_machine()}-{os.getpid()}-{uuid.uuid4().hex}"
    with contextlib.suppress(OSError):
        owner += f"_{_state_and_start(os.getpid())[1]}"
    return owner


def is_running(name: str) -> bool | None:
    """Whether the process that ends the name is alive. None unless it was on this machine."""
    found = re.search(f"-{OWNER}$", name)
    if found is None or found[1] != _machine():
        return None
    try:
        os.kill(pid := int(found[2]), 0)  # signal 0 only asks whether the process exists
        state, start = _state_and_start(pid)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return state != "Z" and found[0].partition("_")[2] in ("", start)


def _state_and_start(pid: int) -> tuple[str, str]:
    """The time of its start tells it from an earlier process of its id, as in a container."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].decode().split()
    return fields[0], fields[19]


def _machine() -> str:
    """It is the same for two processes only if they can see each other's process ids."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        place = socket.gethostname() + boot + os.readlink("/proc/self/ns/pid")
    except OSError:
        return uuid.uuid4().hex
    return xxhash.xxh3_64_hexdigest(place.encode())
