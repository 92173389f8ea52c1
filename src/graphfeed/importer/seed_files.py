"""Seeds from a file of original ids."""

from typing import Any

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.dataset.dataset import Dataset
from graphfeed.graph.names import AnyType
from graphfeed.importer.inputs import Files, Inputs
from graphfeed.importer.node_numbers import numbers_in
from graphfeed.importer.readers.edge_lists import read_edges
from graphfeed.importer.readers.splits import read_members
from graphfeed.io.urls import Url
from graphfeed.tables.read_options import Options


def read_seeds(data: Dataset, url: Url, type_: AnyType, storage_options: Any) -> Array:
    """Node numbers or a mask, for a node type. For an edge type, two rows of node numbers."""
    text = not any(data.ids(each).numeric for each in np.atleast_1d(type_)[::2].tolist())
    options = Options(text_ids=text)
    files = Files(options, {}, storage_options, None).find(url, True)
    if isinstance(type_, str):
        members = read_members(files, None)
        return members if isinstance(members, np.ndarray) else numbers_in(data.ids(type_), members)
    read_edges(inputs := Inputs(), type_, files, None, None)
    ends = zip(type_[::2], inputs.edges[type_], strict=True)
    return np.array([numbers_in(data.ids(ntype), ids) for ntype, ids in ends])
