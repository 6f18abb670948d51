"""A small ctypes binding of include/gpuann.h, for the benchmarks and the Python tests.

The library is the file that GPUANN_LIBRARY names, or else build/lib/libgpuann.so. A buffer is a
contiguous NumPy array, or a tensor with data_ptr() in host or GPU memory. Keyword options are the
fields of the header's option structs.
"""

import ctypes
import functools
import os
from collections.abc import Callable
from ctypes import c_char, c_char_p, c_double, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

TYPE_F32, TYPE_F16, TYPE_BF16, TYPE_U8, TYPE_I8 = 1, 2, 3, 4, 5
METRIC_L2, METRIC_INNER_PRODUCT, METRIC_COSINE = 1, 2, 3
ON, OFF = 1, -1
KIND_IVF_PQ, KIND_FLAT, KIND_IVF_SCALAR, KIND_AUTO = 1, 2, 3, 4
IDS_DEVICE_32, IDS_HOST = 2, 3
VECTORS_HOST = 2
SCAN_LIST_MAJOR, SCAN_QUERY_MAJOR, SCAN_RESIDUAL_TABLES = 1, 2, 3
FORMAT_NATIVE, FORMAT_FAISS, FORMAT_MODEL = 1, 2, 3
FILTER_ALLOW_IDS = 1
EQUAL, LESS, GREATER_OR_EQUAL = 1, 3, 6
CANCELLED = 3
SELECT_BY_WARP, SELECT_BY_BLOCK, SELECT_BY_GRID = 1, 2, 3
STAGES = ("transfer", "coarse", "bound", "scan", "select", "rerank", "train", "encode")

_AnyHandle = TypeVar("_AnyHandle", bound="_Handle")
Buffer = Any
Call = Callable[[], None]

_TYPES = {
    "float32": TYPE_F32,
    "float16": TYPE_F16,
    "bfloat16": TYPE_BF16,
    "uint8": TYPE_U8,
    "int8": TYPE_I8,
}


class GpuannError(RuntimeError):
    """A call failed with `status`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _Sized(ctypes.Structure):
    """A struct that starts with its own size."""

    _fields_ = _fields(c_uint32, "struct_size")

    def __init__(self, **values: float | None) -> None:
        if unknown := values.keys() - {field[0] for field in self._fields_}:
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)}")
        super().__init__(struct_size=ctypes.sizeof(self), **values)


class Timings(_Sized):
    _fields_ = (
        _fields(c_uint32, "reserved")
        + _fields(c_double, "wall_seconds")
        + _fields(c_double * 16, "gpu_seconds")
    )


class SearchReport(_Sized):
    _fields_ = _fields(c_uint32, "reserved") + _fields(
        c_int64, "probes rows_scanned rows_reranked exact_scans"
    )


class CancelToken(ctypes.Structure):
    _fields_ = _fields(c_int32, "triggered")

    def cancel(self) -> None:
        library().gpuann_cancel(ctypes.byref(self))


class _CallOptions(_Sized):
    _fields_ = _fields(c_uint32, "reserved") + _fields(
        c_void_p, "stream progress progress_user timings cancel report"
    )


class _ContextOptions(_Sized):
    _fields_ = _fields(c_int32, "threads") + _fields(c_uint64, "scratch_bytes")


class IndexOptions(_Sized):
    _fields_ = (
        _fields(c_int32, "kind metric lists subquantizers bits refine vector_type probes")
        + _fields(c_int32, "rerank scoring_type precomputed_terms id_storage vector_storage")
        + _fields(c_int32, "distribution rotation")
        + _fields(c_int64, "expected_rows")
        + _fields(c_uint64, "seed")
        + _fields(c_double, "recall")
        + _fields(c_int32, "components second_list attributes reserved")
    )


class IndexInfo(_Sized):
    _fields_ = (
        _fields(c_int32, "dimension code_bytes vector_bytes")
        + _fields(c_int64, "rows longest_list")
        + _fields(c_int32, "trained rotated training_due reserved")
        + _fields(c_int64, "min_training_rows")
        + _fields(c_uint64, "gpu_model_bytes gpu_row_bytes gpu_vector_bytes")
        + _fields(c_uint64, "host_bytes id_map_bytes")
        + _fields(c_int64, "merged_searches")
        + _fields(c_uint64, "model_fingerprint")
        + _fields(c_double, "drift")
    )


class SearchOptions(_Sized):
    _fields_ = (
        _fields(c_int32, "probes rerank scan")
        + _fields(c_void_p, "filter")
        + _fields(c_double, "recall")
        + _fields(c_void_p, "predicates")
    )


class _TuningOptions(_Sized):
    _fields_ = _fields(c_int32, "batch") + _fields(c_void_p, "filter")


class Tuning(_Sized):
    _fields_ = _fields(c_int32, "reached probes rerank") + _fields(
        c_double, "recall recall_bound queries_per_second"
    )


class _SelectOptions(_Sized):
    _fields_ = _fields(c_int32, "direction method reserved")


def library_path() -> Path:
    default = Path(__file__).resolve().parent.parent / "build/lib/libgpuann.so"
    return Path(os.environ.get("GPUANN_LIBRARY", default))


@functools.cache
def library() -> ctypes.CDLL:
    """The loaded library."""
    return ctypes.CDLL(str(library_path()))


def version() -> str:
    function = library().gpuann_version
    function.restype = c_char_p
    return str(function().decode())


def address(buffer: Buffer | None) -> c_void_p:
    if buffer is None:
        return c_void_p()
    is_array = isinstance(buffer, np.ndarray)
    if not (buffer.flags.c_contiguous if is_array else buffer.is_contiguous()):
        raise ValueError("a buffer must be contiguous")
    pointer = c_void_p(buffer.ctypes.data if is_array else buffer.data_ptr())
    pointer.__dict__["owner"] = buffer  # a prepared call keeps its buffers alive
    return pointer


def _rows(matrix: Buffer, dimension: int) -> tuple[c_void_p, c_int32, c_int64]:
    """The (pointer, type, count) arguments that describe a matrix."""
    element = str(matrix.dtype).removeprefix("torch.")
    if element not in _TYPES:
        raise ValueError(f"vectors of type {element} are not supported")
    if tuple(matrix.shape[1:]) != (dimension,):
        raise ValueError(f"the shape is {tuple(matrix.shape)}, but the dimension is {dimension}")
    return address(matrix), c_int32(_TYPES[element]), c_int64(len(matrix))


def _call_options(
    timings: Timings | None, cancel: CancelToken | None = None, report: SearchReport | None = None
) -> Any:
    given = {"timings": timings, "cancel": cancel, "report": report}
    fields = {name: ctypes.addressof(value) for name, value in given.items() if value is not None}
    return ctypes.byref(_CallOptions(**fields)) if fields else None


def _prepare(name: str, *arguments: Any) -> Call:
    """Binds all of a function's arguments, so that a timed call pays for none of them."""
    function = getattr(library(), f"gpuann_{name}")
    error = (c_char * 512)()
    bound = functools.partial(function, *arguments, error)

    def call() -> None:
        if status := bound():
            raise GpuannError(status, error.value.decode(errors="replace"))

    return call


def _results(count: int, k: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    return np.empty((count, k), np.int64), np.empty((count, k), np.float32)


def conditions(attribute: int, comparison: int, values: ArrayLike) -> NDArray[Any]:
    """An array of gpuann_condition, with one for each value."""
    fields = [("attribute", np.int32), ("comparison", np.int32), ("value", np.int64)]
    array = np.empty(np.size(values), fields)
    array["attribute"], array["comparison"], array["value"] = attribute, comparison, values
    return array


class _Handle:
    """Destroyed by close(), by leaving a `with` block, or by collection."""

    def __init__(self, kind: str) -> None:
        self.handle = c_void_p()
        self._destroy = getattr(library(), f"gpuann_{kind}_destroy")

    def close(self) -> None:
        if self.handle:
            self._destroy(self.handle)
            self.handle.value = None

    def __enter__(self: _AnyHandle) -> _AnyHandle:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()


class Index(_Handle):
    """A gpuann_index. Get one from a Context."""

    def __init__(self) -> None:
        super().__init__("index")

    def info(self) -> IndexInfo:
        info = IndexInfo()
        _prepare("index_get_info", self.handle, ctypes.byref(info), None)()
        return info

    @functools.cached_property
    def dimension(self) -> int:
        return int(self.info().dimension)

    def options(self) -> IndexOptions:
        options = IndexOptions()
        _prepare("index_get_info", self.handle, None, ctypes.byref(options))()
        return options

    def train(
        self, vectors: Buffer, timings: Timings | None = None, cancel: CancelToken | None = None
    ) -> None:
        rows = _rows(vectors, self.dimension)
        _prepare("index_train", self.handle, *rows, _call_options(timings, cancel))()

    def add(
        self,
        vectors: Buffer,
        ids: Buffer | None = None,
        timings: Timings | None = None,
        cancel: CancelToken | None = None,
        attributes: Buffer | None = None,
    ) -> None:
        """`ids` holds one int64 a row, and `attributes` as many as the index has."""
        rows = self.handle, *_rows(vectors, self.dimension), address(ids)
        call = _call_options(timings, cancel)
        if attributes is None:
            _prepare("index_add", *rows, call)()
        else:
            values = address(attributes), None
            _prepare("index_add_with_attributes", *rows, *values, c_int32(OFF), None, call)()

    def prepare_upsert(
        self, vectors: Buffer, ids: Buffer, attributes: Buffer | None = None
    ) -> Call:
        rows = self.handle, *_rows(vectors, self.dimension), address(ids)
        if attributes is None:
            return _prepare("index_upsert", *rows, None, None)
        values = address(attributes), None
        return _prepare("index_add_with_attributes", *rows, *values, c_int32(ON), None, None)

    def prepare_remove(self, ids: Buffer) -> Call:
        return _prepare("index_remove", self.handle, address(ids), c_int64(len(ids)), None, None)

    def prepare_search(
        self,
        queries: Buffer,
        ids: Buffer,
        distances: Buffer,
        timings: Timings | None = None,
        cancel: CancelToken | None = None,
        report: SearchReport | None = None,
        **options: float | None,
    ) -> Call:
        """A search that fills `ids` (int64) and `distances` (float32), both queries x k."""
        call = _call_options(timings, cancel, report)
        return self._prepare_search(queries, ids, distances, SearchOptions(**options), call)

    def prepare_search_where(
        self,
        context: "Context",
        conditions: Buffer,
        queries: Buffer,
        ids: Buffer,
        distances: Buffer,
    ) -> Call:
        """Each call makes a predicate of each condition, searches with them and destroys them."""
        options, made = SearchOptions(), Predicates()
        make = context.prepare_predicates(made, conditions)
        search = self._prepare_search(queries, ids, distances, options, None)

        def call() -> None:
            with made:
                make()
                options.predicates = made.handle.value
                search()

        return call

    def _prepare_search(
        self, queries: Buffer, ids: Buffer, distances: Buffer, options: SearchOptions, call: Any
    ) -> Call:
        return _prepare(
            "index_search",
            self.handle,
            *_rows(queries, self.dimension),
            c_int64(ids.shape[1]),
            ctypes.byref(options),
            address(ids),
            address(distances),
            None,
            call,
        )

    def search(
        self, queries: Buffer, k: int, **options: float
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The ids and the distances, in that order."""
        ids, distances = _results(len(queries), k)
        self.prepare_search(queries, ids, distances, None, None, None, **options)()
        return ids, distances

    def search_candidates(
        self, queries: Buffer, k: int, **options: float
    ) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.float32]]:
        """The ids, the estimated distances, and the bounds on their errors."""
        ids, distances = _results(len(queries), k)
        errors = np.empty_like(distances)
        asked = *_rows(queries, self.dimension), c_int64(k), ctypes.byref(SearchOptions(**options))
        outputs = map(address, (ids, distances, errors, None))
        _prepare("index_search_candidates", self.handle, *asked, *outputs, None)()
        return ids, distances, errors

    def tune(
        self,
        k: int,
        recall: float,
        queries: Buffer | None = None,
        true_ids: Buffer | None = None,
        **options: int | None,
    ) -> Tuning:
        """`true_ids` (int64) is queries x k. With no queries, stored rows stand in for them."""
        drawn = c_void_p(), c_int32(), c_int64()
        rows = drawn if queries is None else _rows(queries, self.dimension)
        tuning = Tuning()
        goal = c_int64(k), c_double(recall), ctypes.byref(_TuningOptions(**options))
        arguments = *rows, address(true_ids), *goal, ctypes.byref(tuning)
        _prepare("index_tune", self.handle, *arguments, None)()
        return tuning

    def set_search_defaults(self, probes: int, rerank: int) -> None:
        options = SearchOptions(probes=probes, rerank=rerank)
        _prepare("index_set_search_defaults", self.handle, ctypes.byref(options), None)()

    def save(self, path: str | Path, file_format: int = FORMAT_NATIVE) -> None:
        _prepare("index_save_file", self.handle, c_int32(file_format), os.fsencode(path), None)()

    def to_bytes(self, file_format: int = FORMAT_NATIVE) -> NDArray[np.uint8]:
        size = c_uint64()

        def save(buffer: Buffer | None) -> None:
            where = address(buffer), c_uint64(size.value), ctypes.byref(size)
            _prepare("index_save_memory", self.handle, c_int32(file_format), *where, None)()

        save(None)
        data = np.empty(size.value, np.uint8)
        save(data)
        return data


class Filter(_Handle):
    """A gpuann_filter. Get one from a Context."""

    def __init__(self) -> None:
        super().__init__("filter")


class Predicates(_Handle):
    """A gpuann_predicates. Get one from a Context."""

    def __init__(self) -> None:
        super().__init__("predicates")


class Context(_Handle):
    """A gpuann_context."""

    def __init__(self, devices: str = "auto", **options: int) -> None:
        super().__init__("context")
        arguments = c_char_p(devices.encode()), ctypes.byref(_ContextOptions(**options))
        _prepare("context_create", *arguments, ctypes.byref(self.handle))()

    def create_index(self, dimension: int, **options: int) -> Index:
        index = Index()
        arguments = c_int32(dimension), ctypes.byref(IndexOptions(**options))
        _prepare("index_create", self.handle, *arguments, ctypes.byref(index.handle))()
        return index

    def load_index(self, path: str | Path, **options: int) -> Index:
        index = Index()
        arguments = os.fsencode(path), ctypes.byref(IndexOptions(**options))
        _prepare("index_load_file", self.handle, *arguments, ctypes.byref(index.handle), None)()
        return index

    def load_bytes(self, data: NDArray[np.uint8], cancel: CancelToken | None = None) -> Index:
        index = Index()
        arguments = address(data), c_uint64(len(data)), None, ctypes.byref(index.handle)
        _prepare("index_load_memory", self.handle, *arguments, _call_options(None, cancel))()
        return index

    def create_filter(self, kind: int, ids: Buffer) -> Filter:
        made = Filter()
        arguments = c_int32(kind), address(ids), c_int64(len(ids)), ctypes.byref(made.handle)
        _prepare("filter_create", self.handle, *arguments, None)()
        return made

    def prepare_predicates(self, made: Predicates, conditions: Buffer) -> Call:
        """The making of one predicate from each of the conditions."""
        count = c_int64(len(conditions))
        arguments = count, address(conditions), count, None, None, c_int64()
        return _prepare(
            "predicates_create", self.handle, *arguments, ctypes.byref(made.handle), None
        )

    def create_predicates(self, conditions: Buffer) -> Predicates:
        made = Predicates()
        self.prepare_predicates(made, conditions)()
        return made

    def prepare_select(
        self,
        matrix: Buffer,
        positions: Buffer,
        values: Buffer,
        timings: Timings | None = None,
        **options: int,
    ) -> Call:
        """A selection from float32 `matrix` into `positions` (int64) and `values`, rows x k."""
        return _prepare(
            "select",
            self.handle,
            address(matrix),
            *map(c_int64, (*matrix.shape, positions.shape[1])),
            ctypes.byref(_SelectOptions(**options)),
            address(positions),
            address(values),
            _call_options(timings),
        )
