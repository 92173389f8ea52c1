"""What a subclass of `gf.Sampler` gets, alone and under a `Map`."""

import dataclasses
import itertools
import json
import pickle
import re
import shutil
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from imports import files_in
from reference import World
from support import EDGES, NODES, assert_same, finish, need, plain, start_script, topology
from torch.utils.data import Subset
from walks import Logged, Marked, Walks, work_of

import graphfeed as gf
from graphfeed.transforms import Map, SetSubgraphLazyFeatures, Transform

FIRSTS = [0, 2, 4, 6, 8, 10, 12, 14]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAPHFEED_THREADS", "3")


def walks(sampler=None, **options):
    return gf.sample(topology(), range(16), sampler or Walks(3), batch_size=2, **options)


def test_each_epoch_and_seed_draws_anew_and_the_same_again():
    epochs = [plain(list(walks(seed=seed).epoch(e))) for seed in (0, 1) for e in (0, 1)]
    assert all(one != other for one, other in itertools.combinations(epochs, 2))
    assert plain([walks(seed=1).epoch(1)[i] for i in range(8)]) == epochs[3]
    loader = gf.GraphDataLoader(walks())
    assert [plain(list(loader)) for _ in range(2)] == epochs[:2]


def test_the_loader_joins_its_features(kind):
    x, w = torch.randn(NODES, 2), torch.randn(EDGES)
    loader = gf.GraphDataLoader(walks(format=kind))
    loader.attach_ndata("x", x)
    loader.attach_edata("w", w)
    for batch, ids in zip(loader, walks(), strict=True):
        found = (batch.x, batch.w) if kind == "pyg" else (batch.ndata["x"], batch.edata["w"])
        assert_same(found, (x[ids.ndata[gf.NID]], w[ids.edata[gf.EID]]))


def unchanged(sample):
    return sample


def scaled(factor):
    return lambda sample: (sample, factor)


class Unchanged(Transform):
    def apply(self, sample):
        return sample


class Declared(Unchanged):
    thread_safe = True


class Overrides(Declared):
    def apply(self, sample):
        return sample


@pytest.mark.parametrize(
    ("wrap", "threads"),
    [
        (unchanged, True),
        (lambda samples: samples.epoch(1), True),
        (lambda samples: Map(samples, unchanged), True),
        (lambda samples: Map(Map(samples, unchanged), lambda sample: sample), True),
        (lambda samples: Map(samples, scaled(2), thread_safe=True), True),
        (lambda samples: SetSubgraphLazyFeatures(samples, ["x"]), True),
        (Declared, True),
        (lambda samples: Map(samples, scaled(2)), False),
        (lambda samples: Map(samples, unchanged, thread_safe=False), False),
        (lambda samples: Map(Map(samples, scaled(2)), unchanged, thread_safe=True), False),
        (lambda samples: Declared(Unchanged(samples)), False),
        (Overrides, False),
    ],
)
def test_threads_are_used_just_where_they_are_safe(wrap, threads):
    samples = wrap(walks(Logged(3)))
    assert samples.thread_safe is threads
    for job in (lambda: list(samples), lambda: gf.write_samples("store", samples)):
        drawn, used = work_of(job)
        assert (drawn, used > 1) == (FIRSTS, threads)


def stopped(samples):
    Path("crash").touch()
    with pytest.raises(OSError, match="the machine failed"):
        gf.write_samples("store", samples, samples_per_shard=2)
    Path("crash").unlink()


def redone(samples):
    """The batches that a job draws, once its store has been held against a fresh one."""
    drawn, _ = work_of(lambda: gf.write_samples("store", samples(), samples_per_shard=2))
    gf.write_samples("fresh", samples(), samples_per_shard=2)
    assert files_in(Path("store")) == files_in(Path("fresh"))
    return drawn


@pytest.mark.parametrize(
    "wrap", [unchanged, lambda s: Map(s, unchanged), lambda s: Map(s, scaled(2)), Unchanged]
)
def test_a_stopped_job_does_only_the_rest(wrap):
    stopped(wrap(walks(Logged(3))))
    assert redone(lambda: wrap(walks(Logged(3)))) == [12, 14]


def with_attribute(value):
    sampler = Logged(3)
    sampler.extra = value
    return sampler


@pytest.mark.parametrize(
    "make",
    [
        lambda n: walks(Logged(2 + n)),
        lambda n: walks(with_attribute(np.r_[np.zeros(5000), n, np.zeros(5000)])),
        lambda n: walks(with_attribute(scaled(n))),
        lambda n: walks(with_attribute(threading.Lock())),
        lambda n: Map(walks(Logged(3)), scaled(n)),
        lambda n: Map(walks(Logged(3)), lambda sample, factor=n: (sample, factor)),
        lambda n: Map(walks(Logged(3)), [lambda s: (s, 1), lambda s: (s, 2)][n]),
    ],
    ids=["number", "array", "function", "untellable", "closure", "default", "code"],
)
def test_a_job_that_is_not_known_to_be_the_same_starts_afresh(make):
    stopped(make(0))
    assert redone(lambda: make(1)) == FIRSTS


def test_a_function_that_counts_sees_each_sample_once_and_is_never_resumed():
    def numbered():
        counter = [0]

        def number(sample):
            counter[0] += 1
            return counter[0]

        return Map(walks(Logged(3)), number)

    stopped(numbered())
    assert redone(numbered) == FIRSTS
    gf.write_samples("default", numbered())
    assert list(gf.SampleStore("default")) == list(gf.SampleStore("store")) == [*range(1, 9)]


@pytest.mark.slow
def test_a_job_goes_on_in_another_process_unless_the_code_was_edited(tmp_path):
    script = """
        import graphfeed as gf
        from support import topology
        from walks import Logged, work_of

        def helper(graph):
            return graph, {"a", "b", "c"} & {"b"} == {"b"}

        class Mine(Logged):
            def sample(self, graph, seeds, rng):
                return helper(super().sample(graph, seeds, rng))

        batches = gf.sample(topology(), range(16), Mine(3), batch_size=2)
        print(work_of(lambda: gf.write_samples("store", batches, samples_per_shard=2))[0])
    """
    Path("crash").touch()
    finish(start_script(tmp_path, script, PYTHONHASHSEED="1"), status=1)
    Path("crash").unlink()
    for name in ("moved", "edited"):
        shutil.copytree("store", f"{name}/store")
    jobs = [
        start_script(tmp_path / "moved", "\n\n" + script, PYTHONHASHSEED="2"),
        start_script(tmp_path / "edited", script.replace("==", "!=")),
    ]
    assert [json.loads(finish(job)) for job in jobs] == [[12, 14], FIRSTS]


@pytest.mark.slow
def test_dask_writes_the_same_bytes(tmp_path, client):
    class InANotebook(Marked):
        pass

    for number, samples in enumerate([walks(), Map(walks(InANotebook(3)), lambda graph: graph)]):
        here, there = tmp_path / f"here-{number}", tmp_path / f"there-{number}"
        gf.write_samples(here, samples, epochs=2, samples_per_shard=3)
        gf.write_samples(there, samples, epochs=2, samples_per_shard=3, executor=client)
        assert files_in(here) == files_in(there)
        assert_same(list(gf.SampleStore(there).epoch(1)), list(samples.epoch(1)))


@pytest.mark.slow
def test_a_sampler_that_dask_s_workers_cannot_import_is_an_error(client, monkeypatch):
    module = types.ModuleType("only_here")
    module.Mine = type("Mine", (Walks,), {"__module__": "only_here"})
    monkeypatch.setitem(sys.modules, "only_here", module)
    with pytest.raises(ModuleNotFoundError, match="only_here"):
        gf.write_samples(Path("store").absolute(), walks(module.Mine(3)), executor=client)


@pytest.mark.slow
def test_two_ranks_share_each_epoch_and_resume(tmp_path):
    script = """
        import os, pickle, sys, torch.distributed as dist
        import graphfeed as gf
        from sampling.test_own_sampler import walks

        rank = int(sys.argv[1])
        dist.init_process_group("gloo", f"file://{os.getcwd()}/meet", rank=rank, world_size=2)
        loader = gf.GraphDataLoader(walks(shuffle=True), use_ddp=True)
        first, second = list(loader), iter(loader)
        with open(f"{rank}.pkl", "wb") as file:
            pickle.dump([first, [next(second), next(second)], loader.state_dict()], file)
        dist.destroy_process_group()
    """
    for rank in [start_script(tmp_path, script, k, GLOO_SOCKET_IFNAME="lo") for k in range(2)]:
        finish(rank)
    whole = [list(walks(shuffle=True).epoch(epoch)) for epoch in range(2)]
    for rank in range(2):
        first, second, state = pickle.loads(Path(f"{rank}.pkl").read_bytes())
        assert_same([first, second], [whole[0][rank::2], whole[1][rank:4:2]])
    resumed = gf.GraphDataLoader(walks(shuffle=True))
    resumed.load_state_dict(state)
    assert_same(list(resumed), whole[1][4:])
    with pytest.raises(gf.StateError, match="another dataset"):
        gf.GraphDataLoader(walks(Walks(4), shuffle=True)).load_state_dict(state)


def by_hand(url, samples):
    with gf.SampleWriter(url) as writer:
        for sample in samples:
            writer.write(sample)


@pytest.mark.parametrize("write", [gf.write_samples, by_hand])
@pytest.mark.parametrize("wrap", [unchanged, Unchanged, lambda s: Subset(s, range(8))])
def test_its_columns_are_stored_also_a_second_time(kind, write, wrap):
    write("store", wrap(walks(Marked(3), format=kind)))
    write("again", gf.SampleStore("store", kind))
    for name in ("store", "again"):
        assert_same(list(gf.SampleStore(name, kind)), list(walks(Marked(3), format=kind)))


def test_a_column_that_a_map_adds_is_stored_only_with_keep():
    def add(graph):
        graph.ndata["mapped"] = graph.ndata[gf.NID] * 2
        return graph

    for keep in ([], ["mapped"]):
        gf.write_samples("store", Map(walks(Marked(3)), add), keep=keep, overwrite=True)
        assert set(gf.SampleStore("store")[0].ndata) == {gf.NID, "is_seed", *keep}


def test_its_columns_are_stored_from_the_blocks_of_its_graph():
    class Hops(gf.Sampler):
        def sample(self, graph, seeds, rng):
            hops = gf.HopSampler([2, 2]).sample(graph, seeds, rng)
            hops.ndata["own"] = hops.ndata[gf.NID] + 1
            return hops

    blocks = Map(walks(Hops()), gf.Graph.to_blocks)
    gf.write_samples("store", blocks)
    assert_same(list(gf.SampleStore("store")), list(blocks))


@dataclasses.dataclass(slots=True)
class Slotted(Walks):
    steps: int
    setting: object


@pytest.mark.parametrize(
    "make", [int, str, range, np.bool_, lambda n: {n}, lambda n: types.SimpleNamespace(k=n)]
)
def test_a_state_is_refused_after_any_attribute_changes(make):
    one, again, other = (gf.GraphDataLoader(walks(Slotted(1, make(n)))) for n in (0, 0, 1))
    again.load_state_dict(one.state_dict())
    with pytest.raises(gf.StateError, match="another dataset"):
        other.load_state_dict(one.state_dict())


def test_it_is_copied_but_for_what_may_not_fit_in_memory():
    sampler = with_attribute(np.memmap("large", mode="w+", shape=(9,)))
    sampler.settings = [1]
    batches = walks(sampler)
    sampler.settings.append(2)
    assert (batches.sampler.extra is sampler.extra, batches.sampler.settings) == (True, [1])


class Echo(gf.Sampler):
    def sample(self, graph, seeds, rng):
        return {name: value for name, value in vars(seeds).items() if value is not None}


def test_it_gets_each_batch_of_seeds_in_the_form_that_they_were_given():
    world, ids, days = World(True), np.array([5, 3, 9]), np.arange(3).astype("M8[D]")
    etype, last, at = world.etype, ids[2:], np.array([2])
    ends = tuple(end.numpy()[last] for end in world.edges[etype])
    for given, expected in [
        ({"post": ids}, {"nodes": {"post": last}, "positions": {"post": at}}),
        (("post", ids), {"nodes": last, "type": "post"}),
        (
            gf.Seeds(nodes=ids, type="post", time=days, label=ids / 2),
            {"nodes": last, "type": "post", "time": days[2:].astype("M8[ns]"), "label": last / 2},
        ),
        (gf.Seeds(edges=ids, type=etype), {"edges": last, "pairs": ends, "type": etype}),
        (
            gf.Seeds(pairs=(ids, ids), ids=ids, negatives=ids, type=etype),
            {"pairs": (last, last), "ids": last, "negatives": last[:, None], "type": etype},
        ),
    ]:
        batch = gf.sample(world.graph, given, Echo(), batch_size=2)[1]
        assert_same(batch, {"positions": at} | expected)


class Through(gf.Sampler):
    """Calls one of ours, as the second argument says."""

    def __init__(self, inner, by_name):
        self.inner, self.by_name = inner, by_name

    def sample(self, graph, seeds, rng):
        if self.by_name:
            return self.inner.sample(graph, seeds=seeds, rng=rng)
        return self.inner.sample(graph, seeds, rng)


@pytest.mark.parametrize("by_name", [False, True])
def test_it_can_call_each_of_ours(world, by_name):
    """At full fan-out no draw matters, so the batches are those of our sampler alone."""
    nodes, edges = {world.ntype: np.arange(7)}, gf.Seeds(edges={world.etype: np.arange(7) * 3})
    timed = gf.Seeds(nodes=nodes, time={world.ntype: np.arange(7) * 5})
    for sampler, seeds in [
        (gf.NeighborSampler([-1, -1]), nodes),
        (gf.HopSampler([-1], time="t"), timed),
        (gf.ShaDowKHopSampler([-1]), nodes),
        (gf.SAINTSampler(0), nodes),
        (gf.LinkSampler(gf.NeighborSampler([-1]), exclude="self"), edges),
        (gf.LinkSampler(gf.HopSampler([-1], time="t")), edges),
    ]:
        ours, own = (
            gf.sample(world.graph, seeds, each, batch_size=3, shuffle=True)
            for each in (sampler, Through(sampler, by_name))
        )
        assert_same(list(own), list(ours))


def test_it_can_call_the_cluster_sampler_and_its_generator_decides_our_draws():
    need("pymetis")
    clusters = gf.ClusterGCNSampler(16)
    assert_same(list(walks(Through(clusters, False))), list(walks(clusters)))
    sampler, seeds = gf.NeighborSampler([2]), gf.Seeds(nodes=range(9))
    draws = [plain(sampler.sample(topology(), seeds, np.random.default_rng(k))) for k in (0, 0, 1)]
    assert draws[0] == draws[1] != draws[2]


def test_times_that_our_sampler_would_ignore_are_refused():
    seeds = gf.Seeds(nodes=[1], time=[5])
    with pytest.raises(ValueError, match="future"):
        gf.sample(topology(), seeds, Through(gf.NeighborSampler([2]), False), batch_size=1)[0]


def test_a_store_describes_it_without_addresses_or_its_texts():
    gf.write_samples("store", walks(with_attribute({"password": "hunter2", "f": unchanged})))
    described = gf.SampleStore("store").metadata()["sampling"]["sampler"]
    assert re.fullmatch(r"Logged\(steps=3, extra=<dict \w{8}>\)", described)


def test_mistakes_are_named():
    class Forgets(gf.Sampler):
        def sample(self, graph, seeds, rng):
            graph.subgraph(seeds.nodes)

    with pytest.raises(gf.SampleError, match=r"Forgets\.sample\(\) must return"):
        walks(Forgets())[0]
    with pytest.raises(TypeError, match=r"subclass of gf\.Sampler"):
        walks(unchanged)
    with pytest.raises(gf.IdError, match=f"include {NODES}"):
        gf.sample(topology(), [NODES], Walks(1), batch_size=1)
    with pytest.raises(TypeError, match="Generator"):
        gf.SAINTSampler(1).sample(topology(), gf.Seeds(nodes=[0]), np.random.RandomState(0))
    with pytest.raises(TypeError, match=r"seeds\.nodes"):
        topology().subgraph(gf.Seeds(nodes=[0]))
    wrong = gf.Seeds(edges=[0], pairs=([0], [0]), positions=[0])
    with pytest.raises(gf.IdError, match="do not have the ends"):
        gf.LinkSampler(gf.HopSampler([1])).sample(topology(), wrong, np.random.default_rng())
