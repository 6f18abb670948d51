"""The part of Index that adds, changes and reads rows."""

import ctypes
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _abi, _host
from ._call import Call, CallOptions, pointer_to
from ._context import Context
from ._errors import InvalidArgumentError
from ._options import to_record
from ._results import Array, Encoded, IndexInfo


class Changeable:
    _context: Context
    _dimension: int
    _handle: _abi.Handle
    _attribute_count: int
    _training: Any  # a lock, by which encode() keeps the model that sized its results

    def info(self) -> IndexInfo:
        _abi.check("index_get_info", self._handle, ctypes.byref(info := _abi.IndexInfo()), None)
        return to_record(IndexInfo, info)

    def _attributes(self, given: Any, rows: int, which: Sequence[int] | None = None) -> list[Any]:
        """The pointers to the values and the nulls. `given` has the attributes `which`, or all."""
        values, nulls = _host.as_attributes(given, rows)
        numbers = list(range(self._attribute_count) if which is None else which)
        if rows > 0 and values.shape[1] != len(numbers):
            raise InvalidArgumentError(
                f"attributes has {values.shape[1]} for each row, but must have {len(numbers)}"
            )
        all_values = np.zeros((rows, self._attribute_count), np.int64)
        bits = np.zeros(rows, np.uint8)
        for column, number in enumerate(numbers if rows > 0 else ()):
            all_values[:, number] = values[:, column]
            bits |= nulls[:, column].view(np.uint8) << number
        return [pointer_to(all_values), pointer_to(bits)]

    def _write(
        self, vectors: Array, ids: Array, attributes: Array, replace: int, options: Any
    ) -> int:
        call = Call.alone(self._context, options)
        rows = call.rows("vectors", vectors, self._dimension)[:3]
        given = None if ids is None else call.ids(ids, rows[2])[0]
        to_replaced = ctypes.byref(replaced := ctypes.c_int64())
        if attributes is not None:
            rest = *self._attributes(attributes, rows[2]), replace, to_replaced
            call.run("index_add_with_attributes", self._handle, *rows, given, *rest)
        elif replace == _abi.ON:
            call.run("index_upsert", self._handle, *rows, given, to_replaced)
        else:
            call.run("index_add", self._handle, *rows, given)
        return replaced.value

    def add(
        self,
        vectors: Array,
        ids: Array = None,
        *,
        attributes: Array = None,
        **options: Unpack[CallOptions],
    ) -> None:
        """Adds all the rows, or none. With no ids they are numbered on from the largest so far.

        `attributes` is rows x the index's attributes; None, or a masked element, is a null.
        """
        self._write(vectors, ids, attributes, _abi.OFF, options)

    def upsert(
        self,
        vectors: Array,
        ids: Array,
        *,
        attributes: Array = None,
        **options: Unpack[CallOptions],
    ) -> int:
        """As add(), but a row replaces any that has its id. Gives how many did."""
        return self._write(vectors, ids, attributes, _abi.ON, options)

    def remove(self, ids: Array, **options: Unpack[CallOptions]) -> int:
        """Gives how many rows went. An id that is absent is no error."""
        call = Call.alone(self._context, options)
        removed = ctypes.c_int64()
        call.run("index_remove", self._handle, *call.ids(ids), ctypes.byref(removed))
        return removed.value

    def read(self, ids: Array, **options: Unpack[CallOptions]) -> Array:
        """The stored vectors, or else the decoded ones. Under cosine they were normalised."""
        call = Call.alone(self._context, options)
        given, count = call.ids(ids)
        vectors, to_vectors = call.empty((count, self._dimension), "float32")
        call.run("index_read", self._handle, given, count, to_vectors, None)
        return call.finished(vectors)[0]

    def contains(self, ids: Array, **options: Unpack[CallOptions]) -> NDArray[np.bool_]:
        """Whether each id is in the index."""
        call = Call.alone(self._context, options)
        wanted = _host.as_integers("ids", ids)
        found = np.empty(wanted.size, bool)
        step = max(1, (1 << 22) // self._dimension)
        unused = pointer_to(np.empty((min(step, wanted.size), self._dimension), np.float32))
        for start in range(0, wanted.size, step):
            some = call.ids(wanted.ravel()[start : start + step])
            call.run("index_read", self._handle, *some, unused, pointer_to(found[start:]))
        return found.reshape(wanted.shape)

    def __contains__(self, id: int) -> bool:
        return bool(self.contains(id))

    def __len__(self) -> int:
        return self.info().rows

    def set_attributes(
        self,
        ids: Array,
        attributes: Array,
        *,
        which: int | Sequence[int] | None = None,
        **options: Unpack[CallOptions],
    ) -> None:
        """Changes the attributes of these rows: all, or only those numbered `which`."""
        call = Call.alone(self._context, options)
        _host.refuse_unordered(ids)
        given, count = call.ids(ids)
        numbers = None
        if which is not None:
            most = self._attribute_count - 1
            numbers = [_abi.integer("which", each, 0, most) for each in np.atleast_1d(which)]
            if not numbers or len(set(numbers)) != len(numbers):
                raise InvalidArgumentError(f"which is {which}, but must name attributes once each")
        bits = sum(1 << number for number in numbers or range(self._attribute_count))
        values = self._attributes(attributes, count, numbers)
        call.run("index_set_attributes", self._handle, given, count, *values, bits, None)

    def read_attributes(self, ids: Array, **options: Unpack[CallOptions]) -> np.ma.MaskedArray:
        """ids x the index's attributes, with the nulls masked."""
        call = Call.alone(self._context, options)
        given, count = call.ids(ids)
        values, bits = np.empty((count, self._attribute_count), np.int64), np.empty(count, np.uint8)
        room = pointer_to(values), pointer_to(bits), None
        call.run("index_read_attributes", self._handle, given, count, *room)
        nulls = np.unpackbits(bits[:, None], axis=1, count=values.shape[1], bitorder="little")
        return np.ma.MaskedArray(values, nulls.astype(bool))

    def encode(self, vectors: Array, **options: Unpack[CallOptions]) -> Encoded:
        """The rows as adding would encode them, for a host with a log of its own."""
        call = Call.alone(self._context, options)
        rows, element, count, _ = call.rows("vectors", vectors, self._dimension)
        with self._training:
            info = self.info()
            lists = np.zeros(count, np.uint32)
            codes = np.zeros((count, info.code_bytes if info.trained else 0), np.uint8)
            stored = np.zeros((count, info.vector_bytes), np.uint8)
            room = map(pointer_to, (lists, codes, stored))
            call.run("index_encode", self._handle, rows, element, count, *room)
        return Encoded(lists, codes, stored, info.model_fingerprint)

    def add_encoded(
        self,
        encoded: Encoded,
        ids: Array = None,
        *,
        attributes: Array = None,
        replace: bool = False,
        **options: Unpack[CallOptions],
    ) -> int:
        """Adds what encode() gave, as add() does, or with `replace` as upsert() does."""
        call = Call.alone(self._context, options)
        count = len(encoded.lists)
        arrays = [
            np.require(array, dtype, ("C", "A"))
            for array, dtype in zip(encoded[:3], ("u4", "u1", "u1"), strict=True)
        ]
        given = None if ids is None else call.ids(ids, count)[0]
        values = [None, None] if attributes is None else self._attributes(attributes, count)
        model = _abi.integer("model_fingerprint", encoded.model_fingerprint, 1, 2**64 - 1)
        info = self.info()
        code_bytes = info.code_bytes if info.trained else 0
        shapes = [(count,), (count, code_bytes), (count, info.vector_bytes)]
        if [array.shape for array in arrays] != shapes:
            raise InvalidArgumentError(
                f"the encoded rows must have the shapes {shapes}; they may be of another model"
            )
        # If training changes those shapes now, the library reads no row.
        rows = *map(pointer_to, arrays), count, given, *values
        how = _abi.ON if replace else _abi.OFF, ctypes.byref(replaced := ctypes.c_int64())
        call.run("index_add_encoded_checked", self._handle, model, *rows, *how)
        return replaced.value
