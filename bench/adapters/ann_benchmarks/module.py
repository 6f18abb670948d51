"""gpuann for ann-benchmarks. Copy this folder to its ann_benchmarks/algorithms/gpuann."""

from typing import Any

import gpuann
from ann_benchmarks.algorithms.base.module import BaseANN

_METRICS: dict[str, gpuann.Metric] = {"euclidean": "l2", "angular": "cosine"}


class Gpuann(BaseANN):
    def __init__(self, metric: str, device: str) -> None:
        self._metric = _METRICS[metric]
        self._context = gpuann.Context(device)
        self._recall = 0.95

    def fit(self, X: Any) -> None:
        self._index = gpuann.build(X, metric=self._metric, device=self._context)

    def set_query_arguments(self, recall: float) -> None:
        self._recall = recall
        self._index.set_search_defaults(recall=recall)

    def query(self, q: Any, n: int) -> Any:
        ids = self._index.search(q, n).ids[0]
        return ids if ids[-1] >= 0 else ids[ids >= 0]

    def batch_query(self, X: Any, n: int) -> None:
        self._found = self._index.search(X, n).ids

    def get_batch_results(self) -> Any:
        return [ids[ids >= 0] for ids in self._found]

    def get_memory_usage(self) -> float:
        """In KiB. The process's size, which is the default, would leave out the GPU's memory."""
        held = self._context.info()
        return (held.host_bytes + held.gpu_bytes) / 1024

    def done(self) -> None:
        self.__dict__.pop("_index", None)

    def __str__(self) -> str:
        return f"gpuann({self._context.devices}, recall={self._recall})"
