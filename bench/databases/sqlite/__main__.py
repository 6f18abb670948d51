"""Compares gpuann with PyPI's sqlite-vec on Fashion-MNIST, each in a database file of its own.

A figure is the best of several passes over the queries, with the file in memory.
"""

import argparse
import functools
import math
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sqlite_vec

from bench.databases import data_sets, markdown
from bench.databases.data_sets import NEIGHBOURS, DataSet, RowNumbers, Vectors
from bench.databases.sqlite import filters
from bench.databases.sqlite.connecting import connect

PASSES = 3
PARTS = ["plain", "filtered"]

# sqlite-vec reads every vector for every query, so its speed depends on how SQLite holds the file.
CACHED, MAPPED = "cache_size=-1000000", "mmap_size=2000000000"
PEER_SETTINGS = [
    (page_bytes, chunk_rows, pragma)
    for page_bytes in (4096, 65536)
    for chunk_rows in (64, 1024)
    for pragma in (CACHED, MAPPED)
]

Search = Callable[[sqlite3.Connection, Vectors], RowNumbers]


@dataclass
class Speed:
    """Queries for each second of the clock, and for each second of processor time."""

    by_clock: float
    by_processor: float
    recall: float


@dataclass
class Result:
    name: str
    load_seconds: float
    file_bytes: int
    first_query_seconds: float
    speed: Speed


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench.databases.sqlite", description=__doc__)
    add = parser.add_argument
    add("--plugin", type=Path, default=Path("build/lib/gpuann_sqlite.so"))
    add("--device", default="cpu", help="gpuann's (default: cpu)")
    add("--threads", type=int, default=1, help="gpuann's; 0 for all (default: 1, as sqlite-vec)")
    add("--rows", type=int, default=60_000, help="default: 60000")
    add("--queries", type=int, default=1000, help="default: 1000")
    add("--peer-queries", type=int, default=20, help="those that sqlite-vec gets (default: 20)")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: both")
    add("--fashion", type=Path, default=data_sets.FASHION_FOLDER, help="its files")
    flags = parser.parse_args()
    least = (NEIGHBOURS + 1) * filters.PARTITIONS if "filtered" in flags.parts else NEIGHBOURS
    if not (flags.rows > least and 1 <= flags.peer_queries <= flags.queries <= 10_000):
        parser.error(f"it needs over {least} rows, and 1 <= peer queries <= queries <= 10000")
    return flags


def one_at_a_time(db: sqlite3.Connection, queries: Vectors) -> RowNumbers:
    sql = "SELECT rowid, distance FROM items WHERE embedding MATCH ? AND k = ?"
    return np.array([[row[0] for row in db.execute(sql, (q.data, NEIGHBOURS))] for q in queries])


def through_a_join(db: sqlite3.Connection, queries: Vectors) -> RowNumbers:
    """SQLite passes no LIMIT through a join, so this is an exact scan."""
    sql = """SELECT id, distance FROM items JOIN items_vectors ON id = items.rowid
             WHERE embedding MATCH ? ORDER BY distance LIMIT ?"""
    return np.array([[row[0] for row in db.execute(sql, (q.data, NEIGHBOURS))] for q in queries])


def in_one_batch(db: sqlite3.Connection, queries: Vectors) -> RowNumbers:
    sql = "SELECT rowid, distance FROM gpuann_search('items', ?, ?)"
    rowids = [row[0] for row in db.execute(sql, (queries.data, NEIGHBOURS))]
    return np.array(rowids).reshape(len(queries), NEIGHBOURS)


def seconds_of(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def load(
    db: sqlite3.Connection, module: str, options: str, base: Vectors, *columns: list[object]
) -> None:
    """`options` declares any further `columns`."""
    db.execute(
        f"CREATE VIRTUAL TABLE items USING {module}(embedding float[{base.shape[1]}]{options})"
    )
    db.execute("BEGIN")
    rows = zip(range(len(base)), (vector.data for vector in base), *columns, strict=True)
    db.executemany(f"INSERT INTO items VALUES (?, ?{', ?' * len(columns)})", rows)
    db.execute("COMMIT")


def measure(db: sqlite3.Connection, search: Search, data: DataSet, count: int) -> Speed:
    clock = processor = math.inf
    for _ in range(PASSES):
        began = time.perf_counter(), time.process_time()
        found = search(db, data.queries[:count])
        clock = min(clock, time.perf_counter() - began[0])
        processor = min(processor, time.process_time() - began[1])
    return Speed(count / clock, count / processor, data_sets.recall(found, data.truth[:count]))


@dataclass
class Contender:
    open_file: Callable[[Path], sqlite3.Connection]
    module: str
    options: str
    queries: int
    searches: dict[str, Search]  # by the name of the result

    def run(self, data: DataSet) -> Iterator[Result]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "items.db"
            with closing(self.open_file(path)) as db:
                loading = seconds_of(lambda: load(db, self.module, self.options, data.base))
            with closing(self.open_file(path)) as db:
                first = seconds_of(lambda: one_at_a_time(db, data.queries[:1]))
                for name, search in self.searches.items():
                    speed = measure(db, search, data, self.queries)
                    print(f"{name}: {speed}", file=sys.stderr, flush=True)
                    yield Result(name, loading, path.stat().st_size, first, speed)

    def run_filters(self, table: filters.Table, data: DataSet) -> dict[str, Speed]:
        speeds = {}
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(self.open_file(Path(folder) / "items.db")) as db,
        ):
            options = f", {table.declaration}{self.options}"
            load(db, self.module, options, data.base, *table.columns)
            for case in table.filters:
                speeds[case.name] = measure(db, case.search, case.data, self.queries)
        print(f"{self.module}{self.options}: {speeds}", file=sys.stderr, flush=True)
        return speeds


def open_peer(page_bytes: int, pragma: str, path: Path) -> sqlite3.Connection:
    db = connect(path, Path(f"{sqlite_vec.loadable_path()}.so"))
    db.executescript(f"PRAGMA page_size={page_bytes}; PRAGMA {pragma}")
    return db


def peers(queries: int) -> Iterator[Contender]:
    for page_bytes, chunk_rows, pragma in PEER_SETTINGS:
        chunks = f"chunk_size={chunk_rows}"
        name = f"sqlite-vec {sqlite_vec.__version__}, {chunks}, page_size={page_bytes}, {pragma}"
        open_file = functools.partial(open_peer, page_bytes, pragma)
        yield Contender(open_file, "vec0", f", {chunks}", queries, {name: one_at_a_time})


def gpuann(flags: argparse.Namespace) -> Contender:
    def open_file(path: Path) -> sqlite3.Connection:
        db = connect(path, flags.plugin.resolve())
        db.execute("SELECT gpuann_set_device(?, ?)", (flags.device, flags.threads)).fetchone()
        return db

    searches: dict[str, Search] = {
        "gpuann, MATCH": one_at_a_time,
        "gpuann, gpuann_search": in_one_batch,
        "gpuann, a join with LIMIT": through_a_join,
    }
    return Contender(open_file, "gpuann", "", flags.queries, searches)


def cells(result: Result, peer: Speed) -> dict[str, str]:
    return {
        "Table": result.name,
        "Load, s": f"{result.load_seconds:.1f}",
        "File, MB": f"{result.file_bytes / 1e6:.0f}",
        "First query, s": f"{result.first_query_seconds:.2f}",
        "Recall@10": f"{result.speed.recall:.3f}",
        "Queries/s": f"{result.speed.by_clock:,.0f}",
        "Times sqlite-vec": f"{result.speed.by_clock / peer.by_clock:.1f}",
        "By processor time": f"{result.speed.by_processor / peer.by_processor:.1f}",
    }


def plain_rows(flags: argparse.Namespace, data: DataSet) -> list[dict[str, str]]:
    ours = list(gpuann(flags).run(data))
    theirs = [result for peer in peers(flags.peer_queries) for result in peer.run(data)]
    best = max(theirs, key=lambda result: result.speed.by_clock)
    return [cells(result, best.speed) for result in (best, *ours)]


def filtered_rows(flags: argparse.Namespace, data: DataSet) -> Iterator[dict[str, str]]:
    for table in filters.tables(flags.fashion, data):
        ours = gpuann(flags).run_filters(table, data)
        theirs = [peer.run_filters(table, data) for peer in peers(flags.peer_queries)]
        for name, speed in ours.items():
            by_clock = max(peer[name].by_clock for peer in theirs)
            by_processor = max(peer[name].by_processor for peer in theirs)
            yield {
                "Filter": name,
                "sqlite-vec, queries/CPU s": f"{by_processor:,.0f}",
                "gpuann, queries/CPU s": f"{speed.by_processor:,.0f}",
                "Recall@10": f"{speed.recall:.3f}",
                "Times sqlite-vec": f"{speed.by_clock / by_clock:.1f}",
                "By processor time": f"{speed.by_processor / by_processor:.1f}",
            }


def main() -> None:
    flags = parse_flags()
    data = data_sets.fashion(flags.fashion, flags.rows, flags.queries)
    print(f"{len(data.base):,} rows, SQLite {sqlite3.sqlite_version}, ", end="")
    print(f"--device {flags.device} --threads {flags.threads}")
    for part in flags.parts:
        rows = list(plain_rows(flags, data) if part == "plain" else filtered_rows(flags, data))
        print("\n" + markdown.table(list(rows[0]), [list(row.values()) for row in rows]))


if __name__ == "__main__":
    main()
