"""The count of cores, from files laid out as Linux lays out a process's control groups."""

import os
import sys
from types import SimpleNamespace

import pyarrow as pa
import pytest

import graphfeed as gf
from graphfeed._runtime import cores
from graphfeed._runtime.parallel import thread_count
from graphfeed.cli.main import main


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A host of 64 cores. `quotas` gives microseconds in 100,000, by folder under the mount."""
    monkeypatch.delenv("GRAPHFEED_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(cores, "PROC", tmp_path)

    def lay_out(version, group, quotas, root="/"):
        mount = tmp_path / "control groups"
        for name, quota in quotas.items():
            (mount / name).mkdir(parents=True, exist_ok=True)
            if version == 2:
                (mount / name / "cpu.max").write_text(f"{quota or 'max'} 100000\n")
            else:
                (mount / name / "cpu.cfs_quota_us").write_text(f"{quota or -1}\n")
                (mount / name / "cpu.cfs_period_us").write_text("100000\n")
        v1 = f"4:cpu,cpuacct:{group}\n3:cpuset:/other\n0::/other\n"
        (tmp_path / "cgroup").write_text(f"0::{group}\n" if version == 2 else v1)
        point = str(mount).replace(" ", r"\040")
        kind = "cgroup2 cgroup2 rw" if version == 2 else "cgroup cgroup rw,cpu,cpuacct"
        (tmp_path / "mountinfo").write_bytes(
            b"20 1 8:1 / /caf\xe9 rw - ext4 /dev/sda1 rw\n"
            + f"31 20 0:27 {root} {point} rw,nosuid shared:9 - {kind}\n".encode()
        )

    return lay_out


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("group", "quotas", "root", "expected"),
    [
        ("/", {"": None}, "/", 64),
        ("/", {"": 400_000}, "/", 4),
        ("/", {"": 150_000}, "/", 2),
        ("/", {"": 5_000}, "/", 1),
        ("/", {"": 9_900_000}, "/", 64),
        ("/pod/box", {"pod": 300_000, "pod/box": None, "other": 100_000}, "/", 3),
        ("/pod/box", {"pod": 300_000, "pod/box": 900_000}, "/", 3),
        ("/pod/box", {"pod": 900_000, "pod/box": 200_000}, "/", 2),
        ("/a:b.slice/job", {"a:b.slice/job": 600_000}, "/", 6),
        ("/docker/1f", {"": 500_000, "docker/1f": 100_000}, "/docker/1f", 5),
        ("/docker/1f/job", {"": 500_000, "job": 300_000}, "/docker/1f", 3),
        ("/not/mounted", {"": 700_000}, "/", 7),
        ("/", {"": 700_000}, "/..", 7),
        ("/job", {"": 700_000, "job": "garbled"}, "/", 7),
    ],
)
def test_the_tightest_quota_around_the_process_counts(
    machine, version, group, quotas, root, expected
):
    machine(version, group, quotas, root)
    assert (thread_count(None), thread_count()) == (expected, min(expected, 8))


def test_the_affinity_mask_counts_where_it_is_tighter(machine, monkeypatch):
    machine(2, "/", {"": 400_000})
    assert thread_count() == 4
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {3, 9})
    assert thread_count() == 2


def test_the_setting_overrides_a_quota(machine, monkeypatch):
    machine(2, "/", {"": 100_000})
    monkeypatch.setenv("GRAPHFEED_THREADS", "5")
    assert thread_count() == 5


@pytest.mark.parametrize(("reported", "expected"), [(12, 12), (None, 1)])
def test_a_system_without_groups_or_masks_has_all_its_cores(
    machine, monkeypatch, reported, expected
):
    monkeypatch.delattr(os, "sched_getaffinity")
    monkeypatch.setattr(os, "cpu_count", lambda: reported)
    assert thread_count(None) == expected


@pytest.mark.parametrize(
    ("quota", "given", "expected"), [(300_000, None, "3"), (300_000, "9", "9"), (None, None, None)]
)
def test_the_commands_hold_other_libraries_to_the_quota(
    machine, monkeypatch, quota, given, expected
):
    machine(2, "/", {"": quota})
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": given} if given else {})
    monkeypatch.setattr(sys, "argv", ["graphfeed"])
    monkeypatch.setattr("graphfeed.cli.terminal.run", lambda command, flags: 0)
    with pytest.raises(SystemExit):
        main()
    assert os.environ.get("OMP_NUM_THREADS") == expected


@pytest.mark.parametrize("new_writer", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize(("quota", "on_pool"), [(None, True), (200_000, False)])
def test_arrow_uses_its_pool_only_if_that_fits_the_quota(
    machine, monkeypatch, tmp_path, new_writer, quota, on_pool
):
    machine(2, "/", {"": quota})
    table, path = pa.table({"x": [4, 5, 6]}), str(tmp_path / "x.arrow")
    with new_writer(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as sink:
        sink.write(table)
    asked, make = [], pa.ipc.IpcReadOptions
    monkeypatch.setattr(pa, "cpu_count", lambda: 64)
    monkeypatch.setattr(pa, "ipc", SimpleNamespace(**vars(pa.ipc)))
    pa.ipc.IpcReadOptions = lambda **options: asked.append(options) or make(**options)
    assert gf.open_features(path).fetch([2, 0], "cpu").flatten().tolist() == [6, 4]
    assert {options["use_threads"] for options in asked} == {on_pool}
