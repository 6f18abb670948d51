"""The part of Index that searches."""

import ctypes
import threading
from ctypes import c_int64
from typing import Any, Self, Unpack

import numpy as np

from . import _abi, _host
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
from ._filters import Filter, Predicate, predicates_handle
from ._foreign import framework_of
from ._options import DTYPES, TYPES, Effort, SearchOptions, checked_recall, shared_struct, to_struct
from ._results import Array, Candidates, Hits, RangeHits, Tuning


class _Search(SearchOptions, CallOptions, total=False):
    pass


class _Defaults(Effort, CallOptions, total=False):
    pass


_SEARCH = _abi.library["gpuann_index_search"]  # with no argtypes, which take longer than it does
_INT64, _FLOAT32 = DTYPES["int64"], DTYPES["float32"]
_CALL_OPTIONS = frozenset(CallOptions.__annotations__)
_copy_options = _abi.SearchOptions.from_buffer_copy


def _filter_handle(given: Any, context: Context) -> _abi.Handle:
    return (given if isinstance(given, Filter) else Filter(given))._handle_in(context)


def search_options(context: Context, options: Any, queries: int) -> Any:
    """A pointer that keeps the filter and the predicates alive."""
    if len(options) == 1:  # a Filter, or one Predicate for all, has its own
        only = options.get("filter")
        if type(only) is Filter:
            return only._options_in(context)
        only = options.get("where")
        if type(only) is Predicate and only._queries is None:
            return only._options_in(context)
    given_filter, where = options.pop("filter", None), options.pop("where", None)
    struct = shared_struct(_abi.SearchOptions, options)
    if given_filter is not None:
        struct = _copy_options(struct)
        struct.kept_filter = handle = _filter_handle(given_filter, context)
        struct.filter = handle._as_parameter_
    if where is not None and (made := predicates_handle(where, context, queries)):
        struct = struct if given_filter is not None else _copy_options(struct)
        struct.kept_predicates, struct.predicates = made, made._as_parameter_
    return ctypes.byref(struct)


class Cursor:
    """The neighbours of one query, each once. Iterating gives (distance, id) until none is left."""

    def __init__(self) -> None:
        raise TypeError("a Cursor is made by Index.cursor()")

    def _adopt(self, context: Context, handle: _abi.Handle) -> Self:
        self._context, self._handle = context, handle
        self._lock = threading.RLock()
        self._fetched: list[tuple[float, int]] = []  # for iterating, the best last
        return self

    def next(self, k: int, **options: Unpack[CallOptions]) -> Hits:
        """Up to k more hits, as NumPy arrays of one axis."""
        k = checked_k(k)
        call = Call.alone(self._context, options)
        distances, ids = np.empty(k, np.float32), np.empty(k, np.int64)
        with self._lock:
            held, count = min(k, len(self._fetched)), c_int64()
            if held < k:
                room = pointer_to(ids[held:]), pointer_to(distances[held:]), ctypes.byref(count)
                call.run("cursor_next", self._handle, k - held, *room)
            for slot in range(held):
                distances[slot], ids[slot] = self._fetched.pop()
        return Hits(distances[: held + count.value], ids[: held + count.value])

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[float, int]:
        with self._lock:
            if not self._fetched:
                distances, ids = self.next(64)
                self._fetched = list(zip(distances.tolist(), ids.tolist(), strict=True))[::-1]
            if not self._fetched:
                raise StopIteration
            return self._fetched.pop()


class Searchable:
    _context: Context
    _dimension: int
    _handle: _abi.Handle

    def search(self, queries: Array, k: int = 10, **options: Unpack[_Search]) -> Hits:
        """The distances and ids of each query's k nearest rows, with a mean recall of 0.95.

        One vector is one query. A query that is not finite, or is zero under cosine, gets no hits.
        """
        is_plain = not options or _CALL_OPTIONS.isdisjoint(options)
        if is_plain and (hits := self._search_plainly(queries, k, options)):
            return hits

        call = Call(self._context, options)
        rows, element, count, _ = call.rows("queries", queries, self._dimension)
        shape = count, checked_k(k)
        ids, to_ids = call.empty(shape, "int64")
        distances, to_distances = call.empty(shape, "float32")
        how = search_options(self._context, options, count)
        call.run(
            "index_search", self._handle, rows, element, *shape, how, to_ids, to_distances, None
        )
        return Hits(*call.finished(distances, ids))

    def _search_plainly(self, queries: Array, k: int, options: Any) -> Hits | None:
        """The commonest searches may take only microseconds, so they make no Call.

        None leaves the search to the general way, which also words the errors.
        """
        framework = stream = None
        kind: Any = type(queries)
        if kind is np.ndarray and (element := plain_type(queries)):
            rows = pointer_to(queries)
        elif kind is np.ndarray or kind is list:
            queries = _host.as_floats("queries", queries)
            rows, element = pointer_to(queries), TYPES[_host.name_of(queries.dtype)]
        elif (framework := framework_of(kind)) and (plain := framework.plain(queries)):
            rows, element, gpu = plain
            if gpu is not None:
                if gpu not in self._context._gpus:
                    return None
                stream = framework.stream_of(gpu) or None
        else:
            return None
        shape = queries.shape
        if not 0 < len(shape) <= 2 or shape[-1] != self._dimension:
            return None

        count, k = shape[0] if len(shape) == 2 else 1, checked_k(k)
        if framework is None:
            ids, distances = np.empty((count, k), _INT64), np.empty((count, k), _FLOAT32)
            to_ids, to_distances = writable_pointer(ids), writable_pointer(distances)
        else:
            ids, distances, to_ids, to_distances = framework.plain_hits(queries, count, k)
        how = search_options(self._context, options, count) if options else None
        handle = self._handle  # which close() cannot pull away
        asked = handle._as_parameter_, rows, element, c_int64(count), c_int64(k), how
        run_plainly(_SEARCH, (*asked, to_ids, to_distances, None), stream)
        return tuple.__new__(Hits, (distances, ids))

    def search_range(self, queries: Array, radius: float, **options: Unpack[_Search]) -> RangeHits:
        """The rows at most `radius` from each query; under "ip", at least. "l2" is squared."""
        call = Call(self._context, options)
        rows, element, count, _ = call.rows("queries", queries, self._dimension)
        asked = rows, element, count, float(radius), search_options(self._context, options, count)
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
                filled = call.start_of(distances, capacity), call.start_of(ids, capacity)
                return RangeHits(offsets, *call.finished(*filled))

    def search_candidates(self, queries: Array, k: int, **options: Unpack[_Search]) -> Candidates:
        """Hits by their codes alone, for a caller that keeps the vectors and re-ranks them."""
        call = Call(self._context, options)
        rows, element, count, _ = call.rows("queries", queries, self._dimension)
        shape = count, checked_k(k)
        ids, to_ids = call.empty(shape, "int64")
        distances, to_distances = call.empty(shape, "float32")
        bounds, to_bounds = call.empty(shape, "float32")
        asked = rows, element, *shape, search_options(self._context, options, count)
        call.run(
            "index_search_candidates", self._handle, *asked, to_ids, to_distances, to_bounds, None
        )
        return Candidates(*call.finished(distances, ids, bounds))

    def cursor(self, query: Array, **options: Unpack[_Search]) -> Cursor:
        """The neighbours of one query, for as long as more are wanted."""
        call = Call(self._context, options)
        row, element, count, _ = call.rows("the query", query, self._dimension)
        if count != 1:
            raise InvalidArgumentError(f"a cursor takes one query, and was given {count}")
        made = _abi.Handle("cursor")
        call.run(
            "cursor_create",
            self._handle,
            row,
            element,
            search_options(self._context, options, 1),
            made.out,
        )
        return Cursor.__new__(Cursor)._adopt(self._context, made)

    def tune(
        self,
        queries: Array,
        k: int = 10,
        recall: float = 0.95,
        *,
        true_ids: Array = None,
        batch: int | None = None,
        filter: Any = None,
        **options: Unpack[CallOptions],
    ) -> Tuning:
        """The fastest fixed probes and depth that reach `recall` on a sample of real queries.

        With None for `queries` stored rows stand in, and the recall holds only for their like.
        """
        call = Call.alone(self._context, options)
        k = checked_k(k)
        sample = (
            (None, 0, 0) if queries is None else call.rows("queries", queries, self._dimension)[:3]
        )
        truth = None
        if true_ids is not None:
            truth, shape = call.array("true_ids", true_ids, "int64", 2)
            if shape != (sample[2], k):
                raise InvalidArgumentError(f"true_ids has shape {shape}, not {(sample[2], k)}")
        how = to_struct(_abi.TuningOptions, {"batch": batch})
        if filter is not None:
            how.filter = (allowed := _filter_handle(filter, self._context)).address
            call.kept.append(allowed)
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
        call = Call(self._context, options)
        defaults = ctypes.byref(to_struct(_abi.SearchOptions, options))
        call.run("index_set_search_defaults", self._handle, defaults)
