"""Runs gpuann beside each installed peer, on the same data, and writes JSON and Markdown.

The cells are measured in a child process. If a library crashes it, a new one goes on from there.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from multiprocessing.connection import wait
from pathlib import Path

from bench.datasets.photo_sift import write_descriptors
from bench.harness.cells import PARTS, QUERIES, WORKLOADS, Cell, chosen_cells
from bench.harness.report import Report

PEERS = ["torch", "faiss", "flashlib"]

# This process never touches CUDA, so its children may.
_PROCESSES = multiprocessing.get_context("fork")


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 -m bench", description=__doc__)
    add = parser.add_argument
    parts = [part for part in PARTS if part != "sweep"]
    add("--workloads", nargs="*", choices=WORKLOADS, default=list(WORKLOADS), help="default: all")
    add("--parts", nargs="*", choices=parts, default=parts, help="default: all")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all; none if empty")
    add("--sweep", action="store_true", help="also time each forced scan by batch size")
    add("--profile", action="store_true", help="print gpuann's time by stage and by kernel")
    add("--out", type=Path, default=Path("build/bench"), help="folder for results.{json,md}")
    add("--photos", type=Path, default=Path("/usr/share/backgrounds"), help="sift1m's .jpg files")
    add("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"), help="its files")
    add("--cache", type=Path, help="folder that keeps the SIFT descriptors between runs")
    add("--overlap", action="store_true", help="start timing while SIFT still loads the CPU")
    add("--truth-queries", type=int, default=QUERIES, help="queries that recall is taken over")
    add("--restarts", type=int, default=2, help="crashes to go on after (default: 2)")
    add("--tiny", action="store_true", help="a few rows and queries, to check the set-up")
    flags = parser.parse_args()
    if flags.truth_queries < 1:
        parser.error(f"--truth-queries is {flags.truth_queries}, and must be at least 1")
    flags.began = time.time()
    return flags


def measure(
    flags: argparse.Namespace, cells: list[Cell], descriptors: Path, sentinel: int | None
) -> None:
    """The child. `sentinel` turns ready when the process that writes `descriptors` ends."""
    from bench.harness.worker import Worker  # PyTorch takes seconds to import, while SIFT runs

    def wait_for_descriptors() -> Path:
        if sentinel is not None:
            wait([sentinel])
        return descriptors

    report = Report(flags.out, judged=not flags.tiny)
    report.load()
    Worker(flags, cells, report, wait_for_descriptors).run()


def supervise(flags: argparse.Namespace, cells: list[Cell], report: Report, cache: Path) -> bool:
    """True if a child got to the end."""
    descriptors, sentinel = cache / "sift_descriptors.npy", None
    if any(cell.workload == "sift1m" for cell in cells) and not descriptors.exists():
        arguments = flags.photos, descriptors
        sift = _PROCESSES.Process(target=write_descriptors, args=arguments, daemon=True)
        sift.start()
        sentinel = sift.sentinel
    for _ in range(1 + flags.restarts):
        before = dict(report.results)
        child = _PROCESSES.Process(target=measure, args=(flags, cells, descriptors, sentinel))
        child.start()
        child.join()
        report.load()
        if child.exitcode == 0:
            return True
        print(f"the measuring process ended with status {child.exitcode}", flush=True)
        if report.results == before:
            break
    return False


def main() -> int:
    flags = parse_flags()
    report = Report(flags.out, judged=not flags.tiny)
    if "fashion" in flags.workloads and not flags.fashion.is_dir():
        flags.workloads.remove("fashion")
        report.about["fashion"] = f"not run: there is no {flags.fashion}"
    flags.out.mkdir(parents=True, exist_ok=True)
    report.save()
    cells = chosen_cells(flags.parts + ["sweep"] * flags.sweep, flags.workloads)
    with tempfile.TemporaryDirectory() as temporary:
        cache = flags.cache or Path(temporary)
        cache.mkdir(parents=True, exist_ok=True)
        finished = supervise(flags, cells, report, cache)
    print("\n" + report.markdown(), end="")
    ours = [results["gpuann"] for results in report.results.values() if "gpuann" in results]
    return 0 if finished and all(result.value is not None for result in ours) else 1


if __name__ == "__main__":
    sys.exit(main())
