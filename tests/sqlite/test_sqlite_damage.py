"""Tables that are damaged, and tables that a later release made."""

import ctypes
import sqlite3
import struct

import pytest
from sqlite_support import (
    assert_holds,
    column,
    connect,
    create,
    fill,
    insert,
    numbered,
    points,
    refusal,
    search,
    train,
    value,
)

(A,) = points(1, seed=2)
SEARCH = "SELECT * FROM docs WHERE embedding MATCH ? AND k = 1"
CHECKS_VIRTUAL_TABLES = sqlite3.sqlite_version_info >= (3, 44)


def assert_drops_whole(db):
    db.execute("DROP TABLE docs")
    assert column(db, "SELECT name FROM sqlite_schema WHERE name LIKE 'docs%'") == []


def create_wide(db):
    db.execute("CREATE VIRTUAL TABLE wide USING gpuann(embedding float[9], bits=4)")
    insert(db, numbered(points(20, dimension=9)), "wide")
    train(db, "wide")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("DELETE FROM docs_info", "is damaged: its info is missing"),
        ("UPDATE docs_info SET format = 0", "is damaged: its info is wrong"),
        ("UPDATE docs_info SET trained_rows = -1", "is damaged: its info is wrong"),
        ("UPDATE docs_info SET encoded_through = 1 << 60", "is damaged: its info is wrong"),
        ("UPDATE docs_info SET trained_rows = 0", "is damaged: the code of row 1"),
        ("DELETE FROM docs_changes", "is damaged: its log of changes is empty"),
        ("UPDATE docs_changes SET row_count = -5", "is damaged: its log of changes is wrong"),
        ("DROP TABLE docs_codes", "no such table: main.docs_codes"),
        ("DELETE FROM docs_model", "is damaged: its model is missing"),
        ("UPDATE docs_model SET piece = substr(piece, 1, 99)", "is damaged"),
        ("UPDATE docs_model SET piece = (SELECT piece FROM wide_model)", "is another table's"),
        ("UPDATE docs_codes SET list = 4 WHERE id = 9", "is damaged"),
        ("UPDATE docs_codes SET code = x'00' WHERE id = 9", "the code of row 9 has 1 bytes"),
        ("UPDATE docs_vectors SET vector = NULL WHERE id = 9", "the vector of row 9 has 0 bytes"),
        (f"UPDATE docs_vectors SET vector = x'{'ff' * 32}' WHERE id = 9", "of row 9 holds NaN"),
    ],
)
def test_damage_gives_a_clear_error(db, damage, cause):
    fill(db, trained=True)
    create_wide(db)
    db.executescript(damage)
    assert cause in refusal(db, SEARCH, A)
    if CHECKS_VIRTUAL_TABLES:
        assert cause in value(db, "PRAGMA integrity_check")
    assert_drops_whole(db)


@pytest.mark.skipif(not CHECKS_VIRTUAL_TABLES, reason="SQLite checks virtual tables from 3.44")
def test_the_integrity_check_misses_no_row(db, rows):
    assert value(db, "PRAGMA integrity_check") == "ok"
    db.execute("DELETE FROM docs_vectors WHERE id = 9")
    assert "it has 299 rows, but its log counts 300" in value(db, "PRAGMA integrity_check")


OTHER_MODEL = "DELETE FROM docs_model; INSERT INTO docs_model SELECT * FROM other_model;"
OTHER_CODES = "REPLACE INTO docs_codes SELECT * FROM other_codes WHERE id > {};"
UNTAG = "UPDATE docs_codes SET list = list & 0xffffffff;"


@pytest.mark.parametrize(
    ("mix_up", "foreign"),
    [
        (OTHER_MODEL, 300),
        (OTHER_MODEL + UNTAG, 300),
        (OTHER_CODES.format(0), 300),
        (OTHER_CODES.format(0) + UNTAG, 300),
        (OTHER_CODES.format(280), 20),
        (UNTAG, 0),
    ],
)
@pytest.mark.parametrize("refine", ["on", "off"])
def test_codes_of_another_model_are_never_searched(db, mix_up, foreign, refine):
    rows = numbered(points(300))
    for table, vectors in ("docs", points(300)), ("other", points(300, seed=9)):
        create(db, f"lists=4, subquantizers=8, bits=6, probes=4, refine={refine}", table)
        insert(db, numbered(vectors), table)
        train(db, table)
    db.executescript(mix_up)
    assert all(search(db, rows[rowid], "AND k = 1 AND rerank = 0") == [rowid] for rowid in rows)
    if CHECKS_VIRTUAL_TABLES:
        report = f"the codes of {foreign} rows were made under another model" if foreign else "ok"
        assert report in value(db, "PRAGMA integrity_check")

    if foreign == 20:
        train(db)
    insert(db, numbered(points(256, seed=5), 301))
    tags = "SELECT count(*) FROM docs_codes WHERE list >> 32 != 0 GROUP BY list >> 32"
    assert column(db, tags) == [556]
    assert value(db, "PRAGMA integrity_check") == "ok"


def test_a_shadow_table_that_leads_back_to_its_table_is_refused(db):
    create(db)
    db.executescript("""DROP TABLE docs_vectors;
                        CREATE VIEW docs_vectors(id, vector) AS SELECT * FROM docs""")
    assert "no such table: main.docs" in refusal(db, "SELECT * FROM docs")
    create(db, table="temp.docs")
    db.executescript("""DROP TABLE temp.docs_vectors;
                        CREATE TEMP VIEW docs_vectors(id, vector) AS
                        SELECT 1, gpuann_info('docs')""")
    assert "is used from within itself" in refusal(db, SEARCH, A)


def test_tables_of_two_dimensions_never_share_an_index(db, rows):
    create_wide(db)
    db.executescript("""UPDATE wide_info SET generation = (SELECT generation FROM docs_info);
                        DELETE FROM wide_changes;
                        INSERT INTO wide_changes SELECT * FROM docs_changes""")
    assert_holds(db, rows)
    assert len(search(db, points(1, dimension=9), "", table="wide")) == 20


def redefined(arguments):
    return f"""PRAGMA writable_schema=on;
               UPDATE sqlite_schema SET sql = 'CREATE VIRTUAL TABLE docs USING gpuann({arguments})'
               WHERE name = 'docs';"""


FORMAT_3 = "DROP TABLE docs_info; CREATE TABLE docs_info AS SELECT 3 AS format, 'x' AS other;"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (FORMAT_3, "it has format 3, and this one reads up to 2"),
        (FORMAT_3 + redefined("embedding bit[8], +title text, k"), "it has format 3"),
        (redefined("embedding float[8], kind=graph"), 'gpuann has no kind "graph"'),
    ],
)
def test_a_table_of_a_later_release_can_only_be_left_alone_or_dropped(db, path, change, cause):
    fill(db, trained=True)
    db.executescript("CREATE VIEW shown AS SELECT embedding FROM docs;" + change)
    db.close()
    db = connect(path)
    before = path.read_bytes()
    for sql in (
        "SELECT * FROM shown",
        "SELECT rowid, distance FROM docs WHERE embedding MATCH zeroblob(32) AND k = 1",
        "SELECT * FROM gpuann_search('docs', zeroblob(32), 1)",
        "SELECT gpuann_info('docs')",
        "INSERT INTO docs(rowid, embedding) VALUES (400, zeroblob(32))",
        "INSERT INTO docs(command) VALUES ('train')",
        "UPDATE docs SET embedding = zeroblob(32)",
        "DELETE FROM docs",
        "ALTER TABLE docs RENAME TO other",
    ):
        assert f'the gpuann table "docs" needs a newer plugin: {cause}' in refusal(db, sql)
    assert path.read_bytes() == before

    create(db, table="beside")
    insert(db, {1: A}, "beside")
    db.executescript("ALTER TABLE beside RENAME TO renamed; VACUUM")
    assert_holds(db, {1: A}, "renamed")
    assert value(db, "PRAGMA integrity_check") == "ok"
    assert value(db, "SELECT count(*) FROM docs_vectors") == 300
    assert_drops_whole(db)


def test_a_commit_survives_a_model_that_needs_a_later_library(db):
    fill(db, trained=True)
    model = value(db, "SELECT piece FROM docs_model")
    header = model[:8] + struct.pack("<Q", 2) + model[16:24]
    checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    checksum.restype = ctypes.c_uint64
    header += struct.pack("<Q", checksum(header, ctypes.c_size_t(len(header))))
    db.execute("UPDATE docs_model SET piece = ?", (header + model[32:],))
    rows = numbered(points(400, seed=3))
    insert(db, rows)
    assert value(db, "SELECT count(*) FROM docs_codes") == 0
    assert "version 2" in refusal(db, SEARCH, A)
    assert value(db, "PRAGMA integrity_check") == "ok"

    db.execute("UPDATE docs_model SET piece = ?", (model,))
    insert(db, {1: rows[1]})
    assert value(db, "SELECT count(*) FROM docs_codes") == 400
    assert_holds(db, rows)
