"""Time this checkout beside an earlier commit, in turns, to see what a change has cost.

    python bench/against.py COMMIT [--rounds N] [--only CASE ...]

Both run this checkout's scripts, in the same environment and on the products workload.
"""

import argparse
import statistics
import subprocess

from run import ROOT, prepared, run
from run_disk import afterwards

KEPT = ("--store", "quarter", "--disk", 12, "--epochs", 4)

#: Each case's environment, script, command and options, and the milliseconds in what it prints.
CASES = {
    "replay": ("ours", "ours.py", "replay", (), lambda found: found["ms_per_batch"]),
    "replay-dgl": ("dgl", "ours.py", "replay", ("--format", "dgl"), lambda f: f["ms_per_batch"]),
    "small": ("ours", "ours.py", "replay", ("--store", "small"), lambda f: f["ms_per_batch"]),
    "neighbors": ("ours", "sampling.py", "time", (), lambda found: found["all_ms"]),
    "hops": ("ours", "sampling.py", "time", ("--kind", "hops"), lambda found: found["all_ms"]),
    "links": ("ours", "sampling.py", "time", ("--kind", "links"), lambda found: found["all_ms"]),
    "writing": ("ours", "sampling.py", "write", (), lambda found: found["all_ms"]),
    "kept": ("ours", "disk.py", "planned", KEPT, afterwards),
}


def source_of(commit):
    folder = ROOT / ".bench" / "commits" / git("rev-parse", commit).decode().strip()
    if not folder.exists():
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-xC", folder], input=git("archive", commit, "src"), check=True)
    return folder / "src"


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    folder, sources = prepared("products"), [source_of(args.commit), ROOT / "src"]
    for script, store in (("ours.py", "small"), ("disk.py", "quarter")):
        if not (folder / store / "manifest.json").exists():
            run("ours", script, "write", folder)
    print(f"{'ms a batch':12}{args.commit:>28}{'this checkout':>28}{'ratio':>8}")
    for name in args.only:
        environment, script, command, options, milliseconds = CASES[name]
        times = {source: [] for source in sources}
        for turn in range(args.rounds):
            for source in sources[:: -1 if turn % 2 else 1]:  # so that neither always goes first
                found = run(environment, script, command, folder, *options, PYTHONPATH=str(source))
                times[source].append(milliseconds(found))
        then, now = map(statistics.median, times.values())
        cells = [
            f"{statistics.median(t):.2f} ({min(t):.2f} to {max(t):.2f})" for t in times.values()
        ]
        print(f"{name:12}{cells[0]:>28}{cells[1]:>28}{now / then:8.2f}", flush=True)


if __name__ == "__main__":
    main()
