"""Borrowing an array's memory through DLPack: https://dmlc.github.io/dlpack/latest/

The capsule is never marked as used, so it stays the producer's, which frees it when it is dropped.
"""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any, NamedTuple

CUDA_DEVICES = 2, 13  # kDLCUDA and kDLCUDAManaged
HOST_DEVICES = 1, 3  # kDLCPU and kDLCUDAHost
LEGACY_STREAM = 1  # DLPack's number for CUDA's stream 0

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


_tensor_in = ctypes.PYFUNCTYPE(POINTER(_Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Borrowed(NamedTuple):
    capsule: object  # keeps the memory
    address: int
    dtype: str
    shape: tuple[int, ...]
    dense: bool  # row after row, and aligned


def borrow(array: Any, stream: int | None) -> Borrowed:
    """The producer makes `stream` wait for its own work. It is None for host memory."""
    capsule = (
        array.__dlpack__() if stream is None else array.__dlpack__(stream=stream or LEGACY_STREAM)
    )
    tensor = _tensor_in(capsule, b"dltensor").contents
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
