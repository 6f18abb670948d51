"""What needs no index. With no device, each runs on the GPU that holds its array, or as "auto"."""

import ctypes
from typing import Any, Literal, Unpack

from . import _abi
from ._call import Call, CallOptions, checked_k
from ._context import Device, context_for
from ._errors import InvalidArgumentError
from ._foreign import gpu_of
from ._options import Metric, number_for, shared_struct
from ._results import Array, Clusters, Hits, Selection


def _options(struct: type[_abi.Sized], **options: Any) -> Any:
    return ctypes.byref(shared_struct(struct, options))


def knn(
    vectors: Array,
    queries: Array,
    k: int = 10,
    *,
    metric: Metric = "l2",
    device: Device = None,
    **options: Unpack[CallOptions],
) -> Hits:
    """The exact k nearest vectors of each query, by row number. They need not fit on the GPU."""
    context = context_for(device, queries if gpu_of(vectors) is None else vectors)
    call = Call.alone(context, options)
    *base, dimension = call.rows("vectors", vectors, None)
    call.like_next()
    asked = call.rows("queries", queries, dimension)[:3]
    shape = asked[2], checked_k(k)
    ids, to_ids = call.empty(shape, "int64")
    distances, to_distances = call.empty(shape, "float32")
    rest = shape[1], _options(_abi.KnnOptions, metric=metric), to_ids, to_distances, None
    call.run("knn", context._handle, dimension, *base, *asked, *rest)
    return Hits(*call.finished(distances, ids))


def knn_graph(
    vectors: Array,
    k: int,
    *,
    metric: Metric = "l2",
    recall: float = 0.95,
    seed: int = 0,
    device: Device = None,
    **options: Unpack[CallOptions],
) -> Hits:
    """The k nearest other rows of every row. A recall of 1 is exact."""
    call = Call.alone(context := context_for(device, vectors), options)
    *rows, dimension = call.rows("vectors", vectors, None)
    shape = rows[2], checked_k(k)
    ids, to_ids = call.empty(shape, "int64")
    distances, to_distances = call.empty(shape, "float32")
    how = _options(_abi.KnnGraphOptions, metric=metric, recall=recall, seed=seed)
    call.run("knn_graph", context._handle, dimension, *rows, shape[1], how, to_ids, to_distances)
    return Hits(*call.finished(distances, ids))


def kmeans(
    vectors: Array,
    clusters: int,
    *,
    metric: Literal["l2", "cosine"] = "l2",
    iterations: int | None = None,
    sample_rows: int | None = None,
    seed: int = 0,
    device: Device = None,
    **options: Unpack[CallOptions],
) -> Clusters:
    """The centroids, and the number of the nearest one for each row."""
    call = Call.alone(context := context_for(device, vectors), options)
    *rows, dimension = call.rows("vectors", vectors, None)
    clusters = _abi.integer("clusters", clusters, 1, rows[2])
    centroids, to_centroids = call.empty((clusters, dimension), "float32")
    labels, to_labels = call.empty((rows[2],), "int64")
    how = _options(
        _abi.KmeansOptions, metric=metric, iterations=iterations, sample_rows=sample_rows, seed=seed
    )
    call.run(
        "kmeans", context._handle, dimension, *rows, clusters, how, to_centroids, to_labels, None
    )
    return Clusters(*call.finished(centroids, labels))


def select(
    matrix: Array,
    k: int,
    *,
    largest: bool = False,
    method: Literal["warp", "block", "grid"] | None = None,
    device: Device = None,
    **options: Unpack[CallOptions],
) -> Selection:
    """The k smallest or largest elements of each row as float32, best first, and their columns."""
    call = Call.alone(context := context_for(device, matrix), options)
    elements, (rows, columns) = call.array("matrix", matrix, "float32", 2)
    shape = rows, checked_k(k, columns)
    positions, to_positions = call.empty(shape, "int64")
    values, to_values = call.empty(shape, "float32")
    how = _options(_abi.SelectOptions, direction="largest" if largest else None, method=method)
    call.run(
        "select", context._handle, elements, rows, columns, shape[1], how, to_positions, to_values
    )
    return Selection(*call.finished(values, positions))


def merge(
    distances: Array,
    ids: Array,
    *,
    metric: Metric = "l2",
    device: Device = None,
    **options: Unpack[CallOptions],
) -> Hits:
    """The best k of the hits of several searches. Both arrays are parts x queries x k."""
    call = Call.alone(context := context_for(device, distances), options)
    part_distances, shape = call.array("distances", distances, "float32", 3)
    part_ids, ids_shape = call.array("ids", ids, "int64", 3)
    if ids_shape != shape:
        raise InvalidArgumentError(f"ids has shape {ids_shape}, but distances has {shape}")
    best_ids, to_ids = call.empty(shape[1:], "int64")
    best, to_best = call.empty(shape[1:], "float32")
    parts = number_for("metric", metric), part_ids, part_distances, *shape
    call.run("merge", context._handle, *parts, to_ids, to_best, None)
    return Hits(*call.finished(best, best_ids))
