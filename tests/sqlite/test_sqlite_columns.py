"""Metadata, partition, auxiliary and key columns, and several vectors, beside an ordinary table."""

import json
import random
import re
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pytest
from sqlite_support import (
    EXACT_WHEN_TRAINED,
    TRAINS_AT,
    column,
    connect,
    info,
    points,
    refusal,
    start_python,
    train,
    value,
    watch_loads,
)

INTEGERS = [None, -(2**63), -7, 0, 1, 2, 7, 2**53 + 1, 2**63 - 1]
REALS = [None, -np.inf, -2.5, -0.0, 0.0, 5e-324, 0.1, 7.0, 2.0**53, np.inf]
TEXTS = [
    None,
    "",
    "a",
    "a\0",
    "A",
    "ab",
    "7",
    "07",
    "é",
    "ā",
    "x' OR 1 --",
    "long " * 9,
    "long " * 8,
]
ODD = [-(2.0**63), 2.0**63, 1e30, -6.5, 1.5, "7.0", b"a", "a%", "*b"]

# The last three are past the library's eight attributes.
SCALARS = {
    "id": ("text primary key", None),
    "n": ("integer", INTEGERS),
    "x": ("float", REALS),
    "s": ("text", TEXTS),
    "flag": ("boolean", [None, 0, 1]),
    "+note": ("text", TEXTS),
    "shop": ("integer partition key", INTEGERS),
    "day": ("text partition key", TEXTS),
    "n2": ("integer", INTEGERS),
    "s2": ("text", TEXTS),
    "n3": ("integer", INTEGERS),
    "x3": ("float", REALS),
    "s3": ("text", TEXTS),
}
NAMES = [name.lstrip("+") for name in SCALARS]
COLUMNS = ", ".join([*NAMES, "v", "b"])
DISTANCES = {"v": "vec_distance_l2(v, ?)", "b": "vec_distance_hamming(vec_bit(b), vec_bit(?))"}


def create_both(db):
    """docs, and `plain`, an ordinary table that is given the same rows."""
    scalars = ", ".join(f"{name} {kind}" for name, (kind, _) in SCALARS.items())
    vectors = f"v float[8], b bit[64], {EXACT_WHEN_TRAINED}"
    db.execute(f"CREATE VIRTUAL TABLE docs USING gpuann({scalars}, {vectors})")
    db.execute(f"CREATE TABLE plain({re.sub('[+]| partition key', '', scalars)}, v, b)")


def on_both(db, sql, *arguments):
    for table in "docs", "plain":
        db.execute(sql.format(table), arguments)


def write_rows(db, choose, keys):
    db.execute("SAVEPOINT writing")
    for key in keys:
        scalars = [
            choose.choice(values) if values else f"key {key}" for _, values in SCALARS.values()
        ]
        row = *scalars, np.float32([choose.gauss(0, 1) for _ in range(8)]), choose.randbytes(8)
        on_both(db, f"REPLACE INTO {{}}({COLUMNS}) VALUES ({', '.join('?' * len(row))})", *row)
    db.execute("RELEASE writing")


def draw_term(choose):
    name, (_, values) = choose.choice(list(SCALARS.items()))
    name = name.lstrip("+")
    values = values or [f"key {key}" for key in range(0, 200, 9)]
    if choose.random() < 0.3:
        values = INTEGERS + REALS + TEXTS + ODD
    forms = [f"{name} {sign} ?" for sign in ("=", "!=", "<", "<=", ">", ">=", "IS", "IS NOT")]
    forms += [f"? < {name}", f"{name} BETWEEN ? AND ?", f"{name} IN (?, ?, ?)", f"{name} IN (?)"]
    forms += [f"{name} IS NULL", f"{name} IS NOT NULL", f"{name} LIKE ?", f"{name} GLOB ?"]
    forms += [f"{name} = ? COLLATE NOCASE", f"{name} COLLATE NOCASE > ?"]
    form = choose.choice(forms)
    return form, choose.choices(values, k=form.count("?"))


def compares_text_with_a_number(form, operands):
    is_text = re.search(r"\b(id|s\d?|note|day)\b(?! LIKE| GLOB| IN \(\?,)", form)
    return is_text and any(isinstance(operand, int | float) for operand in operands)


def assert_searches_agree(db, choose, count):
    for _ in range(count):
        terms = [draw_term(choose) for _ in range(choose.choice([1, 1, 2, 3]))]
        where = " AND ".join(form for form, _ in terms)
        given = [operand for _, operands in terms for operand in operands]
        vector = choose.choice("vvvb")
        query = choose.randbytes(8) if vector == "b" else points(1, choose.randrange(99))[0] / 2
        truth = f"SELECT id, {DISTANCES[vector]} FROM plain WHERE {where}"
        passing = dict(db.execute(truth, (query, *given)))
        with_k = "AND k = 7 LIMIT 7" if re.search("(shop|day) IN", where) else "AND k = 7"
        ending = choose.choice([with_k, with_k, "ORDER BY distance LIMIT 7"])
        sql = f"SELECT id, distance FROM docs WHERE {vector} MATCH ? AND {where} {ending}"
        if "k = 7" in ending and any(compares_text_with_a_number(*term) for term in terms):
            sql = sql.replace(ending, "ORDER BY distance LIMIT 7")
        found = dict(db.execute(sql, (query, *given)))
        assert found.keys() <= passing.keys(), (sql, given)
        nearest = pytest.approx(sorted(passing.values())[:7], rel=1e-4)
        assert list(found.values()) == nearest, (sql, given)
        assert [passing[key] for key in found] == nearest
        assert set(column(db, f"SELECT id FROM docs WHERE {where}", *given)) == passing.keys()


def assert_holds_plain(db, choose, searches=8):
    stored = [
        db.execute(f"SELECT {COLUMNS} FROM {t} ORDER BY id").fetchall() for t in ("docs", "plain")
    ]
    assert stored[0] == stored[1]
    assert info(db)["rows"] == len(stored[1])
    assert_searches_agree(db, choose, searches)


@pytest.fixture
def choose(db):
    create_both(db)
    write_rows(db, choose := random.Random(0), range(200))
    return choose


@pytest.mark.parametrize("case", ["untrained", "trained", "UTF-16le"])
def test_any_terms_give_k_rows_that_pass(db, case):
    if case.startswith("UTF"):
        db.execute(f"PRAGMA encoding = '{case}'")
    create_both(db)
    write_rows(db, choose := random.Random(case), range(200))
    if case == "trained":
        train(db)
    assert_searches_agree(db, choose, 600)


def test_the_library_filters_by_attributes_and_sql_by_the_rest(db, choose):
    def lists_rowids(terms):
        statements = []
        db.set_trace_callback(statements.append)
        sql = f"SELECT id FROM docs WHERE v MATCH zeroblob(32) AND k = 3 AND {terms}"
        assert len(column(db, sql)) == 3
        return any(" WHERE 1 AND " in statement for statement in statements)

    for terms in (
        "shop = 7",
        "s > 'a' AND s <= 'é'",
        "n > 0.5 AND x < 1",
        "s2 IN ('a', 7) AND flag = 1",
    ):
        assert not lists_rowids(terms)
    db.create_function("regexp", 2, lambda pattern, text: bool(re.search(pattern, text or "")))
    for terms in "n3 = 7", "note = 'a'", "s LIKE 'a%'", "s REGEXP 'b$'":
        assert lists_rowids(terms)


def test_a_list_may_be_longer_than_a_statement_has_arguments(db, choose):
    keys = json.dumps([f"key {key}" for key in range(150, 270_000)])
    sql = """SELECT id FROM docs WHERE v MATCH zeroblob(32) AND k = 99
             AND id IN (SELECT value FROM json_each(?))"""
    assert sorted(column(db, sql, keys)) == [f"key {key}" for key in range(150, 200)]


def test_values_that_name_one_partition_give_its_rows_once(db, choose):
    sql = "SELECT id FROM docs WHERE v MATCH zeroblob(32) AND k = 5 AND "
    assert column(db, sql + "shop IN (SELECT 7 UNION SELECT '7')") == column(db, sql + "shop = 7")
    either = column(db, sql + "day COLLATE NOCASE IN ('ab', 'AB')")
    assert either == column(db, sql + "day = 'ab'")


@pytest.mark.parametrize("term", ["c LIKE 'a%'", "c GLOB 'ab*'", "c < 'z'", "c < x'62'"])
def test_terms_on_a_blob(db, term):
    """Whether a pattern can match a blob depends on how SQLite was built."""
    db.executescript("""CREATE VIRTUAL TABLE docs USING gpuann(v float[1], +c blob);
                        CREATE TABLE plain(v, c blob)""")
    on_both(db, "INSERT INTO {}(v, c) VALUES ('[0]', x'7a'), ('[1]', x'6162')")
    expected = column(db, f"SELECT c FROM plain WHERE {term}")
    for search in "true", "v MATCH '[0]' AND k = 1":
        assert column(db, f"SELECT c FROM docs WHERE {search} AND {term}") == expected


def test_terms_of_joins(db, choose):
    db.executescript(
        "CREATE TABLE shops(id INTEGER PRIMARY KEY); INSERT INTO shops VALUES (1), (2)"
    )
    match = "v MATCH zeroblob(32) AND k = 5"
    each = f"SELECT shop FROM shops CROSS JOIN docs ON shop = shops.id WHERE {match}"
    assert column(db, each) == [1] * 5 + [2] * 5
    listed = f"SELECT shop FROM docs WHERE shop IN (SELECT id FROM shops) AND {match}"
    assert sorted(column(db, listed)) == [1] * 5 + [2] * 5
    nearest = db.execute(f"SELECT id, shop FROM docs WHERE {match}").fetchall()
    once = f"SELECT shop FROM shops JOIN docs ON shop = shops.id WHERE {match} ORDER BY distance"
    assert column(db, once) == [shop for _, shop in nearest if shop in (1, 2)]
    for join in "JOIN", "CROSS JOIN":
        by_key = f"SELECT id FROM (SELECT id FROM plain) {join} docs USING (id) WHERE {match}"
        assert column(db, f"{by_key} ORDER BY distance") == [key for key, _ in nearest]
    db.execute("INSERT INTO shops VALUES (7)")
    as_numbers = "SELECT count(*) FROM shops CROSS JOIN {} ON day = shops.id"
    assert value(db, as_numbers.format("docs")) == value(db, as_numbers.format("plain")) > 0


def nearest_in_plain(db, term):
    return column(db, f"SELECT id FROM plain WHERE {term} ORDER BY {DISTANCES['v']}", bytes(32))


def nearest_in_docs(db, term, ending="ORDER BY distance LIMIT 20"):
    return column(db, f"SELECT id FROM docs WHERE v MATCH zeroblob(32) AND ({term}) {ending}")


@pytest.mark.parametrize("trained", [False, True])
def test_limit_counts_the_rows_that_pass_and_k_those_that_are_searched(db, choose, trained):
    if trained:
        train(db)
    searched = nearest_in_plain(db, "true")[:20]
    for term in (
        "flag",
        "NOT flag",
        "n NOT IN (0, 1, 7)",
        "shop NOT IN (SELECT 2)",
        "lower(s) = 'a'",
        "s NOT LIKE 'l%'",
        "n = 7 OR s = 'a'",
        "s COLLATE NOCASE != 'a'",
    ):
        passing = nearest_in_plain(db, term)
        assert nearest_in_docs(db, term) == passing[:20], term
        among = f"rowid IN (SELECT rowid FROM docs WHERE {term})"
        assert nearest_in_docs(db, among, "AND k = 20") == passing[:20], term
        kept = [key for key in searched if key in passing]
        assert nearest_in_docs(db, term, "AND k = 20") == kept != passing[:20], term


def test_limit_counts_across_a_list_of_pairs(db, choose):
    term = "(shop, flag) IN (VALUES (7, 0), (1, 1), (2, 1))"
    found = nearest_in_docs(db, term, "ORDER BY distance LIMIT 9")
    assert found == nearest_in_plain(db, term)[:9]


@pytest.mark.parametrize(
    "term", ["s IN (SELECT n FROM plain)", "day = CAST(7 AS INTEGER)", "s > 7"]
)
def test_text_that_is_compared_with_a_number(db, choose, term):
    assert nearest_in_docs(db, term) == nearest_in_plain(db, term)[:20]
    with pytest.raises(sqlite3.OperationalError, match="give the value as text, or use LIMIT"):
        nearest_in_docs(db, term, "AND k = 20")


@pytest.mark.parametrize("term", ["s IN (7, 8)", "s LIKE 7", "n = '07'", "x IN (SELECT '07')"])
def test_numbers_and_texts_that_have_one_meaning(db, choose, term):
    assert nearest_in_docs(db, term, "AND k = 9") == nearest_in_plain(db, term)[:9] != []


def test_a_subquery_is_collated_as_for_an_indexed_column(db, choose):
    """SQLite overlooks the subquery's COLLATE for an index of its own, too."""
    db.execute("CREATE INDEX by_s ON plain(s)")
    for term in "s COLLATE NOCASE IN (SELECT 'a')", "s IN (SELECT 'a' COLLATE NOCASE)":
        for ending in "AND k = 20", "ORDER BY distance LIMIT 20":
            assert nearest_in_docs(db, term, ending) == nearest_in_plain(db, term)[:20], term


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
def test_autoincrement_numbers_a_key_beside_the_rowid(db, encoding):
    db.executescript(f"""
        PRAGMA encoding = '{encoding}';
        CREATE VIRTUAL TABLE "it's" USING gpuann(
          id integer not null primary key autoincrement, v float[1]);
        INSERT INTO "it's"(id, v) VALUES (NULL, '[1]'), (7, '[2]'), (NULL, '[3]');
        DELETE FROM "it's" WHERE id = 8;
        ALTER TABLE "it's" RENAME TO t""")
    assert db.execute("INSERT INTO t(v) VALUES ('[4]')").lastrowid == 9
    assert db.execute("SELECT rowid, id FROM t").fetchall() == [(1, 1), (2, 7), (9, 9)]
    assert refusal(db, "UPDATE t SET id = NULL") == "NOT NULL constraint failed: t.id"
    db.execute("UPDATE t SET id = ? WHERE id = 1", [2**63 - 1])
    assert "largest integer" in refusal(db, "INSERT INTO t(v) VALUES ('[5]')")


def test_a_key_or_a_partition_is_looked_up(db, choose):
    for terms, most in ("id = 'key 7'", 200), ("id IN ('key 1', 'key 9')", 300), ("shop = 3", 200):
        steps = []
        db.set_progress_handler(lambda steps=steps: steps.append(1), 1)
        for _ in range(2):  # the first prepares statements
            steps.clear()
            found = column(db, f"SELECT id FROM docs WHERE {terms}")
        assert len(steps) < most
        assert found == column(db, f"SELECT id FROM plain WHERE {terms} ORDER BY rowid")


def test_conflicts_of_a_text_key(db):
    db.execute("CREATE VIRTUAL TABLE t USING gpuann(id text primary key, v float[1])")
    db.execute("INSERT INTO t VALUES ('a', '[1]'), ('b', '[2]'), ('c', '[3]'), (4, '[4]')")
    for sql in "INSERT INTO t VALUES ('4', '[0]')", "UPDATE t SET id = 'b' WHERE id = 'a'":
        assert refusal(db, sql) == "UNIQUE constraint failed: t.id"
    assert refusal(db, "INSERT INTO t(v) VALUES ('[0]')") == "NOT NULL constraint failed: t.id"
    db.executescript("""
        SELECT * FROM t WHERE v MATCH '[0]' AND k = 1;
        INSERT OR IGNORE INTO t VALUES ('a', '[10]'), (NULL, '[11]'), ('A', '[5]');
        REPLACE INTO t VALUES ('b', '[6]');
        UPDATE OR REPLACE t SET id = 'c' WHERE id = 'a';
        UPDATE t SET rowid = 50 WHERE id = 'A';
        REPLACE INTO t(rowid, id, v) VALUES (60, '4', '[7]')""")
    found = db.execute("SELECT rowid, id, distance FROM t WHERE v MATCH '[0]' AND k = 9").fetchall()
    assert found == [(1, "c", 1), (50, "A", 5), (2, "b", 6), (60, "4", 7)]
    assert value(db, "SELECT row_count FROM t_changes ORDER BY number DESC LIMIT 1") == 4


@pytest.mark.parametrize(
    ("declared", "taken", "refused"),
    [
        ("c integer", {7: 7, 8.0: 8, "9": 9, None: None}, [1.5, "x", b"1", 1e19]),
        ("c float", {7: 7.0, 0.5: 0.5, "1e3": 1000.0}, ["x", b"1"]),
        ("c boolean", {0: 0, 1.0: 1}, [2, "true"]),
        ("c text not null", {"x": "x", 5: "5"}, [b"x", None]),
        ("c integer partition key", {3: 3, None: None}, ["x"]),
        ("+c blob", {b"": b"", b"\0": b"\0", None: None}, ["x", 1]),
    ],
)
def test_a_column_holds_only_its_type(db, declared, taken, refused):
    db.execute(f"CREATE VIRTUAL TABLE t USING gpuann(v float[1], {declared})")
    db.executemany("INSERT INTO t(v, c) VALUES ('[0]', ?)", zip(taken))
    for bad in refused:
        for sql in "INSERT INTO t(v, c) VALUES ('[0]', ?)", "UPDATE t SET c = ?":
            assert re.search('column "c"|failed: t.c', refusal(db, sql, bad))
    found = column(db, "SELECT c FROM t WHERE v MATCH '[0]' ORDER BY distance, rowid")
    assert repr(found) == repr(list(taken.values()))


def test_int8_and_bits_in_every_form(db):
    db.execute("CREATE VIRTUAL TABLE t USING gpuann(i int8[2], b bit[8])")
    db.execute("INSERT INTO t VALUES (1, '[3, -4]', '[1,1,0,0,0,0,0,0]'), (2, x'0100', x'f0')")
    shown = "SELECT gpuann_to_json(i) || gpuann_to_json(b) || hex(b) FROM t WHERE rowid = 1"
    assert value(db, shown) == "[3,-4][1,1,0,0,0,0,0,0]03"
    batch = "SELECT distance FROM gpuann_search('t', ?, 2) WHERE gpuann_column = ?"
    assert column(db, batch, "[[0, 0], [3, 0]]", "i") == [1, 5, 2, 4]
    assert column(db, batch, b"\x00\xf1", "B") == [2, 4, 1, 5]
    assert "several vector columns" in refusal(db, batch, "[]", None)
    assert 'no vector column "x"' in refusal(db, batch, "[]", "x")
    for change, cause in (
        ("i = '[1, 128]'", 'component 1 of the vector "i" must be an integer from -128 to 127'),
        ("i = x'00'", 'has 1 dimensions, but the column "i" has 2'),
        ("i = vec_bit(x'0000')", "is marked as bit, but must be int8"),
        ("b = NULL", 'the vector "b" is NULL, but must be a bit blob'),
    ):
        assert cause in refusal(db, f"UPDATE t SET {change} WHERE rowid = 1")


@pytest.mark.parametrize("name", ["x'); DROP TABLE t; --", 'say "{codes}" #', "command", "probes"])
def test_any_name_serves_for_a_column_or_a_collation(db, name):
    quoted = '"' + name.replace('"', '""') + '"'
    db.create_collation(name, lambda one, other: len(one) - len(other))
    for use in "primary key", "partition key", "":
        db.execute(f"CREATE VIRTUAL TABLE t USING gpuann({quoted} text {use}, v float[1])")
        rows = ("near", "[0]"), (name, "[1]")
        db.executemany(f"INSERT INTO t({quoted}, v) VALUES (?, ?)", rows)
        db.execute(f"INSERT INTO t({'gpuann_' * (name == 'command')}command) VALUES ('train')")
        db.execute("ALTER TABLE t RENAME TO u")
        sql = f"SELECT {quoted} FROM u WHERE v MATCH '[0]' AND k = 1 AND {quoted} = ?"
        assert value(db, sql, name) == name
        assert value(db, f"{sql} COLLATE {quoted}", "?" * len(name)) == name
        assert info(db, "u")["rows"] == 2
        db.execute("DROP TABLE u")
    assert column(db, "SELECT name FROM sqlite_schema") == ["sqlite_sequence"]


def test_each_vector_column_has_its_own_model(db, path):
    db.execute("""CREATE VIRTUAL TABLE t USING gpuann(a float[8], b int8[16] bits=4, c bit[8],
                  d float[2] kind=flat, label integer)""")
    a, b = points(TRAINS_AT + 300), (points(TRAINS_AT + 300, 1, 16) * 9).astype(np.int8)
    for start, stop in (0, TRAINS_AT), (TRAINS_AT, TRAINS_AT + 300):
        db.execute("BEGIN")
        rows = ((i, a[i], b[i], i % 10) for i in range(start, stop))
        db.executemany("INSERT INTO t VALUES (?, ?, ?, x'00', '[0, 0]', ?)", rows)
        db.execute("COMMIT")
    assert db.execute("SELECT count(code), count(code1) FROM t_codes").fetchone() == (len(a),) * 2
    db.close()
    with closing(connect(path)) as reopened:
        trained = "SELECT gpuann_info('t', NULL, ?) ->> 'trained_rows'"
        assert [value(reopened, trained, name) for name in "abcd"] == [TRAINS_AT] * 2 + [0] * 2
        for name, vectors in ("a", a), ("b", b):
            recalls = []
            for query in vectors[::500]:
                sql = f"SELECT rowid FROM t WHERE {name} MATCH ? AND k = 10 AND label >= 6"
                distances = np.linalg.norm(np.float32(vectors) - query, axis=1)
                distances[np.arange(len(a)) % 10 < 6] = np.inf
                found = distances[column(reopened, sql, query)]
                assert len(found) == 10 and np.isfinite(found).all()
                recalls.append(np.mean(found <= np.sort(distances)[9]))
            assert np.mean(recalls) >= 0.95
        assert value(reopened, "PRAGMA integrity_check") == "ok"


def test_texts_that_are_gone_are_forgotten(db):
    db.execute("CREATE VIRTUAL TABLE t USING gpuann(v float[1], s text)")
    db.executemany("INSERT INTO t(v) VALUES (?)", [("[0]",)] * 500)
    loads, sql = watch_loads(db), "SELECT rowid FROM t WHERE v MATCH '[0]' AND k = 5 AND s = ?"
    for turn in range(12):
        db.execute("UPDATE t SET s = ? || '-' || rowid", (turn,))
        assert column(db, sql, f"{turn}-9") == [9]
    assert len(loads) == 2


def test_a_value_of_another_type_is_damage(db, choose):
    db.execute("UPDATE docs_vectors SET value1 = 'x' WHERE id = 9")
    cause = 'is damaged: the "n" of row 9 is not INTEGER'
    assert cause in refusal(db, "SELECT * FROM docs WHERE v MATCH zeroblob(32) AND k = 1")
    if sqlite3.sqlite_version_info >= (3, 44):
        assert cause in value(db, "PRAGMA integrity_check")


def change_at_random(db, choose):
    step = choose.choice("write update move delete".split())
    key = f"key {choose.randrange(220)}"
    if step == "write":
        write_rows(db, choose, choose.sample(range(220), 5))
    elif step == "update":
        name = choose.choice(list(SCALARS)[1:])
        new, shop = choose.choice(SCALARS[name][1]), choose.choice(INTEGERS)
        on_both(db, f"UPDATE {{}} SET {name.lstrip('+')} = ? WHERE shop IS ?", new, shop)
    elif step == "move":
        on_both(
            db, "UPDATE OR REPLACE {} SET id = ? WHERE id = ?", f"key {choose.randrange(220)}", key
        )
    else:
        on_both(db, "DELETE FROM {} WHERE id = ?", key)


def test_rollbacks_and_savepoints_beside_a_second_writer(db, path, choose):
    db.execute("PRAGMA journal_mode=wal")
    with closing(connect(path)) as other:
        for turn in range(25):
            writer, reader = choose.sample([db, other], 2)
            writer.execute("BEGIN")
            change_at_random(writer, choose)
            writer.execute("SAVEPOINT point")
            change_at_random(writer, choose)
            if turn % 8 == 3:
                train(writer)
            assert_holds_plain(writer, choose)
            assert_holds_plain(reader, choose)
            if choose.random() < 0.5:
                writer.execute("ROLLBACK TO point")
                change_at_random(writer, choose)
                assert_holds_plain(writer, choose)
            writer.execute(choose.choice(["COMMIT", "ROLLBACK"]))
        assert_holds_plain(other, choose, 50)


def write_until_killed(path):
    db, choose = connect(path), random.Random(1)
    db.execute("PRAGMA cache_size=2")  # so that the file has some of what is not committed
    for ending in "COMMIT", "COMMIT", "SELECT 1":
        db.execute("BEGIN")
        write_rows(db, choose, range(100, 400))
        train(db)
        for _ in range(10):
            change_at_random(db, choose)
        db.execute(ending)
    print(flush=True)
    input()


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_writer_in_another_process_is_killed(db, path, choose, journal):
    db.execute(f"PRAGMA journal_mode={journal}")
    assert_holds_plain(db, choose)
    code = "import test_sqlite_columns as test; test.write_until_killed(sys.argv[1])"
    with start_python(code, path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"\n"
        writer.kill()
    assert info(db)["trained_rows"] > 300
    assert_holds_plain(db, choose, 50)
    assert value(db, "PRAGMA integrity_check") == "ok"
