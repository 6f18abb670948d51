"""Borrowing an array's memory through DLPack: https://dmlc.github.io/dlpack/latest/

The capsule is never marked as used, so it stays the producer's, which frees it when it is dropped.
No flag matters: the memory is only read, but for new results of PyTorch's and CuPy's.
"""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

CUDA_DEVICES = 2, 13  # kDLCUDA and kDLCUDAManaged
HOST_DEVICES = 1, 3  # kDLCPU and kDLCUDAHost
LEGACY_STREAM = 1  # DLPack's number for CUDA's stream 0

_VERSION = 1, 0
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}


class _Tensor(ctypes.Structure):
    """DLTensor, with which DLManagedTensor starts."""

    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


class _Versioned(ctypes.Structure):
    """DLManagedTensorVersioned. Only this can carry memory that is read-only."""

    _fields_ = [
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    ]


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _export(array: Any, stream: int | None) -> object:
    asked = {} if stream is None else {"stream": stream or LEGACY_STREAM}
    try:
        return array.__dlpack__(max_version=_VERSION, **asked)
    except TypeError:  # a producer from before DLPack 1.0
        return array.__dlpack__(**asked)


def _tensor_in(capsule: object) -> _Tensor:
    """A producer may give either form, whichever was asked for."""
    if _name_of(capsule) == b"dltensor":
        return _Tensor.from_address(_address_in(capsule, b"dltensor"))
    managed = _Versioned.from_address(_address_in(capsule, b"dltensor_versioned"))
    if managed.major != _VERSION[0]:
        raise BufferError(f"the array is of DLPack {managed.major}, and gpuann takes only 1")
    tensor: _Tensor = managed.tensor
    return tensor


class Borrowed(NamedTuple):
    capsule: object  # keeps the memory
    address: int
    dtype: str
    shape: tuple[int, ...]
    dense: bool  # row after row, and aligned


def borrow(array: Any, stream: int | None) -> Borrowed:
    """The producer makes `stream` wait for its own work. It is None for host memory."""
    tensor = _tensor_in(capsule := _export(array, stream))
    shape = tuple(tensor.shape[: tensor.ndim]) if tensor.ndim else ()
    address = (tensor.data or 0) + tensor.byte_offset
    dense = address % max(tensor.bits // 8, 1) == 0
    if tensor.strides and all(shape):
        step = 1
        for axis in reversed(range(tensor.ndim)):
            dense &= shape[axis] == 1 or tensor.strides[axis] == step
            step *= shape[axis]
    kind = _KINDS.get(tensor.code, "unknown") if tensor.lanes == 1 else "unknown"
    return Borrowed(capsule, address, f"{kind}{tensor.bits}", shape, dense)
