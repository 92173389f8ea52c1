"""`graphfeed.dgl.DataLoader`."""

import copy
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NoReturn

import dgl
import torch
from dgl.dataloading.dataloader import restore_parent_storage_columns

from graphfeed._runtime.random import derive
from graphfeed._util.aliases import Device, Sample
from graphfeed._util.arguments import whole_number
from graphfeed.dgl.drawing import Drawing, seed_from_dgl
from graphfeed.dgl.graph_columns import WithGraph
from graphfeed.dgl.indices import Indices, are_ids, share_of
from graphfeed.dgl.structure_only import StructureSamples, draw_structure, no_samples
from graphfeed.interop.walk import map_leaves
from graphfeed.loader.iterator import LoaderIterator, Running
from graphfeed.loader.ranks import rank_and_world
from graphfeed.loader.redrawing import RedrawingLoader
from graphfeed.loader.seed_batches import SeedBatches

if TYPE_CHECKING:
    from graphfeed.planning.report import PlanReport

_NOT_FOR_SEEDS = ("collate_fn", "pack", "follow_batch", "exclude_keys", "shard", "ddp_tail")
_ON_THE_CPU = "graphfeed samples on the CPU, and copies each batch to `device` ahead of its use"


class DataLoader(RedrawingLoader):
    """DGL's `DataLoader`: it samples around each batch of `indices`, and gives DGL's batches.

    DGL's `NeighborSampler`, `MultiLayerFullNeighborSampler` and `ShaDowKHopSampler` run on
    graphfeed's kernels, also inside `as_edge_prediction_sampler`. Any other sampler, a subclass of
    those included, is called as DGL calls it. The methods are those of `gf.GraphDataLoader`.

    Args:
        graph: A `DGLGraph` on the CPU, or any object that the sampler takes for one.
        indices: Node or edge ids, a dict of those by type, or an iterable of batches of them.
        graph_sampler: An object with `sample(graph, indices)`.
        device: Where the batches end up. The default is the CPU.
        use_ddp: Whether each rank takes its own run of the indices.
        ddp_seed: With `use_ddp`, it decides the shuffle.
        batch_size: The number of indices in a batch.
        drop_last: Whether to leave out a last batch that is not full.
        shuffle: Whether each pass deals the indices into batches anew.
        use_prefetch_thread: Whether batches are prepared ahead. By default they are, unless that
            would move your own sampling code off the training loop's thread for a model on the CPU.
        use_alternate_streams: Copies to a GPU always use a side stream, so False is an error there.
        pin_prefetcher: Copies to a GPU always use pinned memory, so False is an error there.
        use_uva: True is an error, since sampling runs on the CPU.
        gpu_cache: Giving one is an error. Call `plan(device_memory=)` instead.
        **kwargs: PyTorch's loader arguments, and `prefetch_depth`, `seed` and `transform`.

    Example:
        ```python
        import dgl
        from graphfeed.dgl import DataLoader, NeighborSampler

        g = dgl.rand_graph(10_000, 90_000)
        g.ndata["feat"] = torch.rand(10_000, 64)
        sampler = NeighborSampler([10, 10], prefetch_node_feats=["feat"])
        for input_nodes, output_nodes, blocks in DataLoader(g, train_ids, sampler, batch_size=256):
            x = blocks[0].srcdata["feat"]
        ```
    """

    def __init__(
        self,
        graph: Any,
        indices: Any,
        graph_sampler: Any,
        device: Device | None = None,
        use_ddp: bool = False,
        ddp_seed: int = 0,
        batch_size: int = 1,
        drop_last: bool = False,
        shuffle: bool = False,
        use_prefetch_thread: bool | None = None,
        use_alternate_streams: bool | None = None,
        pin_prefetcher: bool | None = None,
        use_uva: bool = False,
        gpu_cache: dict[str, dict[str, int]] | None = None,
        **kwargs: Any,
    ) -> None:
        device = torch.device("cpu" if device is None else device)
        _check_objects(graph, graph_sampler, kwargs)
        _check_transfer(device, use_alternate_streams, pin_prefetcher, use_uva, gpu_cache)
        self.graph, self.indices, self.graph_sampler = graph, indices, graph_sampler
        self.shuffle, self.ddp_seed, self.use_uva = shuffle, ddp_seed, use_uva
        self._drawing = drawing = Drawing(graph, graph_sampler)
        self._ranks = rank_and_world() if use_ddp else None
        self._ids = ids = Indices(indices) if are_ids(indices) else None
        if ids is None:
            if batch_size not in (1, None) or drop_last or use_ddp:
                raise ValueError(
                    "indices that come in batches take no batch_size, drop_last or use_ddp"
                )
            dataset, kwargs["collate_fn"], kwargs["batch_size"] = indices, drawing.of_batch, None
        else:
            rank, world = self._ranks or (0, 1)
            share = share_of(len(ids), rank, world, drop_last) if use_ddp else None
            dataset = SeedBatches(
                len(ids if share is None else share),
                partial(drawing.at, ids, share),
                partial(drawing.describe, ids, world),
                not drawing.calls_user,
            )
            batch_size = whole_number(batch_size, "batch_size", 1)
            kwargs |= {"batch_size": batch_size, "drop_last": drop_last, "shuffle": shuffle}
            kwargs |= {"use_ddp": use_ddp, "ddp_seed": ddp_seed, "shard": False}
        if use_prefetch_thread is None:
            # Global generators give the same draws twice only on the thread that seeded them.
            elsewhere = device.type != "cpu" or kwargs.get("num_workers") or kwargs.get("timeout")
            use_prefetch_thread = bool(elsewhere) or not (drawing.calls_user or ids is None)
        if not use_prefetch_thread:
            kwargs.setdefault("prefetch_depth", 0)
        super().__init__(dataset, device=device, **kwargs)
        if self._workers is not None and isinstance(graph, dgl.DGLGraph):
            self._transform = partial(_restore, graph, self._transform)
            if drawing.calls_user:
                graph.create_formats_()  # or each worker would make its own

    @cached_property
    def samples(self) -> StructureSamples:
        """The batches of all ranks' indices as a lazy dataset of structure, for `write_samples`."""
        options = copy.copy(self._options)
        if self._ids is None or options.sampler is not None or options.batch_sampler is not None:
            raise no_samples("it does not make the batches of indices itself")
        drawing = Drawing(self.graph, self.graph_sampler, features=False)
        options.dataset = range(len(self._ids))
        draw, seed = partial(draw_structure, drawing, self._ids), self._fresh_seed()
        return StructureSamples(options, seed, draw, drawing.exposure, not drawing.calls_user)

    def plan(self, *args: Any, **kwargs: Any) -> "PlanReport":
        """As `gf.GraphDataLoader.plan`, for attached features and the sampler's prefetched ones."""
        self._drawing.refresh()
        self._attachments = WithGraph(self._attachments.items, self.graph)
        return super().plan(*args, **kwargs)

    def enable_cpu_affinity(self, *args: object, **kwargs: object) -> NoReturn:
        """An error, since there are no worker processes to pin."""
        raise NotImplementedError(
            "enable_cpu_affinity pins worker processes, but graphfeed samples on threads. Leave "
            "it out; GRAPHFEED_THREADS limits the number of those."
        )

    def __iter__(self) -> LoaderIterator:
        if self._ranks not in (None, rank_and_world()):
            raise RuntimeError("with use_ddp, make the loader after init_process_group")
        self._drawing.refresh()
        if self._ids is None and self.shuffle:
            self.indices.shuffle()
        return super().__iter__()

    def _fresh_seed(self) -> int:
        if self._drawing.follows_dgl_seed and self._own is None and self.generator is None:
            return seed_from_dgl()
        return super()._fresh_seed()

    def _start_with(self, seed: int) -> Running:
        self._attachments = WithGraph(self._attachments.items, self.graph)
        if self.use_ddp and self._progress.restarts:  # the epoch stands still after a `break`
            self._options.seed = derive(self._options.seed) >> 11
        return super()._start_with(seed)


def _restore(graph: dgl.DGLGraph, transform: Any, batch: Sample) -> Sample:
    """Workers send the graph's columns without their rows, which this process has."""
    batch = map_leaves(batch, lambda leaf: restore_parent_storage_columns(leaf, graph))
    return batch if transform is None else transform(batch)


def _check_objects(graph: Any, sampler: Any, options: dict[str, Any]) -> None:
    if given := [name for name in _NOT_FOR_SEEDS if name in options]:
        raise TypeError(f"DataLoader takes no {given[0]}: its sampler makes the batches")
    if isinstance(sampler, type) or not callable(getattr(sampler, "sample", None)):
        raise TypeError(f"graph_sampler must be an object with sample(), but is {sampler!r}")
    if type(sampler).__module__.startswith("graphfeed."):
        raise TypeError("graph_sampler must be in DGL's style; graphfeed's own go to gf.sample")
    if isinstance(graph, dgl.distributed.DistGraph):
        raise TypeError("a DistGraph needs DGL's DistNodeDataLoader or DistEdgeDataLoader")
    if isinstance(graph, dgl.DGLGraph) and graph.device.type != "cpu":
        raise ValueError(f"the graph is on {graph.device}, but {_ON_THE_CPU}. Pass graph.cpu().")


def _check_transfer(
    device: torch.device, streams: bool | None, pin: bool | None, uva: bool, cache: object
) -> None:
    if uva:
        raise ValueError(f"use_uva=True cannot be honoured: {_ON_THE_CPU}. Leave it out.")
    if cache:
        raise ValueError(
            "gpu_cache cannot be honoured. Leave it out, and keep the most used rows on the GPU "
            "with plan(device_memory=), or a whole feature with attach_ndata(name, rows.cuda())."
        )
    if device.type != "cuda" and pin:
        raise ValueError("pin_prefetcher=True needs a CUDA device")
    if device.type == "cuda" and False in (streams, pin):
        name = "pin_prefetcher" if pin is False else "use_alternate_streams"
        raise ValueError(
            f"{name}=False cannot be honoured: copies to a GPU always go from pinned memory, on a "
            "side stream. Leave it out."
        )
