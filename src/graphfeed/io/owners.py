"""File names that tell which process made them, so that what a dead one has left can be removed."""

import os
import re
import socket
import uuid
from pathlib import Path

import xxhash

OWNER = r"(\w+)-([0-9]{1,9})-\w+"


def new_owner() -> str:
    """The end of a unique name."""
    return f"{_machine()}-{os.getpid()}-{uuid.uuid4().hex}"


def is_running(name: str) -> bool | None:
    """Whether the process that ends the name is alive. None unless it was on this machine."""
    found = re.search(f"-{OWNER}$", name)
    if found is None or found[1] != _machine():
        return None
    try:
        os.kill(pid := int(found[2]), 0)  # signal 0 only asks whether the process exists
        return not Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
    except OSError as error:
        return not isinstance(error, ProcessLookupError)


def _machine() -> str:
    """It is the same for two processes only if they can see each other's process ids."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        place = socket.gethostname() + boot + os.readlink("/proc/self/ns/pid")
    except OSError:
        return uuid.uuid4().hex
    return xxhash.xxh3_64_hexdigest(place.encode())
