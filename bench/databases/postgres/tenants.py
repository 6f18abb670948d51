"""The table of a multi-tenant service, and what can be measured of a query on it."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.databases.postgres.loading import copy_vectors
from bench.databases.postgres.server import Server
from bench.databases.postgres.trial import pgbench

# Tenant n has the share SHARES[n] of the rows, and tenant 0 the rest.
SHARES = {1: 0.1, 2: 0.01, 3: 0.001}
HELD_OUT = 10_000  # passages, and as many questions, which end a file of the cache
RECALL_QUERIES = 100
PIECE_ROWS = 50_000
NOISE = 0.3  # of a row's copies, over its length
NOISE_ROWS = 2 * PIECE_ROWS
ROUNDING = 1e-6  # of a cosine


class Case(NamedTuple):
    limit: int = 10
    where: str = "true"


def read_vectors(file: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """The rows and the queries."""
    found = np.load(file, mmap_mode="r")
    if file.suffix == ".npz":
        return found["base"], found["queries"]
    return found[: -2 * HELD_OUT], found[-2 * HELD_OUT : -HELD_OUT]


def lengths(vectors: NDArray[Any]) -> Any:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def unit(vectors: NDArray[Any]) -> NDArray[np.float32]:
    result = np.array(vectors, np.float32)
    result /= lengths(result)[:, None]
    return result


class Tenants:
    """`near` gives each tenant rows at random, and `far` those farthest from the queries."""

    def __init__(self, server: Server, flags: argparse.Namespace) -> None:
        self.server, self.flags = server, flags
        self.element = np.float16 if flags.halves else np.float32
        self._base, queries = read_vectors(flags.vectors)
        self.rows: int = flags.rows or len(self._base)
        dimensions = self._base.shape[1]
        if self.rows > len(self._base):  # each will be read several times
            self._base = unit(self._base)
            shape = min(NOISE_ROWS, self.rows), dimensions
            self._noise = np.random.default_rng(0).standard_normal(shape, np.float32)
            self._noise *= NOISE / dimensions**0.5
        # The quarter that lies most along one direction, so that a tenant can be far from them all.
        queries = unit(queries)
        self._direction = queries[0]
        chosen = np.argsort(-(queries @ self._direction))[: len(queries) // 4]
        self.queries = queries[np.sort(chosen)].astype(self.element)
        self._cosines = np.empty((min(RECALL_QUERIES, len(chosen)), self.rows), np.float32)
        self._truths: dict[Case, tuple[NDArray[Any], int]] = {}
        kind = "halfvec" if flags.halves else "vector"
        self.column = f"embedding {kind}({dimensions}) STORAGE PLAIN"
        self.key = f"embedding {kind}_cosine_ops"
        self.connection = server.connect()

    def value(self, statement: str) -> Any:
        return self.connection.execute(statement).fetchall()[0][0]

    def vectors(self, ids: NDArray[Any]) -> NDArray[Any]:
        """Fewer rows than the file has are spread over it. More are copies, each with its noise."""
        if self.rows <= len(self._base):
            piece = unit(self._base[ids * len(self._base) // self.rows])
        else:
            copies, originals = np.divmod(ids, len(self._base))
            noises = (originals + 7919 * copies)[copies > 0] % len(self._noise)
            piece = self._base[originals]
            piece[copies > 0] += self._noise[noises]
        return piece.astype(self.element, copy=False)

    def _copy_rows(self) -> None:
        asked = unit(self.queries[: len(self._cosines)])

        def copy_piece(first: int) -> None:
            stored = self.vectors(np.arange(first, min(first + PIECE_ROWS, self.rows)))
            piece = stored.astype(np.float32, copy=False)
            self._cosines[:, first : first + len(piece)] = asked @ piece.T / lengths(piece)
            with self.server.connect() as connection:
                copy_vectors(connection, "items", stored, first)

        with ThreadPoolExecutor(self.flags.processors) as pool:
            list(pool.map(copy_piece, range(0, self.rows, PIECE_ROWS)))

    def _tenant_columns(self) -> str:
        along = f"embedding <#> '{self._direction.tolist()}'"
        cuts = np.cumsum(list(SHARES.values())[::-1])
        sample = self.vectors(np.arange(0, self.rows, 1 + self.rows // (4 * PIECE_ROWS)))
        limits = -np.quantile(sample @ self._direction, cuts)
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

    def load(self) -> None:
        execute = self.connection.execute
        execute("CREATE EXTENSION gpuann CASCADE; CREATE EXTENSION pg_prewarm")
        has_tenants = "queries" in self.flags.parts
        self._further = ", far, near" if has_tenants else ""
        tenants = self._tenant_columns() if has_tenants else ""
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
        execute(f"ALTER TABLE items SET (parallel_workers = {self.flags.processors - 1})")
        ours = f"{self._further}) WITH (vector_storage = {self.flags.storage}"
        began = time.perf_counter()
        execute(
            f"CREATE INDEX contender ON items USING {method} "
            f"({self.key}{ours if method == 'gpuann' else ''})"
        )
        seconds = time.perf_counter() - began
        execute("ALTER TABLE items RESET (parallel_workers)")
        return seconds

    def statement(self, case: Case, source: str = "items") -> str:
        order = "embedding <=> (SELECT embedding FROM queries WHERE id = :n::int)"
        return f"SELECT id FROM {source} WHERE {case.where} ORDER BY {order} LIMIT {case.limit}"

    def rate(self, statement: str, clients: int) -> float:
        """One client is warm at once, and goes without the second that is left out of a run."""
        seconds = 0 if self.flags.tiny else max(1, self.flags.seconds - (clients == 1))
        return pgbench(self.server, statement, len(self.queries), clients, seconds)

    def sample(self, case: Case) -> list[str]:
        return [self.statement(case).replace(":n", str(n)) for n in range(len(self._cosines))]

    def truth(self, case: Case) -> tuple[NDArray[Any], int]:
        """The cosine of each sampled query's last true row, and the number of its true rows."""
        if case not in self._truths:
            passing = f"SELECT coalesce(array_agg(id), '{{}}') FROM items WHERE {case.where}"
            ids: Any = slice(None) if case.where == "true" else np.array(self.value(passing), int)
            count = min(case.limit, len(self._cosines[0, ids]))
            last = [np.partition(row[ids], -count)[-count] if count else 1 for row in self._cosines]
            self._truths[case] = np.array(last), count
        return self._truths[case]

    def recall_of(self, case: Case, answers: list[list[int]]) -> float:
        """Of the ids that the sampled queries found."""
        lasts, count = self.truth(case)
        found = sum(
            int(np.count_nonzero(cosines[ids] >= last - ROUNDING))
            for ids, cosines, last in zip(answers, self._cosines, lasts, strict=True)
        )
        return found / (count * len(lasts)) if count else 1

    def recall(self, case: Case) -> float:
        def ask(share: NDArray[Any]) -> list[list[int]]:
            with self.server.connect() as connection:
                return [[row for (row,) in connection.execute(each)] for each in share.tolist()]

        with ThreadPoolExecutor(self.flags.processors) as pool:
            shares = pool.map(ask, np.array_split(self.sample(case), self.flags.processors))
            return self.recall_of(case, [answer for share in shares for answer in share])

    def buffers(self, case: Case) -> float:
        explain = "EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) "
        plans = [self.value(explain + each)[0]["Plan"] for each in self.sample(case)[::5]]
        return float(np.mean([p["Shared Hit Blocks"] + p["Shared Read Blocks"] for p in plans]))
