"""A hash of users' code and values, by which a stopped job knows that it is still the same.

Pickle will not do: it gives functions and classes by name alone, and equal values in many ways.
"""

import copyreg
import dis
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator
from functools import _lru_cache_wrapper, cache, cached_property
from itertools import islice, takewhile
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np
import torch
import xxhash
from numba.core.dispatcher import Dispatcher

from graphfeed._util.dtypes import tensor_bytes
from graphfeed.features.file_versions import FileVersion

_LARGEST_MAP = 1 << 30  # bytes; reading more from a disk would hold up the start of every job
_MOST_OBJECTS = 1 << 18  # likewise
_MOST_FILES = 300
# A global that the code adds to is a log, and one of these modules' is a lock, a queue or a file.
_LOGGING = ("add", "append", "extend")
_HANDLES = ("_io", "_queue", "_thread", "multiprocessing", "queue", "threading")
_ARRAYS = (np.ndarray, np.memmap)
#: The folders of installed code: by path, and by name for packages that another environment lends.
_INSTALLED = {Path(sysconfig.get_path("stdlib")), Path(__file__).parent.parent}
_PACKAGES = ("site-packages", "dist-packages")


def identify(*values: object, code: bool = True) -> str | None:
    """It is the same, in any process, only for the same code and data. None if it cannot tell.

    Without `code`, functions, classes and modules count by their names alone.
    """
    try:
        return _Hasher(code).hash(values).hex()
    except Exception:  # users' objects refuse to be taken apart in any way they like
        return None


class _Hasher:
    def __init__(self, code: bool) -> None:
        self._code = code
        #: By id, each object, held so that no other takes the id, and its hash.
        self._known: dict[int, tuple[object, bytes]] = {}

    def hash(self, value: object) -> bytes:
        if type(value) in (type(None), bool, int, float, complex, str, bytes):
            return xxhash.xxh3_128_digest(ascii(value).encode())
        if len(self._known) > _MOST_OBJECTS:
            raise ValueError("there are too many objects to read")
        if id(value) not in self._known:
            self._known[id(value)] = value, bytes(16)  # for a reference back to it
            hashes = b"".join(map(self.hash, self._parts(value)))
            self._known[id(value)] = value, xxhash.xxh3_128_digest(hashes)
        return self._known[id(value)][1]

    def _parts(self, value: object) -> Iterable[object]:
        match value:
            case list() | tuple() if type(value) in (list, tuple):
                return type(value).__name__, *value
            case dict() if type(value) is dict:
                return "dict", *value.items()
            case set() | frozenset():
                return type(value), *sorted(map(self.hash, value))
            case torch.Tensor():
                return str(value.dtype), *value.shape, tensor_bytes(value)
            case FileVersion() if not self._code:  # a name for people must outlast a file's copying
                return ()
            case np.memmap() if value.nbytes > _LARGEST_MAP:
                raise ValueError("the array is too large to read")
            case np.ndarray() if type(value) in _ARRAYS and not value.dtype.hasobject:
                data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
                return repr(value.dtype), *value.shape, xxhash.xxh3_128_digest(data)
            case FunctionType() | type() | ModuleType() if not self._code:
                return [value.__name__]
            case CodeType():
                layout = value.co_argcount, value.co_varnames, value.co_freevars
                return value.co_code, value.co_consts, value.co_names, layout
            case FunctionType():
                closure = [cell.cell_contents for cell in value.__closure__ or ()]
                around = _release(value.__code__.co_filename) or list(_globals(value))
                defaults = value.__defaults__, value.__kwdefaults__
                return value.__code__, *defaults, closure, around, vars(value)
            case type():
                release = _release_of(sys.modules.get(value.__module__))
                return value.__qualname__, value.__bases__, release or _members(value)
            case ModuleType():
                return value.__name__, _release_of(value) or _members(value)
            case property():
                return value.fget, value.fset
            case cached_property():
                return [value.func]
            # These add nothing to their function. Another wrapper may, and is taken apart below.
            case staticmethod() | classmethod() | _lru_cache_wrapper() | Dispatcher():
                return type(value), value.__wrapped__  # type: ignore[union-attr]
        reduce = copyreg.dispatch_table.get(type(value))
        pieces = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(pieces, str):
            return getattr(value, "__module__", None), pieces
        return [list(piece) if isinstance(piece, Iterator) else piece for piece in pieces]


def _globals(function: FunctionType) -> Iterator[object]:
    """What it imports, and the globals that it reads, also through the user's other modules."""
    steps, space = list(_instructions(function.__code__)), function.__globals__
    for at, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            yield __import__(step.argval, space, None, steps[at - 1].argval, steps[at - 2].argval)
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            loads = takewhile(lambda s: s.opname in ("LOAD_ATTR", "LOAD_METHOD"), steps[at + 1 :])
            value, path = space.get(step.argval), [load.argval for load in loads]
            while path and isinstance(value, ModuleType) and not _release_of(value):
                value = getattr(value, path.pop(0))
            logs = isinstance(value, list | set | deque) and path and path[0] in _LOGGING
            if not logs and type(value).__module__.partition(".")[0] not in _HANDLES:
                yield value


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        yield from _instructions(inner) if isinstance(inner, CodeType) else ()


def _members(owner: type | ModuleType) -> dict[str, object]:
    """Without Python's own records, which differ between two processes."""
    return {
        name: member
        for name, member in sorted(vars(owner).items())
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }


def _release_of(module: ModuleType | None) -> str | None:
    top = getattr(module, "__name__", "").partition(".")[0]
    path = getattr(module, "__file__", None)
    release = _release(path) if path else top in sys.stdlib_module_names and sys.version
    return f"{release} {getattr(sys.modules.get(top), '__version__', '')}" if release else None


@cache
def _release(path: str) -> str | None:
    """Installed code is told by its files, since following a library's calls would never end."""
    if path.startswith("<frozen"):
        return sys.version
    places = [Path(path), *Path(path).parents]
    package = next((each for each in places if each.parent.name in _PACKAGES), None)
    if package is None and _INSTALLED.isdisjoint(places):
        return None
    files = list(islice(package.rglob("*.py"), _MOST_FILES)) if package else []
    # A small package may be the user's own, which changes without a new version.
    files = [places[0], *(sorted(files) if len(files) < _MOST_FILES else ())]
    return xxhash.xxh3_128_hexdigest(b"".join(file.read_bytes() for file in files))
