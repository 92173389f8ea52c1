"""Sample minibatches of a graph, store only their structure, and load them with their features.

Names load on first use: importing PyTorch takes seconds, and `graphfeed --help` should not.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from graphfeed import _released, errors
from graphfeed.errors import *  # noqa: F403

if TYPE_CHECKING:
    from graphfeed import transforms as transforms
    from graphfeed.dataset.dataset import Dataset as Dataset
    from graphfeed.dataset.dataset import open_dataset as open_dataset
    from graphfeed.dataset.id_map import IdMap as IdMap
    from graphfeed.features.opening import as_storage as as_storage
    from graphfeed.features.opening import open_features as open_features
    from graphfeed.features.opening import write_redis as write_redis
    from graphfeed.features.quantizing import quantize as quantize
    from graphfeed.features.storage import FeatureStorage as FeatureStorage
    from graphfeed.graph.block import Block as Block
    from graphfeed.graph.graph import Graph as Graph
    from graphfeed.graph.marks import LazyFeature as LazyFeature
    from graphfeed.graph.names import EID as EID
    from graphfeed.graph.names import NID as NID
    from graphfeed.importer.databases.importing_tables import import_tables as import_tables
    from graphfeed.importer.importing import import_dataset as import_dataset
    from graphfeed.interop.marking import mark as mark
    from graphfeed.loader.collate import collate as collate
    from graphfeed.loader.layerwise import layerwise as layerwise
    from graphfeed.loader.loader import GraphDataLoader as GraphDataLoader
    from graphfeed.samples.source import SampleSource as SampleSource
    from graphfeed.sampling.batches import sample as sample
    from graphfeed.sampling.hops import HopSampler as HopSampler
    from graphfeed.sampling.labor import LaborSampler as LaborSampler
    from graphfeed.sampling.links import LinkSampler as LinkSampler
    from graphfeed.sampling.negatives import Negatives as Negatives
    from graphfeed.sampling.neighbor import NeighborSampler as NeighborSampler
    from graphfeed.sampling.sampler import Sampler as Sampler
    from graphfeed.sampling.seeds import Seeds as Seeds
    from graphfeed.sampling.subgraphs import ClusterGCNSampler as ClusterGCNSampler
    from graphfeed.sampling.subgraphs import SAINTSampler as SAINTSampler
    from graphfeed.sampling.subgraphs import ShaDowKHopSampler as ShaDowKHopSampler
    from graphfeed.store.commit import commit_samples as commit_samples
    from graphfeed.store.job import write_samples as write_samples
    from graphfeed.store.reader import SampleStore as SampleStore
    from graphfeed.store.writer import SampleWriter as SampleWriter
    from graphfeed.topology.propagation import propagate as propagate
    from graphfeed.topology.topology import Topology as Topology

__version__ = "0.1.0"

_EXPORTS = {
    "dataset.dataset": ["Dataset", "open_dataset"],
    "dataset.id_map": ["IdMap"],
    "errors": [name for name in vars(errors) if not name.startswith("_")],
    "features.opening": ["as_storage", "open_features", "write_redis"],
    "features.quantizing": ["quantize"],
    "features.storage": ["FeatureStorage"],
    "graph.block": ["Block"],
    "graph.graph": ["Graph"],
    "graph.marks": ["LazyFeature"],
    "graph.names": ["EID", "NID"],
    "importer.databases.importing_tables": ["import_tables"],
    "importer.importing": ["import_dataset"],
    "interop.marking": ["mark"],
    "loader.collate": ["collate"],
    "loader.layerwise": ["layerwise"],
    "loader.loader": ["GraphDataLoader"],
    "samples.source": ["SampleSource"],
    "sampling.batches": ["sample"],
    "sampling.hops": ["HopSampler"],
    "sampling.labor": ["LaborSampler"],
    "sampling.links": ["LinkSampler"],
    "sampling.negatives": ["Negatives"],
    "sampling.neighbor": ["NeighborSampler"],
    "sampling.sampler": ["Sampler"],
    "sampling.seeds": ["Seeds"],
    "sampling.subgraphs": ["ClusterGCNSampler", "SAINTSampler", "ShaDowKHopSampler"],
    "store.commit": ["commit_samples"],
    "store.job": ["write_samples"],
    "store.reader": ["SampleStore"],
    "store.writer": ["SampleWriter"],
    "topology.propagation": ["propagate"],
    "topology.topology": ["Topology"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted([*_HOMES, "transforms"])

    def __getattr__(name: str) -> object:
        if name == "transforms":
            return import_module("graphfeed.transforms")
        if name not in _HOMES:
            raise AttributeError(f"module 'graphfeed' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"graphfeed.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_released.install()
