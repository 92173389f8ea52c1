"""Run plans on the papers workload beside the baselines.

    python bench/run_disk.py [--only SECTION ...] [--plot FILE]

It needs what `make bench-disk` sets up, and the `s3` section the servers too.
docs/benchmarks.md explains each figure.
"""

import argparse
import json
import statistics
from functools import cache

from run import ROOT, missed, prepared, run, show, target

MEMORIES = (0.025, 0.1, 0.4)
DISKS = {"no disk": 0, "a quarter": 0.25, "the features' size": 1, "all packs kept": 2}


@cache
def stores(workload):
    folder = prepared(workload)
    run("ours", "disk.py", "write", folder)
    return folder


@cache
def baselines():
    """Milliseconds a batch by hand, and the most rows a second for a reader that asks for each."""
    cold = run("dgl", "peers.py", "dgl-replay", stores("papers"), "--cold", "--batches", 3)
    rate = run("ours", "disk.py", "device", stores("papers"))["random"]
    show("dgl-replay --cold", f"{cold['ms_per_batch']:,.0f} ms")
    show("the disk's random reads a second", f"{rate:,.0f}")
    return cold["ms_per_batch"], rate


def planned(*options):
    return run("ours", "disk.py", "planned", stores("papers"), *options)


def all_told(found):
    """Milliseconds a batch in the first pass, with the planning."""
    return 1e3 * (found["plan_seconds"] + found["epochs"][0]["seconds"]) / found["batches"]


def afterwards(found):
    return 1e3 * statistics.median(e["seconds"] for e in found["epochs"][1:]) / found["batches"]


def account(found, local=True):
    last = found["epochs"][-1]
    show("  the plan", f"{found['method']}, {found['hit_rate']:.0%} from memory")
    show("  planning", f"{found['plan_seconds']:.1f} s")
    show("  bytes in a pass: predicted", f"{found['predicted_bytes'] / 1e9:.2f} GB")
    show("  counted by the loader", f"{last['planned_bytes'] / 1e9:.2f} GB")
    if local:
        ratio = last["kernel_bytes"] / last["counted_bytes"]
        show("  the kernel's count over ours, with the store", f"{ratio:.4f}x")
    allowed = found["memory"] + found["in_flight"] + found["per_row"]
    target("peak memory, GB", found["peak"] / 1e9, most=round(allowed / 1e9, 2), unit="")
    show(
        "  while planning",
        f"{found['plan_peak'] / 1e9:.2f}, of a budget of {found['memory'] / 1e9:.2f}",
    )
    target("peak disk use, GB", found["disk_peak"] / 1e9, most=found["disk"] / 1e9, unit="")


def from_the_disk(found):
    """A figure counts only if the page cache hid no read."""
    for epoch in found["epochs"]:
        if epoch["kernel_bytes"] < epoch["counted_bytes"]:
            raise SystemExit(f"the kernel read less than the loader: {epoch}")
    return found


def windows():
    """Disk as large as the features, 192 batches, planning and packing included"""
    (cold, rate), found = baselines(), from_the_disk(planned())
    ms, bound = all_told(found), 1e3 * found["rows"] / rate
    show("the bound for row-by-row reads", f"{bound:,.0f} ms")
    show(f"graphfeed, {found['window']} batches a window", f"{ms:.1f} ms")
    target("against dgl-replay --cold", cold / ms, least=40)
    target("against the bound", bound / ms, least=8)
    account(found)


def kept():
    """Packs kept, 48 batches, read cold from the second pass on"""
    cold, _ = baselines()
    found = from_the_disk(planned("--store", "quarter", "--disk", 2, "--epochs", 6, "--rate"))
    ms = afterwards(found)
    rates = [(e["kernel_bytes"] / e["seconds"], e["sequential"]) for e in found["epochs"][1:]]
    rate, best = (statistics.median(each) / 1e9 for each in zip(*rates, strict=True))
    show("graphfeed", f"{ms:.1f} ms, {rate:.2f} GB/s")
    target("against dgl-replay --cold", cold / ms, least=100)
    show("  of the disk's sequential rate", f"{rate / best:.0%} of {best:.2f} GB/s (goal 80%)")
    account(found)


def fewer():
    """Propagated 8-bit features beside float32 ones, with the same memory and packs kept"""
    cost = run("ours", "fewer_bytes.py", "prepare", stores("papers"), "--memory", "2GB")
    show("propagating and quantising", f"{cost['propagate']:.0f} s and {cost['quantize']:.0f} s")
    target("propagating's peak memory", cost["peak"] / 1e9, most=2, unit=" GB")
    options, runs = ("--store", "quarter", "--disk", 2, "--epochs", 6), []
    for label, more in (("float32, three hops", []), ("propagated, 8 bits", ["--propagated"])):
        runs.append(found := from_the_disk(planned(*options, *more)))
        show(label, f"{afterwards(found):.1f} ms, {found['pack_bytes'] / 1e9:.2f} GB of packs")
        account(found)
    target("faster", afterwards(runs[0]) / afterwards(runs[1]), least=5)
    target("smaller packs", runs[0]["pack_bytes"] / max(1, runs[1]["pack_bytes"]), least=8)


def scaling():
    """Planning for 192 batches and for 1,920"""
    one, ten = run("ours", "disk.py", "scaling", stores("papers"))["seconds"]
    show("graphfeed", f"{one:.1f} s and {ten:.1f} s")
    target("growth", ten / one, most=10)


def s3():
    """The products workload's features on S3, 48 batches, planning and packing included"""
    found = run("ours", "disk.py", "s3", stores("products"), "--store", "quarter")
    ms, by_row = all_told(found), 1e3 * found["rows"] / found["rows_a_second"]
    show("a request a row", f"{by_row:,.0f} ms ({found['rows_a_second']:,.0f} rows a second)")
    show("graphfeed", f"{ms:.1f} ms")
    target("against a request a row", by_row / ms, least=50)
    account(found, local=False)


def budgets():
    """Batch time by memory, over the features' size, and by disk"""
    (cold, rate), times = baselines(), {}
    for label, disk in DISKS.items():
        for memory in MEMORIES:
            # Windows are timed on the long store, whose packs no budget here could keep.
            store = "quarter" if disk == 2 else "epoch"
            options = ["--store", store, "--memory", memory, "--disk", disk]
            options += {0: ["--batches", 8], 0.25: ["--batches", 48], 2: ["--epochs", 3]}.get(
                disk, []
            )
            found = from_the_disk(planned(*options))
            ms = 1e3 * found["epochs"][-1]["seconds"] / found["batches"]
            times.setdefault(label, []).append(ms)
            show(f"memory {memory}, disk: {label}", f"{ms:,.0f} ms ({found['method']})")
    results = {"times": times, "cold": cold, "bound": 1e3 * found["rows"] / rate}
    (ROOT / ".bench/budgets.json").write_text(json.dumps(results))


def plot(path):
    import matplotlib
    from matplotlib.figure import Figure

    results = json.loads((ROOT / ".bench/budgets.json").read_text())
    axes = Figure(figsize=(7.5, 4.4), layout="constrained").subplots()
    percents = [100 * each for each in MEMORIES]
    for key, label in (("cold", "DGL's pickles, cold mapped file"), ("bound", "row-by-row bound")):
        axes.axhline(results[key], color="0.4", linestyle="--" if key == "cold" else ":")
        axes.annotate(label, (percents[0], 1.12 * results[key]), color="0.3")
    for label, times in results["times"].items():
        axes.plot(percents, times, marker="o", label=label)
    axes.set(xscale="log", yscale="log", ylim=(20, 3 * results["cold"]), ylabel="ms a batch")
    axes.set_xticks(percents, [f"{each:g}%" for each in percents])
    axes.set_xticks([], minor=True)
    axes.set_xlabel("memory budget, as a share of the features")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.legend(title="disk budget", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "graphfeed"}):
        axes.figure.savefig(path, metadata={"Date": None})


SECTIONS = {f.__name__: f for f in (windows, kept, fewer, scaling, s3, budgets)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="*", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--plot", help="draw the last run of the budgets section in this file")
    args = parser.parse_args()
    for name in args.only:
        print(f"\n{SECTIONS[name].__doc__}", flush=True)
        SECTIONS[name]()
    if args.plot:
        plot(args.plot)
    print(f"\nTargets missed: {len(missed)}")


if __name__ == "__main__":
    main()
