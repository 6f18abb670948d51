"""torch.topk as a peer for k-selection."""

import torch
from cells import Cell
from report import Result
from timing import Call, awaited, time_selection
from torch import Tensor
from workloads import Workloads


def _prepare_topk(matrix: Tensor, positions: Tensor, values: Tensor) -> Call:
    k = positions.shape[1]
    return awaited(lambda: torch.topk(matrix, k, largest=False, out=(values, positions)))


class Torch:
    def __init__(self, workloads: Workloads) -> None:
        self.version = str(torch.__version__)
        self._workloads = workloads

    def runs(self, cell: Cell) -> bool:
        return cell.part == "select"

    def measure(self, cell: Cell) -> Result:
        return time_selection(_prepare_topk, self._workloads.matrix, cell.k)
