"""The part of Index that searches."""

import ctypes
import functools
import threading
from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np

from . import _abi
from ._call import (
    Call,
    CallOptions,
    checked_k,
    plain_type,
    pointer_to,
    run_plainly,
    writable_pointer,
)
from ._context import Context
from ._errors import InvalidArgumentError
from ._filters import Filter, predicates_handle
from ._options import Effort, SearchOptions, checked_recall, to_struct
from ._results import Array, Candidates, Hits, RangeHits, Tuning


class _Search(SearchOptions, CallOptions, total=False):
    pass


class _Defaults(Effort, CallOptions, total=False):
    pass


_SEARCH = _abi.library["gpuann_index_search"]  # with no argtypes, which take longer than it does
_INT64, _FLOAT32 = np.dtype("int64"), np.dtype("float32")
_EFFORT = frozenset(Effort.__annotations__)


@functools.lru_cache(maxsize=64, typed=True)
def _effort(**options: Any) -> Any:
    return ctypes.byref(to_struct(_abi.SearchOptions, options))


def _search_plainly(
    index: _abi.Handle, queries: Any, element: int, count: int, k: int, how: Any
) -> Hits:
    """The commonest call may take only microseconds, so it makes no Call."""
    ids, distances = np.empty((count, k), _INT64), np.empty((count, k), _FLOAT32)
    arguments = (
        index._as_parameter_,
        pointer_to(queries),
        element,
        ctypes.c_int64(count),
        ctypes.c_int64(k),
        how,
        writable_pointer(ids),
        writable_pointer(distances),
        None,
    )
    run_plainly(_SEARCH, arguments)
    return tuple.__new__(Hits, (distances, ids))


def _filter_address(call: Call, given: Any) -> int | None:
    if given is None:
        return None
    handle = (given if isinstance(given, Filter) else Filter(given))._handle_in(call.context)
    call.kept.append(handle)
    return handle.address


def _search_options(call: Call, options: Any, queries: int) -> Any:
    if not options:
        return None
    given_filter, where = options.pop("filter", None), options.pop("where", None)
    struct = to_struct(_abi.SearchOptions, options)
    if given_filter is not None:
        struct.filter = _filter_address(call, given_filter)
    if where is not None and (handle := predicates_handle(where, call.context, queries)):
        call.kept.append(handle)
        struct.predicates = handle.address
    return ctypes.byref(struct)


class Cursor:
    """The neighbours of one query, each once. Iterating gives (distance, id) until none is left."""

    def __init__(self, context: Context, handle: _abi.Handle) -> None:
        self._context, self._handle = context, handle
        self._lock = threading.Lock()
        self._fetched: list[tuple[float, int]] = []  # for iterating, the best last

    def next(self, k: int, **options: Unpack[CallOptions]) -> Hits:
        """Up to k more hits, as NumPy arrays of one axis."""
        k = checked_k(k)
        call = Call.alone(self._context, options)
        distances, ids = np.empty(k, np.float32), np.empty(k, np.int64)
        with self._lock:
            held, count = min(k, len(self._fetched)), ctypes.c_int64()
            if held < k:
                room = pointer_to(ids[held:]), pointer_to(distances[held:]), ctypes.byref(count)
                call.run("cursor_next", self._handle, k - held, *room)
            for slot in range(held):
                distances[slot], ids[slot] = self._fetched.pop()
        return Hits(distances[: held + count.value], ids[: held + count.value])

    def __iter__(self) -> Iterator[tuple[float, int]]:
        while True:
            if not self._fetched:
                distances, ids = self.next(64)
                self._fetched = list(zip(distances.tolist(), ids.tolist(), strict=True))[::-1]
            if not self._fetched:
                return
            yield self._fetched.pop()


class Searchable:
    context: Context
    dimension: int
    _handle: _abi.Handle

    def search(self, queries: Array, k: int = 10, **options: Unpack[_Search]) -> Hits:
        """The distances and ids of each query's k nearest rows, with a mean recall of 0.95.

        One vector is one query. A query that is not finite, or is zero under cosine, gets no hits.
        """
        if (plain := plain_type(queries)) and (not options or options.keys() <= _EFFORT):
            given = queries.shape
            if 0 < len(given) <= 2 and given[-1] == self.dimension:
                count = given[0] if len(given) == 2 else 1
                how = _effort(**options) if options else None
                return _search_plainly(self._handle, queries, plain, count, checked_k(k), how)

        call = Call(self.context, options)
        rows, element, count, _ = call.rows("queries", queries, self.dimension)
        shape = count, checked_k(k)
        ids, to_ids = call.empty(shape, "int64")
        distances, to_distances = call.empty(shape, "float32")
        how = _search_options(call, options, count) if options else None
        call.run(
            "index_search", self._handle, rows, element, *shape, how, to_ids, to_distances, None
        )
        return Hits(distances, call.finished(ids))

    def search_range(self, queries: Array, radius: float, **options: Unpack[_Search]) -> RangeHits:
        """The rows at most `radius` from each query; under "ip", at least. "l2" is squared."""
        call = Call(self.context, options)
        rows, element, count, _ = call.rows("queries", queries, self.dimension)
        asked = rows, element, count, float(radius), _search_options(call, options, count)
        offsets = np.zeros(count + 1, np.int64)
        capacity = max(64 * count, 1 << 16)
        while True:  # the index may grow meanwhile
            ids, to_ids = call.empty((capacity,), "int64")
            distances, to_distances = call.empty((capacity,), "float32")
            room = capacity, to_ids, to_distances, pointer_to(offsets)
            short = call.run(
                "index_search_range", self._handle, *asked, *room, allow=_abi.BUFFER_TOO_SMALL
            )
            capacity = int(offsets[-1])
            if not short:
                return RangeHits(
                    offsets, call.start_of(distances, capacity), call.start_of(ids, capacity)
                )

    def search_candidates(self, queries: Array, k: int, **options: Unpack[_Search]) -> Candidates:
        """Hits by their codes alone, for a caller that keeps the vectors and re-ranks them."""
        call = Call(self.context, options)
        rows, element, count, _ = call.rows("queries", queries, self.dimension)
        shape = count, checked_k(k)
        ids, to_ids = call.empty(shape, "int64")
        distances, to_distances = call.empty(shape, "float32")
        bounds, to_bounds = call.empty(shape, "float32")
        asked = rows, element, *shape, _search_options(call, options, count)
        call.run(
            "index_search_candidates", self._handle, *asked, to_ids, to_distances, to_bounds, None
        )
        return Candidates(distances, call.finished(ids), bounds)

    def cursor(self, query: Array, **options: Unpack[_Search]) -> Cursor:
        """The neighbours of one query, for as long as more are wanted."""
        call = Call(self.context, options)
        row, element, count, _ = call.rows("the query", query, self.dimension)
        if count != 1:
            raise InvalidArgumentError(f"a cursor takes one query, and was given {count}")
        made = _abi.Handle("cursor")
        call.run(
            "cursor_create", self._handle, row, element, _search_options(call, options, 1), made.out
        )
        return Cursor(self.context, made)

    def tune(
        self,
        queries: Array = None,
        k: int = 10,
        recall: float = 0.95,
        *,
        true_ids: Array = None,
        batch: int | None = None,
        filter: Any = None,
        **options: Unpack[CallOptions],
    ) -> Tuning:
        """The fastest fixed probes and depth that reach `recall` on a sample of real queries."""
        call = Call.alone(self.context, options)
        k = checked_k(k)
        sample = (
            (None, 0, 0) if queries is None else call.rows("queries", queries, self.dimension)[:3]
        )
        truth = None
        if true_ids is not None:
            truth, shape = call.array("true_ids", true_ids, "int64", 2)
            if shape != (sample[2], k):
                raise InvalidArgumentError(f"true_ids has shape {shape}, not {(sample[2], k)}")
        how = to_struct(_abi.TuningOptions, {"batch": batch})
        how.filter = _filter_address(call, filter)
        found = _abi.Tuning()
        goal = truth, k, checked_recall(recall), ctypes.byref(how)
        call.run("index_tune", self._handle, *sample, *goal, ctypes.byref(found))
        return Tuning(
            reached=bool(found.reached),
            probes=found.probes or None,
            rerank=max(found.rerank, 0) if found.rerank else None,
            recall=found.recall,
            recall_bound=found.recall_bound,
            queries_per_second=found.queries_per_second,
        )

    def set_search_defaults(self, **options: Unpack[_Defaults]) -> None:
        """For searches that give none; saved with the index. What is left out is as at first."""
        call = Call(self.context, options)
        defaults = ctypes.byref(to_struct(_abi.SearchOptions, options))
        call.run("index_set_search_defaults", self._handle, defaults)
