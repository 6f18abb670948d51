"""FlashLib as a peer. It builds an index of its own, under L2."""

import functools
import importlib.util
import sys
from collections.abc import Callable
from typing import Any
from unittest.mock import Mock

from torch import Tensor

from bench.datasets.workloads import DEVICE, Workloads, synchronize
from bench.harness.cells import QUERIES, Cell
from bench.harness.report import Result
from bench.harness.timing import Call, Prepare, search_recall, seconds, time_search

# Without the CuTe DSL these cannot be imported, and the Triton kernels take every cell.
_CUTE_MODULES = (
    "kmeans.cutedsl",
    "knn.cutedsl",
    "ivf_pq.cutedsl.shared_lut",
    "ivf_pq.cutedsl.decode_gemm",
)


def _filling(search: Callable[[Tensor, int], tuple[Tensor, Tensor]]) -> Prepare:
    """FlashLib takes queries on the device, and returns new tensors there."""

    def prepare(queries: Tensor, ids: Tensor, distances: Tensor) -> Call:
        def call() -> None:
            found_distances, found_ids = search(queries.to(DEVICE), ids.shape[1])
            distances.copy_(found_distances)
            ids.copy_(found_ids.long())
            synchronize()

        return call

    return prepare


class FlashLib:
    def __init__(self, workloads: Workloads) -> None:
        self._library = importlib.import_module("flashlib")
        self.version = str(self._library.__version__)
        if importlib.util.find_spec("cutlass") is None:
            self.version += ", Triton kernels only"
            sys.modules |= {f"flashlib.primitives.{name}": Mock() for name in _CUTE_MODULES}
        self._workloads = workloads
        self._index = functools.cache(self._build)

    def runs(self, cell: Cell) -> bool:
        return cell.part in ("build", "ivfpq", "exact") and cell.batch == QUERIES

    def measure(self, cell: Cell) -> Result:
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
