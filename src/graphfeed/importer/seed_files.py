"""Seeds from a file of original ids."""

import numpy as np

from graphfeed._util.aliases import Array, StorageOptions
from graphfeed.dataset.dataset import Dataset
from graphfeed.graph.names import AnyType
from graphfeed.importer.inputs import Inputs
from graphfeed.importer.readers.edge_lists import read_edges
from graphfeed.importer.readers.split_files import read_members
from graphfeed.io.urls import Url
from graphfeed.tables.id_join import numbers_in
from graphfeed.tables.read_options import Options


def read_seeds(data: Dataset, url: Url, type_: AnyType, remote: StorageOptions | None) -> Array:
    """Node numbers or a mask, for a node type. For an edge type, two rows of node numbers."""
    maps = [data.ids(ntype) for ntype in ([type_] if isinstance(type_, str) else type_[::2])]
    inputs = Inputs(Options(text_ids=not any(each.numeric for each in maps)), remote)
    if isinstance(type_, str):
        members = read_members(inputs, url)
        return members if isinstance(members, np.ndarray) else numbers_in(maps[0], members)
    read_edges(inputs, type_, inputs.find(url), None)
    return np.array(list(map(numbers_in, maps, inputs.edges[type_])))
