"""The benchmark of the CPU prints what it promises. How fast anything is, is not tested."""

import re
import subprocess
import sys
from pathlib import Path


def run(*flags):
    command = [sys.executable, "-m", "bench.cpu", *flags]
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)


def recall_in(cell):
    return float(re.search(r"\((.*?)\)", cell)[1])


def test_a_tiny_run_fills_the_table():
    result = run("--tiny", "--threads", "1", "--workloads", "topics128", "unit384")
    assert result.returncode == 0, result.stderr
    rows = [line[2:-2].split(" | ") for line in result.stdout.splitlines()[4:]]
    tasks = ["IVF-PQ"] * 2 + ["exact"] * 2 + ["build"] + ["recall 0.95"] * 2
    assert [row[1] for row in rows] == tasks * 2

    for _, task, _, ours, theirs, speed_up, _ in rows:
        recalls = recall_in(ours), recall_in(theirs)
        assert float(speed_up) > 0
        if task == "IVF-PQ":
            assert recalls[0] == recalls[1] > 0.5
        elif task != "build":
            assert min(recalls) >= (1 if task == "exact" else 0.95)


def test_missing_data_is_named_before_anything_runs(tmp_path):
    result = run("--fashion", str(tmp_path / "absent"))
    assert result.returncode == 2
    assert "absent is no folder" in result.stderr
