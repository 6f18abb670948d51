"""Tables and indexes that are made, replaced and dropped in all of PostgreSQL's ways."""

import pytest
from brute_force import check_index
from pg_support import DIMENSIONS, QUICK_MODEL, TRAINING_ROWS, points
from processes import frozen
from psycopg import errors
from writers import Writers

from bench.databases.postgres.server import wait_until


@pytest.mark.parametrize("persistence", ["UNLOGGED", "TEMPORARY"])
def test_tables_without_wal(db, persistence):
    db.create_table(points(TRAINING_ROWS), persistence=persistence)
    db.create_index()
    db.run("DELETE FROM items WHERE shop < 20")
    db.run("VACUUM items")
    db.add(points(1000, seed=1), TRAINING_ROWS)
    check_index(db)


def test_each_session_has_its_own_temporary_index(db):
    sessions = [db.another() for _ in range(2)]
    for seed, session in enumerate(sessions):
        session.create_table(points(200, seed=seed), persistence="TEMPORARY")
        session.create_index()
    for session in sessions:
        check_index(session, exact=True)
        assert session.value("SELECT sum(rows) FROM gpuann_indexes WHERE rows = 200") >= 200


def test_another_sessions_temporary_index_is_out_of_reach(db):
    owner = db.another()
    owner.create_table(points(20), persistence="TEMPORARY")
    owner.create_index()
    index = owner.value("SELECT 'items_index'::regclass::oid")
    assert not db.rows("SELECT FROM gpuann_indexes WHERE index_name = %s::oid", index)
    with pytest.raises(errors.FeatureNotSupported, match="other sessions"):
        db.run(
            f"SELECT * FROM gpuann_search({index}, ARRAY[array_fill(1, '{{8}}')::vector], 1) "
            "AS (query integer, distance float8)"
        )


def test_on_commit_delete_rows(db):
    db.create_table(points(0), persistence="TEMPORARY", clause="ON COMMIT DELETE ROWS")
    db.create_index()
    for seed in range(3):
        with db.connection.transaction():
            db.add(points(100, seed=seed), 0)
            check_index(db, exact=True)


def test_concurrent_builds_miss_no_write(db):
    db.create_table(points(TRAINING_ROWS + 1000))
    db.run("CREATE INDEX ON items (id)")
    definition = f"items_index ON items USING gpuann (embedding) WITH ({QUICK_MODEL})"
    create = f"CREATE INDEX CONCURRENTLY {definition}"
    for statement in create, "REINDEX INDEX CONCURRENTLY items_index":
        with Writers(db, 2, DIMENSIONS) as writers:
            writers.wait_for_transactions(2)
            db.run(statement)
        check_index(db)


def test_a_concurrent_build_that_failed_is_in_no_view_and_can_be_made_good(db):
    db.create_table(points(50))
    db.run("INSERT INTO items VALUES (-1, array_fill(3e38, '{8}'))")
    with pytest.raises(errors.DataException):
        db.run("CREATE INDEX CONCURRENTLY items_index ON items USING gpuann (embedding)")
    assert db.index_state() is None
    db.run("DELETE FROM items WHERE id = -1")
    db.run("REINDEX INDEX CONCURRENTLY items_index")
    check_index(db, exact=True)


@pytest.mark.parametrize(
    "statement",
    [
        "REINDEX TABLE items",
        "VACUUM FULL items",
        "ALTER TABLE items SET UNLOGGED",
        "ALTER TABLE items ALTER embedding TYPE vector(8) USING embedding + embedding",
        "ALTER INDEX items_index RENAME TO renamed",
    ],
)
def test_a_rewrite_leaves_nothing_stale(db, statement):
    db.create_items(500)
    db.run("DELETE FROM items WHERE id % 3 = 0")
    check_index(db, exact=True)
    db.run(statement)
    check_index(db, exact=True)


# A table that is truncated by the transaction that made it keeps its file.
@pytest.mark.parametrize("opening", ["SELECT", "BEGIN"])
def test_truncate(db, opening):
    db.run(opening)
    db.create_items(TRAINING_ROWS)
    check_index(db)
    db.run("TRUNCATE items")
    assert db.nearest(points(1)[0]) == []
    db.add(points(300, seed=1), 0)
    check_index(db, exact=True)


@pytest.mark.parametrize(
    "statement",
    [
        "TRUNCATE items",
        "REINDEX INDEX items_index",
        "DROP INDEX items_index; CREATE INDEX ON items USING gpuann (embedding)",
    ],
)
def test_rolled_back_ddl(db, statement):
    db.create_items(300)
    check_index(db, exact=True)
    with db.connection.transaction(force_rollback=True):
        db.run(statement)
        db.add(points(300, seed=1), 300)
        check_index(db, exact=True)
    db.add(points(300, seed=2), 300)
    check_index(db, exact=True)


def test_dropped_and_rolled_back_indexes_are_unloaded(db, catalogue):
    shared = db.search_process().loaded_indexes
    db.create_items(100)
    check_index(db)
    with db.connection.transaction(force_rollback=True):
        db.create_items(100, "abandoned")
        check_index(db, table="abandoned")
    db.run("DROP TABLE items; CHECKPOINT")
    wait_until(lambda: db.search_process().loaded_indexes == shared, "the indexes to be unloaded")
    assert db.index_state("catalogue_index").state == "loaded"


def test_a_copied_database_goes_its_own_way(db):
    db.run("CREATE DATABASE original")
    builder = db.another(database="original")
    builder.run("CREATE EXTENSION gpuann CASCADE")
    builder.create_items(300)
    check_index(builder, exact=True)
    builder.close()
    db.run("CREATE DATABASE twin TEMPLATE original")
    sessions = [db.another(database=name) for name in ("original", "twin")]
    for seed, session in enumerate(sessions, 1):
        session.add(points(300, seed=seed), 300)
    for session in sessions:
        check_index(session, exact=True)
        session.close()
        db.run(f"DROP DATABASE {session.database}")


@pytest.mark.parametrize("strategy", ["WAL_LOG", "FILE_COPY"])
def test_a_database_that_takes_a_dropped_ones_oid_gets_its_own_answers(db, strategy):
    db.run("CREATE DATABASE pattern")
    builder = db.another(database="pattern")
    builder.run("CREATE EXTENSION gpuann CASCADE")
    builder.create_items(300)
    builder.close()
    db.run("CREATE DATABASE heir TEMPLATE pattern OID 50000")
    for far in 50, -50:
        session = db.another(database="heir")
        session.add(points(20, seed=1) + far, 300)
        assert min(session.nearest([far] * DIMENSIONS)) >= 300
        searcher = session.search_process().pid
        session.close()
        with frozen(searcher):  # so that it never sees the path without a file
            db.run("DROP DATABASE heir")
            db.run(f"CREATE DATABASE heir TEMPLATE pattern OID 50000 STRATEGY {strategy}")
    db.run("DROP DATABASE heir")
    db.run("DROP DATABASE pattern")


def test_the_extension_can_be_made_again_in_a_schema_that_has_pgvectors_names(db):
    with db.connection.transaction(force_rollback=True):
        db.run("""
            DROP EXTENSION gpuann CASCADE;
            CREATE TYPE scratch.vector AS (x real, y real);
            CREATE EXTENSION gpuann SCHEMA scratch;
            DROP TYPE scratch.vector
        """)
        db.create_items(100)
        check_index(db, exact=True)
