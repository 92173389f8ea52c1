"""What the tests of imports and commands share."""

import contextlib
import io
import logging
import signal
import sys
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np

import graphfeed as gf
from graphfeed.cli.main import main


def put(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        np.save(path, content)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def imported(folder, edges, nodes=None, **options):
    """From the contents of an edge list and a node table."""
    nodes = None if nodes is None else put(folder, "nodes.csv", nodes)
    edges = put(folder, "edges.csv", edges)
    return gf.import_dataset(edges, folder / "out", nodes=nodes, overwrite=True, **options)


def rows(storage):
    return storage.fetch(np.arange(len(storage))).tolist()


def pairs(data, etype=None):
    """The edges, by their original ids."""
    ntypes = data.topology.to_canonical_etype(etype)[::2]
    ends = zip(ntypes, data.topology.edges(etype), strict=True)
    return list(zip(*(data.ids(t).decode(end).tolist() for t, end in ends), strict=True))


def files_in(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def command(*arguments):
    """Run `graphfeed` in this process, and undo the settings that it makes."""
    out, err, logger = io.StringIO(), io.StringIO(), logging.getLogger("graphfeed")
    on_term = signal.getsignal(signal.SIGTERM)
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        warnings.catch_warnings(),
        mock.patch.object(sys, "argv", ["graphfeed", *map(str, arguments)]),
        mock.patch.multiple(logger, handlers=[], propagate=True),
    ):
        warnings.simplefilter("always", gf.GraphfeedWarning)
        try:
            main()
        except SystemExit as end:
            return Ran(end.code, out.getvalue(), err.getvalue())
        finally:
            signal.signal(signal.SIGTERM, on_term)
    raise AssertionError("main() always exits")
