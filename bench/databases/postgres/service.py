"""Measures gpuann as a multi-tenant service would use it, at its default settings.

The parts are `queries`, with and without tenants; `restart`; `loading`, which is the processor
time of a restart; `shards`; and `writers`. Each figure is printed as it comes.
"""

import argparse
import os
import re
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.databases.postgres.contenders import least_sufficient
from bench.databases.postgres.loading import copy_vectors
from bench.databases.postgres.report import MANY_CLIENTS, RECALL
from bench.databases.postgres.server import Server, Settings, private_installation
from bench.databases.postgres.tenants import SHARES, Case, Tenants
from bench.databases.postgres.trial import PROCESSORS, SERVER_SETTINGS, TINY_SETTINGS

# By name, the functions that measure them. The first of a part may set the others up.
Figures = dict[str, Callable[[], str]]

WRITTEN_ROWS = 50_000
SHARDS = 4
SHARD_ROWS = 100_000
BREADTHS = 10, 1000  # of hnsw.ef_search
BACKEND, SEARCHER = "SELECT pg_backend_pid()", "SELECT pid FROM gpuann_process"

LIMITS = {f"LIMIT {limit}": Case(limit) for limit in (10, 100)}
TENANTS = {
    f"a {column} tenant of {share:.1%}": Case(where=f"{column} = {tenant}")
    for tenant, share in SHARES.items()
    for column in ("near", "far")
}


def parse_flags(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m bench.databases.postgres.service", description=__doc__
    )
    add = parser.add_argument
    add("vectors", type=Path, help="an .npy of `bench --cache`, or an .npz of `base` and `queries`")
    add("--pg-config", default="pg_config", help="of a PostgreSQL with pgvector, which is copied")
    add("--staged", type=Path, help="a DESTDIR of `make install-postgres`, if gpuann is not in it")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    add("--index", choices=["gpuann", "hnsw"], default="gpuann", help="for `queries`")
    add("--rows", type=int, help="default: those of the file; more are noisy copies of them")
    add("--halves", action="store_true", help="use halfvec")
    add("--storage", choices=["device", "host", "pages"], default="device", help="vector_storage")
    add("--memory", default="4GB", help="shared_buffers, and a build's memory (default: 4GB)")
    add("--processors", type=int, default=PROCESSORS, help="for a build (default: all)")
    add("--seconds", type=int, default=2, help="of each pgbench run (default: 2)")
    add("--tiny", action="store_true", help="little memory and few queries, to check the set-up")
    return parser.parse_args(arguments)


def settings_of(flags: argparse.Namespace) -> Settings:
    memory = dict.fromkeys(("shared_buffers", "maintenance_work_mem"), flags.memory)
    return SERVER_SETTINGS | {"max_wal_size": "3GB"} | (TINY_SETTINGS if flags.tiny else memory)


def processor_seconds(*pids: int) -> float:
    """With those of their children that have ended."""
    statuses = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(ticks) for each in statuses for ticks in each[11:15]) / os.sysconf("SC_CLK_TCK")


def megabytes(pid: int, field: str) -> float:
    [kilobytes] = re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) / 1024


def build_gpuann(service: Tenants) -> str:
    seconds = service.build("gpuann")
    return f"{seconds:.1f} s, on {service.value('SELECT device FROM gpuann_process')}"


def build_hnsw(service: Tenants) -> str:
    """It then lies in the buffers with its table."""
    processes = service.server.process.pid, service.value(BACKEND)
    before = processor_seconds(*processes)
    seconds = service.build("hnsw")
    spent = processor_seconds(*processes) - before
    service.connection.execute("SELECT pg_prewarm('items'), pg_prewarm('contender')")
    return f"{seconds:.1f} s on {service.flags.processors} processors, and {spent:.0f} s of theirs"


def configure_hnsw(service: Tenants, case: Case, breadth: int) -> None:
    """It scans iteratively only where its answer would otherwise be short."""
    order = "off" if case.where == "true" and breadth >= case.limit else "relaxed_order"
    for setting in f"ef_search = {breadth}", f"iterative_scan = {order}":
        service.connection.execute(f"ALTER DATABASE postgres SET hnsw.{setting}")


@cache
def recall_of_hnsw(service: Tenants, case: Case, breadth: int) -> float:
    configure_hnsw(service, case, breadth)
    return service.recall(case)


def tune_hnsw(service: Tenants, case: Case) -> int:
    """The least `ef_search` that reaches the recall, or else the most."""

    def suffices(breadth: int) -> bool:
        return recall_of_hnsw(service, case, breadth) >= RECALL

    return least_sufficient(suffices, *BREADTHS) if suffices(BREADTHS[1]) else BREADTHS[1]


def time_hnsw(service: Tenants, case: Case, clients: int) -> str:
    breadth = tune_hnsw(service, case)
    recall = recall_of_hnsw(service, case, breadth)
    configure_hnsw(service, case, breadth)
    rate = service.rate(service.statement(case), clients)
    return f"{rate:,.0f} a second, recall {recall:.3f}, ef_search {breadth}"


def time_gpuann(service: Tenants, case: Case, clients: int) -> str:
    recall, rate = service.recall(case), service.rate(service.statement(case), clients)
    return f"{rate:,.0f} a second, recall {recall:.3f}, {service.buffers(case):,.0f} buffers"


def batch(index: str) -> str:
    return (
        f"gpuann_search('{index}', ARRAY(SELECT embedding FROM queries ORDER BY id), 10) "
        "AS (query integer, distance float8, id bigint)"
    )


def batch_rate(service: Tenants, index: str) -> float:
    """The median of three."""
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        service.value(f"SELECT count(*) FROM {batch(index)}")
        seconds.append(time.perf_counter() - began)
    return len(service.queries) / sorted(seconds)[1]


def time_batch(service: Tenants) -> str:
    answers = service.connection.execute(
        f"SELECT array_agg(id) FROM {batch('contender')} "
        f"GROUP BY query ORDER BY query LIMIT {len(service.sample(Case()))}"
    )
    recall = service.recall_of(Case(), [ids for (ids,) in answers])
    return f"{batch_rate(service, 'contender'):,.0f} a second, recall {recall:.3f}"


def queries(service: Tenants) -> Figures:
    is_ours = service.flags.index == "gpuann"
    measure = partial(time_gpuann if is_ours else time_hnsw, service)
    service.connection.execute("SELECT pg_prewarm('items')")
    figures: Figures = {"build": partial(build_gpuann if is_ours else build_hnsw, service)}
    for name, case in (LIMITS | TENANTS).items():
        figures[f"{name}, {MANY_CLIENTS} clients"] = partial(measure, case, MANY_CLIENTS)
    for name, case in LIMITS.items():
        figures[f"{name}, one client"] = partial(measure, case, 1)
    if is_ours:
        figures["gpuann_search, one client"] = partial(time_batch, service)
    return figures


def first_answer(service: Tenants, *settings: str) -> float:
    """Seconds, after a restart. The files stay in the system's cache."""
    service.server.stop(signal.SIGINT)
    service.server.start()
    service.connection = service.server.connect()
    statement = service.sample(Case())[0]
    began = time.perf_counter()
    for setting in settings:
        service.connection.execute(f"SET {setting}")
    service.connection.execute(statement)
    return time.perf_counter() - began


def memory(service: Tenants) -> str:
    service.connection.execute("SELECT gpuann_prewarm('contender')")
    [(host, gpu)] = service.connection.execute(
        "SELECT host_bytes / rows, gpu_bytes / rows FROM gpuann_indexes "
        "WHERE index_name = 'contender'::regclass"
    )
    now, peak = (megabytes(service.value(SEARCHER), field) for field in ("VmRSS", "VmHWM"))
    return (
        f"{host:,} bytes a row on the host and {gpu:,} on the GPU; "
        f"the search process has {now:,.0f} MB, and had {peak:,.0f} at most"
    )


def restart(service: Tenants) -> Figures:
    return {
        "build": partial(build_gpuann, service),
        "first answer": lambda: f"{first_answer(service):.2f} s",
        "memory": partial(memory, service),
        f"LIMIT 10, {MANY_CLIENTS} clients": partial(time_gpuann, service, Case(), MANY_CLIENTS),
    }


def time_loading(service: Tenants) -> str:
    """The supervisor gets the one free background worker, so the query does all of the loading."""
    for setting in "max_worker_processes = 2", "max_parallel_workers = 0":
        service.connection.execute(f"ALTER SYSTEM SET {setting}")
    first_answer(service, "enable_seqscan = off")
    processes = service.value(BACKEND), service.value(SEARCHER)
    first = processor_seconds(*processes)
    service.connection.execute("SELECT gpuann_prewarm('contender')")
    whole = processor_seconds(*processes)
    service.connection.execute("ALTER SYSTEM RESET ALL")
    first_answer(service)
    return f"{first:.2f} s to the first answer, and {whole:.2f} s to load all"


def loading(service: Tenants) -> Figures:
    return {
        "build": partial(build_gpuann, service),
        "processor time": partial(time_loading, service),
    }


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


def build_shards(service: Tenants) -> str:
    def build(shard: int) -> None:
        with service.server.connect() as connection:
            connection.execute(f"CREATE INDEX ON part{shard} USING gpuann ({service.key})")

    with ThreadPoolExecutor(SHARDS) as pool:
        list(pool.map(build, range(SHARDS)))
    return f"{service.value('SELECT count(*) FROM part0'):,}"


def time_shards(service: Tenants, count: int) -> str:
    rate = batch_rate(service, f"over{count}_index")
    alone = 1000 / service.rate(service.statement(Case(), f"over{count}"), 1)
    return f"{alone:.3f} ms a query; gpuann_search, {rate:,.0f} a second"


def shards(service: Tenants) -> Figures:
    create_shards(service)
    return {
        "rows of each": partial(build_shards, service),
        **{f"{count} answering": partial(time_shards, service, count) for count in (1, SHARDS)},
    }


def insert_rate(service: Tenants, vectors: NDArray[Any], count: int, has_index: bool) -> float:
    def write(share: NDArray[Any]) -> None:
        with service.server.connect() as connection:
            copy_vectors(connection, "written", share)

    execute = service.connection.execute
    execute(f"CREATE TABLE written (id bigint, {service.column})")
    if has_index:
        execute(f"CREATE INDEX ON written USING gpuann ({service.key})")
    began = time.perf_counter()
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(write, np.array_split(vectors, count)))
    rate = len(vectors) / (time.perf_counter() - began)
    execute("DROP TABLE written")
    return rate


def writers(service: Tenants) -> Figures:
    vectors = service.vectors(np.arange(min(WRITTEN_ROWS, service.rows)))

    def measure(count: int, has_index: bool) -> str:
        return f"{insert_rate(service, vectors, count, has_index):,.0f} rows a second"

    return {
        f"{count} writing{remark}": partial(measure, count, not remark)
        for remark in ("", ", with no index")
        for count in (1, 4)
    }


PARTS = {part.__name__: part for part in (queries, restart, loading, shards, writers)}


def main() -> None:
    flags = parse_flags()
    with (
        private_installation(flags.pg_config, flags.staged) as installation,
        Server(installation, "data", settings_of(flags)) as server,
    ):
        service = Tenants(server, flags)
        service.load()
        print("| Part | Figure | Value |\n| --- | --- | --- |")
        for part in filter(flags.parts.__contains__, PARTS):
            for name, measure in PARTS[part](service).items():
                print(f"| {part} | {name} | {measure()} |", flush=True)


if __name__ == "__main__":
    main()
