"""The graphs of a set that has many, such as molecules, one at a time."""

import operator

import numpy as np
import torch
from torch.utils.data import Dataset

from graphfeed._util.aliases import Array
from graphfeed.graph.graph import Graph
from graphfeed.graph.names import EID, NID
from graphfeed.topology.relation import unsigned
from graphfeed.topology.topology import Topology


class SmallGraphs(Dataset[tuple[Graph, torch.Tensor]]):
    """`(graph, label)` for the graphs of these `numbers`. Each holds ids, and no features."""

    def __init__(self, whole: Topology, sizes: Array, numbers: Array, labels: torch.Tensor) -> None:
        self._whole, self._numbers, self._labels = whole, numbers, labels
        self._firsts = np.concatenate([[0], np.cumsum(sizes)])
        self.id_fingerprints = whole.id_fingerprints

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: int) -> tuple[Graph, torch.Tensor]:
        number = self._numbers[operator.index(index)]
        (relation,) = self._whole.relations.values()
        first, end = self._firsts[number : number + 2].tolist()
        starts = relation.indptr[first : end + 1]
        entries = slice(starts[0], starts[-1])
        dst = np.repeat(np.arange(end - first), np.diff(starts))
        graph = Graph((relation.sources[entries].astype(np.int64) - first, dst), end - first)
        graph.ndata[NID] = torch.arange(first, end)
        graph.edata[EID] = torch.from_numpy(unsigned(relation.signed_ids[entries])).long()
        return graph, self._labels[index]
