"""Faiss as a peer. It searches gpuann's exported index, at its fastest setting for each cell."""

import ctypes
import functools
import importlib
from collections.abc import Iterator
from ctypes import c_bool, c_int64, c_void_p
from pathlib import Path
from typing import Any

from torch import Tensor

from bench.curves.frontier import Family
from bench.curves.measuring import Curves, family, probe_steps
from bench.curves.reranking import by_torch, reranked
from bench.datasets.workloads import DEVICE, Data, Workloads
from bench.engines.gpuann import Gpuann, export_path
from bench.harness.cells import Cell
from bench.harness.results import Result
from bench.harness.timing import Call, Unsupported, awaited, fastest, time_search, time_selection

_TABLE_BYTES = 48 << 10  # of shared memory, which one list's tables must fit
_PLAIN_CODE_BYTES = (1, 2, 3, 4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 56, 64, 96)  # else interleaved
_CURVE_DEPTHS = (32, 128)

# Its Python module lacks k-selection, so these are the C++ functions' own names.
_SELECT_ARGUMENTS = (
    "ERNS0_6TensorIfLi2ELb1ElNS0_6traits16DefaultPtrTraitsEEES5_"
    "RNS1_IlLi2ELb1ElS3_EEbiP11CUstream_st"
)
_SELECTS = {"block": "_ZN5faiss3gpu14runBlockSelect", "warp": "_ZN5faiss3gpu13runWarpSelect"}


def _matrix_view(matrix: Tensor) -> ctypes.Array[c_int64]:
    """A faiss::gpu::Tensor of two dimensions."""
    return (c_int64 * 5)(matrix.data_ptr(), *matrix.stride(), *matrix.shape)


class Faiss:
    def __init__(self, workloads: Workloads, exports: Path) -> None:
        """`exports` is the folder where gpuann has left its indexes."""
        self._faiss = importlib.import_module("faiss")
        self.version = str(self._faiss.__version__)
        self._workloads, self._exports = workloads, exports
        self._resources = self._faiss.StandardGpuResources() if DEVICE == "cuda" else None
        if self._resources:
            self._resources.setDefaultNullStreamAllDevices()  # PyTorch's
        self._curves = Curves(workloads, self._families)
        self._flats = functools.lru_cache(1)(self._make_flats)
        self._read = functools.lru_cache(1)(self._read_export)
        self._ivf_pqs = functools.lru_cache(1)(self._make_ivf_pqs)

    def measure(self, cell: Cell) -> Result:
        if cell.part == "curves":
            return self._curves.measure(cell)
        return fastest(self._selections(cell) if cell.part == "select" else self._searches(cell))

    def _selections(self, cell: Cell) -> Iterator[Result]:
        if self._resources is None:
            raise Unsupported("there is no GPU")
        for name in _SELECTS:
            prepare = functools.partial(self._prepare_select, name)
            yield time_selection(prepare, self._workloads.matrix, cell.k, name)

    def _searches(self, cell: Cell) -> Iterator[Result]:
        data = self._workloads.data(cell.workload)
        if cell.part == "exact":
            for name, index in self._flats(cell.workload).items():
                yield time_search(functools.partial(self._prepare_search, index), data, cell, name)
            return
        has_terms = self._resources and data.settings.metric == "l2"
        for name, index in self._ivf_pqs(self._exported(cell.workload)).items():
            prepare = functools.partial(self._prepare_search, index, probes=data.settings.probes)
            for precomputed in (False, True) if has_terms else (False,):
                if has_terms:
                    index.setPrecomputedCodes(precomputed)
                yield time_search(prepare, data, cell, name + ", precomputed" * precomputed)

    def _families(self, data: Data) -> Iterator[Family]:
        """Faiss cannot re-rank on a GPU, so PyTorch does. Or it scans whole vectors."""
        file = self._exported(data.source)
        efforts = probe_steps(data.settings.lists)
        codes, halves = next(iter(self._ivf_pqs(file).values())), data.in_halves()
        if self._resources and data.settings.metric == "l2":
            codes.setPrecomputedCodes(True)
        for depth in _CURVE_DEPTHS:
            prepare = reranked(
                functools.partial(self._prepare_search, codes), by_torch, halves, depth
            )
            yield family(prepare, data, f"IVF-PQ, re-ranking {depth}", "probes", efforts)
        prepare = functools.partial(self._prepare_search, self._make_ivf_halves(data, file))
        yield family(prepare, data, "IVF of fp16 vectors", "probes", efforts)

    def _exported(self, workload: str) -> Path:
        file = export_path(self._workloads.data(workload), self._exports)
        if not file.exists():
            Gpuann(self._workloads).export(workload, self._exports)
        return file

    def _read_export(self, file: Path) -> Any:
        return self._faiss.read_index(str(file), self._faiss.IO_FLAG_SKIP_PRECOMPUTE_TABLE)

    def _make_ivf_pqs(self, file: Path) -> dict[str, Any]:
        """At each precision whose tables fit."""
        on_cpu = self._read(file)
        if self._resources is None:
            return {"CPU": on_cpu}
        indexes = {}
        for name, entry_bytes in ("fp16", 2), ("fp32", 4):
            if on_cpu.pq.M * on_cpu.pq.ksub * entry_bytes <= _TABLE_BYTES:
                config = self._faiss.GpuIndexIVFPQConfig()
                config.useFloat16LookupTables = name == "fp16"
                config.interleavedLayout = (
                    on_cpu.pq.nbits != 8 or on_cpu.pq.M not in _PLAIN_CODE_BYTES
                )
                indexes[name] = self._faiss.GpuIndexIVFPQ(self._resources, on_cpu, config)
        if not indexes:
            raise Unsupported(f"the tables of {on_cpu.pq.M} sub-quantizers do not fit")
        return indexes

    def _make_flats(self, workload: str) -> dict[str, Any]:
        data = self._workloads.data(workload)
        by_l2 = data.settings.metric == "l2"
        empty = (self._faiss.IndexFlatL2 if by_l2 else self._faiss.IndexFlatIP)(data.base.shape[1])
        names = ("fp16", "fp32") if self._resources else ("CPU",)
        return {name: self._filled(empty, data, half=name == "fp16") for name in names}

    def _make_ivf_halves(self, data: Data, file: Path) -> Any:
        """With the lists of gpuann's index."""
        model, kind = self._read(file), self._faiss.ScalarQuantizer.QT_fp16
        shape = model.quantizer, model.d, model.nlist
        empty = self._faiss.IndexIVFScalarQuantizer(*shape, kind, model.metric_type, False)
        empty.train(data.queries.cpu().numpy())  # a formality: fp16 has nothing to learn
        return self._filled(empty, data, half=False)

    def _filled(self, index: Any, data: Data, half: bool) -> Any:
        if self._resources:
            options = self._faiss.GpuClonerOptions()
            options.useFloat16 = half
            index = self._faiss.index_cpu_to_gpu(self._resources, 0, index, options)
        index.add_c(len(data.base), self._faiss.cast_integer_to_float_ptr(data.base.data_ptr()))
        return index

    def _prepare_search(
        self, index: Any, queries: Tensor, ids: Tensor, distances: Tensor, probes: int = 0
    ) -> Call:
        if probes:
            index.nprobe = probes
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

    def _prepare_select(self, name: str, matrix: Tensor, positions: Tensor, values: Tensor) -> Call:
        extension = ctypes.CDLL(importlib.import_module("faiss._swigfaiss").__file__)
        select = getattr(extension, _SELECTS[name] + _SELECT_ARGUMENTS)
        views = map(_matrix_view, (matrix, values, positions))
        largest, stream = c_bool(False), c_void_p()
        return awaited(functools.partial(select, *views, largest, positions.shape[1], stream))
