"""Tests against real Faiss. GPUANN_TEST_DEVICE names the device (by default the CPU), and
GPUANN_LIBRARY the library."""

import os
from pathlib import Path

import faiss
import gpuann
import pytest

faiss.omp_set_num_threads(1)  # the indexes are tiny, and threads would only wait for each other


@pytest.fixture(scope="session")
def context() -> gpuann.Context:
    return gpuann.Context(os.environ.get("GPUANN_TEST_DEVICE", "cpu"))


@pytest.fixture
def path(tmp_path: Path) -> str:
    return str(tmp_path / "index.faiss")
