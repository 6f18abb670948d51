"""Other processes and threads, copies, and damage."""

import ctypes
import shutil
import sqlite3
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlite_support import (
    TRAINS_AT,
    assert_holds,
    column,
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
    train,
    value,
)

A, B = points(2, seed=2)


def test_another_process_writes_and_the_cache_follows_without_loading_again(db, path, rows):
    assert_holds(db, rows)
    code = """
db = connect(sys.argv[1])
insert(db, numbered(points(300, seed=7), 200))
db.executescript("DELETE FROM docs WHERE rowid < 50; CREATE TABLE changes_the_schema(x)")"""
    assert start_python(code, path).wait() == 0
    assert_holds(db, {i: rows[i] for i in range(50, 200)} | numbered(points(300, seed=7), 200))
    assert info(db)["loads"] == 1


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
    batch = "SELECT rowid FROM gpuann_search('docs', ?, 1, NULL, NULL, ?)"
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


def test_a_text_encoding_of_utf16(db):
    db.execute("PRAGMA encoding='UTF-16'")
    rows = fill(db, trained=True)
    assert search(db, str(A.tolist())) == nearest(rows, A)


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


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("UPDATE docs_info SET format = 2", "has format 2, but this plugin reads only format 1"),
        ("DELETE FROM docs_info", "is damaged: its info is missing"),
        ("UPDATE docs_info SET trained_rows = -1", "is damaged: its info is wrong"),
        ("UPDATE docs_info SET trained_rows = 0", "is damaged: the code of row 1"),
        ("DELETE FROM docs_changes", "is damaged: its log of changes is empty"),
        ("UPDATE docs_changes SET row_count = -5", "is damaged: its log of changes is wrong"),
        ("DROP TABLE docs_codes", "no such table: main.docs_codes"),
        ("DELETE FROM docs_model", "is damaged: its model is missing"),
        ("UPDATE docs_model SET model = substr(model, 1, 99)", "is damaged"),
        ("UPDATE docs_model SET model = (SELECT model FROM wide_model)", "is another table's"),
        ("UPDATE docs_codes SET list = 4 WHERE id = 9", "is damaged"),
        ("UPDATE docs_codes SET code = x'00' WHERE id = 9", "the code of row 9 has 1 bytes"),
        ("UPDATE docs_vectors SET vector = NULL WHERE id = 9", "the vector of row 9 has 0 bytes"),
        (f"UPDATE docs_vectors SET vector = x'{'ff' * 32}' WHERE id = 9", "of row 9 holds NaN"),
        (
            """ALTER TABLE docs_model RENAME TO kept; CREATE VIEW docs_model AS
               SELECT embedding AS model FROM wide WHERE embedding MATCH zeroblob(36)""",
            "is used from within itself",
        ),
    ],
)
def test_damage_gives_a_clear_error(db, path, damage, cause):
    fill(db, trained=True)
    db.execute("CREATE VIRTUAL TABLE wide USING gpuann(embedding float[9], bits=4)")
    insert(db, numbered(points(20, dimension=9)), "wide")
    train(db, "wide")
    db.executescript(damage)
    assert cause in refusal(db, "SELECT * FROM docs WHERE embedding MATCH ? AND k = 1", A)
    if "VIEW" not in damage:
        db.execute("DROP TABLE docs")
        assert column(db, "SELECT name FROM sqlite_schema WHERE name LIKE 'docs%'") == []


def test_a_newer_format_is_not_written_or_scanned(db, rows):
    db.execute("UPDATE docs_info SET format = 2")
    assert "has format 2" in refusal(db, "INSERT INTO docs VALUES (?)", A)
    assert "has format 2" in refusal(db, "SELECT * FROM docs")
    assert "has format 2" in refusal(db, "ALTER TABLE docs RENAME TO other")


def test_a_commit_survives_a_model_that_the_library_cannot_load(db):
    fill(db, trained=True)
    model = value(db, "SELECT model FROM docs_model")
    header = model[:8] + struct.pack("<Q", 2) + model[16:24]  # a later format of the library's
    checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    checksum.restype = ctypes.c_uint64
    header += struct.pack("<Q", checksum(header, ctypes.c_size_t(len(header))))
    db.execute("UPDATE docs_model SET model = ?", (header + model[32:],))
    rows = numbered(points(400, seed=3))
    insert(db, rows)
    assert value(db, "SELECT count(*) FROM docs_codes") == 0
    assert "version 2" in refusal(db, "SELECT * FROM docs WHERE embedding MATCH ? AND k = 1", A)

    db.execute("UPDATE docs_model SET model = ?", (model,))
    insert(db, {1: rows[1]})
    assert value(db, "SELECT count(*) FROM docs_codes") == 400
    assert_holds(db, rows)
