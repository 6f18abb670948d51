"""gpuann's side of each cell."""

import functools
import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gpuann

from bench.curves.frontier import Family
from bench.curves.measuring import Curves, SmallBatches, family, probe_steps
from bench.datasets.workloads import DEVICE, Data, Workloads
from bench.engines.kmeans import time_our_kmeans
from bench.harness import prepared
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
from bench.serving.overhead import time_overhead
from bench.toolbox.graph import time_graph

_SLOW_BUILD_SECONDS = 2  # past this, a warm-up would change little

# The curves' indexes have these multiples of the workload's lists.
_CURVE_LIST_FACTORS = {"deep20m": (1, 0.25), "sift1m": (1, 2)}
_USUAL_LIST_FACTORS = (2, 4)
_CURVE_DEPTHS = (16, 12, 20, 24, 32, 64, 0)


class Gpuann:
    def __init__(self, workloads: Workloads, exports: Path | None = None) -> None:
        """The folder `exports` gets a copy of each index that Faiss will search."""
        self.version = gpuann.__version__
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

    def measure(self, cell: Cell, scan: str | None = None) -> Result:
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
                select = functools.partial(prepared.select, self._context)
                return time_selection(select, self._workloads.matrix, cell.k)
            case "build":
                return self._time_build(cell)
            case "memory":
                info = self.index(cell).info()
                note = f"beside a model of {info.gpu_model_bytes / 1e6:.1f} MB"
                return Result(info.gpu_row_bytes / info.rows, note=note)
            case "curves":
                return self._curves.measure(cell)
            case "toolbox" if cell.action == "graph":
                return time_graph(self._context, self._workloads.data(cell.workload), cell)
            case "toolbox":
                base = self._workloads.data(cell.workload).base
                return time_our_kmeans(self._context, base, cell)
            case "python":
                return time_overhead(self._context, cell)
            case "scale":
                return self._growth(cell.workload).measure(cell)
            case _:
                return self._time_search(cell, scan)

    def export(self, workload: str, folder: Path) -> None:
        """Writes the workload's index for Faiss, unless it is there already."""
        file = export_path(self._workloads.data(workload), folder)
        if not file.exists():
            self.index(Cell("ivfpq", workload)).save(file, "faiss")

    def index(self, cell: Cell) -> gpuann.Index:
        """The index that the cell searches, built on first need."""
        if self._key(cell) not in self._indexes:
            self._build(cell)
        return self._indexes[self._key(cell)]

    def calls(self, cell: Cell, stack: ExitStack) -> dict[str, tuple[Call, gpuann.Stats]]:
        """By name, the cell's calls with the timers on, to run in order while `stack` is open."""
        stats = gpuann.Stats()
        if cell.part == "select":
            prepare = functools.partial(prepared.select, self._context, stats=stats)
            return {"select": (selection_call(prepare, self._workloads.matrix, cell.k)[0], stats)}
        data = self._workloads.data(cell.workload)
        if cell.part == "build":
            index = self._create(cell)
            return {
                "train": (lambda: index.train(data.base, stats=stats), stats),
                "add": (lambda: index.add(data.base, stats=stats), stats),
            }
        if cell.part == "defaults":
            call = stack.enter_context(self._defaults(cell.workload).search_call(cell, stats))
        elif cell.part == "attributes":
            call = self._attributes(cell.workload).search_call(cell, stats)
        else:
            call = search_calls(self._search(cell, stats), data, cell)[0][0]
        call()  # a warm-up
        return {"search": (call, stats)}

    def _time_search(self, cell: Cell, scan: str | None) -> Result:
        result = time_search(
            self._search(cell, scan=scan), self._workloads.data(cell.workload), cell
        )
        if cell.part == "cliffs":
            with ExitStack() as stack:
                call, stats = self.calls(cell, stack)["search"]
                stats.reset()
                call()
            result.note = describe_stages(stats)
        if self._exports and cell.part in ("ivfpq", "small", "cliffs"):
            self.export(cell.workload, self._exports)
        return result

    def _families(self, data: Data) -> Iterator[Family]:
        halves = {"vector_type": "float16"}
        pq = {"kind": "ivf-pq", "subquantizers": data.settings.subquantizers, **halves}
        codes: list[dict[str, Any]] = [
            {"kind": "auto", **halves},
            {"kind": "auto", "vector_type": "int8"},
        ]
        if data.source not in TEXT_WORKLOADS:  # there PQ takes twice as long
            codes += [pq, pq | {"second_list": True}]
        factors = _CURVE_LIST_FACTORS.get(data.source, _USUAL_LIST_FACTORS)
        for code, factor in itertools.product(codes, factors):
            lists = round(factor * data.settings.lists)
            with gpuann.Index(
                data.base.shape[1],
                device=self._context,
                **code,
                lists=lists,
            ) as index:
                index.train(data.base)
                index.add(data.base)
                vectors = "int8" if code["vector_type"] == "int8" else "fp16"
                for depth in _CURVE_DEPTHS:
                    prepare = prepared.searches(index, rerank=depth)
                    settings = f"{describe_model(index)}, re-ranking {depth} from {vectors}"
                    yield family(prepare, data, settings, "probes", probe_steps(lists))

    def _measure_as_database(self, cell: Cell) -> Result:
        data = self._workloads.data(cell.workload)
        if cell.part == "merged":
            return time_merged(self._context, data, cell)
        index = self.index(cell)
        if cell.part == "threads":
            return time_threads(index, data, cell)
        if cell.part == "filters":
            return time_filter(index, data, cell)
        if cell.part == "cancel":
            return time_cancel(self._context, index, data, cell)
        changes = Changes(self._context, index, data)
        if cell.part == "churn":
            self._churned = self._churned or changes.after_replacing(cell)
            return self._churned[cell.action]
        return changes.time_one_row(cell) if cell.part == "row" else changes.time_batches(cell)

    def _options(self, cell: Cell) -> dict[str, Any]:
        settings = self._workloads.settings(cell.workload)
        metric = settings.metric
        if cell.part == "exact":
            return {"metric": metric, "kind": "flat"}
        if cell.action == "refine":
            return {"metric": metric, "kind": "ivf-pq"}
        if cell.part == "build" and metric == "ip":
            metric = "cosine"  # the same order on unit vectors, and FlashLib's
        return {
            "kind": "ivf-pq",
            "refine": False,
            "metric": metric,
            "lists": settings.lists,
            "subquantizers": settings.subquantizers,
            "bits": settings.bits,
            "probes": None if cell.workload in SHAPES else settings.probes,  # they share indexes
            "rotation": False,  # as in the peers
            **(OPTIONS[cell.action] if cell.part == "options" else {}),
        }

    def _key(self, cell: Cell) -> tuple[object, ...]:
        return self._workloads.data(cell.workload).source, *self._options(cell).items()

    def _create(self, cell: Cell) -> gpuann.Index:
        dimension = self._workloads.data(cell.workload).base.shape[1]
        return gpuann.Index(dimension, device=self._context, **self._options(cell))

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

    def _search(
        self, cell: Cell, stats: gpuann.Stats | None = None, scan: str | None = None
    ) -> Prepare:
        probes = self._workloads.settings(cell.workload).probes if cell.workload in SHAPES else None
        return prepared.searches(self.index(cell), stats=stats, scan=scan, probes=probes)


class ForcedScan:
    """gpuann with one scan in place of the planner's choice."""

    def __init__(self, ours: Gpuann, scan: str) -> None:
        self.version = ours.version
        self._ours, self._scan = ours, scan

    def measure(self, cell: Cell) -> Result:
        return self._ours.measure(cell, self._scan)


def export_path(data: Data, folder: Path) -> Path:
    shape = data.settings
    name = data.source, shape.metric, shape.lists, shape.subquantizers, shape.bits
    return folder / f"{'_'.join(map(str, name))}.faiss"
