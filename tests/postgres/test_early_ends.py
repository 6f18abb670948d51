"""Queries that few rows or none can answer cost a search, and an exact one to confirm it."""

import pytest
from brute_force import Truth
from pg_support import DIMENSIONS, TRAINING_ROWS, literal, ordered, points

QUERY = points(1, seed=1)[0]
DISTANCE = f"(embedding <-> '{literal(QUERY)}')"
ZERO = literal([0] * DIMENSIONS)


def radius_of(truth, rows, query=QUERY):
    """A distance that so many rows are within."""
    distances = sorted(truth.distances(query))
    return (distances[rows - 1] + distances[rows]) / 2


@pytest.mark.parametrize(
    "bound",
    [
        "{d} < {r}",
        "{d} <= {r}::real",
        "{r} > {d}",
        "{d} BETWEEN 0 AND {r}",
        "{d} < (SELECT {r}) AND {d} < 100",
        "1 - {d} > 1 - {r}",
        "-{d} >= -{r}",
        "{d} * -2 + 1 > 1 - 2 * {r}",
        "{d} * (SELECT -2::float8) > -2 * {r}",
        "({d} - 1) / 4 < ({r} - 1) / 4",
        f"'{literal(QUERY)}' <-> embedding < {{r}}",
        f"embedding <-> (SELECT '{literal(QUERY)}'::vector) < {{r}}",
    ],
)
def test_a_bound_on_the_distance_ends_the_search(db, catalogue, bound):
    truth = Truth(db, catalogue)
    statement = ordered(QUERY, 10, catalogue, where=bound.format(d=DISTANCE, r=radius_of(truth, 3)))
    assert truth.recall(QUERY, db.column(statement), 3) == 1
    work = db.work_of(statement)
    assert work[1:] == (2, 0, 0)
    assert work.buffers <= 2 * db.work_of(ordered(QUERY, 10, catalogue)).buffers


@pytest.mark.parametrize(
    "where",
    [
        f"{DISTANCE} > 7",
        f"1 - {DISTANCE} < -6",
        f"{DISTANCE} * -1 < -7",
        f"{DISTANCE} < 0.01 OR id < 10",
        f"{DISTANCE} < 'NaN' AND id < 10",
        f"{DISTANCE} < shop / 10 AND id < 200",
        f"embedding <-> '{literal(-QUERY)}' < 4",
    ],
)
def test_what_only_looks_like_a_bound_does_not(db, catalogue, where):
    assert len(db.nearest(QUERY, table=catalogue, where=where)) == 10


@pytest.mark.parametrize(
    "where",
    [f"1e17 + {DISTANCE} <= 1e17", f"{DISTANCE} / 1e300 < 1e300", f"{DISTANCE} * 0 < 1"],
    ids=["rounds", "overflows", "vanishes"],
)
def test_solving_a_bound_loses_no_row(db, catalogue, where):
    statement = ordered(QUERY, "1000 FOR UPDATE", catalogue, where=where)
    assert db.work_of(statement).searches > 1
    found = db.column(statement)
    db.run("SET enable_indexscan = off")
    assert len(found) == 1000 and found == db.column(statement)


def test_a_bound_on_another_parameter_counts_if_its_value_is_the_same(db, catalogue):
    db.run("""
        SET plan_cache_mode = force_generic_plan;
        PREPARE near AS SELECT id FROM catalogue WHERE embedding <-> $1 < $2
            ORDER BY embedding <-> $3 LIMIT 10
    """)
    for radius, searches in (0.01, 2), ("NULL", 0):
        work = db.work_of(f"EXECUTE near('{literal(QUERY)}', {radius}, '{literal(QUERY)}')")
        assert work[1:] == (searches, 0, 0)
    assert len(db.column(f"EXECUTE near('{literal(-QUERY)}', 4, '{literal(QUERY)}')")) == 10


@pytest.mark.parametrize("matches", [1, 3, 10])
def test_rows_that_a_narrow_search_misses_do_not_leave_a_bounded_answer_short(
    db, catalogue, matches
):
    truth = Truth(db, catalogue)
    db.run("SET gpuann.probes = 1; SET gpuann.rerank_factor = 1")
    searches = []
    for query in points(30, seed=2):
        where = f"embedding <-> '{literal(query)}' < {radius_of(truth, matches, query)}"
        assert len(db.nearest(query, matches, table=catalogue, where=where)) == matches
        searches.append(db.work_of(ordered(query, matches, catalogue, where=where)).searches)
    assert set(searches) == {1, 2}


def test_an_exact_search_needs_no_confirming(db, catalogue):
    db.run("SET gpuann.recall = 1")
    assert db.work_of(ordered(QUERY, 10, catalogue, where=f"{DISTANCE} < 0.01"))[1:] == (1, 0, 0)


@pytest.mark.parametrize("query", ["NULL", f"'{ZERO}'"])
def test_a_query_that_has_no_distances(db, query):
    db.create_table(points(0))
    db.run("INSERT INTO items VALUES (-1, NULL)")
    db.add(points(TRAINING_ROWS), 0)
    db.create_index("<=>")

    def nearest(query, limit=10, where="true"):
        distance = f"embedding <=> (SELECT {query}::vector)"
        return (
            f"SELECT id FROM items WHERE {where.format(distance)} ORDER BY {distance} LIMIT {limit}"
        )

    assert len(db.column(nearest(query))) == 10
    assert db.work_of(nearest(query)).buffers <= db.work_of(nearest(f"'{literal(QUERY)}'")).buffers
    assert db.work_of(nearest(query, where="{} < 0.5"))[1:] == (0, 0, 0)
    everything = db.column(nearest(query, 2 * TRAINING_ROWS))
    assert sorted(everything) == list(range(-1, TRAINING_ROWS))
    assert query == "NULL" or everything[-1] == -1, "NULL follows NaN"


def test_a_null_query_finds_the_rows_of_a_partial_index_without_the_table(db):
    db.create_table(points(2000))
    db.run("CREATE INDEX ON items USING gpuann (embedding) WHERE id >= 1900")
    statement = "SELECT id FROM items WHERE id >= 1900 ORDER BY embedding <-> (SELECT NULL::vector)"
    assert db.work_of(f"{statement} LIMIT 10")[1:] == (1, 0, 0)
    assert sorted(db.column(f"{statement} LIMIT 500")) == list(range(1900, 2000))
