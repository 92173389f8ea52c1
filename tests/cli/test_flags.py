"""The library names Python's arguments, and the commands show them as their flags."""

import ast
import dataclasses
import inspect
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imports import command, put
from released.recipes import flags
from support import ROOT

import graphfeed as gf
from graphfeed.cli.flag_spelling import with_flags
from graphfeed.tables.read_options import Options
from graphfeed.tables.reporting import excerpt

PACKAGE = ROOT / "src/graphfeed"
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
FLAGS = flags()


def texts_in(*packages):
    """Each string and docstring in the code, with its place."""
    for path in (path for package in packages for path in (PACKAGE / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield path.relative_to(PACKAGE), node.value


def test_no_flag_is_spelled_outside_the_commands():
    spelled = {path.parts[0] for path, text in texts_in("") if {*FLAG.findall(text)} - {"--help"}}
    assert spelled == {"cli"}


def test_each_flag_that_the_commands_spell_exists():
    spelled = {flag for _, text in texts_in("cli") for flag in FLAG.findall(text)}
    assert spelled - set().union(*FLAGS.values()) == {"--help"}


def test_each_argument_that_an_import_suggests_exists_and_has_a_flag():
    arguments = {*inspect.signature(gf.import_dataset).parameters}
    arguments |= {field.name for field in dataclasses.fields(Options)}
    suggested = {
        found
        for _, text in texts_in("tables", "importer")
        if "\n" not in text
        for found in re.findall(r"(?<!\S)([a-z_]+)=(True|False|)", text)
    }
    assert {("fill", ""), ("header", "False"), ("file_options", "")} < suggested
    # The readers of arrays serve open_features too. The others are NetworkX's and Excel's.
    not_the_imports = {"key", "shape", "source_dtype", "data", "sep"}
    for reader in (gf.import_tables, gf.Dataset.seeds):
        not_the_imports |= {*inspect.signature(reader).parameters}
    assert {name for name, _ in suggested} - arguments <= not_the_imports
    for name, value in suggested:
        shown = with_flags(f"Pass {name}={value}", FLAGS["import"]).removeprefix("Pass ")
        assert (shown in FLAGS["import"]) == (name in arguments)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Pass fill=, or splits=.", "Pass --fill, or --split."),
        ("Pass header=True or header=False; see", "Pass --header or --no-header; see"),
        ("as in src='col1' and skip_lines=12.", "as in --src col1 and --skip-lines 12."),
        ("comments='#%' or comments=''", "--comments '#%' or --comments ''"),
        ("pandas' column 'a fill= b' needs fill=", "pandas' column 'a fill= b' needs --fill"),
        ("lost 'a's lock on ' fill= '", "lost 'a's lock on ' fill= '"),
        ("id_column='a fill= b'", "--id-column 'a fill= b'"),
        ("it is 'cut short at fill= ", "it is 'cut short at fill= "),
        ("workers=, text_ids=False and Seeds(fill=)", "workers=, text_ids=False and Seeds(fill=)"),
    ],
)
def test_an_argument_becomes_a_flag_only_if_the_command_has_it(message, shown):
    assert with_flags(message, FLAGS["import"]) == shown


_TRICKY = st.lists(st.sampled_from([*"'\"\\ \nb", " fill= ", " header=True", "x" * 45])).map(
    "".join
)


@pytest.mark.slow
@given(st.lists(_TRICKY | st.lists(_TRICKY) | _TRICKY.map(str.encode), max_size=3))
def test_no_quoted_text_is_rewritten(values):
    text = " isn't ".join(map(excerpt, values))
    assert with_flags(f"{text}. Pass fill=.", FLAGS["import"]) == f"{text}. Pass --fill."


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def said(*arguments):
    return command("import", *arguments, "--out", "out", "--overwrite").err


def test_a_path_a_column_and_an_id_that_look_like_arguments_stay_as_they_are(here):
    name = "it's fill= and seed=1 "
    put(here, f"{name}/e.csv", f"src,dst,{name}x\n1,2,3\n2,3,\n")
    assert f'{name}/e.csv", line 3: the column "{name}x" has no value. Pass --fill w' in said(
        f"{name}/e.csv"
    )
    put(here, "e.csv", f"src,dst\na,{name * 9}\n")
    put(here, f"{name}/n.csv", "id\na\n")
    err = said("e.csv", "--nodes", f"{name}/n.csv")
    assert (name * 3 in err, f"{name}/n.csv" in err, err.count("--")) == (True, True, 2)
    pd.DataFrame({"id": [1, 2], name: [[1.0], None]}).to_parquet(here / "n.parquet")
    np.savez(put(here, "key=1/f.npz", ""), a=[1], b=[2])
    put(here, "e.csv", "1,2\n")
    assert f'the column "{name}". Pass --fill to' in said("e.csv", "--nodes", "n.parquet")
    assert "key=1/f.npz' holds the arrays 'a', 'b'; say which with --columns\n" in said(
        "e.csv", "--features", "f=key=1/f.npz"
    )


@pytest.mark.parametrize(
    ("files", "line", "pattern"),
    [
        ({"f": '{"0": [1, 1], "1": [0, 1]}'}, "--features f=f", "--json-lists ids or"),
        ({"f": '{"0": [1]}'}, "--features f=f", "the id 1 has no row in .*--id-column.*--fill"),
        ({"f": "id,x,y\n0,1,cat\n1,2,dog\n"}, "--features f=f", "'y'.*holds texts.*--columns"),
        ({"f": "0\n7\n8\n"}, "--features f=f", "column numbers.*--header.*--file-option"),
        ({"f": "rank,score\n1,5\n0,6\n"}, "--features f=f", "--id-column rank, or --id-column ''"),
        ({"n": "id\n1\n0\n", "f.npy": np.ones(2)}, "--nodes n --features f=f.npy", "--row-order"),
        ({"n": "user,group_id\n0,3\n1,1\n"}, "--nodes n", "'user', 'group_id'.*--id-column"),
        ({"e": np.eye(2, dtype=int)}, "", "--src row1 and --dst row2"),
        ({"e": "0,1\n" + "5,6\n" * 20}, "", "column names, pass --header\n"),
        ({}, "--split train", r"--split takes \[TYPE:\]NAME=FILE"),
    ],
)
def test_an_imports_errors_and_notes_show_flags(here, files, line, pattern):
    for name, content in ({"e": "0,1\n"} | files).items():
        put(here, name, content)
    assert re.search(pattern, said("e.npy" if (here / "e.npy").exists() else "e", *line.split()))


def test_a_command_suggests_no_flag_that_only_another_has(here):
    said(put(here, "e.csv", "0,1\n"))
    err = command("sample", "out", "--out", "s", "--seeds", put(here, "seeds", "0\n1\n1.5\n")).err
    assert ("pass text_ids=True" in err, FLAG.findall(err)) == (True, [])
