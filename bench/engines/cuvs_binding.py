"""The part of cuVS's C API that the benchmark calls, as of release 26.10."""

import ctypes
import functools
import importlib
from collections.abc import Callable
from ctypes import c_bool, c_double, c_float, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

import torch
from torch import Tensor

L2, INNER_PRODUCT = 0, 6
KMEANS_PLUS_PLUS, KMEANS_RANDOM = 0, 1
CAGRA_AUTO = 100  # of `algo` and `hashmap_mode`, whose defaults in C are not that
DATA_TYPES = {"fp32": 0, "fp16": 2, "fp8": 8}  # cudaDataType_t; its tables take CUDA_R_8U for fp8

_SUCCESS = 1
_BITSET = 1  # a kind of filter
_POOL_PERCENTS = 10, 80  # of the free memory: at first, and at most
_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_DLPACK_KINDS = {
    torch.int32: 0,
    torch.int64: 0,
    torch.uint8: 1,
    torch.uint32: 1,
    torch.float16: 2,
    torch.float32: 2,
}


# cuVS allocates these, so each lists its fields only as far as the last that is set.
class _IvfPqIndexParams(ctypes.Structure):
    _fields_ = (
        ("metric", c_int32),
        ("metric_arg", c_float),
        ("add_data_on_build", c_bool),
        ("n_lists", c_uint32),
        ("kmeans_n_iters", c_uint32),
        ("kmeans_trainset_fraction", c_double),
        ("pq_bits", c_uint32),
        ("pq_dim", c_uint32),
    )


class _IvfPqSearchParams(ctypes.Structure):
    _fields_ = (
        ("n_probes", c_uint32),
        ("lut_dtype", c_int32),
        ("internal_distance_dtype", c_int32),
        ("coarse_search_dtype", c_int32),
        ("max_internal_batch_size", c_uint32),
    )


class _CagraIndexParams(ctypes.Structure):
    _fields_ = (
        ("metric", c_int32),
        ("intermediate_graph_degree", c_size_t),
        ("graph_degree", c_size_t),
    )


class _CagraSearchParams(ctypes.Structure):
    _fields_ = (
        ("max_queries", c_size_t),
        ("itopk_size", c_size_t),
        ("max_iterations", c_size_t),
        ("algo", c_int32),
        ("team_size", c_size_t),
        ("search_width", c_size_t),
        ("min_iterations", c_size_t),
        ("thread_block_size", c_size_t),
        ("hashmap_mode", c_int32),
    )


class _KMeansParams(ctypes.Structure):
    _fields_ = (
        ("metric", c_int32),
        ("n_clusters", c_int32),
        ("init", c_int32),
        ("max_iter", c_int32),
        ("tol", c_double),
        ("n_init", c_int32),
        ("oversampling_factor", c_double),
        ("batch_samples", c_int32),
        ("batch_centroids", c_int32),
        ("hierarchical", c_bool),
        ("hierarchical_n_iters", c_int32),
    )


_PARAMS: dict[str, type[ctypes.Structure]] = {
    "IvfPqIndexParams": _IvfPqIndexParams,
    "IvfPqSearchParams": _IvfPqSearchParams,
    "CagraIndexParams": _CagraIndexParams,
    "CagraSearchParams": _CagraSearchParams,
    "KMeansParams": _KMeansParams,
}


class Filter(ctypes.Structure):
    """As it starts, it allows every row."""

    _fields_ = (("addr", c_void_p), ("type", c_int32))


class _ManagedTensor(ctypes.Structure):
    """DLPack's."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", c_void_p),
        ("byte_offset", ctypes.c_uint64),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
    )


def _managed(value: Tensor) -> _ManagedTensor:
    managed = _ManagedTensor(
        data=value.data_ptr(),
        device_type=_DLPACK_CUDA if value.is_cuda else _DLPACK_CPU,
        ndim=value.dim(),
        code=_DLPACK_KINDS[value.dtype],
        bits=8 * value.element_size(),
        lanes=1,
        shape=(c_int64 * value.dim())(*value.shape),
    )
    managed.__dict__["owner"] = value
    return managed


def _argument(value: object) -> object:
    """A contiguous tensor is passed by DLPack."""
    return ctypes.byref(_managed(value)) if isinstance(value, Tensor) else value


def bitset(allowed: Tensor) -> Filter:
    """From a boolean for each row."""
    bits = torch.nn.functional.pad(allowed.long(), (0, -len(allowed) % 32)).view(-1, 32)
    words = (bits << torch.arange(32, device=bits.device)).sum(1).int().view(torch.uint32)
    managed = _managed(words)
    made = Filter(ctypes.addressof(managed), _BITSET)
    made.__dict__["owner"] = managed
    return made


@functools.cache
def _library() -> ctypes.CDLL:
    package = importlib.import_module("libcuvs")
    package.load_library()  # with what it needs; but this keeps a failure to itself
    library = ctypes.CDLL(f"{package.__path__[0]}/lib64/libcuvs_c.so")
    library.cuvsGetLastErrorText.restype = ctypes.c_char_p
    return library


def version() -> str:
    return str(importlib.import_module("libcuvs").__version__)


def prepare(name: str, *arguments: object) -> Callable[[], None]:
    """Binds all of a function's arguments, so that a timed call pays for none of them."""
    bound = functools.partial(getattr(_library(), f"cuvs{name}"), *map(_argument, arguments))

    def call() -> None:
        if bound() != _SUCCESS:
            raise RuntimeError(f"cuvs{name}: {_library().cuvsGetLastErrorText()}")

    return call


class Handle(c_void_p):
    """One of cuVS's objects, which is destroyed on collection. It keeps `needs` alive."""

    def __init__(self, kind: str, *needs: object) -> None:
        super().__init__()
        self._kind, self._needs = kind, needs

    def __del__(self) -> None:
        if self.value:
            getattr(_library(), f"cuvs{self._kind}Destroy")(self)


def create(kind: str, *needs: object, **fields: Any) -> Handle:
    """`fields` replace the defaults of a kind that holds parameters."""
    handle = Handle(kind, *needs)
    prepare(f"{kind}Create", ctypes.byref(handle))()
    for name, value in fields.items():
        setattr(_PARAMS[kind].from_address(handle.value or 0), name, value)
    return handle


def create_resources() -> Handle:
    """With a memory pool, without which each search allocates; and on PyTorch's stream."""
    prepare("RMMPoolMemoryResourceEnable", *_POOL_PERCENTS, c_bool(False))()
    resources = create("Resources")
    prepare("StreamSet", resources, c_void_p())()
    return resources
