"""PyG's loaders, on graphfeed's engine. They need neither `pyg-lib` nor `torch-sparse`."""

from graphfeed.pyg.collating_loader import DataLoader
from graphfeed.pyg.link_neighbor_loader import LinkNeighborLoader
from graphfeed.pyg.neighbor_loader import NeighborLoader

__all__ = ["DataLoader", "LinkNeighborLoader", "NeighborLoader"]
