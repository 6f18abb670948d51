"""Sessions that change `items` at random until they are stopped, or lose their connection."""

import contextlib
import itertools
import threading

import numpy as np
import psycopg
from pg_support import literal, points

from bench.databases.postgres.server import wait_until

_NEW_IDS = itertools.count(1_000_000)


class Writers:
    """Each writer has its own share of the first rows, so that none deadlock."""

    def __init__(self, db, count, dimensions):
        self._count, self._dimensions = count, dimensions
        self._stop = threading.Event()
        self.transactions = [0] * count
        self.committed = []  # ids that were inserted, and that no writer deletes
        self._futures = [db.another().meanwhile(self._write, number) for number in range(count)]
        self._futures.append(db.another().meanwhile(self._vacuum))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop.set()
        for future in self._futures:
            future.result()

    def wait_for_transactions(self, more):
        goal = min(self.transactions) + more
        wait_until(
            lambda: min(self.transactions) >= goal or any(f.done() for f in self._futures), "writes"
        )

    @contextlib.contextmanager
    def _until_disconnected(self, db):
        try:
            yield
        except psycopg.OperationalError:
            if not db.connection.broken:
                raise

    def _vacuum(self, db):
        with self._until_disconnected(db):
            while not self._stop.wait(0.02):
                db.run("VACUUM items")

    def _write(self, db, number):
        random = np.random.default_rng(number)
        vectors = itertools.cycle(map(literal, points(23, self._dimensions, seed=10 + number)))
        own_rows = itertools.count(number, self._count)
        with self._until_disconnected(db):
            for new_id in _NEW_IDS:
                if self._stop.is_set():
                    return
                commits = random.random() < 0.8
                db.run(
                    f"BEGIN; INSERT INTO items VALUES ({new_id}, '{next(vectors)}');"
                    f"UPDATE items SET embedding = '{next(vectors)}' WHERE id = {next(own_rows)};"
                    f"DELETE FROM items WHERE id = {next(own_rows)};"
                    + ("COMMIT" if commits else "ROLLBACK")
                )
                self.committed += [new_id] * commits
                self.transactions[number] += 1
