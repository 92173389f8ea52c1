import copy
import pickle

import pytest
import torch
from support import assert_same, edata, ndata, plain, ring, sampled
from torch.utils.data import DataLoader, IterableDataset

import graphfeed as gf
from graphfeed.transforms import (
    Map,
    SetBlockListLazyFeatures,
    SetPairGraphLazyFeatures,
    SetSubgraphLazyFeatures,
    Transform,
)


class Add(Transform):
    def __init__(self, dataset, amount):
        super().__init__(dataset)
        self.amount = amount

    def apply(self, sample):
        return sample + self.amount


def test_a_transform_has_the_style_of_its_dataset():
    mapped, streamed = Add([1, 2], 10), Add(iter([1, 2]), 10)
    assert (len(mapped), mapped[1], list(mapped)) == (2, 12, [11, 12])
    assert isinstance(mapped, Add)
    assert not isinstance(mapped, IterableDataset)
    assert isinstance(streamed, IterableDataset)
    assert not hasattr(streamed, "__len__")
    assert list(DataLoader(Map(streamed, str), batch_size=None)) == ["11", "12"]
    assert len(Add({1, 2, 3}, 0)) == 3


@pytest.mark.parametrize("dataset", [[1, 2], {1, 2}])
def test_transforms_can_be_pickled_and_copied(dataset):
    transform = Map(Add(dataset, 10), abs)
    for twin in (pickle.loads(pickle.dumps(transform)), copy.deepcopy(transform)):
        assert type(twin) is type(transform)
        assert list(twin) == [11, 12]


def test_epochs_are_passed_on():
    batches = sampled(shuffle=True)
    seeds = Map(Map(batches, lambda sample: sample[1]), torch.neg)
    assert seeds.num_epochs is None
    assert_same(seeds.epoch(3)[1], -batches.epoch(3)[1][1])
    assert_same(seeds[1], -batches[1][1])
    assert not hasattr(Add([1], 1), "epoch")


def test_an_index_error_inside_does_not_pass_for_the_end():
    with pytest.raises(IndexError):
        list(Map([[1], []], lambda sample: sample[0]))


def test_block_marks_go_where_they_should_and_the_sample_is_unchanged(block_kind):
    samples = list(sampled(format=block_kind))
    before = plain(samples)
    _, _, (first, last) = SetBlockListLazyFeatures(samples, ["x"], "y", ["w"])[0]
    assert (set(first.srcdata), set(first.dstdata)) == ({gf.NID, "x"}, {gf.NID})
    assert (set(last.srcdata), set(last.dstdata)) == ({gf.NID}, {gf.NID, "input_id", "y"})
    assert first.edata["w"].name == last.edata["w"].name == "w"
    assert plain(samples) == before


def test_subgraph_and_pair_marks(kind):
    graph = ring(kind)
    before = plain(graph)
    for marked in (
        SetSubgraphLazyFeatures([graph], ["x"], ["w"])[0],
        SetSubgraphLazyFeatures([(1, 2, graph)], ["x"], ["w"])[0][2],
    ):
        assert (ndata(marked, "x").name, edata(marked, "w").name) == ("x", "w")
        assert type(marked) is type(graph)
    assert edata(SetPairGraphLazyFeatures([(0, graph, [])], ["y"])[0][1], "y").name == "y"
    assert plain(graph) == before


@pytest.mark.parametrize(
    ("transform", "sample", "words"),
    [
        (SetBlockListLazyFeatures, (1, ring()), r"list of blocks, but got \(int, Graph\)"),
        (SetBlockListLazyFeatures, (1, []), "list of blocks"),
        (SetBlockListLazyFeatures, (), "list of blocks"),
        (SetBlockListLazyFeatures, {"blocks": []}, "but got dict"),
        (SetPairGraphLazyFeatures, sampled()[0], r"pair graph.*\(Tensor, Tensor, \[Block, Block"),
        (SetPairGraphLazyFeatures, [ring()], "pair graph"),
        (SetSubgraphLazyFeatures, sampled()[0], "is a graph"),
    ],
)
def test_a_sample_of_the_wrong_shape_is_described(transform, sample, words):
    with pytest.raises(gf.SampleError, match=f"{transform.__name__} needs .*{words}"):
        transform([sample], ["x"])[0]


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="needs a dataset"):
        Map(5, abs)
    with pytest.raises(TypeError, match="feature names"):
        SetBlockListLazyFeatures([], [3])
    with pytest.raises(gf.GraphError, match="no node type 'paper'"):
        gf.mark(ring(), ndata={"paper": ["x"]})
    with pytest.raises(gf.SampleError, match="only a graph"):
        gf.mark(torch.ones(1), ndata=["x"])
