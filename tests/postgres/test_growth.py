"""An index made on an empty table is exact while small, and trains itself as it grows."""

import pytest
from brute_force import check_index
from pg_support import TRAINING_ROWS, Session, ordered, points
from processes import frozen, wait_until_waiting


def test_it_is_exact_from_the_first_row(db):
    db.create_items(0)
    assert db.nearest(points(1)[0]) == []
    db.run("SET gpuann.probes = 1; SET gpuann.rerank_factor = 1")
    vectors = points(TRAINING_ROWS - 1)
    for start, end in (0, 1), (1, 500), (500, len(vectors)):
        db.add(vectors[start:end], start)
        db.run("VACUUM ANALYZE items")
        assert not db.index_state().trained
        check_index(db, exact=True)


@pytest.mark.parametrize("command", ["VACUUM", "ANALYZE"])
def test_maintenance_trains_it_and_insert_does_not(db, command):
    db.create_items(0)
    db.add(points(TRAINING_ROWS), 0)
    check_index(db, exact=True)
    assert not db.index_state().trained
    db.run(f"{command} items")
    assert db.index_state().trained
    check_index(db)


def test_autovacuum_trains_it(db):
    db.create_items(0)
    db.add(points(TRAINING_ROWS), 0)
    db.run("SELECT pg_stat_force_next_flush()")
    try:
        db.run("ALTER SYSTEM SET autovacuum = on")
        db.run("ALTER SYSTEM SET autovacuum_naptime = 1")
        db.run("SELECT pg_reload_conf()")
        db.wait_for("SELECT trained FROM gpuann_indexes WHERE table_name = 'items'::regclass")
    finally:
        db.run("ALTER SYSTEM RESET ALL")
        db.run("SELECT pg_reload_conf()")
    check_index(db)


def test_it_trains_again_when_outgrown_and_keeps_no_old_model(db):
    db.create_table(points(TRAINING_ROWS))
    db.create_index(options="bits = 4, subquantizers = 8")
    first = db.index_state().lists
    db.add(points(TRAINING_ROWS, seed=1), TRAINING_ROWS)
    db.run("VACUUM items")
    assert db.index_state().lists == first

    db.add(points(3 * TRAINING_ROWS, seed=2) + 5, 2 * TRAINING_ROWS)
    size = db.index_bytes()
    db.run("VACUUM items")
    assert db.index_state().lists > 1.5 * first
    assert db.index_bytes() < 1.25 * size, "only the new rows' codes are added"
    check_index(db)


def test_it_is_exact_again_when_most_rows_are_gone(db):
    db.create_items(TRAINING_ROWS)
    db.run("DELETE FROM items WHERE shop >= 10")
    db.run("VACUUM items")
    assert not db.index_state().trained
    check_index(db, exact=True)


def test_writes_and_an_open_cursor_go_on_through_a_training(db):
    db.create_items(0)
    db.add(points(TRAINING_ROWS), 0)
    reader, trainer = db.another(), db.another()
    reader.run("SET gpuann.iterative_scan = relaxed_order")
    reader.run(f"BEGIN; DECLARE pages CURSOR FOR {ordered(points(1)[0], 'ALL')}")
    found = reader.column("FETCH 100 FROM pages")
    with frozen(db.search_process().pid):
        training = trainer.meanwhile(Session.run, "VACUUM (TRUNCATE OFF) items")
        wait_until_waiting(db, trainer)
        db.add(points(500, seed=1), TRAINING_ROWS)
    training.result()
    assert db.index_state().trained
    check_index(db)
    found += reader.column("FETCH ALL FROM pages")
    assert sorted(found) == list(range(TRAINING_ROWS))
