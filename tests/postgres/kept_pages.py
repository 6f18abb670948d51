"""Makes release-1.0/pages.zip: small tables and their indexes, as files of a stopped server.

    PYTHONPATH=. python tests/postgres/kept_pages.py PG_CONFIG STAGED ARCHIVE

That archive came from PostgreSQL 18, and is never made again. A release with a new page format
keeps one of its own.
"""

import contextlib
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pg_support import TRAINING_ROWS, Session, points

from bench.databases.postgres.server import Server, private_installation


class Kept(NamedTuple):
    table: str
    kind: str
    dimensions: int
    operator: str
    options: str
    built_rows: int
    final_rows: int

    def vectors(self, count, seed):
        """Few distinct components keep the archive small."""
        element = np.float16 if self.kind == "halfvec" else np.float32
        return (np.round(4 * points(count, self.dimensions, seed)) / 4).astype(element)

    def create_table(self, db, persistence=""):
        column = f"embedding {self.kind}({self.dimensions}) STORAGE PLAIN"
        db.run(f"CREATE {persistence} TABLE {self.table} (id bigint, {column})")

    def create_index(self, db):
        db.create_index(self.operator, self.options, self.table, self.kind)


# The first model takes two pages, and the long vectors straddle pages.
KEPT = [
    Kept("trained_vector", "vector", 4, "<->", "lists = 300", TRAINING_ROWS, 2880),
    Kept("trained_halfvec", "halfvec", 6, "<=>", "lists = 20, bits = 5", TRAINING_ROWS, 2880),
    Kept("untrained_vector", "vector", 700, "<#>", "", 50, 14),
    Kept("untrained_halfvec", "halfvec", 3, "<->", "", 1000, 288),
]


def relations(tables):
    return [name for kept in tables for name in (kept.table, f"{kept.table}_index")]


def fill(db, kept):
    """Leaves rows that were built in, slots that were freed, and rows that took some of those.

    Unlogged pages have no LSN, and frozen rows need no transaction, so any cluster can take them.
    """
    kept.create_table(db, "UNLOGGED")
    db.add(kept.vectors(kept.built_rows, seed=0), 0, kept.table)
    kept.create_index(db)
    db.run(f"DELETE FROM {kept.table} WHERE id % 10 = 3 OR id >= {kept.built_rows * 3 // 10}")
    db.run(f"VACUUM {kept.table}")
    missing = kept.final_rows - db.value(f"SELECT count(*) FROM {kept.table}")
    db.add(kept.vectors(missing, seed=1), kept.built_rows, kept.table)
    db.run(f"VACUUM FREEZE {kept.table}")


def main(pg_config, staged, archive_path, tables=KEPT, fill=fill):
    with (
        private_installation(pg_config, Path(staged)) as installation,
        Server(installation, "keeper", {"autovacuum": "off"}) as server,
        contextlib.closing(Session(server)) as db,
        zipfile.ZipFile(archive_path, "x", zipfile.ZIP_DEFLATED, compresslevel=9) as archive,
    ):
        db.run("CREATE EXTENSION gpuann CASCADE")
        for kept in tables:
            fill(db, kept)
        assert not db.warnings
        with db.files_at_rest(*relations(tables)) as files:
            for name, file in zip(relations(tables), files, strict=True):
                archive.writestr(name, file.read_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
