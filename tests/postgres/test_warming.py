"""Indexes that are loaded before a query needs them."""

import signal

import pytest
from brute_force import check_index
from pg_support import TRAINING_ROWS, points
from processes import catch_up, kill, kill_server
from psycopg import errors

from bench.databases.postgres.server import wait_until

WARM = {"port": 5433, "gpuann.warm_interval": "1"}
LOADED = (
    "SELECT loaded_rows = %s AND state = 'loaded' "
    "FROM gpuann_indexes WHERE index_name = %s::regclass"
)
NO_WARMER = "SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'gpuann warmer'"


def listed(db):
    database = db.value("SELECT oid FROM pg_database WHERE datname = current_database()")
    return {int(file.suffix[1:]) for file in (db.server.data / "gpuann_warm").glob(f"{database}.*")}


def test_prewarm_loads_every_partition_for_whoever_may_read_them(db):
    db.create_partitions(points(300))
    db.create_index()
    assert db.value("SELECT gpuann_prewarm('items_index')") == 300
    parts = "table_name IN ('first'::regclass, 'second'::regclass)"
    assert db.rows(f"SELECT state, loads FROM gpuann_indexes WHERE {parts}") == [("loaded", 1)] * 2
    with pytest.raises(errors.WrongObjectType):
        db.run("SELECT gpuann_prewarm('items')")
    with db.connection.transaction(force_rollback=True):
        db.run("CREATE ROLE guest; GRANT USAGE ON SCHEMA scratch TO guest; SET ROLE guest")
        with pytest.raises(errors.InsufficientPrivilege):
            db.run("SELECT gpuann_prewarm('items_index')")


def test_prewarm_applies_an_altered_storage(db):
    db.create_items(TRAINING_ROWS)
    for storage, holds in ("pages", "codes"), ("device", "vectors"):
        db.run(f"ALTER INDEX items_index SET (vector_storage = {storage})")
        db.run("SELECT gpuann_prewarm('items_index')")
        assert db.index_state().holds == holds


def test_a_preloaded_server_loads_the_indexes_that_were_in_use_with_no_query(db, clone):
    for table in "items", "unused", "dropped":
        db.create_items(300, table)
    db.run("SELECT gpuann_prewarm('items_index'), gpuann_prewarm('dropped_index')")
    dropped = db.value("SELECT 'dropped_index'::regclass::oid")
    db.run("DROP TABLE dropped")
    of_no_database = db.server.data / "gpuann_warm/99.99"
    of_no_database.write_text("99 base/99/99")
    assert dropped in listed(db)

    copy = clone("preloaded", shared_preload_libraries="gpuann", **WARM)
    copy.wait_for(LOADED, 300, "items_index")
    wait_until(lambda: dropped not in listed(copy), "the dropped index to be forgotten")
    assert not (copy.server.data / "gpuann_warm/99.99").exists()
    assert copy.index_state("unused_index").state == "unloaded"
    for stop in lambda: copy.server.stop(signal.SIGINT), lambda: kill_server(copy.server):
        stop()
        copy.start_server()
        copy.wait_for(LOADED, 300, "items_index")
    check_index(copy, exact=True, queries=2)
    assert copy.index_state().loads == 1


def test_a_standby_stays_warm_through_writes_and_training(db, clone):
    db.create_items(300)
    db.create_items(300, "other")
    standby = clone("standby", "--write-recovery-conf", **WARM)
    standby.run("SELECT gpuann_prewarm('items_index')")
    kill(standby.search_process().pid)
    standby.run("SELECT gpuann_prewarm('other_index')")  # any use starts the rest loading
    standby.wait_for(LOADED, 300, "items_index")

    db.add(points(TRAINING_ROWS, seed=1), 300)
    db.run("ANALYZE items")
    catch_up(db, standby)
    standby.wait_for(LOADED, TRAINING_ROWS + 300, "items_index")
    assert standby.index_state().trained and standby.index_state().searches == 0

    db.run("REINDEX INDEX CONCURRENTLY items_index")
    catch_up(db, standby)
    standby.wait_for(LOADED, TRAINING_ROWS + 300, "items_index")


def test_a_primary_forgets_dropped_indexes_and_loads_rebuilt_ones(db, clone):
    for table in "items", "dropped", "rebuilt":
        db.create_items(300, table)
    copy = clone("primary", **WARM)
    with copy.another().connection as creator, creator.transaction():
        creator.execute("CREATE INDEX unfinished ON items USING gpuann (embedding)")
        names = "items_index", "rebuilt_index", "unfinished", "dropped_index"
        *kept, dropped = [
            creator.execute("SELECT %s::regclass::oid", [name]).fetchone()[0] for name in names
        ]
        for name in "items_index", "unfinished":
            creator.execute("SELECT gpuann_prewarm(%s)", [name])
        copy.run("SELECT gpuann_prewarm('dropped_index'), gpuann_prewarm('rebuilt_index')")
        assert dropped in listed(copy)
        copy.run("DROP TABLE dropped; REINDEX INDEX rebuilt_index")
        copy.wait_for(LOADED, 300, "rebuilt_index")
        wait_until(lambda: dropped not in listed(copy), "the dropped index to be forgotten")
        copy.wait_for(NO_WARMER)
    assert set(kept) <= listed(copy)
