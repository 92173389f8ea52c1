"""Datasets that change each sample of another as it is read."""

import copy
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import cache
from types import FunctionType
from typing import TYPE_CHECKING, Any, SupportsIndex, cast

from torch.utils.data import IterableDataset

from graphfeed._util.aliases import Sample
from graphfeed._util.arguments import one_of
from graphfeed.samples import any_dataset
from graphfeed.samples.identity import identify
from graphfeed.samples.source import AnyDataset, Indexed, SampleSource, Share


class _Derived:
    """Like a property, except that a subclass may assign its own value in place of it."""

    def __init__(self, get: Callable[[Any], object]) -> None:
        self._get = get

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else self._get(owner)


class Transform:
    """A dataset whose samples are `apply(sample)` of another's.

    It is a `SampleSource` if `dataset` is map-style, and iterable otherwise. It passes on epochs,
    reading ahead and cheap portions. Its identity adds its class's code and its attributes to that
    of `dataset`.

    Args:
        dataset: Any map-style or iterable dataset.

    Attributes:
        thread_safe: Set it to True, in the class that defines `apply`, if several threads may call
            that at once. It reads as True only if `dataset` is thread-safe too.

    Example:
        ```python
        class Blocks(gf.transforms.Transform):
            thread_safe = True

            def apply(self, sample):
                return sample[-1]

        blocks = Blocks(batches)[0]
        ```
    """

    thread_safe: bool = False
    num_epochs = _Derived(lambda self: self.dataset.num_epochs)
    metadata = _Derived(lambda self: self.dataset.metadata)
    holds_batches = _Derived(lambda self: any_dataset.holds_batches(self.dataset))

    def __init__(self, dataset: AnyDataset) -> None:
        any_dataset.check_dataset(dataset, type(self).__name__)
        self.dataset = dataset
        # PyTorch tells the two styles apart by class, so each transform has a subclass for each.
        self.__class__ = _styled(_written_class(self), _style_of(dataset))

    def apply(self, sample: Sample) -> Sample:
        """Change one sample.

        Args:
            sample: A sample of `dataset`. Leave it as it is, since it may be read again.

        Returns:
            The new sample.
        """
        raise NotImplementedError(f"{type(self).__name__} must define apply(sample)")

    @_Derived
    def epoch(self) -> Callable[[int], "Transform"]:
        """Only a transform of a dataset with epochs has this method."""
        if not any_dataset.has_epochs(dataset := self.dataset):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute 'epoch'")
        return lambda epoch: self._over(any_dataset.epoch_of(dataset, epoch))

    @_Derived
    def identity(self) -> str | None:
        inner = any_dataset.identity_of(self.dataset)
        return inner and identify(inner, self._over(()))

    def _over(self, dataset: AnyDataset) -> "Transform":
        if dataset is self.dataset:
            return self
        view = copy.copy(self)
        Transform.__init__(view, dataset)
        return view

    def __iter__(self) -> Iterator[Sample]:
        if _keeps_indices(self):
            return SampleSource.__iter__(cast(SampleSource, self))
        return (self.apply(sample) for sample in any_dataset.each_sample(self.dataset))

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Sample: ...
        def __len__(self) -> int: ...

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        state = super().__reduce_ex__(2)[2:3]
        return _blank, (_written_class(self), getattr(self, "_style", None)), *state


class _MapStyle(SampleSource):
    dataset: Indexed
    apply: Callable[[Sample], Sample]
    _over: Callable[[Indexed], Indexed]

    def __getitem__(self, index: int) -> Sample:
        return self.apply(self.dataset[index])

    def __len__(self) -> int:
        return len(self.dataset)

    def read_ahead(self, indices: Iterable[int]) -> Iterable[Sample] | None:
        ahead = any_dataset.read_ahead(self.dataset, indices) if _keeps_indices(self) else None
        return None if ahead is None else _applied(self.apply, ahead)

    def portion_of(self, indices: range, share: Share) -> Indexed:
        if not _keeps_indices(self):
            return super().portion_of(indices, share)
        return self._over(any_dataset.portion_of(self.dataset, indices, share))


class _Iterable(IterableDataset[Sample]):
    pass


class _SizedIterable(_Iterable):
    dataset: Indexed

    def __len__(self) -> int:
        return len(self.dataset)


def _applied(apply: Callable[[Sample], Sample], samples: Iterable[Sample]) -> Iterator[Sample]:
    try:
        yield from (apply(sample) for sample in samples)
    finally:
        if isinstance(samples, Generator):
            samples.close()


def _keeps_indices(transform: object) -> bool:
    """Whether its samples are those of its dataset, one for one. A subclass may index otherwise."""
    names = ("__getitem__", "__len__")
    return all(getattr(type(transform), name, None) is getattr(_MapStyle, name) for name in names)


def _is_thread_safe(transform: Transform) -> bool:
    """What a class declares does not carry over to a subclass that does other work."""
    for members in (vars(transform), *map(vars, _written_class(transform).__mro__)):
        if (declared := members.get("thread_safe")) is not None:
            declared = declared.__get__(transform) if hasattr(declared, "__get__") else declared
            return declared is True and any_dataset.is_thread_safe(transform.dataset)
        if "apply" in members or "__getitem__" in members:
            break
    return False


def _style_of(dataset: AnyDataset) -> type:
    if any_dataset.is_map_style(dataset):
        return _MapStyle
    return _SizedIterable if hasattr(dataset, "__len__") else _Iterable


def _written_class(transform: Transform) -> type:
    written: type = vars(type(transform)).get("_written", type(transform))
    return written


@cache
def _styled(written: type, style: type) -> type[Transform]:
    safe = property(_is_thread_safe, lambda self, value: vars(self).update(thread_safe=value))
    fields = {"_written": written, "_style": style, "thread_safe": safe}
    return type(written.__name__, (written, style), {**fields, "__module__": written.__module__})


def _blank(written: type, style: type | None) -> object:
    return object.__new__(_styled(written, style) if style else written)


class Map(Transform):
    """Applies a function to each sample.

    Its identity covers the function's code, defaults and closure, and the globals that it reads. A
    store keeps a column that the function adds only if `write_samples` is given its name in `keep`.

    Args:
        dataset: Any map-style or iterable dataset.
        fn: Takes a sample and returns the new one.
        thread_safe: Whether several threads may call `fn` at once. By default, only a plain
            function without a closure is taken to allow that. Pass False for one that changes a
            global, or draws from a global random generator in an order that matters to you.

    Example:
        ```python
        def blocks_only(sample):
            return sample[-1]

        gf.write_samples("blocks", gf.transforms.Map(batches, blocks_only))
        ```
    """

    thread_safe = _Derived(lambda self: type(self.fn) is FunctionType and not self.fn.__closure__)

    def __init__(
        self,
        dataset: AnyDataset,
        fn: Callable[[Sample], Sample],
        *,
        thread_safe: bool | None = None,
    ) -> None:
        if not callable(fn):
            raise TypeError(f"Map needs a function of one sample, but got {type(fn).__name__}")
        one_of(thread_safe, "thread_safe", (None, True, False))
        super().__init__(dataset)
        self.fn = fn
        if thread_safe is not None:
            self.thread_safe = bool(thread_safe)

    def apply(self, sample: Sample) -> Sample:
        return self.fn(sample)
