"""The data of these tests, and their rule for agreement with Faiss."""

import faiss
import gpuann
import numpy as np
from numpy.typing import NDArray

DIMENSION = 24
LISTS = 16
PROBES = 4
K = 10


def _vectors(count: int, seed: int) -> NDArray[np.float32]:
    """Clusters off the origin, with unequal variances, so that no transform is a no-op."""
    centres = np.random.default_rng(0).normal(size=(20, DIMENSION))
    random = np.random.default_rng(seed)
    points = centres[random.integers(20, size=count)] + random.normal(size=(count, DIMENSION))
    return np.asarray(points * np.linspace(0.5, 2, DIMENSION) + 0.5, np.float32)


BASE = _vectors(1500, 1)
QUERIES = _vectors(100, 2)
IDS = np.random.default_rng(3).permutation(len(BASE)) * 7 + 2**40


def rerank_depth(index: faiss.Index) -> int | None:
    """The candidates that Faiss re-ranks for K hits, or None."""
    index = faiss.downcast_index(index)
    if isinstance(index, faiss.IndexRefine):
        return int(K * index.k_factor)
    return rerank_depth(index.index) if hasattr(index, "index") else None


def assert_same_hits(
    ours: gpuann.Index, theirs: faiss.Index, distance_scale: float = 1, **options: int | None
) -> None:
    """99% of Faiss's ids are among ours, and they have `distance_scale` times our distances."""
    their_distances, their_ids = theirs.search(QUERIES, K)
    our_distances, our_ids = ours.search(QUERIES, K, **options)
    assert (their_ids >= 0).all()
    query, our_rank, their_rank = np.nonzero(our_ids[:, :, None] == their_ids[:, None, :])
    assert len(query) >= 0.99 * their_ids.size
    np.testing.assert_allclose(
        our_distances[query, our_rank] * distance_scale,
        their_distances[query, their_rank],
        atol=5e-3 * np.abs(their_distances).max(),
    )
