"""What format_2.db holds, and how release 1.1 made it. Every later release must open that file.

Never make it again. It came from:

    PYTHONPATH=. python3 tests/sqlite/kept_format_2.py tests/sqlite/format_2.db
"""

import sqlite3
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from kept_database import vector
from sqlite_support import connect, train

# The columns that are written, and the declaration.
TABLES = {
    "automatic": ("rowid, v", "v float[8], lists=16"),
    "numbered": ("id, v, note", "id integer primary key autoincrement, v float[8], +note text"),
    "wide": (
        "name, shop, v, small, rough, far, year, price, tag, flag, note, picture",
        """name text primary key, shop integer partition key,
           v float[8] distance_metric=cosine, small int8[8] lists=4 bits=4, rough bit[8],
           far float[8] distance_metric=l1, year integer not null, price float, tag text,
           flag boolean, +note text, +picture blob, recall=0.99""",
    ),
}
TRAINED = "automatic", "wide"
FIRST = range(1, 101)
LATER = 101, 102  # written after training, so they have no codes
DELETED = 2, 7, 102


def row(number: int) -> dict[str, Any]:
    return {
        "rowid": number,
        "id": number,
        "name": f"row {number}",
        "shop": number % 3,
        "v": vector(number).tobytes(),
        "small": np.int8(vector(number + 200) * 4).tobytes(),
        "rough": bytes([number * 37 % 256]),
        "far": vector(number + 400).tobytes(),
        "year": 2000 + number % 20,
        "price": number / 4 if number % 5 else None,
        "tag": ("red", "grün", "", None)[number % 4],
        "flag": number % 2,
        "note": f"about {number}",
        "picture": bytes([number % 256, 0]),
    }


def write(db: sqlite3.Connection, table: str, numbers: Iterable[int]) -> None:
    names = TABLES[table][0]
    marks = ":" + names.replace(", ", ", :")
    db.execute("BEGIN")
    db.executemany(f"INSERT INTO {table}({names}) VALUES ({marks})", map(row, numbers))
    db.execute("COMMIT")


def make(path: str) -> None:
    db = connect(path)
    db.executescript("PRAGMA page_size=512; SELECT gpuann_set_device('cpu')")
    for table, (_, declaration) in TABLES.items():
        db.execute(f"CREATE VIRTUAL TABLE {table} USING gpuann({declaration})")
        write(db, table, FIRST)
        if table in TRAINED:
            train(db, table)
        write(db, table, LATER)
        db.execute(f"DELETE FROM {table} WHERE rowid IN {DELETED}")
    db.execute("VACUUM")
    db.close()


if __name__ == "__main__":
    make(sys.argv[1])
