"""Under cosine a zero vector's distance is NaN, which passes a bound such as `1 - distance > x`.

An index of format 2 lists such rows. One of format 1 does not, and scans the table for them.
"""

import numpy as np
import pytest
from metapages import turn_into_format_1
from pg_support import DIMENSIONS, TRAINING_ROWS, literal, points
from processes import catch_up, kill_server

ROWS = 1000


def similar(limit="LIMIT 10", where="true"):
    """Row 5, and then the zero vectors."""
    distance = f"(embedding <=> '{literal(points(ROWS)[5])}')"
    bound = f"1 - {distance} > 0.9999"
    return f"SELECT id FROM items WHERE {bound} AND {where} ORDER BY {distance} {limit}"


def add_zeros(db, first_id, count=1):
    db.add(np.zeros((count, DIMENSIONS), np.float32), first_id)


def check(db, zeros, statement=None, table_scans=0):
    statement = statement or similar()
    first, *rest = db.column(statement)
    assert (first, sorted(rest)) == (5, zeros)
    assert db.work_of(statement).table_scans == table_scans


@pytest.fixture
def items(db):
    db.create_table(points(ROWS))
    db.run("INSERT INTO items VALUES (-100, NULL)")
    db.create_index("<=>")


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
    check(db, [-1])


def test_format_1_scans_the_table_only_for_a_short_answer_whose_bound_nan_passes(db, items):
    turn_into_format_1(db)
    db.run("VACUUM items")
    add_zeros(db, -1)
    check(db, [-1], table_scans=1)
    check(db, [], similar(limit="LIMIT 1"))
    check(db, [], similar(where=f"embedding <=> '{literal(points(ROWS)[5])}' < 1"))


def test_they_outlive_a_crash(db, items):
    db.run("CHECKPOINT")
    add_zeros(db, -1)
    kill_server(db.server)
    db.start_server()
    check(db, [-1])


def test_a_standby_follows_them(db, items, clone):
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
