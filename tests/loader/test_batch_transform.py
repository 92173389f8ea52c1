"""The loader's `transform`, and transforms of the dataset that come too early."""

import threading

import pytest
import torch
from support import NODES, assert_same, topology

import graphfeed as gf
from graphfeed.transforms import Map

X = torch.arange(NODES * 3.0).view(-1, 3)


def loader_of(dataset=None, name="x", **options):
    loader = gf.GraphDataLoader(hops() if dataset is None else dataset, **options)
    loader.attach_ndata(name, X)
    return loader


def hops(format="native"):
    return gf.sample(topology(), range(24), gf.HopSampler([2]), batch_size=8, format=format)


def test_the_transform_gets_each_joined_batch_on_another_thread():
    loader = loader_of(transform=lambda batch: (batch.ndata["x"], threading.get_ident()))
    rows, threads = zip(*loader, strict=True)
    assert_same(list(rows), [X[batch.ndata[gf.NID]] for batch in hops()])
    assert threading.get_ident() not in threads
    assert "transform" in str(loader.stats)


def test_a_transform_must_return_the_batch():
    with pytest.raises(gf.SampleError, match="must return the batch"):
        list(loader_of(transform=lambda batch: None))
    with pytest.raises(TypeError, match="transform must be a function"):
        loader_of(transform="normalize")


@pytest.mark.interop
@pytest.mark.parametrize("way", ["alone", "composed", "in a function", "by its code"])
def test_a_pyg_transform_that_runs_before_the_join_is_named(pyg, way):
    transforms = pyg.transforms
    normalize = transforms.NormalizeFeatures()
    early = {
        "alone": normalize,
        "composed": transforms.Compose([transforms.ToDevice("cpu"), normalize]),
        "in a function": lambda data: normalize(data),
        "by its code": transforms.Constant(),
    }[way]
    name = "Constant" if way == "by its code" else "NormalizeFeatures"
    with pytest.warns(gf.GraphfeedWarning, match=f"Map applies {name} before the loader joins 'x'"):
        list(loader_of(Map(hops("pyg"), early)))
    assert len(list(loader_of(Map(hops("pyg"), early), name="other"))) == 3
    expected = [early(batch) for batch in loader_of(hops("pyg"))]
    assert_same(list(loader_of(hops("pyg"), transform=early)), expected)


@pytest.mark.interop
@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_pyg_transform_of_the_structure_gets_no_warning(pyg):
    for batch in loader_of(Map(hops("pyg"), pyg.transforms.ToSparseTensor())):
        assert_same(batch.x, X[batch.n_id])
