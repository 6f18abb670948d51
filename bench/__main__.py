"""Runs gpuann beside each installed peer, on the same data, and writes JSON and Markdown."""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

from bench.engines.peers import PEERS
from bench.harness.cells import CASES, OPTIONAL_PARTS, PARTS, QUERIES, WORKLOADS, chosen_cells
from bench.harness.report import Report
from bench.harness.results import Journal
from bench.harness.supervisor import Supervisor


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"it is {text}, and must be at least 1")
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 -m bench", description=__doc__)
    add = parser.add_argument
    usual = [part for part in PARTS if part not in OPTIONAL_PARTS]
    add("--workloads", nargs="*", choices=WORKLOADS, default=list(WORKLOADS), help="default: all")
    add("--parts", nargs="*", choices=PARTS, default=usual, help="default: all but the last five")
    add("--cases", nargs="*", choices=CASES, default=list(CASES), help="of defaults; default: all")
    add("--only", type=pattern, default="", help="keep the cells whose 'PART CELL' matches")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all; may be empty")
    add("--profile", action="store_true", help="print gpuann's time by stage and by kernel")
    add("--out", type=Path, default=Path("build/bench"), help="folder for the results")
    add("--resume", action="store_true", help="keep the results there, and measure what is missing")
    add("--photos", type=Path, default=Path("/usr/share/backgrounds"), help="sift1m's .jpg files")
    add("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"), help="its files")
    add("--passages", type=Path, help="a prepared file of them (default: the installed packages)")
    add("--models", type=Path, help="folder of the two text models (default: the Hugging Face hub)")
    add("--cache", type=Path, default=Path("build/cache/bench"), help="keeps data between runs")
    add("--prepare", action="store_true", help="only put embeddings and descriptors in the cache")
    add("--overlap", action="store_true", help="start timing while SIFT still loads the CPU")
    add("--truth-queries", type=positive, default=QUERIES, help="queries that recall is taken over")
    add("--cell-limit", type=positive, default=300, help="seconds for one cell (default: 300)")
    add("--peer-limit", type=positive, help="seconds for each peer (default: no limit)")
    add(
        "--restarts", type=int, default=2, help="crashes of each engine to go on after (default: 2)"
    )
    add("--tiny", action="store_true", help="a few rows and queries, to check the set-up")
    flags = parser.parse_args()
    flags.began = time.time()
    return flags


def open_journal(flags: argparse.Namespace) -> Journal:
    flags.out.mkdir(parents=True, exist_ok=True)
    file = flags.out / "journal.jsonl"
    if not (flags.resume or flags.prepare):
        file.unlink(missing_ok=True)
    return Journal(file)


def main() -> int:
    flags = parse_flags()
    journal = open_journal(flags)
    if "fashion" in flags.workloads and not flags.fashion.is_dir():
        flags.workloads.remove("fashion")
        journal.describe("fashion", f"not run: there is no {flags.fashion}")
    cells = chosen_cells(flags.parts, flags.workloads)
    cells = [cell for cell in cells if flags.only.search(f"{cell.part} {cell}")]
    cells = [cell for cell in cells if cell.part != "defaults" or cell.action in flags.cases]
    with tempfile.TemporaryDirectory() as temporary:
        flags.exports = Path(temporary)
        flags.cache.mkdir(parents=True, exist_ok=True)
        finished = Supervisor(flags, journal, cells).run()
    if flags.prepare:
        return 0 if finished else 1

    report = Report(journal, judged=not flags.tiny)
    (flags.out / "results.json").write_text(report.json())
    (flags.out / "results.md").write_text(report.markdown())
    print("\n" + report.markdown(), end="")
    ours = [results["gpuann"] for results in journal.results.values() if "gpuann" in results]
    return 0 if finished and not any(result.failed() for result in ours) else 1


if __name__ == "__main__":
    sys.exit(main())
