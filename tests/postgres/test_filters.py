"""Columns after the vector, whose conditions the search applies; and other indexes' bitmaps."""

import contextlib
import json

import numpy as np
import pytest
from brute_force import Truth, check_index
from pg_support import TRAINING_ROWS, Session, literal, ordered, points
from processes import catch_up, kill_server
from psycopg import errors
from writers import Writers

QUERY = points(1, seed=1)[0]
UUID = "'00000000-0000-0000-0000-000000000007'"


@pytest.fixture(scope="session")
def typed_table(server):
    """Each column has about 100 values, and is NULL in some rows. So are some vectors."""
    with contextlib.closing(Session(server)) as session:
        session.create_table(points(TRAINING_ROWS + 500), "untyped")
        session.run("""
            CREATE TYPE colour AS ENUM ('red', 'blue');
            ALTER TYPE colour ADD VALUE 'green' BEFORE 'blue'
        """)
        session.run("""
            CREATE TABLE typed AS SELECT id,
                (CASE WHEN id % 1000 <> 7 THEN embedding END)::vector(8) AS embedding,
                (n - 50)::smallint AS small, n * 10000000000 AS big, n = 7 AS flag,
                date '2026-03-01' + n::integer AS day,
                timestamptz '2026-03-01 12:00+00' + n * interval '24 hours' AS moment,
                (CASE n WHEN 7 THEN 'green' WHEN 8 THEN 'blue' ELSE 'red' END)::colour AS colour,
                lpad(n::text, 32, '0')::uuid AS key, ('tenant ' || n)::varchar(20) AS name
            FROM untyped, nullif(id % 100, 99) AS n;
            DROP TABLE untyped;
            CREATE INDEX typed_index ON typed
                USING gpuann (embedding, small, big, flag, day, moment, colour, key, name);
            ANALYZE typed
        """)


@pytest.fixture
def typed(typed_table, db):
    return "typed"


def check_rows(db, where, table="typed"):
    """With room for them all, the query gives just the rows that pass, with NULL vectors last."""
    statement = ordered(QUERY, 5000, table, where=where)
    found = db.column(statement)
    assert sorted(found) == db.column(f"SELECT id FROM {table} WHERE {where} ORDER BY id")
    blanks = set(db.column(f"SELECT id FROM {table} WHERE embedding IS NULL")) & set(found)
    assert set(found[len(found) - len(blanks) :]) == blanks
    return statement


@pytest.mark.parametrize(
    "where",
    [
        "small = -43",
        "-43::bigint = small",
        "small < -48",
        "small BETWEEN 3 AND 5",
        "small = 100000",
        "small IN (1, 2, NULL)",
        "small = ANY ('{}')",
        "small = (SELECT NULL::integer)",
        "small IS NULL",
        "small >= 46 AND small NOT IN (47, 1) AND small <> 48",
        "small <> ALL (ARRAY[1, NULL])",
        "big > 960000000000",
        "big = 0",
        "flag",
        "flag IS TRUE",
        "NOT flag AND small <= -43",
        "day = '2026-03-08'",
        "moment >= '2026-06-05 12:00+00'",
        "moment < date '2026-03-04'",
        "moment = timestamp '2026-03-10 08:00'",
        "colour = 'green'",
        "colour <> 'red'",
        f"key = {UUID}",
        f"key = ANY (ARRAY[{UUID}]::uuid[])",
        "name = 'tenant 7'",
        "name IN ('tenant 7', 'tenant 8', 'nobody')",
        "name = 'tenant ' || (SELECT 7) AND flag AND day IS NOT NULL",
    ],
)
def test_the_search_gives_only_rows_that_pass(db, typed, where):
    db.run("SET timezone = 'EST5EDT,M3.2.0,M11.1.0'")
    statement = check_rows(db, where)
    report = "\n".join(db.column(f"EXPLAIN ANALYZE {statement}"))
    assert "Index Cond" in report and "Rows Removed" not in report
    assert db.work_of(statement)[1:3] == (1, 0)


@pytest.mark.parametrize(
    "where",
    [
        "colour > 'red'",
        "colour BETWEEN 'green' AND 'blue'",
        f"key < {UUID}",
        "name > 'tenant 95'",
        "name <> 'tenant 7' AND small < -40",
        "name = 'tenant 7'::name",
        "small = 1 OR small IS NULL",
        "small <> ALL ('{}') AND id < 200",
        "flag IS NOT FALSE",
        "small::oid > 40 AND id < 200",
        "small = big",
        "day < timestamp '2026-03-04 00:00:01'",
        "day = timestamptz '2026-03-10 00:00-04'",
        "day = ANY (ARRAY[timestamp '2026-03-10'])",
        "moment < date 'infinity' AND moment > date '4000-01-01 BC' AND id < 200",
        "moment < date '5000000-01-01' AND id < 200",
    ],
)
def test_what_the_search_applies_loosely_or_not_at_all(db, typed, where):
    db.run("SET timezone = 'EST5EDT,M3.2.0,M11.1.0'")
    check_rows(db, where)


def test_a_collation_under_which_unlike_texts_are_equal(db, typed):
    if not db.column("SELECT 1 FROM pg_collation WHERE collname = 'und-x-icu'"):
        pytest.skip("this server has no ICU")
    db.run(
        "CREATE COLLATION any_case "
        "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
    )
    assert len(db.column(check_rows(db, "name = 'TENANT 7' COLLATE any_case"))) > 100


def create_tenants(db, columns="embedding, tenant"):
    """Tenant 1 has the tenth of the rows that is farthest from QUERY, and 2 the next hundredth."""
    db.create_table(points(2 * TRAINING_ROWS), "source")
    db.run(f"""
        CREATE TABLE items AS SELECT id, embedding, CASE WHEN place <= 2000 THEN 1
            WHEN place <= 2200 THEN 2 WHEN place <= 2203 THEN 3 ELSE 0 END AS tenant
        FROM (SELECT *, rank() OVER (ORDER BY embedding <-> '{literal(QUERY)}' DESC) AS place
              FROM source) ranked ORDER BY id;
        CREATE INDEX items_index ON items USING gpuann ({columns});
        ANALYZE items
    """)


def test_a_distant_tenant_costs_what_no_filter_does_also_from_parameters_and_policies(db):
    create_tenants(db)
    most = 3 * db.work_of(ordered(QUERY)).buffers
    db.run(f"""
        SET plan_cache_mode = force_generic_plan;
        PREPARE near AS {ordered(QUERY, where="tenant = $1")};
        CREATE ROLE tenant; GRANT USAGE ON SCHEMA scratch TO tenant;
        GRANT SELECT ON items TO tenant;
        ALTER TABLE items ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON items USING (tenant = current_setting('app.tenant')::integer)
    """)
    bound = db.another()
    bound.run("SET ROLE tenant")
    try:
        for tenant in 1, 2, 3:
            truth = Truth(db, where=f"tenant = {tenant}")
            bound.run(f"SET app.tenant = {tenant}")
            for session, statement in (db, f"EXECUTE near({tenant})"), (bound, ordered(QUERY)):
                assert truth.recall(QUERY, session.column(statement)) >= 0.9
                work = session.work_of(statement)
                assert work[1:] == (1, 0, 0) and work.buffers <= most
        each = f"SELECT array({ordered(QUERY, where='tenant = n')}) FROM generate_series(2, 4) n"
        assert [len(found) for found in db.column(each)] == [10, 3, 0]
    finally:
        db.run("DROP OWNED BY tenant; DROP ROLE tenant")


def test_another_index_gives_a_bitmap_for_a_condition_that_ours_lacks(db):
    create_tenants(db, "embedding")
    db.run("CREATE INDEX by_tenant ON items (tenant); SET enable_sort = off")
    for limit in "10", "10 FOR UPDATE":
        for tenant, from_table in (1, 0), (2, 200), (3, 3):
            statement = ordered(QUERY, limit, where=f"tenant = {tenant}")
            assert "Bitmap Index Scan on by_tenant" in db.plan(statement)
            assert Truth(db, where=f"tenant = {tenant}").recall(QUERY, db.column(statement)) >= 0.9
            assert db.work_of(statement)[2:] == (0, from_table)
    each = f"SELECT array({ordered(QUERY, where='tenant = n')}) FROM generate_series(0, 4) n"
    assert [len(found) for found in db.column(each)] == [10, 10, 10, 3, 0]

    db.run("INSERT INTO items VALUES (-1, NULL, 1)")
    check_rows(db, "tenant = 1", "items")
    db.run("DROP INDEX by_tenant; CREATE INDEX by_range ON items USING brin (id)")
    for work_mem in "4MB", "64kB":  # its pages are lossy, and then too many
        db.run(f"SET work_mem = '{work_mem}'")
        assert "by_range" in db.plan(check_rows(db, "id < 100 AND tenant = 1", "items"))


@pytest.mark.parametrize(
    ("index", "where"),
    [
        ("btree (id)", "id IN (n, n + 1, n + 2)"),
        ("brin (id) WITH (pages_per_range = 1)", "id BETWEEN n AND n + 2"),
        ("gin ((ARRAY[id]))", "ARRAY[id] && ARRAY[n, n + 1, n + 2]"),
    ],
)
def test_a_bitmap_is_made_anew_for_each_outer_row(db, index, where):
    db.create_items(3000)
    db.run(f"CREATE INDEX other ON items USING {index}; ANALYZE items; SET enable_sort = off")
    each = f"SELECT array({ordered(QUERY, where=where)}) FROM generate_series(0, 99::bigint) n"
    plan = db.plan(each)
    assert "GpuannScan" in plan and "Bitmap Index Scan on other" in plan, plan
    assert [sorted(found) for found in db.column(each)] == [[n, n + 1, n + 2] for n in range(100)]


def test_filters_follow_writes_vacuum_a_standby_and_a_crash(db, clone):
    standby = clone("standby", "--write-recovery-conf", port=5433)
    db.create_table(points(1000), clause="WITH (parallel_workers = 2)")
    db.run("INSERT INTO items SELECT id, NULL FROM generate_series(2000, 2499) id")
    db.run("CREATE INDEX items_index ON items USING gpuann (embedding vector_cosine_ops, shop, id)")

    def check(session):
        for where in "shop = 7", "shop < 50 AND id > 500", "true":
            check_index(session, exact=True, queries=2, operator="<=>", where=where)
        assert session.work_of(ordered(QUERY, 5000, operator="<=>")).table_scans == 0

    db.run("""
        SET wal_consistency_checking = generic;
        INSERT INTO items VALUES (3007, '[0,0,0,0,0,0,0,0]'), (3107, NULL);
        UPDATE items SET id = id + 10001 WHERE id % 200 = 6;
        RESET wal_consistency_checking;
        DELETE FROM items WHERE id % 3 = 0
    """)
    db.run("VACUUM items")
    size = db.index_bytes()
    db.add(points(300, seed=2), 4000)
    db.run("INSERT INTO items SELECT id, NULL FROM generate_series(5000, 5149) id")
    assert db.index_bytes() == size
    check(db)
    catch_up(db, standby)
    check(standby)
    with Writers(db, 2, len(QUERY)) as writers:
        writers.wait_for_transactions(5)
        kill_server(db.server)
    db.start_server()
    check(db)


def test_long_vectors_share_a_ledger_with_attributes(db):
    db.create_table(points(40, 16_000), persistence="UNLOGGED")
    db.run("CREATE INDEX items_index ON items USING gpuann (embedding, shop)")
    db.add(points(30, 16_000, seed=1), 40)
    check_index(db, exact=True, queries=1, where="shop >= 25")


def test_without_the_search_process_the_pages_are_filtered(db, typed, configure):
    configure(devices="cuda:99")
    for where in "small IN (3, -43) AND small <> 3", "small IS NULL", "small > 46 AND NOT flag":
        assert db.work_of(check_rows(db, where)).table_scans == 0
    assert db.take_warnings()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("shop, embedding", "cannot index type integer"),
        ("embedding, embedding", "only the first column"),
        ("embedding, (shop::numeric)", "no default operator class"),
        ("embedding" + ", shop" * 9, "8 columns after its vector, and this has 9"),
    ],
)
def test_columns_that_are_refused(db, columns, message):
    db.create_table(points(1))
    with pytest.raises(errors.Error, match=message):
        db.run(f"CREATE INDEX ON items USING gpuann ({columns})")


def search(db, filters, count, k=10, index="typed_index"):
    """The ids of each of `count` copies of QUERY."""
    hits = db.rows(
        "SELECT query, id FROM gpuann_search(%s, array_fill(%s::vector, ARRAY[%s]), %s, "
        "%s::jsonb[]) AS hits (query integer, distance float8, id bigint)",
        index,
        literal(QUERY),
        count,
        k,
        [each if each is None else json.dumps(each) for each in filters],
    )
    return [[id for query, id in hits if query == place + 1] for place in range(count)]


def test_a_batch_refuses_a_type_that_compares_otherwise_than_its_text(db):
    db.create_table(points(1))
    db.run("CREATE EXTENSION citext SCHEMA scratch; ALTER TABLE items ADD who citext DEFAULT 'Ann'")
    db.run("CREATE INDEX items_index ON items USING gpuann (embedding, who)")
    assert db.nearest(QUERY, where="who = 'ann'") == [0]
    with pytest.raises(errors.InvalidParameterValue, match="cannot compare its type"):
        search(db, [{"who": "ann"}], 1, index="items_index")


def test_a_batch_has_a_filter_for_each_query_or_one_for_all(db, typed):
    cases = {
        "true": {},
        "small = 3": {"small": 3},
        "small IS NULL": {"small": None},
        "small > 40 AND small <= 43 AND small NOT IN (41)": {
            "small": {">": 40, "<=": 43, "<>": [41]}
        },
        "flag AND big IS NOT NULL": {"flag": True, "big": {"<>": None}},
        "name IN ('tenant 7', 'tenant 8')": {"name": ["tenant 7", "tenant 8", "'; --"]},
        f"key = {UUID} AND colour = 'green'": {"key": UUID.strip("'"), "colour": "green"},
        "day < '2026-03-03' AND moment >= '2026-03-02'": {
            "day": {"<": "2026-03-03"},
            "moment": {">=": "2026-03-02"},
        },
    }
    *answers, empty, null = search(db, [*cases.values(), {"small": []}, None], len(cases) + 2)
    truths = [Truth(db, typed, where=where) for where in cases]
    assert (
        np.mean([t.recall(QUERY, found) for t, found in zip(truths, answers, strict=True)]) >= 0.9
    )
    assert empty == null == []
    assert search(db, [{"small": 3}], 3) == [answers[1]] * 3


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([{}, {}], "there are 2 filters"),
        ([7], "must be a JSON object"),
        ([{"id": 1}], "not one of the columns"),
        ([{"small": "x"}], "invalid input syntax"),
        ([{"small": [None]}], "a string, a number or a boolean"),
        ([{"small": {"like": 1}}], "is none of"),
        ([{"small": {"<": None}}], "only = and <>"),
        ([{"name": {"<>": "a"}}], "cannot compare"),
        ([{"colour": {"<": "red"}}], "cannot compare"),
    ],
)
def test_a_bad_filter_is_explained(db, typed, filters, message):
    with pytest.raises(errors.DataError, match=message):
        search(db, filters, 3)


def test_a_row_that_only_shares_a_hash_is_not_given(db):
    """No two such texts are known, so one is changed in the table's file, behind the index."""
    db.create_table(points(20), "source")
    db.run("""
        CREATE TABLE items AS
            SELECT id, embedding, CASE WHEN id = 0 THEN 'Mine.' ELSE 'MINE.' END AS name
            FROM source;
        CREATE INDEX items_index ON items USING gpuann (embedding, lower(name))
    """)
    with db.files_at_rest("items") as [file]:
        file.write_bytes(file.read_bytes().replace(b"Mine.", b"Yours"))
    [batched] = search(db, [{"lower": "mine."}], 1, 100, "items_index")
    for found in batched, db.nearest(QUERY, 100, where="lower(name) = 'mine.'"):
        assert sorted(found) == list(range(1, 20))
    db.take_warnings()  # of the checksum


def test_a_batch_needs_the_right_to_read_every_column_of_the_index(db, typed):
    with db.connection.transaction(force_rollback=True):
        db.run(
            "CREATE ROLE reader; GRANT SELECT (id, embedding) ON typed TO reader; SET ROLE reader"
        )
        with pytest.raises(errors.InsufficientPrivilege):
            search(db, [{"small": 3}], 1)
