"""Connections with the plugin from the folder GPUANN_BUILD. They use a GPU if there is one."""

import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np

from bench.databases.sqlite import connecting

ROOT = Path(__file__).parents[2]
PLUGIN = Path(os.environ.get("GPUANN_BUILD", ROOT / "build")).resolve() / "lib/gpuann_sqlite.so"
DIMENSION = 8
TRAINS_AT = 10_000

# Small enough to train in milliseconds, and searched so widely that every answer is exact.
EXACT_WHEN_TRAINED = "lists=4, bits=4, probes=4, rerank=4000"


def connect(database=":memory:", extensions=(PLUGIN,), **options):
    db = connecting.connect(database, *extensions, **options)
    db.execute("PRAGMA synchronous=off")
    return db


def points(count, seed=0, dimension=DIMENSION):
    centres = np.random.default_rng(0).normal(size=(50, dimension)) * 2
    random = np.random.default_rng([seed, 1])
    spread = random.normal(size=(count, dimension))
    return (centres[random.integers(50, size=count)] + spread).astype(np.float32)


def create(db, options="", table="docs"):
    db.execute(
        f"CREATE VIRTUAL TABLE {table} USING gpuann(embedding float[{DIMENSION}], {options})"
    )


def insert(db, rows, table="docs"):
    """Writes a dictionary of vectors by rowid, in one transaction or within the present one."""
    db.execute("SAVEPOINT inserting")
    db.executemany(f"INSERT OR REPLACE INTO {table}(rowid, embedding) VALUES (?, ?)", rows.items())
    db.execute("RELEASE inserting")


def numbered(vectors, start=1):
    return dict(enumerate(vectors, start))


def train(db, table="docs"):
    db.execute(f"INSERT INTO {table}(command) VALUES ('train')")


def fill(db, trained, count=300):
    """Makes the table docs, and gives its rows."""
    rows = numbered(points(count))
    create(db, EXACT_WHEN_TRAINED)
    insert(db, rows)
    if trained:
        train(db)
    return rows


def column(db, sql, *arguments):
    return [row[0] for row in db.execute(sql, arguments)]


def value(db, sql, *arguments):
    (only,) = column(db, sql, *arguments)
    return only


def info(db, table="docs"):
    return json.loads(value(db, "SELECT gpuann_info(?)", table))


def watch_loads(db):
    """Gives a list that grows whenever the connection reads a whole table."""
    loads = []
    db.set_trace_callback(lambda sql: sql.endswith("USING (id)") and loads.append(sql))
    return loads


def search(db, query, terms="AND k = 5", *arguments, table="docs"):
    return column(
        db, f"SELECT rowid FROM {table} WHERE embedding MATCH ? {terms}", query, *arguments
    )


def true_distances(metric, vectors, query):
    products = vectors @ query
    return {
        "l2": np.linalg.norm(vectors - query, axis=1),
        "cosine": 1 - products / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query),
        "inner_product": -products,
    }[metric]


def nearest(rows, query, k=5):
    rowids = list(rows)
    vectors = np.array(list(rows.values()), np.float64).reshape(len(rows), len(query))
    return [rowids[row] for row in np.argsort(np.square(vectors - query).sum(1))[:k]]


def assert_holds(db, rows, table="docs"):
    """Both a scan and a search must find just these rows."""
    stored = dict(db.execute(f"SELECT rowid, embedding FROM {table}"))
    assert stored == {rowid: vector.tobytes() for rowid, vector in rows.items()}
    query = np.zeros(DIMENSION, np.float32)
    sql = f"SELECT rowid, distance FROM {table} WHERE embedding MATCH ? AND k = ?"
    found = dict(db.execute(sql, (query, len(rows) + 10)))
    assert found.keys() == rows.keys()
    lengths = np.linalg.norm(np.reshape([rows[rowid] for rowid in found], (-1, DIMENSION)), axis=1)
    np.testing.assert_allclose(list(found.values()), lengths, rtol=1e-5)


def refusal(db, sql, *arguments):
    """The message with which the statement fails."""
    try:
        db.execute(sql, arguments).fetchall()
    except sqlite3.DatabaseError as error:
        return str(error)
    raise AssertionError(f"this did not fail: {sql}")


def start_python(code, *arguments, **options):
    """Runs `code` in another process, with this module imported."""
    environment = {**os.environ, "PYTHONPATH": f"{ROOT}:{Path(__file__).parent}"}
    command = [sys.executable, "-c", f"from sqlite_support import *\n{code}", *map(str, arguments)]
    return subprocess.Popen(command, env=environment, **options)
