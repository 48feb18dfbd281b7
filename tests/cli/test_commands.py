"""The commands as a user types them."""

import datetime
import io
import json
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lexten as lx
from lexten.cli import main
from lexten.cli.app import app

TNS = "1 1 2 5\n1 3 1 7\n2 1 1 -2\n2 1 2 4\n"
CSV = "origin,dest,miles\nJFK,LAX,10\nJFK,BOS,2\nEWR,LAX,11\nJFK,LAX,20\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line among sample files. Return what it prints: to stderr if it should fail."""
    monkeypatch.chdir(tmp_path)
    Path("x.tns").write_text(TNS)
    Path("trips.csv").write_text(CSV)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, error = capsys.readouterr()
        assert stop.value.code == status, error
        assert not (out if status else error)
        return error if status else out

    return run


def test_info(run):
    summary = json.loads(run("info x.tns --json"))
    assert [summary[key] for key in ("shape", "entries", "density", "bytes")] == [[2, 3, 2], 4, 1 / 3, 64]
    spread = {"extent": 3, "used": 2, "first": 0, "last": 2, "least": 1, "median": 2, "most": 3, "fullest": 0}
    assert summary["dimensions"][1] == {"name": None, **spread}
    text = run("info x.tns")
    assert "shape       2 x 3 x 2\n" in text
    assert "1\t3\t2\t0\t2\t1\t2\t3\t0\n" in text
    assert "dest\t2\t2\tBOS\tLAX\t1\t1.5\t2\tLAX\n" in run("info trips.csv --dims origin,dest")


@pytest.mark.parametrize("shape", [(), (0, 2), (2**62, 2**62)])
def test_info_on_odd_tensors(run, shape):
    lx.save("odd.npz", lx.full(shape, np.nan))
    assert json.loads(run("info odd.npz --json"))["fill_value"] == "nan"
    assert "entries     0\n" in run("info odd.npz")


def test_reorder(run):
    assert run("reorder x.tns x.tns --order 2,0,1") == ""
    assert Path("x.tns").read_text() == "1 3 1 7\n2 1 1 -2\n1 1 2 5\n2 1 2 4\n"
    run("reorder trips.csv y.npz --dims origin,dest --order dest")
    assert lx.load("y.npz").tensor.order == (1, 0)


def test_convert(run, monkeypatch):
    written = json.loads(run("convert trips.csv y.parquet --dims origin,dest --value miles --json"))
    assert (written["shape"], written["entries"]) == ([2, 2], 3)
    assert lx.load("y.parquet").tensor.todense().tolist() == [[0, 11], [2, 30]]
    run("convert y.parquet y.csv")
    assert Path("y.csv").read_text().replace('"', "").split()[::3] == ["origin,dest,miles", "JFK,LAX,30"]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1 1 2\n")))
    assert run("convert - - --format tns --base 0 --shape 2x2 --dtype float64") == "2 2 2.0\n"


def test_reduce(run):
    assert run("reduce x.tns") == "value\n14\n"
    assert run("reduce x.tns --over 1,2") == "dim_0\tvalue\n0\t12\n1\t2\n"
    routes = "reduce trips.csv --dims origin,dest --value miles"
    assert run(f"{routes} --keep dest,origin --top 2") == "dest\torigin\tmiles\nLAX\tJFK\t30\nLAX\tEWR\t11\n"
    rows = json.loads(run(f"{routes} --agg mean --over origin --op min --json"))["rows"]
    assert rows == [{"key": ["BOS"], "value": 2}, {"key": ["LAX"], "value": 11}]
    run("reduce x.tns y.npz --keep 2,0 --op max")
    np.testing.assert_array_equal(lx.load("y.npz").todense(), lx.load("x.tns").todense().max(axis=1).T)


def test_cp_and_plot(run):
    pytest.importorskip("matplotlib")
    lx.save("one.tns", np.einsum("i,j,k", [1.0, 2], [0, 3, 1], [4, 0]))
    result = json.loads(run("cp one.tns --rank 1 --top 1 --out m.npz --plot m.png --json"))
    assert result["fit"] == pytest.approx(1, abs=1e-6)
    assert list(result["components"][0]["top"].values()) == [[1], [1], [0]]
    with np.load("m.npz") as model:
        rebuilt = np.einsum("r,ir,jr,kr", model["weights"], *(model[f"factor_{axis}"] for axis in range(3)))
    np.testing.assert_allclose(rebuilt, lx.load("one.tns").todense(), atol=1e-9)
    assert "component\tweight\torigin\tdest\n" in run("cp trips.csv --dims origin,dest --rank 1")
    run("plot x.tns x.png --show 0,2")
    assert Path("m.png").read_bytes()[:4] == Path("x.png").read_bytes()[:4] == b"\x89PNG"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("reorder bad.tns old.tns --order 0", "bad.tns, line 2: the index -1 is negative"),
        ("reorder x.tns old.tns --order 1,1", "repeated axis 1"),
        ("reorder x.tns old.tns --order 3", "axis 3 is out of bounds"),
        ("reorder x.tns old.tns --order dest", "no dimension 'dest'"),
        ("reorder x.tns y.h5 --order 1", "always in row-major order"),
        ("convert absent.tns old.tns", "absent.tns: No such file"),
        ("convert trips.csv old.tns", "--dims"),
        (
            "convert trips.csv old.tns --dims origin --value miles --agg mean",
            "cannot hold the fill value nan",
        ),
        ("convert x.tns y.mtx", "cannot hold a tensor of rank 3"),
        ("convert x.tns y.xyz", "must end in"),
    ],
)
def test_bad_input_is_one_line_and_harms_nothing(run, line, message):
    Path("bad.tns").write_text("1 1 1\n-1 1 1\n")
    Path("old.tns").write_text("old")
    before = sorted(os.listdir())
    error = run(line, status=1)
    assert message in error
    assert error.count("\n") == 1
    assert (Path("old.tns").read_text(), sorted(os.listdir())) == ("old", before)


def test_options_are_never_ignored(run):
    assert "needs --dims" in run("info x.tns --value miles", status=2)
    assert "--base is for a tensor file" in run("info trips.csv --dims origin --base 0", status=2)


@pytest.mark.parametrize("terminal", [False, True])
def test_labels_stay_text(run, monkeypatch, terminal):
    lx.save("y.npz", lx.Cube(lx.SparseTensor([[0]], [1]), {"[red]": ["[/b]:smile:\x1b[2J\n"]}))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    text = run("reduce y.npz --keep 0")
    assert "[red]" in text
    assert r"[/b]:smile:\x1b[2J\n" in text


def test_progress_shows_on_a_terminal(run, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with pytest.raises(SystemExit, match="0"):
        main(["convert", "x.tns", "y.tns"])
    assert "Reading x.tns" in capsys.readouterr().err
    assert Path("y.tns").read_text() == TNS


def test_every_help_has_an_example(run):
    for command in app.registered_commands:
        name = command.name or command.callback.__name__
        assert f"  lexten {name} " in run(f"{name} --help")


def test_help_loads_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lexten", "--help"], capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in run.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numba", "pyarrow", "duckdb", "scipy", "pandas", "h5py", "matplotlib", "ml_dtypes"}


def test_top_ranks_empty_cells_that_hold_something(run, capsys):
    lx.save("five.npz", lx.SparseTensor([[0, 1], [1, 1]], [1, 20], (4, 2), fill_value=5))
    assert run("reduce five.npz --keep 0 --top 2") == "dim_0\tvalue\n1\t25\n2\t10\n"
    assert run("reduce five.npz --keep 0 --top 9") == "dim_0\tvalue\n1\t25\n2\t10\n3\t10\n0\t6\n"
    assert run("reduce five.npz --top 1") == run("reduce five.npz") == "value\n51\n"
    lx.save("wide.npz", lx.SparseTensor([[0], [0]], [1], (2**62, 2**62), fill_value=5))
    assert run("reduce wide.npz --keep 0,1 --op max --top 1") == "dim_0\tdim_1\tvalue\n0\t1\t5\n"
    with pytest.raises(SystemExit):
        main(["reduce", "five.npz", "--keep", "0"])
    assert "not listed holds 10" in capsys.readouterr().err


def test_options_as_people_mistype_them(run):
    for name in ("ansii", "hex"):
        assert "is not a text encoding" in run(f"info trips.csv --dims origin --encoding {name}", 1)
    assert "--format needs OUT" in run("reduce x.tns --format tns", 2)
    Path("tabs.txt").write_text(CSV.replace(",", "\t"))
    assert run(r"reduce tabs.txt --dims dest --value miles --delimiter \t") == "miles\n43\n"


@pytest.mark.parametrize("line", ["plot absent.tns x.pgf", "cp absent.tns --rank 2 --plot x.pgn"])
def test_a_bad_picture_name_is_refused_before_the_work(run, line):
    assert "a picture's name must end in" in run(line, 1)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("%%MatrixMarket matrix coordinate LONG general\n", ""),
        ("%%MatrixMarket matrix coordinate real general LONG\n", ""),
        ("# dtype: LONG\n1 1 1\n", ""),
        ("a,b\n1,LONG\n", "--dims a --value b"),
        ("a,b\n1,2\n", "--dims LONG"),
    ],
)
def test_long_input_is_not_echoed_in_full(run, text, options):
    Path("bad").write_text(text.replace("LONG", "x" * 9000))
    message = run(f"info bad {options}".replace("LONG", "x" * 9000), 1)
    assert "xxx" in message
    assert len(message) < 700


@pytest.mark.parametrize("out", ["out.npz", "out.parquet"])
def test_labels_of_any_column_type_are_saved(run, out):
    columns = {
        "price": [Decimal("1.10"), Decimal("2.00")],
        "time": [datetime.time(1, 2, 3, 4), datetime.time(23)],
        "id": [b"a\0", b"\xff"],
    }
    pq.write_table(pa.table(columns), "typed.parquet")
    run(f"convert typed.parquet {out} --dims price,time,id")
    assert repr({dim: labels.tolist() for dim, labels in lx.load(out).labels.items()}) == repr(columns)
    days = np.array([datetime.date(2024, 2, 29), None])
    lx.save(out, lx.Cube(lx.SparseTensor([[1]], [1]), {"day": days}))
    assert lx.load(out).labels["day"].tolist() == days.tolist()
