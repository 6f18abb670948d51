"""Loads that parallel workers share, and that begin with the codes."""

import contextlib

import numpy as np
from brute_force import check_index
from pg_support import TRAINING_ROWS, ordered, points
from processes import kill
from psycopg import errors
from writers import Writers

DIMENSIONS = 864  # so that the vectors take over 32 MB, and several messages
QUERY = points(1, DIMENSIONS, seed=1)[0]
HOLDS_VECTORS = "SELECT holds = 'vectors' FROM gpuann_indexes WHERE table_name = 'items'::regclass"


def create_wide_items(db, rows=TRAINING_ROWS):
    db.run(f"""
        CREATE UNLOGGED TABLE items (id bigint, embedding vector({DIMENSIONS}), shop integer
            GENERATED ALWAYS AS (id % 100) STORED) WITH (parallel_workers = 2);
        ALTER TABLE items ALTER embedding SET STORAGE PLAIN
    """)
    db.add(points(rows, DIMENSIONS), 0)
    db.run("CREATE INDEX items_index ON items USING gpuann (embedding, shop) WITH (lists = 16)")


def count_workers(db, function):
    """Gives a list that gets the number of workers each time that the function is run in any."""
    counts = []

    def note(notice):
        if notice.message_primary.startswith(f"{function} runs in"):
            counts.append(int(notice.message_primary.split()[3]))

    db.connection.add_notice_handler(note)
    db.run("SET client_min_messages = debug1; SET min_parallel_index_scan_size = 0")
    return counts


def test_codes_serve_while_the_vectors_are_loaded_beside_them(db):
    encoders = count_workers(db, "gpuann_encode_worker")
    create_wide_items(db)
    assert encoders == [2]
    assert (db.index_state().holds, db.index_state().encoded_rows) == ("vectors", 0)

    kill(db.search_process().pid)
    [run] = db.value(f"EXPLAIN (ANALYZE, FORMAT JSON) {ordered(QUERY)}")
    assert "'Re-ranked From': 'pages'" in str(run)
    db.run("DELETE FROM items WHERE shop = 3")
    db.add(QUERY[np.newaxis], -1)
    assert db.nearest(QUERY, 1) == [-1]
    db.wait_for(HOLDS_VECTORS)
    check_index(db, queries=3)
    state = db.index_state()
    assert (state.loaded_rows, state.loads) == (TRAINING_ROWS + 1, 1)
    assert db.nearest(QUERY, 1) == [-1]

    kill(db.search_process().pid)
    db.run("SET max_parallel_workers = 0")
    db.nearest(QUERY)
    db.run("SELECT gpuann_prewarm('items_index')")
    assert db.value(HOLDS_VECTORS)


def test_a_parallel_load_misses_no_row_amid_writes_and_cancellations(db):
    create_wide_items(db, TRAINING_ROWS - 500)
    loaders = count_workers(db, "gpuann_load_worker")
    with Writers(db, 1, DIMENSIONS) as writers:
        writers.wait_for_transactions(2)
        for milliseconds in range(4, 10_000, 4):
            timeout = f"SET LOCAL statement_timeout = {milliseconds}"
            with contextlib.suppress(errors.QueryCanceled):
                db.run(f"{timeout}; SELECT gpuann_prewarm('items_index')")
                break
    check_index(db, exact=True, queries=2)
    assert max(loaders) > 0
    db.run("SELECT gpuann_prewarm('items_index')")
    assert db.index_state().loaded_rows == db.index_state().rows
