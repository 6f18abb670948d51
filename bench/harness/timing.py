"""Times calls that return complete results, and checks those results."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from bench.datasets.truth import recall
from bench.datasets.workloads import DEVICE, Data, synchronize
from bench.harness.cells import Cell
from bench.harness.results import Result

Call = Callable[[], object]

# Binds the input, the ids or positions, and the distances or values, outside the timed region.
Prepare = Callable[[Tensor, Tensor, Tensor], Call]

_FEWEST_TURNS, _MOST_TURNS = 3, 200
_BUDGET_SECONDS = 0.1
_SHORTER_BUDGETS = {
    "defaults": 0.03,
    "attributes": 0.03,
    "curves": 0.01,
    "cliffs": 0.01,
}  # of parts with many figures
_CLIFF_TURNS = {1: 100, 16: 20, 256: 5}  # fixed, so that all engines answer the same queries
_CHECKED_SELECTION_ROWS = 256
_RECALL_TOLERANCE = 0.01  # that a peer may give up for speed


class Engine(Protocol):
    """gpuann or a peer."""

    version: str

    def measure(self, cell: Cell) -> Result: ...


class Unsupported(Exception):
    """The engine cannot run this cell, or not on this machine."""


def describe_error(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


def awaited(queue_work: Call) -> Call:
    """Turns a call that only queues work on the GPU into one that finishes it."""

    def call() -> None:
        queue_work()
        synchronize()

    return call


def seconds(call: Call) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def _has_enough(times: list[float], cell: Cell, turns: int | None) -> bool:
    if turns:
        return len(times) >= turns
    budget = _SHORTER_BUDGETS.get(cell.part, _BUDGET_SECONDS)
    if len(times) < _FEWEST_TURNS:
        return sum(times) >= _FEWEST_TURNS * budget  # long calls vary little
    return len(times) >= _MOST_TURNS or sum(times) >= budget


def median_ms(calls: Sequence[Call], cell: Cell, turns: int | None = None) -> tuple[float, int]:
    """Goes round `calls` after a warm-up. Also gives how many of them ran."""
    calls[0]()
    times: list[float] = []
    while not _has_enough(times, cell, turns):
        times.append(seconds(calls[(len(times) + 1) % len(calls)]))
    return 1e3 * statistics.median(times), min(len(times) + 1, len(calls))


def poisoned_outputs(rows: int, k: int, device: str) -> tuple[Tensor, Tensor]:
    outputs = (
        torch.full((rows, k), -2, dtype=torch.int64, device=device),
        torch.full((rows, k), torch.nan, device=device),
    )
    synchronize()
    return outputs


def search_calls(
    prepare: Prepare, data: Data, cell: Cell, turns: int | None = None
) -> tuple[list[Call], list[Tensor]]:
    """Calls for successive batches, so that none finds its lists in cache; and the ids of each."""
    device = "cpu" if cell.buffers == "host" else DEVICE
    batch = min(cell.batch, len(data.queries))
    count = batch * min(len(data.queries) // batch, turns or _MOST_TURNS)
    buffers = data.queries[:count].to(device), *poisoned_outputs(count, cell.k, device)
    batches = list(zip(*(torch.split(buffer, batch) for buffer in buffers), strict=True))
    return [prepare(*batch) for batch in batches], [ids for _, ids, _ in batches]


def timed_ids(
    prepare: Prepare, data: Data, cell: Cell, turns: int | None = None
) -> tuple[float, Tensor]:
    """Milliseconds, and the ids of the queries that ran. `turns` fixes the number of calls."""
    if cell.part == "cliffs":
        turns = _CLIFF_TURNS.get(cell.batch)
    calls, ids = search_calls(prepare, data, cell, turns)
    milliseconds, ran = median_ms(calls, cell, turns)
    return milliseconds, torch.cat(ids[:ran])


def time_search(
    prepare: Prepare, data: Data, cell: Cell, note: str = "", turns: int | None = None
) -> Result:
    milliseconds, ids = timed_ids(prepare, data, cell, turns)
    return Result(milliseconds, recall(ids, data.truth), note)


def fastest(results: Iterable[Result]) -> Result:
    """Of a peer's settings for one cell, leaving out those that lose much recall."""
    tried = list(results)
    floor = max(result.recall or 0.0 for result in tried) - _RECALL_TOLERANCE
    return min((each for each in tried if (each.recall or 0.0) >= floor), key=Result.measured)


def search_recall(prepare: Prepare, data: Data, cell: Cell) -> float:
    calls, ids = search_calls(prepare, data, cell)
    calls[0]()
    return recall(ids[0], data.truth)


def selection_call(prepare: Prepare, matrix: Tensor, k: int) -> tuple[Call, Tensor, Tensor]:
    positions, values = poisoned_outputs(len(matrix), k, DEVICE)
    return prepare(matrix, positions, values), positions, values


def time_selection(prepare: Prepare, matrix: Tensor, k: int, note: str = "") -> Result:
    call, positions, values = selection_call(prepare, matrix, k)
    milliseconds, _ = median_ms([call], Cell("select"))
    rows = slice(None, None, max(1, len(matrix) // _CHECKED_SELECTION_ROWS))
    wanted = matrix[rows].sort().values[:, :k]
    pointed_at = matrix[rows].gather(1, positions[rows].clamp(0, matrix.shape[1] - 1))
    if not (values[rows].equal(wanted) and pointed_at.equal(wanted)):
        raise ValueError(f"the selection is wrong (it took {milliseconds:.3f} ms)")
    return Result(milliseconds, note=note)
