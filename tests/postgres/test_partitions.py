"""Partitioned tables, on one server and over several."""

import secrets
import socket

import numpy as np
import psycopg
import pytest
from brute_force import Truth, check_index
from pg_support import QUICK_MODEL, TRAINING_ROWS, Session, literal, ordered, points
from processes import frozen, kill_server

QUERY = points(1, seed=1)[0]
ROWS = 2 * TRAINING_ROWS + 1000


def test_local_partitions_are_merged_in_order(db):
    db.create_partitions(points(ROWS))
    db.create_index()
    assert "Merge Append" in db.plan(ordered(QUERY))
    parts = "table_name IN ('first'::regclass, 'second'::regclass)"
    assert db.column(f"SELECT trained FROM gpuann_indexes WHERE {parts}") == [True, True]
    check_index(db)
    check_index(db, where="shop = 7")
    db.run("UPDATE items SET id = id + 100001 WHERE shop < 10")  # moves rows between the parts
    db.run("ALTER TABLE items DETACH PARTITION first")
    check_index(db)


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
    assert plan.count("LIMIT $1") == plan.count("Async Foreign Scan") == 2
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
    asker.run("RESET enable_seqscan")
    statements = ordered(QUERY), batch(10, "{}")
    for statement in statements:
        first, second = (shard.search_process().pid for shard in shards)
        with frozen(first), frozen(second):
            answer = asker.meanwhile(Session.rows, statement)
            for shard in shards:
                shard.wait_for(
                    "SELECT wait_event_type = 'Extension' FROM pg_stat_activity "
                    "WHERE query ^@ 'FETCH'"
                )
        assert answer.result()
    kill_server(shards[1].server)
    for statement in statements:
        with pytest.raises(psycopg.OperationalError):
            asker.run(statement)
    db.take_warnings()
