"""Getting a finished batch to the device that the model runs on."""

import contextlib
from typing import Any, TypeAlias

import torch

from graphfeed._util.aliases import Sample
from graphfeed.interop.registry import adapter_of
from graphfeed.interop.walk import leaves, map_leaves

#: What the consumer waits for before it uses a batch: a CUDA event, or None.
Token: TypeAlias = Any


class Transfer:
    """For the CPU, and for devices that have no streams."""

    def __init__(self, device: torch.device, pin: bool) -> None:
        self.device = device
        self.pin = pin

    def context(self) -> contextlib.AbstractContextManager[object]:
        """What a background thread enters before it does anything on the device."""
        return contextlib.nullcontext()

    def move(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.pin and tensor.is_cpu and tensor.layout == torch.strided:
            tensor = tensor.pin_memory()
        # A copy that ends on the host must be complete when it returns.
        return tensor.to(self.device, non_blocking=self.pin and self.device.type != "cpu")

    def send(self, batch: Sample) -> tuple[Sample, Token]:
        """The batch on the device, and a token for `receive`."""
        if self.device.type == "cpu" and not self.pin:
            return batch, None

        def move(leaf: object) -> object:
            if adapter := adapter_of(leaf):
                return adapter.move(leaf, self.device, self.move)
            return self.move(leaf) if isinstance(leaf, torch.Tensor) else leaf

        return map_leaves(batch, move), None

    def receive(self, batch: Sample, token: Token) -> None:
        """Called on the consumer's thread, just before it gets the batch."""


class CudaTransfer(Transfer):
    """Copies on a side stream, so that they overlap the model's kernels.

    Three things keep that safe. Host buffers come from PyTorch's pinned allocator, which reuses
    none while a copy from it is in flight. The consumer's stream waits for an event after the
    batch's last copy. And `record_stream` stops the side stream from reusing a batch's memory while
    the consumer's kernels may still read it.
    """

    def __init__(self, device: torch.device) -> None:
        if device.index is None:  # the current device is per thread, so settle it on this one
            device = torch.device(device.type, torch.cuda.current_device())
        super().__init__(device, pin=True)
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        # Features that live on the GPU may have been written just now.
        self._stream.wait_stream(torch.cuda.current_stream(device))

    def context(self) -> contextlib.AbstractContextManager[object]:
        return torch.cuda.stream(self._stream)

    def send(self, batch: Sample) -> tuple[Sample, Token]:
        return super().send(batch)[0], self._stream.record_event()

    def receive(self, batch: Sample, token: Token) -> None:
        stream = torch.cuda.current_stream(self.device)
        stream.wait_event(token)
        for leaf in leaves(batch):
            if adapter := adapter_of(leaf):
                adapter.record_stream(leaf, stream)
            elif isinstance(leaf, torch.Tensor):
                leaf.record_stream(stream)


def make_transfer(device: torch.device, pin: bool) -> Transfer:
    return CudaTransfer(device) if device.type == "cuda" else Transfer(device, pin)
