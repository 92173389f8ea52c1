"""`ShuffleNegatives` over each layout of link batch, and what it passes on of its dataset."""

import copy
import pickle
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import plans
import pytest
import torch
from support import (
    COUNTS,
    EDGES,
    FOLLOWS,
    LIKES_POST,
    NODES,
    assert_same,
    need,
    plain,
    random_edges,
    sampled,
    typed_edges,
)
from torch.utils.data import DistributedSampler

import graphfeed as gf
from graphfeed.samples.dealing import RECENT, Pairs, deal
from graphfeed.transforms import Map, SetPairGraphLazyFeatures, ShuffleNegatives

WHEN = np.random.default_rng(2).permutation(EDGES)


class Links(NamedTuple):
    """The pairs of one type, by the sample's own numbers."""

    positives: np.ndarray
    negatives: np.ndarray
    ids: list


def links_in(sample):
    """By type, from a native sample."""
    if isinstance(sample, tuple | list):
        graph, others = sample[1:3]
        found = {t: (graph.edge_index_dict[t], e) for t, e in others.edge_index_dict.items()}
    else:
        graph, found = sample, {}
        fields = {
            name: value if isinstance(value, dict) else {None: value}
            for name, value in sample.attrs.items()
        }
        for key, seeds in fields["input_id"].items():
            etype = graph.to_canonical_etype(key)
            if "src_index" in fields:
                [src], [dst], [others] = (
                    fields[name].values()
                    for name in ("src_index", "dst_pos_index", "dst_neg_index")
                )
                sources = src.repeat_interleave(others.numel() // len(src))
                found[etype] = torch.stack([src, dst]), torch.stack([sources, others.flatten()])
            else:
                found[etype] = fields["edge_label_index"][key].tensor_split([len(seeds)], 1)
    return {
        etype: Links(*(e.numpy() for e in pairs), [graph.nodes[t].data[gf.NID] for t in etype[::2]])
        for etype, pairs in found.items()
        if pairs[1].numel()
    }


def by_id(links, index):
    return list(zip(links.ids[0][index[0]].tolist(), links.ids[1][index[1]].tolist(), strict=True))


def all_but_negatives(sample):
    if isinstance(sample, tuple | list):
        others = sample[2]
        return plain([*sample[:2], dict(others.ndata), dict(others.edata), others.attrs, sample[3]])
    sample = copy.copy(sample)
    moved = [sample.attrs.pop(name, None) for name in ("edge_label_index", "dst_neg_index")]
    return plain(sample), [getattr(each, "shape", None) for each in moved]


def check_deal(stored, dealt, timed=False):
    """Only destinations move, within their type, and no move makes a positive."""
    assert all_but_negatives(dealt) == all_but_negatives(stored)
    before, after = links_in(stored), links_in(dealt)
    assert before.keys() == after.keys() != set()
    for old, new in zip(before.values(), map(after.get, before), strict=True):
        assert np.array_equal(new.positives, old.positives)
        assert np.array_equal(new.negatives[0], old.negatives[0])
        assert new.negatives.dtype == old.negatives.dtype
        moved = new.negatives[1] != old.negatives[1]
        assert moved.mean() > 0.5
        if timed:
            assert set(new.negatives[1]) <= set(old.negatives[1])
        else:
            assert Counter(new.negatives[1]) == Counter(old.negatives[1])
            assert not {*by_id(new, new.negatives[:, moved])} & {*by_id(new, new.positives)}


def native(folder, sample):
    gf.write_samples(folder / "native", [sample], overwrite=True)
    return gf.SampleStore(folder / "native")[0]


def link_batches(inner=None, negatives=2, typed=False, count=120, **options):
    if typed:
        when = {etype: WHEN[n * 120 :][:120] for n, etype in enumerate(typed_edges())}
        graph = gf.Topology.from_edges(typed_edges(), COUNTS, edata={"time": when})
        types = (
            [LIKES_POST] if getattr(negatives, "layout", "") == "triplet" else [LIKES_POST, FOLLOWS]
        )
        seeds = gf.Seeds(edges={etype: range(count // len(types)) for etype in types})
    else:
        graph = gf.Topology.from_edges(*random_edges(), NODES, edata={"time": WHEN})
        seeds = gf.Seeds(edges=range(count))
    sampler = gf.LinkSampler(inner or gf.NeighborSampler([2]), negatives)
    return gf.sample(graph, seeds, sampler, **{"batch_size": 60, "shuffle": True, **options})


@pytest.fixture
def store(tmp_path):
    gf.write_samples(tmp_path / "links", link_batches(batch_size=20))
    return gf.SampleStore(tmp_path / "links")


BOTH, TRIPLETS = gf.Negatives(2, corrupt="both"), gf.Negatives(3, layout="triplet")
LAYOUTS = {
    "blocks": (gf.NeighborSampler([2, 2]), 3),
    "blocks-both": (gf.NeighborSampler([2]), BOTH),
    "blocks-disjoint": (gf.NeighborSampler([2], disjoint=True), 1),
    "blocks-timed": (gf.NeighborSampler([2, 2], time="time"), 2),
    "labor": (gf.LaborSampler([2]), 1),
    "shadow": (gf.ShaDowKHopSampler([2]), 2),
    "binary": (gf.HopSampler([2, 2]), 2),
    "binary-induced": (gf.HopSampler([2], subgraph="induced"), 1),
    "binary-both-timed": (gf.HopSampler([2, 2], time="time"), BOTH),
    "triplet": (gf.HopSampler([2]), gf.Negatives(1, layout="triplet")),
    "triplets-disjoint": (gf.HopSampler([2], disjoint=True), TRIPLETS),
    "triplets-timed": (gf.HopSampler([2, 2], time="time"), TRIPLETS),
}


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_negatives_destinations_move(layout, typed, tmp_path):
    gf.write_samples(tmp_path, link_batches(*LAYOUTS[layout], typed))
    samples = list(gf.SampleStore(tmp_path))
    before, dealt = plain(samples), ShuffleNegatives(samples)
    for epoch in range(2):
        for stored, new in zip(samples, dealt.epoch(epoch), strict=True):
            check_deal(stored, new, "timed" in layout)
    assert plain(samples) == before


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize(
    ("format", "layout"),
    [
        *(("dgl", name) for name in ("blocks-timed", "shadow", "binary", "triplets-timed")),
        *(("pyg", name) for name in ("shadow", "binary-both-timed", "triplet", "triplets-timed")),
    ],
)
def test_each_format_gets_the_same_deal(format, layout, typed, tmp_path):
    need(format)
    gf.write_samples(tmp_path / "stored", link_batches(*LAYOUTS[layout], typed))
    gf.write_samples(tmp_path / "dealt", ShuffleNegatives(gf.SampleStore(tmp_path / "stored")))
    samples = list(gf.SampleStore(tmp_path / "stored", format))
    before = plain(samples)
    assert_same(list(ShuffleNegatives(samples)), list(gf.SampleStore(tmp_path / "dealt", format)))
    assert plain(samples) == before


def latest_seen(graphs, count):
    """For each of the first `count` nodes, the latest time of an edge in its tree."""
    latest = np.full(max(g.num_src_nodes() if g.is_block else g.num_nodes() for g in graphs), -1)
    for graph in graphs:
        src, dst = graph.edge_index.numpy()
        np.maximum.at(latest, dst, np.maximum(latest[src], WHEN[graph.edata[gf.EID]]))
    return latest[:count]


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if "timed" in name])
def test_no_positive_gets_a_tree_from_its_future(layout):
    batches = link_batches(*LAYOUTS[layout], count=300, batch_size=300)
    stored, seen = batches[0], set()
    blocks = isinstance(stored, tuple)
    times = WHEN[stored[1].edata[gf.EID] if blocks else stored.attrs["edge_label_id"]]
    owners = (stored[1:][-1][-1].dstdata if blocks else stored.ndata)["batch"].numpy()
    latest = latest_seen(stored[-1] if blocks else [stored] * 2, len(owners))
    for epoch in range(10):
        [links] = links_in(ShuffleNegatives([stored]).epoch(epoch)[0]).values()
        own = times.repeat(links.negatives.shape[1] // len(times))
        assert (latest[links.negatives] < own).all()
        assert (times[owners[links.negatives]] <= own).all()
        seen |= set(enumerate(links.negatives[1]))
    assert len(seen) > 8 * len(own)


def test_with_times_a_pair_chooses_among_the_latest_trees_that_it_may_see():
    nodes = np.arange(500)
    times = np.random.default_rng(0).permutation(500)
    pairs = Pairs(nodes, nodes, times), Pairs(nodes, 500 + nodes, times)
    ages = np.concatenate([times - times[deal(*pairs, key)] for key in range(5)])
    assert set(ages) == set(range(RECENT))


def test_many_pairs_of_one_time_only_trade_among_themselves():
    nodes = np.arange(4 * RECENT)
    times = (nodes % 2).astype(np.float32)
    taken = deal(Pairs(nodes, nodes, times), Pairs(nodes, 500 + nodes, times), 0)
    assert sorted(taken) == list(nodes) != list(taken)
    assert np.array_equal(times[taken], times)


def test_each_destination_is_as_likely_to_reach_each_pair():
    nodes, counts = np.arange(5), np.zeros((5, 5))
    for key in range(2000):
        counts[nodes, deal(Pairs(nodes, nodes, None), Pairs(nodes, 9 + nodes, None), key)] += 1
    assert np.abs(counts - 400).max() < 70


def test_a_positive_is_avoided_only_from_its_own_time_on():
    # Source 0 meets node 7 at time 2, and 7 is also the earliest negative.
    src, times = np.zeros(4, np.int64), np.arange(4)
    pairs = Pairs(src, np.array([1, 2, 7, 3]), times), Pairs(src, np.array([7, 8, 9, 10]), times)
    taken = np.stack([deal(*pairs, key) for key in range(100)])
    assert [set(column) for column in taken.T] == [{0}, {0, 1}, {1, 2}, {1, 2, 3}]


def test_given_negatives_are_dealt_and_pairs_keep_their_features():
    graph, (src, dst) = link_batches().graph, random_edges()[:, :50]
    seeds = gf.Seeds(pairs=(src, dst), ids=range(50), negatives=np.arange(100).reshape(50, 2))
    batches = gf.sample(graph, seeds, gf.LinkSampler(gf.HopSampler([2])), batch_size=50)
    check_deal(batches[0], ShuffleNegatives(batches)[0])
    loader = gf.GraphDataLoader(ShuffleNegatives(batches))
    loader.attach_edata("when", WHEN, on="pairs")
    [batch] = loader
    assert batch.attrs["when"].tolist() == WHEN[:50].tolist()


def pyg_cases():
    for library in ("graphfeed", "peer"):
        for mode, amount in (("binary", 1.5), ("triplet", 2)):
            for typed, timed in ((False, False), (False, True), (True, False), (True, True)):
                marks = [pytest.mark.interop] * (library == "peer")
                yield pytest.param(library, mode, amount, typed, timed, marks=marks)


@pytest.mark.parametrize(("library", "mode", "amount", "typed", "timed"), list(pyg_cases()))
def test_stores_of_pygs_loader(library, mode, amount, typed, timed, tmp_path):
    pyg = need("pyg")
    if library == "peer":
        need("pyg-samplers")
        from torch_geometric.loader import LinkNeighborLoader
    else:
        from graphfeed.pyg import LinkNeighborLoader
    index, when = random_edges(), torch.from_numpy(WHEN)
    data, seeds = pyg.data.Data(edge_index=index, edge_time=when, num_nodes=NODES), index[:, :60]
    if typed:
        edges = {"edge_index": index, "edge_time": when}
        sizes = {"user": {"num_nodes": NODES}, "post": {"num_nodes": NODES}}
        data = pyg.data.HeteroData({**sizes, LIKES_POST: edges, LIKES_POST[::-1]: edges})
        seeds = LIKES_POST, seeds
    torch.manual_seed(0)
    times = {"time_attr": "edge_time", "edge_label_time": when[:60]} if timed else {}
    negatives = {"mode": mode, "amount": amount}
    loader = LinkNeighborLoader(data, [3], seeds, neg_sampling=negatives, batch_size=60, **times)
    gf.write_samples(tmp_path / "pyg", getattr(loader, "samples", loader))
    batch = ShuffleNegatives(gf.SampleStore(tmp_path / "pyg", "pyg"))[0]
    stored = gf.SampleStore(tmp_path / "pyg")
    check_deal(stored[0], dealt := native(tmp_path, batch), timed)
    assert_same(dealt, ShuffleNegatives(stored)[0])
    if timed:
        [links], into = links_in(dealt).values(), batch[LIKES_POST] if typed else batch
        latest = np.full(len(links.ids[1]), -1)
        np.maximum.at(latest, into.edge_index[1].numpy(), WHEN[into.e_id])
        own = np.resize(WHEN[:60], 90) if mode == "binary" else WHEN[:60].repeat(2)
        assert (latest[links.negatives[1]] <= own).all()


@pytest.mark.parametrize("library", ["graphfeed", "peer"])
@pytest.mark.parametrize("draw", ["PerSourceUniform", "GlobalUniform"])
@pytest.mark.parametrize("typed", [False, True])
def test_stores_of_dgls_loader(library, draw, typed, tmp_path):
    dgl = need("dgl")
    from graphfeed.dgl import DataLoader

    loading, seeds = dgl.dataloading, torch.arange(40)
    if typed:
        graph, seeds = dgl.heterograph(typed_edges(), COUNTS), {FOLLOWS: seeds}
    else:
        graph, seeds = dgl.graph(tuple(random_edges())).int(), seeds.int()
    graph.ndata["feat"] = {"user": torch.ones(30)} if typed else torch.ones(NODES)
    negatives = getattr(loading.negative_sampler, draw)(2)
    inner = loading.NeighborSampler([2]) if typed else loading.ShaDowKHopSampler([2])
    sampler = loading.as_edge_prediction_sampler(inner, negative_sampler=negatives)
    torch.manual_seed(0)
    dgl.seed(0)
    kind = loading.DataLoader if library == "peer" else DataLoader
    [batch] = kind(graph, seeds, sampler, batch_size=40)
    dealt = ShuffleNegatives([batch])[0]
    assert dealt[2].idtype == graph.idtype
    stored = native(tmp_path, batch)
    check_deal(stored, native(tmp_path, dealt))
    assert_same(ShuffleNegatives([stored])[0], native(tmp_path, dealt))


def test_a_deal_depends_on_the_seed_the_epoch_and_the_index_alone(store):
    dealt = ShuffleNegatives(store, seed=3)
    assert (dealt.num_epochs, dealt.holds_batches, dealt.thread_safe) == (None, True, True)
    assert_same(dealt[-1], dealt.epoch(0)[5])
    again = pickle.loads(pickle.dumps(dealt))
    assert_same([again.epoch(7)[i] for i in range(5, -1, -1)][::-1], list(dealt.epoch(7)))
    twice = [store[0]] * 2
    deals = [ShuffleNegatives(twice, s).epoch(e)[i] for s in (0, 1) for e in (0, 1) for i in (0, 1)]
    assert len({str(plain(each)) for each in deals}) == 8
    assert again.identity == dealt.identity != ShuffleNegatives(store, seed=4).identity
    assert ShuffleNegatives(twice).identity is None
    with pytest.raises(IndexError):
        dealt[6]


def test_several_stored_epochs_take_turns(tmp_path):
    gf.write_samples(tmp_path, link_batches(), epochs=2)
    dealt = ShuffleNegatives(stored := gf.SampleStore(tmp_path))
    check_deal(stored.epoch(1)[0], dealt.epoch(3)[0])
    assert plain(dealt.epoch(3)[0]) != plain(dealt.epoch(1)[0])


def test_reading_ahead_and_portions_give_the_same_deals(tmp_path):
    gf.write_samples(url := f"memory://{uuid.uuid4()}", link_batches(batch_size=20))
    epoch = ShuffleNegatives(gf.SampleStore(url)).epoch(2)
    assert_same(list(epoch.read_ahead(iter([4, -1, 0]))), [epoch[4], epoch[5], epoch[0]])
    dealt = ShuffleNegatives(link_batches(batch_size=20))
    with ThreadPoolExecutor(2) as pool:
        gf.write_samples(tmp_path, dealt, epochs=2, executor=pool, samples_per_shard=4)
    assert_same(list(gf.SampleStore(tmp_path).epoch(1)), list(dealt.epoch(1)))
    assert gf.SampleStore(tmp_path).num_nodes() == NODES


def test_a_loader_deals_anew_in_each_pass_and_resumes(store):
    def loader_of(seed=0):
        return gf.GraphDataLoader(ShuffleNegatives(store, seed))

    loader, epochs = loader_of(), [plain(ShuffleNegatives(store).epoch(e)[2]) for e in range(2)]
    assert plain(list(loader)[2]) == epochs[0] != epochs[1]
    batches = iter(loader)
    next(batches), next(batches)
    state, resumed = loader.state_dict(), loader_of()
    resumed.load_state_dict(state)
    assert plain(next(iter(resumed))) == epochs[1]
    with pytest.raises(gf.StateError, match="another dataset"):
        loader_of(seed=1).load_state_dict(state)


@pytest.mark.slow
def test_a_rank_with_workers_gets_its_share_of_the_same_deals(store):
    dealt = ShuffleNegatives(store)
    share = DistributedSampler(dealt, 2, 1, shuffle=False)
    loader = gf.GraphDataLoader(dealt, sampler=share, num_workers=1)
    loader.set_epoch(4)
    assert_same(list(loader), [dealt.epoch(4)[index] for index in (1, 3, 5)])


@pytest.mark.slow
def test_a_plan_keeps_its_packs_as_for_the_store_itself(tmp_path):
    graph, sampler = plans.batches().graph, gf.LinkSampler(gf.NeighborSampler([4, 4]), 1)
    gf.write_samples(tmp_path / "store", gf.sample(graph, range(24 * 20), sampler, batch_size=20))
    np.save(tmp_path / "feat.npy", table := plans.table())
    dealt = ShuffleNegatives(gf.SampleStore(tmp_path / "store"))
    loader = plans.loader_in(tmp_path, dataset=SetPairGraphLazyFeatures(dealt))
    plans.planned(loader, "kept", tmp_path)
    for epoch in range(2):
        for (nodes, _, others, blocks), expected in zip(loader, dealt.epoch(epoch), strict=True):
            assert np.array_equal(blocks[0].srcdata["feat"], table[nodes])
            assert_same(others, expected[2])


def test_negatives_that_were_kept_from_true_edges_give_a_warning(tmp_path):
    gf.write_samples(tmp_path, link_batches(negatives=gf.Negatives(1, true_edges="reject")))
    with pytest.warns(gf.GraphfeedWarning, match="may be a true edge"):
        ShuffleNegatives(gf.SampleStore(tmp_path))


def without_times(sample):
    for graph in sample[1:3] if isinstance(sample, tuple) else [sample]:
        for name in ("edge_label_time", "seed_time"):
            graph.attrs.pop(name, None), graph.edata.pop(name, None)
    return sample


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if "timed" in name])
def test_timed_samples_that_lost_their_times_are_refused(layout):
    with pytest.raises(gf.SampleError, match="a tree from its future"):
        ShuffleNegatives(Map(link_batches(*LAYOUTS[layout]), without_times))[0]


@pytest.mark.parametrize(
    ("layout", "spoil", "words"),
    [
        ("blocks-timed", lambda s: s[2].edata.pop("edge_label_time"), "120 negative pairs"),
        ("blocks", lambda s: s[2].edata.update(weight=torch.ones(180)), "the columns 'weight'"),
        ("blocks", lambda s: s[2].ndata.update({gf.NID: s[2].ndata[gf.NID] + 1}), "same nodes"),
        ("binary", lambda s: s.attrs["edge_label"].fill_(1), "cannot be told from the positives"),
        ("binary", lambda s: s.attrs.pop("input_id"), "needs link batches with negatives"),
        ("binary", lambda s: s.attrs.update(seed_time=torch.ones(60)), "from its future"),
        ("binary", lambda s: s.attrs["edge_label_index"].fill_(999), "include 999"),
        ("triplet", lambda s: s.attrs.pop("src_index"), "triplets need src_index"),
        ("triplet", lambda s: s.attrs.update(dst_neg_index=torch.ones(7)), "a row for each"),
    ],
)
def test_a_batch_that_cannot_be_dealt_safely_is_refused(layout, spoil, words):
    spoil(sample := link_batches(*LAYOUTS[layout])[0])
    with pytest.raises(gf.GraphfeedError, match=words):
        ShuffleNegatives([sample])[0]


def test_what_has_no_negatives_or_no_indices_is_refused(store):
    hops = gf.HopSampler([2])
    for batches in (sampled(), link_batches(negatives=0), link_batches(hops, negatives=0)):
        with pytest.raises(gf.SampleError, match="needs link batches with negatives"):
            ShuffleNegatives(batches)[0]
    with pytest.raises(TypeError, match="can only be iterated"):
        ShuffleNegatives(iter(store))
    with pytest.raises(TypeError, match="not a path"):
        ShuffleNegatives("links")
    with pytest.raises(TypeError, match="seed must be a whole number"):
        ShuffleNegatives(store, seed=0.5)
