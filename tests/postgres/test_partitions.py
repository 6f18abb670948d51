"""Partitioned tables, on one server and over several."""

import secrets
import socket

from brute_force import Truth, check_index, mean_recall
from pg_support import QUICK_MODEL, TRAINING_ROWS, ordered, points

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
            extensions 'vector', fetch_size '10', batch_size '1000');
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
    for where in "true", "shop = 7":
        truth = Truth(db, "local", where=where)
        assert mean_recall(db, truth, points(20, seed=2), where=where) >= 0.95
    for shard in shards:
        state = shard.index_state("part_index")
        assert state.trained and state.searches >= 40
