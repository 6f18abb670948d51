"""Parallel builds, and their progress."""

import pytest
from brute_force import check_index
from pg_support import QUICK_MODEL, TRAINING_ROWS, Session, points
from psycopg import errors

PROGRESS = "pg_stat_progress_create_index"
WORKERS = "SELECT count(*) = %s FROM pg_stat_activity WHERE leader_pid = %s"

# Whoever indexes a row in the second half of the table waits for the holder of a lock.
GATED_BUILD = f"""
    CREATE FUNCTION gated(id bigint, embedding vector) RETURNS vector IMMUTABLE PARALLEL SAFE
    LANGUAGE plpgsql AS $$ BEGIN
        IF id >= {TRAINING_ROWS // 2} THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
        RETURN embedding;
    END $$;
    CREATE INDEX items_index ON items USING gpuann ((gated(id, embedding)::vector(8)))
    WITH ({QUICK_MODEL});
    CREATE VIEW indexed AS SELECT id, gated(id, embedding)::vector(8) AS embedding FROM items
"""


def start_gated_build(db, workers):
    db.create_table(points(TRAINING_ROWS), clause=f"WITH (parallel_workers = {workers})")
    db.run("SELECT pg_advisory_lock(1)")
    builder = db.another()
    build = builder.meanwhile(Session.run, GATED_BUILD)
    db.wait_for("SELECT count(*) = %s FROM pg_locks WHERE NOT granted", workers + 1)
    return builder, build


@pytest.mark.parametrize("workers", [0, 2])
def test_a_build_shows_its_workers_and_its_progress(db, workers):
    builder, build = start_gated_build(db, workers)
    assert db.value(WORKERS, workers, builder.pid)
    progress = db.record(f"SELECT * FROM {PROGRESS}")
    assert (progress.pid, progress.phase) == (builder.pid, "building index: writing vectors")
    assert progress.blocks_done < progress.blocks_total
    assert workers or progress.blocks_done > 0
    db.run("SELECT pg_advisory_unlock(1)")
    build.result()
    assert db.index_state().rows == TRAINING_ROWS
    check_index(db, table="indexed")


def test_the_phases_have_names(db):
    names = db.column(
        "SELECT pg_indexam_progress_phasename(oid, phase) "
        "FROM pg_am, generate_series(2, 4) AS phase WHERE amname = 'gpuann' ORDER BY phase"
    )
    assert names == ["writing vectors", "training", "loading"]


def test_a_cancelled_parallel_build_leaves_nothing(db):
    builder, build = start_gated_build(db, workers=2)
    builder.connection.cancel_safe()
    with pytest.raises(errors.QueryCanceled):
        build.result()
    db.wait_for(WORKERS, 0, builder.pid)
    assert db.value("SELECT to_regclass('items_index')") is None
    builder.create_index()
    check_index(builder)


def test_a_parallel_build_of_entries_that_span_pages(db):
    db.run("CREATE TABLE items (id bigint, embedding halfvec(5000)) WITH (parallel_workers = 2)")
    db.add(points(400, 5000).astype("float16"), 0)
    db.create_index(options="", kind="halfvec")
    check_index(db, exact=True, queries=3)


def test_a_parallel_build_that_gets_no_worker(db):
    db.create_table(points(500), clause="WITH (parallel_workers = 2)")
    db.run("SET max_parallel_workers = 0")
    db.create_index()
    check_index(db, exact=True)
