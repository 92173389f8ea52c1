"""What `graphfeed.pyg` and `graphfeed.dgl` share: a loader whose every pass is drawn anew."""

import copy
import random
from collections.abc import Mapping
from functools import partial
from typing import Any

from graphfeed._runtime.kernel_cache import KernelCache
from graphfeed._util.aliases import Fields
from graphfeed._util.arguments import whole_number
from graphfeed.errors import StateError
from graphfeed.loader.iterator import LoaderIterator, Running
from graphfeed.loader.loader import GraphDataLoader, draw_seed
from graphfeed.loader.seed_batches import SeedBatches
from graphfeed.samples.source import AnyDataset

_FOR_PROCESSES = ("worker_init_fn", "multiprocessing_context")
# Those who come from a precompiled loader would take the first run's wait for our speed.
KernelCache.announces = True


class RedrawingLoader(GraphDataLoader):
    """Each `iter()` takes a seed from a global generator, also after a `break`, as the peers' do.

    Only a pass that goes on from a loaded state does not. With `use_ddp`, the order still follows
    `ddp_seed` and the epoch, since the ranks must agree on it.

    Seeds are sampled on all cores by threads, which is faster than by processes. So `num_workers`
    starts processes only for other datasets, or beside an argument that speaks of processes.
    """

    def __init__(self, dataset: AnyDataset, *, seed: int | None = None, **options: Any) -> None:
        self._asked_workers = options.get("num_workers", 0)
        on_threads = isinstance(dataset, SeedBatches) and dataset.thread_safe
        if on_threads and self._asked_workers > 0 and not any(map(options.get, _FOR_PROCESSES)):
            options |= {"num_workers": 0, "prefetch_factor": None, "persistent_workers": False}
        if not options.get("use_ddp"):
            options.setdefault("shard", False if isinstance(dataset, SeedBatches) else None)
        generator = options.pop("generator", None)
        super().__init__(dataset, seed=options.get("ddp_seed", 0), **options)
        self.generator, self._options.reseeded = generator, not self.use_ddp
        # Older releases of PyTorch cannot pickle a generator of theirs.
        self._own = None if seed is None else random.Random(whole_number(seed, "seed", None))

    num_workers = property(lambda self: self._asked_workers)

    def _fresh_seed(self) -> int:
        """From `seed=`, `generator=` or PyTorch's global generator. JSON holds it exactly."""
        if self._own is not None:
            return self._own.getrandbits(53)
        return draw_seed(self.generator)

    def __iter__(self) -> LoaderIterator:
        seed = self._options.draw_seed if self._progress.resuming else self._fresh_seed()
        return self._pass(partial(self._start_with, seed))

    def _start_with(self, seed: int) -> Running:
        options = self._options
        options.draw_seed, options.seed = seed, options.seed if options.use_ddp else seed
        self._progress.restarts = 0  # a pass after a `break` repeats nothing
        return self._start(copy.copy(options))

    def state_dict(self) -> Fields:
        return super().state_dict() | {"draw_seed": self._options.draw_seed}

    def load_state_dict(self, state_dict: Mapping[str, object]) -> None:
        seed = state_dict.get("draw_seed") if isinstance(state_dict, Mapping) else None
        if type(seed) is not int:
            raise StateError(f"this is not a state from {type(self).__name__}.state_dict()")
        super().load_state_dict(state_dict)
        self._options.draw_seed = seed
