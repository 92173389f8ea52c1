"""Measure imports of wide tables against pandas, and the memory that JSON features take.

python wide_tables.py [CASE...] [--rows N] [--columns N]
"""

import argparse
import json
import logging
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from importing import best_of_three

import graphfeed as gf

TABLES = ["decimals", "integers", "mixed", "gaps", "commas", "no-header", "parquet", "node-table"]
JSON = ["json-vectors", "json-ids"]


def frame(case, rows, columns):
    rng = np.random.default_rng(0)
    values = rng.random((rows, columns)).round(4)
    if case == "gaps":
        values[values < 0.05] = np.nan
    wholes = (np.nan_to_num(values) * 1000).astype(int)
    kinds = {"integers": [wholes], "mixed": [values, wholes, values < 0.5]}.get(case, [values])
    named = {f"f{at}": kinds[at % len(kinds)][:, at] for at in range(columns)}
    return pd.DataFrame({"id": np.arange(rows), **named})


def table(case, folder, rows, columns):
    """Seconds for the whole import, and for pandas to read the same file."""
    path, data = folder / "table", frame(case, rows, columns)
    style = {"sep": ";", "decimal": ","} if case == "commas" else {}
    if case == "parquet":
        data.to_parquet(path)
        theirs = partial(pd.read_parquet, path)
    else:
        data.to_csv(path, index=False, header=case != "no-header", **style)
        theirs = partial(pd.read_csv, path, header=None if case == "no-header" else 0, **style)
    given = {"nodes": path} if case == "node-table" else {"features": {"feat": path}}
    edges = edge_list(folder, rows)
    ours = partial(gf.import_dataset, edges, folder / "out", overwrite=True, fill=0, **given)
    return {"seconds": best_of_three(ours), "pandas": best_of_three(theirs)}


def edge_list(folder, nodes):
    ids = np.arange(nodes)
    pd.DataFrame({"src": ids, "dst": ids[::-1]}).to_csv(folder / "edges.csv", index=False)
    return folder / "edges.csv"


def json_memory(case, folder, nodes=50_000):
    """A process's peak beyond that of an import without the features."""
    rng = np.random.default_rng(0)
    with (path := folder / "features.json").open("w") as file:
        for node in range(nodes):
            row = (
                rng.integers(0, 1000, 200 + node % 2) if "ids" in case else rng.random(200).round(4)
            )
            file.write(f'{"," if node else "{"}"{node}": {json.dumps(row.tolist())}')
        file.write("}")

    def peak(features):
        call = f"gf.import_dataset('edges.csv', 'out', features={features!r}, overwrite=True)"
        code = f"import graphfeed as gf; {call}; print(open('/proc/self/status').read())"
        status = subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True)
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    edge_list(folder, nodes)
    return {"peak": peak({"feat": path.name}) - peak({}), "file": path.stat().st_size}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=TABLES + JSON, help=", ".join(TABLES + JSON))
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--columns", type=int, default=3000)
    args = parser.parse_args()
    logging.getLogger("graphfeed").setLevel(logging.ERROR)
    for case in args.cases:
        with tempfile.TemporaryDirectory() as name:
            if case in JSON:
                found = json_memory(case, Path(name))
            else:
                found = table(case, Path(name), args.rows, args.columns)
        ours, other = found.values()
        print(json.dumps({"case": case, **found, "ratio": round(ours / other, 2)}), flush=True)


if __name__ == "__main__":
    main()
