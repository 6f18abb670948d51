"""The same statements go to gpuann and to PyPI's sqlite-vec, and must give the same results."""

import itertools
import json
import random
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sqlite_support import PLUGIN, column, connect, points, refusal, train, value

PEER = Path(pytest.importorskip("sqlite_vec").loadable_path() + ".so")
CLOSE = {"rel": 1e-4, "abs": 1e-5}

# The first thirteen have the shapes of the tables in sqlite-vec's manual.
DECLARATIONS = [
    "sample float[8]",
    "id integer primary key, body float[16]",
    "id integer primary key, body float[16] distance_metric=cosine",
    "id integer primary key, title float[8], chunk_size=8",
    "body float[16]",
    """book integer partition key, body float[8],
       -- who may read it
       reader integer partition key,
       tag text, +words text""",
    "id integer primary key, plot float[8], kind text, votes int, stars float, is_loud boolean",
    "id integer primary key, owner integer partition key, body float[8]",
    "id integer primary key, day text partition key, title float[8]",
    "body float[8], +words text",
    "picture float[8], +pixels blob",
    "plot bit[64]",
    "plot float[16], rough bit[16]",
    "body float[8], id integer primary key, tag text",
    "body int8[8], id text primary key, shop text partition key, +price float, +stock integer",
    "a i8[8] distance_metric=cosine, b i8[24] distance_metric=l1, c float[19] distance_metric=L1",
    "rough BIT [ 72 ], id TEXT PRIMARY KEY NOT NULL, tag TEXT NOT NULL, shop INT PARTITION KEY",
    "id integer primary key autoincrement, body f32[8], chunk_size = 16",
    "body float[8], id text not null primary key, n int64, x double, flag bool",
    "body float[8], " + ", ".join(f"m{i} {('int', 'text', 'float')[i % 3]}" for i in range(16)),
    "id integer not null primary key autoincrement, body float[8]",
    "id text primary key unique, body float[8] distance=cosine",
    "id integer primary key asc, body float[8], tag text",
]

WORDS = ["", "a", "ab", "it's", 'a "b"', "é", "Zoo", "2024-01-31", "2024-02-01", "x'); --"]
ORDERINGS = ["=", "!=", "<", "<=", ">", ">="]


class Table:
    """Draws statements for a declaration, as far as sqlite-vec supports them."""

    def __init__(self, declaration, seed):
        self.random, self.serial = random.Random(seed), itertools.count(1000)
        self.key, self.vectors, self.scalars = "rowid", {}, {}
        for part in re.sub("--.*", "", declaration.lower()).split(","):
            if vector := re.match(r"\s*(\w+) (\w+) ?\[ ?(\d+)", part):
                self.vectors[vector[1]] = vector[2], int(vector[3])
            elif scalar := re.match(r"\s*(\+?)(\w+) (\w+)(.*)", part):
                plus, name, kind, rest = scalar.groups()
                use = next((use for use in ("primary", "partition") if use in rest), plus)
                self.scalars[name] = kind, use
                if use == "primary":
                    self.key = name

    def vector(self, name):
        """An expression and its argument."""
        kind, size = self.vectors[name]
        if kind in ("int8", "i8"):
            return "vec_int8(?)", json.dumps([self.random.randint(-128, 127) for _ in range(size)])
        floats = np.float32([self.random.gauss(0, 1) for _ in range(size)])
        given = self.random.choice([floats.tobytes(), json.dumps(floats.tolist())])
        return "vec_quantize_binary(?)" if kind == "bit" else "?", given

    def scalar(self, name):
        kind, use = self.scalars[name]
        if use == "primary":
            number = next(self.serial)
            return "?", f"key {number}" if kind == "text" else number * 2
        choices = {
            "text": WORDS,
            "blob": [b"\0", b"'\xff"],
            "float": [-1.5, -0.25, 0.0, 0.1, 3.0, 1e300],
            "int": [-(2**63), -1, 0, 1, 2, 2**63 - 1],
            "bool": [0, 1],
        }
        kind = next(known for known in choices if kind.replace("double", "float").startswith(known))
        return "?", self.random.choice(choices[kind] + ([None] if use == "+" else []))

    def draw(self, names):
        return [self.vector(name) if name in self.vectors else self.scalar(name) for name in names]

    def insert(self):
        names = [*self.vectors, *self.scalars]
        marks, given = zip(*self.draw(names), strict=True)
        return f"INSERT INTO t({', '.join(names)}) VALUES ({', '.join(marks)})", given

    def update(self, key):
        """sqlite-vec can change neither a key nor a vector of int8 or bits."""
        names = [name for name, (_, use) in self.scalars.items() if use in ("", "+")]
        names += [name for name, (kind, _) in self.vectors.items() if kind.startswith("f")]
        if not names:
            return self.insert()
        name = self.random.choice(names)
        ((mark, given),) = self.draw([name])
        return f"UPDATE t SET {name} = {mark} WHERE {self.key} = ?", (given, key)

    def term(self, keys):
        names = [name for name, (_, use) in self.scalars.items() if use in ("", "partition")]
        if not names or self.random.random() < 0.1:
            return f"{self.key} IN (?, ?, ?, ?)", self.random.choices(keys, k=4)
        name = self.random.choice(names)
        kind, use = self.scalars[name]
        given = [self.scalar(name)[1] for _ in range(3)]
        if kind in ("text", "int") and not use and self.random.random() < 0.2:
            return f"{name} IN (?, ?, ?)", given
        if not kind.startswith("bool") and self.random.random() < 0.2:
            return f"{name} BETWEEN ? AND ?", sorted(given[:2])
        return f"{name} {self.random.choice(ORDERINGS[: 2 if 'bool' in kind else 6])} ?", given[:1]

    def search(self, keys):
        """The last argument is to be k."""
        name = self.random.choice(list(self.vectors))
        mark, query = self.vector(name)
        terms = dict(self.term(keys) for _ in range(self.random.randrange(3)))
        where = " AND ".join([f"{name} MATCH {mark}", *terms, "k = ?"])
        sql = f"SELECT *, distance FROM t WHERE {where} ORDER BY distance"
        return sql, [query, *itertools.chain(*terms.values())]


def assert_same_search(ours, theirs, sql, arguments, k):
    """Rows at one distance may come in any order."""
    found = ours.execute(sql, [*arguments, k]).fetchall()
    expected = [row[-1] for row in theirs.execute(sql, [*arguments, k])]
    assert [row[-1] for row in found] == pytest.approx(expected, **CLOSE), (sql, arguments)
    passing = {row[:-1]: row[-1] for row in theirs.execute(sql, [*arguments, 1000])}
    assert [passing[row[:-1]] for row in found] == pytest.approx(expected, **CLOSE)
    assert len(set(found)) == len(found)
    return len(found)


def everything(db, table="t"):
    cursor = db.execute(f"SELECT * FROM {table} ORDER BY 1")
    return [entry[0] for entry in cursor.description], cursor.fetchall()


@pytest.mark.parametrize("seed", range(len(DECLARATIONS)))
def test_random_statements(seed):
    declaration = DECLARATIONS[seed]
    table, hits = Table(declaration, seed), 0
    both = ours, theirs = connect(), connect(extensions=[PEER])
    ours.execute(f"CREATE VIRTUAL TABLE t USING gpuann({declaration})")
    theirs.execute(f"CREATE VIRTUAL TABLE t USING vec0({declaration})")

    def run(sql, arguments=()):
        assert ours.execute(sql, arguments).rowcount == theirs.execute(sql, arguments).rowcount

    for _ in range(60):
        run(*table.insert())
    for step in range(150):
        keys = column(theirs, f"SELECT {table.key} FROM t ORDER BY 1")
        action = table.random.choice("insert update delete search search search undo".split())
        if step == 75 and "bit" not in declaration.lower():
            train(ours, "t")
        if action == "insert":
            run(*table.insert())
        elif action == "update":
            run(*table.update(table.random.choice(keys)))
        elif action == "delete":  # but not the last, whose rowid a plain table would use again
            run(f"DELETE FROM t WHERE {table.key} = ?", [table.random.choice(keys[:-1])])
        else:
            if action == "undo":
                run("SAVEPOINT point")
                run(*table.insert())
                run(*table.update(table.random.choice(keys)))
            hits += assert_same_search(*both, *table.search(keys), table.random.choice([1, 5, 20]))
            if action == "undo":
                run("ROLLBACK TO point")
                run("RELEASE point")
    assert hits > 100
    assert everything(ours) == everything(theirs)


@pytest.mark.parametrize("order", [(PLUGIN, PEER), (PEER, PLUGIN)], ids=["before", "after"])
@pytest.mark.parametrize("declaration", [*DECLARATIONS, "body float[2], id integer primary key"])
def test_a_table_moves_over(declaration, order):
    db, table = connect(extensions=order), Table(declaration, 0)
    db.execute(f"CREATE VIRTUAL TABLE t USING vec0({declaration})")
    for _ in range(20):
        db.execute(*table.insert())
    db.execute(f"CREATE VIRTUAL TABLE new USING gpuann({declaration})")
    db.execute("INSERT INTO new SELECT * FROM t")
    names, rows = everything(db)
    assert db.execute(f"SELECT {', '.join(names)} FROM new ORDER BY 1").fetchall() == rows


@pytest.mark.parametrize(
    ("terms", "count"),
    [
        ("shop IN (2, 1, 2, 99)", 6),
        ("(shop = 1 OR shop = 2) AND n > 30", 6),
        ("shop IN (SELECT 0 UNION SELECT 1) AND day IN ('a', 'b')", 12),
        ("day IN ('a', 'b') AND n IN (1, 2, 4, 6, 8) AND distance > 2", 3),
    ],
)
def test_k_counts_in_each_listed_partition(terms: str, count: int) -> None:
    columns = "v float[1], shop integer partition key, day text partition key, n integer"
    rows, found = [(n, f"[{n}]", n % 3, "ab"[n % 2], n) for n in range(60)], []
    for module, extension, order in ("gpuann", PLUGIN, ""), ("vec0", PEER, "ORDER BY distance"):
        db = connect(extensions=[extension])
        db.execute(f"CREATE VIRTUAL TABLE t USING {module}({columns})")
        db.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", rows)
        found.append(
            column(db, f"SELECT n FROM t WHERE v MATCH '[0]' AND k = 3 AND {terms} {order}")
        )
    assert len(found[0]) == count and found[0] == found[1]


def test_rowids_are_not_used_again():
    for module, extension in ("gpuann", PLUGIN), ("vec0", PEER):
        for declaration in "id integer primary key autoincrement", "+note text":
            db = connect(extensions=[extension])
            db.execute(f"CREATE VIRTUAL TABLE t USING {module}({declaration}, v float[1])")
            db.executescript("INSERT INTO t(v) VALUES ('[1]'), ('[2]'); DELETE FROM t")
            assert db.execute("INSERT INTO t(v) VALUES ('[3]')").lastrowid == 3


def test_a_key_that_is_declared_last_is_given_first():
    for module, extension in ("gpuann", PLUGIN), ("vec0", PEER):
        db = connect(extensions=[extension])
        db.execute(f"CREATE VIRTUAL TABLE t USING {module}(v float[1], id integer primary key)")
        db.execute("INSERT INTO t VALUES (7, '[1]'), (NULL, '[2]'), (NULL, vec_f32('[3]'))")
        found = db.execute("SELECT id, distance FROM t WHERE v MATCH '[0]' AND k = 9").fetchall()
        assert found == [(7, 1), (8, 2), (9, 3)]


def test_bits_choose_candidates_and_floats_rank_them():
    sql = """WITH rough AS (SELECT rowid, fine FROM t
                            WHERE coarse MATCH vec_quantize_binary(:query) AND {})
             SELECT rowid, vec_distance_L2(fine, :query) FROM rough ORDER BY 2 LIMIT 5"""
    vectors, found = points(41, dimension=256), []
    for module, extension, count in (
        ("vec0", PEER, "k = 40"),
        ("gpuann", PLUGIN, "k = 40"),
        ("gpuann", PLUGIN, "true ORDER BY distance LIMIT 5 * 8"),
    ):
        db = connect(extensions=[extension])
        db.execute(f"CREATE VIRTUAL TABLE t USING {module}(fine float[256], coarse bit[256])")
        insert = "INSERT INTO t(fine, coarse) VALUES (:v, vec_quantize_binary(:v))"
        db.executemany(insert, ({"v": vector} for vector in vectors[1:]))
        found.append(dict(db.execute(sql.format(count), {"query": vectors[0]})))
    assert len(found[0]) == 5 and found[1] == found[2] == pytest.approx(found[0])


@pytest.mark.parametrize(
    "expression",
    [
        "vec_f32(:f)",
        "vec_f32('[0.1, -2, 3e4]')",
        "vec_int8('[-128, 0, 127]')",
        "vec_bit(:i)",
        "vec_length(:f) || vec_length(vec_int8(:i)) || vec_length(vec_bit(:i))",
        "vec_type(:f) || vec_type(vec_int8(:i)) || vec_type(vec_bit(:i))",
        "vec_to_json(:f) || vec_to_json(vec_int8(:i)) || vec_to_json(vec_bit(:i))",
        "json_array(vec_to_json('[1e20, 0.12345678]'))",
        "vec_add(:f, :g)",
        "vec_sub(:f, :g)",
        "vec_to_json(vec_sub(vec_add(vec_int8(:i), vec_int8(:j)), vec_int8(:i)))",
        "vec_to_json(vec_slice(:f, 3, 11)) || vec_to_json(vec_slice(vec_int8(:i), 0, 1))",
        "vec_to_json(vec_slice(vec_bit(:i), 8, 32))",
        "vec_distance_l1(vec_normalize(vec_slice(:f, 0, 8)), vec_slice(:g, 0, 8))",
        "vec_quantize_binary(:f)",
        "vec_to_json(vec_quantize_binary(vec_int8(:i)))",
        "vec_to_json(vec_quantize_int8(:f, 'unit'))",
        "vec_quantize_int8('[-2, -1, 0, 1, 2]', 'unit')",
        *(f"vec_distance_{metric}(:f, :g)" for metric in ("l1", "l2", "cosine")),
        *(f"vec_distance_{name}(vec_int8(:i), vec_int8(:j))" for name in ("l1", "l2", "cosine")),
        "vec_distance_cosine('[0]', '[1]')",
        "vec_distance_hamming(vec_bit(:i), vec_bit(:j))",
    ],
)
def test_a_function_gives_the_same(expression):
    ours, theirs, generator = connect(), connect(extensions=[PEER]), np.random.default_rng(0)
    for _ in range(20):
        f, g = generator.normal(size=(2, 24)).astype(np.float32)
        i, j = generator.integers(-60, 60, size=(2, 24), dtype=np.int8)
        found, expected = (
            db.execute(f"SELECT {expression}", {"f": f, "g": g, "i": i, "j": j}).fetchone()[0]
            for db in (ours, theirs)
        )
        assert type(found) is type(expected)
        assert found == (pytest.approx(expected, **CLOSE) if type(found) is float else expected)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("vec_f32(x'00')", "float32 needs a multiple of 4"),
        ("vec_f32('[]')", "is empty"),
        ("vec_length(NULL)", "is NULL"),
        ("vec_length()", "wrong number of arguments"),
        ("vec_int8('[128]')", "must be an integer from -128 to 127"),
        ("vec_int8('[0.5]')", "must be an integer"),
        ("vec_bit('[1]')", "a multiple of 8"),
        ("vec_add('[1]', vec_int8('[1]'))", "the vectors are float32 and int8"),
        ("vec_sub(vec_bit(x'00'), vec_bit(x'00'))", "holds bits"),
        ("vec_distance_l2('[1]', '[1, 2]')", "have 1 and 2 dimensions"),
        ("vec_distance_hamming('[1]', '[1]')", "must be bit"),
        ("vec_normalize(vec_int8('[1]'))", "must be float32"),
        ("vec_slice('[1, 2]', -1, 1)", "the start is -1"),
        ("vec_slice('[1, 2]', 1, 3)", "the end is 3"),
        ("vec_slice(vec_bit(x'0000'), 0, 4)", "multiples of 8"),
        ("vec_quantize_binary('[1, 2]')", "a multiple of 8"),
        ("vec_quantize_int8('[1]', 'wide')", "must be 'unit'"),
    ],
)
def test_both_refuse(expression, cause):
    assert cause in refusal(connect(), f"SELECT {expression}")
    assert refusal(connect(extensions=[PEER]), f"SELECT {expression}")


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="there is no sqlite3 shell")
@pytest.mark.parametrize("order", [(PLUGIN, PEER), (PEER, PLUGIN)], ids=["before", "after"])
def test_sqlite_vec_keeps_its_own_functions(order):
    """SQL cannot replace a function while it runs, as load_extension would. Only gpuann's vec_bit
    reads JSON."""
    loads = "".join(f"SELECT load_extension('{extension}');\n" for extension in order)
    script = loads + "SELECT vec_length('[1, 2]');\nSELECT vec_bit('[0,0,0,0,0,0,0,0]');"
    result = subprocess.run(["sqlite3"], input=script, text=True, capture_output=True, timeout=60)
    assert result.stdout.split() == ["2"]
    assert result.stderr.count("\n") == 1 and "bitvector" in result.stderr


def search_as_langchain_does(module, extension):
    """Its SQLiteVec store: a trigger feeds the table, and a join filters what it finds."""
    db = connect(extensions=[extension], isolation_level="")
    db.row_factory = sqlite3.Row
    for _ in range(2):
        db.executescript(f"""
            CREATE TABLE IF NOT EXISTS notes(
              rowid INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT, metadata BLOB,
              text_embedding BLOB);
            CREATE VIRTUAL TABLE IF NOT EXISTS notes_vec USING {module}(
              rowid INTEGER PRIMARY KEY, text_embedding float[8]);
            CREATE TRIGGER IF NOT EXISTS notes_added AFTER INSERT ON notes BEGIN
              INSERT INTO notes_vec(rowid, text_embedding) VALUES (new.rowid, new.text_embedding);
            END""")
    rows = [(f"note {i}", json.dumps({"page": i % 3}), v) for i, v in enumerate(points(100))]
    db.executemany("INSERT INTO notes(text, metadata, text_embedding) VALUES (?, ?, ?)", rows)
    db.commit()
    assert value(db, "SELECT max(rowid) FROM notes_vec") == 100
    sql = """SELECT text, metadata, distance FROM notes AS e INNER JOIN notes_vec AS v
             ON v.rowid = e.rowid WHERE v.text_embedding MATCH ? AND k = ? {}"""
    on_a_page = "AND json_extract(e.metadata, '$.page') = 1 ORDER BY distance LIMIT 4"
    return [
        (row["text"], row["distance"])
        for k, terms in ((4, "ORDER BY distance"), (20, on_a_page))
        for row in db.execute(sql.format(terms), (points(1, seed=1)[0], k))
    ]


def test_langchain():
    texts, distances = zip(*search_as_langchain_does("gpuann", PLUGIN), strict=True)
    expected = list(zip(*search_as_langchain_does("vec0", PEER), strict=True))
    assert len(texts) == 8 and [texts, pytest.approx(distances)] == expected
