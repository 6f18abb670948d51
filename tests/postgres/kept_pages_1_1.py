"""Makes release-1.1/pages.zip, of format 2, as kept_pages.py did for release 1.0.

    PYTHONPATH=. python tests/postgres/kept_pages_1_1.py PG_CONFIG STAGED ARCHIVE

That archive came from PostgreSQL 18, and is never made again. It has no enum, whose OIDs are one
cluster's own.
"""

import sys
from typing import NamedTuple

import kept_pages
from pg_support import OPERATOR_CLASSES, TRAINING_ROWS

# Each column's type, its value, and a condition on it.
COLUMNS = {
    "flag": ("boolean", "id % 3 = 0", "flag"),
    "small": ("smallint", "nullif(id % 5 - 2, 2)", "small < 0"),
    "shop": ("integer", "nullif(id % 4, 0)", "shop IS NULL"),
    "large": ("bigint", "(id % 6 - 3) << 40", f"large = {-1 << 40}"),
    "day": ("date", "date '1999-12-29' + (id % 6)::int", "day < '2000-01-01'"),
    "local": ("timestamp", "date '2026-05-01' + (id % 3)::int", "local > '2026-05-02'"),
    "moment": ("timestamptz", "to_timestamp(id % 7)", "moment <= '1970-01-01 00:00:02Z'"),
    "tenant": ("uuid", "md5((id % 7)::text)::uuid", "tenant = md5('2')::uuid"),
    "label": ("text", "repeat('é', (id % 9)::int)", "label IN ('', 'ééé')"),
}
LATE_ROWS = 180  # too few for VACUUM to give them codes


class Kept(NamedTuple):
    table: str
    kind: str
    dimensions: int
    operator: str
    options: str
    built_rows: int
    columns: tuple[str, ...]

    vectors = kept_pages.Kept.vectors

    def create_table(self, db, persistence=""):
        columns = ["id bigint", f"embedding {self.kind}({self.dimensions}) STORAGE PLAIN"]
        for name in self.columns:
            kind, value, _ = COLUMNS[name]
            columns.append(f"{name} {kind} GENERATED ALWAYS AS ({value}) STORED")
        db.run(f"CREATE {persistence} TABLE {self.table} ({', '.join(columns)})")

    def create_index(self, db):
        keys = f"embedding {self.kind}_{OPERATOR_CLASSES[self.operator]}", *self.columns
        db.run(
            f"CREATE INDEX {self.table}_index ON {self.table} USING gpuann ({', '.join(keys)}) "
            f"WITH (vector_storage = {self.options})"
        )


KEPT = [
    Kept("on_device", "vector", 4, "<->", "device", TRAINING_ROWS, tuple(COLUMNS)[:8]),
    Kept("on_host", "halfvec", 6, "<=>", "host, lists = 20, bits = 5", TRAINING_ROWS, ("label",)),
    Kept("in_pages", "vector", 4, "<#>", "pages", TRAINING_ROWS, ()),
    Kept("untrained", "vector", 300, "<=>", "device", 200, ("flag", "label")),
]


def add_blanks(db, kept, first_id):
    db.add(0 * kept.vectors(9, seed=0), first_id, kept.table)
    db.run(f"INSERT INTO {kept.table} (id) SELECT generate_series({first_id + 9}, {first_id + 17})")


def fill(db, kept):
    """As in release 1.0, with rows that have no distances, and rows both with and without codes."""
    kept.create_table(db, "UNLOGGED")
    add_blanks(db, kept, -100)
    db.add(kept.vectors(kept.built_rows, seed=0), 0, kept.table)
    kept.create_index(db)
    db.run(f"DELETE FROM {kept.table} WHERE abs(id) % 10 = 3 OR id >= {kept.built_rows * 3 // 10}")
    db.run(f"VACUUM {kept.table}")
    late = min(LATE_ROWS, kept.built_rows // 10)
    db.add(kept.vectors(late, seed=1), kept.built_rows, kept.table)
    db.run(f"INSERT INTO {kept.table} (id) VALUES (-1)")
    db.run(f"VACUUM FREEZE {kept.table}")


if __name__ == "__main__":
    kept_pages.main(*sys.argv[1:], KEPT, fill)
