"""The graph of every row's nearest other rows."""

import functools

import gpuann
import torch

from bench.datasets.truth import nearest_rows, recall
from bench.datasets.workloads import DEVICE, Data
from bench.harness.cells import Cell
from bench.harness.results import Result
from bench.harness.timing import median_ms

_JUDGED_ROWS = 2000


def time_graph(context: gpuann.Context, data: Data, cell: Cell) -> Result:
    """Recall is over rows that are evenly spaced."""
    base, metric = data.base, data.settings.metric
    graph = functools.partial(gpuann.knn_graph, base, cell.k, metric=metric, device=context)
    rows = torch.arange(0, len(base), max(1, len(base) // _JUDGED_ROWS), device=DEVICE)
    found = graph().ids[rows]
    if (found == rows[:, None]).any():
        raise ValueError("a row is its own neighbour")
    nearest = nearest_rows(base, base[rows], cell.k + 1)
    others_first = (nearest == rows[:, None]).int().argsort(dim=1, stable=True)
    truth = nearest.gather(1, others_first[:, : cell.k])
    return Result(median_ms([graph], cell)[0], recall(found, truth))
