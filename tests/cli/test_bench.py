"""The benchmarks print what they promise. How fast anything is, is not tested."""

import csv
import io
from pathlib import Path

import pytest
from cli_support import fields, gpuann, require_gpu

SMALL_GRID = ["--batches", "1,300", "--probes", "1,4"]


def table(lines):
    return [line.split() for line in lines]


def test_grid_tables_match_the_csv(data):
    flags = ["--queries", data / "queries.npy", "--baseline", "cpu:reference", "--csv", "grid.csv"]
    result = gpuann("bench", "grid", data / "plain.idx", *SMALL_GRID, *flags, "--scoring", "fp32")
    assert "at least" in fields(result.stderr)["agreement"]

    cells = list(csv.DictReader(io.StringIO(Path("grid.csv").read_text())))
    places = [(cell["batch"], cell["probes"]) for cell in cells]
    assert places == [("1", "1"), ("1", "4"), ("300", "1"), ("300", "4")]
    for cell in cells:
        ratio = float(cell["baseline_us"]) / float(cell["device_us"])
        assert float(cell["speed_up"]) == pytest.approx(ratio, rel=1e-4)
        assert float(cell["agreement"]) >= 0.995

    blocks = result.stdout.split("\n\n")
    for block, column in zip(blocks, ["speed_up", "device_us", "baseline_us"], strict=True):
        printed = [float(value) for row in table(block.splitlines()[2:]) for value in row[1:]]
        expected = [float(cell[column]) for cell in cells]
        assert printed == pytest.approx(expected, rel=0.01, abs=0.001)


def test_grid_default_axes_on_one_device(data):
    gpuann("build", data / "queries.npy", "-o", "tiny.idx", "--bits", 4)
    result = gpuann("bench", "grid", "tiny.idx", "--device", "cpu", "-k", 1)
    title, *lines = result.stdout.splitlines()
    header, *rows = table(lines)
    assert title == "Microseconds per query on cpu"
    assert header[3:] == ["1", "4", "8", "16", "32", "64", "128", "256"]
    assert [int(row[0]) for row in rows] == [4**power for power in range(8)]
    assert "nothing is compared" in result.stderr


def test_grid_of_a_flat_index_as_csv_alone(data):
    gpuann("build", data / "queries.npy", "-o", "flat.idx")
    result = gpuann("bench", "grid", "flat.idx", *SMALL_GRID, "--csv", "-")
    cells = csv.DictReader(io.StringIO(result.stdout))
    assert [(cell["batch"], cell["probes"]) for cell in cells] == [("1", "all"), ("300", "all")]


def test_grid_on_the_gpu(data):
    require_gpu()
    flags = ["--gpus", 1, "--id-storage", 32, "--precomputed-terms", "off"]
    result = gpuann("bench", "grid", data / "plain.idx", *SMALL_GRID, *flags)
    assert result.stdout.startswith("Speed-up of cuda:0 over cpu\n")


@pytest.mark.parametrize("direction", ["smallest", "largest"])
def test_select_sweep(direction):
    flags = ["--rows", 50, "--columns", 2000, "--sweep", "--direction", direction]
    header, *rows = table(gpuann("bench", "select", *flags, "--iterations", 1).stdout.splitlines())
    assert header == ["rows", "columns", "k", "ms", "GB/s", "bandwidth"]
    assert [row[:3] for row in rows] == [["50", "2000", str(2**power)] for power in range(11)]
    for row in rows:
        assert float(row[4]) == pytest.approx(0.4 / float(row[3]), rel=0.1, abs=0.1)


@pytest.mark.parametrize("method", ["warp", "block", "grid"])
def test_select_on_the_gpu(method):
    require_gpu()
    result = gpuann("bench", "select", "--rows", 500, "--method", method, "--device", "cuda")
    _, row = table(result.stdout.splitlines())
    assert row[:3] == ["500", "40000", "100"]
    assert 0 < float(row[5].removesuffix("%")) < 200
