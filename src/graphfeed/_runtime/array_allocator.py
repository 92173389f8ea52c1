"""An allocator for NumPy that puts arrays in mapped, nameless files once memory is used up.

NumPy lets a context choose where its arrays' data lie (NEP 49). That reaches the temporaries of
every expression, so one piece of code serves arrays of any size, with the same results. The
callbacks are kernels, since NumPy may call them without the GIL, or while an exception is pending.
It works on 64-bit Linux.
"""

import ctypes
import errno
import functools
import importlib
import os
import sys
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from graphfeed._runtime.kernel import copy_bytes, kernel, load_word

SUPPORTED = sys.platform == "linux" and sys.maxsize > 1 << 32
#: An array below this size is never worth a file.
SMALLEST = 1 << 14

#: The offsets of an allocator's words: what pieces and other arrays hold and may hold, the largest
#: piece, the last failure's number and size, and how to open a file.
_PIECES, _PIECE_ROOM, _ARRAYS, _ARRAY_ROOM, _PIECE, _ERRNO, _WANTED = range(0, 56, 8)
_FLAGS, _FOLDER, _TEMPLATE, _STATE_BYTES = range(56, 88, 8)
#: Before an array's data stand their size and the counter that holds them, or one of these.
_HEADER, _UNCOUNTED, _IN_FILE = 64, -1, -2
_READ_WRITE, _SHARED, _HUGE_PAGES, _PAGE, _HUGE = 3, 1, 14, 4096, 4 << 20
_SET_HANDLER = 304  # its place in NumPy's table of C functions, which never changes

_WORD, _INT = types.int64, types.int32


def _libc(name: str, result: Any, *arguments: Any) -> Any:
    return types.ExternalFunction(name, result(*arguments))


_c_malloc, _c_calloc = _libc("malloc", _WORD, _WORD), _libc("calloc", _WORD, _WORD, _WORD)
_c_free, _strdup = _libc("free", types.void, _WORD), _libc("strdup", _WORD, _WORD)
_open, _close = _libc("open", _INT, _WORD, _INT, _INT), _libc("close", _INT, _INT)
_mkstemp, _unlink = _libc("mkstemp", _INT, _WORD), _libc("unlink", _INT, _WORD)
_reserve = _libc("posix_fallocate", _INT, _INT, _WORD, _WORD)
_mmap = _libc("mmap", _WORD, _WORD, _WORD, _INT, _INT, _INT, _WORD)
_munmap, _madvise = _libc("munmap", _INT, _WORD, _WORD), _libc("madvise", _INT, _WORD, _WORD, _INT)
_errno_at, _statvfs = _libc("__errno_location", _WORD), _libc("fstatvfs", _INT, _INT, _WORD)
#: The size of `struct statvfs` with room to spare, and the offsets of `f_frsize` and `f_bavail`.
_STATUS_BYTES, _BLOCK_SIZE, _FREE_BLOCKS = 256, 8, 32
_NO_SPACE = errno.ENOSPC


@intrinsic  # type: ignore[untyped-decorator]
def _store(context: Any, address: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], builder.inttoptr(args[0], args[1].type.as_pointer()))

    return types.void(_WORD, _WORD), build


@kernel
def _reserve_if_free(file: np.int32, size: int) -> np.int32:
    """An error number. A reservation that is too large would fill the disk before it failed."""
    status = _c_calloc(_STATUS_BYTES, 1)
    block = 0 if _statvfs(file, status) else load_word(status + _BLOCK_SIZE)
    short = block > 0 and 0 <= load_word(status + _FREE_BLOCKS) < size // block
    _c_free(status)
    return np.int32(_NO_SPACE) if short else np.int32(_reserve(file, 0, size))


@kernel
def _in_file(state: int, size: int) -> int:
    """Zeros. Their room is reserved, since a write to a map on a full disk kills the process."""
    file = _open(load_word(state + _FOLDER), np.int32(load_word(state + _FLAGS)), np.int32(0o600))
    if file < 0:  # not every file system has files that never had a name
        name = _strdup(load_word(state + _TEMPLATE))
        file = _mkstemp(name)
        if file >= 0:
            _unlink(name)
        _c_free(name)
    error = _reserve_if_free(file, size) if file >= 0 else np.int32(load_word(_errno_at()))
    block = -1 if error else _mmap(0, size, np.int32(_READ_WRITE), np.int32(_SHARED), file, 0)
    if block == -1 and not error:
        error = np.int32(load_word(_errno_at()))
    if file >= 0:
        _close(file)
    if error:
        _store(state + _ERRNO, np.int64(error))
        _store(state + _WANTED, size)
    return 0 if block == -1 else block


@kernel
def _has_room(counter: int, size: int) -> bool:
    return bool(load_word(counter) + size <= load_word(counter + 8))


@kernel
def _allocate(state: int, size: int, zeroed: np.int64) -> int:
    if not 0 <= size < 1 << 62:
        return 0
    if size < SMALLEST:
        kind = _UNCOUNTED
    elif size <= load_word(state + _PIECE) and _has_room(state + _PIECES, size):
        kind = _PIECES
    else:
        kind = _ARRAYS if _has_room(state + _ARRAYS, size) else _IN_FILE
    if kind == _IN_FILE:
        block = _in_file(state, size + _HEADER)
    else:
        block = _c_calloc(size + _HEADER, 1) if zeroed else _c_malloc(size + _HEADER)
    if not block:
        return 0
    if kind >= 0:
        _store(state + kind, load_word(state + kind) + size)
        if size >= _HUGE:  # as NumPy's own allocator does
            _madvise(block + -block % _PAGE, size - _PAGE, np.int32(_HUGE_PAGES))
    _store(block, size)
    _store(block + 8, kind)
    return int(block + _HEADER)


@kernel
def _malloc(state: int, size: int) -> int:
    return _allocate(state, size, np.int64(0))


@kernel
def _calloc(state: int, count: int, size: int) -> int:
    return _allocate(state, count * size, np.int64(1))


@kernel
def _free(state: int, data: int, unused: int) -> int:
    if data:
        size, kind = load_word(data - _HEADER), load_word(data - _HEADER + 8)
        if kind >= 0:
            _store(state + kind, load_word(state + kind) - size)
        if kind == _IN_FILE:
            _munmap(data - _HEADER, size + _HEADER)
        else:
            _c_free(data - _HEADER)
    return 0


@kernel
def _realloc(state: int, data: int, size: int) -> int:
    moved = _malloc(state, size)
    if moved and data:
        copy_bytes(moved, data, min(size, load_word(data - _HEADER)))
        _free(state, data, size)
    return moved


@functools.cache
def _callbacks() -> list[int]:
    addresses = []
    for function, count in ((_malloc, 2), (_calloc, 3), (_realloc, 3), (_free, 3)):
        compiled: Any = function
        compiled.compile(signature := (_WORD,) * count)
        addresses.append(types.CompileResultWAP(compiled.overloads[signature]).address)
    return addresses


def _python(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _set_handler(capsule: object) -> object:
    """For this context. It returns the handler that was set before."""
    core = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    api = importlib.import_module(f"{core}._multiarray_umath")._ARRAY_API
    pointer = _python("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    function = (ctypes.c_uint64 * (_SET_HANDLER + 1)).from_address(pointer(api, None))[-1]
    return ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(function)(capsule)


def _for_ever(data: bytes) -> int:
    """A copy that is never freed, since an array may need its allocator until the process ends."""
    address: int = _python("PyMem_RawCalloc", ctypes.c_void_p, *[ctypes.c_size_t] * 2)(
        len(data) + 1, 1
    )
    ctypes.memmove(address, data, len(data))
    return address


class ArrayAllocator:
    """It serves the context that makes it, and no other thread, until `close`.

    Arrays of up to `piece` bytes have `piece_room` to themselves, so that the temporaries of a loop
    stay in memory beside arrays that last. `template` is a path for `mkstemp`.
    """

    def __init__(self, room: int, piece: int, piece_room: int, template: str) -> None:
        state = _for_ever(bytes(_STATE_BYTES))
        self._words = (ctypes.c_int64 * (_STATE_BYTES // 8)).from_address(state)
        settings = {
            _ARRAY_ROOM: room,
            _PIECE: piece,
            _PIECE_ROOM: piece_room,
            _FLAGS: getattr(os, "O_TMPFILE", 0) | os.O_RDWR | getattr(os, "O_CLOEXEC", 0),
            _FOLDER: _for_ever(os.fsencode(os.path.dirname(template))),
            _TEMPLATE: _for_ever(os.fsencode(template)),
        }
        for offset, value in settings.items():
            self._words[offset // 8] = value
        name, version = b"graphfeed".ljust(127, b"\0"), b"\1"
        handler = _for_ever(name + version + np.array([state, *_callbacks()], np.uint64).tobytes())
        capsule = _python("PyCapsule_New", ctypes.py_object, *[ctypes.c_void_p] * 3)
        self._before = _set_handler(capsule(handler, _for_ever(b"mem_handler"), None))

    @property
    def held(self) -> int:
        """The bytes of its arrays in memory."""
        return int(self._words[_PIECES // 8] + self._words[_ARRAYS // 8])

    @property
    def free(self) -> int:
        """The size of the largest array that would now lie in memory."""
        return int(self._words[_ARRAY_ROOM // 8] - self._words[_ARRAYS // 8])

    @property
    def failure(self) -> tuple[int, int] | None:
        """The error number and the size of the last file that could not be made."""
        number = self._words[_ERRNO // 8]
        return (number, self._words[_WANTED // 8]) if number else None

    def set_room(self, room: int) -> None:
        self._words[_ARRAY_ROOM // 8] = room

    def close(self) -> None:
        """Its arrays stay valid."""
        self.set_room(1 << 62)
        _set_handler(self._before)
