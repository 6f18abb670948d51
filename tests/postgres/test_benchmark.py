"""The benchmark runs from end to end, and finds the cheapest setting."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bench.databases.postgres.contenders import least_sufficient


@pytest.mark.parametrize(
    ("needed", "least", "most"), [(1, 1, 1), (3, 10, 1000), (13, 1, 50), (700, 10, 1000)]
)
def test_the_least_sufficient_value(needed, least, most):
    best = max(needed, least)
    assert best <= least_sufficient(lambda value: value >= needed, least, most) <= 1.05 * best


def test_the_largest_value_stands_in_if_none_suffices():
    assert least_sufficient(lambda _: False, 1, 245) == 245


def test_a_tiny_run(tmp_path):
    pixels = np.random.default_rng(1).integers(256, size=300 * 28 * 28, dtype=np.uint8)
    for part in "train", "t10k":
        content = gzip.compress(bytes(16) + pixels.tobytes(), compresslevel=0)
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(content)
    flags = ["--tiny", f"--fashion={tmp_path}"]
    for flag, variable in ("--pg-config", "GPUANN_PG_CONFIG"), ("--staged", "GPUANN_PG_STAGED"):
        flags += [flag, os.environ[variable]] if variable in os.environ else []
    command = [sys.executable, "-m", "bench.databases.postgres", *flags]
    report = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)

    _, figures, ratios = report.split("\n\n")
    rows = [line.split(" | ") for line in figures.splitlines()[2:]]
    assert [row[1] for row in rows] == [
        "gpuann",
        "gpuann_search",
        "gpuann, untuned",
        "ivfflat",
        "hnsw",
    ]
    assert all(float(row[5]) >= 0.95 and float(row[6].replace(",", "")) > 0 for row in rows)
    assert "| fashion | gpuann_search | hnsw |" in ratios
