"""LIMIT, WHERE, order, cursors, joins, and the planner's choices."""

import pytest
from brute_force import Truth, check_index
from pg_support import TRAINING_ROWS, literal, ordered, points

QUERY = points(1, seed=1)[0]


@pytest.mark.parametrize("limit", [1, 10, 41, 1000, TRAINING_ROWS + 1])
@pytest.mark.parametrize("where", ["true", "shop = 7", "id < 12", "id = 9999"])
def test_limit_n_gives_n_rows_whenever_n_match(db, catalogue, limit, where):
    found = db.nearest(QUERY, limit, table=catalogue, where=where)
    assert Truth(db, catalogue, where=where).recall(QUERY, found, limit) >= 0.9


def test_a_scan_goes_on_past_the_largest_search(db):
    db.create_items(70_000)
    check_index(db, queries=5)


def test_no_row_matches(db, catalogue):
    assert db.nearest(QUERY, table=catalogue, where="shop < 0") == []


def test_only_the_farthest_rows_match(db, catalogue):
    truth = Truth(db, catalogue)
    farthest = truth.ids[truth.distances(QUERY).argsort()[-10:]].tolist()
    db.run("SET gpuann.probes = 1")
    found = db.nearest(QUERY, table=catalogue, where=f"id = ANY(ARRAY{farthest})")
    assert sorted(found) == sorted(farthest)


def test_relaxed_order_loses_no_row_and_strict_order_drops_the_late_ones(db, catalogue):
    truth = Truth(db, catalogue)
    db.run("SET gpuann.probes = 1; SET gpuann.rerank_factor = 1")
    relaxed = db.nearest(QUERY, "ALL", table=catalogue)
    assert sorted(relaxed) == list(truth.ids)
    assert not truth.is_sorted(QUERY, relaxed)
    db.run("SET gpuann.iterative_scan = strict_order")
    strict = db.nearest(QUERY, "ALL", table=catalogue)
    assert truth.is_sorted(QUERY, strict)
    assert len(relaxed) / 2 < len(set(strict)) == len(strict) < len(relaxed)


def test_a_cursor_with_no_limit_uses_the_index_and_searches_as_it_is_pulled(db, catalogue):
    declare = f"DECLARE pages CURSOR FOR {ordered(QUERY, 'ALL', catalogue)}"
    db.run("RESET enable_seqscan")
    assert "Order By:" in db.plan(declare)
    truth, before = Truth(db, catalogue), db.index_state("catalogue_index").searches
    with db.connection.transaction():
        db.run(declare)
        found = db.column("FETCH 10 FROM pages")
        assert truth.recall(QUERY, found) >= 0.9
        assert db.index_state("catalogue_index").searches == before + 1
        while page := db.column("FETCH 777 FROM pages"):
            found += page
    assert sorted(found) == list(truth.ids)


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
        assert found[name] == db.nearest(query, 500, table=catalogue)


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
        assert "Order By:" in db.plan(execute)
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
    ],
)
def test_the_index_serves_only_its_own_order(db, statement):
    db.create_items(50)
    assert "items_index" not in db.plan(statement)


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


def test_a_scan_in_a_parallel_worker(db, catalogue):
    statement = ordered(QUERY, 100, catalogue)
    alone = db.column(statement)
    db.run("SET debug_parallel_query = on")
    assert "Gather" in db.plan(statement) and "Order By:" in db.plan(statement)
    assert db.column(statement) == alone
