"""gpuann's side of each cell."""

import functools
import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from bench import gpuann_binding as gpuann
from bench.curves.frontier import Family
from bench.curves.measuring import Curves, SmallBatches, family, probe_steps
from bench.datasets.workloads import DEVICE, Data, Workloads
from bench.harness.cells import DATABASE_PARTS, OPTIONS, SHAPES, TEXT_WORKLOADS, Cell
from bench.harness.profiling import describe_stages
from bench.harness.results import Result
from bench.harness.timing import (
    Call,
    Prepare,
    Unsupported,
    search_calls,
    search_recall,
    seconds,
    selection_call,
    time_search,
    time_selection,
)
from bench.serving.attributes import Attributes
from bench.serving.calls import time_cancel, time_filter, time_merged, time_threads
from bench.serving.changes import Changes
from bench.serving.defaults import Defaults, describe_model
from bench.serving.growth import Growth

_SLOW_BUILD_SECONDS = 2  # past this, a warm-up would change little

# The curves' indexes have these multiples of the workload's lists.
_CURVE_LIST_FACTORS = {"deep20m": (1, 0.25), "sift1m": (1, 2)}
_USUAL_LIST_FACTORS = (2, 4)
_CURVE_DEPTHS = (16, 12, 20, 24, 32, 64, gpuann.OFF)


class Gpuann:
    def __init__(self, workloads: Workloads, exports: Path | None = None) -> None:
        """The folder `exports` gets a copy of each index that Faiss will search."""
        self.version = gpuann.version()
        self._workloads, self._exports = workloads, exports
        self._context = gpuann.Context(DEVICE)
        self._indexes: dict[tuple[object, ...], gpuann.Index] = {}
        self._churned: dict[str, Result] = {}
        self._curves = Curves(workloads, self._families, SmallBatches.AS_LARGE)
        self._growth = functools.lru_cache(1)(lambda name: Growth(self._context, workloads, name))
        self._defaults = functools.lru_cache(1)(
            lambda name: Defaults(self._context, workloads.data(name))
        )
        self._attributes = functools.lru_cache(1)(
            lambda name: Attributes(self._context, workloads.data(name))
        )

    def measure(self, cell: Cell, scan: int = 0) -> Result:
        if DEVICE != "cuda" and (cell.part == "memory" or cell.action == "GPU memory"):
            raise Unsupported("there is no GPU")
        if cell.part in DATABASE_PARTS:
            return self._measure_as_database(cell)
        match cell.part:
            case "defaults":
                return self._defaults(cell.workload).measure(cell)
            case "attributes":
                return self._attributes(cell.workload).measure(cell)
            case "select":
                return time_selection(self._context.prepare_select, self._workloads.matrix, cell.k)
            case "build":
                return self._time_build(cell)
            case "memory":
                info = self.index(cell).info()
                note = f"beside a model of {info.gpu_model_bytes / 1e6:.1f} MB"
                return Result(info.gpu_row_bytes / info.rows, note=note)
            case "curves":
                return self._curves.measure(cell)
            case "scale":
                return self._growth(cell.workload).measure(cell)
            case _:
                return self._time_search(cell, scan)

    def export(self, workload: str, folder: Path) -> None:
        """Writes the workload's index for Faiss, unless it is there already."""
        file = export_path(self._workloads.data(workload), folder)
        if not file.exists():
            self.index(Cell("ivfpq", workload)).save(file, gpuann.FORMAT_FAISS)

    def index(self, cell: Cell) -> gpuann.Index:
        """The index that the cell searches, built on first need."""
        if self._key(cell) not in self._indexes:
            self._build(cell)
        return self._indexes[self._key(cell)]

    def calls(self, cell: Cell, stack: ExitStack) -> dict[str, tuple[Call, gpuann.Timings]]:
        """By name, the cell's calls with the timers on, to run in order while `stack` is open."""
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
        if cell.part == "defaults":
            call = stack.enter_context(self._defaults(cell.workload).search_call(cell, timings))
        elif cell.part == "attributes":
            call = stack.enter_context(self._attributes(cell.workload).search_call(cell, timings))
        else:
            call = search_calls(self._search(cell, timings), data, cell)[0][0]
        call()  # a warm-up
        return {"search": (call, timings)}

    def _time_search(self, cell: Cell, scan: int) -> Result:
        result = time_search(
            self._search(cell, scan=scan), self._workloads.data(cell.workload), cell
        )
        if cell.part == "cliffs":
            with ExitStack() as stack:
                call, timings = self.calls(cell, stack)["search"]
                call()
            result.note = describe_stages(timings)
        if self._exports and cell.part in ("ivfpq", "small", "cliffs"):
            self.export(cell.workload, self._exports)
        return result

    def _families(self, data: Data) -> Iterator[Family]:
        halves = {"vector_type": gpuann.TYPE_F16}
        pq = {"subquantizers": data.settings.subquantizers, **halves}
        codes = [
            {"kind": gpuann.KIND_AUTO, **halves},
            {"kind": gpuann.KIND_AUTO, "vector_type": gpuann.TYPE_I8},
        ]
        if data.source not in TEXT_WORKLOADS:  # there PQ takes twice as long
            codes += [pq, pq | {"second_list": gpuann.ON}]
        factors = _CURVE_LIST_FACTORS.get(data.source, _USUAL_LIST_FACTORS)
        for code, factor in itertools.product(codes, factors):
            with self._context.create_index(
                data.base.shape[1],
                **code,
                lists=round(factor * data.settings.lists),
                refine=gpuann.ON,
            ) as index:
                index.train(data.base)
                index.add(data.base)
                vectors = "int8" if code["vector_type"] == gpuann.TYPE_I8 else "fp16"
                for depth in _CURVE_DEPTHS:
                    prepare = functools.partial(index.prepare_search, rerank=depth)
                    settings = f"{describe_model(index)}, re-ranking {max(depth, 0)} from {vectors}"
                    yield family(
                        prepare, data, settings, "probes", probe_steps(index.options().lists)
                    )

    def _measure_as_database(self, cell: Cell) -> Result:
        data = self._workloads.data(cell.workload)
        if cell.part == "merged":
            return time_merged(self._context, data, cell)
        index = self.index(cell)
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
        settings = self._workloads.settings(cell.workload)
        metric = settings.metric
        if cell.part == "exact":
            return {"metric": metric, "kind": gpuann.KIND_FLAT}
        if cell.action == "refine":
            return {"metric": metric, "refine": gpuann.ON}
        if cell.part == "build" and metric == gpuann.METRIC_INNER_PRODUCT:
            metric = gpuann.METRIC_COSINE  # the same order on unit vectors, and FlashLib's
        return {
            "metric": metric,
            "lists": settings.lists,
            "subquantizers": settings.subquantizers,
            "bits": settings.bits,
            "probes": 0 if cell.workload in SHAPES else settings.probes,  # shapes share indexes
            "rotation": gpuann.OFF,  # as in the peers
            **(OPTIONS[cell.action] if cell.part == "options" else {}),
        }

    def _key(self, cell: Cell) -> tuple[object, ...]:
        return self._workloads.data(cell.workload).source, *self._options(cell).items()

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
        probes = self._workloads.settings(cell.workload).probes if cell.workload in SHAPES else 0
        search = self.index(cell).prepare_search
        return functools.partial(search, timings=timings, scan=scan, probes=probes)


class ForcedScan:
    """gpuann with one scan in place of the planner's choice."""

    def __init__(self, ours: Gpuann, scan: int) -> None:
        self.version = ours.version
        self._ours, self._scan = ours, scan

    def measure(self, cell: Cell) -> Result:
        return self._ours.measure(cell, self._scan)


def export_path(data: Data, folder: Path) -> Path:
    shape = data.settings
    name = data.source, shape.metric, shape.lists, shape.subquantizers, shape.bits
    return folder / f"{'_'.join(map(str, name))}.faiss"
