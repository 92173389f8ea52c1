"""Real processes, connected by gloo on the loopback interface."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import finish, start_script
from torch.utils.data import DistributedSampler

import graphfeed as gf
from graphfeed.loader.ranks import TAILS, Split

RANK = """
    import itertools, json, os, sys, warnings
    import torch, torch.distributed as dist
    import graphfeed as gf
    from loader.test_order import Plain, SplitsItself

    rank, world = map(int, sys.argv[1:])
    dist.init_process_group("gloo", f"file://{os.getcwd()}/meet", rank=rank, world_size=world)
    torch.manual_seed(rank)  # the ranks must agree on the order all the same
    found = {}

    def make(dataset, **options):
        return gf.GraphDataLoader(dataset, use_ddp=True, **{"batch_size": None, **options})

    def take(loader, steps=None):
        taken = []
        for batch in itertools.islice(loader, steps):
            taken.append(batch.tolist() if torch.is_tensor(batch) else batch)
            if loader._options.ddp_tail != "exact" and loader._options.shard is not False:
                dist.all_reduce(torch.ones(1))  # hangs unless the ranks take equally many steps
        return taken

    def resumable(**options):
        return make(range(23), batch_size=2, shuffle=True, **options)

    if world == 2:
        for count, tail in itertools.product((7, 1), ("pad", "drop", "exact")):
            batches = [[k, k] for k in range(count)]
            loader = make(batches, ddp_tail=tail)
            found[f"{count} {tail}"] = [len(loader), take(loader)]
            found[f"iterable {count} {tail}"] = take(make(Plain(batches), ddp_tail=tail))
        found["plain"] = take(make(Plain(range(12)), num_workers=2))
        found["splits itself"] = take(make(SplitsItself(), num_workers=2))
        found["own share"] = take(make(range(rank, 6, 2), shard=False))
        found["samples"] = take(make(range(11), batch_size=4))
        found["drop_last"] = take(make(range(15), batch_size=4, drop_last=True))
        loader = make(gf.SampleStore("sorted"), shuffle=True)
        found["sorted"] = [take(loader), take(loader)]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            list(gf.GraphDataLoader(range(3)))
        found["warning"] = [str(each.message) for each in caught]
        for steps in (0, 3, 6):
            loader = resumable(ddp_seed=7)
            take(loader)
            found[f"saved {steps}"] = [take(loader, steps), loader.state_dict()]
    else:
        for steps, state in json.load(open("states.json")).items():
            loader = resumable(ddp_tail="exact", num_workers=rank)
            loader.load_state_dict(state)
            found[steps] = [take(loader), take(loader)]
    print(json.dumps(found))
    dist.destroy_process_group()
"""


def run_ranks(folder, world):
    ranks = [start_script(folder, RANK, k, world, GLOO_SOCKET_IFNAME="lo") for k in range(world)]
    try:
        results = [json.loads(finish(process)) for process in ranks]
    finally:
        for process in ranks:
            process.kill()
    return {case: [result[case] for result in results] for case in results[0]}


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    gf.write_samples(folder / "sorted", range(400), samples_per_shard=100)
    return run_ranks(folder, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("7 pad", [[0, 2, 4, 6], [1, 3, 5, 0]]),
        ("7 drop", [[0, 2, 4], [1, 3, 5]]),
        ("7 exact", [[0, 2, 4, 6], [1, 3, 5]]),
        ("1 pad", [[0], [0]]),
        ("1 drop", [[], []]),
        ("1 exact", [[0], []]),
    ],
)
def test_the_tail_is_padded_with_whole_batches_dropped_or_exact(two, case, expected):
    batches = [[[k, k] for k in share] for share in expected]
    assert two[case] == [[len(share), share] for share in batches]
    assert two[f"iterable {case}"] == batches


@pytest.mark.slow
def test_iterables_give_each_sample_once_over_workers_and_ranks(two):
    assert two["plain"] == [[0, 2, 4, 6, 8, 10], [1, 3, 5, 7, 9, 11]]
    assert two["splits itself"] == [[0, 2, 4, 6, 8], [1, 3, 5, 7, 9]]
    assert two["own share"] == [[0, 2, 4], [1, 3, 5]]


@pytest.mark.slow
def test_samples_are_split_as_by_the_sampler_that_dgl_uses(two):
    for rank, batches in enumerate(two["samples"]):
        expected = list(DistributedSampler(range(11), 2, rank, shuffle=False))
        assert batches == [expected[:4], expected[4:]]
    assert two["drop_last"] == [[[0, 2, 4, 6]], [[1, 3, 5, 7]]]


@pytest.mark.slow
def test_shuffling_mixes_shards_and_ranks_differently_each_epoch(two):
    for epoch in range(2):
        assert sorted(two["sorted"][0][epoch] + two["sorted"][1][epoch]) == list(range(400))
    for first, second in two["sorted"]:
        assert {sample // 100 for sample in first[:25]} == {0, 1, 2, 3}
        assert 70 < len(set(first) & set(second)) < 130


@pytest.mark.slow
def test_several_ranks_without_use_ddp_give_a_warning(two):
    assert all("use_ddp=True" in message for [message] in two["warning"])


@pytest.mark.slow
def test_a_state_saved_on_two_ranks_resumes_on_three(two, tmp_path):
    saved = {steps: two[f"saved {steps}"] for steps in (0, 3, 6)}
    assert all(ranks[0][1] == ranks[1][1] for ranks in saved.values())
    (tmp_path / "states.json").write_text(json.dumps({k: v[0][1] for k, v in saved.items()}))
    three = run_ranks(tmp_path, 3)
    for steps, ranks in saved.items():
        before = {sample for batches, _ in ranks for batch in batches for sample in batch}
        rest, following = (
            [sample for passes in three[str(steps)] for batch in passes[k] for sample in batch]
            for k in (0, 1)
        )
        assert len(before) == min(23, 4 * steps)
        assert sorted([*before, *rest]) == sorted(following) == list(range(23))


@given(st.integers(0, 30), st.integers(1, 6), st.sampled_from(TAILS), st.integers(0, 35))
def test_a_stream_is_dealt_as_a_list_is_split(count, world, tail, start):
    shares = [Split(rank, world, tail).positions(count, start).tolist() for rank in range(world)]
    assert shares == [list(Split(r, world, tail).deal(range(count), start)) for r in range(world)]
    everything = sorted(item for share in shares for item in share)
    if tail == "exact":
        assert everything == list(range(start, count))
    else:
        assert len({len(share) for share in shares}) == 1
        assert abs(len(everything) - max(0, count - start)) < world
