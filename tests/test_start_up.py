import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import lexten as lx
from benchmarks.startup import SCRIPT

HEAVY = "dask duckdb h5py llvmlite matplotlib ml_dtypes numba pandas polars pyarrow scipy sparse xarray"
SCRIPTS = {
    "import": "import lexten",
    "help": "import contextlib, lexten.cli\nwith contextlib.suppress(SystemExit): lexten.cli.main(['--help'])",
    "small script": SCRIPT.format(library="lexten"),
}


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_no_heavy_library_is_loaded(script, tmp_path):
    report = f"\nimport sys; print('loaded:', *[name for name in {HEAVY.split()} if name in sys.modules])"
    environment = {**os.environ, "LEXTEN_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script + report], env=environment, text=True)
    assert output.splitlines()[-1] == "loaded:"


def test_type_checkers_and_programs_see_the_same_names():
    declared = {}
    for node in ast.walk(ast.parse(Path(lx.__file__).read_text())):
        if isinstance(node, ast.ImportFrom):
            exec(ast.unparse(node), declared)
    public = {name: value for name, value in declared.items() if name[0] != "_"}
    assert sorted(public) == lx.__all__
    assert all(getattr(lx, name) is value for name, value in public.items())


def test_warm_leaves_everyday_work_nothing_to_compile():
    script = """
import numba, numpy as np, lexten as lx
numba.njit = None
rng = np.random.default_rng(1)
x, y = (lx.SparseTensor(rng.integers(900, size=(3, 400_000)), rng.random(400_000), (900,) * 3) for _ in "xy")
print((x + y).reorder((2,))[:, 5:90].sum(axis=0).nnz > 0)
"""
    subprocess.run([sys.executable, "-m", "lexten", "warm"], check=True)
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"


def test_warm_refuses_a_cache_that_it_cannot_fill(tmp_path):
    (tmp_path / "file").touch()
    environment = {**os.environ, "LEXTEN_CACHE_DIR": str(tmp_path / "file" / "cache")}
    run = subprocess.run(
        [sys.executable, "-m", "lexten", "warm"], env=environment, capture_output=True, text=True
    )
    assert run.returncode == 1
    assert "Not a directory" in run.stderr
