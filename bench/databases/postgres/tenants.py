"""The table of a multi-tenant service, and what can be measured of a query on it."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.databases.postgres.loading import copy_vectors
from bench.databases.postgres.server import Server
from bench.databases.postgres.trial import PROCESSORS, pgbench

# Tenant n has the share SHARES[n] of the rows, and tenant 0 the rest.
SHARES = {1: 0.1, 2: 0.01, 3: 0.001}
RECALL_QUERIES = 100
PIECE_ROWS = 50_000
NOISE = 0.3  # of a row's copies, over its length
NOISE_ROWS = 2 * PIECE_ROWS
ROUNDING = 1e-6  # of a cosine


class Tenants:
    """`near` gives each tenant rows at random, and `far` those farthest from the queries."""

    def __init__(
        self, server: Server, flags: argparse.Namespace, base: NDArray[Any], queries: NDArray[Any]
    ) -> None:
        self.server, self.flags = server, flags
        self.element = np.float16 if flags.halves else np.float32
        self.base = base.astype(np.float32, copy=False)
        self.rows = flags.rows or len(base)
        # The quarter that lies most along one direction, so that a tenant can be far from them all.
        self.direction = queries[0].astype(np.float32)
        chosen = np.argsort(-(queries @ self.direction))[: len(queries) // 4]
        self.queries = queries[np.sort(chosen)].astype(self.element)
        self.cosines = np.empty((min(RECALL_QUERIES, len(chosen)), self.rows), np.float32)
        kind = "halfvec" if flags.halves else "vector"
        self.column = f"embedding {kind}({base.shape[1]}) STORAGE PLAIN"
        self.key = f"embedding {kind}_cosine_ops"
        self.connection = server.connect()

    def value(self, statement: str) -> Any:
        return self.connection.execute(statement).fetchall()[0][0]

    def _copy_rows(self) -> None:
        """Rows past those of `base` are copies of them, each with another row of noise."""
        spread = NOISE * float(np.sqrt(np.mean(np.square(self.base[:1000]))))
        shape = min(NOISE_ROWS, self.rows), self.base.shape[1]
        noise = spread * np.random.default_rng(0).standard_normal(shape, np.float32)
        asked = self.queries[: len(self.cosines)].astype(np.float32)
        asked /= np.linalg.norm(asked, axis=1, keepdims=True)

        def copy_piece(first: int) -> None:
            ids = np.arange(first, min(first + PIECE_ROWS, self.rows))
            copies, originals = np.divmod(ids, len(self.base))
            piece = self.base[originals]
            if copies.any():
                piece[copies > 0] += noise[(originals + 7919 * copies)[copies > 0] % len(noise)]
            stored = piece.astype(self.element, copy=False)
            piece = stored.astype(np.float32, copy=False)
            lengths = np.sqrt(np.einsum("ij,ij->i", piece, piece))
            self.cosines[:, first : first + len(ids)] = asked @ piece.T / lengths
            with self.server.connect() as connection:
                copy_vectors(connection, "items", stored, first)

        with ThreadPoolExecutor(PROCESSORS) as pool:
            list(pool.map(copy_piece, range(0, self.rows, PIECE_ROWS)))

    def _tenant_columns(self) -> str:
        along = f"embedding <#> '{self.direction.tolist()}'"
        cuts = np.cumsum(list(SHARES.values())[::-1])
        limits = -np.quantile(self.base[: self.rows] @ self.direction, cuts)
        tests = {
            "far": [f"{along} > {limit}" for limit in limits],
            "near": [f"id * 7919 % 10000 < {10_000 * cut:.0f}" for cut in cuts],
        }
        columns = ""
        for name, conditions in tests.items():
            pairs = zip(conditions, reversed(SHARES), strict=True)
            cases = " ".join(f"WHEN {condition} THEN {tenant}" for condition, tenant in pairs)
            columns += f", {name} integer GENERATED ALWAYS AS (CASE {cases} ELSE 0 END) STORED"
        return columns

    def load(self, with_tenants: bool) -> None:
        execute = self.connection.execute
        execute("CREATE EXTENSION gpuann CASCADE")
        self.further = ", far, near" if with_tenants else ""
        tenants = self._tenant_columns() if with_tenants else ""
        execute(f"CREATE TABLE items (id bigint, {self.column}{tenants})")
        self._copy_rows()
        execute(f"CREATE TABLE queries (id bigint PRIMARY KEY, {self.column})")
        copy_vectors(self.connection, "queries", self.queries)
        execute("VACUUM (ANALYZE) items, queries")

    def build(self, method: str) -> float:
        """Replaces the index, and gives the seconds that took."""
        execute = self.connection.execute
        execute("DROP INDEX IF EXISTS contender")
        execute("CHECKPOINT")
        execute(f"ALTER TABLE items SET (parallel_workers = {PROCESSORS - 1})")
        ours = f"{self.further}) WITH (vector_storage = {self.flags.storage}"
        began = time.perf_counter()
        execute(
            f"CREATE INDEX contender ON items USING {method} "
            f"({self.key}{ours if method == 'gpuann' else ''})"
        )
        seconds = time.perf_counter() - began
        execute("ALTER TABLE items RESET (parallel_workers)")
        return seconds

    def statement(self, limit: int = 10, where: str = "true", source: str = "items") -> str:
        query = "(SELECT embedding FROM queries WHERE id = :n::int)"
        return f"SELECT id FROM {source} WHERE {where} ORDER BY embedding <=> {query} LIMIT {limit}"

    def rate(self, statement: str, clients: int) -> float:
        seconds = 0 if self.flags.tiny else self.flags.seconds
        return pgbench(self.server, statement, len(self.queries), clients, seconds)

    def sample(self, statement: str) -> list[str]:
        return [statement.replace(":n", str(number)) for number in range(len(self.cosines))]

    def truth(self, limit: int = 10, where: str = "true") -> tuple[NDArray[Any], int]:
        """The cosine of each sampled query's last true row, and the number of its true rows."""
        ids: Any = slice(None)
        if where != "true":
            ids = self.value(f"SELECT coalesce(array_agg(id), '{{}}') FROM items WHERE {where}")
        count = min(limit, len(self.cosines[0, ids]))
        last = [np.partition(each[ids], -count)[-count] if count else 1 for each in self.cosines]
        return np.array(last), count

    def recall(self, statement: str, truth: tuple[NDArray[Any], int]) -> float:
        lasts, count = truth
        found = 0
        with self.server.connect() as connection:
            for each, cosines, last in zip(
                self.sample(statement), self.cosines, lasts, strict=True
            ):
                ids = [row for (row,) in connection.execute(each)]
                found += int(np.count_nonzero(cosines[ids] >= last - ROUNDING))
        return found / (count * len(lasts)) if count else 1

    def buffers(self, statement: str) -> float:
        explain = "EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) "
        plans = [self.value(explain + each)[0]["Plan"] for each in self.sample(statement)]
        return float(np.mean([p["Shared Hit Blocks"] + p["Shared Read Blocks"] for p in plans]))
