"""An index that grows by chunks, to more rows than the card could hold uncompressed."""

import torch
from torch import Tensor

from bench import gpuann_binding as gpuann
from bench.datasets.truth import NEIGHBOURS, nearest_rows
from bench.datasets.workloads import DEVICE, Data, Topics, Workloads, synchronize
from bench.harness.cells import WORKLOADS, Cell
from bench.harness.results import Result
from bench.harness.timing import seconds, time_search

_LIKE, _DIMENSION = "deep20m", 96
_CHUNK_MILLIONS = 5
_TRUTH_QUERIES = 1000


class Growth:
    def __init__(self, context: gpuann.Context, workloads: Workloads) -> None:
        self._settings = settings = workloads.settings(_LIKE)
        self._chunk_rows = settings.rows * _CHUNK_MILLIONS * 10**6 // WORKLOADS[_LIKE].rows
        self._topics = Topics(_DIMENSION)
        self._queries = self._topics.draw(workloads.queries)
        self._judged = self._queries[:_TRUTH_QUERIES]
        self._true_ids = torch.zeros(
            len(self._judged), NEIGHBOURS, dtype=torch.int64, device=DEVICE
        )
        self._true_distances = torch.full(self._true_ids.shape, torch.inf, device=DEVICE)
        self._index = context.create_index(
            _DIMENSION,
            lists=settings.lists,
            subquantizers=settings.subquantizers,
            probes=settings.probes,
        )
        sample = self._chunk(0)
        self._train_seconds = seconds(lambda: self._index.train(sample))
        self._add_seconds: list[float] = []  # of each chunk

    def measure(self, cell: Cell) -> Result:
        """Grows to the cell's size, and searches."""
        while len(self._add_seconds) * _CHUNK_MILLIONS < cell.amount:
            self._add_chunk()
        data = Data(self._settings, torch.empty(0), self._queries, self._true_ids)
        return time_search(self._index.prepare_search, data, cell, self._describe())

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
