"""NearestNeighbors and KNeighborsTransformer, as scikit-learn 1.6 and later has them.

Distances are scikit-learn's, so "euclidean" is not squared. They are worked out in float32.
"""

import math
import numbers
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ._context import Device
from ._index import Index, build
from ._options import checked_recall

__all__ = ["KNeighborsTransformer", "NearestNeighbors"]

_METRICS = "euclidean", "l2", "minkowski", "sqeuclidean", "cosine"
_MOST_EXACT_ROWS = 10_000  # up to here an exact search is about as fast
_DTYPES = [np.float64, np.float32]  # integers become the first


def _checked_count(n_neighbors: Any) -> int:
    if not isinstance(n_neighbors, numbers.Integral) or n_neighbors < 1:
        raise ValueError(f"n_neighbors is {n_neighbors!r}, but must be an integer above 0")
    return int(n_neighbors)


def _checked_mode(mode: str) -> str:
    if mode not in ("connectivity", "distance"):
        raise ValueError(f"mode is {mode!r}, but must be 'connectivity' or 'distance'")
    return mode


def _frame_of(X: NDArray[Any], metric: str) -> tuple[NDArray[Any], float]:
    """An origin, and a power of two to scale by, with which float32 suits the rows.

    Otherwise a feature such as a time would lose its differences to its size, and the squares of
    very small or large ones would leave float32's range.
    """
    low, high = X.min(axis=0), X.max(axis=0)
    origin = np.zeros_like(low)
    if X.dtype == np.float64 and metric != "cosine":
        origin = np.where(np.abs(low) > high - low, low, 0)
    _, exponent = math.frexp(np.abs([low - origin, high - origin]).max())
    return origin, 1.0 if abs(exponent) < 20 else math.ldexp(1, -max(exponent, -1000))


def _in_frame(X: NDArray[Any], origin: NDArray[Any], scale: float) -> NDArray[np.float32]:
    if origin.any() or scale != 1:
        X = (X.astype(np.float64, copy=False) - origin) * scale
    return np.ascontiguousarray(X, np.float32)


def _check_precision(
    index: Index, X: NDArray[np.float64], frame: tuple[NDArray[Any], float], k: int
) -> None:
    """Compares some rows' distances to their k-th neighbours with the true ones."""
    rows = X[np.random.default_rng(0).integers(len(X), size=100)]
    found, ids = index.search(_in_frame(rows, *frame), k)
    true = (((X[ids[:, -1]] - rows) * frame[1]) ** 2).sum(axis=1)
    if np.mean(np.abs(found[:, -1] - true) > 0.1 * true) > 0.1:
        raise ValueError(
            "float32 cannot tell the rows of X from their neighbours: "
            "scale its features, or convert it to float32 if those differences do not matter"
        )


class _Neighbors(BaseEstimator):
    n_neighbors: int
    metric: str
    recall: float
    device: Device

    def fit(self, X: Any, y: Any = None) -> Self:
        _checked_count(self.n_neighbors)
        if self.metric not in _METRICS:
            raise ValueError(f"metric is {self.metric!r}, but must be one of {_METRICS}")
        exact = checked_recall(self.recall) == 1
        X = validate_data(self, X, dtype=_DTYPES)
        frame = _frame_of(X, self.metric)
        index = build(
            _in_frame(X, *frame),
            kind="flat" if exact or len(X) <= _MOST_EXACT_ROWS else "auto",
            metric="cosine" if self.metric == "cosine" else "l2",
            recall=self.recall,
            device=self.device,
        )
        if X.dtype == np.float64 and self.metric != "cosine":
            _check_precision(index, X, frame, min(self.n_neighbors + 1, len(X), 100))
        self._index, (self._origin, self._scale) = index, frame
        self.effective_metric_ = "euclidean" if self.metric in _METRICS[:3] else self.metric
        self.effective_metric_params_: dict[str, Any] = {}
        self.n_samples_fit_ = len(X)
        return self

    def _queries(self, X: Any) -> Any:
        check_is_fitted(self, "n_samples_fit_")
        if X is None:
            return self._index.read(np.arange(self.n_samples_fit_))
        X = validate_data(self, X, dtype=_DTYPES, reset=False)
        queries = _in_frame(X, self._origin, self._scale)
        with np.errstate(over="ignore"):
            bad = ~np.isfinite(np.einsum("ij,ij->i", queries, queries))
        if self.effective_metric_ == "cosine":
            bad |= ~queries.any(axis=1)
        if bad.any():
            raise ValueError(f"row {bad.argmax()} of X overflows float32, or is zero under cosine")
        return queries

    def _true_distances(self, found: NDArray[np.float32]) -> NDArray[np.float64]:
        distances = np.maximum(found, 0, dtype=np.float64)
        if self.effective_metric_ == "euclidean":
            return np.sqrt(distances) / self._scale
        return (
            distances
            if self.effective_metric_ == "cosine"
            else distances / self._scale / self._scale
        )

    def _graph(self, mode: str, distances: Any, columns: Any, offsets: Any) -> csr_matrix:
        weights = distances if _checked_mode(mode) == "distance" else np.ones(len(columns))
        return csr_matrix(
            (weights, columns, offsets), shape=(len(offsets) - 1, self.n_samples_fit_)
        )

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and row numbers. With no X, of the fitted rows, each less itself."""
        queries = self._queries(X)
        k = _checked_count(self.n_neighbors if n_neighbors is None else n_neighbors)
        if k + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors "
                f"= {k}, n_samples_fit = {self.n_samples_fit_}, n_samples = {len(queries)}"
            )
        distances, ids = self._index.search(queries, k + (X is None))
        if X is None:
            others = ids != np.arange(len(ids))[:, None]
            others[others.all(axis=1), -1] = False  # copies of a row may crowd it out
            distances, ids = distances[others].reshape(-1, k), ids[others].reshape(-1, k)
        return (self._true_distances(distances), ids) if return_distance else ids

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix:
        distances, ids = self.kneighbors(X, n_neighbors)
        offsets = np.arange(len(ids) + 1) * ids.shape[1]
        return self._graph(mode, distances.ravel(), ids.ravel(), offsets)


class NearestNeighbors(_Neighbors):
    """Up to 10,000 rows, or at a `recall` of 1, it is exact. "minkowski" has p = 2."""

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        metric: str = "euclidean",
        recall: float = 0.95,
        device: Device = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.metric = metric
        self.recall = recall
        self.device = device

    def _within(self, X: Any, radius: float | None) -> tuple[Any, Any, Any]:
        queries = self._queries(X)
        radius = float(self.radius if radius is None else radius)
        if not radius >= 0:
            raise ValueError(f"radius is {radius}, but must be 0 or more")
        bound = radius if self.effective_metric_ == "cosine" else radius * self._scale
        if self.effective_metric_ != "cosine":
            bound *= bound if self.effective_metric_ == "euclidean" else self._scale
        offsets, distances, ids = self._index.search_range(queries, bound)
        if X is None:
            others = ids != np.repeat(np.arange(len(queries)), np.diff(offsets))
            offsets = np.concatenate([[0], np.cumsum(others)])[offsets]
            distances, ids = distances[others], ids[others]
        return self._true_distances(distances), ids, offsets

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Arrays with an array for each query, which is always sorted."""
        distances, ids, offsets = self._within(X, radius)

        def by_query(values: NDArray[Any]) -> NDArray[np.object_]:
            return np.fromiter(np.split(values, offsets[1:-1]), object, len(offsets) - 1)

        return (by_query(distances), by_query(ids)) if return_distance else by_query(ids)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> csr_matrix:
        """With mode="distance", this is what DBSCAN(metric="precomputed") takes."""
        return self._graph(mode, *self._within(X, radius))


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Neighbors):
    """The sparse graph that estimators take with metric="precomputed".

    A fitted row is its own neighbour, so with mode="distance" each has one more than n_neighbors.
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        metric: str = "euclidean",
        recall: float = 0.95,
        device: Device = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.recall = recall
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        _checked_mode(self.mode)
        self._n_features_out = super().fit(X).n_samples_fit_
        return self

    def transform(self, X: Any) -> csr_matrix:
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)
