"""An index that grows by chunks, to more rows than the card could hold uncompressed."""

import functools
from typing import Any, NamedTuple

import gpuann
import torch
from torch import Tensor

from bench.curves.measuring import fewest_probes
from bench.datasets.truth import NEIGHBOURS, nearest_rows
from bench.datasets.workloads import DEVICE, Data, Topics, Workloads, synchronize
from bench.harness import prepared
from bench.harness.cells import GOALS, GROWING, WORKLOADS, Cell
from bench.harness.results import Result
from bench.harness.timing import seconds, time_search
from bench.serving.defaults import describe_model

_TRUTH_QUERIES = 1000
_MOST_PROBES = 1024


class _Rows(NamedTuple):
    like: str  # the workload whose kind of rows they are
    dimension: int
    chunk_millions: int
    automatic: bool  # or else it has that workload's IVF-PQ and probes


_ROWS = {"deep200m": _Rows("deep20m", 96, 5, False), "embed100m": _Rows("embed1m", 768, 2, True)}


class Growth:
    def __init__(self, context: gpuann.Context, workloads: Workloads, name: str) -> None:
        self._rows = rows = _ROWS[name]
        self._settings = settings = workloads.settings(rows.like)
        self._chunk_rows = settings.rows * rows.chunk_millions * 10**6 // WORKLOADS[rows.like].rows
        self._topics = Topics(rows.dimension)
        self._queries = self._topics.draw(workloads.queries)
        self._judged = self._queries[:_TRUTH_QUERIES]
        self._true_ids = torch.zeros(
            len(self._judged), NEIGHBOURS, dtype=torch.int64, device=DEVICE
        )
        self._true_distances = torch.full(self._true_ids.shape, torch.inf, device=DEVICE)
        options: dict[str, Any] = {
            "lists": settings.lists,
            "subquantizers": settings.subquantizers,
            "probes": settings.probes,
        }
        if rows.automatic:
            options = {
                "kind": "auto",
                "second_list": False,
                "expected_rows": self._chunk_rows * GROWING[name][-1] // rows.chunk_millions,
            }
        self._index = gpuann.Index(rows.dimension, device=context, refine=False, **options)
        sample = self._chunk(0)
        self._train_seconds = seconds(lambda: self._index.train(sample))
        self._add_seconds: list[float] = []  # of each chunk

    def measure(self, cell: Cell) -> Result:
        """Grows to the cell's size, and searches."""
        while len(self._add_seconds) * self._rows.chunk_millions < cell.amount:
            self._add_chunk()
        data = Data(self._settings, torch.empty(0), self._queries, self._true_ids)
        search, note = prepared.searches(self._index), self._describe()
        if not self._rows.automatic:
            return time_search(search, data, cell, note)
        probes = fewest_probes(search, data, _MOST_PROBES, GOALS[cell].recall)
        note += f"; {describe_model(self._index)}, {probes} probes"
        return time_search(functools.partial(search, probes=probes), data, cell, note)

    def _chunk(self, number: int) -> Tensor:
        torch.manual_seed(2 + number)  # the queries have seed 1
        rows = self._topics.draw(self._chunk_rows)
        synchronize()
        return rows

    def _add_chunk(self) -> None:
        number = len(self._add_seconds)
        rows = self._chunk(number)
        self._add_seconds.append(seconds(lambda: self._index.add(rows)))
        self._merge_truth(rows, first_id=number * self._chunk_rows)

    def _merge_truth(self, rows: Tensor, first_id: int) -> None:
        nearest = nearest_rows(rows, self._judged)
        distances = (rows[nearest] - self._judged[:, None]).square().sum(2)
        both = torch.cat([self._true_distances, distances], 1)
        self._true_distances, places = both.topk(NEIGHBOURS, largest=False)
        self._true_ids = torch.cat([self._true_ids, nearest + first_id], 1).gather(1, places)

    def _describe(self) -> str:
        info, added = self._index.info(), sum(self._add_seconds)
        times = (
            f"train {self._train_seconds:.2f} s, add {added:.2f} s, "
            f"{1e9 * added / info.rows:.1f} ns a row, slowest chunk {max(self._add_seconds):.2f} s"
        )
        gpu, host = info.gpu_row_bytes / info.rows, info.host_bytes / info.rows
        return f"{times}; {gpu:.1f} bytes a row on the GPU, {host:.1f} on the host"
