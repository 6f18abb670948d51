"""torch.topk as a peer for k-selection."""

import torch
from torch import Tensor

from bench.datasets.workloads import Workloads
from bench.harness.cells import Cell
from bench.harness.results import Result
from bench.harness.timing import Call, awaited, time_selection


def _prepare_topk(matrix: Tensor, positions: Tensor, values: Tensor) -> Call:
    k = positions.shape[1]
    return awaited(lambda: torch.topk(matrix, k, largest=False, out=(values, positions)))


class Torch:
    def __init__(self, workloads: Workloads) -> None:
        self.version = str(torch.__version__)
        self._workloads = workloads

    def measure(self, cell: Cell) -> Result:
        return time_selection(_prepare_topk, self._workloads.matrix, cell.k)
