"""Measures gpuann as a multi-tenant service would use it, at its default settings.

The parts are `queries`, with tenants and beside hnsw; `restart`; `writers`; and `shards`.
"""

import argparse
import contextlib
import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.databases.markdown import table
from bench.databases.postgres.loading import copy_vectors
from bench.databases.postgres.report import MANY_CLIENTS
from bench.databases.postgres.server import Server, Settings, private_installation
from bench.databases.postgres.trial import PROCESSORS, SERVER_SETTINGS, TINY_SETTINGS, pgbench

Figures = Iterator[tuple[str, str]]

# Tenant n has the share SHARES[n] of the rows, and tenant 0 the rest.
SHARES = {1: 0.1, 2: 0.01, 3: 0.001}
RECALL_QUERIES = 50
WRITTEN_ROWS = 20_000
SHARDS = 4
NOISE = 0.3  # of a row's copies, over its length


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m bench.databases.postgres.service", description=__doc__
    )
    add = parser.add_argument
    add("vectors", type=Path, help="an .npz with `base` and `queries`, for cosine")
    add("--pg-config", default="pg_config", help="of a PostgreSQL with pgvector, which is copied")
    add("--staged", type=Path, help="a DESTDIR of `make install-postgres`, if gpuann is not in it")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    add("--rows", type=int, help="default: those of `base`; more are noisy copies of them")
    add("--halves", action="store_true", help="use halfvec")
    add("--storage", choices=["device", "host", "pages"], default="device", help="vector_storage")
    add("--no-hnsw", action="store_true", help="leave out the peer, whose build is slow")
    add("--seconds", type=int, default=3, help="of each pgbench run (default: 3)")
    add("--tiny", action="store_true", help="little memory and few queries, to check the set-up")
    return parser.parse_args()


class Service:
    """`near` gives each tenant rows at random, and `far` those farthest from the queries."""

    def __init__(self, server: Server, flags: argparse.Namespace) -> None:
        self.server, self.flags = server, flags
        with np.load(flags.vectors) as file:
            element = np.float16 if flags.halves else np.float32
            self.base, queries = file["base"].astype(element), file["queries"].astype(element)
        self.rows = flags.rows or len(self.base)
        # The quarter that lies most along one direction, so that a tenant can be far from them all.
        self.direction = queries[0].astype(np.float32)
        self.queries = queries[np.argsort(-(queries @ self.direction))[: len(queries) // 4][:1000]]
        self.kind = "halfvec" if flags.halves else "vector"
        self.column = f"embedding {self.kind}({self.base.shape[1]}) STORAGE PLAIN"
        self.key = f"embedding {self.kind}_cosine_ops"
        self.connection = server.connect()

    def value(self, statement: str) -> Any:
        return self.connection.execute(statement).fetchall()[0][0]

    def pieces(self) -> Iterator[tuple[int, NDArray[Any]]]:
        random = np.random.default_rng(0)
        spread = NOISE * float(np.sqrt(np.mean(np.square(self.base[:1000], dtype=np.float32))))
        for first in range(0, self.rows, len(self.base)):
            piece = self.base[: self.rows - first]
            noise = spread * random.standard_normal(piece.shape, np.float32) if first else 0
            yield first, (piece + noise).astype(self.base.dtype)

    def load(self) -> None:
        execute = self.connection.execute
        execute("CREATE EXTENSION gpuann CASCADE")
        along = f"embedding <#> '{self.direction.tolist()}'"
        cuts = np.cumsum(list(SHARES.values()))
        limits = -np.quantile(self.base[: self.rows] @ self.direction, cuts)
        far = " ".join(f"WHEN {along} > {x} THEN {n}" for n, x in zip(SHARES, limits, strict=True))
        near = " ".join(
            f"WHEN id * 7919 % 10000 < {10_000 * x} THEN {n}"
            for n, x in zip(SHARES, cuts, strict=True)
        )
        tenants = [
            f"{name} integer GENERATED ALWAYS AS (CASE {cases} ELSE 0 END) STORED"
            for name, cases in (("far", far), ("near", near))
        ]
        execute(f"CREATE TABLE items (id bigint, {self.column}, {', '.join(tenants)})")
        for first, piece in self.pieces():
            copy_vectors(self.connection, "items", piece, first)
        execute(f"CREATE TABLE queries (id bigint PRIMARY KEY, {self.column})")
        copy_vectors(self.connection, "queries", self.queries)
        execute(f"ALTER TABLE items SET (parallel_workers = {PROCESSORS - 1})")
        execute("VACUUM (FREEZE, ANALYZE) items, queries")

    def build(self, method: str) -> float:
        """Replaces the index, and gives the seconds that took."""
        self.connection.execute("DROP INDEX IF EXISTS contender")
        self.connection.execute("CHECKPOINT")
        ours = f", far, near) WITH (vector_storage = {self.flags.storage}"
        began = time.perf_counter()
        self.connection.execute(
            f"CREATE INDEX contender ON items USING {method} "
            f"({self.key}{ours if method == 'gpuann' else ''})"
        )
        return time.perf_counter() - began

    def statement(self, limit: int = 10, where: str = "true", source: str = "items") -> str:
        query = "(SELECT embedding FROM queries WHERE id = :n::int)"
        return f"SELECT id FROM {source} WHERE {where} ORDER BY embedding <=> {query} LIMIT {limit}"

    def rate(self, statement: str, clients: int) -> float:
        seconds = 0 if self.flags.tiny else self.flags.seconds
        return pgbench(self.server, statement, len(self.queries), clients, seconds)

    def sample(self, statement: str) -> list[str]:
        numbers = range(min(RECALL_QUERIES, len(self.queries)))
        return [statement.replace(":n", str(number)) for number in numbers]

    def answers(self, statement: str, *settings: str) -> list[set[int]]:
        def answer(each: str) -> set[int]:
            with self.server.connect() as connection:
                for setting in settings:
                    connection.execute(f"SET {setting}")
                return {row for (row,) in connection.execute(each)}

        with ThreadPoolExecutor(PROCESSORS) as pool:
            return list(pool.map(answer, self.sample(statement)))

    def recall(self, statement: str, truth: list[set[int]]) -> float:
        pairs = zip(self.answers(statement), truth, strict=True)
        return sum(len(found & true) for found, true in pairs) / max(sum(map(len, truth)), 1)

    def buffers(self, statement: str) -> float:
        explain = "EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) "
        plans = [self.value(explain + each)[0]["Plan"] for each in self.sample(statement)]
        return float(np.mean([p["Shared Hit Blocks"] + p["Shared Read Blocks"] for p in plans]))

    def compare(self, statements: dict[str, str]) -> Figures:
        """hnsw gets the least `ef_search` that reaches the recall, and may scan iteratively."""
        truths = {s: self.answers(s, "enable_indexscan = off") for s in statements.values()}
        configure = "ALTER DATABASE postgres SET hnsw."
        self.connection.execute(f"{configure}iterative_scan = relaxed_order")
        for method in ["gpuann"] if self.flags.no_hnsw else ["hnsw", "gpuann"]:
            yield f"{method}: build", f"{self.build(method):.1f} s"
            for name, statement in statements.items():
                for breadth in 40, 60, 100, 160, 250, 400, 640, 1000:
                    self.connection.execute(f"{configure}ef_search = {breadth}")
                    recall = self.recall(statement, truths[statement])
                    if recall >= 0.95 or method == "gpuann":
                        break
                figures = f"{self.rate(statement, MANY_CLIENTS):,.0f} a second, recall {recall:.3f}"
                ours = f"{self.buffers(statement):,.0f} buffers" if method == "gpuann" else ""
                yield f"{method}: {name}", f"{figures}, {ours or f'ef_search {breadth}'}"


def measure_queries(service: Service) -> Figures:
    statements = {f"LIMIT {limit}": service.statement(limit) for limit in (10, 100)}
    for column in "near", "far":
        for tenant, share in SHARES.items():
            where = f"{column} = {tenant}"
            statements[f"a {column} tenant of {share:.1%}"] = service.statement(where=where)
    return service.compare(statements)


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid: int) -> float:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) / 1024


def measure_restart(service: Service) -> Figures:
    """The query is made to wait for the index. Its file stays in the system's cache."""
    yield "build", f"{service.build('gpuann'):.1f} s"
    searcher = "SELECT pid FROM gpuann_process"
    yield "search process, peak so far", f"{peak_megabytes(service.value(searcher)):,.0f} MB"
    service.server.stop(signal.SIGINT)
    service.server.start()
    service.connection = service.server.connect()
    began = time.perf_counter()
    service.connection.execute("SET enable_seqscan = off")
    service.connection.execute(service.sample(service.statement())[0])
    yield "first answer after a restart", f"{time.perf_counter() - began:.2f} s"
    pids = service.connection.info.backend_pid, service.value(searcher)
    yield "its processor time", f"{sum(map(processor_seconds, pids)):.2f} s"
    for memory in "host", "gpu":
        held = service.value(f"SELECT {memory}_bytes FROM gpuann_indexes")
        yield f"{memory} memory", f"{held / service.rows:,.0f} bytes a row"
    yield "LIMIT 10", f"{service.rate(service.statement(), MANY_CLIENTS):,.0f} a second"


def measure_writers(service: Service) -> Figures:
    execute = service.connection.execute
    vectors = service.base[:WRITTEN_ROWS]

    def write(share: NDArray[Any]) -> None:
        with service.server.connect() as connection:
            copy_vectors(connection, "written", share)

    for writers in 1, 4:
        execute(f"CREATE TABLE written (id bigint, {service.column})")
        execute(f"CREATE INDEX ON written USING gpuann ({service.key})")
        began = time.perf_counter()
        with ThreadPoolExecutor(writers) as pool:
            list(pool.map(write, np.array_split(vectors, writers)))
        rate = len(vectors) / (time.perf_counter() - began)
        yield f"{writers} writing", f"{rate:,.0f} rows a second"
        execute("DROP TABLE written")


def measure_shards(service: Service) -> Figures:
    """Each shard is a connection back to this server, and has a quarter of the rows."""
    execute = service.connection.execute
    execute("CREATE EXTENSION postgres_fdw")
    for shard in range(SHARDS):
        execute(f"""
            CREATE TABLE part{shard} (id bigint, {service.column});
            INSERT INTO part{shard} SELECT id, embedding FROM items WHERE id % {SHARDS} = {shard};
            CREATE INDEX ON part{shard} USING gpuann ({service.key});
            ANALYZE part{shard};
            CREATE SERVER shard{shard} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                host '{service.server.installation.folder}', dbname 'postgres',
                extensions 'vector', parallel_commit 'true');
            CREATE USER MAPPING FOR CURRENT_USER SERVER shard{shard} OPTIONS (user 'postgres')
        """)
    for count in 1, SHARDS:
        name = f"over{count}"
        execute(f"CREATE TABLE {name} (LIKE part0) PARTITION BY HASH (id)")
        execute(f"CREATE INDEX ON {name} USING gpuann ({service.key})")
        for shard in range(count):
            execute(
                f"CREATE FOREIGN TABLE {name}_{shard} PARTITION OF {name} "
                f"FOR VALUES WITH (MODULUS {count}, REMAINDER {shard}) "
                f"SERVER shard{shard} OPTIONS (table_name 'part{shard}')"
            )
        execute(f"ANALYZE {name}")
        yield (
            f"{count} answering",
            f"{1000 / service.rate(service.statement(source=name), 1):.2f} ms",
        )


PARTS: dict[str, Callable[[Service], Figures]] = {
    "queries": measure_queries,
    "restart": measure_restart,
    "writers": measure_writers,
    "shards": measure_shards,
}


def main() -> None:
    flags = parse_flags()
    settings: Settings = SERVER_SETTINGS | (TINY_SETTINGS if flags.tiny else {})
    rows: list[list[str]] = []
    with (
        private_installation(flags.pg_config, flags.staged) as installation,
        Server(installation, "data", settings) as server,
        contextlib.ExitStack() as report,
    ):
        report.callback(lambda: print(table(["Part", "Figure", "Value"], rows), flush=True))
        service = Service(server, flags)
        service.load()
        for part in filter(flags.parts.__contains__, PARTS):
            for figure in PARTS[part](service):
                rows.append([part, *figure])
        rows.append(["", "device", service.value("SELECT max(device) FROM gpuann_process") or ""])


if __name__ == "__main__":
    main()
