"""A topology from a sparse adjacency matrix."""

import numpy as np
import pytest
import scipy.sparse
import torch

import graphfeed as gf

DENSE = np.array([[0, 0, 5.0, 0], [0, 0, 0, 0], [0, 7.0, 0, 0], [0, 0, 0, 0]])
BUYS = ("user", "buys", "item")
FORMS = {
    "csr": scipy.sparse.csr_matrix,
    "csc": scipy.sparse.csc_array,
    "coo": scipy.sparse.coo_array,
    "torch coo": lambda dense: torch.tensor(dense).to_sparse_coo(),
    "torch csr": lambda dense: torch.tensor(dense).to_sparse_csr(),
    "torch csc": lambda dense: torch.tensor(dense).to_sparse_csc(),
}


@pytest.mark.filterwarnings("ignore:Sparse .* beta")
@pytest.mark.parametrize("form", FORMS)
def test_rows_are_sources_and_edge_ids_follow_the_values(form):
    matrix = FORMS[form](DENSE)
    graph, values = (
        gf.Topology.from_edges(matrix),
        matrix.values() if "torch" in form else matrix.data,
    )
    assert (graph.num_nodes(), graph.num_edges()) == (4, 2)
    assert DENSE[tuple(end.numpy() for end in graph.edges())].tolist() == values.tolist()


def test_a_matrix_that_is_not_square_needs_two_types():
    matrix = scipy.sparse.csr_matrix(DENSE[:3])
    with pytest.raises(gf.GraphError, match=r"shape \(3, 4\).* two kinds of nodes"):
        gf.Topology.from_edges(matrix)
    assert gf.Topology.from_edges({BUYS: matrix}).counts == {"user": 3, "item": 4}
    with pytest.raises(gf.GraphError, match="no matrix counts the nodes of type 'tag'"):
        gf.Topology.from_edges({BUYS: matrix, ("item", "has", "tag"): ([0], [0])})
