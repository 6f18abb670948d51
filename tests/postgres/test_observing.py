"""What an operator can see: a plan's work, and an index's recall."""

import numpy as np
import pytest
from brute_force import Truth, mean_recall
from pg_support import QUICK_MODEL, TRAINING_ROWS, literal, ordered, points
from processes import kill

QUERY = points(1, seed=1)[0]


def scan_of(db, statement):
    [run] = db.value(f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}")
    return run["Plan"]["Plans"][0]["Plans"][0]


@pytest.mark.parametrize(("storage", "source"), [("device", "memory"), ("pages", "pages")])
def test_explain_shows_the_device_the_work_and_a_load(db, storage, source):
    db.create_table(points(TRAINING_ROWS))
    db.create_index(options=f"{QUICK_MODEL}, vector_storage = {storage}")
    kill(db.search_process().pid)
    db.run("SET gpuann.probes = 3; SET gpuann.rerank_factor = 2")
    cold, warm = (scan_of(db, ordered(QUERY)) for _ in range(2))
    assert cold["Index Loads"] == 1 and cold["Load Time"] > 0
    assert warm["Index Loads"] == warm["Load Time"] == warm["Searches Of Pages"] == 0
    assert (warm["Device"], warm["Re-ranked From"]) == (db.search_process().device, source)
    assert (warm["Probes"], warm["Rows Re-ranked"], warm["Fallback"]) == (3, 24, "")
    assert 24 < warm["Rows Scanned"] < TRAINING_ROWS / 2


def test_explain_says_why_the_pages_answered(db, catalogue, configure):
    configure(devices="cuda:99")
    report = "\n".join(db.column(f"EXPLAIN ANALYZE {ordered(QUERY, table=catalogue)}"))
    reason = report.partition("Fallback: ")[2].splitlines()[0]
    assert reason and reason in db.take_warnings()
    assert "Searches Of Pages: 1" in report and "Device" not in report


def test_the_recall_is_that_of_the_sessions_searches(db, catalogue):
    queries = points(50, seed=2)
    measure = "SELECT gpuann_recall('catalogue_index', %s::vector[])", list(map(literal, queries))
    db.run("SET gpuann.probes = 1; SET gpuann.rerank_factor = 1")
    true_recall = mean_recall(db, Truth(db, catalogue), queries, table=catalogue)
    assert true_recall < 0.9 and db.value(*measure) == pytest.approx(true_recall, abs=0.02)
    db.run("RESET gpuann.probes; RESET gpuann.rerank_factor; SET gpuann.recall = 1")
    assert db.value(*measure) == 1
    assert db.value("SELECT gpuann_recall('catalogue_index', '{}'::vector[])") is None


def test_the_recall_under_a_filter_that_few_rows_pass(db):
    db.create_table(points(300).astype(np.float16))
    db.run("CREATE INDEX items_index ON items USING gpuann (embedding, shop)")
    call = "SELECT gpuann_recall('items_index', ARRAY[%s::halfvec], 10, ARRAY[%s::jsonb])"
    assert db.value(call, literal(QUERY), '{"shop": 7}') == 1
    assert db.value(call, literal(QUERY), '{"shop": -1}') is None
