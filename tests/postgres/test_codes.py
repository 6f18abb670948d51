"""Codes are kept in the pages, and can be all that the search process holds."""

import numpy as np
import pytest
from brute_force import Truth, check_index, mean_recall
from pg_support import QUICK_MODEL, TRAINING_ROWS, Session, literal, ordered, points
from processes import catch_up, frozen, kill, kill_server, wait_until_waiting
from psycopg import errors
from writers import Writers

QUERY = points(1, seed=1)[0]
IN_PAGES = "vector_storage = pages"
CODES_KIND = b"GPUC"


def encoded_at_a_load(db, **scope):
    """How many rows a new search process has to encode."""
    if process := db.search_process():
        kill(process.pid)
    check_index(db, queries=5, **scope)
    return db.index_state().encoded_rows


@pytest.mark.parametrize("storage", ["device", "pages"])
@pytest.mark.parametrize(
    ("operator", "kind", "dimensions"),
    [
        ("<->", np.float32, 8),
        ("<=>", np.float32, 9),
        ("<#>", np.float16, 7),
        ("<=>", np.float16, 8),
    ],
)
def test_a_load_encodes_nothing(db, operator, kind, dimensions, storage):
    db.create_table(points(TRAINING_ROWS, dimensions).astype(kind), persistence="UNLOGGED")
    column = "vector" if kind == np.float32 else "halfvec"
    db.create_index(operator, f"lists = 32, vector_storage = {storage}", kind=column)
    assert encoded_at_a_load(db, operator=operator) == 0
    assert db.index_state().holds == ("codes" if storage == "pages" else "vectors")


@pytest.mark.parametrize("options", [QUICK_MODEL, f"lists = 32, {IN_PAGES}"])
def test_new_rows_get_their_codes_from_vacuum_in_the_same_pages(db, options):
    db.create_table(points(TRAINING_ROWS))
    db.create_index(options=options)
    db.run("DELETE FROM items WHERE id % 4 = 0")
    db.run("VACUUM items")
    size = db.index_bytes()
    db.add(points(TRAINING_ROWS // 4, seed=1), TRAINING_ROWS)
    assert encoded_at_a_load(db) == TRAINING_ROWS // 4, "a slot's old code is not its new row's"
    db.run("VACUUM items")
    assert encoded_at_a_load(db) == 0
    assert db.index_bytes() <= size + 2 * 8192


def test_a_standby_and_a_crash_keep_the_codes_of_each_model(db, clone):
    standby = clone("standby", "--write-recovery-conf", port=5433)
    db.create_table(points(TRAINING_ROWS), clause="WITH (parallel_workers = 2)")
    db.run(f"CREATE INDEX items_index ON items USING gpuann (embedding, shop) WITH ({IN_PAGES})")
    catch_up(db, standby)
    assert encoded_at_a_load(standby, where="shop < 50") == 0

    db.run("DELETE FROM items WHERE shop >= 20")
    db.add(points(TRAINING_ROWS, seed=1), TRAINING_ROWS)
    db.run("SET wal_consistency_checking = generic")
    db.run("VACUUM items")
    catch_up(db, standby)
    assert encoded_at_a_load(standby) == 0
    with Writers(db, 2, len(QUERY)) as writers:
        writers.wait_for_transactions(5)
        kill_server(db.server)
    db.start_server()
    assert 0 < encoded_at_a_load(db) < 1000


def test_a_cancelled_encoding_is_taken_up_again(db):
    db.create_items(2 * TRAINING_ROWS)
    db.add(points(2000, seed=1), 2 * TRAINING_ROWS)
    vacuum = db.another()
    with frozen(db.search_process().pid):
        encoding = vacuum.meanwhile(Session.run, "VACUUM items")
        wait_until_waiting(db, vacuum)
        vacuum.connection.cancel_safe()
        with pytest.raises(errors.QueryCanceled):
            encoding.result()
    assert encoded_at_a_load(db) == 2000
    db.run("VACUUM items")
    assert encoded_at_a_load(db) == 0


def test_damaged_codes_are_refused(db):
    db.create_items(TRAINING_ROWS)
    with db.files_at_rest("items_index") as [file]:
        pages = bytearray(file.read_bytes())
        first_list = pages.index(CODES_KIND) + 16
        pages[first_list : first_list + 4] = b"\xff" * 4
        file.write_bytes(pages)
    with pytest.raises(errors.InternalError, match="corrupted"):
        db.nearest(QUERY)
    db.take_warnings()  # of the checksum


@pytest.mark.parametrize("options", ["", "bits = 4, subquantizers = 4,"])
def test_re_ranking_from_the_pages_keeps_the_recall_however_coarse_the_codes(db, options):
    db.create_table(points(TRAINING_ROWS, 32), persistence="UNLOGGED")
    db.create_index(options=f"{options} {IN_PAGES}")
    truth, queries = Truth(db), points(40, 32, seed=2)
    assert mean_recall(db, truth, queries) >= 0.95
    hits = db.rows(
        "SELECT query, distance, id, embedding <-> (%s::vector[])[query] "
        "FROM gpuann_search('items_index', %s::vector[], 10) "
        "AS (query integer, distance float8, id bigint, embedding vector)",
        *[[literal(query) for query in queries]] * 2,
    )
    assert all(hit[1] == hit[3] for hit in hits)
    found = np.reshape([hit[2] for hit in hits], (-1, 10))
    assert (
        np.mean([truth.recall(q, list(ids)) for q, ids in zip(queries, found, strict=True)]) >= 0.95
    )

    assert truth.recall(queries[0], db.nearest(queries[0], "300 FOR UPDATE"), 300) == 1
    bounded = ordered(queries[0], where=f"embedding <-> '{literal(queries[0])}' < 0.01")
    assert db.column(bounded) == []
