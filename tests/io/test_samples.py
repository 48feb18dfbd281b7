"""Real files and other programs' samples, against checksums from a separate parser."""

import re
import warnings

import numpy as np
import pytest

import lexten as lx

ROW = re.compile(r"^\| `(\S+)` \| ([\d×]+) \| ([^|]+) \| (\S+) \| (\S+) \|", re.MULTILINE)


def test_every_shared_file_has_its_listed_checksums(shared):
    pytest.importorskip("h5py")
    data = shared / "data"
    rows = ROW.findall((data / "README.md").read_text(encoding="utf-8"))
    samples = {str(path.relative_to(data / "formats")) for path in data.glob("formats/*/*")}
    assert {row[0] for row in rows} >= samples | {path.name for path in data.glob("*.[tm][nt][sx].gz")}
    for name, shape, entries, total, weighted in rows:
        with warnings.catch_warnings(action="ignore" if "zero-in-last-mode" in name else "error"):
            x = lx.load(data / "formats" / name if "/" in name else data / name)
        coords, values = x.entries()
        assert x.shape == tuple(map(int, shape.split("×"))), name
        assert x.nnz == int(re.findall(r"[\d,]+", entries)[-1].replace(",", "")), name
        assert values.sum() == pytest.approx(complex(total), rel=1e-9), name
        weights = np.arange(1, x.ndim + 1) @ coords
        assert (values * weights).sum() == pytest.approx(complex(weighted), rel=1e-9), name
