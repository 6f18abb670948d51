"""Crashes, standbys and dumps."""

import contextlib
import signal

import numpy as np
import pytest
from brute_force import check_index
from pg_support import DIMENSIONS, PAGE_WORDS, TRAINING_ROWS, Session, ordered, points
from processes import (
    catch_up,
    family,
    frozen,
    kill,
    kill_server,
    wait_until_ended,
    wait_until_waiting,
)
from writers import Writers

from bench.databases.postgres.server import wait_until

QUERY = points(1, seed=1)[0]


@pytest.mark.parametrize(
    ("rows", "dimensions"),
    [(TRAINING_ROWS, DIMENSIONS), (60, 16_000)],
)
def test_kill_9_in_the_middle_of_writes(db, rows, dimensions):
    db.run("CHECKPOINT")  # the build too must then come back from the WAL
    db.create_table(points(rows, dimensions), clause="WITH (parallel_workers = 2)")
    db.create_index()
    db.run("CREATE INDEX ON items (id)")
    with Writers(db, 3, dimensions) as writers:
        writers.wait_for_transactions(10)
        kill_server(db.server)
    db.start_server()
    assert set(writers.committed) <= set(db.column("SELECT id FROM items"))
    check_index(db, queries=5)
    db.run("VACUUM (INDEX_CLEANUP ON) items")
    db.add(points(20, dimensions, seed=1), rows)
    check_index(db, queries=5)
    assert db.index_state().rows == db.value("SELECT count(*) FROM items")


def test_rows_that_a_crash_lost_are_gone_from_the_search_process_too(db):
    db.create_items(300)
    db.create_table(points(300), "fleeting", "UNLOGGED")
    db.create_index(table="fleeting")
    check_index(db, exact=True, table="fleeting")
    checkpointer = db.value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
    db.run("BEGIN")
    db.add(points(20, seed=1), 300)
    check_index(db, exact=True)
    kill(db.pid)  # the postmaster survives, and recovers
    wait_until_ended([checkpointer])
    wait_until(db.server.is_ready, "recovery")
    db.reconnect()
    assert db.nearest(QUERY, table="fleeting") == []
    for table in "items", "fleeting":
        db.add(points(20, seed=2), 300, table)
        check_index(db, exact=True, table=table)


def test_a_crash_during_training_leaves_the_index_whole(db):
    db.create_items(0)
    db.add(points(TRAINING_ROWS), 0)
    check_index(db, exact=True, queries=2)
    trainer = db.another()
    with frozen(db.search_process().pid):
        trainer.meanwhile(Session.run, "VACUUM items")
        wait_until_waiting(db, trainer)
        kill_server(db.server)
    db.start_server()
    assert not db.index_state().trained
    check_index(db, exact=True, queries=2)
    db.run("VACUUM items")
    assert db.index_state().trained


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT, signal.SIGKILL])
def test_the_search_process_ends_with_the_server(db, catalogue, how):
    members = family(db.server.process.pid)
    assert db.search_process().pid in members
    db.server.stop(how)
    wait_until_ended(members)
    db.start_server()
    check_index(db, table=catalogue)


def test_a_build_that_skips_the_wal_outlives_a_crash(db, clone):
    alone = clone("alone", port=5433, wal_level="minimal", max_wal_senders=0, wal_skip_threshold=0)
    alone.create_table(points(TRAINING_ROWS), clause="WITH (parallel_workers = 2)")
    alone.create_index()
    kill_server(alone.server)
    alone.start_server()
    assert alone.index_state().trained
    check_index(alone, queries=5)


def test_every_page_of_a_build_is_newer_than_a_backup_that_began_before_it(db):
    db.create_table(points(2000))
    start = db.value("SELECT pg_current_wal_insert_lsn() - '0/0'")
    db.create_index()
    db.run("CHECKPOINT")
    path = db.server.data / db.value("SELECT pg_relation_filepath('items_index')")
    pages = np.fromfile(path, np.uint32).reshape(-1, PAGE_WORDS)
    assert min(int(high) << 32 | int(low) for high, low in pages[:, :2]) >= start


def test_a_standby_follows_builds_writes_vacuum_and_training_and_is_promoted(db, clone):
    standby = clone("standby", "--write-recovery-conf", port=5433)

    def check_standby():
        catch_up(db, standby)
        check_index(standby)
        assert standby.index_state()[:6] == db.index_state()[:6]

    db.create_items(1000)
    db.run("SET wal_consistency_checking = generic")  # replay stops at a page that differs
    db.add(points(20, seed=5), 18_000)
    check_standby()
    db.run("DELETE FROM items WHERE id % 2 = 0")
    db.run("VACUUM items")
    db.add(points(20, seed=4), 19_000)
    db.run("RESET wal_consistency_checking")
    db.add(points(TRAINING_ROWS, seed=1), 1000)
    check_standby()

    reader = standby.another()
    reader.run(f"BEGIN; DECLARE pages CURSOR FOR {ordered(QUERY, 'ALL')}")
    found = reader.column("FETCH 50 FROM pages")
    db.run("ANALYZE items")
    check_standby()
    assert standby.index_state().trained
    found += reader.column("FETCH ALL FROM pages; COMMIT")
    assert sorted(found) == db.column("SELECT id FROM items ORDER BY id")

    db.run("DELETE FROM items WHERE id % 3 = 0")
    db.run("VACUUM items")
    db.add(points(2000, seed=2), 20_000)
    check_standby()
    for workers in 0, 2:
        db.run(f"ALTER TABLE items SET (parallel_workers = {workers}); REINDEX INDEX items_index")
        check_standby()

    standby.run("SELECT pg_promote()")
    standby.add(points(500, seed=3), 30_000)
    check_index(standby)


def test_dump_and_restore(db):
    db.create_table(points(TRAINING_ROWS))
    db.create_index("<=>")
    server, dump = db.server, db.server.installation.folder / "dump"
    chosen = "--schema=scratch", "--extension=vector", "--extension=gpuann"
    server.installation.run(
        "pg_dump", "--format=custom", f"--file={dump}", *chosen, server.address()
    )
    db.run("CREATE DATABASE restored")
    server.installation.run("pg_restore", f"--dbname={server.address('restored')}", dump)
    with contextlib.closing(db.another(database="restored")) as restored:
        assert restored.index_state()[:6] == db.index_state()[:6]
        check_index(restored, operator="<=>")
    db.run("DROP DATABASE restored")
