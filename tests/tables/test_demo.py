import runpy
import sys
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


def test_the_demo_tells_its_story_and_draws_it(tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib").use("agg")
    monkeypatch.setattr(sys, "argv", ["demo.py", str(tmp_path / "demo.png")])
    runpy.run_path(str(DEMO), run_name="__main__")
    printed = capsys.readouterr().out
    assert (
        "ORD  17,283 flights" in printed and "JFK to LAX  937 flights" in printed and "UA from EWR" in printed
    )
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
