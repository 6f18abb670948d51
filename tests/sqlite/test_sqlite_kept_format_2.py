"""A database that release 1.1 made."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from kept_format_2 import DELETED, FIRST, LATER, TABLES, TRAINED, row, write
from sqlite_support import column, connect, info, train, value

KEPT = [number for number in (*FIRST, *LATER) if number not in DELETED]
QUERY = row(150)
CODE_ERROR = 0.25  # the codes of other rows would give about 1

# Of each table's vector columns from the query.
DISTANCES = {
    "automatic": {"v": "vec_distance_l2(v, :v)"},
    "numbered": {"v": "vec_distance_l2(v, :v)"},
    "wide": {
        "v": "vec_distance_cosine(v, :v)",
        "small": "vec_distance_l2(vec_int8(small), vec_int8(:small))",
        "rough": "vec_distance_hamming(vec_bit(rough), vec_bit(:rough))",
        "far": "vec_distance_l1(far, :far)",
    },
}
TERMS = "shop = 1", "tag = 'grün' AND year > 2004", "price IS NULL AND flag = 1", "name < 'row 3'"


@pytest.fixture
def db(path: Path) -> Iterator[sqlite3.Connection]:
    shutil.copyfile(Path(__file__).with_name("format_2.db"), path)
    with closing(connect(path)) as connection:
        yield connection


def assert_answers(db: sqlite3.Connection, table: str, numbers: list[int]) -> None:
    names = TABLES[table][0]
    expected = [tuple(map(row(number).get, names.split(", "))) for number in numbers]
    assert db.execute(f"SELECT {names} FROM {table} ORDER BY rowid").fetchall() == expected
    for name, distance in DISTANCES[table].items():
        for terms in ("true", *TERMS) if table == "wide" else ("true",):
            truth = dict(db.execute(f"SELECT rowid, {distance} FROM {table} WHERE {terms}", QUERY))
            search = f"SELECT rowid, distance FROM {table} WHERE {name} MATCH :{name} AND k = 999"
            found = dict(db.execute(f"{search} AND {terms}", QUERY))
            assert truth and found == pytest.approx(truth, rel=1e-4, abs=1e-6)
    assert value(db, "PRAGMA integrity_check") == "ok"


@pytest.mark.parametrize("table", TABLES)
def test_it_is_read_and_searched(db: sqlite3.Connection, path: Path, table: str) -> None:
    before = path.read_bytes()
    assert_answers(db, table, KEPT)
    assert value(db, f"SELECT format FROM {table}_info") == 2
    assert info(db, table)["trained_rows"] == (len(FIRST) if table in TRAINED else 0)
    assert path.read_bytes() == before


@pytest.mark.parametrize(("table", "name"), [("automatic", "v"), ("wide", "v"), ("wide", "small")])
def test_its_codes_stand_for_their_rows(db: sqlite3.Connection, table: str, name: str) -> None:
    sql = f"""SELECT distance, {DISTANCES[table][name]} FROM {table}
              WHERE {name} MATCH :{name} AND k = 999 AND probes = 999 AND rerank = 0"""
    estimates, truth = np.transpose(db.execute(sql, QUERY).fetchall())
    assert len(truth) == len(KEPT)
    assert 0 < np.abs(estimates - truth).mean() < CODE_ERROR * truth.std()


def test_it_does_not_use_a_deleted_key_again(db: sqlite3.Connection) -> None:
    assert db.execute("INSERT INTO numbered(v) VALUES (:v)", QUERY).lastrowid == max(LATER) + 1


@pytest.mark.parametrize("table", TABLES)
def test_it_is_written_and_trained_again(db: sqlite3.Connection, path: Path, table: str) -> None:
    written = range(200, 480)  # enough to be encoded
    write(db, table, written)
    assert_answers(db, table, [*KEPT, *written])
    db.close()

    with closing(connect(path)) as reopened:
        assert_answers(reopened, table, [*KEPT, *written])
        train(reopened, table)
        assert_answers(reopened, table, [*KEPT, *written])
        reopened.execute(f"DROP TABLE {table}")
        assert not column(reopened, f"SELECT name FROM sqlite_schema WHERE name LIKE '{table}%'")
