"""`GraphDataLoader`, the public face of this package."""

import contextlib
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from multiprocessing.context import BaseContext
from typing import TYPE_CHECKING, cast

import torch
from torch.utils.data import BatchSampler

from graphfeed._runtime.pool import POOL
from graphfeed._util.aliases import Device, Fields, Sample
from graphfeed._util.arguments import byte_count, name_list, whole_number
from graphfeed.errors import GraphfeedWarning
from graphfeed.graph.names import AnyType
from graphfeed.io.urls import Url, local_path
from graphfeed.loader import misuse, order, overfitting, state
from graphfeed.loader.attachments import Attachments
from graphfeed.loader.device import Transfer, make_transfer
from graphfeed.loader.fetch import Fetcher
from graphfeed.loader.iterator import LoaderIterator, Running
from graphfeed.loader.options import DEFAULT, Options
from graphfeed.loader.pass_samples import open_samples
from graphfeed.loader.prefetch import Prefetcher
from graphfeed.loader.progress import Progress
from graphfeed.loader.stats import LoaderStats
from graphfeed.loader.workers import Workers
from graphfeed.samples.source import AnyDataset

if TYPE_CHECKING:
    from graphfeed.loader.planned import Planned
    from graphfeed.planning.report import PlanReport


class GraphDataLoader:
    """Reads samples from `dataset`, joins attached features to them, and works ahead of training.

    It takes the arguments of DGL's class of this name and of PyTorch's `DataLoader`. It is not a
    subclass of `DataLoader`, because Lightning rebuilds those and would lose what is attached.

    Args:
        dataset: `gf.sample(...)`, a `SampleStore`, or any map-style or iterable dataset.
        collate_fn: Makes a batch of a list of samples. The default is `gf.collate`.
        use_ddp: Whether to split each epoch among the ranks of a distributed job.
        ddp_seed: With `use_ddp`, it decides the shuffle, on which the ranks must agree.
        device: Where the batches end up.
        prefetch_depth: How many batches are prepared ahead. With 0 there are no threads.
        seed: Decides the shuffle. It is drawn once if it is not given.
        ddp_tail: "pad", "drop" or "exact", for an epoch that does not divide among the ranks.
        shard: True to have the loader deal out an iterable, or False if the dataset splits itself.
        pack: Whether to read a dataset of small graphs once, now, into flat arrays, from which
            batches are made much faster.
        transform: Is called on each batch once its features are joined and it is on `device`, and
            returns the batch to hand over. It runs in batch order, and for the CPU and CUDA on a
            background thread.
        follow_batch: Attributes of PyG's graphs that get a vector `NAME_batch`, as in PyG's loader.
        exclude_keys: Attributes or columns that collation leaves out of the graphs.
        batch_size: How many samples to collate. The default is 1, or None if each sample is a whole
            minibatch already.
        shuffle: Whether each epoch reads the samples in a new order.
        sampler: Gives the indices to read, as in PyTorch. It is not a `gf.Sampler`.
        batch_sampler: Gives a list of indices for each batch, as in PyTorch.
        drop_last: Whether to leave out a last batch that is not full.
        num_workers: How many processes read and collate samples. Features are joined in this one.
        pin_memory: Whether to pin batches that stay on the CPU.
        timeout: The seconds to wait for a batch before `LoaderTimeoutError`, or 0 for no limit.
        worker_init_fn: Is called in each worker, with its number.
        multiprocessing_context: How workers are started, as in PyTorch.
        generator: What the seed is drawn from.
        prefetch_factor: How many batches each worker reads ahead.
        persistent_workers: Whether workers outlast a pass.
        pin_memory_device: Is accepted for PyTorch's sake, and has no effect.
        in_order: Likewise. Batches always come in order.

    Attributes:
        stats (LoaderStats): Where the time has gone. Print it to see the bottleneck.
        epoch (int): The epoch that the next pass reads.

    Example:
        ```python
        loader = gf.GraphDataLoader(batches)
        loader.attach_ndata("feat", features, on="inputs")
        loader.attach_ndata("label", labels, on="outputs")
        for input_nodes, output_nodes, blocks in loader:
            x, y = blocks[0].srcdata["feat"], blocks[-1].dstdata["label"]
        ```
    """

    def __init__(
        self,
        dataset: AnyDataset,
        collate_fn: Callable[[Sample], Sample] | None = None,
        use_ddp: bool = False,
        ddp_seed: int = 0,
        *,
        device: Device = "cpu",
        prefetch_depth: int = 2,
        seed: int | None = None,
        ddp_tail: str = "pad",
        shard: bool | None = None,
        pack: bool = False,
        transform: Callable[[Sample], Sample] | None = None,
        follow_batch: Iterable[str] | None = None,
        exclude_keys: Iterable[str] | None = None,
        batch_size: int | None = DEFAULT,
        shuffle: bool | None = False,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        drop_last: bool = False,
        num_workers: int = 0,
        pin_memory: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: torch.Generator | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        self._options = options = Options(
            dataset=dataset,
            batch_size=batch_size,
            shuffle=bool(shuffle),
            sampler=sampler,
            batch_sampler=batch_sampler,
            drop_last=bool(drop_last),
            collate_fn=collate_fn,
            use_ddp=bool(use_ddp),
            ddp_tail=ddp_tail,
            shard=shard,
            num_workers=num_workers,
            pack=bool(pack),
            follow_batch=name_list(follow_batch, "follow_batch"),
            exclude_keys=name_list(exclude_keys, "exclude_keys"),
        )
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be a function of one batch, but is {transform!r}")
        self._transform = transform
        self.device = _checked_device(device)
        self.prefetch_depth = whole_number(prefetch_depth, "prefetch_depth")
        if not timeout >= 0:
            raise ValueError(f"timeout must be a number of seconds, or 0 for none: {timeout!r}")
        if timeout and not prefetch_depth:
            raise ValueError("timeout needs a prefetch_depth of 1 or more, so that a thread waits")
        self.timeout = timeout
        self.pin_memory, self.generator = bool(pin_memory), generator
        self.worker_init_fn, self.multiprocessing_context = worker_init_fn, multiprocessing_context
        self.prefetch_factor, self.persistent_workers = prefetch_factor, persistent_workers
        if pin_memory and not torch.cuda.is_available():
            _warn("pin_memory has no effect without a GPU")
        for_workers = {
            "multiprocessing_context": multiprocessing_context,
            "prefetch_factor": prefetch_factor,
            "persistent_workers": persistent_workers,
        }
        if not num_workers and (given := [name for name, value in for_workers.items() if value]):
            raise ValueError(f"{given[0]} needs worker processes, but num_workers is 0")
        self._workers = Workers(options, worker_init_fn, for_workers) if num_workers else None
        options.seed = _choose_seed(seed, generator, ddp_seed if use_ddp else None)
        self.stats = LoaderStats(readers=max(1, num_workers))
        self._attachments = Attachments()
        self._progress = Progress(partial(order.announce_epoch, options))
        self._passes: weakref.WeakSet[LoaderIterator] = weakref.WeakSet()
        self._started = False
        self._planned: Planned | None = None

        self.sampler = self.dist_sampler = order.EpochSampler(options, self._progress)
        self.batch_sampler = batch_sampler
        if options.batch_size is not None and options.map_style:
            self.batch_sampler = BatchSampler(
                self.dist_sampler, options.batch_size, options.drop_last
            )

    dataset = property(lambda self: self._options.dataset)
    batch_size = property(lambda self: self._options.batch_size)
    drop_last = property(lambda self: self._options.drop_last)
    collate_fn = property(lambda self: self._options.collate_fn)
    num_workers = property(lambda self: self._options.num_workers)
    use_ddp = property(lambda self: self._options.use_ddp)
    seed = property(lambda self: self._options.seed)
    epoch = property(lambda self: self._progress.epoch, doc="The epoch that the next pass reads.")
    holds_batches = True

    @property
    def sampler(self) -> order.EpochSampler:
        """The indices of the current epoch. Trainers call its `set_epoch`."""
        own = vars(self)["sampler"]
        return cast(
            order.EpochSampler, overfitting.InOrder(own) if overfitting.is_asked_for() else own
        )

    @sampler.setter
    def sampler(self, sampler: order.EpochSampler) -> None:
        vars(self)["sampler"] = sampler

    def attach_ndata(
        self, name: str, storage: object, ntype: str | None = None, on: str | None = None
    ) -> None:
        """Serve the node feature `name` from `storage`, from the next pass on.

        It goes where marks ask for it. In a batch without marks, it goes to the first block's
        sources and the last block's destinations.

        Args:
            name: The column that the rows go to.
            storage: A tensor, an array, a `FeatureStorage`, anything with DGL's `fetch`, or a dict
                of those by node type.
            ntype: The node type that it is for, if the graph has several.
            on: "inputs" or "outputs" sends it to just that place, with marks or without.
        """
        self._attach("node", name, storage, ntype, on)

    def attach_edata(
        self, name: str, storage: object, etype: AnyType | None = None, on: str | None = None
    ) -> None:
        """Serve the edge feature `name` from `storage`, from the next pass on.

        It goes where marks ask for it. In a batch without marks, it goes to every block and to the
        positive pair graph.

        Args:
            name: The column that the rows go to.
            storage: As for `attach_ndata`, or a dict of storages by edge type.
            etype: The edge type that it is for, if the graph has several.
            on: "blocks" or "pairs" sends it to just that place, with marks or without.
        """
        self._attach("edge", name, storage, etype, on)

    def attach_data(self, name: str, storage: object) -> None:
        """Serve each `LazyFeature(name, id_)` that stands outside a graph from `storage`.

        Args:
            name: The name in those marks.
            storage: As for `attach_ndata`.
        """
        self._attach("data", name, storage, None, None)

    def detach(self, name: str) -> None:
        """Remove all that is attached under `name`, from the next pass on."""
        self._attachments = self._attachments.detach(name)

    def plan(
        self,
        memory: int | str = 0,
        disk: int | str = 0,
        directory: Url | None = None,
        rebuild: bool = False,
        *,
        progress: bool | None = None,
        device_memory: int | str = 0,
    ) -> "PlanReport":
        """Prepare to read features that are too large for memory, or for the device's.

        It reads the samples' ids ahead, and keeps the most used rows in `device_memory` and the
        next most used in `memory`. It lays the rest out on `disk` in the order of use. Batches stay
        the same. Call it after attaching.

        Args:
            memory: The budget for rows in memory, in bytes or as a text such as "8GB". With only
                `device_memory`, the rows that the device lacks are read as without a plan.
            disk: The budget for packs on a local disk.
            directory: Where packs go. Those that fit the budget are kept there for later runs.
            rebuild: Whether to make the packs anew even if they are there.
            progress: Whether to show a progress bar. By default, only in a terminal or a notebook.
            device_memory: The budget for rows that stay on the loader's `device`, so that only the
                others cross to it. It also serves features that are in memory.

        Returns:
            What the plan chose, and what it expects to read. Print it.

        Raises:
            PlanError: A budget is too small, or the dataset is an iterator that runs only once.

        Example:
            ```python
            np.save("feat.npy", features)
            loader = gf.GraphDataLoader(gf.SampleStore("samples/train"))
            loader.attach_ndata("feat", gf.open_features("feat.npy"), on="inputs")
            print(loader.plan(memory="64MB", disk="1GB", directory="packs"))
            print(loader.plan(device_memory="1MB"))
            ```
        """
        from graphfeed.loader.planned import Planned, Request

        folder = None if directory is None else local_path(directory)
        if directory is not None and folder is None:
            raise ValueError("directory must be a folder on this machine")
        budgets = byte_count(memory, "memory"), byte_count(disk, "disk")
        on_device = byte_count(device_memory, "device_memory")
        if self._planned is not None:  # first, so that two plans never hold their memory at once
            self._planned.release()
        planned = Planned(Request(*budgets, folder, progress, on_device))
        at = self.epoch, self.prefetch_depth
        report = planned.make(self._options, self._attachments, self._transfer, *at, bool(rebuild))
        if report.method == "unplanned" and on_device:
            _warn(
                "plan() has nothing to do: the batches use no attached feature, or only those "
                "that are on a device already or in a storage that is not plannable"
            )
        elif report.method == "unplanned":
            _warn(
                "plan() has nothing to do: each attached feature is in memory, as tables of up to "
                "1 GiB are, or is a writable map, or is a storage that is not plannable"
            )
        self._planned = planned
        return report

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. Otherwise it advances by itself, as each pass ends."""
        self.sampler.set_epoch(epoch)

    def state_dict(self) -> Fields:
        """Where the loader is, counting only the batches that it has handed over.

        Returns:
            A small dict of plain JSON, for `load_state_dict`.
        """
        return state.save(self._options, self._progress)

    def load_state_dict(self, state_dict: Mapping[str, object]) -> None:
        """Make the next pass go on from a saved state, with the batches that remained.

        Args:
            state_dict: What `state_dict` gave, with any number of ranks or workers.

        Raises:
            StateError: It is from another dataset, or from a loader with another order.
        """
        state.load(state_dict, self._options, self._progress)
        if self._progress.position and misuse.draws_its_order(self._options):
            _warn(
                "the sampler draws a new order each time, so the rest of this epoch will repeat "
                "some samples and miss others. Use shuffle=True in its place."
            )

    def close(self) -> None:
        """End running passes and workers, and free idle memory. The loader can be used again."""
        for iterator in list(self._passes):
            iterator.close()
        if self._workers is not None:
            self._workers.close()
        POOL.trim()

    def __enter__(self) -> "GraphDataLoader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return order.num_steps(self._options, self._progress.epoch)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> LoaderIterator:
        return self._pass(self._start)

    def _pass(self, start: Callable[[], Running]) -> LoaderIterator:
        iterator = LoaderIterator(start, self._progress, self.stats, self.timeout, self.__len__)
        self._passes.add(iterator)
        return iterator

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_passes": None}

    def __setstate__(self, fields: dict[str, object]) -> None:
        vars(self).update(
            {"_planned": None, "_transform": None, **fields}, _passes=weakref.WeakSet()
        )

    def _attach(
        self, kind: str, name: str, storage: object, type_: AnyType | None, on: str | None
    ) -> None:
        self._attachments = self._attachments.attach(kind, name, storage, type_, on, self.dataset)

    def _transfer(self) -> Transfer:
        return make_transfer(self.device, self.pin_memory and torch.cuda.is_available())

    def _start(self, options: Options | None = None) -> Running:
        options, depth = options or self._options, self.prefetch_depth
        cursor = self._progress.begin()
        for message in misuse.at_pass(options, self._started, self._progress.restarts):
            _warn(message, stacklevel=4)
        for message in misuse.early_transforms(options.dataset, self._attachments):
            _warn(message, stacklevel=4)
        self._started, epoch = True, cursor.epoch
        if overfitting.is_asked_for():
            options, epoch = overfitting.in_order(options), 0
        cursor.stride = order.stride(options)
        with contextlib.suppress(TypeError):
            cursor.length = order.num_steps(options, epoch, cursor.start)
        transfer, at, attached = self._transfer(), (epoch, cursor.start), self._attachments
        if (planned := self._planned) is None:
            samples, serving = open_samples(options, self._workers, *at), None
        else:
            samples, serving = planned.start(options, self._workers, attached, transfer, at, depth)
        residents, convert = planned.residents if planned else None, options.collate_fn is None
        fetcher = Fetcher(attached, transfer, depth, convert, serving, residents, self._transform)
        prefetcher = Prefetcher(samples, fetcher, depth, cursor.start // cursor.stride)
        processes = self._workers.take_started() if self._workers else []
        return Running(prefetcher, fetcher, cursor, processes)


def _warn(message: str, stacklevel: int = 3) -> None:
    warnings.warn(message, GraphfeedWarning, stacklevel=stacklevel)


def _checked_device(given: Device) -> torch.device:
    device = torch.device("cuda", given) if isinstance(given, int) else torch.device(given)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise ValueError(f"device is {str(device)!r}, but PyTorch sees {count} CUDA devices")
    return device


def _choose_seed(seed: int | None, generator: torch.Generator | None, ddp_seed: int | None) -> int:
    if seed is not None:
        if generator is not None or ddp_seed not in (None, 0, seed):
            other = "ddp_seed" if generator is None else "generator"
            raise ValueError(f"seed and {other} both decide the shuffle; give only one")
        return whole_number(seed, "seed", None)
    if ddp_seed is not None:  # the ranks must agree, whatever their generators hold
        return whole_number(ddp_seed, "ddp_seed", None)
    return draw_seed(generator)


def draw_seed(generator: torch.Generator | None) -> int:
    device = "cpu" if generator is None else generator.device
    # Below 2**53, so that the state survives any JSON reader.
    return int(torch.randint(1 << 53, (), generator=generator, device=device))
