"""VACUUM reclaims space, and what it frees is reused without mixing rows up."""

import subprocess

import numpy as np
import psycopg
import pytest
from brute_force import check_index
from pg_support import TRAINING_ROWS, ordered, points

QUERY = points(1, seed=1)[0]


@pytest.mark.parametrize(("rows", "dimensions"), [(TRAINING_ROWS, 8), (40, 5000)])
def test_churn_does_not_grow_the_index(db, rows, dimensions):
    db.create_table(points(rows, dimensions))
    db.create_index()
    size = db.index_bytes()
    for turn in range(1, 4):
        db.run(
            "DELETE FROM items WHERE id IN (SELECT id FROM items ORDER BY hashint8(id) LIMIT %s)",
            rows // 2,
        )
        db.run("VACUUM items")
        assert db.index_state().rows == rows // 2
        db.add(points(rows // 2, dimensions, seed=turn), turn * rows)
        check_index(db, queries=5)
    assert db.index_bytes() <= 1.1 * size
    state = db.index_state()
    assert state.rows == state.loaded_rows == rows


@pytest.mark.parametrize("rows", [500, TRAINING_ROWS])
def test_a_reused_tid_does_not_keep_its_old_vector(db, rows):
    db.create_items(rows)
    check_index(db)
    tids = set(db.column("DELETE FROM items WHERE id % 2 = 0 RETURNING ctid"))
    db.run("VACUUM items")
    db.add(points(rows // 2, seed=1), rows)
    assert tids & set(db.column("SELECT ctid FROM items"))
    check_index(db)


def test_a_table_that_is_emptied_and_filled_again(db):
    db.create_items(TRAINING_ROWS)
    db.run("DELETE FROM items")
    assert db.nearest(QUERY) == []
    db.run("VACUUM items")
    assert db.nearest(QUERY) == []
    assert db.index_state().rows == 0
    db.add(points(30, seed=1), 0)
    check_index(db)


@pytest.mark.parametrize("order", ["strict_order", "relaxed_order"])
def test_a_cursor_outlives_the_reuse_of_rows_that_it_could_not_see(db, order):
    db.create_items(TRAINING_ROWS)
    db.run("DELETE FROM items WHERE id % 2 = 0")
    reader = db.another()
    reader.run(f"SET gpuann.iterative_scan = {order}")
    reader.run(f"BEGIN; DECLARE pages CURSOR FOR {ordered(QUERY, 'ALL')}")
    found = reader.column("FETCH 3 FROM pages")
    db.run("VACUUM (TRUNCATE OFF) items")
    assert db.index_state().rows < 0.6 * TRAINING_ROWS
    db.add(points(TRAINING_ROWS // 2, seed=2), TRAINING_ROWS)
    check_index(db)
    found += reader.column("FETCH ALL FROM pages")
    assert sorted(found) == list(range(1, TRAINING_ROWS, 2))


def test_vacuum_removes_rolled_back_rows_and_counts_the_rest(db):
    db.create_items(100)
    with db.connection.transaction(force_rollback=True):
        db.add(points(100, seed=1), 100)
    assert db.index_state().rows == 200
    db.run("VACUUM items")
    assert db.index_state().rows == 100
    assert db.value("SELECT reltuples FROM pg_class WHERE relname = 'items_index'") == 100


@pytest.mark.parametrize("command", ["VACUUM (INDEX_CLEANUP ON)", "ANALYZE"])
def test_a_model_that_finds_no_room_is_a_warning_and_is_trained_later(db, command):
    """The limit on a file's size is above a WAL segment's, so only the index meets it."""
    db.create_table(points(0, 500), persistence="UNLOGGED")
    db.create_index(options="lists = 4, bits = 4, subquantizers = 30")
    db.add(points(TRAINING_ROWS + 100, 500), 0)
    db.run("DELETE FROM items WHERE id < 100")
    cramped = db.another()
    room = db.index_bytes() + 8192
    limit = f"--fsize={room}", f"--pid={cramped.pid}"
    subprocess.run(["prlimit", *limit], check=True, **db.server.installation.as_owner)
    cramped.run(f"{command} items")
    assert "could not be trained: could not extend file" in db.take_warnings()
    state = cramped.index_state()
    assert not state.trained and state.rows == TRAINING_ROWS + (command == "ANALYZE") * 100
    db.run(f"{command} items")
    assert db.index_state().trained
    check_index(db, queries=5)


def test_a_parallel_vacuum_of_two_indexes(db):
    db.create_items(0)
    db.run(
        "CREATE INDEX angles ON items USING gpuann (embedding vector_cosine_ops) WITH (bits = 4)"
    )
    db.add(points(TRAINING_ROWS + 1000), 0)
    db.run("DELETE FROM items WHERE id < 1000; SET min_parallel_index_scan_size = 0")
    db.run("VACUUM (PARALLEL 2) items")
    for index, operator in ("items_index", "<->"), ("angles", "<=>"):
        state = db.index_state(index)
        assert (state.rows, state.trained) == (TRAINING_ROWS, True)
        check_index(db, operator=operator)


def test_an_insert_that_finds_no_room_leaves_its_page_to_the_next(db):
    """The table compresses these vectors, so only the index meets the limit."""
    db.create_table(points(0, 1020), persistence="UNLOGGED")  # two vectors fill a page
    db.run("ALTER TABLE items ALTER embedding SET STORAGE EXTENDED")
    db.create_index()
    db.add(np.arange(1, 101, dtype=np.float32).repeat(1020).reshape(100, -1), 0)
    size, cramped = db.index_bytes(), db.another()
    limit = f"--fsize={size}", f"--pid={cramped.pid}"
    subprocess.run(["prlimit", *limit], check=True, **db.server.installation.as_owner)
    with pytest.raises(psycopg.Error, match="could not extend file"):
        cramped.add(np.ones((1, 1020), np.float32), 100)
    assert db.index_bytes() == size
    db.add(points(1, 1020, seed=1), 100)
    assert db.index_bytes() == size + 8192
    check_index(db, exact=True, queries=2)
