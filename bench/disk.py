"""Measure plans, and the disk under them. Each command prints one JSON line.

    python disk.py {write,device,planned,scaling,s3} DIR [options]

`run_disk.py` runs them all. It needs Linux, for the kernel's counters and asynchronous reads.
"""

import argparse
import contextlib
import ctypes
import json
import os
import platform
import shutil
import tempfile
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from ours import consume, resident
from peers import FANOUTS, load

import graphfeed as gf
from graphfeed.io.direct import DirectFile, page_buffers
from graphfeed.io.remote import open_folder

BATCH, STORES = 1024, {"epoch": 192, "quarter": 48}
AIO_CALLS = {"x86_64": (206, 207, 208, 209), "aarch64": (0, 1, 4, 2)}


def opened_graph(args):
    if not (args.dir / "graph").exists():
        src, dst = np.load(args.dir / "edges.npy", mmap_mode="r")
        gf.Topology.from_edges(src, dst, len(load(args, "label"))).save(args.dir / "graph")
    return gf.Topology.open(args.dir / "graph")


def sampled(args, count):
    graph, seeds = opened_graph(args), load(args, "train")[: count * BATCH]
    return gf.sample(graph, seeds, gf.NeighborSampler(FANOUTS), batch_size=BATCH, shuffle=True)


def write(args):
    for name, count in STORES.items():
        gf.write_samples(args.dir / name, sampled(args, count), overwrite=True)
    return {}


def random_rate(file, size, depth, count=200_000):
    """Direct reads a second, of one sector each, with the kernel's own queue `depth` deep."""
    setup, destroy, events, submit = AIO_CALLS[platform.machine()]
    libc, context = ctypes.CDLL(None, use_errno=True), ctypes.c_ulong()

    def call(*arguments):
        if (result := libc.syscall(*map(ctypes.c_long, arguments))) < 0:
            raise OSError(ctypes.get_errno(), "asynchronous I/O failed")
        return result

    buffers, blocks = page_buffers(depth, file.unit), np.zeros((count, 8), np.int64)
    blocks[:, 2] = file.descriptor << 32  # beside the operation, 0, which is a read
    blocks[:, 3] = buffers.ctypes.data + np.arange(count) % depth * buffers.shape[1]
    blocks[:, 4] = file.unit
    blocks[:, 5] = np.random.default_rng(0).integers(size // file.unit, size=count) * file.unit
    pointers, results = blocks.ctypes.data + 64 * np.arange(count), np.zeros((depth, 4), np.int64)
    call(setup, depth, ctypes.addressof(context))
    sent, done, start = 0, 0, time.perf_counter()
    while done < count:
        if room := min(depth - sent + done, count - sent):
            sent += call(submit, context.value, room, pointers.ctypes.data + 8 * sent)
        got = call(events, context.value, 1, depth, results.ctypes.data, 0)
        assert (results[:got, 2] == file.unit).all()
        done += got
    seconds = time.perf_counter() - start
    call(destroy, context.value)
    return count / seconds


def sequential_rate(file, size, threads, piece=8 << 20):
    def read(number):
        buffer = page_buffers(1, piece)[0]
        return sum(file.read(at, buffer) for at in range(number * piece, size, threads * piece))

    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(read, range(threads))) / (time.perf_counter() - start)


def best_sequential_rate(path):
    file = DirectFile(open(path, "rb"))  # noqa: SIM115
    return max(sequential_rate(file, path.stat().st_size, threads) for threads in (2, 4))


def device(args):
    """The best of several queue depths."""
    path = args.dir / "feat.npy"
    file, size = DirectFile(open(path, "rb")), path.stat().st_size  # noqa: SIM115
    assert file.unit > 1, "this file system has no direct I/O"
    return {"random": max(random_rate(file, size, depth) for depth in (32, 128, 512))}


def kernel_read_bytes():
    """What this process has really fetched from a block device."""
    return int(Path("/proc/self/io").read_text().split("\nread_bytes:")[1].split()[0])


def drop_from_cache(*places):
    for path in (each for place in places for each in [place, *place.rglob("*")]):
        if path.is_file():
            with open(path, "rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class DiskWatch(threading.Thread):
    """The most space that the files open in a folder have taken, nameless ones too."""

    def __init__(self, folder):
        super().__init__(daemon=True)
        self.folder, self.peak = str(folder), 0
        self.start()

    def run(self):
        while True:
            sizes = {}
            for link in Path("/proc/self/fd").iterdir():
                with contextlib.suppress(OSError):
                    if os.readlink(link).startswith(self.folder):
                        sizes[link.stat().st_ino] = 512 * link.stat().st_blocks
            self.peak = max(self.peak, sum(sizes.values()))
            time.sleep(0.2)


def make_loader(dataset, feat, label):
    loader = gf.GraphDataLoader(dataset, batch_size=None, shuffle=True, seed=0)
    loader.attach_ndata("feat", feat, on="inputs")
    loader.attach_ndata("label", label, on="outputs")
    return loader


def warm_kernels(args, label):
    """Loading them is no part of any plan."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", np.zeros((len(label), 2), np.float32))
        few = [gf.SampleStore(args.dir / "quarter")[0]]
        with make_loader(few, gf.open_features(f"{folder}/x.npy"), label) as loader:
            loader.plan("2MB", "1GB")
            list(loader)


def run_plan(args, feat, cold):
    label, packs = load(args, "label"), (args.dir / "packs").resolve()
    warm_kernels(args, label)
    size = np.load(args.dir / "feat.npy", mmap_mode="r").nbytes
    memory, disk = int(args.memory * size), int(args.disk * size)
    shutil.rmtree(packs, ignore_errors=True)
    loader, watch = (
        make_loader(gf.SampleStore(args.dir / args.store), feat, label),
        DiskWatch(packs),
    )
    drop_from_cache(*cold)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = resident("VmRSS"), time.perf_counter()
    report = loader.plan(memory, disk, packs)
    found = {"plan_seconds": time.perf_counter() - start, "epochs": []}
    found["plan_peak"] = resident("VmHWM") - before
    for _ in range(args.epochs):
        drop_from_cache(*cold, packs)
        loader.stats.reset()
        start, read = time.perf_counter(), kernel_read_bytes()
        for _, (_, _, blocks) in zip(range(args.batches), loader, strict=False):
            consume(blocks)
        stats, seconds = loader.stats, time.perf_counter() - start
        found["epochs"].append(
            {
                "seconds": seconds,
                "kernel_bytes": kernel_read_bytes() - read,
                "counted_bytes": stats.source_bytes + stats.pack_bytes + stats.read_bytes,
                "planned_bytes": stats.source_bytes + stats.pack_bytes,
            }
        )
        found["peak"] = max(found.get("peak", 0), resident("VmHWM") - before)
        if args.rate:  # a shared disk's rate drifts, so it is taken beside each pass
            found["epochs"][-1]["sequential"] = best_sequential_rate(next(packs.rglob("*.pack")))
            Path("/proc/self/clear_refs").write_text("5")
    loader.close()
    shutil.rmtree(packs, ignore_errors=True)
    batch = stats.feature_bytes["feat"] / stats.batches
    return found | {
        "method": report.method,
        "window": report.window,
        "hit_rate": report.features[0].hit_rate,
        "predicted_bytes": report.source_bytes + report.pack_bytes,
        "batches": stats.batches,
        "rows": batch / feat.row_bytes,
        "memory": memory,
        "in_flight": (loader.prefetch_depth + 3) * batch,
        "per_row": 8 * len(feat),
        "disk": disk,
        "disk_peak": watch.peak,
        "pack_bytes": report.disk_bytes,
    }


def planned(args):
    path = args.dir / "feat.npy"
    if args.propagated:
        path, args.store = args.dir / "both.gf", f"{args.store}, two hops"
    return run_plan(args, gf.open_features(path), [path, args.dir / args.store])


def scaling(args):
    """Planning for one stored epoch and for ten."""
    feat, label, seconds = gf.open_features(args.dir / "feat.npy"), load(args, "label"), []
    warm_kernels(args, label)
    size = len(feat) * feat.row_bytes
    for epochs in (1, 10):
        with tempfile.TemporaryDirectory(dir=args.dir) as folder:
            gf.write_samples(folder, sampled(args, STORES["epoch"]), epochs=epochs, edge_ids=False)
            drop_from_cache(Path(folder))
            loader = make_loader(gf.SampleStore(folder), feat, label)
            seconds.append(loader.plan(int(args.memory * size), size, folder).seconds)
    return {"seconds": seconds}


def s3(args):
    """Beside one ranged request a row, many at a time, timed on some of a batch's rows."""
    import s3fs

    url, local = os.environ["TEST_S3_URL"], np.load(args.dir / "feat.npy", mmap_mode="r")
    open_folder(url, None).write("feat.npy", (args.dir / "feat.npy").read_bytes())
    rows = gf.SampleStore(args.dir / args.store)[0][0][:3000].numpy()
    starts, rates = local.offset + rows * local[0].nbytes, []
    for at_once in (16, 64, 256):
        client = s3fs.S3FileSystem(config_kwargs={"max_pool_connections": at_once})
        ranges = (
            [f"{url}/feat.npy"] * len(rows),
            starts.tolist(),
            (starts + local[0].nbytes).tolist(),
        )
        start = time.perf_counter()
        found = client.cat_ranges(*ranges, batch_size=at_once)
        rates.append(len(rows) / (time.perf_counter() - start))
        assert b"".join(found) == local[rows].tobytes()
    feat = gf.open_features(f"{url}/feat.npy", keep_bytes=0)
    return run_plan(args, feat, []) | {"rows_a_second": max(rates)}


COMMANDS = {f.__name__: f for f in (write, device, planned, scaling, s3)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--store", choices=STORES, default="epoch")
    parser.add_argument("--memory", type=float, default=0.1, help="over the features' size")
    parser.add_argument("--disk", type=float, default=1, help="over the features' size")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batches", type=int, default=10**9, help="stop a pass after this many")
    parser.add_argument("--propagated", action="store_true", help="and quantised; a hop fewer")
    parser.add_argument("--rate", action="store_true", help="also time plain reads of kept packs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(json.dumps(COMMANDS[args.command](args)))


if __name__ == "__main__":
    main()
