"""The rows that a search may find: a Filter of ids, and Predicates on attributes."""

import ctypes
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _abi, _host
from ._call import Call, pointer_to, run_plainly
from ._context import Context
from ._errors import InvalidArgumentError

MAX_ATTRIBUTES = 8
EQUAL, NOT_EQUAL, LESS, LESS_OR_EQUAL, GREATER, GREATER_OR_EQUAL = range(1, 7)
IN, NOT_IN, IS_NULL, IS_NOT_NULL = range(7, 11)
ALLOW_IDS, DENY_IDS, ALLOW_BITS, DENY_BITS = range(1, 5)

_CONDITION = np.dtype([("attribute", "i4"), ("comparison", "i4"), ("value", "i8")])
_PACKED = struct.Struct("iiq")  # the same, for a few


class _Kept:
    """The library's form of it is made at the first search, and kept for the next."""

    _field: str  # of gpuann_search_options
    _made: tuple[Context, _abi.Handle] | None = None
    _options: tuple[Context, Any] | None = None

    def _make(self, context: Context) -> _abi.Handle:
        raise NotImplementedError

    def _handle_in(self, context: Context) -> _abi.Handle:
        made = self._made
        if made is None or made[0] is not context:
            made = self._made = context, self._make(context)
        return made[1]

    def _options_in(self, context: Context) -> Any:
        """A pointer to the options of a search that has only this, which keeps the handle alive."""
        options = self._options
        if options is None or options[0] is not context:
            how = _abi.SearchOptions()
            how.kept = self._handle_in(context)
            setattr(how, self._field, how.kept.address)
            options = self._options = context, ctypes.byref(how)
        return options[1]


class Filter(_Kept):
    """The ids to `allow`, or to `deny`: integers in any order, or booleans with one for each id.

    Keep it for many searches, since its first use on an index prepares it.
    """

    _field = "filter"

    def __init__(self, allow: Any = None, *, deny: Any = None) -> None:
        if (allow is None) == (deny is None):
            raise TypeError("a Filter takes either allow or deny")
        given = _host.to_numpy("the filter", allow if deny is None else deny)
        if given.ndim > 1:
            raise InvalidArgumentError(
                f"the filter has shape {given.shape}, but must have one axis"
            )
        self._data: NDArray[Any]
        if given.dtype == bool:
            self._kind = ALLOW_BITS if deny is None else DENY_BITS
            self._data = np.packbits(given, bitorder="little")
            self._count = given.size
        else:
            self._kind = ALLOW_IDS if deny is None else DENY_IDS
            ids = _host.as_integers("the filter", given).ravel()
            self._data = np.sort(ids[ids >= 0])  # no row has a negative id, as spare slots do
            self._count = len(self._data)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._kind, self._data, self._count

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._kind, self._data, self._count = state

    def _make(self, context: Context) -> _abi.Handle:
        made = _abi.Handle("filter")
        data = self._kind, pointer_to(self._data), self._count
        Call(context, None).run("filter_create", context._handle, *data, made.out)
        return made


class _Condition(NamedTuple):
    attribute: int
    comparison: int
    values: int | NDArray[np.int64]  # or one for each query; of sets, their sizes
    members: NDArray[np.int64] | None = None  # of the sets, one after another


class Predicate(_Kept):
    """Conditions that a row must all meet. Compare an Attribute to get one, and join them by &.

    Predicate() has none, so every row passes it.
    """

    _field = "predicates"
    _conditions: tuple[_Condition, ...] = ()
    _queries: int | None = None  # None if it is the same for all

    @classmethod
    def _of(cls, *conditions: _Condition) -> "Predicate":
        self = cls()
        self._conditions = conditions
        for _, _, values, _ in conditions:
            if isinstance(values, int):
                continue
            if self._queries not in (None, len(values)):
                raise InvalidArgumentError(
                    f"one condition has values for {self._queries} queries, and another for "
                    f"{len(values)}"
                )
            self._queries = len(values)
        return self

    def __and__(self, other: "Predicate") -> "Predicate":
        if not isinstance(other, Predicate):
            return NotImplemented
        return Predicate._of(*self._conditions, *other._conditions)

    def __bool__(self) -> bool:
        raise TypeError("join conditions with &, as in (a >= 1) & (a < 5), and not with `and`")

    def __getstate__(self) -> tuple[Any, ...]:
        return [tuple(each) for each in self._conditions], self._queries

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._conditions, self._queries = tuple(map(_Condition._make, state[0])), state[1]

    def _arrays(self) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """The conditions, as predicates x conditions, and the members in their order."""
        count = 1 if self._queries is None else self._queries
        table = np.empty((count, len(self._conditions)), _CONDITION)
        members, owners = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for column, each in zip(table.T, self._conditions, strict=True):
            column["attribute"], column["comparison"], column["value"] = each[:3]
            if each.members is not None:
                shared = isinstance(each.values, int)
                members.append(np.tile(each.members, count) if shared else each.members)
                owners.append(np.repeat(np.arange(count), column["value"]))
        return table, np.concatenate(members)[np.argsort(np.concatenate(owners), kind="stable")]

    def _make(self, context: Context) -> _abi.Handle:
        if self._queries is None:
            packed = [_PACKED.pack(*each[:3]) for each in self._conditions if each.members is None]
            if len(packed) == len(self._conditions):
                return _create(context, 1, b"".join(packed), len(packed), None, None, 0)
        table, members = self._arrays()
        return _create(context, len(table), *_counted(table), None, *_counted(members))


def _counted(array: NDArray[Any]) -> tuple[Any, int]:
    return pointer_to(array.ravel()), array.size


def _create(context: Context, count: int, *arrays: Any) -> _abi.Handle:
    """`arrays` are the conditions, their count, the offsets, the members and their count."""
    made = _abi.Handle("predicates")
    run_plainly(_abi.FUNCTIONS["predicates_create"], (context._handle, count, *arrays, made.out))
    return made


def predicates_handle(where: Any, context: Context, queries: int) -> _abi.Handle | None:
    """`where` is a Predicate, or a sequence with one, or None, for each query."""
    if isinstance(where, Predicate):
        given = where._queries
    else:
        if not isinstance(where, list | tuple) or not all(
            each is None or (isinstance(each, Predicate) and each._queries is None)
            for each in where
        ):
            raise TypeError(
                "where must be a Predicate, such as gpuann.Attribute(0) == 7, or a list with one "
                "for each query"
            )
        given = len(where)
    if given not in (None, queries):
        raise InvalidArgumentError(f"where has values for {given} queries, but there are {queries}")
    if queries == 0:
        return None
    if isinstance(where, Predicate):
        return where._handle_in(context)
    tables, members = zip(
        *((Predicate() if p is None else p)._arrays() for p in where), strict=True
    )
    offsets = np.cumsum([0, *(table.size for table in tables)], dtype=np.int64)
    conditions, sets = _counted(np.concatenate(tables, axis=1)), _counted(np.concatenate(members))
    return _create(context, queries, *conditions, pointer_to(offsets), *sets)


class Attribute:
    """The attribute with this number, from 0, to be compared with an integer or one for each query.

    As in SQL, a null attribute meets no condition but is_null().
    """

    __array_ufunc__ = None  # so that an array on the left defers to these operators

    def __init__(self, number: int) -> None:
        self._number = _abi.integer("the attribute's number", number, 0, MAX_ATTRIBUTES - 1)

    def _compared(self, comparison: int, value: Any) -> Predicate:
        if type(value) is int and abs(value) <= _host.INT64_MAX:
            return Predicate._of(_Condition(self._number, comparison, value))
        if value is None:
            raise TypeError("test for a null with is_null() or is_not_null()")
        given = _host.to_numpy("the value", value)
        values = _host.as_integers("the value", given.view("u1") if given.dtype == bool else given)
        if values.ndim > 1:
            raise InvalidArgumentError(
                f"the value has shape {values.shape}, not one for each query"
            )
        own = values.copy() if values.ndim else int(values)
        return Predicate._of(_Condition(self._number, comparison, own))

    def _among(self, comparison: int, values: Any) -> Predicate:
        is_nested = isinstance(values, list | tuple) and any(
            np.ndim(v) or isinstance(v, set) for v in values[:1]
        )
        if not is_nested:
            values = _host.as_integers("the set", values)
        if is_nested or values.ndim == 2:
            sets = [_host.as_integers("a set", each).ravel() for each in values]
            sizes: Any = np.array([len(each) for each in sets], np.int64)
            members = np.concatenate([np.empty(0, np.int64), *sets])
        else:
            sizes, members = values.size, values.flatten()
        return Predicate._of(_Condition(self._number, comparison, sizes, members))

    def __eq__(self, value: Any) -> Predicate:  # type: ignore[override]
        return self._compared(EQUAL, value)

    def __ne__(self, value: Any) -> Predicate:  # type: ignore[override]
        return self._compared(NOT_EQUAL, value)

    def __lt__(self, value: Any) -> Predicate:
        return self._compared(LESS, value)

    def __le__(self, value: Any) -> Predicate:
        return self._compared(LESS_OR_EQUAL, value)

    def __gt__(self, value: Any) -> Predicate:
        return self._compared(GREATER, value)

    def __ge__(self, value: Any) -> Predicate:
        return self._compared(GREATER_OR_EQUAL, value)

    def is_in(self, values: Any) -> Predicate:
        """`values` is one set, or a list with a set for each query."""
        return self._among(IN, values)

    def is_not_in(self, values: Any) -> Predicate:
        return self._among(NOT_IN, values)

    def is_null(self) -> Predicate:
        return self._compared(IS_NULL, 0)

    def is_not_null(self) -> Predicate:
        return self._compared(IS_NOT_NULL, 0)
