"""Refusing a size that a stray id or count implies, before it takes the machine down."""

import numpy as np

from graphfeed._util.messages import size_text

_SURELY_FITS = 1 << 28


def refuse_beyond_memory(size: int, what: str, error: type[Exception], advice: str = "") -> None:
    """Raise `error` unless `size` bytes can be had. `what` should show the count behind them."""
    if size > _SURELY_FITS and not _fits(size):
        message = f"{what} would take {size_text(size)} of memory, which is more than there is."
        raise error(f"{message} {advice}".rstrip())


def _fits(size: int) -> bool:
    import psutil

    if size > psutil.virtual_memory().total + psutil.swap_memory().total:
        return False
    try:
        np.empty(size, np.uint8)  # touches no page, but meets any limit on this process
    except MemoryError:
        return False
    return True
