"""Measures, in one process, the cells of one engine that the journal does not hold yet."""

import signal
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import torch

from bench.datasets.text import Embeddings
from bench.datasets.workloads import DEVICE, Workloads, synchronize
from bench.engines.cuvs import Cuvs, CuvsCagra, CuvsRabitq
from bench.engines.faiss import Faiss
from bench.engines.flashlib import FlashLib, FlashLibCagra
from bench.engines.gpuann import ForcedScan, Gpuann
from bench.engines.kmeans import CuvsKmeans, FaissKmeans
from bench.engines.torch import Torch
from bench.harness.cells import Cell
from bench.harness.profiling import print_profile
from bench.harness.report import Report
from bench.harness.results import CRASHED, Journal, Result
from bench.harness.timing import Engine, Unsupported, describe_error

_SCANS = ("list-major", "query-major", "residual-tables")
_PROFILED_PARTS = ("defaults", "attributes", "build", "ivfpq", "small", "exact", "select", "cliffs")


class Worker:
    def __init__(self, flags: Namespace, journal: Journal, descriptors: Callable[[], Path]) -> None:
        """`descriptors` waits for the SIFT descriptors, and gives their file."""
        self._flags, self._journal = flags, journal
        self._report = Report(journal, judged=not flags.tiny)
        self._workloads = Workloads(
            descriptors,
            flags.fashion,
            flags.truth_queries,
            flags.tiny,
            flags.cache,
            Embeddings(flags),
        )

    def run_gpuann(self, cells: list[Cell]) -> None:
        ours = Gpuann(
            self._workloads, self._flags.exports if "faiss" in self._flags.peers else None
        )
        self._journal.describe(
            "device", torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU"
        )
        self._journal.describe("gpuann", ours.version)
        self._measure_all("gpuann", ours, cells)
        for scan in _SCANS:
            swept = [cell for cell in cells if cell.part == "sweep"]
            self._measure_all(scan, ForcedScan(ours, scan), swept)
        if self._flags.profile:
            self._profile(ours, cells)  # last, because the profiler slows all later launches

    def run_peer(self, name: str, cells: list[Cell]) -> None:
        makers: dict[str, Callable[[Workloads], Engine]] = {
            "torch": Torch,
            "faiss": lambda workloads: Faiss(workloads, self._flags.exports),
            "cuvs": Cuvs,
            "cuvs-cagra": CuvsCagra,
            "cuvs-rabitq": CuvsRabitq,
            "flashlib": FlashLib,
            "flashlib-cagra": FlashLibCagra,
            "faiss-kmeans": FaissKmeans,
            "cuvs-kmeans": CuvsKmeans,
        }
        try:
            peer = makers[name](self._workloads)
        except Exception as error:
            self._describe_peer(name, f"not run: {describe_error(error)}")
        else:
            self._describe_peer(name, peer.version)
            self._measure_all(name, peer, cells)

    def _describe_peer(self, name: str, text: str) -> None:
        self._journal.describe(name, text)
        print(f"{name}: {text}", flush=True)

    def _measure_all(self, name: str, engine: Engine, cells: list[Cell]) -> None:
        for cell in self._journal.due(name, cells):
            self._measure(name, engine, cell)

    def _measure(self, name: str, engine: Engine, cell: Cell) -> None:
        self._journal.record(cell, name, Result(note=CRASHED))  # stays if the process dies
        signal.alarm(self._flags.cell_limit)  # ends the process, also from within native code
        try:
            result = engine.measure(cell)
        except Exception as error:
            result = Result(
                note=describe_error(error), supported=not isinstance(error, Unsupported)
            )
        lost = _gpu_is_lost()
        signal.alarm(0)
        if lost:
            result = Result(note=f"{CRASHED}: {result.note}")
        self._journal.record(cell, name, result)
        print(
            f"[{time.time() - self._flags.began:5.1f}]", self._report.line(cell, name), flush=True
        )
        if lost:
            raise SystemExit("the GPU is lost to this process")

    def _profile(self, ours: Gpuann, cells: list[Cell]) -> None:
        for cell in cells:
            result = self._journal.results.get(cell, {}).get("gpuann", Result())
            if result.value is None or cell.part not in _PROFILED_PARTS:
                continue
            if cell.part == "attributes" and cell.batch == 1:
                continue
            with ExitStack() as stack:
                for name, (call, stats) in ours.calls(cell, stack).items():
                    print_profile(f"{cell.part} {cell}, {name}", call, stats)


def _gpu_is_lost() -> bool:
    try:
        synchronize()
    except RuntimeError:
        return True
    return False
