"""The index may miss a few neighbours, and may change nothing else about an answer.

Random queries run with the index and without it. The rows have no structure and the search is
narrow, so that later rounds often find nearer rows.
"""

import contextlib
import math
import random
from collections import Counter

import numpy as np
import pytest
from pg_support import DIMENSIONS, QUICK_MODEL, TRAINING_ROWS, Session, literal

ROWS = 2 * TRAINING_ROWS + 1000
OPERATORS = "<->", "<=>"

SOURCES = [
    "shapes.low AS t",
    "shapes.items AS t",
    "shapes.items AS t JOIN shapes.shops ON number = t.shop AND is_open",
    "shapes.low AS t LEFT JOIN shapes.shops ON number = t.shop AND is_open",
    "shapes.low AS t JOIN LATERAL generate_series(1, t.shop % 3) AS copy ON true",
    "(SELECT * FROM shapes.low UNION ALL SELECT * FROM shapes.high) AS t",
    "shapes.guarded AS t",
]
FILTERS = [
    "true",
    "true",
    "t.shop < 30",
    "t.shop = 7",
    "t.id IN (3, 5000, 9000)",
    "t.id % 1000 < 2",  # only rows that have a NULL or a zero vector
    "t.id % 1000 < 3",
    "EXISTS (SELECT FROM shapes.shops WHERE number = t.shop AND is_open)",
    "{distance} > 0.3",
]
SELECT = "SELECT {distance} AS d, t.id FROM {source} WHERE {where} ORDER BY {distance}"
# Whether each may miss neighbours. All give the distance first.
SHAPES = {
    SELECT + " LIMIT {n}": True,
    SELECT + " LIMIT {n} OFFSET 17": True,
    SELECT + ", t.id DESC LIMIT {n}": True,
    "WITH near AS MATERIALIZED (" + SELECT + " LIMIT {n}) SELECT * FROM near": True,
    "SELECT * FROM (" + SELECT + ") AS near ORDER BY d LIMIT {n}": True,
    "SELECT near.* FROM generate_series({n}, {n}) AS n, LATERAL ("
    + SELECT
    + " LIMIT n) near": True,
    "SELECT * FROM (" + SELECT + ") AS near LIMIT {n}": False,
    SELECT + " FETCH FIRST {n} ROWS WITH TIES": False,
    SELECT + " LIMIT (SELECT NULL::integer)": False,
    SELECT + " LIMIT {n} + (random() < 0)::integer": False,
    SELECT.replace("t.id", "rank() OVER (ORDER BY {distance})") + " LIMIT {n}": False,
    SELECT.replace("t.id", "count(*) OVER ()") + " LIMIT {n}": False,
    SELECT.replace("{distance} AS d, t.id", "DISTINCT {distance}") + " LIMIT {n}": False,
    "SELECT min({distance}) FROM {source} WHERE {where}": False,
    "SELECT (array_agg({distance} ORDER BY {distance}))[{n}], count(*) "
    "FROM {source} WHERE {where} LIMIT 1": False,
}


@pytest.fixture(scope="module")
def tables(server):
    vectors = np.random.default_rng(0).normal(size=(ROWS, DIMENSIONS)).astype(np.float32)
    vectors[1::1000] = 0
    vectors[7::70] = vectors[6::70]
    with contextlib.closing(Session(server)) as db:
        db.run("CREATE SCHEMA shapes")
        db.create_table(vectors[:0], "shapes.items", clause="PARTITION BY RANGE (id)")
        db.run(f"""
            CREATE TABLE shapes.low PARTITION OF shapes.items FOR VALUES FROM (0) TO ({ROWS // 2});
            CREATE TABLE shapes.high PARTITION OF shapes.items DEFAULT;
            CREATE TABLE shapes.shops AS
                SELECT number, number % 9 = 1 AS is_open FROM generate_series(0, 99) AS number;
            ALTER TABLE shapes.shops ADD PRIMARY KEY (number);
            CREATE VIEW shapes.guarded WITH (security_barrier) AS
                SELECT * FROM shapes.low WHERE shop <> 3
        """)
        db.connection.execute("SET search_path = shapes, public")
        db.add(vectors, 0)
        db.run("UPDATE items SET embedding = NULL WHERE id % 1000 = 0")
        for kind in "vector_l2_ops", "vector_cosine_ops":
            db.run(f"CREATE INDEX ON items USING gpuann (embedding {kind}) WITH ({QUICK_MODEL})")
        db.run("DELETE FROM items WHERE id % 1000 > 970; ANALYZE items, shops")
        yield
        db.run("DROP SCHEMA shapes CASCADE")


def rank(distance):
    """As PostgreSQL sorts: numbers, then NaN, then NULL."""
    if distance is None:
        return 2, 0
    return (1, 0) if math.isnan(distance) else (0, distance)


def comparable(rows):
    return [(rank(distance), *rest) for distance, *rest in rows]


@pytest.mark.parametrize("seed", range(3))
def test_random_queries(db, tables, seed):
    choose = random.Random(seed).choice
    plain = db.another()
    plain.run("RESET enable_seqscan; SET enable_indexscan = off")
    db.run("SET gpuann.probes = 2")
    recalls, scans = [], 0
    for number, (shape, may_miss) in enumerate(6 * list(SHAPES.items())):
        query = np.random.default_rng([seed, number]).normal(size=DIMENSIONS)
        distance = f"(t.embedding {choose(OPERATORS)} '{literal(query)}')"
        where = choose(FILTERS).format(distance=distance)
        parts = {"distance": distance, "source": choose(SOURCES), "where": where}
        statement = shape.format(n=choose([1, 10, 20, 100]), **parts)
        db.run(f"SET enable_seqscan = {choose(['on', 'off'])}")
        scans += "GpuannScan" in db.plan(statement)
        found, expected = comparable(db.rows(statement)), comparable(plain.rows(statement))

        assert len(found) == len(expected), statement
        distances = [row[0] for row in found]
        assert distances == sorted(distances), statement
        if "t.id DESC" in shape:
            assert found == sorted(found, key=lambda row: (row[0], -row[1])), statement
        if "AS d, t.id" not in shape:
            assert found == expected, statement
            continue
        if not may_miss:
            assert distances == [row[0] for row in expected], statement
        elif found:
            recalls.append(np.mean([each <= expected[-1][0] for each in distances]))
        if len(found) < 1000:
            ids = f"t.id = ANY('{{{','.join(str(row[1]) for row in found)}}}') AND {where}"
            true = comparable(plain.rows(SELECT.format(**parts | {"where": ids})))
            assert not Counter(found) - Counter(true), statement
    assert scans > 2 * len(SHAPES) and 0.7 < np.mean(recalls) < 1


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_query_with_no_limit_gets_every_row(db, tables, operator):
    rows = db.value("SELECT count(*) FROM shapes.low")
    order = f"ORDER BY embedding {operator} '{literal([1] * DIMENSIONS)}'"
    for setting in "strict_order", "relaxed_order":
        db.run(f"SET gpuann.iterative_scan = {setting}")
        assert len(db.rows(f"SELECT id FROM shapes.low {order}")) == rows
        assert len(db.rows(f"SELECT rank() OVER ({order}) FROM shapes.low")) == rows
        assert len(db.value(f"SELECT array_agg(id {order}) FROM shapes.low")) == rows
        with db.connection.transaction():
            db.run(f"DECLARE everything CURSOR FOR SELECT id FROM shapes.low {order}")
            assert len(set(db.column("FETCH ALL FROM everything"))) == rows
