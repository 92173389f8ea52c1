import pickle

import numpy as np
import pytest
import scipy.sparse
import torch
from support import assert_same, ring

import graphfeed as gf

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

DENSE = torch.tensor([[0.0, 2, 0, 1], [0, 0, 0, 0], [3, 0, 4, 5], [0, 6, 0, 0], [0] * 4, [7] * 4])
FORMS = {
    "coo": DENSE.to_sparse,
    "csr": DENSE.to_sparse_csr,
    "csc": DENSE.to_sparse_csc,
    "bsr": lambda: DENSE.to_sparse_bsr((2, 2)),
    "dense rows": lambda: DENSE.to_sparse(1),
    "torch_sparse": lambda: pytest.importorskip("torch_sparse").SparseTensor.from_dense(DENSE),
    **{
        name: lambda name=name: getattr(scipy.sparse, name)(DENSE.numpy())
        for name in ("csr_matrix", "csc_array", "coo_array", "lil_matrix", "dok_matrix")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_sparse_features_are_joined_as_dense_rows(form):
    graph = ring(first=1)
    loader = gf.GraphDataLoader([graph], batch_size=None)
    loader.attach_ndata("x", FORMS[form]())
    loader.attach_edata("w", FORMS[form]())
    [batch] = pickle.loads(pickle.dumps(loader))
    assert_same([batch.ndata["x"], batch.edata["w"]], [DENSE[1:], DENSE[1:].flip(0)])


@pytest.mark.parametrize(
    "dense", [DENSE[:, 1].long(), DENSE.view(6, 2, 2).bfloat16(), DENSE > 2, 0 * DENSE]
)
def test_rows_of_any_shape_and_type(dense):
    storage = gf.as_storage(dense.to_sparse())
    for ids in ([5, 0, 1, 5], [], [[2], [3]]):
        assert_same(storage.fetch(ids, "cpu"), dense[torch.tensor(ids, dtype=torch.int64)])
    with pytest.raises(gf.IdError, match="no row 6"):
        storage.fetch([6], "cpu")


def test_entries_in_one_place_add_up():
    repeats = scipy.sparse.csr_matrix(([1, 2], [1, 1], [0, 2]), (1, 2))
    tensor = torch.sparse_coo_tensor([[0, 0], [1, 1]], [1, 2], (1, 2), check_invariants=True)
    for matrix in (repeats, tensor):
        assert gf.as_storage(matrix).fetch([0], "cpu").tolist() == [[0, 3]]
    assert repeats.nnz == 2


def test_a_matrix_that_could_never_be_dense():
    size = 1_000_000
    rows = gf.as_storage(scipy.sparse.identity(size, np.float32, "csr")).fetch([7, size - 1], "cpu")
    assert rows.nonzero().tolist() == [[0, 7], [1, size - 1]]


def test_a_users_storage_may_answer_with_sparse_rows():
    class Words(gf.FeatureStorage):
        def fetch(self, indices, device, pin_memory=False):
            return DENSE[indices].to_sparse_csr()

    loader = gf.GraphDataLoader([ring()], batch_size=None)
    loader.attach_ndata("x", Words())
    assert_same(next(iter(loader)).ndata["x"], DENSE[:5])
