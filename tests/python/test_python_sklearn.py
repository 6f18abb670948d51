"""gpuann.sklearn against scikit-learn's own, and under DBSCAN and UMAP."""

import os
from typing import Any

import numpy as np
import pytest
import sklearn.neighbors
from gpuann.sklearn import KNeighborsTransformer, NearestNeighbors
from python_support import BASE, DEVICE, QUERIES, clustered, nearest, recall
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

ROWS, ASKED = BASE[:300].astype(float), QUERIES.astype(float)
BLOBS, LABELS = make_blobs(120, 8, centers=3, random_state=0)


@parametrize_with_checks([NearestNeighbors(device=DEVICE), KNeighborsTransformer(device=DEVICE)])
def test_estimator_checks(estimator: Any, check: Any) -> None:
    check(estimator)


def assert_same_graph(ours: Any, theirs: Any) -> None:
    assert np.array_equal(ours.indptr, theirs.indptr)
    np.testing.assert_allclose(ours.toarray(), theirs.toarray(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("queries", [ASKED, None], ids=["queries", "rows"])
@pytest.mark.parametrize(("metric", "radius"), [("l2", 5), ("sqeuclidean", 25), ("cosine", 0.2)])
def test_answers_are_scikit_learns(metric: str, radius: float, queries: Any) -> None:
    ours = NearestNeighbors(metric=metric, radius=radius, device=DEVICE).fit(ROWS)
    theirs = sklearn.neighbors.NearestNeighbors(metric=metric, radius=radius).fit(ROWS)
    np.testing.assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), atol=1e-4)
    for graph in "kneighbors_graph", "radius_neighbors_graph":
        for mode in "connectivity", "distance":
            assert_same_graph(
                *(getattr(each, graph)(queries, mode=mode) for each in (ours, theirs))
            )
    found = (each.radius_neighbors(queries, sort_results=True)[1] for each in (ours, theirs))
    assert all(np.array_equal(*pair) for pair in zip(*found, strict=True))


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_transformer_is_scikit_learns(mode: str) -> None:
    theirs = sklearn.neighbors.KNeighborsTransformer(mode=mode).fit_transform(ROWS)
    assert_same_graph(KNeighborsTransformer(mode=mode, device=DEVICE).fit_transform(ROWS), theirs)


def test_a_feature_far_from_zero_keeps_its_differences() -> None:
    found = NearestNeighbors(device=DEVICE).fit(ROWS + 1e9).kneighbors(ASKED + 1e9)[1]
    assert np.array_equal(found, nearest(ROWS, ASKED, 5))


def test_large_integers_keep_their_differences() -> None:
    rows = (ROWS * 1000).astype(int)
    found = NearestNeighbors(device=DEVICE).fit(rows + 10**12).kneighbors(rows + 10**12)[1]
    assert np.array_equal(found, nearest(rows, rows, 5))


@pytest.mark.parametrize("unit", [1e-25, 1e25])
@pytest.mark.parametrize(
    ("metric", "radius", "power"), [("l2", 5, 1), ("sqeuclidean", 25, 2), ("cosine", 0.2, 0)]
)
def test_any_unit_will_do(unit: float, metric: str, radius: float, power: int) -> None:
    ours = NearestNeighbors(metric=metric, device=DEVICE).fit(ROWS * unit)
    theirs = sklearn.neighbors.NearestNeighbors(metric=metric).fit(ROWS)
    assert_same_graph(
        ours.radius_neighbors_graph(ASKED * unit, radius * unit**power, "distance") / unit**power,
        theirs.radius_neighbors_graph(ASKED, radius, "distance"),
    )


def test_rows_that_float32_cannot_tell_apart_are_refused() -> None:
    with pytest.raises(ValueError, match="float32 cannot tell"):
        NearestNeighbors(device=DEVICE).fit(ROWS + 1e9 * (np.arange(300) % 3 == 1)[:, None])


def test_copies_of_rows_are_not_taken_for_a_loss_of_precision() -> None:
    rows = np.repeat(ROWS[:20], 10, axis=0)
    assert not NearestNeighbors(device=DEVICE).fit(rows).kneighbors(rows)[0].any()


def test_a_fitted_model_outlives_its_rows_and_a_failed_fit() -> None:
    fitted = NearestNeighbors(device=DEVICE).fit(rows := BASE[:300].copy())
    wanted = fitted.kneighbors()
    rows[:] = 0
    with pytest.raises(ValueError, match="zero"):
        fitted.set_params(metric="cosine").fit(rows[:99])
    assert np.array_equal(fitted.kneighbors(), wanted)


def test_many_rows_are_indexed() -> None:
    fitted = NearestNeighbors(n_neighbors=10, device=DEVICE).fit(rows := clustered(10_001, 5))
    assert fitted._index.options["kind"] == "auto"
    assert recall(fitted.kneighbors(QUERIES)[1], nearest(rows, QUERIES, 10)) >= 0.95


def test_dbscan() -> None:
    wanted = DBSCAN(eps=4).fit_predict(BLOBS)
    graph = (
        NearestNeighbors(radius=4, device=DEVICE)
        .fit(BLOBS)
        .radius_neighbors_graph(BLOBS, mode="distance")
    )
    assert np.array_equal(DBSCAN(eps=4, metric="precomputed").fit_predict(graph), wanted)
    steps = (
        KNeighborsTransformer(n_neighbors=45, device=DEVICE),
        DBSCAN(eps=4, metric="precomputed"),
    )
    assert np.array_equal(make_pipeline(*steps).fit_predict(BLOBS), wanted)
    assert len(set(wanted) - {-1}) == 3


@pytest.mark.filterwarnings("ignore")
def test_umap() -> None:
    os.environ["NUMBA_DISABLE_JIT"] = "1"  # compiling it would take a minute
    import umap

    distances, ids = NearestNeighbors(n_neighbors=8, device=DEVICE).fit(BLOBS).kneighbors(BLOBS)
    options = {"n_epochs": 20, "init": "pca", "random_state": 0}
    points = umap.UMAP(8, precomputed_knn=(ids, distances), **options).fit_transform(BLOBS)
    assert np.array_equal(LABELS[nearest(points, points, 2)[:, 1]], LABELS)
