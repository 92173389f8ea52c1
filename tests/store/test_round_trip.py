import math
import pickle
from collections import namedtuple

import numpy as np
import pytest
import torch
from features.test_storages import DTYPES, random_bits
from hypothesis import given, settings
from hypothesis import strategies as st
from support import COUNTS, NODES, assert_same, make_graph, ndata, plain, ring, sampled, typed_edges

import graphfeed as gf
from graphfeed.store.decode import decode_sample
from graphfeed.store.encode import encode_sample


def through_record(sample):
    return decode_sample(np.frombuffer(encode_sample(sample), np.uint8))


def through_store(path, samples, format="native", **options):
    gf.write_samples(path, samples, overwrite=True, **options)
    return list(gf.SampleStore(path, format))


@st.composite
def integers(draw):
    """Arrays that reach every coding: narrow, wide, offset, and mostly counting up."""
    dtype = draw(st.sampled_from([np.int64, np.int32, np.int8, np.uint8]))
    info, rng = np.iinfo(dtype), np.random.default_rng(draw(st.integers(0, 9)))
    low = draw(st.sampled_from([info.min, 0, info.max // 2, info.max - 100]))
    high = min(low + (1 << draw(st.integers(0, 64))) - 1, info.max)
    values = rng.integers(low, high, draw(st.integers(0, 200)), dtype, endpoint=True)
    counted = np.flatnonzero(rng.random(len(values)) < draw(st.sampled_from([0, 0.5, 1])))
    counted = counted[: high - low + 1]
    values[counted] = [high - k for k in range(len(counted))][::-1]
    return torch.from_numpy(values)


@st.composite
def graphs(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    counts = {
        t: draw(st.sampled_from([1, 3, 90, 10**9])) for t in draw(st.sampled_from(["a", "ab"]))
    }
    dtype, edges = draw(st.sampled_from([np.int32, np.int64])), {}
    for etype in draw(
        st.sets(st.tuples(*map(st.sampled_from, (list(counts), "rs", list(counts)))))
    ):
        size = draw(st.integers(0, 150))
        src, dst = (rng.integers(counts[t], size=size, dtype=dtype) for t in etype[::2])
        edges[etype] = (src, np.sort(dst) if draw(st.booleans()) else dst)
    graph = gf.Block(edges, counts, counts) if draw(st.booleans()) else gf.Graph(edges, counts)
    for etype, (src, _) in edges.items():
        graph.edges[etype].data[gf.EID] = torch.from_numpy(rng.integers(2**40, size=len(src)))
    return graph


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
TENSORS = st.builds(
    random_bits, st.lists(st.integers(0, 5), max_size=3).map(tuple), st.sampled_from(DTYPES)
)
SAMPLES = st.recursive(
    SCALARS | TENSORS | integers() | graphs(),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.lists(inner, max_size=4).map(tuple)
        | st.dictionaries(st.text() | st.integers() | st.tuples(st.text()), inner, max_size=4)
    ),
    max_leaves=8,
)


@pytest.mark.slow
@settings(max_examples=200)
@given(SAMPLES)
def test_any_sample_comes_back_exactly(sample):
    assert_same(through_record(sample), sample)


@settings(max_examples=300)
@given(integers(), st.integers(0, 200))
def test_integers_and_their_prefixes_come_back_exactly(values, length):
    sample = [values[:length], values, values.clone(), values.flip(0)]
    assert_same(through_record(sample), sample)


@given(graphs())
def test_stored_degrees_give_the_same_csc(graph):
    back = through_record(graph)
    for etype in graph.canonical_etypes:
        if graph.frames[graph.ends[1]][etype[2]].rows < 100:
            assert_same(back.csc(etype), graph.csc(etype))


def test_arrays_scalars_marks_and_named_tuples(tmp_path):
    point = namedtuple("Point", "x y")(np.arange(6).reshape(2, 3).T, np.float32(1.5))
    sample = (point, gf.LazyFeature("label", torch.tensor([3])), np.array(True), math.inf)
    [back] = through_store(tmp_path, [sample])
    assert_same(back, sample)
    assert pickle.loads(pickle.dumps(back))[0].y == 1.5


def test_tensors_that_were_apart_stay_apart():
    ids = torch.arange(5)
    whole, equal, prefix = through_record([ids, ids.clone(), ids[:2].clone()])
    whole += 1
    assert (equal.tolist(), prefix.tolist()) == ([0, 1, 2, 3, 4], [0, 1])


def test_ids_cost_the_bits_that_they_need():
    ids = torch.from_numpy(np.random.default_rng(0).integers(2**20, size=8000)) + 10**12
    assert len(encode_sample([ids, ids[:4000].clone()])) < 8000 * 20 / 8 + 200
    assert len(encode_sample(torch.arange(8000))) < 8000 / 8 + 200


def test_each_pass_reads_one_stored_epoch(tmp_path):
    batches = sampled(shuffle=True)
    gf.write_samples(tmp_path, batches, epochs=3, samples_per_shard=2)
    store = gf.SampleStore(tmp_path)
    assert (store.num_epochs, len(store), store.num_nodes()) == (3, 5, NODES)
    assert store.metadata()["num_samples"] == [5, 5, 5]
    assert store.metadata()["sampling"]["sampler"] == "NeighborSampler([3, 4])"
    assert_same(store[-1], batches[4])
    loader = gf.GraphDataLoader(store)
    for epoch in range(5):
        assert_same(list(store.epoch(epoch)), list(batches.epoch(epoch % 3)))
        assert_same(list(loader), list(batches.epoch(epoch % 3)))


def test_heterogeneous_samples(tmp_path, block_kind):
    graph = gf.Topology.from_edges(typed_edges(), num_nodes=COUNTS)
    batches = gf.sample(graph, {"post": np.arange(9)}, gf.NeighborSampler([2, 2]), batch_size=4)
    assert_same(through_store(tmp_path, batches, block_kind), list(batches))
    assert gf.SampleStore(tmp_path).num_nodes("shop") == 7


def test_a_batch_of_isolated_seeds_keeps_its_place_seeds_and_labels(tmp_path, block_kind):
    connected = np.array([0, 1, 2, 3, 6, 7, 8, 9])
    graph = gf.Topology.from_edges(connected, np.roll(connected, 1), num_nodes=10)
    gf.write_samples(
        tmp_path, gf.sample(graph, range(10), gf.NeighborSampler([2, 2]), batch_size=2)
    )
    loader = gf.GraphDataLoader(gf.SampleStore(tmp_path, block_kind))
    loader.attach_ndata("label", 10 * torch.arange(10))
    batches = list(loader)
    _, seeds, blocks = batches[2]
    assert (len(batches), seeds.tolist()) == (5, [4, 5])
    assert blocks[-1].dstdata["label"].tolist() == [40, 50]
    assert [block.num_edges() for block in blocks] == [0, 0]


def test_a_batched_graph_keeps_its_counts(tmp_path, kind):
    batch = gf.collate([ring(kind, size) for size in (2, 5, 3)])
    [native] = through_store(tmp_path, [batch])
    assert native.batch_num_nodes().tolist() == native.batch_num_edges().tolist() == [2, 5, 3]
    assert_same(gf.SampleStore(tmp_path, kind)[0], batch)


def test_int32_graphs_and_large_edge_ids(tmp_path, kind):
    ids = {gf.NID: torch.tensor([3, 1], dtype=torch.int32)}
    edges = torch.tensor([[0, 1], [1, 1]], dtype=torch.int32)
    graph = make_graph(kind, edges, 2, ids, {gf.EID: torch.tensor([2**31 + 5, 0])})
    assert_same(through_store(tmp_path, [graph], kind), [graph])


def test_features_are_left_out_unless_kept(tmp_path, kind):
    nodes = {gf.NID: torch.arange(3), "x": torch.randn(3, 2), "y": torch.arange(3)}
    edges = {gf.EID: torch.arange(2), "w": torch.randn(2)}
    graph = make_graph(kind, [[0, 1], [1, 2]], 3, nodes, edges)
    before = plain(graph)
    [bare] = through_store(tmp_path, [graph])
    assert (list(bare.ndata), list(bare.edata)) == ([gf.NID], [gf.EID])
    [some] = through_store(tmp_path, [graph], keep=["y", "w"], edge_ids=False)
    assert (set(some.ndata), list(some.edata)) == ({gf.NID, "y"}, ["w"])
    assert_same(some.edata["w"], edges["w"])
    assert plain(graph) == before
    with pytest.warns(gf.GraphfeedWarning, match="keep names 'z'"):
        through_store(tmp_path, [graph], keep=["z"])


def test_features_cannot_be_dropped_from_a_graph_without_ids(tmp_path, kind):
    graph = make_graph(kind, [[0], [1]], 2, {"x": torch.ones(2, 3)})
    with pytest.raises(gf.GraphError, match=r"'x'.*no ids.*keep=\['x'\]"):
        gf.write_samples(tmp_path, [graph])
    assert_same(ndata(through_store(tmp_path, [graph], kind, keep=["x"])[0], "x"), torch.ones(2, 3))


def test_without_edge_ids_only_pairs_keep_theirs(tmp_path):
    inputs, _, blocks = sampled()[0]
    [(_, pairs, blocks)] = through_store(tmp_path, [(inputs, ring(), blocks)], edge_ids=False)
    assert (gf.EID in pairs.edata, gf.EID in blocks[0].edata) == (True, False)
    loader = gf.GraphDataLoader(gf.SampleStore(tmp_path))
    loader.attach_edata("w", torch.ones(2000))
    with pytest.raises(gf.GraphError, match="edge_ids=False"):
        list(loader)


def test_a_store_of_single_graphs_is_batched_and_one_of_batches_is_not(tmp_path):
    gf.write_samples(tmp_path / "graphs", [(ring(), 1)] * 4)
    gf.write_samples(tmp_path / "batches", list(sampled()))
    assert gf.GraphDataLoader(gf.SampleStore(tmp_path / "graphs")).batch_size == 1
    assert gf.GraphDataLoader(gf.SampleStore(tmp_path / "batches")).batch_size is None


def test_blocks_cannot_be_read_as_pyg(tmp_path):
    gf.write_samples(tmp_path, sampled())
    with pytest.raises(gf.SampleError, match=r"HopSampler.*Block\.edge_index"):
        gf.SampleStore(tmp_path, format="pyg")
    with pytest.raises(ValueError, match="format must be one of"):
        gf.SampleStore(tmp_path, format="DGL")
