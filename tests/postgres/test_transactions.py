"""Each snapshot gets its own rows, whatever others write meanwhile."""

import pytest
from brute_force import check_index
from pg_support import DIMENSIONS, TRAINING_ROWS, Session, literal, ordered, points
from psycopg import errors
from writers import Writers

FAR = [50] * DIMENSIONS
INSERT_FAR = f"INSERT INTO items VALUES (-1, '{literal(FAR)}')"


@pytest.mark.parametrize("rows", [100, TRAINING_ROWS])
def test_a_row_is_found_by_its_writer_at_once_and_by_others_after_commit(db, rows):
    db.create_items(rows)
    other = db.another()
    with db.connection.transaction():
        db.run(INSERT_FAR)
        assert db.nearest(FAR, 1) == [-1]
        assert other.nearest(FAR, 1) != [-1]
    assert other.nearest(FAR, 1) == [-1]


def test_savepoints(db):
    db.create_items(100)
    with db.connection.transaction():
        with db.connection.transaction(force_rollback=True):
            db.run(f"{INSERT_FAR}; DELETE FROM items WHERE id BETWEEN 0 AND 50")
            check_index(db, exact=True)
        check_index(db, exact=True)


def test_an_old_snapshot_keeps_its_rows_through_updates_and_vacuum(db):
    db.create_items(TRAINING_ROWS)
    old = db.another()
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.run("UPDATE items SET embedding = embedding + embedding WHERE shop < 30")
    db.run("DELETE FROM items WHERE shop > 70")
    check_index(db)
    db.run("VACUUM items")
    check_index(old)
    assert len(old.nearest(FAR, 2 * TRAINING_ROWS)) == TRAINING_ROWS


def test_updates_of_other_columns_are_followed_along_their_chains(db):
    db.create_table(points(200), clause="WITH (fillfactor = 30)")
    db.run("UPDATE items SET id = id + 1000")
    db.create_index()
    db.run("UPDATE items SET id = id + 1000")
    assert db.index_state().rows == 200
    check_index(db, exact=True)


def test_a_statement_writes_what_it_reads_through_the_index(db):
    db.create_items(300)
    db.run(
        "INSERT INTO items SELECT id + 300, embedding FROM items "
        "ORDER BY embedding <-> %s LIMIT 1000",
        literal(FAR),
    )
    assert db.index_state().rows == 600
    check_index(db, exact=True)


def test_a_locking_query_rechecks_and_skips_rows_and_still_gives_n(db):
    db.create_items(300)
    nearest = db.nearest(FAR, 20)
    writer, reader = db.another(), db.another()
    writer.run("BEGIN")
    writer.run("UPDATE items SET id = -1 - id WHERE id = ANY(%s)", nearest[:3])
    writer.run("UPDATE items SET id = id WHERE id = %s", nearest[3])
    locking = f"{ordered(FAR, where='id >= 0')} FOR UPDATE"
    assert "GpuannScan" in db.plan(locking)
    assert db.column(f"{locking} SKIP LOCKED") == nearest[4:14]

    waiting = reader.meanwhile(Session.column, locking)
    db.wait_for("SELECT cardinality(pg_blocking_pids(%s)) > 0", reader.pid)
    writer.run("COMMIT")
    assert waiting.result() == nearest[3:13]


def test_a_locking_cursor_updates_its_current_row(db):
    db.create_items(300)
    with db.connection.transaction():
        db.run(f"DECLARE nearest CURSOR FOR {ordered(FAR)} FOR UPDATE")
        current = db.column("FETCH 2 FROM nearest")[-1]
        assert db.value("DELETE FROM items WHERE CURRENT OF nearest RETURNING id") == current


def test_serializable_transactions_that_each_miss_the_others_row_conflict(db):
    db.create_items(100)
    sessions = db.another(), db.another()
    for session in sessions:
        session.run("BEGIN ISOLATION LEVEL SERIALIZABLE")
        session.nearest(FAR, 1)
    with pytest.raises(errors.SerializationFailure):
        for statement in INSERT_FAR, "COMMIT":
            for session in sessions:
                session.run(statement)


@pytest.mark.parametrize(
    ("rows", "dimensions"),
    [(TRAINING_ROWS, DIMENSIONS), (150, 2100)],
)
def test_readers_beside_writers_and_vacuum(db, rows, dimensions):
    db.create_table(points(rows, dimensions))
    db.create_index()
    db.run("CREATE INDEX ON items (id)")
    with Writers(db, 3, dimensions) as writers:
        for _ in range(3):
            db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            writers.wait_for_transactions(5)
            check_index(db, queries=10)
            db.run("COMMIT")
    check_index(db, queries=10)
    db.run("VACUUM (INDEX_CLEANUP ON) items")
    assert db.index_state().rows == db.value("SELECT count(*) FROM items")


def test_writers_at_once_fill_ledgers_of_their_own_and_lose_no_slot(db):
    """Long vectors make ledgers of 30 rows, so that many fill while others are ahead of them."""
    db.create_table(points(0, 16_000), persistence="UNLOGGED")
    db.create_index()
    vectors = points(100, 16_000)
    writes = [db.another().meanwhile(Session.add, vectors + n, 100 * n) for n in range(4)]
    for write in writes:
        write.result()
    check_index(db, exact=True, queries=1)
    db.run("DELETE FROM items")
    db.run("VACUUM items")
    db.add(points(400, 16_000), 0)
    assert db.index_bytes() < 1.1 * 400 * vectors[0].nbytes + 4 * 30 * vectors[0].nbytes
    assert db.index_state().rows == 400
