"""The planner takes the index only when that is about the best that it can do."""

import pytest
from metapages import PAGE_COUNT, ROW_COUNT, rewrite_metapage
from pg_support import TRAINING_ROWS, literal, ordered, points
from processes import frozen, kill

from bench.databases.postgres.server import wait_until

ROWS, DIMENSIONS = 3000, 256  # too many pages to load within a query
QUERY = points(1, DIMENSIONS, seed=1)[0]
STATEMENT = ordered(QUERY)


@pytest.fixture
def cold(db):
    db.create_table(points(ROWS, DIMENSIONS), persistence="UNLOGGED")
    db.create_index()
    db.run("RESET enable_seqscan; ANALYZE items")


def wait_until_loaded(db):
    db.wait_for("SELECT state = 'loaded' FROM gpuann_indexes WHERE table_name = 'items'::regclass")


def test_a_query_does_not_wait_for_a_load_but_brings_one_about(db, catalogue, cold):
    kill(db.search_process().pid)
    assert "Seq Scan" in db.plan(STATEMENT)
    assert db.search_process() is None
    db.run(f"PREPARE near AS {STATEMENT}")
    found = db.column("EXECUTE near")
    wait_until_loaded(db)
    db.wait_for("SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'gpuann warmer'")
    assert db.index_state().searches == 0
    assert "GpuannScan" in db.plan("EXECUTE near"), "the load makes a kept plan stale"
    assert db.column("EXECUTE near") == found


def test_an_index_that_no_worker_can_load_is_loaded_by_its_query(db):
    db.run("RESET enable_seqscan")
    db.create_table(points(ROWS, DIMENSIONS), "fleeting", "TEMPORARY")
    db.create_index(table="fleeting")
    db.run("ANALYZE fleeting")
    assert "GpuannScan" in db.plan(ordered(QUERY, table="fleeting"))
    with db.connection.transaction(force_rollback=True):
        db.create_table(points(ROWS, DIMENSIONS), persistence="UNLOGGED")
        db.create_index()
        assert "GpuannScan" in db.plan(STATEMENT)


def test_hnsw_serves_while_ours_is_unloaded_or_not_served(db, cold, configure):
    db.run(
        "CREATE INDEX graph ON items USING hnsw (embedding vector_l2_ops) "
        "WITH (m = 2, ef_construction = 4)"
    )
    assert "graph" in db.plan(STATEMENT)
    db.run("SELECT gpuann_prewarm('items_index')")
    db.run(f"PREPARE near AS {STATEMENT}")
    assert "GpuannScan" in db.plan("EXECUTE near")

    configure(devices="cuda:99")
    wait_until(lambda: "graph" in db.plan("EXECUTE near"), "the kept plan to give way")
    db.run("EXECUTE near")


def test_a_kept_plan_gives_way_once_the_index_proves_too_large(db, configure):
    db.create_table(points(2 * ROWS, 1500), persistence="UNLOGGED")  # 36 MB
    db.create_index()
    statement = ordered(points(1, 1500, seed=1)[0])
    db.run("RESET enable_seqscan; ANALYZE items; SELECT gpuann_prewarm('items_index')")
    db.run(f"PREPARE near AS {statement}")
    assert "GpuannScan" in db.plan("EXECUTE near")
    configure(devices="cpu", host_memory="32MB")
    wait_until(lambda: "Seq Scan" in db.plan("EXECUTE near"), "the kept plan to give way")
    db.run("EXECUTE near")
    db.wait_for("SELECT state = 'too large' FROM gpuann_indexes")
    assert "Seq Scan" in db.plan("EXECUTE near")


def test_a_kept_plan_gives_way_when_its_index_is_pushed_out(db, configure):
    configure(devices="cpu", host_memory="40MB")
    for table in "items", "other":
        db.create_table(points(ROWS, 1500), table, "UNLOGGED")  # 18 MB
        db.create_index(table=table)
    db.run("RESET enable_seqscan; ANALYZE items; SELECT gpuann_prewarm('items_index')")
    db.run(f"PREPARE near AS {ordered(points(1, 1500, seed=1)[0])}")
    assert "GpuannScan" in db.plan("EXECUTE near")
    db.run("SELECT gpuann_prewarm('other_index')")
    assert db.index_state().evictions == 1
    wait_until(lambda: "Seq Scan" in db.plan("EXECUTE near"), "the kept plan to give way")


def test_planning_does_not_wait_for_a_search_process_that_is_starting(db, catalogue, cold):
    starting = db.server.data / "pg_stat_tmp/gpuann.starting"
    assert not starting.exists()
    with frozen(db.search_process().pid):
        starting.touch()
        assert "Seq Scan" in db.plan(STATEMENT)
        starting.unlink()


def test_a_filter_that_nothing_passes_costs_little_more_than_the_table(db, cold):
    db.run("SELECT gpuann_prewarm('items_index')")
    work = db.work_of(ordered(QUERY, where="id + 0 < 0"))
    assert work.table_scans == 1
    assert work.buffers < 1.5 * db.value("SELECT pg_relation_size('items') / 8192")


def test_a_query_waits_for_the_codes_of_a_table_that_is_slower_to_scan(db):
    """Only the metapage knows how large it is."""

    def claim_millions_of_rows(page):
        page[ROW_COUNT], page[PAGE_COUNT] = 5_000_000, 2_000_000

    db.create_table(points(TRAINING_ROWS, DIMENSIONS), persistence="UNLOGGED")
    db.create_index()
    db.run("ANALYZE items")
    rewrite_metapage(db, claim_millions_of_rows)
    db.run("RESET enable_seqscan")
    assert "GpuannScan" in db.plan(STATEMENT)
    assert "Seq Scan" in db.plan(ordered(QUERY, where="shop = 7"))
    db.run("SET max_parallel_workers_per_gather = 8")
    assert "Seq Scan" in db.plan(STATEMENT)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_join_that_passes_little_gives_way_to_the_plan_without_the_index(db, workers):
    db.create_table(points(20_000, 8), persistence="UNLOGGED")
    db.create_index()
    db.run("CREATE UNLOGGED TABLE acl AS SELECT id AS doc, id % 5000 AS usr FROM items")
    db.run("CREATE INDEX ON acl (doc); ANALYZE items, acl; RESET enable_seqscan")
    db.run(f"SET max_parallel_workers_per_gather = {workers}; SET min_parallel_table_scan_size = 0")
    db.run("SET parallel_setup_cost = 0")
    distance = f"embedding <-> '{literal(points(1, 8, seed=1)[0])}'"

    def joined(last, order=distance):
        """The planner expects a third of the rows to pass."""
        condition = f"doc = id AND usr + 0 < {last}"
        return f"SELECT id FROM items JOIN acl ON {condition} ORDER BY {order} LIMIT 5"

    def explained(statement):
        return "\n".join(db.column(f"EXPLAIN ANALYZE {statement}"))

    assert "Plan Switches: 0" in explained(joined(4000))
    for last in 0, 1, 2:
        plan = explained(joined(last))
        assert "Plan Switches: 1" in plan and "Rows From Table: 0" in plan
        assert db.column(joined(last)) == db.column(joined(last, f"({distance}) + 0"))

    with db.connection.transaction(force_rollback=True):
        db.run("CREATE INDEX ON items USING ivfflat (embedding vector_l2_ops) WITH (lists = 4)")
        assert "Plan Switches: 1" in explained(joined(1)), "an ivfflat would leave the answer short"
        assert len(db.column(joined(1))) == 4

    lateral = "SELECT ARRAY({}) FROM unnest('{{2, 5000, 0, 1, 5000, 2}}'::int[]) AS last"
    assert "Plan Switches: 4" in explained(lateral.format(joined("last")))
    exact = db.column(lateral.format(joined("last", f"({distance}) + 0")))
    found = db.column(lateral.format(joined("last")))
    assert [found[i] for i in (0, 2, 3, 5)] == [exact[i] for i in (0, 2, 3, 5)]
    assert len(found[1]) == 5 and found[1] == found[4]
