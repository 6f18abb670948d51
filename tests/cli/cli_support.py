"""Runs the command line from the folder GPUANN_BUILD, on the device GPUANN_TEST_DEVICE."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

BUILD = Path(os.environ.get("GPUANN_BUILD", Path(__file__).parents[2] / "build")).resolve()
PROGRAM = BUILD / "bin" / "gpuann"
DEVICE = os.environ.get("GPUANN_TEST_DEVICE", "cpu")


def command(*arguments):
    words = [str(argument) for argument in arguments]
    takes_device = len(words) > 1 and words[0] in ("build", "search", "knn", "bench")
    if takes_device and not {"--device", "--gpus"} & set(words):
        words += ["--device", DEVICE]
    return [PROGRAM, *words]


def attempt(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run(command(*arguments), errors="replace", timeout=300, **options)


def gpuann(*arguments, **options):
    result = attempt(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def refusal(*arguments, **options):
    """The one line with which the command fails."""
    result = attempt(*arguments, **options)
    assert result.returncode in (1, 2), result.stderr
    assert not result.stdout
    (line,) = result.stderr.splitlines()
    assert line.startswith("gpuann: ")
    return line


def fields(text):
    return dict(line.split(": ", 1) for line in text.splitlines() if ": " in line)


def info(*arguments):
    return fields(gpuann("info", *arguments).stdout)


def hits(result, k):
    """The ids and distances, as matrices, of output in which every query has k hits."""
    table = np.array([line.split("\t") for line in result.stdout.splitlines()]).reshape(-1, k, 4)
    assert np.array_equal(table[..., :2].astype(int), np.dstack(np.indices(table.shape[:2])))
    return table[..., 2].astype(np.int64), table[..., 3].astype(np.float32)


def read_back(base: str, dimension: int, *flags: str, **options: object) -> np.ndarray:
    """The vectors that the command finds in a file: their products with the axes."""
    np.save("axes.npy", np.eye(dimension, dtype=np.float32))
    found = gpuann("knn", base, "axes.npy", "-k", 100, "--metric", "ip", *flags, **options)
    ids, products = hits(found, found.stdout.count("\n") // dimension)
    return np.take_along_axis(products, ids.argsort(axis=1), axis=1).T


def nearest(base, queries, k, metric="l2"):
    base, queries = base.astype(np.float64), queries.astype(np.float64)
    if metric == "l2":
        scores = ((queries[:, None] - base) ** 2).sum(axis=2)
    elif metric == "ip":
        scores = queries @ base.T
    else:
        lengths = np.outer(np.linalg.norm(queries, axis=1), np.linalg.norm(base, axis=1))
        scores = 1 - queries @ base.T / lengths
    ids = np.argsort(-scores if metric == "ip" else scores, axis=1, kind="stable")[:, :k]
    return ids, np.take_along_axis(scores, ids, axis=1)


def vecs_bytes(matrix):
    return b"".join(np.int32(len(row)).tobytes() + row.tobytes() for row in matrix)


def bin_bytes(matrix):
    return np.array(matrix.shape, np.uint32).tobytes() + matrix.tobytes()


def require_gpu():
    about = info()
    if about["auto"].startswith("cuda"):
        return
    if os.environ.get("GPUANN_REQUIRE_GPU") == "1":
        pytest.fail(f"a GPU is required: {about['cuda:0']}")
    pytest.skip("needs a GPU")
