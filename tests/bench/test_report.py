"""The benchmark's journal and verdicts. No time is measured."""

import pytest

from bench.harness.cells import EXACT, FIXED_PROBES, QUERIES, chosen_cells
from bench.harness.report import Report
from bench.harness.results import CRASHED, Fit, Journal, Point, Result

CLIFFS = chosen_cells(["cliffs"], [])
DEFAULTS = {cell.action: cell for cell in chosen_cells(["defaults"], ["text768"])}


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


def test_a_crash_in_one_default_case_leaves_the_others_due(journal):
    first, *others = DEFAULTS.values()
    journal.record(first, "gpuann", Result(note=CRASHED))
    assert journal.due("gpuann", [first, *others]) == others


@pytest.mark.parametrize(
    ("case", "result", "said"),
    [
        ("k100", Result(3, 0.96, baselines={EXACT: 2.6}), "1.2x exact met | 1.15 times exact"),
        ("k100", Result(3, 0.96, baselines={EXACT: 2.4}), "1.2x exact MISSED"),
        ("k100", Result(3, 0.94, baselines={EXACT: 30}), "1.2x exact MISSED"),
        ("plain", Result(1.2, 0.96, baselines={FIXED_PROBES: 1}), "1.3x fixed probes met"),
        ("plain", Result(1.4, 0.96, baselines={FIXED_PROBES: 1}), "1.3x fixed probes MISSED"),
        ("plain", Result(1.4, 0.96), "1.3x fixed probes not measured"),
        ("drift", Result(1, 0.96, training_due=False), "due MISSED"),
        ("drift", Result(1, 0.96, training_due=True), "due met"),
    ],
)
def test_a_default_search_is_judged_against_its_baselines(journal, case, result, said):
    journal.record(DEFAULTS[case], "gpuann", result)
    assert said in Report(journal, judged=True).line(DEFAULTS[case], "gpuann")


def test_k_means_is_compared_by_the_fastest_fit_that_reaches_an_error(journal, tmp_path):
    cell = next(cell for cell in chosen_cells(["toolbox"], ["text768"]) if cell.k == 1000)
    fits = {
        "gpuann": [Fit(20, 1.003, "a"), Fit(10, 1.015, "b"), Fit(50, 1.0, "c")],
        "faiss-kmeans": [Fit(25, 1.018, "d"), Fit(90, 1.008, "e")],
        "cuvs-kmeans": [Fit(70, 1.004, "f"), Fit(60, 1.009, "g")],
    }
    for engine, own in fits.items():
        journal.record(cell, engine, Result(1, fits=own))
    table = Report(Journal(tmp_path / "journal.jsonl"), judged=True).markdown()
    assert [line[2:-2].split(" | ")[2:] for line in table.splitlines()[-4:]] == [
        ["20 (a)", "not reached", "not reached", "3x: no peer reached the error"],
        ["20 (a)", "not reached", "70 (f)", "3x met (3.50x)"],
        ["20 (a)", "90 (e)", "60 (g)", "3x met (3.00x)"],
        ["10 (b)", "25 (d)", "60 (g)", "3x MISSED (2.50x)"],
    ]


def test_every_cell_of_the_stand_in_says_so():
    cells = chosen_cells(["defaults", "curves", "sweep"], ["text1536"])
    assert {str(cell).partition(")")[0] for cell in cells} == {"text1536 (stand-in"}
