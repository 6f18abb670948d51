"""One data set in a server's tables, and the measurements on it."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from bench.databases.data_sets import NEIGHBOURS, DataSet, recall
from bench.databases.postgres.loading import copy_vectors
from bench.databases.postgres.server import Server, Settings

PROCESSORS = len(os.sched_getaffinity(0))

# The table and one index fit in the buffers, and hnsw's graph in the memory of its build.
SERVER_SETTINGS: Settings = {
    "shared_buffers": "4GB",
    "maintenance_work_mem": "4GB",
    "work_mem": "64MB",
    "max_worker_processes": PROCESSORS + 8,
    "max_parallel_workers": PROCESSORS,
    "max_parallel_maintenance_workers": PROCESSORS - 1,
    "max_connections": PROCESSORS + 100,
    "dynamic_shared_memory_type": "sysv",  # a container's /dev/shm is too small for a graph
    "wal_buffers": "64MB",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1h",
    "autovacuum": "off",
    "jit": "off",
}
TINY_SETTINGS: Settings = {"shared_buffers": "32MB", "maintenance_work_mem": "64MB"}


class Metric(NamedTuple):
    operator: str
    operator_class: str


L2 = Metric("<->", "vector_l2_ops")
COSINE = Metric("<=>", "vector_cosine_ops")


class Client(NamedTuple):
    """A way of asking, as a statement that answers the queries of one number, written `:n`."""

    statement: str  # gives a query's number and a row's id
    numbers: int
    queries_each: int


def pgbench(server: Server, statement: str, numbers: int, connections: int, seconds: int) -> float:
    """Prepared statements a second, each with a random `:n`. The first of several seconds warms the
    connections up, and is left out. 0 seconds is a quick sample."""
    script = server.installation.folder / "script.sql"
    script.write_text(f"\\set n random(0, {numbers - 1})\n{statement};\n")
    script.chmod(0o644)
    load = f"--client={connections}", f"--jobs={min(connections, PROCESSORS)}"
    length = f"--time={seconds}" if seconds else f"--transactions={max(numbers, 5)}"
    flags = "--no-vacuum", "--protocol=prepared", length, f"--file={script}"
    report = server.installation.run("pgbench", *flags, *load, "--progress=1", server.address())
    if warm := re.findall(r"^progress: [\d.]+ s, ([\d.]+) tps", report, re.MULTILINE)[1:]:
        return float(np.mean([float(each) for each in warm]))
    [transactions] = re.findall(r"^tps = ([\d.]+)", report, re.MULTILINE)
    return float(transactions)


class Trial:
    """The queries are in a table too, so that pgbench can send any of them by its number."""

    def __init__(self, server: Server, data: DataSet, metric: Metric) -> None:
        self._server, self._data, self._metric = server, data, metric
        self._connection = server.connect()
        count = len(data.queries)
        self.single = Client(
            f"SELECT :n::int, id FROM items ORDER BY embedding {metric.operator} "
            f"(SELECT embedding FROM queries WHERE id = :n::int) LIMIT {NEIGHBOURS}",
            numbers=count,
            queries_each=1,
        )
        self.batch = Client(
            "SELECT query - 1, id FROM gpuann_search('contender', "
            f"(SELECT embeddings FROM batches WHERE id = :n::int), {NEIGHBOURS}) "
            "AS hits (query integer, distance float8, id bigint)",
            numbers=1,
            queries_each=count,
        )

    def load(self) -> None:
        """Vectors are stored inline, as pgvector advises for speed, and read into the buffers."""
        execute, data = self._connection.execute, self._data
        execute("DROP TABLE IF EXISTS items, queries, batches")
        for table, vectors in ("items", data.base), ("queries", data.queries):
            column = f"embedding vector({vectors.shape[1]}) STORAGE PLAIN"
            execute(f"CREATE TABLE {table} (id bigint, {column})")
            copy_vectors(self._connection, table, vectors)
        execute(f"ALTER TABLE items SET (parallel_workers = {PROCESSORS - 1})")
        execute("ALTER TABLE queries ADD PRIMARY KEY (id)")
        execute("CREATE TABLE batches (id integer, embeddings vector[] STORAGE EXTERNAL)")
        execute("INSERT INTO batches SELECT 0, array_agg(embedding ORDER BY id) FROM queries")
        execute("VACUUM (FREEZE, ANALYZE) items, queries, batches")
        execute("SELECT pg_prewarm('items'), pg_prewarm('queries')")

    def build(self, method: str, options: str) -> tuple[float, int]:
        """Replaces the index. Gives the seconds that the new one took, and its bytes."""
        execute = self._connection.execute
        execute("DROP INDEX IF EXISTS contender")
        execute("CHECKPOINT")
        column = f"embedding {self._metric.operator_class}"
        began = time.perf_counter()
        execute(f"CREATE INDEX contender ON items USING {method} ({column}) {options}")
        seconds = time.perf_counter() - began
        [(size, _)] = execute("SELECT pg_relation_size('contender'), pg_prewarm('contender')")
        return seconds, size

    def recall(self, client: Client, settings: Settings) -> float:
        """Of the very statement that is timed, over all the queries."""
        self._apply(settings)
        statement = client.statement.replace(":n", "%(n)s")
        found: list[list[int]] = [[] for _ in self._data.queries]

        def ask(first: int) -> None:
            numbers = [{"n": n} for n in range(first, client.numbers, PROCESSORS)]
            with self._server.connect() as connection, connection.cursor() as cursor:
                cursor.executemany(statement, numbers, returning=True)
                for result in cursor.results():
                    for query, row in result.fetchall():
                        found[query].append(row)

        with ThreadPoolExecutor(PROCESSORS) as pool:
            list(pool.map(ask, range(min(PROCESSORS, client.numbers))))
        padded = [rows + [-1] * (NEIGHBOURS - len(rows)) for rows in found]
        return recall(np.array(padded), self._data.truth)

    def rate(self, client: Client, settings: Settings, connections: int, seconds: int) -> float:
        """Queries a second."""
        self._apply(settings)
        rate = pgbench(self._server, client.statement, client.numbers, connections, seconds)
        return rate * client.queries_each

    def _apply(self, settings: Settings) -> None:
        """For the connections to come."""
        self._connection.execute("ALTER DATABASE postgres RESET ALL")
        for name, value in ({"enable_seqscan": "off"} | settings).items():
            self._connection.execute(f"ALTER DATABASE postgres SET {name} = {value}")
