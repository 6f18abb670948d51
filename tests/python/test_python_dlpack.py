"""Capsules that are put together by hand, with what dlpack.h allows and NumPy never exports."""

import ctypes
import struct
from typing import Any

import gpuann
import numpy as np
import pytest
from python_support import SMALL, nearest

READ_ONLY, IS_COPIED = 1, 2
_Destructor = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, _Destructor)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Producer:
    """SMALL as float32, 24 bytes into its memory, which is wiped when the capsule is freed."""

    def __init__(self, **fields: Any) -> None:
        usual = {"version": (1, 0), "flags": 0, "device": 1, "type": (2, 32, 1), "strides": (6, 1)}
        self.fields = usual | fields
        self.held = 0
        self._destructor = _Destructor(self._free)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.fields["device"], 0

    def __dlpack__(self, *, stream: None = None, max_version: Any = None) -> object:
        version, flags, device, element, strides = self.fields.values()
        self.held += 1
        self._rows = np.r_[np.full((1, 6), np.nan), SMALL].astype(np.float32)
        self._axes = np.array([SMALL.shape, strides or (0, 0)], np.int64)
        axes = self._axes.ctypes.data
        where = self._rows.ctypes.data, device, 0
        tensor = struct.pack(
            "PiiiBBHPPQ", *where, 2, *element, axes, axes + 16 if strides else 0, 24
        )
        if version is None:
            name, managed = b"dltensor", tensor + bytes(16)
        else:
            name, managed = (
                b"dltensor_versioned",
                struct.pack("IIPPQ", *version, 0, 0, flags) + tensor,
            )
        self._managed = ctypes.create_string_buffer(managed)
        return _new_capsule(self._managed, name, self._destructor)

    def _free(self, _: int) -> None:
        self.held -= 1
        self._rows.fill(np.nan)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"version": None},
        {"version": (1, 9)},
        {"strides": None},
        {"flags": READ_ONLY},
        {"flags": IS_COPIED},
        {"device": 3},
    ],
    ids=str,
)
def test_what_the_protocol_allows_is_read_and_given_back(fields: dict[str, Any]) -> None:
    producer = Producer(**fields)
    found = gpuann.knn(producer, SMALL, 4, device="cpu").ids
    assert np.array_equal(found, nearest(SMALL, SMALL, 4))
    assert producer.held == 0


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"version": (2, 0)}, BufferError, "DLPack 2"),
        ({"type": (2, 32, 2)}, TypeError, "real numbers"),
        ({"type": (3, 32, 1)}, TypeError, "real numbers"),
        ({"device": 10}, ValueError, "device type 10"),
        ({"device": 13}, ValueError, "the work is on cpu"),
    ],
    ids=str,
)
def test_the_rest_is_refused_and_given_back(fields: Any, error: Any, words: str) -> None:
    producer = Producer(**fields)
    with pytest.raises(error, match=words):
        gpuann.knn(producer, SMALL, 4, device="cpu")
    assert producer.held == 0
