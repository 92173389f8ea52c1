import dataclasses
from collections import namedtuple

import numpy as np
import pytest
import torch
from features.test_storages import DTYPES, indexed, random_bits
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    BY,
    COUNTS,
    EDGES,
    LIKES_POST,
    LIKES_SHOP,
    NODES,
    Rows,
    assert_same,
    edata,
    make_graph,
    ndata,
    plain,
    ring,
    sampled,
    typed_edges,
)

import graphfeed as gf
from graphfeed.transforms import SetBlockListLazyFeatures, SetSubgraphLazyFeatures

X, W = torch.arange(NODES * 2.0).view(-1, 2), torch.arange(EDGES) + 100


def loader_of(*samples, **options):
    return gf.GraphDataLoader(list(samples), batch_size=None, **options)


def typed_batches(seeds=None, fanouts=(2, 2), **options):
    graph = gf.Topology.from_edges(typed_edges(), num_nodes=COUNTS)
    seeds = seeds or {"post": np.arange(6), "shop": [3]}
    return gf.sample(graph, seeds, gf.NeighborSampler(fanouts), batch_size=4, **options)


FEATURES = st.tuples(
    st.sampled_from([(), (1,), (0,), (17,), (3, 4)]), st.sampled_from(DTYPES), st.booleans()
)


@pytest.mark.slow
@settings(max_examples=40)
@given(
    specs=st.lists(FEATURES, min_size=7, max_size=7), seed=st.integers(0, 99), marks=st.booleans()
)
def test_every_joined_tensor_equals_plain_indexing(block_kind, specs, seed, marks):
    sizes = {**COUNTS, **dict.fromkeys(typed_edges(), 120)}
    tables, storages = {}, {}
    for number, (type_, (shape, dtype, foreign)) in enumerate(zip(sizes, specs, strict=True)):
        table = tables[type_] = random_bits((sizes[type_], *shape), dtype, number)
        storages[type_] = Foreign(table) if foreign else table
    dataset = typed_batches(shuffle=True, seed=seed, format=block_kind)
    loader = gf.GraphDataLoader(
        SetBlockListLazyFeatures(dataset, "f", "f", "f") if marks else dataset
    )
    loader.attach_ndata("f", {t: storages[t] for t in COUNTS})
    loader.attach_edata("f", {t: storages[t] for t in typed_edges()})
    for _, _, blocks in loader:
        frames = [(t, blocks[0].srcnodes[t].data) for t in COUNTS]
        frames += [(t, blocks[-1].dstnodes[t].data) for t in COUNTS]
        frames += [(t, block.edges[t].data) for block in blocks for t in typed_edges()]
        for type_, frame in frames:
            assert_same(frame["f"], indexed(tables[type_], frame["_ID"]))
    assert loader.stats.batches == 2


class Foreign(Rows):
    def fetch(self, indices, device, pin_memory=False):
        return indexed(self.table, indices)


@pytest.mark.parametrize("marks", [False, True])
def test_edge_features_follow_edge_ids_though_the_counts_are_equal(kind, marks):
    dataset = SetSubgraphLazyFeatures([ring(kind)], ["x"], ["w"]) if marks else [ring(kind)]
    loader = gf.GraphDataLoader(dataset, batch_size=None)
    loader.attach_ndata("x", torch.arange(5))
    loader.attach_edata("w", 100 + torch.arange(5))
    [graph] = loader
    assert type(graph) is type(ring(kind))
    assert ndata(graph, "x").tolist() == [0, 1, 2, 3, 4]
    assert edata(graph, "w").tolist() == [104, 103, 102, 101, 100]


def test_a_type_with_nothing_sampled_has_empty_features(block_kind):
    loader = gf.GraphDataLoader(typed_batches({"post": [1]}, [2], format=block_kind))
    loader.attach_ndata("x", torch.ones(7, 3, dtype=torch.float16), ntype="shop")
    loader.attach_edata("w", Rows(torch.ones(120, 2, dtype=torch.int8)), etype=LIKES_SHOP)
    [(_, _, [block])] = loader
    assert_same(block.srcnodes["shop"].data["x"], torch.ones(0, 3, dtype=torch.float16))
    assert_same(block.edges[LIKES_SHOP].data["w"], torch.ones(0, 2, dtype=torch.int8))


def test_relations_of_one_name_keep_their_own_features(block_kind):
    loader = gf.GraphDataLoader(typed_batches(format=block_kind))
    loader.attach_edata("w", torch.arange(120), etype=LIKES_POST)
    loader.attach_edata("w", -torch.arange(120), etype=LIKES_SHOP)
    loader.attach_edata("w", 2 * torch.arange(120), etype="by")
    block = list(loader)[1][2][0]
    for etype, factor in ((LIKES_POST, 1), (LIKES_SHOP, -1), (BY, 2)):
        assert block.num_edges(etype)
        assert_same(block.edges[etype].data["w"], factor * block.edges[etype].data[gf.EID])
    assert "w" not in block.edges["follows"].data
    loader.attach_edata("w", torch.arange(120), etype="likes")
    with pytest.raises(gf.GraphError, match=r"'likes', 'post'\), \('user', 'likes', 'shop'"):
        list(loader)


def test_an_untyped_storage_on_several_types_is_an_error():
    loader = gf.GraphDataLoader(typed_batches())
    loader.attach_ndata("x", torch.ones(50))
    with pytest.raises(gf.FeatureError, match=r"without a type.*ntype="):
        list(loader)


def test_plain_names_skip_types_without_a_storage_but_named_types_do_not(block_kind):
    batches = typed_batches(format=block_kind)
    loader = gf.GraphDataLoader(SetBlockListLazyFeatures(batches, None, ["y"]))
    loader.attach_ndata("y", {"post": torch.arange(50)})
    assert list(next(iter(loader))[2][-1].dstdata["y"]) == ["post"]
    loader = gf.GraphDataLoader(SetBlockListLazyFeatures(batches, None, {"shop": ["y"]}))
    loader.attach_ndata("y", {"post": torch.arange(50)})
    with pytest.raises(gf.MissingStorageError, match=r"'y' of type 'shop'.*'y' of type 'post'"):
        list(loader)


def link_sample(last=None):
    inputs, _, blocks = sampled()[0]
    negatives = make_graph("native", [[0], [1]], 5, {gf.NID: torch.arange(5)})
    return inputs if last is None else ndata(last, gf.NID), ring(), negatives, last or blocks


def holders(sample, name):
    _, pairs, negatives, (first, last) = sample
    places = {
        **{"src0": first.srcdata, "dst0": first.dstdata, "edge0": first.edata},
        **{"src1": last.srcdata, "dst1": last.dstdata, "edge1": last.edata},
        **{"pairs": pairs.edata, "pair nodes": pairs.ndata},
        **{"negatives": negatives.edata, "negative nodes": negatives.ndata},
    }
    return {place for place, columns in places.items() if name in columns}


@pytest.mark.parametrize(
    ("method", "on", "places"),
    [
        ("attach_ndata", None, {"src0", "dst1"}),
        ("attach_ndata", "inputs", {"src0"}),
        ("attach_ndata", "outputs", {"dst1"}),
        ("attach_edata", None, {"edge0", "edge1", "pairs"}),
        ("attach_edata", "blocks", {"edge0", "edge1"}),
        ("attach_edata", "pairs", {"pairs"}),
    ],
)
def test_without_marks_features_go_where_on_says(method, on, places):
    loader = loader_of(link_sample())
    getattr(loader, method)("f", W, on=on)
    [sample] = loader
    assert holders(sample, "f") == places


def test_a_link_sample_over_a_subgraph():
    loader = loader_of(link_sample(ring(size=9)))
    loader.attach_ndata("x", X)
    loader.attach_edata("w", W)
    [(_, pairs, negatives, subgraph)] = loader
    assert ("x" in subgraph.ndata, "w" in subgraph.edata, "w" in pairs.edata) == (True,) * 3
    assert ("x" in pairs.ndata, "x" in negatives.ndata, "w" in negatives.edata) == (False,) * 3


def test_a_marked_batch_gets_its_marks_and_what_names_on():
    loader = gf.GraphDataLoader(SetBlockListLazyFeatures([link_sample()], ["x"]), batch_size=None)
    loader.attach_ndata("x", X)
    loader.attach_ndata("y", X, on="outputs")
    loader.attach_edata("w", W)
    with pytest.warns(gf.GraphfeedWarning, match="attached edge feature 'w'\\."):
        [sample] = loader
    assert [holders(sample, name) for name in "xyw"] == [{"src0"}, {"dst1"}, set()]


def test_a_mark_may_name_another_feature_and_other_ids():
    graph = ring()
    graph.ndata["a"] = gf.LazyFeature("x")
    graph.ndata["b"] = gf.LazyFeature("x", torch.tensor([9, 9, 9, 0, 1]))
    graph.attrs["y"] = gf.LazyFeature(id_=7)
    loader = loader_of(graph)
    loader.attach_ndata("x", X)
    loader.attach_data("y", W)
    [joined] = loader
    assert_same([joined.ndata["a"], joined.ndata["b"]], [X[:5], X[[9, 9, 9, 0, 1]]])
    assert_same(joined.attrs["y"], W[7])
    assert isinstance(graph.ndata["a"], gf.LazyFeature)


Pair = namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Holder:
    item: object


@pytest.mark.parametrize("storage", [X, Rows(X)])
def test_marks_outside_graphs_in_any_container(storage):
    ids = torch.tensor([[3, 1], [4, 1]])
    marks = Pair(
        {"x": gf.LazyFeature(id_=ids)}, [Holder(gf.LazyFeature("x", 2)), "text", np.ones(2)]
    )
    loader = loader_of(marks)
    loader.attach_data("x", storage)
    [joined] = loader
    assert_same(joined.left, {"x": X[ids]})
    assert_same([joined.right[0].item, *joined.right[1:]], [X[2], "text", torch.ones(2).double()])


def test_attached_features_replace_columns_without_changing_the_sample(kind):
    graph = make_graph(kind, [[0], [1]], 2, {gf.NID: torch.tensor([7, 3]), "x": torch.zeros(2, 9)})
    before = plain(graph)
    loader = loader_of(graph)
    loader.attach_ndata("x", X)
    [joined] = loader
    assert_same(ndata(joined, "x"), X[[7, 3]])
    assert plain(graph) == before


def test_our_blocks_take_destination_ids_from_their_sources():
    block = gf.Block(([2], [0]), 3, 2)
    block.srcdata[gf.NID] = torch.tensor([7, 5, 3])
    loader = loader_of([block])
    loader.attach_ndata("x", X)
    assert_same(next(iter(loader))[0].dstdata["x"], X[[7, 5]])


def test_attaching_again_and_detaching_act_from_the_next_pass():
    loader = loader_of(*[ring()] * 6)
    loader.attach_ndata("x", X)
    for graph in loader:
        loader.attach_ndata("x", -X)
        assert_same(graph.ndata["x"], X[:5])
    assert_same(next(iter(loader)).ndata["x"], -X[:5])
    loader.detach("x")
    assert "x" not in next(iter(loader)).ndata
    with pytest.raises(gf.MissingStorageError, match="'x' is not attached"):
        loader.detach("x")


def test_a_mark_with_no_storage_lists_what_is_attached(kind):
    loader = loader_of(gf.mark(ring(kind), ndata=["feat"]))
    loader.attach_ndata("feats", X)
    loader.attach_edata("feat", W)
    listed = "Attached: node feature 'feats', edge feature 'feat'"
    with pytest.raises(
        gf.MissingStorageError, match=f"node feature 'feat'.*attach_ndata. {listed}"
    ):
        list(loader)


def test_a_graph_without_ids_is_an_error(kind):
    loader = loader_of(make_graph(kind, [[0], [1]], 2))
    loader.attach_ndata("x", X)
    with pytest.raises(gf.GraphError, match=r"'x'.*no ids in (ndata\[NID\]|n_id)"):
        list(loader)


class Sized(Rows):
    shape = X.shape


@pytest.mark.parametrize("storage", [X, X.numpy().T.copy().T, Sized(X)])
@pytest.mark.parametrize(
    ("first", "words"),
    [
        (-1, "batch 1 asks for node -1 of node feature 'x', but ids cannot be negative"),
        (196, "'x' has 200 rows, but batch 1 asks for node 200. Were the samples drawn from"),
        (2**40, "has 200 rows, but batch 1 asks for node 1,099,511,627,776"),
    ],
)
def test_a_bad_id_is_never_wrapped(storage, first, words):
    loader = loader_of(ring(), ring(first=first))
    loader.attach_ndata("x", storage)
    batches = iter(loader)
    assert_same(next(batches).ndata["x"], X[:5])
    with pytest.raises(gf.IdError, match=words):
        next(batches)


def test_a_negative_id_never_reaches_a_storage_of_unknown_size():
    loader, storage = loader_of(ring(first=-2)), Rows(X)
    loader.attach_ndata("x", storage)
    with pytest.raises(gf.IdError, match="negative"):
        list(loader)
    assert not storage.calls


def test_bad_attachments_are_refused_at_once():
    loader = loader_of()
    with pytest.raises(ValueError, match="on must be one of None, 'inputs', 'outputs'"):
        loader.attach_ndata("x", X, on="pairs")
    with pytest.raises(TypeError, match="one storage"):
        loader.attach_ndata("x", {"user": X}, ntype="user")
    with pytest.raises(TypeError, match="name must be a string"):
        loader.attach_ndata(X, "x")
    with pytest.raises(gf.FeatureError, match=r"embedding\(ids\)"):
        loader.attach_ndata("x", torch.nn.Parameter(X))
