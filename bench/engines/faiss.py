"""Faiss as a peer. It searches gpuann's exported index, at its fastest setting for each cell."""

import ctypes
import functools
import importlib
import subprocess
import tempfile
from collections.abc import Iterator
from ctypes import c_bool, c_int64, c_void_p
from pathlib import Path
from typing import Any

from torch import Tensor

from bench import gpuann_binding as gpuann
from bench.datasets.workloads import DEVICE, Workloads
from bench.engines.gpuann import Gpuann
from bench.harness.cells import Cell
from bench.harness.report import Result
from bench.harness.timing import Call, awaited, time_search, time_selection

_MOST_FP32_TABLES = 48  # sub-quantizers whose fp32 tables fit Faiss's 48 KiB of shared memory
_SELECT_HEADER = "include/faiss/gpu/utils/Tensor.cuh"


class Faiss:
    def __init__(self, workloads: Workloads, ours: Gpuann) -> None:
        self._faiss = importlib.import_module("faiss")
        self.version = str(self._faiss.__version__)
        self._workloads, self._ours = workloads, ours
        self._resources = self._faiss.StandardGpuResources() if DEVICE == "cuda" else None
        folders = Path(str(self._faiss.__file__)).parents
        self._prefix = next((at for at in folders if (at / _SELECT_HEADER).exists()), None)
        if self._prefix is None:
            self.version += ", without the GPU headers that its k-selection needs"
        self._indexes = functools.cache(self._make_indexes)

    def runs(self, cell: Cell) -> bool:
        if cell.part == "select":
            return self._prefix is not None and DEVICE == "cuda"
        return cell.part in ("ivfpq", "small", "exact")

    def measure(self, cell: Cell) -> Result:
        results = self._selections(cell) if cell.part == "select" else self._searches(cell)
        return min(results, key=lambda result: result.value or 0.0)

    def _selections(self, cell: Cell) -> Iterator[Result]:
        for name in "block", "warp":
            prepare = functools.partial(self._prepare_select, name == "warp")
            yield time_selection(prepare, self._workloads.matrix, cell.k, name)

    def _searches(self, cell: Cell) -> Iterator[Result]:
        data = self._workloads.data(cell.workload)
        flat = cell.part == "exact"
        has_terms = self._resources and not flat and data.settings.metric == gpuann.METRIC_L2
        for name, index in self._indexes(cell.workload, flat).items():
            prepare = functools.partial(self._prepare_search, index)
            for precomputed in (False, True) if has_terms else (False,):
                if has_terms:
                    index.setPrecomputedCodes(precomputed)
                yield time_search(prepare, data, cell, name + ", precomputed" * precomputed)

    def _make_indexes(self, workload: str, flat: bool) -> dict[str, Any]:
        """The workload's index at each precision that Faiss offers for it."""
        on_cpu = self._flat(workload) if flat else self._exported(workload)
        if self._resources is None:
            return {"CPU": on_cpu}
        indexes = {}
        for half in (True, False) if flat or on_cpu.pq.M <= _MOST_FP32_TABLES else (True,):
            options = self._faiss.GpuClonerOptions()
            options.useFloat16 = half
            index = self._faiss.index_cpu_to_gpu(self._resources, 0, on_cpu, options)
            if not flat:
                index.nprobe = on_cpu.nprobe
            indexes["fp16" if half else "fp32"] = index
        return indexes

    def _flat(self, workload: str) -> Any:
        data = self._workloads.data(workload)
        by_l2 = data.settings.metric == gpuann.METRIC_L2
        index = (self._faiss.IndexFlatL2 if by_l2 else self._faiss.IndexFlatIP)(data.base.shape[1])
        index.add(data.base.cpu().numpy())
        return index

    def _exported(self, workload: str) -> Any:
        saved = self._ours.index(Cell("ivfpq", workload)).to_bytes(gpuann.FORMAT_FAISS)
        index = self._faiss.deserialize_index(saved, self._faiss.IO_FLAG_SKIP_PRECOMPUTE_TABLE)
        index.nprobe = self._workloads.data(workload).settings.probes
        return index

    def _prepare_search(self, index: Any, queries: Tensor, ids: Tensor, distances: Tensor) -> Call:
        floats = self._faiss.cast_integer_to_float_ptr
        search = functools.partial(
            index.search_c,
            len(queries),
            floats(queries.data_ptr()),
            ids.shape[1],
            floats(distances.data_ptr()),
            self._faiss.cast_integer_to_idx_t_ptr(ids.data_ptr()),
        )
        search.__dict__["buffers"] = queries, ids, distances  # Faiss has only their addresses
        return awaited(search) if ids.is_cuda else search

    def _prepare_select(
        self, by_warp: bool, matrix: Tensor, positions: Tensor, values: Tensor
    ) -> Call:
        select = functools.partial(
            self._select_library.select_smallest,
            c_bool(by_warp),
            *map(c_int64, (*matrix.shape, positions.shape[1])),
            *(c_void_p(buffer.data_ptr()) for buffer in (matrix, positions, values)),
        )
        return awaited(select)

    @functools.cached_property
    def _select_library(self) -> ctypes.CDLL:
        source = Path(__file__).with_name("faiss_select.cu")
        with tempfile.TemporaryDirectory() as folder:
            output = f"{folder}/faiss_select.so"
            paths = f"-I{self._prefix}/include", f"-L{self._prefix}/lib"
            command = "nvcc", "-shared", "-Xcompiler=-fPIC", *paths, source, "-lfaiss", "-o", output
            subprocess.run(command, check=True)
            return ctypes.CDLL(output)
