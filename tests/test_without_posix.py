"""Everything but plans works in a process that lacks what Windows lacks."""

import ntpath
import subprocess
import sys
from types import SimpleNamespace

import pytest

from graphfeed.io import urls

PROGRAM = """
import mmap, os, pickle, signal, sys

# These choose their own code by the platform when they are imported.
import filelock, fsspec, numba, numpy as np, pyarrow.csv, pyarrow.parquet, rich.progress, torch
import typer
numba.njit(lambda: 0)()

ABSENT = {
    os: '''fchmod fchown fdatasync fork forkpty fstatvfs getegid geteuid getgid getloadavg getpgid
        getuid killpg lockf mkfifo nice pipe2 posix_fadvise posix_fallocate pread preadv pwrite
        pwritev readv register_at_fork sched_getaffinity sched_setaffinity sched_yield sendfile
        setsid sync sysconf uname wait waitid writev O_CLOEXEC O_DIRECT O_DIRECTORY
        O_SYNC O_TMPFILE WNOHANG''',
    signal: "alarm pthread_kill pthread_sigmask setitimer SIGALRM SIGBUS SIGHUP SIGKILL SIGPIPE",
    mmap: "MADV_RANDOM MADV_WILLNEED MAP_ANONYMOUS MAP_PRIVATE MAP_SHARED PROT_READ PROT_WRITE",
}
for module, names in ABSENT.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))


def as_on_windows(event, arguments):
    if event == "os.kill":
        raise AssertionError("even signal 0 ends a process there")
    if event == "open" and isinstance(path := arguments[0], str | os.PathLike):
        if os.fspath(path).startswith(("/proc/", "/sys/", "/dev/shm/")):
            raise FileNotFoundError(path)
        if os.path.isdir(path) and not os.path.samefile(path, os.environ["TMPDIR"]):
            raise PermissionError(path)


sys.addaudithook(as_on_windows)
os.path.exists = lambda path, real=os.path.exists: not f"{path}".startswith("/proc/") and real(path)

import graphfeed as gf
from graphfeed.cli.main import main

for name in gf.__all__:
    getattr(gf, name)
rows = np.arange(12, dtype=np.float32).reshape(3, 4)
np.save("feat.npy", rows)
with open("edges.csv", "w") as file:
    file.write("src,dst\\n0,1\\n1,2\\n2,0\\n")
for _ in range(2):
    data = gf.import_dataset("edges.csv", "data", features={"x": "feat.npy"}, overwrite=True)
data.topology.save("graph")
batches = gf.sample(gf.Topology.open("graph"), [0, 1, 2], gf.NeighborSampler([2]), batch_size=2)
for url in ("store", "memory://store"):
    gf.write_samples(url, batches, epochs=2)
    for storage in (data.ndata["x"], pickle.loads(pickle.dumps(gf.open_features("feat*.npy")))):
        loader = gf.GraphDataLoader(gf.SampleStore(url, cache="cache"))
        loader.attach_ndata("x", storage, on="inputs")
        try:
            loader.plan("10MB", "10MB")
        except gf.PlanError as error:
            assert "Windows" in str(error)
        else:
            raise AssertionError("it made a plan")
        found = [blocks[0].srcdata["x"].tolist() for _, _, blocks in loader]
        assert found == [rows[[0, 1, 2]].tolist(), rows[[2, 1]].tolist()]

for line in (
    "import edges.csv --out again --features x=feat.npy",
    "sample again --fanouts 2 --out sampled",
    "info sampled",
    "verify sampled",
    "bench sampled again --features x --batches 1",
):
    sys.argv = ["graphfeed", *line.split()]
    try:
        main()
    except SystemExit as end:
        assert not end.code, line
print("all ran")
"""


@pytest.mark.slow
def test_importing_sampling_storing_replaying_and_the_commands(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("all ran\n"), done.stderr


@pytest.mark.parametrize(
    ("given", "path"),
    [
        (r"C:\data\part-*.npy", "C:/data/part-*.npy"),
        ("C://data/feat.npy", "C:/data/feat.npy"),
        ("file:///C:/data/feat.npy", "C:/data/feat.npy"),
        ("file://C:/data/feat.npy", "C:/data/feat.npy"),
        (r"\\server\share\feat.npy", "//server/share/feat.npy"),
        ("s3://bucket/feat.npy", None),
    ],
)
def test_paths_of_windows_are_local_and_split_at_slashes(monkeypatch, given, path):
    monkeypatch.setattr(urls, "os", SimpleNamespace(path=ntpath, fspath=str))
    assert urls.local_path(given) == path
