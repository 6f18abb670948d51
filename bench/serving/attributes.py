"""An automatic index whose rows have attributes, searched with predicates."""

import ctypes
import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import gpuann
import numpy as np
import torch
from gpuann import Attribute
from torch import Tensor

from bench.datasets.truth import nearest_from, nearest_in_groups, nearest_rows, recall
from bench.datasets.workloads import DEVICE, Data
from bench.harness import prepared
from bench.harness.cells import NO_ATTRIBUTES, SOURCE_CASES, UNFILTERED, Cell
from bench.harness.results import Result
from bench.harness.timing import Call, search_calls, seconds, time_search, timed_ids
from bench.serving.calls import run_callers
from bench.serving.defaults import describe_model, describe_work

# The attributes: two ways to divide the rows among tenants; each row's place in a random order and
# in that of the sources; and its source.
TENANT, ZIPF_TENANT, RANK, NUMBER, SOURCE = range(5)

_ROWS_A_TENANT, _ROWS_A_ZIPF_TENANT = 1000, 10  # on average
_WRITES = _REWRITTEN_ROWS = 300
_JUDGED_RANGES = 2000
_WRITE_PERCENT = 30
_THREADED_ROUNDS = 10  # times through the queries
_UPSERT_ROWS, _UPSERT_SECONDS = 100, 0.01  # beside the threads: 10,000 rows a second


def attributes_of(data: Data) -> Tensor:
    """Rows x attributes. They are the same in every process."""
    rows, random = len(data.base), np.random.default_rng(1)
    sizes = 1 / np.arange(1, rows // _ROWS_A_ZIPF_TENANT + 1)
    assert data.sources is not None
    columns = (
        random.permutation(rows) % (rows // _ROWS_A_TENANT),
        random.choice(len(sizes), rows, p=sizes / sizes.sum()),
        random.permutation(rows),
        np.arange(rows),
        data.sources.cpu().numpy(),
    )
    return torch.from_numpy(np.stack(columns, 1).astype(np.int64)).to(DEVICE)


def shared_condition(cell: Cell, attributes: Tensor) -> tuple[gpuann.Predicate, Tensor]:
    """The one condition of all the cell's queries, and whether each row meets it."""
    if cell.action in SOURCE_CASES:
        source = SOURCE_CASES[cell.action]
        return Attribute(SOURCE) == source, attributes[:, SOURCE] == source
    attribute = RANK if cell.action == "random" else NUMBER
    rows = max(cell.k, round(len(attributes) * cell.amount / 100))
    return Attribute(attribute) < rows, attributes[:, attribute] < rows


def among(data: Data, passing: Tensor, k: int) -> Data:
    """With the true neighbours among the rows that pass."""
    rows = passing.nonzero().flatten()
    truth = nearest_rows(data.base[rows], data.queries[: len(data.truth)], k)
    return replace(data, truth=rows[truth])


class Attributes:
    """The cells of one workload, which share an index."""

    def __init__(self, context: gpuann.Context, data: Data) -> None:
        self._context, self._data, self._attributes = context, data, attributes_of(data)
        self._index = self._build(self._attributes)

    def measure(self, cell: Cell) -> Result:
        if cell.action == "unfiltered":
            return self._time_unfiltered(cell)
        if cell.action == "threads":
            return self._time_threads(cell)
        if cell.action.startswith("write"):
            return self._time_write(cell)
        search, data, note = self._batch(cell)
        result = time_search(search, data, cell)
        result.note = f"{note}; {describe_work(search, data, cell)}"
        result.baselines[UNFILTERED] = self._unfiltered
        return result

    def search_call(self, cell: Cell, stats: gpuann.Stats) -> Call:
        """One search of a cell with a whole batch, for a profile."""
        search, data, _ = self._batch(cell)
        return search_calls(functools.partial(search, stats=stats), data, cell)[0][0]

    def _build(self, attributes: Tensor | None, **options: Any) -> gpuann.Index:
        base = self._data.base
        index = gpuann.Index(
            base.shape[1],
            device=self._context,
            metric=self._data.settings.metric,
            attributes=0 if attributes is None else attributes.shape[1],
            **options,
        )
        index.train(base)
        index.add(base, attributes=attributes)
        return index

    @functools.cached_property
    def _halves(self) -> gpuann.Index:
        return self._build(self._attributes, vector_type="float16")

    @functools.cached_property
    def _unfiltered(self) -> float:
        return time_search(
            prepared.searches(self._index), self._data, Cell("attributes")
        ).measured()

    def _tenants(self, attribute: int, count: int) -> Tensor:
        """Each is that of a random row, so a tenant asks as often as it is large."""
        rows = np.random.default_rng(2).integers(len(self._attributes), size=count)
        return self._attributes[torch.from_numpy(rows).to(DEVICE), attribute]

    def _for_tenants(self, attribute: int, tenants: Tensor, k: int) -> Data:
        """With each query's true neighbours among its tenant's rows."""
        data, count = self._data, min(len(tenants), len(self._data.truth))
        groups = self._attributes[:, attribute].contiguous(), tenants[:count]
        return replace(data, truth=nearest_in_groups(data.base, data.queries[:count], *groups, k))

    def _batch(self, cell: Cell) -> tuple[Callable[..., Call], Data, str]:
        """The cell's search, its queries, and a note."""
        if cell.action == "unfiltered":
            return prepared.searches(self._index), self._data, ""
        if cell.action.startswith(("tenants", "zipf")):
            attribute = TENANT if cell.action.startswith("tenants") else ZIPF_TENANT
            tenants = self._tenants(attribute, len(self._data.queries))
            where = Attribute(attribute) == tenants
            data = self._for_tenants(attribute, tenants, cell.k)
            make = prepared.predicates(self._context, where, made := ctypes.c_void_p())
            note = f"{len(tenants.unique())} predicates, made in {1e3 * seconds(make):.3g}"
            prepared.destroy_predicates(made)
        elif cell.action == "ranges":
            data, rows = self._data, len(self._attributes)
            shares = np.random.default_rng(4).uniform(0, cell.amount / 100, len(data.queries))
            least = rows - cell.k - (shares * (rows - cell.k)).astype(np.int64)
            where = Attribute(RANK) >= least
            bounds = self._attributes[:, RANK].contiguous(), torch.from_numpy(least).to(DEVICE)
            judged = data.queries[:_JUDGED_RANGES]
            data = replace(data, truth=nearest_from(data.base, judged, *bounds, cell.k))
            note = f"{len(np.unique(least))} predicates"
        else:
            where, passing = shared_condition(cell, self._attributes)
            data = among(self._data, passing, cell.k)
            note = f"{passing.sum()} rows pass"
        index = self._halves if cell.action.endswith("fp16") else self._index
        return prepared.searches(index, where=where), data, note

    def _time_unfiltered(self, cell: Cell) -> Result:
        def bytes_a_row(index: gpuann.Index) -> str:
            return f"{index.info().gpu_row_bytes / index.info().rows:.1f}"

        with self._build(None) as plain:
            without = time_search(prepared.searches(plain), self._data, cell).measured()
            note = f"{bytes_a_row(self._index)} bytes a row against {bytes_a_row(plain)}"
        result = time_search(prepared.searches(self._index), self._data, cell)
        note = f"{note}; {describe_model(self._index)}"
        return replace(result, note=note, baselines={NO_ATTRIBUTES: without})

    def _upserts(self, rows_at_a_time: int) -> Iterator[Call]:
        """Rows get another's vector and then their own. They are too few to move the recall."""
        ids = torch.from_numpy(np.random.default_rng(3).permutation(len(self._attributes)))
        ids = ids[:_REWRITTEN_ROWS].repeat(2)
        sources = torch.cat([ids[:_REWRITTEN_ROWS].roll(1), ids[_REWRITTEN_ROWS:]])
        buffers = self._data.base[sources.to(DEVICE)], ids, self._attributes[ids.to(DEVICE)]
        pieces = zip(*(torch.split(each.cpu(), rows_at_a_time) for each in buffers), strict=True)
        return itertools.cycle([prepared.upsert(self._index, *piece) for piece in pieces])

    def _time_write(self, cell: Cell) -> Result:
        """A query's predicate is made for it, within the time. A filter of ids is made once."""
        data = replace(self._data, queries=self._data.queries[:_WRITES])
        data.truth, turns = data.truth[:_WRITES], len(data.queries)
        share = replace(cell, action="random", amount=_WRITE_PERCENT)
        condition, passing = shared_condition(share, self._attributes)
        if cell.action == "write":
            tenants = self._tenants(TENANT, turns)
            data.truth = self._for_tenants(TENANT, tenants, cell.k).truth
            conditions = iter([Attribute(TENANT) == tenant for tenant in tenants.tolist()])
        else:
            data = among(data, passing, cell.k)
            conditions = itertools.repeat(condition)
        allowed = gpuann.Filter(passing.nonzero().flatten())
        upserts, writing = self._upserts(1), []

        def prepare(*buffers: Tensor) -> Call:
            upsert = next(upserts)
            if cell.action == "write ids":
                search = prepared.search(self._index, *buffers, filter=allowed)
            else:
                search = prepared.search_where(self._index, next(conditions), *buffers)

            def call() -> None:
                writing.append(seconds(upsert))
                search()

            return call

        took, ids = timed_ids(prepare, data, cell, turns)
        return Result(took, recall(ids, data.truth), f"the write is {1e3 * np.median(writing):.3g}")

    def _time_threads(self, cell: Cell) -> Result:
        """Times are for as many single queries as a large batch has."""
        threads, count = int(cell.amount), len(self._data.queries)
        tenants = torch.arange(threads) % (len(self._attributes) // _ROWS_A_TENANT)
        predicates = [Attribute(TENANT) == tenant for tenant in tenants.tolist()]
        run = functools.partial(run_callers, self._index, self._data.queries, cell.k, threads)
        run(count)  # a warm-up
        run(count, predicates)
        plain = run(_THREADED_ROUNDS * count)
        with _steadily(self._upserts(_UPSERT_ROWS), _UPSERT_SECONDS) as writes:
            own = run(_THREADED_ROUNDS * count, predicates)
        truth = self._for_tenants(TENANT, tenants[own.callers].to(DEVICE), cell.k).truth
        rate = _UPSERT_ROWS * len(writes) / own.seconds
        note = f"{own}, beside {rate:.0f} rows written a second; unfiltered and alone {plain}"
        baselines = {UNFILTERED: 1e3 * count / plain.rate}
        return Result(1e3 * count / own.rate, recall(own.ids, truth), note, baselines=baselines)


@contextmanager
def _steadily(calls: Iterator[Call], period: float) -> Iterator[list[float]]:
    """Another thread makes a call in each period. The list gets how long each took."""
    stop = threading.Event()
    times: list[float] = []

    def work() -> None:
        began = time.perf_counter()
        while not stop.wait(began + period * len(times) - time.perf_counter()):
            times.append(seconds(next(calls)))

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield times
    finally:
        stop.set()
        thread.join()
