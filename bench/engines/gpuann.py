"""gpuann's side of each cell."""

import functools

from bench import gpuann_binding as gpuann
from bench.datasets.workloads import DEVICE, Workloads
from bench.harness.cells import DATABASE_PARTS, Cell
from bench.harness.report import Result
from bench.harness.timing import (
    Call,
    Prepare,
    search_calls,
    search_recall,
    seconds,
    selection_call,
    time_search,
    time_selection,
)
from bench.serving.calls import time_cancel, time_filter, time_threads
from bench.serving.changes import Changes

SCANS = {
    "list-major": gpuann.SCAN_LIST_MAJOR,
    "query-major": gpuann.SCAN_QUERY_MAJOR,
    "residual-tables": gpuann.SCAN_RESIDUAL_TABLES,
}

_SLOW_BUILD_SECONDS = 4  # past this, a warm-up would change little


class Gpuann:
    def __init__(self, workloads: Workloads) -> None:
        self.version = gpuann.version()
        self._workloads = workloads
        self._context = gpuann.Context(DEVICE)
        self._indexes: dict[tuple[object, ...], gpuann.Index] = {}
        self._churned: dict[str, Result] = {}

    def runs(self, cell: Cell) -> bool:
        return DEVICE == "cuda" or (cell.part != "memory" and cell.action != "GPU memory")

    def measure(self, cell: Cell, scan: int = 0) -> Result:
        if cell.part == "select":
            return time_selection(self._context.prepare_select, self._workloads.matrix, cell.k)
        if cell.part == "build":
            return self._time_build(cell)
        if cell.part in DATABASE_PARTS:
            return self._measure_as_database(cell)
        if cell.part == "memory":
            info = self.index(cell).info()
            note = f"beside a model of {info.gpu_model_bytes / 1e6:.1f} MB"
            return Result(info.gpu_row_bytes / info.rows, note=note)
        data = self._workloads.data(cell.workload)
        note = _describe(self.index(cell).options()) if cell.part == "refine" else ""
        return time_search(self._search(cell, scan=scan), data, cell, note)

    def index(self, cell: Cell) -> gpuann.Index:
        """The index that the cell searches, built on first need."""
        if self._key(cell) not in self._indexes:
            self._build(cell)
        return self._indexes[self._key(cell)]

    def calls(self, cell: Cell) -> dict[str, tuple[Call, gpuann.Timings]]:
        """By name, the cell's calls with the timers on, to run in this order."""
        timings = gpuann.Timings()
        if cell.part == "select":
            prepare = functools.partial(self._context.prepare_select, timings=timings)
            return {"select": (selection_call(prepare, self._workloads.matrix, cell.k)[0], timings)}
        data = self._workloads.data(cell.workload)
        if cell.part == "build":
            index = self._create(cell)
            return {
                "train": (lambda: index.train(data.base, timings), timings),
                "add": (lambda: index.add(data.base, None, timings), timings),
            }
        call = search_calls(self._search(cell, timings), data, cell)[0][0]
        call()  # a warm-up
        return {"search": (call, timings)}

    def _measure_as_database(self, cell: Cell) -> Result:
        index, data = self.index(cell), self._workloads.data(cell.workload)
        if cell.part == "threads":
            return time_threads(index, data, cell)
        if cell.part == "filters":
            return time_filter(self._context, index, data, cell)
        if cell.part == "cancel":
            return time_cancel(self._context, index, data, cell)
        changes = Changes(self._context, index, data)
        if cell.part == "churn":
            self._churned = self._churned or changes.after_replacing(cell)
            return self._churned[cell.action]
        return changes.time_one_row(cell) if cell.part == "row" else changes.time_batches(cell)

    def _options(self, cell: Cell) -> dict[str, int]:
        _, metric, lists, subquantizers, probes = self._workloads.data(cell.workload).settings
        if cell.part == "exact":
            return {"metric": metric, "kind": gpuann.KIND_FLAT}
        if "refine" in (cell.part, cell.action):
            return {"metric": metric, "refine": gpuann.ON}
        if cell.part == "build" and metric == gpuann.METRIC_INNER_PRODUCT:
            metric = gpuann.METRIC_COSINE  # the same order on unit vectors, and FlashLib's
        return {"metric": metric, "lists": lists, "subquantizers": subquantizers, "probes": probes}

    def _key(self, cell: Cell) -> tuple[object, ...]:
        return cell.workload, *self._options(cell).items()

    def _create(self, cell: Cell) -> gpuann.Index:
        dimension = self._workloads.data(cell.workload).base.shape[1]
        return self._context.create_index(dimension, **self._options(cell))

    def _build(self, cell: Cell) -> tuple[float, float]:
        """Builds and keeps the cell's index. Gives the seconds of training and of adding."""
        base, index = self._workloads.data(cell.workload).base, self._create(cell)
        times = seconds(lambda: index.train(base)), seconds(lambda: index.add(base))
        self._indexes[self._key(cell)] = index
        return times

    def _time_build(self, cell: Cell) -> Result:
        first = self._build(cell)
        train, add = first if sum(first) > _SLOW_BUILD_SECONDS else self._build(cell)
        found = search_recall(self._search(cell), self._workloads.data(cell.workload), cell)
        note = f"train {train:.3f}, add {add:.3f}, first build {sum(first):.3f}"
        return Result(train + add, found, note)

    def _search(self, cell: Cell, timings: gpuann.Timings | None = None, scan: int = 0) -> Prepare:
        return functools.partial(self.index(cell).prepare_search, timings=timings, scan=scan)


class ForcedScan:
    """gpuann with one scan in place of the planner's choice."""

    def __init__(self, ours: Gpuann, scan: int) -> None:
        self.version = ours.version
        self._ours, self._scan = ours, scan

    def runs(self, cell: Cell) -> bool:
        return cell.part == "sweep"

    def measure(self, cell: Cell) -> Result:
        return self._ours.measure(cell, self._scan)


def _describe(options: gpuann.IndexOptions) -> str:
    return f"{options.lists} lists, {options.subquantizers} sub-quantizers, {options.probes} probes"
