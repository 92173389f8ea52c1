"""`loader.samples`: a loader's batches as a lazy dataset, without the graph's features."""

from functools import partial
from typing import Any

import dgl

from graphfeed._util.aliases import Array, Fields, Sample
from graphfeed.dgl.drawing import Drawing, seeded
from graphfeed.dgl.indices import Indices
from graphfeed.errors import SampleError
from graphfeed.graph.marks import is_mark
from graphfeed.graph.names import NID, SAMPLER_COLUMNS
from graphfeed.interop.dgl import ADAPTER
from graphfeed.interop.walk import map_leaves
from graphfeed.loader.loader_samples import LoaderSamples


class StructureSamples(LoaderSamples):
    """It deals out and draws as `gf.sample` does with the same seed."""

    _order_stream, _batch_stream = 0, (1,)

    identity = None

    def metadata(self) -> Fields:
        batching = {"count": len(self._options.dataset)} | self._batching()
        return {"loader": batching} | (self._described() if self._described else {})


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
