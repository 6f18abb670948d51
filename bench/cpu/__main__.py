"""Runs gpuann's CPU back end beside faiss-cpu, on the same data and threads, and prints a table."""

import argparse
import os
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import faiss
import gpuann

from bench.cpu.contests import Contests, Outcome
from bench.cpu.timing import Figure
from bench.cpu.workloads import WORKLOADS, Data, make_data, read_data
from bench.databases.data_sets import FASHION_FOLDER
from bench.databases.markdown import table

_PARTS = {
    "ivfpq": Contests.ivfpq,
    "exact": Contests.exact,
    "build": Contests.build,
    "recall": Contests.recall,
}
_HEADER = "Workload", "Task", "Batch", "gpuann", "Faiss", "Speed-up", "Goal"


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 -m bench.cpu", description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, help="default: all, unless --files")
    add("--files", nargs="+", type=Path, default=[], help="more workloads: .npy files of vectors")
    add("--parts", nargs="+", choices=_PARTS, default=list(_PARTS), help="default: all")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all")
    add("--fashion", type=Path, default=FASHION_FOLDER, help="the folder of Fashion-MNIST")
    add("--tiny", action="store_true", help="a few rows and queries, to check the set-up")
    flags = parser.parse_args()
    flags.workloads = flags.workloads or ([] if flags.files else list(WORKLOADS))
    if flags.threads < 1:
        parser.error(f"--threads is {flags.threads}, and must be at least 1")
    if "fashion" in flags.workloads and not flags.fashion.is_dir():
        parser.error(f"{flags.fashion} is no folder: give --fashion, or other --workloads")
    return flags


def describe_machine(threads: int) -> str:
    about = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", about)
    simd = "AVX-512" if " avx512f" in about else "AVX2" if " avx2" in about else "no AVX2"
    return (
        f"{model[1] if model else 'Unknown processor'} ({simd}); threads: {threads}; "
        f"gpuann {gpuann.__version__}; Faiss {faiss.__version__}."
    )


def cells(workload: str, outcome: Outcome) -> list[str]:
    def describe(figure: Figure) -> str:
        time = f"{figure.seconds * 1e6:,.1f} µs" if outcome.batch else f"{figure.seconds:.2f} s"
        return f"{time} ({figure.recall:.3f}) {figure.note}".strip()

    speed_up = outcome.theirs.seconds / outcome.ours.seconds
    goal = outcome.goal
    verdict = "" if goal is None else f"{goal}: {'met' if speed_up >= goal else 'missed'}"
    batch = f"{outcome.batch:,}" if outcome.batch else ""
    figures = describe(outcome.ours), describe(outcome.theirs)
    return [workload, outcome.task, batch, *figures, f"{speed_up:.2f}", verdict]


def each_workload(flags: argparse.Namespace) -> Iterator[tuple[str, Data]]:
    for path in flags.files:
        try:
            data = read_data(path)
        except (OSError, ValueError) as error:
            sys.exit(str(error))
        yield path.stem, data
    for name in flags.workloads:
        settings = WORKLOADS[name].tiny() if flags.tiny else WORKLOADS[name]
        yield name, make_data(name, settings, flags.fashion)


def main() -> int:
    flags = parse_flags()
    rows = []
    failed = False
    for name, data in each_workload(flags):
        contests = Contests(data, flags.threads)
        for part in flags.parts:
            try:
                for outcome in _PARTS[part](contests):
                    rows.append(cells(name, outcome))
                    print(*rows[-1], sep="  ", file=sys.stderr, flush=True)
            except (gpuann.Error, RuntimeError, ValueError):  # the other parts may still work
                traceback.print_exc()
                rows.append([name, part, "", "", "", "failed", ""])
                failed = True
    print(describe_machine(flags.threads), "Searches are per query; recall@10 is in brackets.\n")
    print(table(_HEADER, rows))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
