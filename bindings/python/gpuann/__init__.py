"""Vector search on NVIDIA GPUs and on the CPU.

    index = gpuann.build(vectors, metric="cosine", ids=ids)
    distances, ids = index.search(queries, k=10)

Arrays may be NumPy's, PyTorch's, CuPy's or JAX's, lists, or Arrow columns. Results are of the same
kind as the vectors or queries, and on the same device.
"""

from ._abi import version as _version
from ._call import CallOptions, CancelToken, Stats
from ._context import Context, ContextInfo, Device, GpuInfo, Limits, gpus, limits
from ._errors import (
    CancelledError,
    CorruptDataError,
    DeviceLostError,
    Error,
    FileError,
    InvalidArgumentError,
    OutOfMemoryError,
    UnavailableError,
)
from ._filters import Attribute, Filter, Predicate
from ._index import Index, build, estimate_memory, is_training_due, load
from ._options import IndexOptions, Metric, SearchOptions
from ._results import (
    Candidates,
    Clusters,
    Encoded,
    Hits,
    IndexInfo,
    MemoryEstimate,
    RangeHits,
    Selection,
    Tuning,
)
from ._searching import Cursor
from ._sqlite import load_sqlite, sqlite_path
from ._toolbox import kmeans, knn, knn_graph, merge, select

__version__ = _version()

__all__ = [
    "Attribute",
    "CallOptions",
    "CancelToken",
    "CancelledError",
    "Candidates",
    "Clusters",
    "Context",
    "ContextInfo",
    "CorruptDataError",
    "Cursor",
    "Device",
    "DeviceLostError",
    "Encoded",
    "Error",
    "FileError",
    "Filter",
    "GpuInfo",
    "Hits",
    "Index",
    "IndexInfo",
    "IndexOptions",
    "InvalidArgumentError",
    "Limits",
    "MemoryEstimate",
    "Metric",
    "OutOfMemoryError",
    "Predicate",
    "RangeHits",
    "SearchOptions",
    "Selection",
    "Stats",
    "Tuning",
    "UnavailableError",
    "build",
    "estimate_memory",
    "gpus",
    "is_training_due",
    "kmeans",
    "knn",
    "knn_graph",
    "limits",
    "load",
    "load_sqlite",
    "merge",
    "select",
    "sqlite_path",
]

# Pickles and tracebacks then name only what is public.
for _each in map(globals().get, __all__):
    if isinstance(_each, type):
        _each.__module__ = __name__
