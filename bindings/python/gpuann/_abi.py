"""gpuann.h for ctypes. tests/python/test_python_header.py holds this to the header."""

import ctypes
import operator
import os
import threading
from collections.abc import Callable
from ctypes import c_char, c_double, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from ._errors import BY_STATUS, Error, InvalidArgumentError

ON, OFF = 1, -1
IN_CALLBACK = "a progress callback may not call gpuann"
CANCELLED, BUFFER_TOO_SMALL = 3, 8


def _find_library() -> Path:
    """The wheel's own; or in a checkout, that of GPUANN_LIBRARY or of the build folder."""
    package = Path(__file__).resolve().parent
    if (package / "lib").is_dir():
        return package / "lib" / "libgpuann.so.1"
    built = package.parent.parent.parent / "build/lib/libgpuann.so"
    return Path(os.environ.get("GPUANN_LIBRARY", built)).resolve()


LIBRARY_PATH = _find_library()
try:
    library = ctypes.CDLL(str(LIBRARY_PATH))
    interrupts = ctypes.PyDLL(str(LIBRARY_PATH.with_name("gpuann_python.so")))
except OSError as cause:
    raise ImportError(f"{cause}; in a checkout, run `make python` first") from None

# The arguments before the call options, if any, and the error. p is a pointer, i an int32_t,
# q an int64_t, Q a uint64_t, I a uint32_t, f a float and d a double.
WITH_CALL_OPTIONS = {
    "index_copy": "pppp",
    "index_train": "ppiq",
    "index_retrain": "pp",
    "index_add": "ppiqp",
    "index_upsert": "ppiqpp",
    "index_remove": "ppqp",
    "index_read": "ppqpp",
    "index_encode": "ppiqppp",
    "index_add_with_attributes": "ppiqpppip",
    "index_add_encoded_checked": "pQpppqpppip",
    "index_set_attributes": "ppqppIp",
    "index_read_attributes": "ppqppp",
    "predicates_create": "pqpqppqp",
    "filter_create": "pipqp",
    "index_search": "ppiqqpppp",
    "index_search_range": "ppiqfpqppp",
    "index_search_candidates": "ppiqqppppp",
    "cursor_create": "ppipp",
    "cursor_next": "pqppp",
    "index_tune": "ppiqpqdpp",
    "index_set_search_defaults": "pp",
    "index_save_file": "pip",
    "index_save_memory": "pipQp",
    "index_load_file": "pppp",
    "index_load_memory": "ppQpp",
    "knn": "pipiqpiqqpppp",
    "knn_graph": "pipiqqppp",
    "kmeans": "pipiqqpppp",
    "select": "ppqqqppp",
    "merge": "pippqqqppp",
}
WITHOUT_CALL_OPTIONS = {
    "get_limits": "p",
    "get_gpu_info": "ip",
    "context_create": "ppp",
    "context_get_info": "pp",
    "index_create": "pipp",
    "index_get_info": "ppp",
    "estimate_memory": "pipqp",
    "is_training_due": "ipiqp",
}
_LETTERS: dict[str, Any] = {
    "p": c_void_p,
    "i": c_int32,
    "I": c_uint32,
    "q": c_int64,
    "Q": c_uint64,
    "f": ctypes.c_float,
    "d": c_double,
}


def _declare(name: str, letters: str) -> Callable[..., int]:
    function = library[f"gpuann_{name}"]
    function.argtypes = [_LETTERS[letter] for letter in letters]
    return function


FUNCTIONS = {name: _declare(name, letters + "pp") for name, letters in WITH_CALL_OPTIONS.items()}
FUNCTIONS |= {name: _declare(name, letters + "p") for name, letters in WITHOUT_CALL_OPTIONS.items()}

Message = c_char * 512
ProgressFunction = ctypes.CFUNCTYPE(c_int32, c_void_p, ctypes.c_char_p, c_int64, c_int64)


def version() -> str:
    library.gpuann_version.restype = ctypes.c_char_p
    return str(library.gpuann_version().decode())


def error_for(status: int, message: Any) -> Error:
    words = message.value.decode(errors="replace")
    return BY_STATUS.get(status, Error)(
        "the index is closed" if words.startswith("index is NULL") else words
    )


def check(name: str, *arguments: Any) -> None:
    """Calls a function that takes no call options."""
    if callbacks.put_off is not None:
        raise RuntimeError(IN_CALLBACK)
    if status := FUNCTIONS[name](*arguments, message := Message()):
        raise error_for(status, message)


def integer(name: str, value: Any, least: int, most: int) -> int:
    """ctypes would let a number that is too large wrap around."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, and is {value!r}") from None
    if not least <= number <= most:
        raise InvalidArgumentError(f"{name} is {number}, but must be from {least} to {most}")
    return number


class _Callbacks(threading.local):
    """A callback may not call the library, but the collector may free a handle during one."""

    put_off: list[Callable[[], object]] | None = None


callbacks = _Callbacks()


class Handle:
    """Destroyed with its last reference. A call holds one, so closing cannot pull it away."""

    def __init__(self, kind: str) -> None:
        self._as_parameter_ = c_void_p()
        self._destroy = getattr(library, f"gpuann_{kind}_destroy")
        self._callbacks = callbacks  # the module may be gone at exit

    @property
    def out(self) -> Any:
        return ctypes.byref(self._as_parameter_)

    @property
    def address(self) -> int | None:
        return self._as_parameter_.value

    def __del__(self) -> None:
        destroy, pointer = self._destroy, self._as_parameter_
        if self._callbacks.put_off is None:
            destroy(pointer)
        else:
            self._callbacks.put_off.append(lambda: destroy(pointer))


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Sized(ctypes.Structure):
    _fields_ = _fields((c_uint32, "struct_size"))

    def __init__(self, **values: Any) -> None:
        super().__init__(ctypes.sizeof(self), **values)


class Limits(Sized):
    _fields_ = _fields(
        (c_int32, "max_dimension max_lists max_devices"), (c_int64, "max_k max_rows")
    )


class GpuInfo(Sized):
    _fields_ = _fields(
        (c_int32, "gpu_count compute_capability multiprocessors"),
        (c_uint64, "memory_bytes memory_bytes_per_second"),
        (c_char * 256, "name"),
    )


class Timings(Sized):
    _fields_ = _fields(
        (c_uint32, "reserved"), (c_double, "wall_seconds"), (c_double * 16, "gpu_seconds")
    )


class SearchReport(Sized):
    _fields_ = _fields(
        (c_uint32, "reserved"), (c_int64, "probes rows_scanned rows_reranked exact_scans")
    )


class CallOptions(Sized):
    _fields_ = _fields(
        (c_uint32, "reserved"), (c_void_p, "stream progress progress_user timings cancel report")
    )


class ContextOptions(Sized):
    _fields_ = _fields(
        (c_int32, "threads"), (c_uint64, "scratch_bytes gpu_budget_bytes host_budget_bytes")
    )


class ContextInfo(Sized):
    _fields_ = _fields(
        (c_int32, "device_count gpu_count threads"),
        (c_char * 256, "devices"),
        (c_char * 512, "fallback_reason"),
        (c_uint64, "gpu_bytes gpu_scratch_bytes gpu_peak_bytes host_bytes host_peak_bytes"),
    )


class IndexOptions(Sized):
    _fields_ = _fields(
        (c_int32, "kind metric lists subquantizers bits refine vector_type probes rerank"),
        (c_int32, "scoring_type precomputed_terms id_storage vector_storage distribution rotation"),
        (c_int64, "expected_rows"),
        (c_uint64, "seed"),
        (c_double, "recall"),
        (c_int32, "components second_list attributes"),
        (c_uint32, "reserved"),
    )


class IndexInfo(Sized):
    _fields_ = _fields(
        (c_int32, "dimension code_bytes vector_bytes"),
        (c_int64, "rows longest_list"),
        (c_int32, "trained rotated training_due"),
        (c_uint32, "reserved"),
        (c_int64, "min_training_rows"),
        (c_uint64, "gpu_model_bytes gpu_row_bytes gpu_vector_bytes host_bytes id_map_bytes"),
        (c_int64, "merged_searches"),
        (c_uint64, "model_fingerprint"),
        (c_double, "drift"),
    )


class MemoryEstimate(Sized):
    _fields_ = _fields(
        (c_uint32, "reserved"), (c_uint64, "gpu_bytes host_bytes training_bytes scratch_bytes")
    )


class SearchOptions(Sized):
    _fields_ = _fields(
        (c_int32, "probes rerank scan"),
        (c_void_p, "filter"),
        (c_double, "recall"),
        (c_void_p, "predicates"),
    )


class TuningOptions(Sized):
    _fields_ = _fields((c_int32, "batch"), (c_void_p, "filter"))


class Tuning(Sized):
    _fields_ = _fields(
        (c_int32, "reached probes rerank"), (c_double, "recall recall_bound queries_per_second")
    )


class KnnOptions(Sized):
    _fields_ = _fields((c_int32, "metric"))


class KnnGraphOptions(Sized):
    _fields_ = _fields((c_int32, "metric"), (c_double, "recall"), (c_uint64, "seed"))


class KmeansOptions(Sized):
    _fields_ = _fields(
        (c_int32, "metric iterations"),
        (c_uint32, "reserved"),
        (c_int64, "sample_rows"),
        (c_uint64, "seed"),
    )


class SelectOptions(Sized):
    _fields_ = _fields((c_int32, "direction method"), (c_uint32, "reserved"))
