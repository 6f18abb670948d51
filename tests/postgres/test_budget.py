"""The search process keeps to its budget, in the memory of the device that it runs on."""

import re

import pytest
from brute_force import check_index
from pg_support import FALLBACK_WARNING, TRAINING_ROWS, points
from psycopg import errors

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

    def loads():
        return [db.index_state(f"index{number}").loads for number in range(6)]

    for where in conditions:
        assert len(db.nearest(QUERY, where=where)) == 10
    assert loads() == [1] * 6, "those that were pushed out do not push back"
    assert "beside the indexes that are in use" in db.take_warnings()
    assert db.index_state("index0").evictions == 1
    assert re.search('"index0" .* is unloaded to make room', db.server.log.read_text())


def test_indexes_whose_vectors_do_not_fit_together_are_all_served_and_not_reloaded(
    db, memory, configure
):
    db.create_table(points(TRAINING_ROWS, 512), persistence="UNLOGGED")  # 20 MB
    conditions = ["id <> -1", "id <> -2"]
    for number, where in enumerate(conditions):
        db.run(
            f"CREATE INDEX index{number} ON items USING gpuann (embedding) "
            f"WITH (lists = 16) WHERE {where}"
        )
    configure(**{f"{memory}_memory": "52MB"})
    for where in conditions * 2:
        check_index(db, queries=2, where=where)
        check_budget(db, memory, 52)
    states = [db.index_state(f"index{number}") for number in range(2)]
    assert [(state.holds, state.loads) for state in states] == [("vectors", 1), ("codes", 1)]
    assert re.search('"index1" .* is held as codes alone', db.server.log.read_text())

    db.run("DROP INDEX index0")
    assert db.search_process().loaded_indexes == 1
    db.run("SELECT gpuann_prewarm('index1')")
    assert db.index_state("index1").holds == "vectors"


def test_an_index_over_the_budget_is_answered_from_its_pages(db, catalogue, memory, configure):
    db.create_table(points(3 * ROWS, DIMENSIONS), persistence="UNLOGGED")
    db.create_index(options="")
    configure(**{f"{memory}_memory": "32MB"})
    check_index(db, exact=True, queries=1)
    assert FALLBACK_WARNING in db.take_warnings()
    assert db.index_state().state == "too large"
    with pytest.raises(errors.InsufficientResources, match="allows 32 MB"):
        db.run("SELECT gpuann_prewarm('items_index')")
    check_budget(db, memory, 32)
    check_index(db, table=catalogue)


def test_a_training_that_cannot_fit_leaves_the_indexes_in_use_alone(
    db, catalogue, memory, configure
):
    configure(**{f"{memory}_memory": "32MB"})
    db.create_table(points(TRAINING_ROWS, 1024), persistence="UNLOGGED")
    check_index(db, queries=2, table=catalogue)
    db.create_index(options=f"lists = {TRAINING_ROWS}")  # 41 MB of centroids
    assert "could not be trained" in db.take_warnings()
    state = db.index_state("catalogue_index")
    assert (state.state, state.evictions) == ("loaded", 0)


def test_codes_that_do_not_fit_the_gpu_are_searched_on_the_cpu(db, gpu, configure):
    db.create_table(points(6 * TRAINING_ROWS, 512), persistence="UNLOGGED")
    db.create_index(options="lists = 64, subquantizers = 512")  # 30 MB of codes
    configure(gpu_memory="40MB")
    check_index(db, queries=2)
    state = db.index_state()
    assert (state.device, state.holds, state.gpu_bytes, state.loads) == ("cpu", "codes", 0, 1)
    assert re.search('"items_index" .* is searched on the CPU', db.server.log.read_text())
    check_budget(db, "gpu", 40)
