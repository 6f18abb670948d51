"""Writes and transactions, on one connection."""

import random
import sqlite3

import pytest
from sqlite_support import (
    EXACT_WHEN_TRAINED,
    assert_holds,
    column,
    connect,
    create,
    insert,
    nearest,
    numbered,
    points,
    refusal,
    search,
    train,
    value,
    watch_loads,
)

A, B = points(2, seed=2)
INSERT = "INTO docs(rowid, embedding) VALUES"


def test_every_rowid_can_be_used(db, rows):
    extremes = [-(2**63), -1, 0, 2**32, 2**62 - 1, 2**62, 2**62 + 1, 2**63 - 1]
    extra = dict(zip(extremes, points(8, seed=3), strict=True))
    insert(db, extra)
    assert_holds(db, rows | extra)
    assert search(db, A, f"AND rowid IN {tuple(extremes)} AND k = 8") == nearest(extra, A, 8)
    db.execute("DELETE FROM docs WHERE rowid IN (-1, ?)", (2**62,))
    del extra[-1], extra[2**62]
    extra[db.execute("INSERT INTO docs(embedding) VALUES (?)", (A,)).lastrowid] = A
    assert search(db, A, "") == nearest(rows | extra, A, 400)


def test_conflicts(db, rows):
    with pytest.raises(sqlite3.IntegrityError, match="UNIQUE constraint failed: docs.rowid"):
        db.execute(f"INSERT {INSERT} (400, ?), (1, ?)", (A, A))
    assert "UNIQUE" in refusal(db, "UPDATE docs SET rowid = 2 WHERE rowid = 1")
    assert db.execute(f"INSERT OR IGNORE {INSERT} (1, ?), (401, ?)", (A, A)).rowcount == 1
    assert db.execute("UPDATE OR IGNORE docs SET rowid = 2 WHERE rowid = 1").rowcount == 0
    assert "UNIQUE" in refusal(db, f"INSERT OR FAIL {INSERT} (402, ?), (1, ?), (403, ?)", A, A, A)
    db.execute(f"REPLACE {INSERT} (3, ?), (3, ?)", (A, B))
    db.execute("UPDATE OR REPLACE docs SET rowid = 5 WHERE rowid = 4")
    db.execute("BEGIN")
    db.execute("DELETE FROM docs WHERE rowid = 6")
    assert "UNIQUE" in refusal(db, f"INSERT OR ROLLBACK {INSERT} (1, ?)", A)
    assert not db.in_transaction
    moved = rows.pop(4)
    assert_holds(db, rows | {401: A, 402: A, 3: B, 5: moved})


def test_updates_and_deletes(db, rows):
    assert_holds(db, rows)
    assert db.execute("UPDATE docs SET rowid = -rowid WHERE rowid > 200").rowcount == 100
    rows = {-rowid if rowid > 200 else rowid: vector for rowid, vector in rows.items()}
    doomed = nearest(rows, A)
    assert db.execute("DELETE FROM docs WHERE embedding MATCH ? AND k = 5", (A,)).rowcount == 5
    rows = {rowid: vector for rowid, vector in rows.items() if rowid not in doomed}
    db.execute("UPDATE docs SET embedding = ? WHERE embedding MATCH ? AND k = 1", (B, A))
    assert_holds(db, rows | {nearest(rows, A)[0]: B})
    db.execute("DELETE FROM docs")
    assert_holds(db, {})


def test_update_from_with_a_search(db, rows):
    update = "UPDATE docs SET embedding = new.vector FROM (SELECT ? AS vector) AS new WHERE"
    match = "embedding MATCH ? AND k = 1"
    db.execute(f"{update} docs.rowid IN (SELECT rowid FROM docs WHERE {match})", (B, A))
    rows = rows | {nearest(rows, A)[0]: B}
    assert_holds(db, rows)
    try:
        db.execute(f"{update} {match}", (A, B))
        rows = rows | {nearest(rows, B)[0]: A}
    except sqlite3.Error as error:
        assert sqlite3.sqlite_version_info < (3, 45)
        assert "UPDATE ... FROM with MATCH" in str(error)
    assert_holds(db, rows)


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("UPDATE docs SET rowid = NULL", "the rowid is NULL"),
        ("UPDATE docs SET rowid = 'x'", "the rowid is 'x'"),
        ("UPDATE docs SET distance = 1", "cannot be written"),
        ("UPDATE docs SET command = 'train'", "cannot be written"),
        ("INSERT INTO docs(embedding, k) SELECT embedding, 1 FROM docs", "cannot be written"),
        ("INSERT INTO docs(command) VALUES ('rebuild')", 'no command "rebuild"'),
        ("INSERT INTO docs(rowid, command) VALUES (5, 'train')", "must be inserted alone"),
        ("INSERT INTO docs(command) VALUES ('train')", "has 1 rows, but training needs 256"),
    ],
)
def test_bad_writes(db, sql, cause):
    create(db, "kind=ivf_pq")
    insert(db, {1: A})
    assert cause in refusal(db, sql)
    assert_holds(db, {1: A})


def test_last_insert_rowid_is_the_users(db, rows):
    db.execute("BEGIN")
    assert db.execute(f"INSERT {INSERT} (-7, ?)", (A,)).lastrowid == -7
    db.execute("UPDATE docs SET embedding = ?", (B,))
    db.execute("DELETE FROM docs WHERE rowid = 1")
    db.execute("COMMIT")
    train(db)
    create(db, table="other")
    assert value(db, "SELECT last_insert_rowid()") == -7


def test_a_failed_statement_leaves_the_rest_of_its_transaction(db, rows):
    db.execute("BEGIN")
    insert(db, {400: A})
    sql = f"INSERT {INSERT} (401, ?), (402, (SELECT 0 FROM docs WHERE embedding MATCH ? AND k = 1))"
    assert "the vector is 0" in refusal(db, sql, B, B)
    assert_holds(db, rows | {400: A})
    db.execute("COMMIT")
    assert_holds(db, rows | {400: A})


def test_a_reader_in_a_shared_cache_stops_an_insert_before_it_writes(db, path, rows):
    reader, writer = (connect(f"file:{path}?cache=shared", uri=True) for _ in range(2))
    assert_holds(reader, rows)
    reader.execute("BEGIN")
    search(reader, A)
    writer.execute("BEGIN")
    assert "locked" in refusal(writer, f"INSERT {INSERT} (400, ?)", A)
    reader.execute("COMMIT")
    writer.execute("COMMIT")
    assert_holds(reader, rows)


def test_a_rolled_back_change_is_not_mistaken_for_the_one_that_follows(db, rows):
    db.execute("BEGIN")
    insert(db, {400: A})
    assert_holds(db, rows | {400: A})
    loads = watch_loads(db)
    db.execute("ROLLBACK")
    insert(db, {400: B})
    assert_holds(db, rows | {400: B})
    assert not loads


def test_rows_may_be_deleted_while_a_search_is_read(db, rows):
    seen = []
    for (rowid,) in db.execute("SELECT rowid FROM docs WHERE embedding MATCH ?", (A,)):
        db.execute("DELETE FROM docs WHERE rowid = ?", (rowid,))
        seen.append(rowid)
    assert seen == nearest(rows, A, 300)


def test_triggers_can_keep_the_table(db):
    create(db)
    db.executescript("""
        CREATE TABLE items(id INTEGER PRIMARY KEY, vector);
        CREATE TRIGGER adding AFTER INSERT ON items BEGIN
          INSERT INTO docs(rowid, embedding) VALUES (new.id, new.vector); END;
        CREATE TRIGGER removing AFTER DELETE ON items BEGIN
          DELETE FROM docs WHERE rowid = old.id; END""")
    db.execute("INSERT INTO items VALUES (5, ?), (6, ?)", (A, B))
    db.execute("DELETE FROM items WHERE id = 5")
    assert_holds(db, {6: B})


def test_a_rename_and_a_drop_can_be_rolled_back(db, rows):
    db.execute("BEGIN")
    insert(db, {400: A})
    db.execute("SAVEPOINT before")
    db.execute("ALTER TABLE docs RENAME TO old")
    insert(db, {401: A}, "old")
    assert_holds(db, rows | {400: A, 401: A}, "old")
    db.execute("DROP TABLE old")
    db.execute("ROLLBACK TO before")
    db.execute("COMMIT")
    assert_holds(db, rows | {400: A})


def test_a_commit_leaves_alone_another_table_that_took_the_name(db):
    db.executescript("BEGIN; SAVEPOINT before")
    db.execute("CREATE VIRTUAL TABLE docs USING gpuann(embedding float[1])")
    db.execute("INSERT INTO docs(embedding) VALUES ('[1]')")
    db.execute("ROLLBACK TO before")
    rows = numbered(points(300))
    create(db, EXACT_WHEN_TRAINED)
    insert(db, {1: A} | numbered(points(20), 2))
    train(db)
    insert(db, rows)
    db.execute("COMMIT")
    assert_holds(db, rows)


@pytest.mark.parametrize("seed", range(3))
def test_random_transactions_beside_a_reader(db, path, rows, seed):
    """The two connections share one cache, and pull it to and fro between their states."""
    db.execute("PRAGMA journal_mode=wal")
    reader = connect(path)
    choose = random.Random(seed)
    vectors = iter(points(2000, seed=seed + 10))
    committed = snapshot = dict(rows)
    savepoints = []
    for _ in range(120):
        step = choose.choice("write write delete save save undo release snapshot train".split())
        if step == "write":
            written = {
                choose.randrange(-50, 400): next(vectors) for _ in range(choose.randrange(9))
            }
            insert(db, written)
            rows = rows | written
        elif step == "delete":
            low = choose.randrange(-50, 400)
            db.execute("DELETE FROM docs WHERE rowid BETWEEN ? AND ?", (low, low + 4))
            rows = {rowid: rows[rowid] for rowid in rows if not low <= rowid <= low + 4}
        elif step == "save" and len(savepoints) < 3:
            db.execute("SAVEPOINT point")
            savepoints.append(rows)
        elif step in ("undo", "release") and savepoints:
            saved = savepoints.pop()
            if step == "undo":
                db.execute("ROLLBACK TO point")
                rows = saved
            db.execute("RELEASE point")
        elif step == "snapshot":
            reader.commit()
            reader.execute("BEGIN")
            column(reader, "SELECT count(*) FROM docs")
            snapshot = committed
        elif step == "train" and choose.random() < 0.3:
            train(db)
        if not savepoints:
            committed = rows
        if choose.random() < 0.4:
            assert_holds(db, rows)
        if choose.random() < 0.4:
            assert_holds(reader, snapshot if reader.in_transaction else committed)
    reader.close()
