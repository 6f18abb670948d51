"""CREATE VIRTUAL TABLE, names, and the forms of a vector."""

import json

import numpy as np
import pytest
from sqlite_support import column, connect, info, insert, points, refusal, search, train, value


def in_quotes(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture
def db():
    return connect()


@pytest.mark.parametrize(
    "name", ["a b", "x'; --", 'say "{codes}"', "select", "%s", "é.中", "embedding"]
)
def test_any_name_serves_for_the_table_and_the_column(db, name):
    table, renamed = in_quotes(name), in_quotes(name + "'2")
    db.execute(f"CREATE VIRTUAL TABLE {table} USING gpuann({table} float[8], bits=4)")
    db.executemany(f"INSERT INTO {table}({table}) VALUES (?)", zip(points(40)))
    train(db, table)
    db.execute(f"ALTER TABLE {table} RENAME TO {renamed}")
    query = points(40)[6]
    assert value(db, f"SELECT rowid FROM {renamed} WHERE {table} MATCH ? AND k = 1", query) == 7
    assert value(db, "SELECT rowid FROM gpuann_search(?, ?, 1)", name + "'2", query) == 7
    db.execute(f"DROP TABLE {renamed}")
    assert column(db, "SELECT name FROM sqlite_schema") == []


@pytest.mark.parametrize(
    "arguments",
    [
        "v FLOAT[2] DISTANCE_METRIC = Cosine",
        "[v] float [2], distance_metric='cosine'",
        "`v` f32[2] /* a, b */ distance_metric=cosine -- c\n kind=flat",
        "v float32[2] distance_metric=cosine lists=1 subquantizers=2 bits=4, refine=off",
        "id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, v Float [ 2 ] distance_metric=cosine",
        "v float[2] distance_metric = cosine not null, CHUNK_SIZE = 16, + note TEXT NULL",
        "id integer not null primary key autoincrement, v i8[2], distance_metric=cosine",
    ],
)
def test_definitions_as_people_write_them(db, arguments):
    db.execute(f"CREATE VIRTUAL TABLE t USING gpuann({arguments})")
    db.execute("INSERT INTO t(v) VALUES ('[0, 3]')")
    assert value(db, "SELECT distance FROM t WHERE v MATCH '[5, 0]' AND k = 1") == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "needs a vector column"),
        ("v float[0]", 'the dimension is "0", but must be an integer from 1 to 16384'),
        ("v float[16385]", "from 1 to 16384"),
        ("v float[99999999999999999999]", "from 1 to 16384"),
        ("v float", "needs a vector column"),
        ("v half[4]", 'no type of vector "half"; it has float, float32, f32, int8, i8, bit'),
        ("v bit[12]", "the dimension is 12, but bits need a multiple of 8"),
        ("v bit[8] distance_metric=l2", "hamming belongs to bit columns, which have no other"),
        ("v int8[8] distance_metric=hamming", "hamming belongs to bit columns"),
        ("v bit[8], lists=4", 'the option lists does not suit "v"'),
        ("v float[2] distance_metric=l1 kind=ivf_pq", "their kind is flat"),
        ("v float[2], V bit[8]", "duplicate column name"),
        ("v float[2], year", 'the column "year" needs a type'),
        ("v float[2], day date", 'no type of column "date"'),
        ("v float[2], image blob", 'put + before "image"'),
        ("v float[2], name text unique", 'cannot apply "unique" to the column "name"'),
        ("v float[2], +id text primary key", 'cannot apply "primary"'),
        ("v float[2], id float primary key", "a primary key must be integer or text"),
        ("v float[2], id text primary key autoincrement", "belongs to an integer primary key"),
        ("v float[2], k integer", 'cannot be named "k"'),
        ("a int primary key, b int primary key, v float[2]", "more than one primary key"),
        ("v integer primary key, v float[2]", "duplicate column name"),
        ("distance float[2]", 'cannot be named "distance"'),
        ("rowid float[2]", "cannot be named rowid"),
        ("v float[2] distance_metric=l3", 'no distance_metric "l3"; it has l2, cosine, inner'),
        ("v float[2], chunk_size=0", 'chunk_size is "0"'),
        ("v float[2] unique", 'expected an option, as name=value, at "unique"'),
        ("v float[2], lists=-1", 'lists is "-1"'),
        ("v float[2], lists=2, lists=2", "given twice"),
        ("v float[2], lists=2, kind=flat", "the option lists belongs to tables of kind=ivf_pq"),
        ("v float[2], rerank=9, refine=off", "rerank is 9"),
        ("v float[2], kind=auto, bits=4", "the option bits belongs to tables of kind=ivf_pq"),
        ("v float[2], kind=auto, refine=off", "the option refine belongs to tables of kind=ivf_pq"),
        ("v float[2], bits=9", "bits is 9"),
        ("v float[2], subquantizers=3", "subquantizers is 3"),
    ],
)
def test_a_bad_definition_names_its_cause_and_leaves_nothing(db, arguments, cause):
    assert cause in refusal(db, f"CREATE VIRTUAL TABLE t USING gpuann({arguments})")
    assert column(db, "SELECT name FROM sqlite_schema") == []


def test_a_table_whose_shadow_name_is_taken_is_neither_made_nor_renamed(db):
    db.executescript("CREATE TABLE t_changes(x); BEGIN")
    assert "t_changes" in refusal(db, "CREATE VIRTUAL TABLE t USING gpuann(v float[1])")
    db.execute("CREATE VIRTUAL TABLE u USING gpuann(v float[1])")
    assert "t_changes" in refusal(db, "ALTER TABLE u RENAME TO t")
    db.execute("INSERT INTO u(v) VALUES ('[1]')")
    db.execute("COMMIT")
    assert column(db, "SELECT name FROM sqlite_schema WHERE name LIKE 't%'") == ["t_changes"]


@pytest.mark.parametrize(
    "columns", ["id integer primary key, v float[1]", "v float[1], id integer primary key"]
)
def test_an_integer_primary_key_is_the_rowid(db, columns):
    db.execute(f"CREATE VIRTUAL TABLE t USING gpuann({columns})")
    assert db.execute("INSERT INTO t(id, v) VALUES (7, '[1]')").lastrowid == 7
    db.execute("INSERT INTO t(v) VALUES ('[2]'), ('[3]')")
    db.execute("UPDATE t SET id = 20 WHERE id = 8")
    db.execute("UPDATE t SET rowid = 30 WHERE rowid = 9")
    sql = "SELECT id, rowid FROM t WHERE v MATCH '[3]' AND k = 2 AND id IN (7, 20)"
    assert db.execute(sql).fetchall() == [(20, 20), (7, 7)]
    assert column(db, "SELECT id FROM t") == [7, 20, 30]
    assert column(db, "SELECT name FROM pragma_table_info('t')")[0] == columns.split()[0]
    assert refusal(db, "INSERT INTO t(id, v) VALUES (7, '[1]')") == "UNIQUE constraint failed: t.id"


@pytest.mark.parametrize(
    "text",
    ["[1,-0.5,0]", " [ 1.0 ,\n\t-5e-1 , 0E+0 ] ", "[+1., -.5, 1e-60,]", "[1.00000001, -0.50, 0]"],
)
def test_json_as_people_write_it(db, text):
    db.execute("CREATE VIRTUAL TABLE t USING gpuann(v float[3])")
    db.execute("INSERT INTO t(v) VALUES (?)", (text,))
    assert value(db, "SELECT v FROM t") == np.float32([1, -0.5, 0]).tobytes()


def test_json_gives_back_every_bit(db):
    vector = np.float32([0.1, -1 / 3, 1e-42, 3.4028235e38, 16777216, -0.0])
    vector = np.append(vector, np.uint32(0x15AE43FD).view(np.float32))  # it is rounded twice
    text = value(db, "SELECT gpuann_to_json(?)", vector)
    assert np.float32(json.loads(text, parse_int=float)).tobytes() == vector.tobytes()
    assert value(db, "SELECT gpuann_to_json(?)", text) == text
    assert value(db, "SELECT gpuann_to_json(NULL)") is None


@pytest.mark.parametrize(
    ("vector", "cause"),
    [
        ("[1, 2]", 'has 2 dimensions, but the column "v" has 3'),
        ("[]", "has 0 dimensions"),
        (b"", "has 0 dimensions"),
        (np.float64([1, 2, 3]), "has 6 dimensions"),
        (bytes(13), "a blob of 13 bytes, but float32 needs a multiple of 4"),
        ("", "malformed JSON: expected [ at byte 0"),
        ("[1, 2, 3", "expected , or ] at byte 8"),
        ("[1 2 3]", "expected , or ] at byte 3"),
        ("[1, 2, 3] x", "expected the end at byte 10"),
        ("[1, 2, 3]\0", "expected the end at byte 9"),
        ("[1,,2]", "expected a number at byte 3"),
        ("[1, null, 3]", "expected a number at byte 4"),
        ("[[1, 2, 3]]", "expected a number at byte 1"),
        ("[1, 2, 1e999]", "a number in the range of float"),
        ("[1, 2, 1e39]", "NaN or an infinity"),
        ("[1, NaN, 3]", "NaN or an infinity"),
        (np.float32([1, -np.inf, 3]), "NaN or an infinity"),
        ("[1, 2, 1e20]", "squared length overflows"),
        ("[0, -0, 0]", "is zero, and so has no cosine distance"),
        (None, "is NULL, but must be a float32 blob or JSON text"),
        (1.5, "is 1.5, but must be"),
    ],
)
def test_a_bad_vector_is_refused_wherever_it_is_given(db, vector, cause):
    db.execute("CREATE VIRTUAL TABLE t USING gpuann(v float[3] distance_metric=cosine)")
    db.execute("INSERT INTO t(v) VALUES ('[1, 2, 3]')")
    assert cause in refusal(db, "INSERT OR IGNORE INTO t(v) VALUES (?)", vector)
    assert cause in refusal(db, "UPDATE t SET v = ?, rowid = 5", vector)
    assert cause in refusal(db, "SELECT * FROM t WHERE v MATCH ? AND k = 1", vector)
    assert db.execute("SELECT rowid, gpuann_to_json(v) FROM t").fetchall() == [(1, "[1,2,3]")]


def test_the_largest_dimension(db):
    vectors = points(3, dimension=16384)
    db.execute("CREATE VIRTUAL TABLE docs USING gpuann(embedding float[16384])")
    insert(db, dict(enumerate(vectors)))
    assert search(db, vectors[2], "AND k = 1") == [2]
    assert info(db)["dimension"] == 16384
