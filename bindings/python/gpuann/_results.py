"""What calls give back. gpuann.h describes the fields that have its names."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = Any  # NumPy's, PyTorch's, CuPy's or JAX's; going in, also a list or an Arrow column


class Hits(NamedTuple):
    """Both are queries x k, best first. A spare slot has id -1 and an infinite distance."""

    distances: Array
    ids: Array


class RangeHits(NamedTuple):
    """The hits of query i, best first, lie from offsets[i] to before offsets[i + 1]."""

    offsets: NDArray[np.int64]
    distances: Array
    ids: Array


class Candidates(NamedTuple):
    """Hits by their codes. A true distance lies within its error bound of the estimate."""

    distances: Array
    ids: Array
    error_bounds: Array


class Clusters(NamedTuple):
    centroids: Array
    labels: Array


class Selection(NamedTuple):
    """Both are rows x k, best first."""

    values: Array
    positions: Array


class Encoded(NamedTuple):
    """Rows as an index holds them. They suit only a model with this fingerprint."""

    lists: NDArray[np.uint32]
    codes: NDArray[np.uint8]
    stored: NDArray[np.uint8]
    model_fingerprint: int


@dataclass(frozen=True, kw_only=True)
class IndexInfo:
    dimension: int
    rows: int
    trained: bool
    training_due: bool
    drift: float
    min_training_rows: int
    rotated: bool
    longest_list: int
    code_bytes: int
    vector_bytes: int
    gpu_model_bytes: int
    gpu_row_bytes: int
    gpu_vector_bytes: int
    host_bytes: int
    id_map_bytes: int
    merged_searches: int
    model_fingerprint: int


@dataclass(frozen=True, kw_only=True)
class MemoryEstimate:
    gpu_bytes: int
    host_bytes: int
    training_bytes: int
    scratch_bytes: int


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """`probes` and `rerank` are for a search, or Index.set_search_defaults; None if it is exact."""

    reached: bool
    probes: int | None
    rerank: int | None
    recall: float
    recall_bound: float
    queries_per_second: float
