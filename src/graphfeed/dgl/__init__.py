"""DGL's loaders, on graphfeed's engine. Every other name of `dgl.dataloading` is DGL's own."""

import sys
from typing import Any

from graphfeed._util.extras import import_extra

_dgl = import_extra("dgl", "use gf.GraphDataLoader", "graphfeed.dgl")

from graphfeed.dgl.minibatch_loader import DataLoader  # noqa: E402
from graphfeed.dgl.whole_graph_loader import GraphDataLoader  # noqa: E402

__all__ = ["DataLoader", "GraphDataLoader"]

sys.modules[f"{__name__}.negative_sampler"] = _dgl.dataloading.negative_sampler


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not hasattr(_dgl.dataloading, name):
        raise AttributeError(f"neither graphfeed.dgl nor dgl.dataloading has {name!r}")
    return getattr(_dgl.dataloading, name)
