"""What format_1.db holds, and how release 1.0 made it. Every later release must open that file.

Never make it again. For a new format, keep another beside it:

    PYTHONPATH=. python3 tests/sqlite/kept_database.py tests/sqlite/format_N.db
"""

import sys
from dataclasses import dataclass

import numpy as np
from sqlite_support import DIMENSION, connect, insert, train


@dataclass
class Table:
    name: str
    metric: str
    options: str = ""
    trained: bool = False
    key: str = ""

    def definition(self):
        vector = f"embedding float[{DIMENSION}] distance_metric={self.metric}"
        return ", ".join(part for part in (vector, self.key, self.options) if part)

    def first_rows(self):
        return {rowid: vector(rowid) for rowid in range(1, 81 if self.trained else 13)}

    def rows(self):
        written = self.first_rows() | LATER_ROWS
        return {rowid: written[rowid] for rowid in written if rowid not in DELETED}


def vector(number):
    """Whole numbers of sixteenths, so that no version of NumPy or of libm changes a bit."""
    components = [pow(number + 1000, 3 + i, 1009) - 504 for i in range(DIMENSION)]
    return np.float32(components) / 16


TABLES = [
    Table("exact_l2", "l2", "bits=4"),
    Table("exact_cosine", "cosine", "bits=4", key="id integer primary key"),
    Table("flat_product", "inner_product", "kind=flat"),
    Table("trained_l2", "l2", "lists=16, subquantizers=8, bits=4", trained=True),
    Table("trained_cosine", "cosine", "lists=3, subquantizers=8, bits=5, probes=2", trained=True),
    Table("trained_product", "inner_product", "lists=2, subquantizers=7, bits=6", trained=True),
    Table("codes_only", "l2", "lists=4, subquantizers=8, bits=4, refine=off", trained=True),
]

# Written after training, so these have no codes.
LATER_ROWS = {3: vector(303), -(2**63): vector(304), 2**62 + 1: vector(305)}
DELETED = (2, 7, 12)


def make(path):
    db = connect(path)
    db.executescript("PRAGMA page_size=512; SELECT gpuann_set_device('cpu')")
    for table in TABLES:
        db.execute(f"CREATE VIRTUAL TABLE {table.name} USING gpuann({table.definition()})")
        insert(db, table.first_rows(), table.name)
        if table.trained:
            train(db, table.name)
        insert(db, LATER_ROWS, table.name)
        db.execute(f"DELETE FROM {table.name} WHERE rowid IN {DELETED}")
    db.execute("VACUUM")
    db.close()


if __name__ == "__main__":
    make(sys.argv[1])
