"""The search process keeps to its budget, in the memory of the device that it runs on."""

import pytest
from brute_force import check_index
from pg_support import FALLBACK_WARNING, points

ROWS, DIMENSIONS = 2000, 1500  # 12 MB
QUERY = points(1, DIMENSIONS, seed=1)[0]


@pytest.fixture
def memory(db, catalogue):
    return "host" if db.search_process().device == "cpu" else "gpu"


def check_budget(db, memory, megabytes):
    process = db.search_process()._asdict()
    assert process[f"{memory}_bytes"] <= process[f"{memory}_budget_bytes"] == megabytes << 20


def test_the_index_used_longest_ago_makes_room(db, memory, configure):
    configure(**{f"{memory}_memory": "64MB"})
    db.create_table(points(ROWS, DIMENSIONS), persistence="UNLOGGED")
    conditions = [f"id <> {number}" for number in range(6)]
    for number, where in enumerate(conditions):
        db.run(f"CREATE INDEX index{number} ON items USING gpuann (embedding) WHERE {where}")
    for where in conditions:
        assert len(db.nearest(QUERY, where=where)) == 10
        check_budget(db, memory, 64)
    assert db.index_state("index0").state == "unloaded"
    assert db.index_state("index5").state == "loaded"
    check_index(db, exact=True, queries=2, where=conditions[0])
    assert db.index_state("index0").state == "loaded"


def test_an_index_over_the_budget_is_answered_from_its_pages(db, catalogue, memory, configure):
    db.create_table(points(3 * ROWS, DIMENSIONS), persistence="UNLOGGED")
    db.create_index(options="")
    configure(**{f"{memory}_memory": "32MB"})
    check_index(db, exact=True, queries=1)
    assert FALLBACK_WARNING in db.take_warnings()
    assert db.index_state().state == "too large"
    check_budget(db, memory, 32)
    check_index(db, table=catalogue)
