"""Nothing that happens to a database's later rows shows in an earlier seed's tree."""

import copy
import csv
import datetime
import itertools
import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

import graphfeed as gf

#: Statistics end at the step `BEFORE`. Rows from `NOW` on are changed, and seeds lie between them.
BEFORE, NOW, END = 4, 6, 10
UNTIMED = "t0"


class Table(NamedTuple):
    #: By column, the table that it links to.
    links: dict
    #: The link that it borrows its time through, if it has none of its own.
    lender: str | None
    keyed: bool
    rows: list


class Database:
    """A row knows its `step`, and has a `serial` by which one without a key is recognised."""

    def __init__(self, seed):
        self.rng, self.tables = np.random.default_rng(seed), {}
        self.dated, self.as_csv, self.text_keys = (bool(seed >> bit & 1) for bit in range(3))
        self._serials = iter(self.rng.permutation(1000).tolist())
        names = [f"t{number}" for number in range(self.rng.integers(4, 6))]
        for at, name in enumerate(names):
            targets = [name, UNTIMED, self.pick(names[:-1])] if at else [name]
            keyed = at < len(names) - 1
            links = {f"to{n}": t for n, t in enumerate(targets) if keyed or t != name}
            lender = "by" if at == 2 or (at > 2 and self.rng.random() < 0.5) else None
            links |= {lender: names[at - 1]} if lender else {}
            self.tables[name] = Table(links, lender, keyed, [])
            self.add(name, range(END) if at else [-1] * 3)
        for name, table in self.tables.items():
            for row in table.rows:
                self.fill(name, row, 1)

    def pick(self, values):
        return values[self.rng.integers(len(values))]

    def add(self, name, steps):
        for step, serial in zip(steps, self._serials, strict=False):
            key = f"k{serial}" if self.text_keys else serial
            self.tables[name].rows.append({"id": key, "serial": serial, "step": step})

    def fill(self, name, row, scale):
        """Any link but the lender may be null, or lead to a later row."""
        table = self.tables[name]
        for column, target in table.links.items():
            rows = self.tables[target].rows
            if column == table.lender:
                row[column] = self.pick([r["id"] for r in rows if r["step"] == row["step"]])
            else:
                row[column] = self.pick([None, *(r["id"] for r in rows)])
        row["count"] = self.pick([None, scale, 2 * scale, 7 * scale])
        row["price"] = self.pick([None, 0.5, scale * self.rng.normal()])
        row["steady"] = scale / 10
        row["kind"] = self.pick([None, "bee", "cow", "cow" if scale == 1 else "ant"])
        row["recent"] = scale * row["step"] if row["step"] > BEFORE else None
        row["remark"] = "late" if row["step"] >= NOW else None

    def with_another_future(self, delete_all):
        other = copy.deepcopy(self)
        timed = {name: table for name, table in other.tables.items() if name != UNTIMED}
        for name, table in timed.items():
            share = 0 if delete_all else 0.5
            table.rows[:] = [r for r in table.rows if r["step"] < NOW or other.rng.random() < share]
            for row in (row for row in table.rows if row["step"] >= NOW):
                row["step"] = int(other.rng.integers(NOW, END))
            other.add(name, () if delete_all else range(NOW, END))
            other.rng.shuffle(table.rows)
        for name, table in timed.items():
            for row, (column, target) in itertools.product(table.rows, table.links.items()):
                if row.get(column) not in [each["id"] for each in other.tables[target].rows]:
                    row[column] = None  # as ON DELETE SET NULL does
            for row in (row for row in table.rows if row["step"] >= NOW):
                other.fill(name, row, 10**10)
        return other

    def time(self, step):
        return (
            datetime.datetime(2024, 1, 1) + datetime.timedelta(0, step / 10) if self.dated else step
        )

    def time_path(self, name):
        table = self.tables[name]
        return f"by.{self.time_path(table.links['by'])}" if table.lender else "at"

    def imported(self, folder, forgotten):
        """`forgotten` names tables that are given no time, although they have one."""
        folder.mkdir(parents=True)
        given, links, keys, times = {}, {}, {}, {}
        for name, table in self.tables.items():
            columns = {c: [row[c] for row in table.rows] for c in table.rows[0]}
            steps, timed = columns.pop("step"), name != UNTIMED
            columns |= {"at": list(map(self.time, steps))} if timed and not table.lender else {}
            if not table.keyed:
                del columns["id"]
            given[name] = self.saved(columns, folder / f"{name}.csv")
            keys[name] = "id" if table.keyed else None
            links |= {f"{name}.{column}": target for column, target in table.links.items()}
            times[name] = self.time_path(name) if timed and name not in forgotten else None
        return gf.import_tables(given, folder / "out", keys=keys, links=links, times=times)

    def saved(self, columns, path):
        if not self.as_csv:
            return pa.table(columns)
        with open(path, "w", newline="") as file:
            csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
        return path


def trees(database, folder, *, inclusive=False, before=BEFORE, forgotten=()):
    """All that some seeds see, with nodes by original id and classes by their texts."""
    data = database.imported(folder, forgotten)
    x = data.stack(standardize=True, before=database.time(before))
    features = {**data.ndata, "x": x, "raw": data.stack(), "time": data.topology.ndata["time"]}
    sampler, found = gf.HopSampler([-1] * 3, time="time", inclusive=inclusive), set()
    for ntype in (UNTIMED, "t2"):
        ids = sorted(row["id"] for row in database.tables[ntype].rows if row["step"] < BEFORE)
        # The seeds of the future share the batch, and must not lend it what they see.
        asked = list(itertools.product(ids, (BEFORE, END, NOW)))
        table = {"id": [key for key, _ in asked], "at": [database.time(at) for _, at in asked]}
        seeds = data.seeds(database.saved(table, folder / "seeds.csv"), type=ntype, time="at")
        loader = gf.GraphDataLoader(gf.sample(data.topology, seeds, sampler, batch_size=99))
        for name, storages in features.items():
            loader.attach_ndata(name, storages)
        [batch] = loader
        found |= {(asked[fact[0]], fact[1:]) for fact in facts(data, x, batch)}
    return {(seed, fact) for seed, fact in found if seed[1] <= NOW}


def facts(data, x, batch):
    """Each node, edge and value, after the number of its tree. A null or a stacked 0 is none."""
    names = {}
    for ntype in batch.ntypes:
        columns = {name: values.tolist() for name, values in batch.nodes[ntype].data.items()}
        keyed = ntype != data.topology.ntypes[-1]
        ids = data.ids(ntype).decode(columns[gf.NID]).tolist() if keyed else columns["serial"]
        names[ntype] = list(zip(columns.pop("batch"), ids, strict=True))
        del columns[gf.NID]
        for name, values in columns.items():
            classes = data.classes.get(name, {}).get(ntype)
            for (tree, key), value in zip(names[ntype], values, strict=True):
                if name in ("x", "raw"):
                    pairs = zip(x[ntype].columns, value, strict=True)
                    yield from ((tree, ntype, key, name, *pair) for pair in pairs if pair[1])
                elif value >= 0 if classes else not math.isnan(value):
                    yield tree, ntype, key, name, classes[value] if classes else value
    for etype in batch.canonical_etypes:
        for src, dst in zip(*(end.tolist() for end in batch.edges(etype=etype)), strict=True):
            yield names[etype[2]][dst][0], etype, names[etype[0]][src][1], names[etype[2]][dst][1]


def check(seed, folder, **faults):
    database = Database(seed)
    expected = trees(database, folder / "first", **faults)
    assert len({fact[0] for _, fact in expected}) > 12  # the trees have many types of each kind
    for delete_all in (False, True):
        other = database.with_another_future(delete_all)
        assert not trees(other, folder / str(delete_all), **faults) ^ expected, "the future shows"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_changing_or_deleting_later_rows_changes_no_tree(seed, tmp_path):
    check(seed, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [{"inclusive": True}, {"before": NOW + 1}, {"forgotten": ["t3"]}])
def test_each_way_to_see_the_future_is_noticed(fault, tmp_path):
    with pytest.raises(AssertionError, match="the future shows"):
        check(0, tmp_path, **fault)
