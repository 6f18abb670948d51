"""Measures, in one process, every chosen cell that the report does not hold yet."""

import functools
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from bench.datasets.workloads import DEVICE, Workloads, synchronize
from bench.engines.faiss import Faiss
from bench.engines.flashlib import FlashLib
from bench.engines.gpuann import SCANS, ForcedScan, Gpuann
from bench.engines.torch import Torch
from bench.harness.cells import DATABASE_PARTS, Cell
from bench.harness.profiling import print_profile
from bench.harness.report import Report, Result
from bench.harness.timing import Engine

_CRASHED = "the process ended here"


class Worker:
    def __init__(
        self, flags: Namespace, cells: list[Cell], report: Report, descriptors: Callable[[], Path]
    ) -> None:
        """`descriptors` waits for the SIFT descriptors, and gives their file."""
        self._flags, self._cells, self._report = flags, cells, report
        self._descriptors = descriptors
        self._workloads = Workloads(descriptors, flags.fashion, flags.truth_queries, flags.tiny)
        self._ours = Gpuann(self._workloads)

    def run(self) -> None:
        self._report.about["device"] = torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU"
        self._report.about["gpuann"] = self._ours.version
        if not self._flags.overlap:
            self._descriptors()
        for name, engine in self._engines():
            for cell in self._cells:
                if engine.runs(cell) and self._is_due(name, cell):
                    self._measure(name, engine, cell)
        if self._flags.profile:
            self._profile()  # last, because the profiler slows all later launches

    def _engines(self) -> Iterator[tuple[str, Engine]]:
        yield "gpuann", self._ours
        for name, scan in SCANS.items():
            yield name, ForcedScan(self._ours, scan)
        peers: dict[str, Callable[[Workloads], Engine]] = {
            "torch": Torch,
            "faiss": functools.partial(Faiss, ours=self._ours),
            "flashlib": FlashLib,
        }
        for name in self._flags.peers:
            try:
                peer = peers[name](self._workloads)
            except Exception as error:
                self._note_peer(name, f"not run: {_describe(error)}")
            else:
                self._note_peer(name, peer.version)
                yield name, peer

    def _note_peer(self, name: str, text: str) -> None:
        self._report.about[name] = text
        self._report.save()
        print(f"{name}: {text}", flush=True)

    def _is_due(self, name: str, cell: Cell) -> bool:
        """False if the cell has a result, or one of the same part and workload crashed."""
        return not any(
            other == cell or results[name].note.startswith(_CRASHED)
            for other, results in self._report.results.items()
            if name in results and (other.part, other.workload) == (cell.part, cell.workload)
        )

    def _measure(self, name: str, engine: Engine, cell: Cell) -> None:
        self._report.record(cell, name, Result(note=_CRASHED))  # stays if the process dies
        try:
            result = engine.measure(cell)
        except Exception as error:
            result = Result(note=_describe(error))
        lost = _gpu_is_lost()
        if lost:
            result = Result(note=f"{_CRASHED}: {result.note}")
        self._report.record(cell, name, result)
        print(
            f"[{time.time() - self._flags.began:5.1f}]", self._report.line(cell, name), flush=True
        )
        if lost:
            raise SystemExit("the GPU is lost to this process")

    def _profile(self) -> None:
        for cell in self._cells:
            result = self._report.results.get(cell, {}).get("gpuann", Result())
            if result.value is not None and cell.part not in ("memory", "sweep", *DATABASE_PARTS):
                for name, (call, timings) in self._ours.calls(cell).items():
                    print_profile(f"{cell.part} {cell}, {name}", call, timings)


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


def _gpu_is_lost() -> bool:
    try:
        synchronize()
    except RuntimeError:
        return True
    return False
