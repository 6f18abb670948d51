"""FlashLib as a peer. It builds indexes of its own, under L2."""

import functools
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from bench.curves.frontier import Family
from bench.curves.measuring import Curves, family, graph_steps, probe_steps
from bench.datasets.workloads import DEVICE, Data, Workloads, synchronize
from bench.harness.cells import Cell
from bench.harness.results import Result
from bench.harness.timing import Call, Unsupported, search_recall, seconds, time_search

_CAGRA_MOST_ROWS = 2_000_000  # past this it builds by searching IVF-PQ for every row
_CAGRA_WINDOWS = ((32, 1), (64, 1), (128, 2), (256, 4))  # and widths; each compiles a kernel


def _filling(search: Callable[..., tuple[Tensor, Tensor]]) -> Callable[..., Call]:
    """FlashLib takes queries on the device, and returns new tensors there."""

    def prepare(queries: Tensor, ids: Tensor, distances: Tensor, **options: int) -> Call:
        def call() -> None:
            found_distances, found_ids = search(queries.to(DEVICE), k=ids.shape[1], **options)
            distances.copy_(found_distances)
            ids.copy_(found_ids.long())
            synchronize()

        return call

    return prepare


def _load() -> tuple[Any, str]:
    """The library and its version."""
    library = importlib.import_module("flashlib")
    limited = importlib.util.find_spec("cutlass") is None
    return library, library.__version__ + ", Triton kernels only" * limited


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
            knn = self._library.flash_knn
            return time_search(_filling(lambda queries, k: knn(queries, data.base, k)), data, cell)
        index = self._index(cell.workload)  # also compiles the kernels of a build
        search = self._library.flash_ivf_pq_search
        prepare = _filling(functools.partial(search, index, nprobe=data.settings.probes))
        if cell.part == "ivfpq":
            return time_search(prepare, data, cell)
        took = seconds(lambda: self._build(cell.workload))
        return Result(took, search_recall(prepare, data, cell))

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
