"""What SELECT gives, before training and after."""

import json

import numpy as np
import pytest
from sqlite_support import (
    EXACT_WHEN_TRAINED,
    column,
    create,
    insert,
    nearest,
    numbered,
    points,
    refusal,
    search,
    train,
    true_distances,
    value,
)

QUERIES = points(4, seed=1)
QUERY = QUERIES[0]


def among(rows, condition):
    return {rowid: vector for rowid, vector in rows.items() if condition(rowid)}


@pytest.fixture
def shops(db, rows):
    db.execute("CREATE TABLE items(id INTEGER PRIMARY KEY, shop)")
    db.execute("INSERT INTO items SELECT rowid, rowid % 30 FROM docs")
    db.execute("CREATE TABLE asked(shop INTEGER PRIMARY KEY, vector)")
    db.executemany("INSERT INTO asked VALUES (?, ?)", enumerate(QUERIES))


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize("metric", ["l2", "cosine", "inner_product"])
def test_distances_are_those_of_sql(db, metric, trained):
    vectors = points(200)
    create(db, f"distance_metric={metric}, {EXACT_WHEN_TRAINED}")
    insert(db, numbered(vectors, 0))
    if trained:
        train(db)
    expected = true_distances(metric, vectors, QUERY)
    sql = "SELECT rowid, distance, embedding FROM docs WHERE embedding MATCH ? AND k = 7"
    rowids, distances, stored = zip(*db.execute(sql, (QUERY,)), strict=True)
    assert list(rowids) == list(np.argsort(expected)[:7])
    assert distances == pytest.approx(np.sort(expected)[:7], rel=1e-4, abs=1e-6)
    assert b"".join(stored) == vectors[list(rowids)].tobytes()


def test_k(db, rows):
    assert search(db, QUERY, "AND k = 0") == []
    assert search(db, QUERY, "AND k = 131072") == nearest(rows, QUERY, 300)
    for three in 3, 3.0, "3":
        assert search(db, QUERY, "AND k = ?", three) == nearest(rows, QUERY, 3)
    assert search(db, QUERY, "AND k = 3 ORDER BY distance DESC") == nearest(rows, QUERY, 3)[::-1]
    assert search(db, QUERY, "AND k = 3 ORDER BY rowid") == sorted(nearest(rows, QUERY, 3))
    sql = "SELECT k, probes, rerank FROM docs WHERE embedding MATCH ? AND k = 1 AND probes = 2"
    assert db.execute(sql, (QUERY,)).fetchall() == [(1, 2, None)]


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("k = -1", "k is -1, but must be from 0 to 131072"),
        ("k = 131073", "k is 131073, but must be from 0 to 131072"),
        ("k = 2.5", "k is 2.5, but must be an integer"),
        ("k = 'ten'", "k is 'ten', but must be an integer"),
        ("k <= 5", "k takes only ="),
        ("k = 1 AND rerank = 50", "rerank is 50, but the table was created with refine=off"),
        ("k = 1 AND probes = 0", "probes is 0"),
        ("k = 1 AND rerank = -1", "rerank is -1"),
        ("embedding MATCH '[1]'", "one MATCH"),
        ("distance MATCH 1", "MATCH needs the vector column"),
    ],
)
def test_bad_terms(db, terms, cause):
    create(db, "refine=off")
    assert cause in refusal(db, f"SELECT * FROM docs WHERE embedding MATCH ? AND {terms}", QUERY)


def test_common_slips_are_named(db):
    create(db)
    assert "k needs MATCH" in refusal(db, "SELECT * FROM docs WHERE embedding = ? AND k = 5", QUERY)
    assert "float64" in refusal(
        db, "INSERT INTO docs(embedding) VALUES (?)", QUERY.astype(np.float64)
    )


def test_more_terms_than_sqlite_leaves_to_a_table_are_refused_and_not_lost(db, rows):
    match = "docs WHERE embedding MATCH ? AND k = 5"
    for source, most in (match, 14), ("gpuann_search('docs', ?, 5) WHERE true", 13):
        sql = f"SELECT rowid FROM {source}" + "".join(f" AND rowid > -{i}" for i in range(most))
        assert column(db, sql, QUERY) == nearest(rows, QUERY)
        assert "at most 16 terms" in refusal(db, sql + " AND rowid < 999", QUERY)


def test_an_empty_table_has_no_neighbours(db):
    create(db)
    assert search(db, QUERY) == search(db, QUERY, "LIMIT 5") == []
    assert column(db, "SELECT rowid FROM gpuann_search('docs', ?, 5)", QUERIES) == []


def test_limit_serves_for_k(db, rows):
    order = nearest(rows, QUERY, 300)
    assert search(db, QUERY, "LIMIT 5") == order[:5]
    assert search(db, QUERY, "ORDER BY distance LIMIT ? OFFSET ?", 40, 70) == order[70:110]
    assert search(db, QUERY, "AND k = 10 LIMIT 20 OFFSET 7") == order[7:10]
    assert search(db, QUERY, "LIMIT 0") == []
    assert search(db, QUERY, "LIMIT -1") == search(db, QUERY, "LIMIT 9000000000") == order


def test_limit_counts_after_other_terms_and_k_before(db, rows):
    rare = among(rows, lambda rowid: rowid % 40 == 0)
    assert search(db, QUERY, "AND rowid % 40 = 0 LIMIT 4 OFFSET 1") == nearest(rare, QUERY)[1:]
    late = among(rows, lambda rowid: rowid > 280 or rowid < 3)
    assert search(db, QUERY, "AND (rowid > 280 OR rowid < 3) LIMIT 5") == nearest(late, QUERY)
    first = nearest(rows, QUERY, 20)
    assert search(db, QUERY, "AND rowid > 150 AND k = 20") == [i for i in first if i > 150]


def test_bounds_on_the_distance_apply_inside_the_search(db, rows):
    order = nearest(rows, QUERY, 300)
    edge = column(db, "SELECT distance FROM docs WHERE embedding MATCH ? AND k = 50", QUERY)[-1]
    assert search(db, QUERY, "AND distance > ? AND k = 5", edge) == order[50:55]
    assert search(db, QUERY, "AND distance >= ? AND k = 5", edge) == order[49:54]
    assert search(db, QUERY, "AND distance <= ?", edge) == order[:50]
    assert search(db, QUERY, "AND distance < ? AND k = 60", edge) == order[:49]


def test_rowid_in_filters_inside_the_search(db, rows, shops):
    shop = among(rows, lambda rowid: rowid % 30 == 7)
    in_shop = "AND rowid IN (SELECT id FROM items WHERE shop = ?)"
    assert search(db, QUERY, f"{in_shop} AND k = 5", 7) == nearest(shop, QUERY)
    assert search(db, QUERY, f"{in_shop} LIMIT 4 OFFSET 1", 7) == nearest(shop, QUERY)[1:]
    assert search(db, QUERY, f"{in_shop} AND k = 5", 99) == []
    assert search(db, QUERY, f"{in_shop} AND rowid IN (6, 37) AND k = 1", 7) == [37]
    assert search(db, QUERY, "AND rowid IN () AND k = 5") == []
    farthest = nearest(rows, QUERY, 300)[-1]
    for one in "IN (?)", "= ?", "IN (?, NULL, 'x', 2.5, -4, 9000)":
        for given in farthest, float(farthest), str(farthest):
            assert search(db, QUERY, f"AND rowid {one} AND k = 1", given) == [farthest]
    assert search(db, QUERY, f"AND rowid IN ({farthest}) AND k = 1") == [farthest]
    odd = among(rows, lambda rowid: rowid % 2)
    in_odd = "AND rowid IN (SELECT id FROM items WHERE id % 2)"
    assert search(db, QUERY, in_odd) == nearest(odd, QUERY, 300)


@pytest.mark.parametrize(
    "tables", ["docs, items", "items, docs", "docs LEFT JOIN items", "items CROSS JOIN docs"]
)
@pytest.mark.parametrize("analysed", [False, True])
def test_a_join_on_the_rowid_does_not_change_what_is_nearest(db, rows, shops, tables, analysed):
    if analysed:
        db.execute("ANALYZE")
    sql = f"SELECT id FROM {tables} ON id = docs.rowid WHERE embedding MATCH ?"
    assert column(db, f"{sql} AND k = 5 ORDER BY distance", QUERY) == nearest(rows, QUERY)
    shop = among(rows, lambda rowid: rowid % 30 == 7)
    found = column(db, f"{sql} AND shop = 7 ORDER BY distance LIMIT 5", QUERY)
    assert found == nearest(shop, QUERY)
    farthest = nearest(rows, QUERY, 300)[-1]
    assert column(db, f"{sql} AND k = 5 AND id + 0 = ?", QUERY, farthest) == []


@pytest.mark.parametrize(
    "tables",
    [
        """items LEFT JOIN (SELECT rowid, distance FROM docs WHERE embedding MATCH ? AND k = 5)
           AS found ON found.rowid = id""",
        "items LEFT JOIN docs ON docs.rowid = id AND embedding MATCH ? AND k = 5",
        "items LEFT JOIN gpuann_search('docs', ?, 5) AS found ON found.rowid = id",
        """asked, items AS size, items, docs ON docs.rowid = items.id AND embedding MATCH vector
           AND vector = ? AND k = size.id AND size.shop = 5 AND size.id < 30""",
    ],
)
def test_a_search_inside_a_join_finds_only_k_rows(db, rows, shops, tables):
    sql = f"SELECT items.id FROM {tables} ORDER BY distance NULLS LAST"
    hits = value(db, f"SELECT count(distance) FROM {tables}", QUERY)
    assert column(db, sql, QUERY)[:hits] == nearest(rows, QUERY)


def test_a_filter_of_one_row_holds_beside_a_join(db, rows, shops):
    sql = """SELECT id FROM items {} JOIN docs ON docs.rowid = id
             WHERE embedding MATCH ? AND k = 1 AND docs.rowid IN (?)"""
    farthest = nearest(rows, QUERY, 300)[-1]
    for join in "INNER", "CROSS":
        assert column(db, sql.format(join), QUERY, farthest) == [farthest]


def test_joins_and_subqueries_feed_match(db, rows, shops):
    expected = [rowid for query in QUERIES for rowid in nearest(rows, query, 2)]
    sql = """SELECT docs.rowid FROM docs, asked WHERE embedding MATCH vector AND k = 2 {}
             ORDER BY shop, distance"""
    assert column(db, sql.format("")) == expected
    own_shop = "AND docs.rowid IN (SELECT id FROM items WHERE items.shop = asked.shop)"
    assert column(db, sql.format(own_shop)) == [
        rowid
        for shop, query in enumerate(QUERIES)
        for rowid in nearest({i: rows[i] for i in rows if i % 30 == shop}, query, 2)
    ]
    best = "SELECT (SELECT rowid FROM docs WHERE embedding MATCH vector LIMIT 1) FROM asked"
    assert column(db, best) == expected[::2]
    similar = """SELECT b.rowid FROM docs a, docs b
                 WHERE a.rowid = 9 AND b.embedding MATCH a.embedding AND b.k = 5"""
    assert column(db, similar) == nearest(rows, rows[9])


def test_scans_and_look_ups(db, rows):
    assert column(db, "SELECT rowid FROM docs ORDER BY rowid DESC LIMIT 2 OFFSET 1") == [299, 298]
    assert value(db, "SELECT embedding FROM docs WHERE rowid = 17") == rows[17].tobytes()
    assert value(db, "SELECT distance FROM docs WHERE rowid = 17") is None
    db.execute("CREATE TABLE plain(x)")
    db.execute("INSERT INTO plain(rowid) SELECT rowid FROM docs")
    for bound in 5, 5.0, 5.5, "5", "x", None, b"5", -1e30, 1e30:
        for terms in "= ?", "< ?", "<= ?", "> ?", ">= ?", "IN (9, ?)", "= 2 OR rowid > ?":
            sql = f"SELECT rowid FROM {{}} WHERE rowid {terms} ORDER BY rowid"
            assert column(db, sql.format("docs"), bound) == column(db, sql.format("plain"), bound)


def test_a_batch_answers_as_single_queries_do(db, rows):
    single = "SELECT ?, rowid, distance FROM docs WHERE embedding MATCH ? AND k = 3"
    expected = [row for number in enumerate(QUERIES) for row in db.execute(single, number)]
    for queries in QUERIES, json.dumps(QUERIES.tolist()):
        found = db.execute("SELECT * FROM gpuann_search('docs', ?, 3)", (queries,)).fetchall()
        assert [row[:2] for row in found] == [row[:2] for row in expected]
        assert [row[2] for row in found] == pytest.approx([row[2] for row in expected])
    db.execute("CREATE TABLE kept AS SELECT * FROM gpuann_search('docs', ?, 3)", (QUERIES,))
    assert column(db, "SELECT rowid FROM kept") == [row[1] for row in expected]
    for nothing in b"", "[]":
        assert column(db, "SELECT rowid FROM gpuann_search('docs', ?, 3)", nothing) == []


def test_a_batch_takes_filters_joins_and_many_pieces(db, rows, shops):
    shop = among(rows, lambda rowid: rowid % 30 == 7)
    sql = """SELECT id FROM items JOIN gpuann_search('docs', ?, 2) AS found ON id = found.rowid
             WHERE found.rowid IN (SELECT id FROM items WHERE shop = 7) ORDER BY query, distance"""
    assert column(db, sql, QUERIES) == [i for query in QUERIES for i in nearest(shop, query, 2)]
    sql = "SELECT rowid FROM gpuann_search('docs', ?, 1) WHERE query = 1 OR rowid = 0 OR query = 3"
    assert column(db, sql, QUERIES) == [nearest(rows, query)[0] for query in QUERIES[1::2]]
    sql = "SELECT rowid FROM gpuann_search('docs', ?, 65536) WHERE distance = 0 ORDER BY query"
    assert column(db, sql, np.array([rows[i] for i in range(1, 40)])) == list(range(1, 40))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("'docs', '[]'", "needs a table, the queries and k"),
        ("'absent', '[]', 1", "no such table: absent"),
        ("'sqlite_schema', '[]', 1", "is not a gpuann table"),
        ("'jobs', '[]', 1", "is not a gpuann table"),
        ("'circle', '[]', 1", "is used from within itself"),
        ("NULL, '[]', 1", "the name of the table must be text"),
        ("'docs', '[[1, 2]]', 1", "query 0 has 2 dimensions"),
        ("'docs', zeroblob(68), 1", "query 2 has 1 dimensions"),
        ("'docs', '[[1,2,3,4,5,6,7,8], [1,2,3,4,5,6,7,NaN]]', 1", "query 1 holds NaN"),
        ("'docs', '[]', NULL", "k is NULL"),
    ],
)
def test_a_bad_batch(db, arguments, cause):
    create(db)
    db.execute("CREATE TABLE jobs AS SELECT 1 AS distance")
    db.execute("CREATE VIEW circle(distance) AS SELECT query FROM gpuann_search('circle', '[]', 1)")
    assert cause in refusal(db, f"SELECT * FROM gpuann_search({arguments})")
