"""What the three loaders share: PyTorch's arguments, `samples`, and Lightning's ranks."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from torch.utils.data import DistributedSampler

from graphfeed._util.messages import warn_caller
from graphfeed.loader.iterator import LoaderIterator
from graphfeed.loader.overfitting import calling_trainer
from graphfeed.loader.redrawing import RedrawingLoader
from graphfeed.samples.source import AnyDataset, SampleSource


class PygLoader(RedrawingLoader):
    def __init__(self, dataset: AnyDataset, own_collate: Any = None, **options: Any) -> None:
        if options.pop("collate_fn", None) is not None:
            warn_caller(f"{type(self).__name__} makes its own batches, and ignores collate_fn")
        self._told_of_ranks = "use_ddp" in options or "shard" in options
        super().__init__(dataset, collate_fn=own_collate, **options)

    @cached_property
    def samples(self) -> SampleSource:
        """The batches before `transform` and without attached features, as a lazy dataset.

        It has endless epochs, and a seed of its own that is drawn when it is first asked for.
        """
        return self._make_samples(self._fresh_seed())

    def _make_samples(self, seed: int) -> SampleSource:
        raise NotImplementedError

    def __len__(self) -> int:
        self._split_for_lightning()
        return super().__len__()

    def __iter__(self) -> LoaderIterator:
        self._split_for_lightning()
        return super().__iter__()

    def _get_iterator(self) -> LoaderIterator:
        (iterator := self.__iter__()).begin()
        return iterator

    def load_state_dict(self, state_dict: Mapping[str, object]) -> None:
        self._split_for_lightning()
        super().load_state_dict(state_dict)

    def _split_for_lightning(self) -> None:
        """Lightning splits only PyTorch's own loaders among the ranks, so this one does it."""
        options = self._options
        trainer = None if self._told_of_ranks or not options.map_style else calling_trainer()
        if trainer is None or trainer.world_size == 1:
            return
        connector = trainer._accelerator_connector
        if not (connector.use_distributed_sampler and connector.is_distributed):
            return
        if options.sampler is None and options.batch_sampler is None:
            options.use_ddp, options.shard, options.reseeded = True, None, False
            options.seed = int(os.environ.get("PL_GLOBAL_SEED", "0"))
            self._told_of_ranks = True
        elif not isinstance(
            getattr(options.batch_sampler, "sampler", options.sampler), DistributedSampler
        ):
            raise ValueError(
                "Lightning cannot split this loader's sampler among the ranks. Give each rank a "
                "sampler of its own share, and pass shard=False."
            )
