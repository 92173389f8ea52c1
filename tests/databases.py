"""One awkward database, and ways to save any."""

import contextlib
import sqlite3

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

ODD = 'it\'s "odd"; DROP TABLE Shops; --'
KEYS = {"People": "ID", "Shops": "code", "Orders": "OrderId", "Lines": None, "Empty": "id"}
LINKS = {
    "People.boss": "People",
    "People.Favourite": "Shops",
    "Shops.owner": "People",
    "Orders.buyer": "People",
    "Orders.seller": "People",
    "Orders.never": "Shops",
    "Lines.OrderId": "Orders",
    "Lines.shop": "Shops",
    "Empty.person": "People",
}
TIMES = {"Orders": "Placed", "Lines": "OrderId.Placed", "Empty": None}


def frames(seed=0):
    """With a self link, a cycle, twin links, a link table, nulls and an empty table."""
    rng = np.random.default_rng(seed)
    people, shops, orders = rng.permutation(40) * 7 - 20, np.array(["b", "A", "007", "é|"]), 90

    def some(values, count, nulls=0.2):
        return pd.Series(rng.choice(values, count)).convert_dtypes().mask(rng.random(count) < nulls)

    return {
        "People": pd.DataFrame(
            {
                "ID": people,
                "boss": some(people, 40),
                "Favourite": some(shops, 40),
                "Age": some(np.arange(90), 40),
                "member": rng.random(40) < 0.5,
                "town": some(["Oslo", "Rome, Italy", 'the "Hub"'], 40),
                "unknown": np.full(40, np.nan),
            }
        ),
        "Shops": pd.DataFrame({"code": shops, "owner": people[:4], "area": rng.random(4)}),
        "Orders": pd.DataFrame(
            {
                "OrderId": 10**12 + rng.permutation(orders),
                "buyer": some(people, orders, 0),
                "seller": some(people, orders).astype(float),
                "never": some(shops, orders, 1),
                "Placed": pd.Timestamp("2020-01-01")
                + pd.to_timedelta(rng.integers(10**11, size=orders), "ms"),
                "total": rng.normal(size=orders).round(2) + 0,  # SQLite has no -0.0
            }
        ),
        "Lines": pd.DataFrame(
            {
                "OrderId": 10**12 + rng.integers(orders, size=200),
                "shop": some(shops, 200, 0),
                "count": rng.integers(1, 400, 200),
            }
        ),
        "Empty": pd.DataFrame({"id": [0], "person": [0], "note": ["x"]})[:0],
    }


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def saved(form, tables, folder):
    """What to give `import_tables`. No key or link is declared."""
    folder.mkdir(exist_ok=True)
    if form == "frames":
        return tables
    if form == "arrow":
        return {name: pa.Table.from_pandas(frame) for name, frame in tables.items()}
    if form == "sqlite":
        with contextlib.closing(sqlite3.connect(folder / "db")) as db:
            for name, frame in tables.items():
                frame.to_sql(name, db, index=False)
        return folder / "db"
    if form == "duckdb":
        with pytest.importorskip("duckdb").connect(folder / "db") as db:
            for name, frame in tables.items():
                db.register("given", pa.Table.from_pandas(frame))
                db.execute(f"CREATE TABLE {quoted(name)} AS FROM given")
        return folder / "db"
    for name, frame in tables.items():
        if form == "parquet":
            frame.to_parquet(folder / f"{name}.parquet")
        elif form == "csv":
            frame.to_csv(folder / f"{name}.csv", index=False)
        else:
            frame.to_csv(folder / f"{name}.tsv.gz", sep="\t", na_rep="\\N")
    return folder


def scripted(form, path, script):
    if form == "sqlite":
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.executescript(script)
    else:
        with pytest.importorskip("duckdb").connect(path) as db:
            db.execute(script)
    return path
