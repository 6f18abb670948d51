"""LIMIT, WHERE, order, cursors, joins, and the planner's choices."""

import numpy as np
import pytest
from brute_force import Truth, check_index
from pg_support import TRAINING_ROWS, literal, ordered, points

QUERY = points(1, seed=1)[0]


@pytest.mark.parametrize("limit", [1, 10, 41, 1000, TRAINING_ROWS + 1])
@pytest.mark.parametrize("where", ["true", "shop = 7", "id < 12", "id = 9999"])
def test_limit_n_gives_n_rows_whenever_n_match(db, catalogue, limit, where):
    found = db.nearest(QUERY, limit, table=catalogue, where=where)
    assert Truth(db, catalogue, where=where).recall(QUERY, found, limit) >= 0.9


def test_no_row_matches(db, catalogue):
    assert db.nearest(QUERY, table=catalogue, where="shop < 0") == []


def test_only_the_farthest_rows_match(db, catalogue):
    truth = Truth(db, catalogue)
    farthest = truth.ids[truth.distances(QUERY).argsort()[-10:]].tolist()
    db.run("SET gpuann.probes = 1")
    found = db.nearest(QUERY, table=catalogue, where=f"id = ANY(ARRAY{farthest})")
    assert sorted(found) == sorted(farthest)


def open_cursor(db, catalogue):
    declare = f"DECLARE pages CURSOR FOR {ordered(QUERY, 'ALL', catalogue)}"
    db.run("RESET enable_seqscan; ANALYZE catalogue")
    assert "GpuannScan" in db.plan(declare)
    db.run(f"SET gpuann.probes = 1; SET gpuann.rerank_factor = 1; BEGIN; {declare}")


def test_a_cursor_with_no_limit_is_exact_and_starts_with_no_scan_of_the_table(db, catalogue):
    truth = Truth(db, catalogue)
    scans = "SELECT pg_stat_get_xact_numscans('catalogue'::regclass)"
    open_cursor(db, catalogue)
    before = db.value(scans)
    found = db.column("FETCH 100 FROM pages")
    assert db.value(scans) == before
    found += db.column("FETCH ALL FROM pages")
    assert sorted(found) == list(truth.ids) and truth.is_sorted(QUERY, found)


def test_an_exact_order_reads_only_the_pages_of_its_rows(db):
    db.create_table(points(TRAINING_ROWS, 500), persistence="UNLOGGED")
    db.create_index()
    statement = ordered(points(1, 500, seed=1)[0]).replace("LIMIT 10", "FETCH FIRST ROW WITH TIES")
    work = db.work_of(statement)
    assert work[1:] == (1, 0, 0)
    assert work.buffers < db.index_bytes() / 8192 / 4


@pytest.mark.parametrize("kind", [np.float32, np.float16])
@pytest.mark.parametrize("operator", ["<->", "<#>", "<=>"])
def test_an_exact_order_is_the_operators_even_where_only_rounding_tells_rows_apart(
    db, operator, kind
):
    """Each row has 300 shuffled copies, which but for rounding are as far from the query."""
    random = np.random.default_rng(0)
    rows = random.permuted(np.repeat(points(40, 64), 300, axis=0), axis=1).astype(kind)
    db.create_table(rows)
    db.create_index(operator, kind="vector" if kind == np.float32 else "halfvec")
    distance = f"embedding {operator} '{literal([0.3] * 64)}'"
    statement = f"SELECT {distance} FROM items ORDER BY 1 FETCH FIRST 1100 ROWS WITH TIES"
    found = db.column(statement)
    assert db.work_of(statement).searches > 1
    db.run("SET enable_indexscan = off")
    assert found == db.column(statement)


@pytest.mark.parametrize("tiny", ["rows", "query"])
def test_cosine_distances_that_underflow_keep_the_operators_order_and_bounds(db, tiny):
    """pgvector makes them 0, 2 or NaN."""
    vectors, query = points(TRAINING_ROWS), np.eye(1, len(QUERY), dtype=np.float32)[0]
    if tiny == "rows":
        vectors[0, 0] = 0
        vectors[::500] *= 1e-30
    else:
        query *= 1e-30
    db.create_table(vectors)
    db.create_index("<=>")
    plain = db.another()
    plain.run("SET enable_indexscan = off")
    distance = f"(embedding <=> '{literal(query)}')"
    for where, limit in (
        ("true", "FETCH FIRST 30 ROWS WITH TIES"),
        (f"{distance} <= 0", "LIMIT 30"),
        (f"1 - {distance} >= 1", "LIMIT 30"),
    ):
        statement = f"SELECT {distance}::text FROM items WHERE {where} ORDER BY {distance} {limit}"
        assert "GpuannScan" in db.plan(statement)
        assert db.column(statement) == plain.column(statement)
    assert db.work_of(ordered(QUERY, operator="<=>"))[1:] == (1, 0, 0)


def test_under_relaxed_order_a_cursor_searches_as_it_is_pulled_and_loses_no_row(db, catalogue):
    truth, before = Truth(db, catalogue), db.index_state("catalogue_index").searches
    db.run("SET gpuann.iterative_scan = relaxed_order")
    open_cursor(db, catalogue)
    found = db.column("FETCH 10 FROM pages")
    assert db.index_state("catalogue_index").searches == before + 1
    found += db.column("FETCH ALL FROM pages")
    assert sorted(found) == list(truth.ids) and not truth.is_sorted(QUERY, found)


@pytest.mark.parametrize("order", ["strict_order", "relaxed_order"])
@pytest.mark.parametrize("where", ["true", "shop < 10"])
def test_a_limit_is_sorted_however_little_the_first_round_finds(db, catalogue, where, order):
    db.run(
        f"SET gpuann.probes = 1; SET gpuann.rerank_factor = 1; SET gpuann.iterative_scan={order}"
    )
    truth = Truth(db, catalogue, where=where)
    for query in points(20, seed=4):
        found = db.nearest(query, 40, table=catalogue, where=where)
        assert len(set(found)) == 40 and truth.is_sorted(query, found)


def test_the_first_query_of_a_session(db, catalogue):
    assert "GpuannTopK" in db.another().plan(ordered(QUERY, table=catalogue))


@pytest.mark.parametrize("limit", ["100", "10 OFFSET 90", "(SELECT 100)", "1000"])
def test_a_limit_with_no_filter_is_one_search(db, catalogue, limit):
    before = db.index_state("catalogue_index").searches
    assert db.work_of(ordered(QUERY, limit, catalogue))[1:] == (1, 0, 0)
    assert db.index_state("catalogue_index").searches == before + 1


def test_a_limit_that_changes_with_each_outer_row_and_is_a_column_too(db, catalogue):
    rows = db.rows(f"""
        SELECT count(*), min(asked) FROM unnest('{{3, 0, 50, NULL, 7}}'::bigint[]) AS n, LATERAL (
            SELECT n AS asked FROM catalogue ORDER BY embedding <-> '{literal(QUERY)}' LIMIT n) hits
        GROUP BY n ORDER BY n
    """)
    assert rows == [(3, 3), (7, 7), (50, 50), (TRAINING_ROWS, None)]


def test_volatile_expressions_run_once_for_a_row_and_in_order(db, catalogue):
    db.run("CREATE SEQUENCE place; CREATE SEQUENCE tested; SET gpuann.probes = 1")
    numbered = ordered(QUERY, 60, catalogue, where="shop < 10").replace("id", "nextval('place')", 1)
    assert db.column(numbered) == list(range(1, 61))
    assert db.nearest(QUERY, table=catalogue, where="nextval('tested') < 0") == []
    assert db.value("SELECT currval('tested')") == TRAINING_ROWS


@pytest.mark.parametrize("limit", ["LIMIT 10", "FETCH FIRST 10 ROWS WITH TIES"])
def test_ties_that_outnumber_a_round(db, limit):
    vectors = points(TRAINING_ROWS)
    vectors[::50] = QUERY
    db.create_table(vectors)
    db.create_index()
    tied = list(range(0, TRAINING_ROWS, 50))
    order = f"SELECT id FROM items ORDER BY embedding <-> '{literal(QUERY)}'"
    assert db.column(f"{order}, id DESC {limit}") == tied[:-11:-1]
    found = db.column(f"{order} {limit}")
    assert set(found) <= set(tied) and len(set(found)) == (len(tied) if "TIES" in limit else 10)


def test_cursors_take_turns_and_scroll(db, catalogue):
    queries = dict(zip("ab", points(2, seed=2), strict=True))
    found = {name: [] for name in queries}
    with db.connection.transaction():
        for name, query in queries.items():
            db.run(f"DECLARE {name} SCROLL CURSOR FOR {ordered(query, 'ALL', catalogue)}")
        for name in "ab" * 5:
            found[name] += db.column(f"FETCH 100 FROM {name}")
        assert db.column("FETCH BACKWARD 3 FROM a") == found["a"][-2:-5:-1]
    for name, query in queries.items():
        assert Truth(db, catalogue).recall(query, found[name], 500) == 1


def test_a_lateral_join_rescans(db, catalogue):
    rows = db.rows(
        "SELECT array(SELECT id FROM catalogue ORDER BY embedding <-> seed.embedding LIMIT 50) "
        "FROM catalogue AS seed WHERE id < 20 ORDER BY id"
    )
    expected = [db.nearest(vector, 50, table=catalogue) for vector in points(TRAINING_ROWS)[:20]]
    assert [row[0] for row in rows] == expected


def test_a_generic_plan(db, catalogue):
    db.run("SET plan_cache_mode = force_generic_plan")
    db.run("PREPARE near AS SELECT id FROM catalogue ORDER BY embedding <-> $1 LIMIT $2")
    for query in points(3, seed=3):
        execute = f"EXECUTE near('{literal(query)}', 10)"
        assert db.work_of(execute).searches == 1
        assert db.column(execute) == db.nearest(query, table=catalogue)


@pytest.mark.parametrize("where", ["true", "shop = 7"])
def test_the_planner_chooses_the_index_unasked(db, catalogue, where):
    db.run("RESET enable_seqscan; ANALYZE catalogue")
    assert "Order By:" in db.plan(ordered(QUERY, table=catalogue, where=where))


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT count(*) FROM items",
        "SELECT id FROM items WHERE embedding IS NULL",
        ordered(QUERY, operator="<=>"),
        ordered(QUERY).replace("LIMIT", "DESC LIMIT"),
        ordered(QUERY).replace("LIMIT", "NULLS FIRST LIMIT"),
        ordered(QUERY, table="items TABLESAMPLE BERNOULLI (50)"),
        ordered(QUERY, "ALL"),
    ],
)
def test_the_index_serves_only_its_own_order(db, statement):
    db.create_items(50)
    assert "items_index" not in db.plan(statement)


def test_enable_indexscan_turns_the_index_off(db, catalogue):
    db.run("SET enable_indexscan = off")
    assert "Gpuann" not in db.plan(ordered(QUERY, table=catalogue))


def test_a_partial_index_on_an_expression(db):
    db.create_table(points(300))
    db.run("CREATE INDEX ON items USING gpuann ((embedding::halfvec(8))) WHERE shop < 30")
    db.add(points(300, seed=1), 300)
    db.run("CREATE VIEW halves AS SELECT id, shop, embedding::halfvec(8) FROM items")
    check_index(db, exact=True, table="halves", where="shop < 30")
    assert "Index" not in db.plan("SELECT count(*) FROM items WHERE shop < 30")


@pytest.mark.parametrize(
    "tie_break", ["id", f"embedding <-> '{literal(-QUERY)}'"], ids=["id", "distance"]
)
def test_a_second_sort_key(db, catalogue, tie_break):
    found = db.column(ordered(QUERY, table=catalogue).replace(" LIMIT", f", {tie_break} LIMIT"))
    assert Truth(db, catalogue).recall(QUERY, found) >= 0.9


def test_a_parallel_plan_leaves_the_scan_to_its_leader_which_counts_it(db, catalogue):
    db.run("SET debug_parallel_query = on")
    assert db.work_of(ordered(QUERY, table=catalogue)).searches == 1


def test_a_function_scans_in_a_parallel_worker(db, catalogue):
    db.run(
        "CREATE FUNCTION nearest() RETURNS bigint[] STABLE PARALLEL SAFE LANGUAGE plpgsql "
        f"AS $$ BEGIN RETURN ARRAY({ordered(QUERY, 100, catalogue)}); END $$"
    )
    alone = db.value("SELECT nearest()")
    db.run("SET debug_parallel_query = on")
    assert "Gather" in db.plan("SELECT nearest()") and db.value("SELECT nearest()") == alone
