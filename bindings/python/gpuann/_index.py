"""Indexes: making, training, copying, saving and loading them."""

import ctypes
import io
import os
import threading
from typing import Any, BinaryIO, Self, Unpack

import numpy as np

from . import _abi, _host
from ._call import Call, CallOptions, pointer_to
from ._context import Context, Device, context_for
from ._errors import FileError, InvalidArgumentError
from ._foreign import framework_of
from ._options import (
    CodeOptions,
    Format,
    IndexOptions,
    from_struct,
    number_for,
    to_record,
    to_struct,
)
from ._results import Array, MemoryEstimate
from ._rows import Changeable
from ._searching import Searchable

# With fewer rows, an index of the automatic kind is left exact.
_FEWEST_ROWS_TO_TRAIN = 256


_CLOSED = _abi.Handle("index")  # NULL, which the library refuses


class _Overrides(CodeOptions, CallOptions, total=False):
    pass


def _overrides(options: Any) -> Any:
    if options.get("probes") is not None and options.get("recall") is not None:
        raise InvalidArgumentError("probes is given, but an index that has a recall finds its own")
    return ctypes.byref(to_struct(_abi.IndexOptions, options))


def _new_options(options: Any) -> Any:
    """Unlike the C API's, these default to the automatic kind, and to storing the vectors."""
    given = {name: value for name, value in options.items() if value is not None}
    of_pq = "subquantizers" in given or "rotation" in given
    return _overrides({"kind": "ivf-pq" if of_pq else "auto", "refine": True} | given)


def _dimension(dimension: int) -> int:
    return _abi.integer("dimension", dimension, 1, 2**31 - 1)


def _c_path(path: Any) -> bytes:
    if b"\0" in (encoded := os.fsencode(path)):
        raise InvalidArgumentError("the path holds a NUL")
    return encoded


class Index(Searchable, Changeable):
    """An empty index; build() and load() make full ones. Any number of threads may use it.

    It takes rows at once, and is exact until retrain() is called.
    """

    def __init__(
        self, dimension: int, *, device: Device = None, **options: Unpack[IndexOptions]
    ) -> None:
        context, made = context_for(device), _abi.Handle("index")
        shape = _dimension(dimension), _new_options(options)
        _abi.check("index_create", context._handle, *shape, made.out)
        self._adopt(context, made)

    def _adopt(self, context: Context, handle: _abi.Handle) -> Self:
        self._context, self._handle = context, handle
        self._dimension = self.info().dimension
        self._attribute_count = self.options["attributes"] or 0
        self._training = threading.RLock()
        return self

    @property
    def context(self) -> Context:
        return self._context

    @property
    def dimension(self) -> int:
        return self._dimension

    @property
    def options(self) -> IndexOptions:
        """With their defaults resolved. Those that training chooses are None until then."""
        found = _abi.IndexOptions()
        _abi.check("index_get_info", self._handle, None, ctypes.byref(found))
        options: IndexOptions = from_struct(found)
        if options["recall"]:  # the probes that the library shows are only for Faiss's files
            options["probes"] = None
        return options

    def train(self, vectors: Array, **options: Unpack[CallOptions]) -> None:
        """Learns the lists and the code of an empty index from a sample of these, and adds none."""
        call = Call.alone(self._context, options)
        rows = call.rows("vectors", vectors, self._dimension)[:3]
        with self._training:
            call.run("index_train", self._handle, *rows)

    def retrain(self, **options: Unpack[_Overrides]) -> None:
        """Trains it from its own rows, while searches go on. info().training_due says when to."""
        call = Call(self._context, options)
        with self._training:
            call.run("index_retrain", self._handle, _overrides(options))

    def copy(self, device: Device = None, **options: Unpack[_Overrides]) -> "Index":
        """An independent copy, on another device or the same."""
        context = self._context if device is None else context_for(device)
        call, made = Call(context, options), _abi.Handle("index")
        call.run("index_copy", self._handle, context._handle, _overrides(options), made.out)
        return Index.__new__(Index)._adopt(context, made)

    def save(
        self,
        file: str | os.PathLike[str] | BinaryIO,
        format: Format = "gpuann",
        **options: Unpack[CallOptions],
    ) -> None:
        """Writes to a binary file, or replaces the one at a path atomically."""
        if hasattr(file, "write"):
            unwritten = self._serialized(format, options).data
            while unwritten:  # a raw file may take only a part
                written = file.write(unwritten)
                if written is None and isinstance(file, io.RawIOBase):  # it took nothing
                    raise FileError("the file does not block, and is full")
                unwritten = unwritten[len(unwritten) if written is None else written :]
        else:
            call = Call.alone(self._context, options)
            call.run("index_save_file", self._handle, number_for("format", format), _c_path(file))

    def to_bytes(self, format: Format = "gpuann", **options: Unpack[CallOptions]) -> bytes:
        return self._serialized(format, options).tobytes()

    def _serialized(self, format: Format, options: Any) -> Any:
        call, size = Call.alone(self._context, options), ctypes.c_uint64()
        what = self._handle, number_for("format", format)
        call.run("index_save_memory", *what, None, 0, ctypes.byref(size))
        while True:  # the index may grow meanwhile
            data = np.empty(size.value, np.uint8)
            room = pointer_to(data), len(data), ctypes.byref(size)
            if not call.run("index_save_memory", *what, *room, allow=_abi.BUFFER_TOO_SMALL):
                return data[: size.value]

    def close(self) -> None:
        """Frees it now, or when the calls that are using it end."""
        self._handle = _CLOSED

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[bytes, Context]:
        return self.to_bytes(), self._context

    def __setstate__(self, state: tuple[bytes, Context]) -> None:
        data, context = state
        self._adopt(context, load(data, device=context)._handle)

    def __deepcopy__(self, _: object = None) -> "Index":
        return self.copy()

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        if self._handle is _CLOSED:
            return "<gpuann.Index, closed>"
        options = self.options
        shape = f"{len(self)} x {self._dimension}, {options['metric']}, {options['kind']}"
        return f"<gpuann.Index of {shape}, on {self._context.devices}>"


def build(
    vectors: Array,
    *,
    ids: Array = None,
    attributes: Array = None,
    device: Device = None,
    **options: Unpack[_Overrides],
) -> Index:
    """An index that is trained on the vectors, and holds them. `metric` is "l2" unless given.

    With no ids, rows are numbered from 0. With no device, it is on the GPU that holds the vectors,
    or else on the first GPU, or else on the CPU. `attributes` is as for Index.add(); or their
    number, to leave them null.
    """
    context = context_for(device, vectors)
    given: dict[str, Any] = dict(options)
    each: Any = {name: given.pop(name) for name in CallOptions.__annotations__ if name in given}
    # What is converted is converted once, and ids of the wrong shape are refused before training.
    if framework_of(type(vectors)) is None:  # type: ignore[arg-type]
        vectors = _host.as_floats("vectors", vectors)
    probe = Call(context, dict(each))
    _, _, count, dimension = probe.rows("vectors", vectors, None)
    if ids is not None:
        _host.refuse_unordered(ids)
        if framework_of(type(ids)) is None:  # type: ignore[arg-type]
            ids = _host.as_integers("ids", ids)
        probe.ids(ids, count)
    del probe
    if type(attributes) is int:  # a count, as in Index.options
        given["attributes"], attributes = attributes, None
    elif attributes is not None:
        attributes = np.ma.MaskedArray(*_host.as_attributes(attributes, count))
        given["attributes"] = attributes.shape[1]

    index = Index(dimension, device=context, **given)
    chosen = index.options
    fewest = _FEWEST_ROWS_TO_TRAIN if chosen["kind"] == "auto" else 0
    info = index.info()
    if not info.trained and (count >= max(info.min_training_rows, fewest) or not chosen["refine"]):
        index.train(vectors, **each)
    index.add(vectors, ids, attributes=attributes, **each)
    return index


def load(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO,
    *,
    device: Device = None,
    **options: Unpack[_Overrides],
) -> Index:
    """The index of gpuann's or Faiss's at a path, in bytes, or in the rest of a binary file."""
    context = context_for(device)
    call, made = Call(context, options), _abi.Handle("index")
    rest = _overrides(options), made.out
    if isinstance(source, str | os.PathLike):
        os.stat(source)  # for FileNotFoundError
        call.run("index_load_file", context._handle, _c_path(source), *rest)
    else:
        data = np.frombuffer(source.read() if hasattr(source, "read") else source, np.uint8)
        call.run("index_load_memory", context._handle, pointer_to(data), len(data), *rest)
    return Index.__new__(Index)._adopt(context, made)


def estimate_memory(
    rows: int, dimension: int, *, device: Device = None, **options: Unpack[IndexOptions]
) -> MemoryEstimate:
    """What build() would take for so many vectors, on the high side."""
    shape = _dimension(dimension), _new_options(options), _abi.integer("rows", rows, 0, 2**63 - 1)
    found = _abi.MemoryEstimate()
    _abi.check("estimate_memory", context_for(device)._handle, *shape, ctypes.byref(found))
    return to_record(MemoryEstimate, found)


def is_training_due(rows: int, dimension: int, options: IndexOptions, *, trained: bool) -> bool:
    """For a host that keeps only counts: info().training_due at so many rows, less the drift."""
    rows, due = _abi.integer("rows", rows, 0, 2**63 - 1), ctypes.c_int32()
    state = _dimension(dimension), _overrides(options), int(trained), rows
    _abi.check("is_training_due", *state, ctypes.byref(due))
    return bool(due.value)
