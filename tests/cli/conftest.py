"""Small data that the tests of the command line share."""

import numpy as np
import pytest
from cli_support import gpuann


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A folder with base.npy, queries.npy, and the PQ indexes plain.idx and refined.idx."""
    folder = tmp_path_factory.mktemp("data")
    random = np.random.default_rng(1)
    points = random.normal(size=(30, 16))[random.integers(30, size=2040)] * 2
    points = (points + random.normal(size=points.shape)).astype(np.float32)
    np.save(folder / "base.npy", points[:2000])
    np.save(folder / "queries.npy", points[2000:])
    pq = "build", folder / "base.npy", "--kind", "ivf-pq", "--lists", 16
    gpuann(*pq, "-o", folder / "plain.idx", "--no-refine")
    gpuann(*pq, "-o", folder / "refined.idx")
    return folder
