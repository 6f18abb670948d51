"""Other processes and threads, copies, and interrupts."""

import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlite_support import (
    TRAINS_AT,
    assert_holds,
    connect,
    create,
    fill,
    info,
    insert,
    nearest,
    numbered,
    points,
    refusal,
    search,
    start_python,
    value,
    watch_loads,
)

A, B = points(2, seed=2)


def test_another_process_writes_and_the_cache_follows_without_loading_again(db, path, rows):
    assert_holds(db, rows)
    loads = watch_loads(db)
    code = """
db = connect(sys.argv[1])
insert(db, numbered(points(300, seed=7), 200))
db.executescript("DELETE FROM docs WHERE rowid < 50; CREATE TABLE changes_the_schema(x)")"""
    assert start_python(code, path).wait() == 0
    assert_holds(db, {i: rows[i] for i in range(50, 200)} | numbered(points(300, seed=7), 200))
    assert not loads


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_killed_writer_leaves_whole_transactions(db, path, journal):
    db.execute(f"PRAGMA journal_mode={journal}")
    assert_holds(db, fill(db, trained=True))
    code = """
db = connect(sys.argv[1])
db.execute("PRAGMA cache_size=2")
for seed in range(1, 1000):
    db.execute("BEGIN")
    insert(db, numbered(points(300, seed)))
    train(db)
    print(seed, flush=True)
    if seed == 3:
        sys.stdin.read()
    db.execute("COMMIT")"""
    with start_python(code, path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert [int(writer.stdout.readline()) for _ in range(3)] == [1, 2, 3]
        writer.kill()
    assert_holds(db, numbered(points(300, 2)))
    assert value(db, "PRAGMA integrity_check") == "ok"


def test_a_forked_child_can_search_and_write(path):
    code = """
db = connect(sys.argv[1])
rows = fill(db, trained=True)
assert_holds(db, rows)
extra = {400: points(1, seed=2)[0]}
if os.fork() == 0:
    own = connect(sys.argv[1])
    insert(own, extra)
    assert_holds(own, rows | extra)
    assert_holds(db, rows | extra)
    os._exit(0)
assert os.wait()[1] == 0
assert_holds(db, rows | extra)"""
    assert start_python(code, path).wait(timeout=120) == 0


def test_threads_each_see_one_snapshot(db, path, rows):
    db.execute("PRAGMA journal_mode=wal")
    states = [rows, *(rows | numbered(points(40, seed)) for seed in range(1, 25))]
    db.execute("CREATE TABLE state AS SELECT 0 AS number")

    def read():
        with closing(connect(path)) as reader:
            for _ in range(15):
                reader.execute("BEGIN")
                assert_holds(reader, states[value(reader, "SELECT number FROM state")])
                reader.execute("COMMIT")

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(read) for _ in range(3)]
        for number, state in enumerate(states):
            db.execute("BEGIN")
            insert(db, state)
            db.execute("UPDATE state SET number = ?", (number,))
            assert search(db, A) == nearest(state, A)
            db.execute("COMMIT")
        for reader in readers:
            reader.result()


def test_vacuum_and_copies(db, path, rows):
    copies = [path.with_name(name) for name in ("vacuumed", "copied", "backed_up")]
    db.execute("DELETE FROM docs WHERE rowid % 2")
    rows = {rowid: rows[rowid] for rowid in rows if rowid % 2 == 0}
    db.execute("VACUUM")
    db.execute("VACUUM INTO ?", (str(copies[0]),))
    shutil.copy(path, copies[1])
    db.backup(connect(copies[2]))
    insert(db, {400: A})
    for copy in map(connect, copies):
        insert(copy, {400: B})
        assert_holds(copy, rows | {400: B})
        assert_holds(db, rows | {400: A})


def test_a_backup_is_restored_under_an_open_connection(db, path, rows):
    backup = connect()
    db.backup(backup)
    insert(backup, {400: B})
    insert(db, {400: A, 401: A})
    assert_holds(db, rows | {400: A, 401: A})
    backup.backup(connect(path))
    assert_holds(db, rows | {400: B})


def test_a_file_is_replaced_while_an_old_connection_holds_its_cache(db, path, rows):
    other = shutil.copy(path, path.with_name("other"))
    insert(connect(other), {400: B})
    insert(db, {400: A})
    assert_holds(db, rows | {400: A})
    other.replace(path)
    assert_holds(connect(path), rows | {400: B})
    assert_holds(db, rows | {400: A})


def test_tables_of_one_name_in_several_schemas(db, path, rows):
    db.execute("ATTACH ? AS 'a b'", (str(path.with_name("attached")),))
    create(db, table="'a b'.docs")
    insert(db, {7: A}, "'a b'.docs")
    create(db, table="temp.docs")
    insert(db, {8: A}, "temp.docs")
    batch = "SELECT rowid FROM gpuann_search('docs', ?, 1, ?)"
    for schema, expected in ("a b", 7), ("temp", 8), (None, 8), ("main", nearest(rows, A)[0]):
        assert value(db, batch, A, schema) == expected
    assert value(db, "SELECT gpuann_info('docs', 'main') ->> 'rows'") == 300
    db.executescript("DETACH 'a b'; ATTACH ':memory:' AS 'a b'")
    create(db, table="'a b'.docs")
    assert_holds(db, {}, "'a b'.docs")


@pytest.mark.parametrize("mode", ["mode=ro", "immutable=1"])
def test_a_read_only_database_is_searched(db, path, rows, mode):
    insert(db, {400: A})
    reader = connect(f"file:{path}?{mode}", uri=True)
    assert_holds(reader, rows | {400: A})
    assert "readonly" in refusal(reader, "DELETE FROM docs")


def test_a_full_database_loses_only_the_transaction(db, rows):
    db.execute(f"PRAGMA max_page_count={value(db, 'PRAGMA page_count') + 2}")
    with pytest.raises(sqlite3.OperationalError, match="full"):
        insert(db, numbered(points(1000, seed=4), 400))
    db.rollback()
    assert_holds(db, rows)


@pytest.mark.parametrize("encoding", ["UTF-16le", "UTF-16be"])
def test_a_text_encoding_of_utf16(db, encoding):
    db.execute(f"PRAGMA encoding='{encoding}'")
    rows = fill(db, trained=True)
    db.execute("ALTER TABLE docs RENAME TO 文書")
    assert search(db, str(A.tolist()), table="文書") == nearest(rows, A)
    assert value(db, "SELECT rowid FROM gpuann_search('文書', ?, '1')", A) == nearest(rows, A)[0]
    assert info(db, "文書")["rows"] == 300


def interrupt_at_progress(db):
    """The library's progress callback runs this statement, and nothing else does."""
    db.set_trace_callback(lambda sql: sql.endswith("SELECT 1") and db.interrupt())


def test_an_interrupt_ends_training_and_keeps_the_table(db):
    rows = numbered(points(3000, dimension=256))
    db.execute("CREATE VIRTUAL TABLE docs USING gpuann(embedding float[256])")
    insert(db, rows)
    interrupt_at_progress(db)
    assert refusal(db, "INSERT INTO docs(command) VALUES ('train')") == "interrupted"
    db.set_trace_callback(None)
    assert info(db)["trained_rows"] == 0
    assert search(db, rows[5]) == nearest(rows, rows[5])


def test_an_interrupt_ends_the_training_of_a_commit_and_its_transaction(db):
    create(db)
    db.execute("BEGIN")
    insert(db, numbered(points(TRAINS_AT)))
    interrupt_at_progress(db)
    assert refusal(db, "COMMIT") == "interrupted"
    db.set_trace_callback(None)
    assert not db.in_transaction
    assert_holds(db, {})


def test_a_search_that_is_interrupted_at_any_step_leaves_the_cache_right(db):
    rows = fill(db, trained=True)
    for steps in range(1, 400, 7):
        assert search(db, A) == nearest(rows, A)
        rows |= numbered(points(20, seed=steps))
        insert(db, numbered(points(20, seed=steps)))
        countdown = iter(range(steps))
        db.set_progress_handler(lambda left=countdown: next(left, None) is None, 1)
        assert refusal(db, "SELECT * FROM docs WHERE embedding MATCH ?", A) == "interrupted"
        db.set_progress_handler(None, 1)
    assert_holds(db, rows)
