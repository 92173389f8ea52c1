"""What a plan chooses, what it says, and what it leaves on disk."""

import gc
import json
import re
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from plans import (
    ROWS,
    WIDTH,
    check_rows,
    disk_use,
    loader_in,
    packs_in,
    planned,
    prepare,
    table,
)
from support import eventually, finish, start_script

import graphfeed as gf


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return prepare(tmp_path_factory.mktemp("plans"))


def kernel_reads():
    return int(re.search(r"^rchar: (\d+)", Path("/proc/self/io").read_text(), re.M)[1])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["direct", "kept", "windows"])
def test_the_predicted_bytes_are_the_bytes_read(folder, method):
    loader = loader_in(folder)
    report = planned(loader, method)
    list(loader)
    loader.stats.reset()
    before = kernel_reads()
    list(loader)
    read, stats = kernel_reads() - before, loader.stats
    assert stats.source_bytes == pytest.approx(report.source_bytes, rel=0.15)
    assert stats.pack_bytes == pytest.approx(report.pack_bytes, rel=0.15)
    assert read - 2 * stats.read_bytes * (method == "windows") == pytest.approx(
        stats.source_bytes + stats.pack_bytes, rel=0.1
    )
    assert "the plan read" in str(stats)
    assert "'feat'" in str(report)


def test_the_cache_holds_the_most_used_rows(folder):
    store = gf.SampleStore(folder / "store")
    ids = [sample[0] for epoch in range(2) for sample in store.epoch(epoch)]
    counts = np.sort(np.bincount(np.concatenate(ids)))[::-1]
    [feature] = planned(loader_in(folder), "direct").features
    assert 0.8e6 < feature.cached_rows * 4 * WIDTH <= 1e6
    assert feature.hit_rate == pytest.approx(counts[: feature.cached_rows].sum() / counts.sum())


def test_what_fits_in_memory_is_never_read_again(folder):
    loader = loader_in(folder)
    planned(loader, "memory", disk="1GB")
    check_rows(loader, table())
    assert loader.stats.source_bytes == loader.stats.pack_bytes == 0


def test_few_rows_are_read_directly_though_there_is_disk(folder):
    graph = gf.Topology.from_edges([0], [1], num_nodes=ROWS)
    few = gf.sample(graph, range(0, ROWS, 500), gf.NeighborSampler([1]), batch_size=2)
    loader = loader_in(folder, dataset=few)
    assert loader.plan(50_000, "1GB").method == "direct"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["memory", "disk"])
def test_too_small_a_budget_names_the_smallest_that_works(folder, name):
    loader, budgets = loader_in(folder), {"memory": "1MB", "disk": "2MB"}
    with pytest.raises(gf.PlanError, match="too small") as caught:
        loader.plan(**budgets | {name: 10})
    least = int(re.search(rf"works is {name}=(\d+)", str(caught.value))[1])
    with pytest.raises(gf.PlanError, match=f"{name}={least}"):
        loader.plan(**budgets | {name: least - 1})
    loader.plan(**budgets | {name: least})
    check_rows(loader, table())


@pytest.mark.slow
def test_kept_packs_serve_other_orders_and_processes(folder, tmp_path):
    script = """
        import sys, pathlib, plans
        loader = plans.loader_in(pathlib.Path(sys.argv[1]))
        assert not plans.planned(loader, "kept", "packs").reused
    """
    finish(start_script(tmp_path, script, folder))
    loader = loader_in(folder, shuffle=True, seed=5)
    assert planned(loader, "kept", tmp_path / "packs").reused
    for _ in range(3):
        check_rows(loader, table())
    assert loader.stats.source_bytes == 0
    [before] = [path.stat().st_ino for path in packs_in(tmp_path / "packs")]
    with open(packs_in(tmp_path / "packs")[0]):  # so that its number is not given out again
        assert not planned(loader, "kept", tmp_path / "packs", rebuild=True).reused
    assert [path.stat().st_ino for path in packs_in(tmp_path / "packs")] != [before]


@pytest.mark.slow
def test_packing_takes_several_scans_where_the_ids_outgrow_memory(folder):
    def scans(memory):
        before = kernel_reads()
        planned(loader, "kept", memory=memory)
        return (kernel_reads() - before) / table().nbytes

    loader = loader_in(folder)
    planned(loader, "kept")  # loading the kernels reads files too
    assert scans("2MB") < 2
    assert scans(60_000) > 3
    check_rows(loader, table())


@pytest.mark.slow
def test_only_our_own_unused_packs_make_room(folder, tmp_path):
    first = loader_in(folder)
    size = planned(first, "kept", tmp_path).disk_bytes
    [old] = packs_in(tmp_path)
    theirs = [tmp_path / old.name, old.with_name("notes.pack"), old.with_name("x.pack.part")]
    for path in theirs:
        path.write_text("mine")
    with pytest.warns(gf.GraphfeedWarning, match="other plans are using"):
        planned(loader_in(folder), "kept", tmp_path, memory="2MB", disk=size)
    assert old.exists()  # it is in use
    del first
    gc.collect()
    planned(loader_in(folder), "kept", tmp_path, memory="1.5MB", disk=size)
    assert disk_use(tmp_path) <= size + 12
    assert not old.exists()
    assert [path.read_text() for path in theirs] == ["mine"] * 3


@pytest.mark.slow
def test_windows_leave_nothing_behind(folder, tmp_path):
    loader, threads = loader_in(folder), threading.active_count()
    planned(loader, "windows", tmp_path)
    for number, _ in enumerate(loader):
        assert 0 < disk_use(tmp_path) <= 1_500_000
        if number == 7:
            break
    eventually(lambda: disk_use(tmp_path) == 0 and threading.active_count() <= threads)
    list(loader)
    assert disk_use(tmp_path) == 0


RANK = """
    import json, os, pathlib, sys, torch.distributed as dist, plans
    folder, method, rank = pathlib.Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    dist.init_process_group("gloo", f"file://{os.getcwd()}/meet", rank=rank, world_size=2)
    loader = plans.loader_in(folder, shuffle=True, use_ddp=True)
    options = {"rebuild": True} if method == "kept" else {"disk": "3MB"}
    report = plans.planned(loader, method, "packs", **options)
    for _ in range(2):
        plans.check_rows(loader, plans.table())
    dist.barrier()
    print(json.dumps([report.reused, report.disk_bytes]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", ["kept", "windows"])
def test_ranks_share_a_disk(folder, tmp_path, method):
    ranks = [
        start_script(tmp_path, RANK, folder, method, rank, GLOO_SOCKET_IFNAME="lo")
        for rank in range(2)
    ]
    reused, sizes = zip(*(json.loads(finish(rank)) for rank in ranks), strict=True)
    if method == "kept":
        assert sorted(reused) == [False, True]
        assert disk_use(tmp_path / "packs") == sizes[0]
    else:
        assert sum(sizes) <= 3_000_000


def test_what_cannot_be_planned_is_said(folder):
    with pytest.warns(gf.GraphfeedWarning, match="nothing to do"):
        assert loader_in(folder, torch.zeros(ROWS)).plan("1MB").method == "unplanned"
    with pytest.raises(gf.PlanError, match="only once"):
        loader_in(folder, dataset=iter([]), batch_size=None).plan("1MB")
    with pytest.raises(gf.PlanError, match="no batches"):
        loader_in(folder, dataset=[], batch_size=None).plan("1MB")
    with pytest.raises(ValueError, match="on this machine"):
        loader_in(folder).plan("1MB", "1GB", "s3://bucket/packs")
    loader = loader_in(folder)
    planned(loader, "kept")
    loader.attach_ndata("feat", table(seed=1), on="inputs")
    with pytest.warns(gf.GraphfeedWarning, match="attached again"):
        check_rows(loader, table(seed=1))
