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
from bench.databases.postgres.tenants import SHARES, Tenants
from bench.databases.postgres.trial import SERVER_SETTINGS, TINY_SETTINGS

Figures = Iterator[tuple[str, str]]

WRITTEN_ROWS = 100_000
SHARDS = 4
OURS = "index_name = 'contender'::regclass"
SHARD_ROWS = 100_000
BREADTHS = 40, 60, 100, 160, 250, 400, 640, 1000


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


def cases() -> dict[str, tuple[int, str]]:
    """The LIMIT and the condition of each kind of query."""
    named = {f"LIMIT {limit}": (limit, "true") for limit in (10, 100)}
    for column in "near", "far":
        for tenant, share in SHARES.items():
            named[f"a {column} tenant of {share:.1%}"] = 10, f"{column} = {tenant}"
    return named


def measure_case(service: Tenants, method: str, case: tuple[int, str], truth: Any) -> str:
    """hnsw gets the least `ef_search` that reaches the recall, and may scan iteratively."""
    statement = service.statement(*case)
    configure = "ALTER DATABASE postgres SET hnsw."
    service.connection.execute(f"{configure}iterative_scan = relaxed_order")
    for breadth in BREADTHS:
        service.connection.execute(f"{configure}ef_search = {breadth}")
        recall = service.recall(statement, truth)
        if recall >= 0.95 or method == "gpuann":
            break
    figures = f"{service.rate(statement, MANY_CLIENTS):,.0f} a second, recall {recall:.3f}"
    ours = f"{service.buffers(statement):,.0f} buffers" if method == "gpuann" else ""
    return f"{figures}, {ours or f'ef_search {breadth}'}"


def measure_queries(service: Tenants) -> Figures:
    truths = {case: service.truth(*case) for case in cases().values()}
    for method in ["gpuann"] if service.flags.no_hnsw else ["hnsw", "gpuann"]:
        yield f"{method}: build", f"{service.build(method):.1f} s"
        for name, case in cases().items():
            yield f"{method}: {name}", measure_case(service, method, case, truths[case])


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid: int) -> float:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) / 1024


def first_answer(service: Tenants, *settings: str) -> float:
    """Seconds, after a restart. The files stay in the system's cache."""
    service.server.stop(signal.SIGINT)
    service.server.start()
    service.connection = service.server.connect()
    began = time.perf_counter()
    for setting in settings:
        service.connection.execute(f"SET {setting}")
    service.connection.execute(service.sample(service.statement())[0])
    return time.perf_counter() - began


def measure_restart(service: Tenants) -> Figures:
    yield "build", f"{service.build('gpuann'):.1f} s"
    backend, searcher = "SELECT pg_backend_pid()", "SELECT pid FROM gpuann_process"
    yield "search process, peak so far", f"{peak_megabytes(service.value(searcher)):,.0f} MB"
    yield "first answer after a restart", f"{first_answer(service):.2f} s"
    waiting = "enable_seqscan = off"
    yield "the same from the index", f"{first_answer(service, waiting):.2f} s"
    first_answer(service, waiting, "max_parallel_workers = 0")
    seconds = sum(processor_seconds(service.value(each)) for each in (backend, searcher))
    yield "its processor time, with no workers", f"{seconds:.2f} s"
    service.connection.execute("SELECT gpuann_prewarm('contender')")
    for memory in "host", "gpu":
        held = service.value(f"SELECT {memory}_bytes FROM gpuann_indexes WHERE {OURS}")
        yield f"{memory} memory", f"{held / service.rows:,.0f} bytes a row"
    yield "LIMIT 10", measure_case(service, "gpuann", (10, "true"), service.truth())


def insert_rate(service: Tenants, writers: int, has_index: bool = True) -> float:
    execute = service.connection.execute
    vectors = service.base[:WRITTEN_ROWS].astype(service.element, copy=False)

    def write(share: NDArray[Any]) -> None:
        with service.server.connect() as connection:
            copy_vectors(connection, "written", share)

    execute(f"CREATE TABLE written (id bigint, {service.column})")
    if has_index:
        execute(f"CREATE INDEX ON written USING gpuann ({service.key})")
    began = time.perf_counter()
    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(write, np.array_split(vectors, writers)))
    rate = len(vectors) / (time.perf_counter() - began)
    execute("DROP TABLE written")
    return rate


def measure_writers(service: Tenants) -> Figures:
    for writers in 1, 4:
        rate, bare = insert_rate(service, writers), insert_rate(service, writers, has_index=False)
        yield f"{writers} writing", f"{rate:,.0f} rows a second, and {bare:,.0f} with no index"


def create_shards(service: Tenants) -> None:
    """Each shard is a connection back to this server. `over1` has one of them, and `over4` all."""
    execute = service.connection.execute
    execute("CREATE EXTENSION postgres_fdw")
    for shard in range(SHARDS):
        execute(f"""
            CREATE TABLE part{shard} (id bigint, {service.column});
            INSERT INTO part{shard} SELECT id, embedding FROM items
                WHERE id % {SHARDS} = {shard} AND id < {SHARDS * SHARD_ROWS};
            ANALYZE part{shard};
            CREATE SERVER shard{shard} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                host '{service.server.installation.folder}', dbname 'postgres',
                port '{service.connection.info.port}', extensions 'vector', parallel_commit 'true');
            CREATE USER MAPPING FOR CURRENT_USER SERVER shard{shard} OPTIONS (user 'postgres')
        """)
    for count in 1, SHARDS:
        name = f"over{count}"
        execute(f"CREATE TABLE {name} (LIKE part0) PARTITION BY HASH (id)")
        execute(f"CREATE INDEX {name}_index ON {name} USING gpuann ({service.key})")
        for shard in range(count):
            execute(
                f"CREATE FOREIGN TABLE {name}_{shard} PARTITION OF {name} "
                f"FOR VALUES WITH (MODULUS {count}, REMAINDER {shard}) "
                f"SERVER shard{shard} OPTIONS (table_name 'part{shard}')"
            )
        execute(f"SET default_statistics_target = 1; ANALYZE {name}; RESET ALL")


def time_shards(service: Tenants) -> Figures:
    for count in 1, SHARDS:
        alone = 1000 / service.rate(service.statement(source=f"over{count}"), 1)
        batch = (
            f"SELECT count(*) FROM gpuann_search('over{count}_index', "
            "ARRAY(SELECT embedding FROM queries), 10) "
            "AS (query integer, distance float8, id bigint)"
        )
        service.value(batch)
        began = time.perf_counter()
        service.value(batch)
        rate = len(service.queries) / (time.perf_counter() - began)
        yield f"{count} answering", f"{alone:.3f} ms; gpuann_search, {rate:,.0f} queries a second"


def measure_shards(service: Tenants) -> Figures:
    create_shards(service)
    for shard in range(SHARDS):
        service.connection.execute(f"CREATE INDEX ON part{shard} USING gpuann ({service.key})")
    return time_shards(service)


PARTS: dict[str, Callable[[Tenants], Figures]] = {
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
        with np.load(flags.vectors) as file:
            service = Tenants(server, flags, file["base"], file["queries"])
        service.load(with_tenants="queries" in flags.parts)
        for part in filter(flags.parts.__contains__, PARTS):
            for figure in PARTS[part](service):
                rows.append([part, *figure])
        rows.append(["", "device", service.value("SELECT max(device) FROM gpuann_process") or ""])


if __name__ == "__main__":
    main()
