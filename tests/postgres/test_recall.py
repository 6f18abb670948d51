"""With no option and no setting, the recall is 0.95, on any rows and under any filter."""

import numpy as np
import pytest
from brute_force import Truth, mean_recall
from pg_support import literal, points

from bench.databases.data_sets import FASHION_FOLDER, fashion_images
from tests.hard_searches import CASES, DRIFTS, no_structure, recall_by_distance, topics

# The last keeps rows that lie together, and far from most queries.
FILTERS = ["true", "shop < 50", "shop < 10", "shop = 7", "(embedding::real[])[{axis}] > {cut}"]


def check_default_recall(db, base, queries, operator):
    db.create_table(base)
    db.create_index(operator, options="")
    assert db.index_state().trained
    axis = base.var(0).argmax()
    cut = sorted(base[:, axis])[-len(base) // 10]
    for template in FILTERS:
        scope = {"operator": operator, "where": template.format(axis=axis + 1, cut=cut)}
        assert mean_recall(db, Truth(db, **scope), queries, **scope) >= 0.95, scope


@pytest.mark.parametrize("operator", ["<#>", "<=>"])
def test_clusters(db, operator):
    check_default_recall(db, points(12_000, 32), points(40, 32, seed=1), operator)


def test_vectors_with_no_structure(db):
    vectors = np.random.default_rng(1).random((12_040, 32), np.float32)
    check_default_recall(db, vectors[40:], vectors[:40], "<->")


@pytest.mark.skipif(not FASHION_FOLDER.is_dir(), reason=f"there is no {FASHION_FOLDER}")
def test_fashion_mnist_at_half_the_resolution(db):
    def images(part, count):
        return (
            fashion_images(FASHION_FOLDER, part, count)
            .reshape(-1, 14, 2, 14, 2)
            .mean((2, 4))
            .reshape(count, -1)
        )

    check_default_recall(db, images("train", 12_000), images("t10k", 40), "<->")


def make(db, rows, options=""):
    db.create_table(rows)
    db.create_index(options=options)
    assert db.index_state().trained


def recall_of(db, rows, queries, k=10, **scope):
    return recall_by_distance(rows, queries, [db.nearest(each, k, **scope) for each in queries], k)


@pytest.mark.parametrize("case", CASES)
def test_hard_searches_alone_and_in_a_batch(db, case):
    rows, queries = case()
    make(db, rows)
    assert recall_of(db, rows, queries) >= 0.95
    batch = db.column(
        "SELECT id FROM gpuann_search('items_index', %s::vector[], 10) "
        "AS hits (query integer, distance float8, id bigint)",
        [literal(query) for query in queries],
    )
    assert recall_by_distance(rows, queries, np.reshape(batch, (-1, 10))) >= 0.95


@pytest.mark.parametrize("command", ["VACUUM", "ANALYZE"])
@pytest.mark.parametrize("drift", DRIFTS)
def test_rows_that_drift_are_found_and_maintenance_trains_anew(db, drift, command):
    old, new, queries = drift()
    make(db, old)
    db.run("ALTER INDEX items_index SET (lists = 100)")  # which shows the next training
    rows = np.concatenate([old, new])
    db.add(new, len(old))
    assert recall_of(db, rows, queries) >= 0.95
    db.run(f"{command} items")
    assert db.index_state().lists == 100
    assert recall_of(db, rows, queries) >= 0.95


def test_rows_that_suit_the_model_keep_it_and_are_judged_once(db):
    """Neighbouring rows are alike, so a sample of runs of them would look like drift."""
    rows = np.arange(20_000, dtype=np.float32).reshape(-1, 1)
    make(db, rows[::2], "lists = 128, bits = 4")
    db.run("ALTER INDEX items_index SET (lists = 100)")
    db.add(rows[1::2], 10_000)

    def pages_of_analyze():
        fetched = "SELECT pg_stat_get_xact_blocks_fetched('items_index'::regclass)"
        with db.connection.transaction():
            before = db.value(fetched)
            db.run("ANALYZE items")
            return db.value(fetched) - before

    assert pages_of_analyze() > 40 and pages_of_analyze() < 5
    assert db.index_state().lists == 128


def test_any_limit_and_any_recall(db):
    rows, queries = topics(range(4), 5000), topics(range(4), 25, seed=1)
    make(db, rows)
    for k in 1, 100, 3000:
        assert recall_of(db, rows, queries, k) >= 0.95
    for recall in 0.5, 0.99, 1:
        db.run(f"SET gpuann.recall = {recall}")
        assert recall_of(db, rows, queries) >= recall


def test_a_tenant_that_is_far_from_the_queries(db):
    """Its rows are the farthest that a round finds, and so the likeliest to be missed."""
    rows, queries = np.split(points(60_100, 32), [60_000])
    rows = rows[rows[:, 0].argsort()]
    queries = queries[queries[:, 0].argsort()][30:]
    make(db, rows)
    for tenant in 6000, 15_000:
        assert recall_of(db, rows[:tenant], queries, where=f"id < {tenant}") >= 0.95


def test_the_settings_that_release_1_0_calibrated_are_ignored(db):
    probes_offset = 24 + 108  # the page's header, and the metapage up to `model.probes`
    rows, queries = no_structure()
    make(db, rows, "bits = 4")
    with db.files_at_rest("items_index") as [path], path.open("r+b") as file:
        file.seek(probes_offset)
        file.write(np.array([1, 1], np.int32).tobytes())
    assert db.index_state().probes == 1
    assert recall_of(db, rows, queries) >= 0.95
    db.take_warnings()  # of the page's checksum
