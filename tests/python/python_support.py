"""Data and a reference for the tests of the Python package."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

DEVICE = os.environ.get("GPUANN_TEST_DEVICE", "cpu")


def clustered(count: int, seed: int, dimension: int = 16) -> NDArray[np.float32]:
    centres = np.random.default_rng(0).normal(size=(30, dimension)) * 2
    random = np.random.default_rng(seed)
    points = centres[random.integers(30, size=count)] + random.normal(size=(count, dimension))
    return points.astype(np.float32)


BASE, QUERIES = clustered(2000, 1), clustered(40, 2)
SMALL = np.random.default_rng(3).integers(1, 100, size=(50, 6))  # every type holds these exactly


def scores(base: Any, queries: Any, metric: str = "l2") -> NDArray[np.float64]:
    base, queries = np.asarray(base, float), np.asarray(queries, float)
    products = queries @ base.T
    squares = (queries**2).sum(axis=1)[:, None], (base**2).sum(axis=1)
    if metric == "cosine":
        return 1 - products / np.sqrt(squares[0] * squares[1])
    return products if metric == "ip" else squares[0] + squares[1] - 2 * products


def nearest(base: Any, queries: Any, k: int, metric: str = "l2", allowed: Any = True) -> Any:
    """Row numbers, and -1 where fewer than k are allowed."""
    ranks = np.where(allowed, scores(base, queries, metric) * (-1 if metric == "ip" else 1), np.inf)
    best = np.argsort(ranks, axis=1, kind="stable")[:, :k]
    return np.where(np.isinf(np.take_along_axis(ranks, best, axis=1)), -1, best)


def recall(found: Any, truth: Any) -> float:
    return float((np.asarray(truth)[:, :, None] == np.asarray(found)[:, None]).any(axis=2).mean())
