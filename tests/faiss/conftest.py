"""Tests against real Faiss. GPUANN_TEST_DEVICE names the device (by default the CPU), and
GPUANN_LIBRARY the library."""

import os
from collections.abc import Iterator
from pathlib import Path

import faiss
import pytest

from bench import gpuann_binding as gpuann

faiss.omp_set_num_threads(1)  # the indexes are tiny, and threads would only wait for each other


@pytest.fixture(scope="session")
def context() -> Iterator[gpuann.Context]:
    with gpuann.Context(os.environ.get("GPUANN_TEST_DEVICE", "cpu")) as made:
        yield made


@pytest.fixture
def path(tmp_path: Path) -> str:
    return str(tmp_path / "index.faiss")
