"""Partitioned tables whose partitions are on other servers."""

import re
import secrets
import signal
import socket

import numpy as np
import psycopg
import pytest
from brute_force import Truth
from pg_support import QUICK_MODEL, TRAINING_ROWS, Session, literal, ordered, points
from processes import frozen, kill_server
from psycopg import errors

QUERY = points(1, seed=1)[0]
ROWS = 2 * TRAINING_ROWS + 1000
SEARCHING = "SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE usename = 'app'"


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def add_shard(db, clone, number):
    port, password = free_port(), secrets.token_hex()
    shard = clone(f"shard{number}", listen_addresses="127.0.0.1", port=port)
    shard.run(f"""
        CREATE ROLE app LOGIN PASSWORD '{password}';
        CREATE TABLE public.part (id bigint, shop integer, embedding vector(8));
        CREATE INDEX part_index ON part USING gpuann (embedding vector_l2_ops) WITH ({QUICK_MODEL});
        GRANT ALL ON part TO app
    """)
    db.run(f"""
        CREATE SERVER shard{number} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
            host '127.0.0.1', port '{port}', dbname 'postgres',
            extensions 'vector', parallel_commit 'true', batch_size '1000');
        CREATE USER MAPPING FOR CURRENT_USER SERVER shard{number}
            OPTIONS (user 'app', password '{password}');
        CREATE FOREIGN TABLE items{number} PARTITION OF items
            FOR VALUES WITH (MODULUS 2, REMAINDER {number})
            SERVER shard{number} OPTIONS (schema_name 'public', table_name 'part')
    """)
    return shard


def test_two_shards_through_postgres_fdw(db, clone):
    db.run("CREATE EXTENSION postgres_fdw SCHEMA scratch")
    db.run(
        "CREATE TABLE items (id bigint, shop integer, embedding vector(8)) PARTITION BY HASH (id)"
    )
    shards = [add_shard(db, clone, number) for number in range(2)]
    db.create_table(points(ROWS), "local")
    db.run("INSERT INTO items SELECT id, shop, embedding FROM local; RESET enable_seqscan")
    for shard in shards:
        shard.run("ANALYZE part")
    db.run("ANALYZE items")

    plan = db.plan(ordered(QUERY))
    assert "Merge Append" in plan and plan.count("ORDER BY") == 2
    db.run("INSERT INTO items VALUES (-1, 7, NULL)")
    db.run(
        "CREATE FUNCTION only_here(integer) RETURNS boolean LANGUAGE plpgsql STABLE "
        "AS 'BEGIN RETURN $1 = 7; END'"
    )

    def searches():
        return [shard.index_state("part_index").searches for shard in shards]

    def check(floor, where="true", truth_where=None, limit=20):
        """Gives the fewest searches that a shard made for each query."""
        truth, before = Truth(db, "local", where=truth_where or where), searches()
        answers = [(query, db.nearest(query, limit, where=where)) for query in points(10, seed=2)]
        assert all(truth.is_sorted(*answer) for answer in answers)
        assert np.mean([truth.recall(*answer, limit) for answer in answers]) >= floor
        return min(np.subtract(searches(), before)) / len(answers)

    assert check(1) >= 1 and check(1, "shop = 7") >= 1, "with no LIMIT a shard is exact"

    db.create_index()
    plan = db.plan(ordered(QUERY))
    assert plan.count("ASC NULLS LAST LIMIT 10") == plan.count("Async Foreign Scan") == 2
    assert plan.count("), id FROM public.part") == 2, plan
    assert check(0.95) == 1 and check(0.95, "shop = 7") > 1
    assert check(1, "only_here(shop)", "shop = 7") >= 1
    assert db.nearest(QUERY, "5 OFFSET 15") == db.nearest(QUERY, 20)[15:]
    for limit in "ALL", "(SELECT NULL::bigint) OFFSET 0", f"{2**63 - 1} OFFSET 1":
        found = db.nearest(QUERY, limit, where="shop = 7")
        assert len(found) == ROWS // 100 + 1 - limit.endswith("1") and found[-1] == -1
    joined = ordered(QUERY, 20, "items JOIN generate_series(7, 7) AS own ON own = shop")
    assert Truth(db, "local", where="shop = 7").recall(QUERY, db.column(joined), 20) == 1
    each = f"SELECT array({ordered(QUERY, 'n')}) FROM generate_series(1, 3) AS n"
    assert [len(found) for found in db.column(each)] == [1, 2, 3]


def test_shards_are_asked_at_once_and_one_that_fails_is_an_error(db, clone):
    db.run("CREATE EXTENSION postgres_fdw SCHEMA scratch")
    db.run(
        "CREATE TABLE items (id bigint, shop integer, embedding vector(8)) PARTITION BY HASH (id)"
    )
    db.run("CREATE INDEX items_index ON items USING gpuann (embedding, shop)")
    shards = [add_shard(db, clone, number) for number in range(2)]
    db.create_table(points(4000), "local")
    db.run("INSERT INTO items SELECT id, shop, embedding FROM local; ANALYZE items")
    db.run("INSERT INTO items VALUES (-1, 7, NULL)")
    for shard in shards:
        shard.run("ANALYZE part; SELECT gpuann_prewarm('part_index')")

    def batch(k, *filters):
        queries = ", ".join([f"'{literal(QUERY)}'"] * len(filters))
        return (
            "SELECT array_agg(id) "
            f"FROM gpuann_search('items_index', ARRAY[{queries}]::vector[], {k}, "
            f"ARRAY{list(filters)}::jsonb[]) AS (query integer, distance float8, id bigint) "
            "GROUP BY query ORDER BY query"
        )

    filters = {
        "shop = 7": '{"shop": 7}',
        "shop IN (1, 2)": '{"shop": {"<": 3, "<>": [0]}}',
        "true": '{"shop": {"<>": null}}',
    }
    for where, found in zip(filters, db.column(batch(50, *filters.values())), strict=True):
        assert Truth(db, "local", where=where).recall(QUERY, found, 50) == 1
    with db.connection.transaction(force_rollback=True):
        db.run(f"INSERT INTO items VALUES (-2, 0, '{literal(QUERY)}')")
        assert db.nearest(QUERY, 1) == db.value(batch(1, "{}")) == [-2]

    asker = db.another()
    asker.run("RESET enable_seqscan; LOAD 'gpuann'")  # which PostgreSQL 15 needs
    statements = [
        f"BEGIN ISOLATION LEVEL {level}; {search}; COMMIT"
        for level in ("READ COMMITTED", "REPEATABLE READ")  # ours, and postgres_fdw's
        for search in (ordered(QUERY), batch(10, "{}"))
    ]
    for statement in statements:
        first, second = (shard.search_process().pid for shard in shards)
        with frozen(first), frozen(second):
            answer = asker.meanwhile(Session.run, statement)
            for shard in shards:
                shard.wait_for(SEARCHING)
        assert answer.result()

    with frozen(shards[0].search_process().pid):
        answer = asker.meanwhile(Session.run, ordered(QUERY))
        shards[0].wait_for(SEARCHING)
        asker.connection.cancel_safe()
        with pytest.raises(errors.QueryCanceled):
            answer.result()
    expected = asker.nearest(QUERY)
    shards[1].server.stop(signal.SIGINT)
    shards[1].start_server()
    assert asker.nearest(QUERY) == expected, "a connection that has gone is made anew"

    kill_server(shards[1].server)
    for statement in statements:
        with pytest.raises(psycopg.OperationalError):
            asker.run(statement)
        asker.run("ROLLBACK")
    db.take_warnings()


def create_looped_shards(db, foreign, local=0):
    """`items`, with the rows of `local`. Its shards are tables of this server, under odd names."""
    db.create_table(points(900), "local")
    db.run(f"""
        CREATE EXTENSION postgres_fdw SCHEMA scratch;
        CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
            host '{db.server.installation.folder}', dbname 'postgres', extensions 'vector');
        CREATE USER MAPPING FOR PUBLIC SERVER here OPTIONS (user 'postgres', password 'unused');
        CREATE TABLE items (id bigint, embedding vector(8), shop integer, due timestamptz)
            PARTITION BY LIST ((id % {foreign + local}));
        CREATE INDEX items_index ON items USING gpuann (embedding, shop, due);
        RESET enable_seqscan
    """)
    for number in range(foreign):
        part = f'part "{number}", FROM ('
        name = '"' + part.replace('"', '""') + '"'
        db.run(f"""
            CREATE TABLE {name} (
                "a, b" integer, " ORDER BY '" vector(8), id bigint, due timestamptz);
            CREATE INDEX part{number}_index ON {name} USING gpuann (" ORDER BY '", due, "a, b");
            CREATE FOREIGN TABLE items{number} PARTITION OF items FOR VALUES IN ({number})
                SERVER here OPTIONS (schema_name 'scratch', table_name '{part}');
            ALTER FOREIGN TABLE items{number} ALTER shop OPTIONS (column_name 'a, b'),
                ALTER embedding OPTIONS (column_name ' ORDER BY ''')
        """)
    for number in range(foreign, foreign + local):
        db.run(f"CREATE TABLE items{number} PARTITION OF items FOR VALUES IN ({number})")
    db.run("""
        ALTER TABLE local ADD due timestamptz;
        UPDATE local SET due = timestamptz '2026-01-01 00:00+00' + id * interval '1 minute';
        INSERT INTO items SELECT * FROM local;
        ANALYZE items
    """)


def connections_of(db, statement):
    [run] = db.value(f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}")
    return re.search(r"'Shard Connections': '(\w+)'", str(run))[1]


@pytest.mark.parametrize(("foreign", "local"), [(1, 0), (3, 0), (2, 2)])
def test_either_kind_of_connection_gives_the_rows_of_one_table(db, foreign, local):
    create_looped_shards(db, foreign, local)
    distance = f"embedding <-> '{literal(QUERY)}'"
    drawn = "embedding <-> (SELECT embedding FROM local WHERE id = 7)"
    shapes = [
        f"SELECT id FROM TABLE ORDER BY {distance} LIMIT 10",
        f"SELECT 1 - ({distance}), shop, embedding, due FROM TABLE ORDER BY {distance} LIMIT 9",
        f"SELECT {drawn} FROM TABLE WHERE shop < 50 ORDER BY 1 LIMIT 7 OFFSET 400",
        f"SELECT id FROM TABLE WHERE shop = 7 ORDER BY {distance}, id DESC LIMIT 20",
        f"SELECT id FROM TABLE WHERE due > (SELECT min(due) FROM local) ORDER BY {drawn} LIMIT 5",
        f"SELECT TABLE.*::text FROM TABLE ORDER BY {distance} LIMIT 3",
        f"SELECT id FROM TABLE WHERE id % {foreign + local} = (SELECT 0) ORDER BY {drawn} LIMIT 5",
        "SELECT array(SELECT id FROM TABLE ORDER BY embedding <-> asked.embedding LIMIT 3) "
        "FROM local AS asked WHERE id < 4 ORDER BY id",
    ]
    db.run("SET datestyle = 'German, DMY'; SET timezone = 'JST-9'")
    for level, kind in ("READ COMMITTED", "gpuann"), ("REPEATABLE READ", "postgres_fdw"):
        with db.connection.transaction():
            db.run(f"SET TRANSACTION ISOLATION LEVEL {level}")
            assert connections_of(db, ordered(QUERY)) == kind
            for shape in shapes:
                as_text = f"SELECT found::text FROM ({shape}) AS found"
                expected = db.column(as_text.replace("TABLE", "local"))
                assert expected and db.column(as_text.replace("TABLE", "items")) == expected, shape


def test_postgres_fdw_is_used_wherever_its_transaction_matters(db):
    create_looped_shards(db, 2)
    with db.connection.transaction(force_rollback=True):
        db.run("CREATE FOREIGN TABLE alias (id bigint) SERVER here OPTIONS (table_name 'local')")
        assert connections_of(db, ordered(QUERY)) == "postgres_fdw"
    twice = f"SELECT FROM ({ordered(QUERY)}) AS near JOIN items USING (id)"
    for statement in twice, ordered(QUERY, 100_000):
        assert connections_of(db, statement) == "postgres_fdw"
    db.run("ALTER SERVER here OPTIONS (keep_connections 'off')")
    assert connections_of(db, ordered(QUERY)) == "postgres_fdw"


def test_a_transaction_that_has_read_through_postgres_fdw_keeps_to_it(db):
    create_looped_shards(db, 2)
    db.run("CREATE FOREIGN TABLE alias (id bigint) SERVER here OPTIONS (table_name 'local')")
    for session in db, db.another():  # which has yet to load the module
        with session.connection.transaction():
            session.run("SELECT FROM alias; LOAD 'gpuann'")
            assert connections_of(session, ordered(QUERY)) == "postgres_fdw"
        with session.connection.transaction():
            assert [connections_of(session, ordered(QUERY)) for _ in range(2)] == ["gpuann"] * 2
    db.run("ALTER FOREIGN TABLE items1 OPTIONS (use_remote_estimate 'on')")
    assert connections_of(db, ordered(QUERY)) == "postgres_fdw"


@pytest.mark.parametrize("connections", ["on", "off"])
def test_a_search_runs_again_for_a_row_that_another_has_updated(db, connections):
    create_looped_shards(db, 2)
    db.run(f"ALTER SERVER here OPTIONS (keep_connections '{connections}')")
    db.run("CREATE TABLE jobs AS SELECT embedding AS asked, id AS best FROM local WHERE id = 1")
    waiter = db.another()
    waiter.run("LOAD 'gpuann'")
    update = "UPDATE jobs SET best = (SELECT id FROM items ORDER BY embedding <-> asked LIMIT 1)"
    with db.connection.transaction():
        db.run("UPDATE jobs SET asked = (SELECT embedding FROM local WHERE id = 2)")
        best = waiter.meanwhile(Session.value, f"{update} RETURNING best")
        db.wait_for("SELECT pg_blocking_pids(%s) <> '{}'", waiter.pid)
    assert best.result() == 2


def test_columns_of_other_types_on_shards_and_one_that_is_altered(db):
    create_looped_shards(db, 1)
    part = '"part ""0"", FROM ("'
    db.run("CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN temper AS mood")
    for table in "items", part:
        db.run(
            f"ALTER TABLE {table} ADD code char(3) DEFAULT 'abc', ADD mood temper DEFAULT 'calm'"
        )
    db.run("CREATE INDEX mood_index ON items USING gpuann (embedding, mood)")
    search = (
        f"SELECT code FROM gpuann_search(%s, ARRAY['{literal(QUERY)}']::vector[], 1, %s::jsonb[])"
    )
    search += " AS (query integer, distance float8, code char(3))"
    assert db.value(search, "items_index", ["{}"]) == "abc"
    assert db.value(search, "mood_index", ['{"mood": "calm"}']) == "abc"

    prepared = f"SELECT code FROM items ORDER BY embedding <-> (SELECT '{literal(QUERY)}'::vector)"
    assert db.value(f"{prepared} LIMIT 1") == "abc"
    db.run(f"ALTER TABLE {part} ALTER code TYPE text")
    assert db.value(f"{prepared} LIMIT 1") == "abc"


def test_a_connection_follows_its_mapping_and_lends_no_identity(db):
    create_looped_shards(db, 2)
    assert len(db.nearest(QUERY)) == 10
    with db.connection.transaction(force_rollback=True):
        db.run("CREATE ROLE guest; GRANT USAGE ON SCHEMA scratch TO guest")
        db.run("GRANT SELECT ON items TO guest; SET ROLE guest")
        with pytest.raises(errors.ProhibitedSqlStatementAttempted):
            db.nearest(QUERY)
    db.run("ALTER FOREIGN TABLE items1 OPTIONS (SET table_name 'absent')")
    with pytest.raises(errors.UndefinedTable, match="absent"):
        db.nearest(QUERY)
    db.run("ALTER USER MAPPING FOR PUBLIC SERVER here OPTIONS (SET user 'absent')")
    with pytest.raises(psycopg.OperationalError, match='role "absent" does not exist'):
        db.nearest(QUERY)


def test_a_batch_goes_to_each_shard_whole_unless_it_cannot(db):
    create_looped_shards(db, 2, 1)
    db.run("CREATE INDEX local_index ON local USING gpuann (embedding, shop, due)")
    db.run("SET timezone = 'JST-9'")
    queries = [None, *map(literal, points(4, seed=2))]
    filters = [
        "{}",
        "{}",
        '{"shop": [1, 2, 3], "due": {">=": "2026-01-01 12:00", "<>": null}}',
        '{"shop": {"<>": [], "<": 40}}',
        '{"due": null}',
    ]

    def search(index):
        return db.rows(
            "SELECT query, distance::real, shop, id FROM gpuann_search(%s, %s::vector[], 6, "
            "%s::jsonb[]) AS (query integer, distance float8, shop integer, id bigint)",
            index,
            queries,
            filters,
        )

    def check(is_whole):
        found = search("items_index")
        assert [row[:1] + row[2:] for row in found] == [row[:1] + row[2:] for row in expected]
        assert np.allclose([row[1] for row in found], [row[1] for row in expected], rtol=1e-5)
        last = db.column("SELECT query FROM pg_stat_activity WHERE application_name = 'gpuann'")
        assert any("gpuann_search(" in each and "format(" not in each for each in last) == is_whole

    expected = search("local_index")
    assert len(expected) == 18
    check(is_whole=True)
    db.run("DROP INDEX part1_index")
    check(is_whole=False)


def test_a_shard_that_writes_no_call_is_asked_query_by_query(db):
    """An overload on the shard turns the text of its call into NULL."""
    create_looped_shards(db, 2)
    overload = "pg_catalog.format(text, regnamespace, oid, regtype, text)"
    db.run(f"CREATE FUNCTION {overload} RETURNS text RETURN NULL")
    try:
        found = db.column(
            f"SELECT id FROM gpuann_search('items_index', ARRAY['{literal(QUERY)}'::vector], 10) "
            "AS (query integer, distance float8, id bigint)"
        )
    finally:
        db.run(f"DROP FUNCTION {overload}")
    assert Truth(db, "local").recall(QUERY, found) == 1
