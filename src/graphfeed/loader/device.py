"""Getting a finished batch to the device that the model runs on."""

import contextlib
import copy
import os
import threading
import weakref
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias

import torch

from graphfeed._util.aliases import Sample
from graphfeed.features.memory import TensorStorage
from graphfeed.features.storage import Backend
from graphfeed.interop.registry import adapter_of
from graphfeed.interop.walk import children, rebuild
from graphfeed.loader.holdings import has_method, holdings, is_wrapper

#: What `receive` needs to know of a batch.
Token: TypeAlias = Any

HOST = torch.device("cpu")
_ATOMS = frozenset({int, float, bool, str, bytes, type(None)})
#: The objects that `_wait_at_end` has seen, by id. One may come again with every batch.
_watched: set[tuple[int, torch.cuda.Stream]] = set()


def allows_threads(device: torch.device) -> bool:
    """Whether several threads may use it at once. MPS, for one, has a single command buffer."""
    return device.type in ("cpu", "cuda")


def home_of(storage: Backend) -> torch.device:
    """Where a storage's rows are, as far as can be told."""
    return storage.tensor.device if isinstance(storage, TensorStorage) else HOST


class Transfer:
    """For the CPU, and for devices that have no streams."""

    def __init__(self, device: torch.device, pin: bool) -> None:
        self.device = device
        self.pin = pin
        self._crossed, self._counting = 0, threading.Lock()

    def context(self) -> contextlib.AbstractContextManager[object]:
        """What a thread enters before it does anything on the device."""
        return contextlib.nullcontext()

    def catch_up(self) -> None:
        """Put what follows in `context` after the work that this thread has given the device."""

    def adopt(self, sample: Sample) -> None:
        """Called outside `context` on a dataset's sample, which may be on the device already."""

    def take_crossed(self) -> int:
        """The bytes that have left the host since the last call."""
        with self._counting:
            crossed, self._crossed = self._crossed, 0
        return crossed

    def move(self, tensor: torch.Tensor) -> torch.Tensor:
        leaves_host = tensor.is_cpu and self.device.type != "cpu"
        if not leaves_host and not (tensor.is_cpu and self.pin):
            return tensor.to(self.device)
        if tensor.layout != torch.strided or tensor.is_nested or is_wrapper(tensor):
            self._count(holdings(tensor).tensors)  # not every release of PyTorch can pin these
            return tensor.to(self.device)
        # Pinning keeps the strides: it refuses overlaps, and would allocate the gaps of a slice.
        compact = _unexpanded(tensor)
        self._count([compact])
        moved = compact
        if self.pin and not compact.is_quantized:
            moved = compact.contiguous().pin_memory()
        moved = moved.to(self.device, non_blocking=self.pin and leaves_host)
        return moved if compact is tensor else moved.expand(tensor.shape)

    def send(self, batch: Sample) -> tuple[Sample, Token]:
        """The batch on the device, and a token for `receive`. `batch` stays as it is."""
        if self.device.type == "cpu" and not self.pin:
            return batch, None
        return self._move_any(batch), None

    def receive(self, batch: Sample, token: Token) -> None:
        """Called on the consumer's thread, just before it gets the batch."""

    def _move_any(self, value: Sample) -> Sample:
        if type(value) in _ATOMS:
            return value
        if isinstance(value, torch.Tensor):
            return self.move(value)
        if adapter := adapter_of(value):
            return adapter.move(adapter.copy(value), self.device, self._move_any)
        if self.device.type != "cpu" and has_method(value, "to"):
            return self._move_own(value)
        items = children(value)
        stays = self.device.type == "cpu" or items is None
        if self.pin and stays and has_method(value, "pin_memory"):
            return _call_on_copy(value, "pin_memory")
        moved = [(key, self._move_any(item)) for key, item in items or ()]
        same = all(new is old for (_, new), (_, old) in zip(moved, items or (), strict=True))
        return value if same else rebuild(value, moved)

    def _move_own(self, value: Sample) -> Sample:
        """Only its class knows what must stay behind, as a `PackedSequence`'s sizes must."""
        before = holdings(value).tensors
        try:
            moved = _call_on_copy(value, "to", self.device)
        except (AttributeError, TypeError, ValueError):
            if before:
                raise
            return value  # its `to` is about something else, such as units
        stayed = {tensor.data_ptr() for tensor in holdings(moved).tensors if tensor.is_cpu}
        self._count([each for each in before if each.is_cpu and each.data_ptr() not in stayed])
        return moved

    def _count(self, tensors: list[torch.Tensor]) -> None:
        if self.device.type != "cpu":
            with self._counting:
                self._crossed += sum(tensor.numel() * tensor.element_size() for tensor in tensors)


class CudaTransfer(Transfer):
    """Copies on a side stream, so that they overlap the model's kernels.

    Three things keep that safe. Host buffers come from PyTorch's pinned allocator, which reuses
    none while a copy from it is in flight. The consumer's stream waits for an event after the
    batch's last copy. And the side stream does not reuse a batch's memory while the consumer's
    kernels may still read it: see `receive`.
    """

    def __init__(self, device: torch.device) -> None:
        if device.index is None:  # the current device is per thread, so settle it on this one
            device = torch.device(device.type, torch.cuda.current_device())
        super().__init__(device, pin=True)
        self._stream = _side_stream(device)
        self.catch_up()  # features that live on the GPU may have been written just now

    @contextlib.contextmanager
    def context(self) -> Iterator[None]:
        # On its own, the stream's context ends by selecting the thread's former device, which
        # opens a CUDA context there. The device's context takes care not to.
        with torch.cuda.device(self.device), torch.cuda.stream(self._stream):
            yield

    def catch_up(self) -> None:
        self._stream.wait_stream(torch.cuda.current_stream(self.device))

    def adopt(self, sample: Sample) -> None:
        if tensors := [each for each in holdings(sample).tensors if each.device == self.device]:
            self.catch_up()
            for tensor in tensors:
                tensor.record_stream(self._stream)

    def send(self, batch: Sample) -> tuple[Sample, Token]:
        batch = super().send(batch)[0]
        held = holdings(batch)
        if any(a and not a.follows_streams() for a in map(adapter_of, held.movables)):
            default = torch.cuda.default_stream(self.device)
            default.wait_stream(self._stream)
            self._stream.wait_stream(default)
        return batch, (self._stream.record_event(), held)

    def receive(self, batch: Sample, token: Token) -> None:
        event, held = token
        stream = torch.cuda.current_stream(self.device)
        stream.wait_event(event)
        for tensor in held.tensors:
            if tensor.device == self.device:
                tensor.record_stream(stream)
        for each in held.movables:
            if adapter := adapter_of(each):
                if (owner := adapter.record_stream(each, stream)) is not None:
                    _wait_at_end(owner, self._stream, stream)
            elif (
                isinstance(at := getattr(each, "device", None), torch.device) and at == self.device
            ):
                _wait_at_end(each, self._stream, stream)


def make_transfer(device: torch.device, pin: bool) -> Transfer:
    if device.type == "cuda":
        return CudaTransfer(device)
    return Transfer(device, pin and device.type == "cpu")


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the whole process: PyTorch reuses freed memory only on the stream that took it."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


def _wait_at_end(owner: object, side: torch.cuda.Stream, consumer: torch.cuda.Stream) -> None:
    """Memory that cannot be recorded is safe if the side stream waits just before it is freed."""
    if (key := (id(owner), consumer)) not in _watched:
        with contextlib.suppress(TypeError):  # some classes, such as tuples, allow no finalizer
            weakref.finalize(owner, _wait, key, side, os.getpid()).atexit = False
            _watched.add(key)


def _wait(key: tuple[int, torch.cuda.Stream], side: torch.cuda.Stream, process: int) -> None:
    _watched.discard(key)
    if os.getpid() == process:  # a forked worker must not touch CUDA
        side.wait_stream(key[1])


def _unexpanded(tensor: torch.Tensor) -> torch.Tensor:
    """One element along each dimension that only repeats it."""
    if tensor.requires_grad:  # each of the repeats has a gradient of its own
        return tensor
    for dim, (size, stride) in enumerate(zip(tensor.shape, tensor.stride(), strict=True)):
        if size > 1 and not stride:
            tensor = tensor.narrow(dim, 0, 1)
    return tensor


def _call_on_copy(value: Sample, method: str, *arguments: object) -> Sample:
    """Many such methods work in place, and the dataset may give the same object again."""
    with contextlib.suppress(TypeError, RuntimeError, RecursionError):  # not all can be copied
        value = copy.copy(value)
    result = getattr(value, method)(*arguments)
    return value if result is None else result
