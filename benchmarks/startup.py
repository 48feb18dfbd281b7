"""A fresh process that does a little of everything on 200 entries. Run ``python -m benchmarks.startup``."""

import os
import subprocess
import sys
import tempfile

from benchmarks.harness import Table

SCRIPT = """
import numpy as np
import {library} as sparse

rng = np.random.default_rng(0)
shape = (20, 30, 40)
a, b = (sparse.COO(rng.integers(20, size=(3, 200)), rng.random(200), shape=shape) for _ in range(2))
c = (a + b).transpose((2, 0, 1))[5:15]
print(round(float(c.sum(axis=0).sum()), 6), round(float(sparse.tensordot(a, b, axes=([2], [2])).sum()), 6))
"""


def run(library):
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "LEXTEN_CACHE_DIR": empty}
        return subprocess.check_output(
            [sys.executable, "-c", SCRIPT.format(library=library)], env=environment
        )


def check_same(ours, theirs):
    if ours != theirs:
        raise AssertionError(f"{ours} is not {theirs}")


if __name__ == "__main__":
    table = Table("A fresh process, empty cache", seconds=2)
    table.row("small script", lambda: run("lexten"), {"pydata": lambda: run("sparse")}, check_same, target=10)
