"""`loader.samples`: a loader's batches as a lazy dataset, without the graph's features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import dgl
import numpy as np

from graphfeed._runtime.random import derive, permutation
from graphfeed._util.aliases import Array, Fields, Sample
from graphfeed.dgl.drawing import Drawing, seeded
from graphfeed.dgl.indices import Indices
from graphfeed.errors import SampleError
from graphfeed.graph.marks import is_mark
from graphfeed.graph.names import NID, SAMPLER_COLUMNS
from graphfeed.interop.dgl import ADAPTER
from graphfeed.interop.walk import map_leaves
from graphfeed.samples.epochs import EpochSource

_ORDER, _BATCH = 0, 1  # the two streams that an epoch draws from


@dataclass(eq=False, repr=False)
class LoaderSamples(EpochSource):
    """Batch `i` of epoch `e` depends only on `seed`, `e` and `i`."""

    count: int
    draw: Callable[[Array, int], Sample]
    batch_size: int
    shuffle: bool
    drop_last: bool
    seed: int
    thread_safe: bool = False
    _order: tuple[int, Array] | None = None

    num_epochs = None
    holds_batches = True

    def metadata(self) -> Fields:
        names = ("count", "batch_size", "shuffle", "drop_last", "seed")
        return {"loader": {name: getattr(self, name) for name in names}}

    def _length(self, epoch: int) -> int:
        return (self.count + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def _sample(self, epoch: int, index: int) -> Sample:
        start = index * self.batch_size
        positions = np.arange(start, min(start + self.batch_size, self.count))
        if self.shuffle:
            if (order := self._order) is None or order[0] != epoch:
                key = derive(self.seed, epoch, _ORDER)
                order = self._order = epoch, permutation(self.count, key)
            positions = order[1][positions]
        return self.draw(positions, derive(self.seed, epoch, _BATCH, index))


def no_samples(why: str) -> SampleError:
    return SampleError(
        f"the loader has no samples of its own, since {why}. Give the loader itself to "
        "write_samples."
    )


def draw_structure(drawing: Drawing, indices: Indices, positions: Array, key: int) -> Sample:
    if not drawing.calls_user:
        return drawing(indices.take(positions), key)
    with seeded(key):
        return without_features(drawing(indices.take(positions), key), drawing.graph)


def without_features(sample: Sample, parent: object = None) -> Sample:
    """Without marks or columns of `parent` that ids can bring back. A store keeps all the rest."""
    frames = parent._node_frames + parent._edge_frames if isinstance(parent, dgl.DGLGraph) else ()
    tables = {id(column.storage) for frame in frames for column in frame.values()}
    return map_leaves(sample, partial(_stripped, tables))


def _stripped(tables: set[int], leaf: Any) -> object:
    if not isinstance(leaf, dgl.DGLGraph):
        return leaf
    graph, own = ADAPTER.copy(leaf), set()
    for frame in graph._node_frames + graph._edge_frames:
        for name, column in list(frame._columns.items()):
            joinable = column.id_ is None if is_mark(column) else id(column.storage) in tables
            if name != NID and joinable and NID in frame:
                del frame[name]
            elif name != NID and not is_mark(column):
                own.add(name)
    if own:
        ADAPTER.set_attr(graph, SAMPLER_COLUMNS, tuple(sorted(own)))
    return graph
