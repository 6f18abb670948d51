"""Partitioned tables, on one server."""

from brute_force import check_index
from pg_support import TRAINING_ROWS, ordered, points

QUERY = points(1, seed=1)[0]
ROWS = 2 * TRAINING_ROWS + 1000


def test_local_partitions_are_merged_in_order(db):
    db.create_partitions(points(ROWS))
    db.create_index()
    assert "Merge Append" in db.plan(ordered(QUERY))
    parts = "table_name IN ('first'::regclass, 'second'::regclass)"
    assert db.column(f"SELECT trained FROM gpuann_indexes WHERE {parts}") == [True, True]
    check_index(db)
    check_index(db, where="shop = 7")
    db.run("UPDATE items SET id = id + 100001 WHERE shop < 10")  # moves rows between the parts
    db.run("ALTER TABLE items DETACH PARTITION first")
    check_index(db)
