"""Training, encoding, and the settings of an approximate search."""

import sqlite3

import numpy as np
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
    train,
    value,
    watch_loads,
)

from bench.databases.data_sets import nearest_rows, recall

QUERIES = points(100, seed=1)
BASE = points(4 * TRAINS_AT)


def recall_of(db, base, terms="true", queries=QUERIES):
    found = column(db, f"SELECT rowid FROM gpuann_search('docs', ?, 10) WHERE {terms}", queries)
    return recall(np.reshape(found, (-1, 10)), nearest_rows(base, queries))


def codes(db):
    return value(db, "SELECT count(*) FROM docs_codes")


@pytest.fixture(scope="module")
def grown():
    """With every default."""
    db = connect()
    create(db)
    insert(db, numbered(BASE[:TRAINS_AT], 0))
    return db


def test_it_is_exact_while_small_and_trains_itself_as_it_grows(db):
    create(db, "bits=4")
    for rows, trained_rows in (9_999, 0), (10_000, 10_000), (39_999, 10_000), (40_000, 40_000):
        present = value(db, "SELECT count(*) FROM docs")
        insert(db, numbered(BASE[present:rows], present))
        assert (info(db)["rows"], info(db)["trained_rows"]) == (rows, trained_rows)
        assert codes(db) == (rows if trained_rows else 0)
        assert recall_of(db, BASE[:rows]) >= (0.95 if trained_rows else 1)


def test_it_trains_again_when_its_rows_are_replaced_and_is_exact_when_they_go(db):
    create(db, "bits=4")
    insert(db, numbered(BASE[-TRAINS_AT:], 0))
    first = value(db, "SELECT generation FROM docs_info")
    insert(db, numbered(BASE[1:TRAINS_AT]))
    assert value(db, "SELECT generation FROM docs_info") == first
    insert(db, {0: BASE[0]})
    assert value(db, "SELECT generation FROM docs_info") != first
    assert recall_of(db, BASE[:TRAINS_AT]) >= 0.95

    db.execute("DELETE FROM docs WHERE rowid > 5000")
    assert info(db)["trained_rows"] == TRAINS_AT
    db.execute("DELETE FROM docs WHERE rowid = 5000")
    assert info(db)["trained_rows"] == codes(db) == 0
    assert recall_of(db, BASE[:5000]) == 1


def test_a_large_table_trains_on_a_sample_of_all_its_rows(db):
    """The rows ascend, so a sample of only the first would put the rest in one list."""
    db.execute("CREATE VIRTUAL TABLE docs USING gpuann(embedding float[1], lists=4, bits=4)")
    db.execute("""WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 90000)
                  INSERT INTO docs(embedding) SELECT json_array(i) FROM n""")
    sizes = column(db, "SELECT count(*) FROM docs_codes GROUP BY list")
    assert sizes == pytest.approx([22_500] * 4, rel=0.3)


def test_a_bulk_load_trains_once_at_its_commit(db):
    db.execute("BEGIN")
    create(db, "bits=4", "loading")
    insert(db, numbered(BASE[:12_000]), "loading")
    assert info(db, "loading")["trained_rows"] == 0
    db.execute("ALTER TABLE loading RENAME TO docs")
    db.execute("COMMIT")
    assert info(db)["trained_rows"] == codes(db) == 12_000


def test_the_defaults_reach_a_high_recall_and_the_settings_trade_it(grown):
    base = BASE[:TRAINS_AT]
    assert info(grown)["trained_rows"] == TRAINS_AT
    assert recall_of(grown, base) >= 0.95
    assert recall_of(grown, base, "probes = 1") < 0.9
    assert 0.5 < recall_of(grown, base, "rerank = 0") < 1
    assert recall_of(grown, base, "probes = 100000 AND rerank = 500") == 1


def test_a_model_may_be_longer_than_the_longest_value(db):
    db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 70_000)
    rows = numbered(points(100, dimension=512))
    db.execute("CREATE VIRTUAL TABLE docs USING gpuann(embedding float[512], lists=32, bits=4)")
    insert(db, rows)
    train(db)
    assert value(db, "SELECT sum(length(piece)) FROM docs_model") > 70_000
    assert search(db, rows[5])[0] == 5


def test_a_large_k_gets_k_rows_and_keeps_the_recall(grown):
    expected = nearest(numbered(BASE[:TRAINS_AT], 0), QUERIES[0], 4096)
    assert len(set(search(grown, QUERIES[0], "AND k = 4096")) & set(expected)) >= 0.95 * 4096
    assert len(set(search(grown, QUERIES[0], "AND k = 4096 AND probes = 1"))) == 4096
    assert len(set(search(grown, QUERIES[0], "AND probes = 1 LIMIT 4096"))) == 4096


def test_a_search_without_k_gives_every_row_once_and_in_order(grown):
    for terms in "", "AND probes = 1 ORDER BY distance", "AND rerank = 0":
        sql = f"SELECT rowid, distance FROM docs WHERE embedding MATCH ? {terms}"
        rowids, distances = zip(*grown.execute(sql, (QUERIES[0],)), strict=True)
        assert sorted(rowids) == list(range(TRAINS_AT))
        assert list(distances) == sorted(distances)
    assert len(search(grown, QUERIES[0], "AND rowid % 1000 = 0 LIMIT 10")) == 10


def test_a_filter_keeps_the_recall(grown):
    allowed = "AND rowid IN (SELECT id FROM docs_vectors WHERE id % 10 = 0) AND k = 10"
    found = np.array([search(grown, query, allowed) for query in QUERIES[:30]])
    assert recall(found, nearest_rows(BASE[:TRAINS_AT:10], QUERIES[:30]) * 10) >= 0.95


def test_a_flat_table_never_trains(db):
    create(db, "kind=flat")
    insert(db, numbered(BASE[:TRAINS_AT], 0))
    assert info(db)["trained_rows"] == 0
    assert "has no model" in refusal(db, "INSERT INTO docs(command) VALUES ('train')")


def test_without_refine_only_codes_are_in_memory(db):
    rows = numbered(points(2000, dimension=64))
    sizes = {}
    for refine in "on", "off":
        columns = f"embedding float[64] distance_metric=cosine, refine={refine}, bits=4, lists=2"
        db.execute(f'CREATE VIRTUAL TABLE "{refine}" USING gpuann({columns})')
        insert(db, rows, f'"{refine}"')
        train(db, f'"{refine}"')
        assert search(db, rows[9], table=f'"{refine}"')[0] == 9
        sizes[refine] = info(db, refine)["host_bytes"] + info(db, refine)["gpu_bytes"]
    assert sizes["off"] < sizes["on"]
    assert value(db, "SELECT embedding FROM off WHERE rowid = 9") == rows[9].tobytes()


def test_rows_are_found_before_they_have_codes_and_get_them_in_batches(db, path):
    rows = fill(db, trained=True)
    for rowid, vector in numbered(points(255, seed=5), 200).items():
        insert(db, {rowid: vector})
        rows[rowid] = vector
    assert codes(db) == 199
    assert_holds(db, rows)
    insert(db, {1: rows[1]})
    assert codes(db) == len(rows)
    db.close()
    assert_holds(connect(path), rows)


def test_the_log_stays_short_and_a_cache_that_it_left_behind_loads_again(db, path):
    rows = fill(db, trained=True)
    assert_holds(db, rows)
    for seed in range(20):
        rows = numbered(points(300, seed))
        insert(db, rows)
    assert value(db, "SELECT count(*) FROM docs_changes") < 4500
    for connection, expected in (db, 1), (connect(path), 0):  # they share it
        loads = watch_loads(connection)
        assert_holds(connection, rows)
        assert len(loads) == expected


def test_loading_a_table_frees_the_index_of_one_that_another_connection_took_away(db, path, rows):
    assert_holds(db, rows)
    other = connect(path)
    other.execute("ALTER TABLE docs RENAME TO old")
    create(other, table="new")
    assert_holds(db, {}, "new")
    loads = watch_loads(db)
    assert_holds(db, rows, "old")
    assert len(loads) == 1
