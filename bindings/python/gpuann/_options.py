"""Keyword options, and the structs that they become."""

import ctypes
import functools
import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar

import numpy as np

from . import _abi
from ._errors import InvalidArgumentError

if TYPE_CHECKING:
    from ._filters import Filter, Predicate

Metric = Literal["l2", "ip", "cosine"]
Format = Literal["gpuann", "faiss", "model"]


class CodeOptions(TypedDict, total=False):
    """The fields of gpuann_index_options but `attributes`. None is the default."""

    kind: Literal["auto", "ivf-scalar", "ivf-pq", "flat"] | None
    metric: Metric | None
    lists: int | None
    second_list: bool | None
    components: int | None
    subquantizers: int | None
    bits: int | None
    rotation: bool | None
    refine: bool | None
    vector_type: Literal["float32", "float16", "int8"] | None
    recall: float | None
    probes: int | None
    rerank: int | None
    scoring_type: Literal["float32", "float16"] | None
    precomputed_terms: bool | None
    id_storage: Literal["int64", "uint32", "host"] | None
    vector_storage: Literal["device", "host"] | None
    distribution: Literal["replicas", "shards"] | None
    expected_rows: int | None
    seed: int | None


class IndexOptions(CodeOptions, total=False):
    """The fields of gpuann_index_options. None is the default."""

    attributes: int | None


class Effort(TypedDict, total=False):
    recall: float | None
    probes: int | None
    rerank: int | None


class SearchOptions(Effort, total=False):
    """The fields of gpuann_search_options. A `filter` may be the ids, or a mask, to allow."""

    scan: Literal["list-major", "query-major", "residual-tables"] | None
    filter: "Filter | Any"
    where: "Predicate | Sequence[Predicate | None] | None"


def _numbered(words: str) -> dict[str, int]:
    return {word: number for number, word in enumerate(words.split(), 1)}


TYPES = _numbered("float32 float16 bfloat16 uint8 int8")
DTYPES = {name: np.dtype(name) for name in ("int64", "float32")}  # of results
WORDS = {
    "kind": _numbered("ivf-pq flat ivf-scalar auto"),
    "metric": _numbered("l2 ip cosine"),
    "vector_type": {word: TYPES[word] for word in ("float32", "float16", "int8")},
    "scoring_type": {word: TYPES[word] for word in ("float32", "float16")},
    "id_storage": _numbered("int64 uint32 host"),
    "vector_storage": _numbered("device host"),
    "distribution": _numbered("replicas shards"),
    "scan": _numbered("list-major query-major residual-tables"),
    "format": _numbered("gpuann faiss model"),
    "direction": _numbered("smallest largest"),
    "method": _numbered("warp block grid"),
}
_SWITCHES = {"refine", "rotation", "second_list", "precomputed_terms"}
_MOST = {ctypes.c_int32: 2**31 - 1, ctypes.c_int64: 2**63 - 1, ctypes.c_uint64: 2**64 - 1}

_Struct = TypeVar("_Struct", bound=_abi.Sized)
_Record = TypeVar("_Record")


def number_for(name: str, word: Any) -> int:
    if isinstance(word, str) and word in WORDS[name]:
        return WORDS[name][word]
    words = ", ".join(map(repr, WORDS[name]))
    raise InvalidArgumentError(f"{name} is {word!r}, but must be one of {words}")


def checked_recall(recall: Any) -> float:
    if not isinstance(recall, numbers.Real) or not 0 < float(recall) <= 1:
        raise InvalidArgumentError(f"recall is {recall!r}, but must be above 0 and at most 1")
    return float(recall)


@functools.cache
def _settable(struct: Any) -> dict[str, Any]:
    fields = struct._fields_
    return {name: kind for name, kind in fields if name != "reserved" and kind != ctypes.c_void_p}


def _encode(name: str, value: Any, kind: Any) -> float:
    if name in WORDS:
        return number_for(name, value)
    if name in _SWITCHES:
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"{name} must be True, False or None, and is {value!r}")
        return _abi.ON if value else _abi.OFF
    if name == "recall":
        return checked_recall(value)
    # In the struct 0 is the default, which must not stand in for a 0 that was meant.
    least = 0 if name in ("seed", "attributes", "rerank") else 1
    number = _abi.integer(name, value, least, _MOST[kind])
    return _abi.OFF if name == "rerank" and number == 0 else number


def to_struct(struct: type[_Struct], options: Mapping[str, Any]) -> _Struct:
    fields = _settable(struct)  # type: ignore[arg-type]
    made = struct()
    for name, value in options.items():
        if name not in fields:
            raise TypeError(f"there is no option {name!r} here; there are {', '.join(fields)}")
        if value is not None:
            setattr(made, name, _encode(name, value, fields[name]))
    return made


@functools.lru_cache(maxsize=256, typed=True)
def _kept_struct(struct: Any, **options: Any) -> Any:
    return to_struct(struct, options)


def shared_struct(struct: Any, options: Any) -> Any:
    """As to_struct(), but the same one for the same options, so it must not be changed."""
    try:
        return _kept_struct(struct, **options)
    except TypeError:  # an option may have no hash
        pass
    return to_struct(struct, options)


def _decode(name: str, value: Any) -> Any:
    if name in WORDS:
        return next((word for word, number in WORDS[name].items() if number == value), None)
    if name in _SWITCHES:
        return value == _abi.ON if value else None
    if name in ("seed", "attributes"):
        return value
    return max(value, 0) if value else None


def from_struct(struct: _abi.Sized) -> Any:
    return {name: _decode(name, getattr(struct, name)) for name in _settable(type(struct))}  # type: ignore[arg-type]


def to_record(record: type[_Record], struct: _abi.Sized) -> _Record:
    """The dataclass with the struct's fields of the same names."""
    values = {}
    for name, kind in record.__annotations__.items():
        value = getattr(struct, name)
        values[name] = value.decode(errors="replace") if kind is str else kind(value)
    return record(**values)
