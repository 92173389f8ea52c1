"""Sample a graph once, store only the structure, and replay it with prefetched features.

Names load on first use: importing PyTorch takes seconds, and `graphfeed --help` should not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphfeed.core.errors import (
    AccessError,
    CorruptStoreError,
    DatasetError,
    FeatureError,
    GraphError,
    GraphfeedError,
    GraphfeedWarning,
    IdError,
    LoaderTimeoutError,
    MissingRowError,
    MissingStorageError,
    PlanError,
    RemoteError,
    SampleError,
    StateError,
    StoreError,
    StoreExistsError,
    StoreNotFoundError,
    StoreVersionError,
)
from graphfeed.core.names import EID, NID

if TYPE_CHECKING:
    from graphfeed import transforms
    from graphfeed.core.block import Block
    from graphfeed.core.graph import Graph
    from graphfeed.core.marks import LazyFeature
    from graphfeed.datasets.dataset import Dataset, open_dataset
    from graphfeed.datasets.id_map import IdMap
    from graphfeed.datasets.importing import import_dataset
    from graphfeed.features.base import FeatureStorage
    from graphfeed.features.open import as_storage, open_features, write_redis
    from graphfeed.interop.marking import mark
    from graphfeed.loader.collate import collate
    from graphfeed.loader.loader import GraphDataLoader
    from graphfeed.sampling.batches import sample
    from graphfeed.sampling.hops import HopSampler
    from graphfeed.sampling.links import LinkSampler
    from graphfeed.sampling.negatives import Negatives
    from graphfeed.sampling.neighbor import NeighborSampler
    from graphfeed.sampling.seeds import Seeds
    from graphfeed.sampling.subgraphs import ClusterGCNSampler, SAINTSampler, ShaDowKHopSampler
    from graphfeed.sampling.topology import Topology
    from graphfeed.store.commit import commit_samples
    from graphfeed.store.job import write_samples
    from graphfeed.store.reader import SampleStore
    from graphfeed.store.writer import SampleWriter


__version__ = "0.1.0"

__all__ = [
    "EID",
    "NID",
    "AccessError",
    "Block",
    "ClusterGCNSampler",
    "CorruptStoreError",
    "Dataset",
    "DatasetError",
    "FeatureError",
    "FeatureStorage",
    "Graph",
    "GraphDataLoader",
    "GraphError",
    "GraphfeedError",
    "GraphfeedWarning",
    "HopSampler",
    "IdError",
    "IdMap",
    "LazyFeature",
    "LinkSampler",
    "LoaderTimeoutError",
    "MissingRowError",
    "MissingStorageError",
    "Negatives",
    "NeighborSampler",
    "PlanError",
    "RemoteError",
    "SAINTSampler",
    "SampleError",
    "SampleStore",
    "SampleWriter",
    "Seeds",
    "ShaDowKHopSampler",
    "StateError",
    "StoreError",
    "StoreExistsError",
    "StoreNotFoundError",
    "StoreVersionError",
    "Topology",
    "as_storage",
    "collate",
    "commit_samples",
    "import_dataset",
    "mark",
    "open_dataset",
    "open_features",
    "sample",
    "transforms",
    "write_redis",
    "write_samples",
]

_HOMES = {
    "Block": "core.block",
    "ClusterGCNSampler": "sampling.subgraphs",
    "Dataset": "datasets.dataset",
    "FeatureStorage": "features.base",
    "Graph": "core.graph",
    "GraphDataLoader": "loader.loader",
    "HopSampler": "sampling.hops",
    "IdMap": "datasets.id_map",
    "LazyFeature": "core.marks",
    "LinkSampler": "sampling.links",
    "Negatives": "sampling.negatives",
    "NeighborSampler": "sampling.neighbor",
    "SAINTSampler": "sampling.subgraphs",
    "SampleStore": "store.reader",
    "SampleWriter": "store.writer",
    "Seeds": "sampling.seeds",
    "ShaDowKHopSampler": "sampling.subgraphs",
    "Topology": "sampling.topology",
    "as_storage": "features.open",
    "collate": "loader.collate",
    "commit_samples": "store.commit",
    "import_dataset": "datasets.importing",
    "mark": "interop.marking",
    "open_dataset": "datasets.dataset",
    "open_features": "features.open",
    "sample": "sampling.batches",
    "write_redis": "features.open",
    "write_samples": "store.job",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "transforms":
            return import_module("graphfeed.transforms")
        if name not in _HOMES:
            raise AttributeError(f"module 'graphfeed' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"graphfeed.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
