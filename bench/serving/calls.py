"""gpuann as a database uses it: from many threads, under filters, and cancelled."""

import contextlib
import ctypes
import functools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import gpuann
import numpy as np
import torch
from gpuann import _abi
from torch import Tensor

from bench.curves.measuring import fewest_probes
from bench.datasets.truth import NEIGHBOURS, nearest_rows, recall
from bench.datasets.workloads import DEVICE, Data, address, synchronize
from bench.harness import prepared
from bench.harness.cells import FIXED_PROBES, GOALS, Cell
from bench.harness.results import Result
from bench.harness.timing import search_calls, seconds, time_search

_THREADED_ROUNDS = 10  # times through the queries
_FIXED_DEPTH = 16
_CANCEL_POINTS = (0.2, 0.5, 0.8)  # as shares of the call's whole time
_COPIES = 5  # of the rows, in a long add or load
_ROWS_A_LIST = 64  # in a long training

# Makes a call ready, so that the timed region holds nothing else.
LongCall = Callable[[gpuann.CancelToken], Callable[[], object]]


@dataclass
class Calls:
    """What `run_callers` saw. Each tensor has a row for each call."""

    ids: Tensor
    callers: Tensor
    times: Tensor  # its start and its end

    @property
    def seconds(self) -> float:
        return float(self.times.max() - self.times.min())

    @property
    def rate(self) -> float:
        return len(self.ids) / self.seconds

    def __str__(self) -> str:
        p50, p99 = 1e6 * np.percentile(self.times.diff().numpy(), (50, 99))
        return f"{self.rate:.0f} a second, p50 {p50:.0f} µs, p99 {p99:.0f} µs"


def run_callers(
    index: gpuann.Index,
    queries: Tensor,
    k: int,
    threads: int,
    calls: int,
    predicates: Sequence[gpuann.Predicate] = (),
) -> Calls:
    """Single queries from native threads. `predicates`, if given, has one for each thread."""
    native = ctypes.CDLL(str(_abi.LIBRARY_PATH.with_name("bench_callers.so")))
    handles = [each._handle_in(index.context).address for each in predicates] or [None] * threads
    options = [_abi.SearchOptions(predicates=handle) for handle in handles]
    seen = Calls(
        torch.full((calls, k), -2),
        torch.zeros(calls, dtype=torch.int64),
        torch.zeros((calls, 2), dtype=torch.float64),
    )
    if status := native.run_callers(
        _abi.library.gpuann_index_search,
        index._handle,
        address(queries.cpu()),
        *map(ctypes.c_int64, (*queries.shape, k, threads, calls)),
        (_abi.SearchOptions * threads)(*options),
        *map(address, (seen.ids, seen.callers, seen.times)),
    ):
        raise gpuann.Error(f"a search gave status {status}")
    return seen


def time_threads(index: gpuann.Index, data: Data, cell: Cell) -> Result:
    run = functools.partial(run_callers, index, data.queries, cell.k)
    count = len(data.queries)
    run(int(cell.amount), count)  # a warm-up
    lone = run(1, count)
    crowd = run(int(cell.amount), _THREADED_ROUNDS * count)
    note = f"together {crowd}; alone {lone}"
    return Result(crowd.rate / lone.rate, recall(crowd.ids, data.truth), note)


def time_merged(context: gpuann.Context, data: Data, cell: Cell) -> Result:
    with gpuann.Index(data.base.shape[1], device=context, metric=data.settings.metric) as index:
        index.train(data.base)
        index.add(data.base)
        if cell.action == FIXED_PROBES:
            search = prepared.searches(index, rerank=_FIXED_DEPTH)
            probes = fewest_probes(search, data, index.options["lists"] or 1, GOALS[cell].recall)
            index.set_search_defaults(probes=probes, rerank=_FIXED_DEPTH)
        run = functools.partial(run_callers, index, data.queries, cell.k, int(cell.amount))
        run(len(data.queries))  # a warm-up
        crowd = run(_THREADED_ROUNDS * len(data.queries))
        return Result(crowd.rate / 1e3, recall(crowd.ids, data.truth), str(crowd))


def time_filter(index: gpuann.Index, data: Data, cell: Cell) -> Result:
    rows = len(data.base)
    count = max(NEIGHBOURS, round(rows * cell.amount / 100))
    torch.manual_seed(1)
    allowed = torch.randperm(rows, device=DEVICE)[:count].sort().values
    truth = allowed[nearest_rows(data.base[allowed], data.queries[: len(data.truth)])]
    synchronize()

    plain = time_search(prepared.searches(index), data, cell).measured()
    search = prepared.searches(index, filter=gpuann.Filter(allowed))
    calls, ids = search_calls(search, data, cell)
    first = 1e3 * seconds(calls[0])
    if not torch.isin(ids[0], allowed).all():
        raise ValueError("a slot is empty, or holds a row that the filter denies")
    filtered = time_search(search, replace(data, truth=truth), cell)
    note = f"{filtered.value:.3f} ms against {plain:.3f}; the filter's first use {first:.3f}"
    return Result(filtered.measured() / plain, filtered.recall, note)


def _cancel_after(delay: float, long_call: LongCall) -> float | None:
    """Seconds from cancelling the call to its return; None if it had ended by then."""
    token = gpuann.CancelToken()
    call = long_call(token)

    def time_of_return() -> float:
        with contextlib.suppress(gpuann.CancelledError):
            call()
        return time.perf_counter()

    with ThreadPoolExecutor(1) as thread:
        returned = thread.submit(time_of_return)
        time.sleep(delay)
        cancelled = time.perf_counter()
        token.cancel()
        return returned.result() - cancelled if returned.result() > cancelled else None


def _long_call(context: gpuann.Context, index: gpuann.Index, data: Data, name: str) -> LongCall:
    rows, dimension = data.base.shape
    if name == "train":
        shape: gpuann.IndexOptions = {
            "kind": "ivf-pq",
            "refine": False,
            "lists": rows // _ROWS_A_LIST,
        }
        fresh = functools.partial(gpuann.Index, dimension, device=context, **shape)
        return lambda token: functools.partial(fresh().train, data.base, cancel=token)
    if name == "search":
        ids = torch.empty((rows, NEIGHBOURS), dtype=torch.int64, device=DEVICE)
        buffers = data.base, ids, torch.empty(ids.shape, device=DEVICE)
        probes = max(1, data.settings.lists // 4)
        return lambda token: prepared.search(index, *buffers, cancel=token, probes=probes)
    many = data.base.to(torch.uint8).repeat(_COPIES, 1).cpu()
    empty = functools.partial(gpuann.load, index.to_bytes("model"), device=context)
    if name == "add":
        return lambda token: functools.partial(empty().add, many, cancel=token)
    with empty() as large:
        large.add(many)
        saved = large.to_bytes()
    return lambda token: functools.partial(gpuann.load, saved, device=context, cancel=token)


def time_cancel(context: gpuann.Context, index: gpuann.Index, data: Data, cell: Cell) -> Result:
    long_call = _long_call(context, index, data, cell.action)
    whole = seconds(long_call(gpuann.CancelToken()))
    outcomes = [_cancel_after(point * whole, long_call) for point in _CANCEL_POINTS]
    waits = [1e3 * wait for wait in outcomes if wait is not None]
    note = f"the whole call takes {1e3 * whole:.0f} ms; it was cancelled {len(waits)} times"
    return Result(max(waits, default=1e3 * whole), note=note)
