"""gpuann_search: many queries in one call, within the caller's rights."""

import numpy as np
import pytest
from brute_force import Truth
from pg_support import (
    DIMENSIONS,
    FALLBACK_WARNING,
    OPERATOR_CLASSES,
    TRAINING_ROWS,
    literal,
    points,
)
from psycopg import DatabaseError, errors

QUERIES = points(5, seed=1).astype(np.float16)


def search(db, queries=QUERIES, k=10, index="items_index", columns=", id bigint", kind="vector"):
    texts = [None if query is None else literal(query) for query in queries]
    call = f"gpuann_search(%s, %s::text[]::{kind}[], %s)"
    return db.rows(
        f"SELECT * FROM {call} AS (query integer, distance float8{columns})", index, texts, k
    )


def check_batch(db, truth, queries=QUERIES, k=10, floor=1, **arguments):
    hits = search(db, queries, k, **arguments)
    assert hits == sorted(hits, key=lambda hit: hit[:2])
    recalls = []
    for place, query in enumerate(queries, 1):
        distances, ids = zip(*(hit[1:] for hit in hits if hit[0] == place), strict=True)
        assert distances == pytest.approx(truth.distances(query, ids), rel=1e-4, abs=1e-4)
        recalls.append(truth.recall(query, ids, k))
    assert np.mean(recalls) >= floor


@pytest.fixture
def clerk(db):
    """A session whose role may use the schema, and nothing in it."""
    db.run("DROP ROLE IF EXISTS clerk; CREATE ROLE clerk; GRANT USAGE ON SCHEMA scratch TO clerk")
    session = db.another()
    session.run("SET ROLE clerk")
    return session


@pytest.mark.parametrize("operator", OPERATOR_CLASSES)
@pytest.mark.parametrize(("kind", "element"), [("vector", np.float32), ("halfvec", np.float16)])
def test_each_type_and_operator(db, kind, element, operator):
    db.create_table(points(300).astype(element))
    db.create_index(operator, kind=kind)
    check_batch(db, Truth(db, operator=operator), kind=kind)


@pytest.mark.parametrize(("count", "k"), [(300, 10), (3, 1), (3, 1000), (1, 65_536)])
def test_a_trained_index_takes_one_search_for_each_query(db, catalogue, count, k):
    before = db.index_state("catalogue_index").searches
    check_batch(db, Truth(db, catalogue), points(count, seed=2), k, 0.95, index="catalogue_index")
    if k < TRAINING_ROWS:
        assert db.index_state("catalogue_index").searches <= before + 1.1 * count


def test_null_zero_and_no_queries(db):
    db.create_table(points(50))
    db.create_index("<=>")
    hits = search(db, [None, QUERIES[0], [0] * DIMENSIONS, QUERIES[1]], k=2)
    assert [hit[0] for hit in hits] == [2, 2, 4, 4]
    assert search(db, []) == search(db, [None]) == []


def test_it_sees_its_snapshot_and_still_gives_k_rows(db):
    db.create_items(TRAINING_ROWS)
    db.run("DELETE FROM items WHERE shop > 1")
    writer = db.another()
    writer.run("BEGIN")
    writer.add(QUERIES.astype(np.float32), TRAINING_ROWS)
    db.run("UPDATE items SET id = id + 100000 WHERE shop = 0")
    check_batch(db, Truth(db), floor=0.9)
    check_batch(writer, Truth(writer), floor=0.9)


def test_any_of_the_tables_columns(db):
    db.create_items(50)
    db.run("""ALTER TABLE items ADD "a ""long"" note" text""")
    db.run("""UPDATE items SET "a ""long"" note" = repeat(id::text, 9000) WHERE id > 25""")
    columns = ', "a ""long"" note" text, ctid tid, shop integer, tableoid oid, embedding vector(8)'
    hits = search(db, QUERIES[:1], 50, columns=columns)
    expected = db.rows(
        'SELECT "a ""long"" note", ctid, shop, tableoid, embedding FROM items '
        "ORDER BY embedding <-> %s",
        literal(QUERIES[0]),
    )
    assert [hit[2:] for hit in hits] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "0.*65,?536"),
        ({"k": 65_537}, "65,?537.*65,?536"),
        ({"queries": [QUERIES[0], [1, 2, 3]]}, "8.*3|3.*8"),
        ({"index": "items"}, "items.* not .*index"),
        ({"index": "by_id"}, "by_id.* not .*gpuann"),
        ({"kind": "halfvec"}, "vector"),
        ({"columns": ", colour text"}, "colour"),
        ({"columns": ", id text"}, "id.*bigint"),
    ],
)
def test_a_bad_call_is_explained(db, arguments, message):
    db.create_items(20)
    db.run("CREATE INDEX by_id ON items (id)")
    with pytest.raises(DatabaseError, match=message):
        search(db, **arguments)


@pytest.mark.parametrize(
    "columns", ["query integer", "query text, distance float8", "query integer, distance real"]
)
def test_the_first_two_columns_are_checked(db, catalogue, columns):
    with pytest.raises(errors.DatatypeMismatch):
        db.run(
            f"SELECT * FROM gpuann_search('catalogue_index', '{{}}'::vector[], 1) AS ({columns})"
        )


@pytest.mark.parametrize(
    ("granted", "columns", "allowed"),
    [
        ("INSERT", "", False),
        ("SELECT (id)", ", id bigint", False),
        ("SELECT (embedding)", ", id bigint", False),
        ("SELECT (id, embedding)", ", shop integer", False),
        ("SELECT (id, embedding)", ", ctid tid", False),
        ("SELECT (id, embedding)", ", id bigint", True),
        ("SELECT", ", shop integer, ctid tid", True),
    ],
)
def test_privileges(db, clerk, granted, columns, allowed):
    db.create_items(50)
    db.run(f"GRANT {granted} ON items TO clerk")
    if allowed:
        assert search(clerk, columns=columns) == search(db, columns=columns)
    else:
        with pytest.raises(errors.InsufficientPrivilege):
            search(clerk, columns=columns)


def test_the_columns_of_an_expression_and_of_a_predicate_need_privileges_too(db, clerk):
    db.create_table(points(50))
    db.run("CREATE INDEX doubled ON items USING gpuann (((embedding + embedding)::vector(8)))")
    db.run("CREATE INDEX partial ON items USING gpuann (embedding) WHERE shop = 7")
    for index, granted in ("doubled", "id"), ("partial", "embedding"):
        db.run(f"GRANT SELECT ({granted}) ON items TO clerk")
        with pytest.raises(errors.InsufficientPrivilege):
            search(clerk, index=index)


def test_the_schema_and_the_distance_need_privileges_too(db, clerk):
    db.create_items(50)
    index = db.value("SELECT 'items_index'::regclass::oid::text")
    db.run("GRANT SELECT ON items TO clerk")
    for privilege, holder in (
        ("USAGE ON SCHEMA scratch", "clerk"),
        ("EXECUTE ON FUNCTION l2_distance(vector, vector)", "PUBLIC"),
    ):
        assert search(clerk, index=index) == search(db)
        db.run(f"REVOKE {privilege} FROM {holder}")
        try:
            with pytest.raises(errors.InsufficientPrivilege) as by_select:
                clerk.nearest(QUERIES[0], table="scratch.items")
            with pytest.raises(errors.InsufficientPrivilege) as by_batch:
                search(clerk, index=index)
        finally:
            db.run(f"GRANT {privilege} TO {holder}")
        assert by_batch.value.diag.message_primary == by_select.value.diag.message_primary


def test_a_materialized_view_must_be_populated(db):
    db.create_table(points(50), "source")
    db.run("CREATE MATERIALIZED VIEW items AS SELECT * FROM source WITH NO DATA")
    db.create_index()
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="has not been populated"):
        search(db)
    db.run("REFRESH MATERIALIZED VIEW items")
    check_batch(db, Truth(db))


def test_row_security(db, clerk):
    db.create_items(TRAINING_ROWS)
    db.run("GRANT SELECT ON items TO clerk; ALTER TABLE items ENABLE ROW LEVEL SECURITY")
    assert search(clerk) == []
    db.run("CREATE POLICY own ON items USING (shop = current_setting('app.shop')::integer)")
    db.run("CREATE POLICY recent ON items AS RESTRICTIVE USING (id > (SELECT 1000))")
    for shop in 7, 8:
        clerk.run(f"SET app.shop = {shop}")
        visible = Truth(db, where=f"shop = {shop} AND id > 1000")
        check_batch(clerk, visible, floor=0.9)
        assert visible.recall(QUERIES[0], clerk.nearest(QUERIES[0])) >= 0.9
    check_batch(db, Truth(db), floor=0.9)
    clerk.run("SET row_security = off")
    with pytest.raises(errors.InsufficientPrivilege):
        search(clerk)


def test_a_partitioned_index_obeys_the_parents_rules(db, clerk):
    db.create_partitions(points(600))
    db.create_index()
    check_batch(db, Truth(db))
    db.run("GRANT SELECT ON items TO clerk; ALTER TABLE items ENABLE ROW LEVEL SECURITY")
    db.run("CREATE POLICY few ON items USING (shop < 10)")
    check_batch(clerk, Truth(db, where="shop < 10"))


def test_the_pages_answer_a_batch_too(db, catalogue, configure):
    configure(devices="cuda:99")
    check_batch(db, Truth(db, catalogue), index="catalogue_index")
    assert FALLBACK_WARNING in db.take_warnings()


def test_a_call_for_each_outer_row_and_one_with_ordinality(db, catalogue):
    call = "gpuann_search('catalogue_index', ARRAY[embedding], 3)"
    columns = "(query integer, distance float8, id bigint)"
    for hits in (
        f"{call} AS hits {columns}",
        f"ROWS FROM ({call} AS {columns}) WITH ORDINALITY hits",
    ):
        found = db.rows(
            f"SELECT asked.id, hits.id FROM catalogue AS asked, {hits} "
            "WHERE asked.id < 20 AND distance < 0.01 ORDER BY 1"
        )
        assert found == [(id, id) for id in range(20)]
