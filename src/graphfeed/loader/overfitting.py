"""Lightning's `Trainer(overfit_batches=)`, which wants the same batches in every epoch.

Lightning gets them by building a new `DataLoader`, and refuses any other loader unless its sampler
is sequential. It tells the loader nothing, so the loader looks for the trainer that is calling it.
"""

import copy
import inspect
from typing import Any

from torch.utils.data import BatchSampler, SequentialSampler

from graphfeed.loader.options import Options
from graphfeed.loader.order import EpochSampler

_TRAINERS = ("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer")


def calling_trainer() -> Any:
    """The trainer of Lightning's from which this call comes, or None."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__") in _TRAINERS and (trainer := frame.f_locals.get("self")):
            return trainer
    return None


def is_asked_for() -> bool:
    trainer = calling_trainer()
    return bool(trainer and trainer.overfit_batches and trainer.state.fn == "fit")


def in_order(options: Options) -> Options:
    """The options with the dataset's own order in place of theirs, as Lightning would have it."""
    options = copy.copy(options)
    options.shuffle = False
    if not options.use_ddp:  # with it, a sampler of the user's is what splits the ranks
        options.sampler = None
        if isinstance(options.batch_sampler, BatchSampler):
            options.batch_sampler = copy.copy(options.batch_sampler)
            options.batch_sampler.sampler = SequentialSampler(options.dataset)
    return options


class InOrder(SequentialSampler):
    """What the trainer sees as `loader.sampler`."""

    def __init__(self, sampler: EpochSampler) -> None:
        super().__init__(sampler)
        self.set_epoch = sampler.set_epoch
