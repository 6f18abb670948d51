"""Under cosine a zero vector's distance is NaN, which passes a bound such as `1 - distance > x`.

An index of format 2 lists such rows. One of format 1 does not, and a bounded query scans
the table for them only if there may be some.
"""

import numpy as np
import pytest
from metapages import CLOCK, NOTE, PD_LOWER, rewrite_metapage, turn_into_format_1
from pg_support import DIMENSIONS, TRAINING_ROWS, Session, literal, points
from processes import catch_up, kill_server

ROWS = 1000


def similar(dimensions=DIMENSIONS, limit="LIMIT 10", where="true", column="embedding"):
    """Row 5, and then the zero vectors."""
    distance = f"({column} <=> '{literal(points(ROWS, dimensions)[5])}')"
    return (
        f"SELECT id FROM items WHERE 1 - {distance} > 0.9999 AND {where} "
        f"ORDER BY {distance} {limit}"
    )


def add_zeros(db, first_id, count=1, dimensions=DIMENSIONS):
    db.add(np.zeros((count, dimensions), np.float32), first_id)


def check(db, zeros, statement=None, table_scans=None):
    statement = statement or similar()
    first, *rest = db.column(statement)
    assert (first, sorted(rest)) == (5, zeros)
    expected = bool(zeros) if table_scans is None else table_scans
    assert db.work_of(statement).table_scans == expected


@pytest.fixture
def items(db):
    db.create_table(points(ROWS))
    db.run("INSERT INTO items VALUES (-100, NULL)")
    db.create_index("<=>")
    turn_into_format_1(db)


@pytest.mark.parametrize("limit", ["LIMIT 10", ", id LIMIT 10", "FETCH FIRST 2 ROWS WITH TIES"])
def test_a_bounded_answer_has_the_zero_vectors_that_are_inserted(db, items, limit):
    check(db, [], similar(limit=limit))
    add_zeros(db, -2, 2)
    check(db, [-2, -1], similar(limit=limit))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("how", ["", "CONCURRENTLY"])
def test_a_build_lists_them(db, workers, how):
    db.create_table(points(ROWS), clause=f"WITH (parallel_workers = {workers})")
    db.add(points(TRAINING_ROWS, seed=3), ROWS)
    add_zeros(db, -1)
    db.run(
        f"CREATE INDEX {how} ON items USING gpuann (embedding vector_cosine_ops) WITH (bits = 4)"
    )
    check(db, [-1], table_scans=0)


def test_they_cost_nothing_to_a_full_answer_or_a_bound_that_nan_fails(db, items):
    add_zeros(db, -1)
    check(db, [], similar(limit="LIMIT 1"))
    check(db, [], similar(where=f"embedding <=> '{literal(points(ROWS)[5])}' < 1"))


def test_other_writes_bring_no_scan_of_the_table(db, items):
    db.add(points(50, seed=1), ROWS)
    db.run("DELETE FROM items WHERE id % 2 = 0")
    check(db, [])
    db.run("VACUUM items")
    check(db, [])


@pytest.mark.parametrize("dimensions", [DIMENSIONS, 700], ids=["inline", "toasted"])
def test_vacuum_finds_when_the_last_is_gone(db, dimensions):
    db.create_table(points(ROWS, dimensions), clause="WITH (fillfactor = 50)")
    db.run("ALTER TABLE items ADD note integer; INSERT INTO items VALUES (-100, NULL)")
    db.create_index("<=>")
    turn_into_format_1(db)
    add_zeros(db, -3, 3, dimensions)
    db.run("UPDATE items SET note = 1")  # makes HOT chains
    left = [-3, -2, -1]
    for change in "DELETE FROM items", "UPDATE items SET embedding = NULL", "DELETE FROM items":
        db.run(f"{change} WHERE id = {left.pop(0)}")
        db.run("VACUUM items")
        check(db, left, similar(dimensions))


def test_vacuum_goes_by_the_expression_and_predicate_of_the_index(db):
    db.create_table(points(ROWS))
    db.run(
        "CREATE INDEX ON items USING gpuann ((embedding::halfvec(8)) halfvec_cosine_ops) "
        "WHERE id > -3"
    )
    turn_into_format_1(db, "items_embedding_idx")
    statement = similar(where="id > -3", column="embedding::halfvec(8)")
    db.add(np.full((3, DIMENSIONS), 1e-10, np.float32), -3)
    for gone, left in (-2, [-1]), (-1, []):
        db.run(f"DELETE FROM items WHERE id = {gone}")
        db.run("VACUUM items")
        check(db, left, statement)


def test_vacuum_keeps_the_note_for_an_older_snapshot(db, items):
    add_zeros(db, -1)
    reader = db.another()
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.run("DELETE FROM items WHERE id = -1")
    db.run("VACUUM items")
    check(reader, [-1])
    reader.run("COMMIT")
    db.run("VACUUM items")
    check(db, [])


@pytest.mark.parametrize(("ending", "zeros"), [("COMMIT", [-2]), ("ROLLBACK", [])])
def test_vacuum_keeps_the_note_for_a_row_that_is_not_yet_committed(db, items, ending, zeros):
    add_zeros(db, -1)
    db.run("DELETE FROM items WHERE id = -1")
    writer = db.another()
    writer.run("BEGIN")
    add_zeros(writer, -2)
    db.run("VACUUM items")
    writer.run(ending)
    check(db, zeros, table_scans=1)
    db.run("VACUUM items")
    check(db, zeros)


def test_a_zero_vector_that_comes_while_vacuum_searches(db):
    """The index's predicate holds VACUUM at the NULL row, after it has listed the table's rows."""
    db.create_table(points(ROWS))
    db.run("""
        CREATE FUNCTION gate(id bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
            IF id = -100 THEN PERFORM pg_advisory_xact_lock(1); END IF; RETURN true; END $$;
        INSERT INTO items VALUES (-100, NULL);
        CREATE INDEX ON items USING gpuann (embedding vector_cosine_ops) WHERE gate(id)
    """)
    turn_into_format_1(db, "items_embedding_idx")
    add_zeros(db, -1)
    db.run("DELETE FROM items WHERE id = -1")
    db.run("SELECT pg_advisory_lock(1)")
    vacuum = db.another().meanwhile(Session.run, "VACUUM items")
    db.wait_for("SELECT NOT granted FROM pg_locks WHERE locktype = 'advisory'")
    add_zeros(db, -2)
    db.run("SELECT pg_advisory_unlock(1)")
    vacuum.result()
    check(db, [-2], similar(where="gate(id)"))


def drop_note(page):
    """Leaves it as release 1.0 makes it."""
    page[NOTE:] = 0
    page.view(np.uint16)[2 * PD_LOWER] = 4 * NOTE


def advance_clock_alone(page):
    """As a write by release 1.0 does."""
    page[CLOCK] += 1


@pytest.mark.parametrize("edit", [drop_note, advance_clock_alone])
def test_an_index_that_release_1_0_wrote_may_have_them_until_vacuum_looks(db, items, edit):
    rewrite_metapage(db, edit)
    check(db, [], table_scans=1)
    db.run("VACUUM items")
    check(db, [])


def test_vacuum_finds_those_that_release_1_0_left_out(db, items):
    add_zeros(db, -1)
    rewrite_metapage(db, drop_note)
    check(db, [-1])
    db.run("VACUUM items")
    check(db, [-1])


def test_the_note_outlives_a_crash(db, items):
    db.run("CHECKPOINT")
    add_zeros(db, -1)
    kill_server(db.server)
    db.start_server()
    check(db, [-1])


def test_a_standby_follows_the_note(db, items, clone):
    standby = clone("standby", "--write-recovery-conf", port=5433)
    check(standby, [])
    db.run("SET wal_consistency_checking = generic")
    add_zeros(db, -1)
    catch_up(db, standby)
    check(standby, [-1])
    db.run("DELETE FROM items WHERE id = -1")
    db.run("VACUUM items")
    catch_up(db, standby)
    check(standby, [])
