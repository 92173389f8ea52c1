"""Time importing a database of Parquet files, beside the same job written with pandas.

    python import_tables.py {write,ours,pandas} DIR [--rows N]

`write` generates the tables: a twentieth of the rows are users, a hundredth are items, and the rest
are orders that link to both. Keys have gaps and are shuffled. Each command prints one JSON line.
"""

import argparse
import json
import logging
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
from ours import resident

import graphfeed as gf

KEYS = {"users": "user_id", "items": "item_id", "orders": "order_id"}


def write(folder, rows):
    rng, counts = np.random.default_rng(0), {"users": rows // 20, "items": rows // 100}
    counts["orders"] = orders = rows - sum(counts.values())
    ids = {name: 10**9 + 3 * rng.permutation(count) for name, count in counts.items()}

    def some(name):
        return ids[name][(counts[name] * rng.random(orders) ** 2).astype(np.int64)]

    columns = {
        "users": {"age": rng.integers(18, 90, counts["users"])},
        "items": {"price": rng.random(counts["items"]) * 100},
        "orders": {
            "user_id": some("users"),
            "item_id": some("items"),
            "placed": rng.integers(1.5e9, 1.7e9, orders).astype("M8[s]"),
            "amount": rng.random(orders) * 100,
            "quantity": rng.integers(1, 10, orders),
        },
    }
    for name, own in columns.items():
        pd.DataFrame({KEYS[name]: ids[name], **own}).to_parquet(folder / f"{name}.parquet")


def ours(folder, out):
    gf.import_tables(folder, out, times={"orders": "placed"})


def pandas(folder, out):
    """Nodes keep the order of their rows, which spares it the sort that graphfeed does by key."""
    out.mkdir()
    tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in KEYS}
    orders = tables["orders"]
    for name in ("users", "items"):
        targets = pd.Index(tables[name][KEYS[name]]).get_indexer(orders.pop(KEYS[name]))
        assert (targets >= 0).all()
        order = np.argsort(targets, kind="stable")
        starts = np.r_[0, np.bincount(targets, minlength=len(tables[name])).cumsum()]
        for label, array in {"starts": starts, "sources": order, "reverse": targets}.items():
            np.save(out / f"{name}-{label}.npy", array.astype(np.int32))
    for name, table in tables.items():
        assert table[KEYS[name]].is_unique
        for column in table:
            np.save(out / f"{name}.{column}.npy", table[column].to_numpy())


def measured(job, folder):
    """After a run on a tiny database, which loads the code. Memory is counted from there."""
    out, tiny = folder.with_name("imported"), folder.with_name("tiny")
    tiny.mkdir(exist_ok=True)
    write(tiny, 1000)
    for source in (tiny, folder):
        shutil.rmtree(out, ignore_errors=True)
        Path("/proc/self/clear_refs").write_text("5")
        before, start = resident("VmRSS"), time.perf_counter()
        job(source, out)
        found = {"seconds": time.perf_counter() - start, "peak": resident("VmHWM") - before}
    shutil.rmtree(out)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=["write", "ours", "pandas"])
    parser.add_argument("dir", type=Path)
    parser.add_argument("--rows", type=int, default=20_000_000)
    args = parser.parse_args()
    logging.disable()
    if args.command == "write":
        args.dir.mkdir(parents=True, exist_ok=True)
        write(args.dir, args.rows)
        print("{}")
    else:
        print(json.dumps(measured(ours if args.command == "ours" else pandas, args.dir)))


if __name__ == "__main__":
    main()
