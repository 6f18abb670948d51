"""Pages that are damaged, or of another format, give errors and never take the server down."""

import contextlib
import signal

import numpy as np
import pytest
from brute_force import check_index
from pg_support import TRAINING_ROWS, ordered, points
from psycopg import DatabaseError, InternalError, NotSupportedError

QUERY = points(1, seed=1)[0]
PAGE_WORDS, HEADER_WORDS = 2048, 6
KIND, VERSION = HEADER_WORDS, HEADER_WORDS + 1  # places in the first page


@contextlib.contextmanager
def pages_of(db, *indexes):
    """Each index's file, as pages of 32-bit words, while the server is stopped."""
    names = [db.value("SELECT pg_relation_filepath(%s)", index) for index in indexes]
    db.server.stop(signal.SIGINT)
    yield [np.memmap(db.server.data / name, np.uint32).reshape(-1, PAGE_WORDS) for name in names]
    db.start_server()


@pytest.mark.parametrize(("word", "message"), [(KIND, "corrupted"), (VERSION, "version 999")])
def test_a_foreign_or_newer_format_is_refused_until_reindex(db, word, message):
    db.create_items(100)
    with pages_of(db, "items_index") as [pages]:
        pages[0, word] = 999
    for statement in ordered(QUERY), "INSERT INTO items SELECT id, embedding FROM items":
        with pytest.raises(DatabaseError, match=f"items_index.*{message}"):
            db.run(statement)
    db.take_warnings()  # of the checksum
    db.run("REINDEX INDEX items_index")
    check_index(db, exact=True)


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
