"""FlashLib as a peer. It builds indexes of its own, under L2."""

import functools
import importlib.util
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from torch import Tensor

from bench.curves.frontier import Family
from bench.curves.measuring import Curves, family, graph_steps, probe_steps
from bench.datasets.workloads import DEVICE, Data, Workloads, synchronize
from bench.harness.cells import Cell
from bench.harness.results import Result
from bench.harness.timing import (
    Call,
    Unsupported,
    describe_error,
    fastest,
    search_recall,
    seconds,
    time_search,
)

Search = Callable[..., tuple[Tensor, Tensor]]  # gives the distances and the ids

_SCANS = {"triton": ("ws", "gemm", "online"), "cutedsl": ("cute_gemm", "cute_lut")}  # by back end
_DECODED_BYTES = 8 << 30  # that "ws" may use. Its default of 2 GiB would rule it out on deep20m
_CAGRA_MOST_ROWS = 2_000_000  # past this it builds by searching IVF-PQ for every row
_CAGRA_WINDOWS = ((32, 1), (64, 1), (128, 2), (256, 4))  # and widths; each compiles a kernel


def _filling(search: Search) -> Callable[..., Call]:
    """FlashLib takes queries on the device, and returns new tensors there."""

    def prepare(queries: Tensor, ids: Tensor, distances: Tensor, **options: int) -> Call:
        def call() -> None:
            found_distances, found_ids = search(queries.to(DEVICE), k=ids.shape[1], **options)
            distances.copy_(found_distances)
            ids.copy_(found_ids.long())
            synchronize()

        return call

    return prepare


def _back_ends() -> tuple[str, ...]:
    return tuple(_SCANS) if importlib.util.find_spec("cutlass") else ("triton",)


def _load() -> tuple[Any, str]:
    """The library and its version."""
    library = importlib.import_module("flashlib")
    scan: Any = importlib.import_module("flashlib.primitives.ivf_pq.triton.fine_scan_ws")
    scan._WS_BUDGET_BYTES = _DECODED_BYTES
    return library, f"{library.__version__}, with {' and '.join(_back_ends())} kernels"


def _fastest_working(settings: Iterable[tuple[str, Search, Data]], cell: Cell) -> Result:
    """Not each of its kernels takes every shape."""
    results, failures = [], []
    for name, search, data in settings:
        try:
            results.append(time_search(_filling(search), data, cell, name))
        except Exception as error:
            failures.append(f"{name} failed, as {describe_error(error)}")
    best = fastest(results) if results else Result(note="none ran")
    return replace(best, note="; ".join([best.note, *failures]))


class FlashLib:
    def __init__(self, workloads: Workloads) -> None:
        self._library, self.version = _load()
        self._workloads = workloads
        self._index = functools.cache(self._build)
        self._curves = Curves(workloads, self._families)

    def measure(self, cell: Cell) -> Result:
        if cell.part == "curves":
            return self._curves.measure(cell)
        data = self._workloads.data(cell.workload)
        if cell.part == "exact":
            return _fastest_working(self._exact_searches(data), cell)
        index = self._index(cell.workload)  # also compiles the kernels of a build
        search = functools.partial(
            self._library.flash_ivf_pq_search, index, nprobe=data.settings.probes
        )
        if cell.part == "ivfpq":
            scans = (scan for back_end in _back_ends() for scan in _SCANS[back_end])
            searches = ((scan, functools.partial(search, variant=scan), data) for scan in scans)
            return _fastest_working(searches, cell)
        took = seconds(lambda: self._build(cell.workload))
        return Result(took, search_recall(_filling(search), data, cell))

    def _exact_searches(self, data: Data) -> Iterator[tuple[str, Search, Data]]:
        knn, halves = self._library.flash_knn, data.in_halves()
        yield "triton, fp32", functools.partial(knn, c=data.base), data
        for back_end in _back_ends():
            search = functools.partial(knn, c=halves.base, backend=back_end)
            yield f"{back_end}, fp16", search, halves

    def _build(self, workload: str) -> Any:
        data = self._workloads.data(workload)
        settings = data.settings
        index = self._library.flash_ivf_pq_build(
            data.base, settings.lists, m=settings.subquantizers
        )
        synchronize()
        return index

    def _families(self, data: Data) -> Iterator[Family]:
        """IVF-Flat. Its IVF-PQ decodes the lists and then does the same, and cannot re-rank."""
        data, lists = data.in_halves(), data.settings.lists
        index = self._library.flash_ivf_flat_build(data.base, lists)
        search = _filling(functools.partial(self._library.flash_ivf_flat_search, index))
        settings = f"IVF of fp16 vectors, {lists} lists"
        probed = family(search, data, settings, "nprobe", probe_steps(lists))
        yield probed._replace(bisections=2)  # each number of probes compiles a kernel


class FlashLibCagra:
    def __init__(self, workloads: Workloads) -> None:
        self._library, self.version = _load()
        self._curves = Curves(workloads, self._families)

    def measure(self, cell: Cell) -> Result:
        return self._curves.measure(cell)

    def _families(self, data: Data) -> Iterator[Family]:
        if len(data.base) > _CAGRA_MOST_ROWS:
            raise Unsupported("the build would take minutes")
        index = self._library.flash_cagra_build(data.base)
        for window, width in _CAGRA_WINDOWS:
            options = {"itopk_size": window, "search_width": width}
            search = _filling(functools.partial(self._library.flash_cagra_search, index, **options))
            settings = f"itopk {window}, width {width}"
            yield family(search, data, settings, "max_iterations", graph_steps(window, width))
