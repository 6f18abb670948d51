"""The benchmark's journal and verdicts. No time is measured."""

import pytest

from bench.harness.cells import QUERIES, chosen_cells
from bench.harness.report import Report
from bench.harness.results import CRASHED, Journal, Point, Result

CLIFFS = chosen_cells(["cliffs"], [])


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal.jsonl")


def test_another_process_reads_the_last_result_of_each_cell(journal, tmp_path):
    result = Result(1.5, 0.9, curve=[Point(0.9, 1.5, "8 probes")])
    journal.record(CLIFFS[0], "gpuann", Result(note=CRASHED))
    journal.record(CLIFFS[0], "gpuann", result)
    assert Journal(tmp_path / "journal.jsonl").results == {CLIFFS[0]: {"gpuann": result}}


def test_a_crash_costs_only_that_engine_and_that_workload(journal):
    journal.record(CLIFFS[0], "faiss", Result(note=CRASHED))
    others = [cell for cell in CLIFFS if cell.workload != CLIFFS[0].workload]
    assert journal.due("faiss", CLIFFS) == others
    assert journal.due("gpuann", CLIFFS) == CLIFFS


@pytest.mark.parametrize(
    ("batch", "faiss", "entry"),
    [
        (QUERIES, Result(10, 0.81), "2 (5.0x)"),
        (QUERIES, Result(9, 0.81), "**2 (4.5x)**"),
        (QUERIES, Result(20, 0.83), "**2 (10.0x), less recall**"),
        (QUERIES, Result(supported=False), "2 (n/a)"),
        (1, Result(2.2, 0.8), "2 (1.1x)"),
        (1, Result(1.8, 0.8), "**2 (0.9x)**"),
    ],
)
def test_the_table_of_cliffs_marks_each_miss(journal, batch, faiss, entry):
    cell = next(cell for cell in CLIFFS if cell.batch == batch)
    journal.record(cell, "gpuann", Result(2, 0.8))
    journal.record(cell, "faiss", faiss)
    assert f"| {cell.workload} | 10 | {entry} |" in Report(journal, judged=True).markdown()
