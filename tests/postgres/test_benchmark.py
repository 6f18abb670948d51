"""The benchmark runs from end to end, and finds the cheapest setting."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pg_support import points

from bench.databases.postgres.contenders import least_sufficient


@pytest.mark.parametrize(
    ("needed", "least", "most"), [(1, 1, 1), (3, 10, 1000), (13, 1, 50), (700, 10, 1000)]
)
def test_the_least_sufficient_value(needed, least, most):
    best = max(needed, least)
    assert best <= least_sufficient(lambda value: value >= needed, least, most) <= 1.05 * best


def test_the_largest_value_stands_in_if_none_suffices():
    assert least_sufficient(lambda _: False, 1, 245) == 245


def run(module, *flags):
    for flag, variable in ("--pg-config", "GPUANN_PG_CONFIG"), ("--staged", "GPUANN_PG_STAGED"):
        flags += (flag, os.environ[variable]) if variable in os.environ else ()
    command = [sys.executable, "-m", module, *flags]
    return subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)


def test_a_tiny_run(tmp_path):
    pixels = np.random.default_rng(1).integers(256, size=300 * 28 * 28, dtype=np.uint8)
    for part in "train", "t10k":
        content = gzip.compress(bytes(16) + pixels.tobytes(), compresslevel=0)
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(content)
    report = run("bench.databases.postgres", "--tiny", f"--fashion={tmp_path}")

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


def run_service(folder, *flags):
    np.savez(folder / "vectors.npz", base=points(200), queries=points(8, seed=1))
    report = run("bench.databases.postgres.service", folder / "vectors.npz", "--tiny", *flags)
    return {tuple(line[2:].split(" | ")[:2]): line for line in report.splitlines()[2:]}


def test_a_tiny_run_of_the_service(tmp_path):
    figures = run_service(tmp_path, "--rows=300")
    for name in "a far tenant of 10.0%, 16 clients", "gpuann_search, one client":
        assert "recall 1.000" in figures["queries", name]
    assert {part for part, _ in figures} == {"queries", "restart", "loading", "shards", "writers"}


def test_a_tiny_run_of_the_service_under_hnsw(db, tmp_path):
    if db.column("SELECT 1 FROM pg_extension WHERE extname = 'vector' AND extversion LIKE '0.7.%'"):
        pytest.skip("hnsw scans iteratively from pgvector 0.8 on")
    figures = run_service(tmp_path, "--rows=150", "--index=hnsw", "--parts=queries")
    assert "recall 1.000, ef_search 10" in figures["queries", "LIMIT 10, one client"]
