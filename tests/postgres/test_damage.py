"""Pages that are damaged, or of another format, give errors and never take the server down."""

import contextlib

import numpy as np
import pytest
from brute_force import check_index
from pg_support import PAGE_WORDS, TRAINING_ROWS, literal, ordered, points
from psycopg import DatabaseError, InternalError, NotSupportedError

QUERY = points(1, seed=1)[0]
HEADER_WORDS = 6
KIND, VERSION, ROWS, DIMENSION = (HEADER_WORDS + word for word in (0, 1, 6, 8))  # in the first page
BATCH = (
    f"SELECT * FROM gpuann_search('items_index', ARRAY['{literal(QUERY)}'::vector], 1) "
    "AS (query integer, distance float8)"
)


@contextlib.contextmanager
def pages_of(db, *indexes):
    """Each index's file, as pages of 32-bit words, while the server is stopped."""
    with db.files_at_rest(*indexes) as files:
        yield [np.memmap(file, np.uint32).reshape(-1, PAGE_WORDS) for file in files]


@pytest.mark.parametrize(
    ("word", "message"),
    [(KIND, "corrupted"), (VERSION, "version 3, which is newer than version 2")],
)
def test_a_foreign_or_newer_format_is_refused_until_reindex(db, word, message):
    db.create_items(100)
    with pages_of(db, "items_index") as [pages]:
        pages[0, word] = 3
    insert = "INSERT INTO items SELECT id, embedding FROM items"
    for statement in ordered(QUERY), BATCH, insert, "VACUUM items":
        with pytest.raises(DatabaseError, match=f"items_index.*{message}"):
            db.run(statement)
    db.take_warnings()  # of the checksum
    db.run("REINDEX INDEX items_index")
    check_index(db, exact=True)


def test_a_batch_refuses_an_index_of_other_vectors_than_its_column(db):
    db.create_items(100)
    with pages_of(db, "items_index") as [pages]:
        pages[0, DIMENSION] = 16_000
    with pytest.raises(InternalError, match="corrupted"):
        db.run(BATCH)
    db.take_warnings()


def test_a_count_of_rows_that_is_too_low_is_refused(db):
    """No round would ever have all the rows."""
    db.create_items(100)
    with pages_of(db, "items_index") as [pages]:
        pages[0, ROWS] = 0
    with pytest.raises(InternalError, match="corrupted"):
        db.run(BATCH.replace(", 1) ", ", 10) "))
    db.take_warnings()


def damage(pages, random):
    """Changes a few of the first words, where the counts and links are, in pages of one kind."""
    kinds = pages[:, KIND]
    chosen = np.flatnonzero(kinds == random.choice(np.unique(kinds)))
    for page in random.choice(chosen, 3):
        values = 0, 1, page, random.integers(len(pages)), 2**31 - 1, 2**32 - 1
        pages[page, HEADER_WORDS + random.integers(random.choice([6, 30]))] = random.choice(values)


def test_random_damage(db):
    tables = [f"items{number}" for number in range(8)]
    for table in tables:
        db.create_items(TRAINING_ROWS, table)
    with pages_of(db, *(f"{table}_index" for table in tables)) as files:
        for seed, pages in enumerate(files):
            damage(pages, np.random.default_rng(seed))
    refusals = 0
    for table in tables:
        for statement in (
            ordered(QUERY, 1000, table),
            f"INSERT INTO {table} SELECT id, embedding FROM {table} LIMIT 500",
            f"DELETE FROM {table} WHERE id < 500",
            f"VACUUM {table}",
            ordered(QUERY, 1000, table),
        ):
            try:
                db.run(statement)
            except (InternalError, NotSupportedError):
                refusals += 1
    db.take_warnings()
    assert refusals > 0
