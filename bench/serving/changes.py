"""Upserts and removals, and what many of them do to an index."""

import statistics

import gpuann
import torch

from bench.datasets.workloads import DEVICE, Data, synchronize
from bench.harness import prepared
from bench.harness.cells import Cell
from bench.harness.results import Result
from bench.harness.timing import seconds, time_search

_MOST_BATCHES = 500
_TIMED_SHARE = 0.25  # of the rows, so that removing them leaves the index about its size
_REPLACEMENTS = 10
_STRIDE = 7919  # between an id and the row that replaces its vector


class Changes:
    """Each measurement works on an index of its own, which has the model of `original`."""

    def __init__(self, context: gpuann.Context, original: gpuann.Index, data: Data) -> None:
        self._context, self._data = context, data
        self._model = original.to_bytes("model")

    def time_batches(self, cell: Cell) -> Result:
        rows = len(self._data.base)
        median = statistics.median(self._time_calls(cell, rows))
        return Result(self._batch(cell) / median / 1e6, note=f"{1e3 * median:.3f} ms a batch")

    def time_one_row(self, cell: Cell) -> Result:
        rows = round(len(self._data.base) * cell.amount / 100)
        times = [1e6 * time for time in self._time_calls(cell, rows)]
        return Result(statistics.median(times), note=f"{rows} rows; the slowest {max(times):.0f}")

    def after_replacing(self, cell: Cell) -> dict[str, Result]:
        """By name, figures of an index whose rows end as they began, over those of a fresh one."""
        rows = len(self._data.base)
        with self._filled(rows) as index:
            fresh, fresh_ms = index.info(), self._search(index, cell).measured()
            for turn in reversed(range(_REPLACEMENTS)):
                for call in self._calls(index, cell, "upsert", rows, rows, turn * _STRIDE):
                    call()
            used, search = index.info(), self._search(index, cell)
        note = f"{search.value:.3f} ms against {fresh_ms:.3f}"
        results = {"search time": Result(search.measured() / fresh_ms, search.recall, note)}
        for name, field in ("GPU memory", "gpu_row_bytes"), ("host memory", "host_bytes"):
            before, after = getattr(fresh, field), getattr(used, field)
            note = f"{after / 1e6:.1f} MB against {before / 1e6:.1f}"
            results[name] = Result(after / before if before else None, note=note)
        return results

    def _search(self, index: gpuann.Index, cell: Cell) -> Result:
        return time_search(prepared.searches(index), self._data, cell)

    def _batch(self, cell: Cell) -> int:
        return min(cell.batch, len(self._data.queries))

    def _filled(self, rows: int) -> gpuann.Index:
        index = gpuann.load(self._model, device=self._context)
        index.add(self._data.base[:rows])
        return index

    def _calls(
        self, index: gpuann.Index, cell: Cell, action: str, rows: int, count: int, shift: int
    ) -> list[prepared.Call]:
        """They change `count` random ids below `rows`. Id i is given row i + `shift`."""
        torch.manual_seed(shift)
        ids = torch.randperm(rows, device=DEVICE)[:count]
        vectors = self._data.base[(ids + shift) % len(self._data.base)]
        device = "cpu" if cell.buffers == "host" else DEVICE
        batches = (torch.split(buffer.to(device), self._batch(cell)) for buffer in (vectors, ids))
        synchronize()
        return [
            prepared.upsert(index, vectors, ids)
            if action == "upsert"
            else prepared.remove(index, ids)
            for vectors, ids in zip(*batches, strict=True)
        ]

    def _time_calls(self, cell: Cell, rows: int) -> list[float]:
        """The seconds of each call but the first."""
        count = min(int(rows * _TIMED_SHARE), _MOST_BATCHES * self._batch(cell))
        with self._filled(rows) as index:
            calls = self._calls(index, cell, cell.action, rows, count, _STRIDE)
            times = [seconds(call) for call in calls]
            if index.info().rows != (rows if cell.action == "upsert" else rows - count):
                raise ValueError(f"the index has {index.info().rows} rows afterwards")
        return times[1:]
