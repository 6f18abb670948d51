"""Turning what people have in host memory into NumPy arrays, with nothing lost in silence."""

import functools
import sys
from collections.abc import Iterator, KeysView, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgumentError
from ._foreign import framework_of
from ._options import DTYPES, TYPES

INT64_MAX = 2**63 - 1

_PLAIN = np.ndarray, list, int
_INT64, _FLOAT32 = DTYPES["int64"], DTYPES["float32"]


def _is_arrow(value: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(value, arrow.Array | arrow.ChunkedArray)


def _refuse_ragged(name: str, lengths: NDArray[Any]) -> None:
    for row in np.flatnonzero(lengths != lengths[:1])[:1]:
        raise InvalidArgumentError(
            f"row {row} of {name} has {lengths[row]} components, but row 0 has {lengths[0]}"
        )


def _from_arrow(name: str, column: Any) -> NDArray[Any]:
    """A column in one chunk is not copied."""
    if hasattr(column, "chunks"):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    column = getattr(column, "storage", column)  # such as a fixed-shape tensor's
    if column.null_count:
        row = column.is_null().index(True).as_py()
        raise InvalidArgumentError(f"row {row} of {name} is null")
    if not hasattr(column.type, "value_field"):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    if len(column) == 0:
        return np.empty(0)
    _refuse_ragged(name, column.value_lengths().to_numpy())
    if (values := column.flatten()).null_count:
        row = values.is_null().index(True).as_py() // (len(values) // len(column))
        raise InvalidArgumentError(f"row {row} of {name} holds a null")
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(len(column), -1)


def _stacked(name: str, rows: Any) -> NDArray[Any]:
    """Such as a pandas column of arrays."""
    for number, row in enumerate(rows):
        if not hasattr(row, "__len__"):
            raise InvalidArgumentError(f"row {number} of {name} is {row!r}, and not a vector")
    _refuse_ragged(name, np.array([len(row) for row in rows]))
    return np.array([to_numpy(name, row) for row in rows])


def to_numpy(name: str, value: Any) -> NDArray[Any]:
    if type(value) not in _PLAIN:
        if framework := framework_of(type(value)):  # type: ignore[arg-type]
            return np.asarray(framework.to_numpy(value))
        if _is_arrow(value):
            return _from_arrow(name, value)
        if hasattr(value, "toarray"):
            raise TypeError(f"{name} is a sparse matrix; call .toarray()")
        if hasattr(value, "__cuda_array_interface__") and not hasattr(value, "__array__"):
            raise TypeError(f"{name} has no __dlpack__; wrap it by cupy.asarray or torch.as_tensor")
        if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
            raise InvalidArgumentError(f"{name} has masked elements; fill them")
        if isinstance(value, Set | KeysView | Iterator):
            value = list(value)
    try:
        array = np.asarray(value)
    except ValueError:
        return _stacked(name, value)
    except (TypeError, RuntimeError):  # a list of tensors that are on a GPU, or have gradients
        if not isinstance(value, list | tuple):
            raise
        return _stacked(name, value)
    if array.dtype.kind == "O" and array.shape[1:] == (1,) and hasattr(value, "columns"):
        array = array[:, 0]  # a table with one column
    if array.dtype.kind == "O" and array.ndim == 1 and any(hasattr(x, "__len__") for x in array):
        return array.astype(str) if isinstance(array[0], str) else _stacked(name, array)
    return array


@functools.cache
def name_of(dtype: Any) -> str:
    """NumPy takes microseconds to spell it."""
    return str(dtype.name)


def is_dense(array: NDArray[Any]) -> bool:
    return (flags := array.flags).c_contiguous and flags.aligned and array.dtype.isnative


def as_floats(name: str, value: Any, types: Any = TYPES) -> NDArray[Any]:
    """Dense, and of one of `types`; any other number becomes a float32."""
    array = to_numpy(name, value)
    if array.dtype.kind == "O":
        array = np.array(array.tolist())
    dtype = array.dtype
    if dtype.kind not in "fiub" and not dtype.name.startswith(("bfloat", "float")):
        hint = "; embed the text first" if dtype.kind in "US" else ""
        raise TypeError(f"{name} must hold real numbers, and its dtype is {dtype}{hint}")
    if name_of(dtype) in types:
        native = dtype if dtype.isnative else dtype.name
        return array if is_dense(array) else array.astype(native, order="C")
    return array.astype(_FLOAT32, order="C")


def as_integers(name: str, value: Any) -> NDArray[np.int64]:
    array = to_numpy(name, value)
    if array.dtype == _INT64 and is_dense(array):
        return array
    # NumPy makes floats of a list that mixes small integers with ones past int64.
    if array.dtype == object or (array.dtype.kind == "f" and isinstance(value, list | tuple)):
        elements = np.array(value, object).ravel()
        if all(isinstance(each, int | np.integer) for each in elements):
            try:
                return np.array([int(x) for x in elements], np.int64).reshape(array.shape)
            except OverflowError:
                raise InvalidArgumentError(f"{name} holds a number that is past int64") from None
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, and its dtype is {array.dtype}")
    if array.size and array.dtype.kind == "u" and int(array.max()) > INT64_MAX:
        raise InvalidArgumentError(f"{name} holds {array.max()}, which is past int64")
    return np.require(array, np.int64, ("C", "A", "E"))


def refuse_unordered(ids: Any) -> None:
    if isinstance(ids, set | frozenset):
        raise TypeError("ids is a set, which has no order to match with the rows; give a list")


def _values_and_nulls(value: Any) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    if _is_arrow(value):
        value = value.to_pylist() if value.null_count else value
    if hasattr(value, "isna") and value.isna().any(axis=None):  # of pandas
        value = value.to_numpy(object, na_value=None)
    if np.ma.isMaskedArray(value):
        return as_integers("attributes", value.filled(0)), np.ma.getmaskarray(value)
    array = to_numpy("attributes", value)
    nulls = np.zeros(array.shape, bool)
    if array.dtype == object:
        nulls = np.vectorize(lambda each: each is None, otypes=[bool])(array)
        array = np.where(nulls, 0, array)
    return as_integers("attributes", array.view("u1") if array.dtype == bool else array), nulls


def as_attributes(value: Any, rows: int | None) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The values, and which are null, as rows x attributes. One attribute may have one axis."""
    values, nulls = _values_and_nulls(value)
    if values.ndim == 1:
        values, nulls = values[:, None], nulls[:, None]
    if values.ndim != 2 or rows not in (None, len(values)):
        raise InvalidArgumentError(
            f"attributes has shape {values.shape}, but must have one row for each vector or id"
        )
    return values, nulls
