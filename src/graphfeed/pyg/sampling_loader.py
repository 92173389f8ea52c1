"""What `NeighborLoader` and `LinkNeighborLoader` share."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch_geometric.loader import mixin

from graphfeed._runtime.locks import ForkSafeLock
from graphfeed._util.aliases import Array, Fields, Sample
from graphfeed._util.messages import listing, warn_caller
from graphfeed.graph.names import ETYPE, NTYPE
from graphfeed.interop.pyg_stores import PygGraph, typed_stores
from graphfeed.loader.device import allows_threads
from graphfeed.loader.holdings import holdings
from graphfeed.loader.iterator import Running
from graphfeed.loader.loader_samples import LoaderSamples
from graphfeed.loader.options import Options
from graphfeed.loader.seed_batches import SeedBatches, Step
from graphfeed.loader.workers import Workers
from graphfeed.pyg import borrowing
from graphfeed.pyg.batch_layout import BatchLayout, SeedField, StoreLayout, learnable
from graphfeed.pyg.kernel_sampler import KernelSampler
from graphfeed.pyg.pyg_loader import PygLoader
from graphfeed.pyg.sampler_output import Output, from_pyg, to_pyg
from graphfeed.pyg.seed_inputs import fresh_key
from graphfeed.pyg.whole_graph import Source, is_remote
from graphfeed.samples.identity import identify

if TYPE_CHECKING:
    from graphfeed.planning.report import PlanReport

_Function = Callable[[Any], Any]
_NEED_PROCESSES = ("worker_init_fn", "multiprocessing_context")


class _Whole:
    """A batch that needs nothing joined or moved. The loader does not look inside this."""

    def __init__(self, batch: PygGraph) -> None:
        self.batch = batch


def _hand_over(transform: _Function | None, batch: Sample) -> Sample:
    batch = batch.batch if isinstance(batch, _Whole) else batch
    return batch if transform is None else transform(batch)


@dataclass
class _Maker:
    """Makes the batches of a pass. It does not refer to the loader, which can then be dropped."""

    sampler: Any
    #: Gives an `Output` if the sampler is ours, and otherwise one of PyG's.
    sample: Callable[[Array, int], Any]
    amend: _Function | None
    layout: BatchLayout
    whole: bool = False

    def __call__(self, positions: Array, key: int) -> Sample:
        batch = self.complete(self.sample(positions.reshape(-1), key))
        return _Whole(batch) if self.whole else batch

    def complete(self, out: Any) -> PygGraph:
        if self.amend is not None:
            out = self.amend(to_pyg(out) if isinstance(out, Output) else out)
        if not isinstance(out, Output):
            out = from_pyg(out, self.sampler.edge_permutation)
        return self.layout.batch(out)


class SamplingLoader(
    PygLoader,
    mixin.AffinityMixin,  # type: ignore[misc]
    mixin.MultithreadingMixin,  # type: ignore[misc]
    mixin.LogMemoryMixin,  # type: ignore[misc]
):
    input_data: Any
    _loans: tuple[borrowing.Loan, ...] = ()

    def __init__(
        self,
        data: Source,
        count: int,
        fields: Sequence[SeedField],
        transform: _Function | None,
        transform_sampler_output: _Function | None,
        filter_per_worker: bool | None,
        **options: Any,
    ) -> None:
        self.data, self.custom_cls = data, options.pop("custom_cls", None)
        self.transform, self.transform_sampler_output = transform, transform_sampler_output
        self._count, self._fields, self._store_lock = count, fields, ForkSafeLock()
        on_gpu = not is_remote(data) and data.is_cuda
        self.filter_per_worker = not on_gpu if filter_per_worker is None else filter_per_worker
        self._on_demand = filter_per_worker is False or bool(learnable(data))
        tensors = () if is_remote(data) else holdings(data).tensors
        self._on_demand |= not all(allows_threads(tensor.device) for tensor in tensors)
        self._here = self._on_demand or on_gpu
        workers = options.get("num_workers", 0)
        if self._on_demand and options.setdefault("prefetch_depth", 0):
            raise ValueError(
                "with filter_per_worker=False or features that need gradients or are on a device "
                "like MPS, a batch is made only when it is asked for: leave out prefetch_depth"
            )
        if self._here and workers > 0:
            if given := [name for name in _NEED_PROCESSES if options.get(name)]:
                raise ValueError(_no_processes(given[0]))
            options |= {"num_workers": 0, "prefetch_factor": None, "persistent_workers": False}
        options.pop("dataset", None)
        super().__init__(self._seed_batches(self._maker(())), **options)
        self._asked_workers, self._first_init = workers, self.worker_init_fn

    @property
    def _sampler(self) -> Any:
        raise NotImplementedError

    def _sampling(self) -> Callable[[Array, int], Any]:
        """What draws the subgraph around the seeds at some positions."""
        raise NotImplementedError

    def _seed_parts(self) -> tuple[object, ...]:
        """All that decides a batch, beside the sampler."""
        return tuple(vars(self.input_data).values())

    def __call__(self, index: torch.Tensor | Sequence[int]) -> PygGraph:
        """The batch of the seeds at these positions, made now, without attached features."""
        out = self.collate_fn(index)
        return out if self.filter_per_worker else self.filter_fn(out)

    def collate_fn(self, index: torch.Tensor | Sequence[int]) -> Any:
        """As in PyG, it samples, and with `filter_per_worker` goes on to `filter_fn`."""
        key = index.key if isinstance(index, Step) else fresh_key()
        index = index.reshape(-1).tolist() if isinstance(index, torch.Tensor) else index
        out = SeedBatches(self._count, self._sampling(), dict).take(Step(index, key))
        out = to_pyg(out) if isinstance(out, Output) else out
        return self.filter_fn(out) if self.filter_per_worker else out

    def filter_fn(self, out: Any) -> PygGraph:
        """As in PyG, it makes a sampler's output into a batch, and applies both transforms."""
        return _hand_over(self.transform, self._maker(()).complete(out))

    def plan(self, *args: Any, **kwargs: Any) -> "PlanReport":
        """As `gf.GraphDataLoader.plan`. It also covers node attributes that are memory maps, and
        with `device_memory` those that are matrices in memory.
        """
        self._attachments, self._loans = borrowing.give_back(self._attachments, self._loans), ()
        borrows = kwargs.get("device_memory") and not self._overridden
        nodes = {} if is_remote(self.data) else typed_stores(self.data)[0]
        for ntype, store in nodes.items():
            for name, value in () if "n_id" in store else store.items():
                lent = borrows and borrowing.is_matrix(value)
                wanted = (lent or isinstance(value, np.memmap)) and store.is_node_attr(name)
                by_row = wanted and self.data.__cat_dim__(name, value, store) == 0
                if by_row and (ntype, name) not in self._joined():
                    self.attach_ndata(name, value, None if ntype == NTYPE else ntype)
                    if lent:
                        self._loans += (borrowing.Loan(self._attachments.items[-1], store, value),)
        self._options.dataset = self._seed_batches(self._maker(self._joined()))
        return super().plan(*args, **kwargs)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _joined(self) -> set[tuple[Any, str]]:
        untyped = {"node": NTYPE, "edge": ETYPE}
        items = (item for item in self._attachments.items if item.on != "pairs")
        return {(item.type or untyped.get(item.kind), item.name) for item in items}

    def _maker(self, left_out: Any, bare: bool = False) -> _Maker:
        sampler, data, fields = self._sampler, self.data, self._fields
        if is_remote(data):
            of_edges = sampler.edge_attrs if isinstance(sampler, KernelSampler) else ()
            kind, lock = None if bare else self.custom_cls, self._store_lock
            layout: BatchLayout = StoreLayout(data, kind, fields, left_out, bare, of_edges, lock)
        else:
            layout = BatchLayout(data, fields, left_out, bare)
        return _Maker(sampler, self._sampling(), self.transform_sampler_output, layout)

    @property
    def _overridden(self) -> bool:
        names = ("collate_fn", "filter_fn")
        own = (getattr(type(self), name) is not getattr(SamplingLoader, name) for name in names)
        return any(own) or not vars(self).keys().isdisjoint(names)

    @property
    def _ours(self) -> bool:
        """Whether sampling runs no code of the user's, which may expect one call at a time."""
        return type(self._sampler) is KernelSampler and self.transform_sampler_output is None

    def _seed_batches(self, maker: _Maker) -> SeedBatches:
        described = partial(_describe, self._sampler, self._seed_parts(), self._count)
        if self._overridden:
            return SeedBatches(self._count, self._through_hooks, described, thread_safe=False)
        return SeedBatches(self._count, maker, described, self._ours and not self._on_demand)

    def _through_hooks(self, positions: Array, key: int) -> Sample:
        return SamplingLoader.__call__(self, Step(positions.reshape(-1).tolist(), key))

    def _make_samples(self, seed: int) -> LoaderSamples:
        maker = self._maker((), bare=True)
        own_ids = not is_remote(self.data) and any("n_id" in each for each in self.data.stores)
        for ids in (each["n_id"] for each in self.data.stores if "n_id" in each) if own_ids else ():
            if not torch.equal(torch.as_tensor(ids).cpu().long(), torch.arange(len(ids))):
                warn_caller(
                    "the graph has an n_id of its own, and features are joined to these samples by "
                    "that. Attach tables whose rows go by n_id, and not the graph's own attributes."
                )
        described = partial(_describe, self._sampler, self._seed_parts(), self._count, not own_ids)
        draw = partial(_take, SeedBatches(self._count, maker, described))
        options = copy.copy(self._options)
        options.dataset = range(self._count)
        return LoaderSamples(options, seed, draw, described if self._ours else None, self._ours)

    def _start(self, options: Options | None = None) -> Running:
        """`data` is looked at anew for each pass, since scripts change it between passes."""
        if not self._on_demand and (names := learnable(self.data)):
            raise ValueError(
                f"{listing(names)} came to need gradients after the loader was made, and would be "
                "read ahead of the optimizer's steps. Pass filter_per_worker=False."
            )
        self._attachments = borrowing.give_back_replaced(self._attachments, self._loans, self.data)
        options, kept = options or self._options, self._workers
        maker = self._maker(self._joined())
        options.dataset = self._options.dataset = self._seed_batches(maker)
        workers = self._workers_for(options)
        maker.whole = not self._attachments.items and self.device.type == "cpu" and not workers
        self._transform = None if self._overridden else partial(_hand_over, self.transform)
        self._workers = workers
        try:
            return super()._start(options)
        finally:
            self._workers = kept

    def _workers_for(self, options: Options) -> Workers | None:
        """PyG's mixins act on worker processes, by changing `worker_init_fn` for a while."""
        init = self.worker_init_fn
        while isinstance(init, mixin.WorkerInitWrapper):
            init = init.func
        if init is self._first_init or not self._asked_workers:
            return self._workers
        if self._here:
            raise ValueError(_no_processes("worker_init_fn"))
        with_workers = copy.copy(options)
        with_workers.num_workers = self._asked_workers
        return Workers(
            with_workers, init, {"multiprocessing_context": self.multiprocessing_context}
        )


def _take(seeds: SeedBatches, positions: Array, key: int) -> Sample:
    return seeds.take(Step(positions.tolist(), key))


def _describe(sampler: Any, seeds: tuple[object, ...], count: int, sized: bool = True) -> Fields:
    sampling = {"sampler": type(sampler).__name__, "num_seeds": count}
    sampling["seeds_hash"] = identify(*seeds, code=False)
    if not isinstance(sampler, KernelSampler):
        return {"sampling": sampling}
    topology = sampler.graph.topology
    sampling |= {"graph_hash": topology.fingerprint, "sampler": repr(sampler.hops)}
    return {"sampling": sampling} | ({"num_nodes": dict(topology.counts)} if sized else {})


def _no_processes(name: str) -> str:
    return (
        f"{name} needs worker processes, but features are read in this process if they are on a "
        "GPU or need gradients, and with filter_per_worker=False. Leave it out."
    )
