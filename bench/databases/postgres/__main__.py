"""Compares gpuann with pgvector's hnsw and ivfflat, in one throwaway PostgreSQL server.

Each index is searched with its cheapest setting that reaches a recall@10 of 0.95.
"""

import argparse
import functools
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psycopg

from bench.databases import data_sets
from bench.databases.data_sets import DataSet
from bench.databases.postgres.contenders import Contender, contenders, least_sufficient
from bench.databases.postgres.report import MANY_CLIENTS, RECALL, Result, markdown
from bench.databases.postgres.server import Server, Settings, private_installation
from bench.databases.postgres.trial import (
    COSINE,
    L2,
    PROCESSORS,
    SERVER_SETTINGS,
    TINY_SETTINGS,
    Client,
    Trial,
)
from bench.datasets.photo_sift import write_descriptors

# name: (rows, metric)
DATA_SETS = {"fashion": (60_000, L2), "sift1m": (1_000_000, L2), "embed1m": (250_000, COSINE)}
METHODS = list(contenders(rows=1))
TINY_ROWS, TINY_QUERIES = 300, 8

_BEGAN = time.monotonic()


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m bench.databases.postgres", description=__doc__
    )
    add = parser.add_argument
    add("--pg-config", default="pg_config", help="of a PostgreSQL with pgvector, which is copied")
    add("--staged", type=Path, help="a DESTDIR of `make install-postgres`, if gpuann is not in it")
    add("--data", nargs="+", choices=DATA_SETS, default=["fashion"], help="default: fashion")
    add("--indexes", nargs="+", choices=METHODS, default=METHODS, help="default: all")
    add("--queries", type=int, default=1000, help="distinct ones, and a batch (default: 1000)")
    add("--seconds", type=int, default=3, help="of each pgbench run (default: 3)")
    add("--fashion", type=Path, default=data_sets.FASHION_FOLDER, help="its files")
    add("--photos", type=Path, default=Path("/usr/share/backgrounds"), help="sift1m's .jpg files")
    add("--cache", type=Path, help="folder that keeps the SIFT descriptors between runs")
    add("--tiny", action="store_true", help="a few rows and queries, to check the set-up")
    flags = parser.parse_args()
    if not 1 <= flags.queries <= 10_000:
        parser.error(f"--queries is {flags.queries}, and must be 1 to 10000")
    if flags.seconds < 1:
        parser.error(f"--seconds is {flags.seconds}, and must be at least 1")
    return flags


def say(text: str) -> None:
    print(f"[{time.monotonic() - _BEGAN:4.0f} s] {text}", file=sys.stderr, flush=True)


def sift_descriptors(photos: Path, cache: Path) -> Path:
    descriptors = cache / "sift_descriptors.npy"
    if not descriptors.exists():
        cache.mkdir(parents=True, exist_ok=True)
        # In a process of its own, since it lowers its priority for good.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(write_descriptors, photos, descriptors).result()
    return descriptors


def make_data(name: str, flags: argparse.Namespace) -> DataSet:
    rows, count = (TINY_ROWS, TINY_QUERIES) if flags.tiny else (DATA_SETS[name][0], flags.queries)
    if name == "fashion":
        return data_sets.fashion(flags.fashion, rows, count)

    from bench.datasets import truth, workloads  # these need PyTorch

    with tempfile.TemporaryDirectory() as temporary:
        descriptors = functools.partial(
            sift_descriptors, flags.photos, flags.cache or Path(temporary)
        )
        whole = workloads.Workloads(descriptors, flags.fashion, 1, flags.tiny).data(name)
    base, queries = whole.base[:rows], whole.queries[:count]
    tensors = base, queries, truth.nearest_rows(base, queries)
    return DataSet(name, *(tensor.cpu().numpy() for tensor in tensors))


def prepare(server: Server) -> str:
    """Starts the search process, as a server in use has it, and describes the set-up."""
    with server.connect() as connection:
        execute = connection.execute
        execute("CREATE EXTENSION gpuann CASCADE; CREATE EXTENSION pg_prewarm")
        execute("CREATE TEMPORARY TABLE points AS SELECT '[1]'::vector(1) AS point")
        began = time.perf_counter()
        execute("CREATE INDEX ON points USING gpuann (point); SET enable_seqscan = off")
        execute("SELECT * FROM points ORDER BY point <-> '[0]' LIMIT 1")
        seconds = time.perf_counter() - began
        [(device, reason)] = execute("SELECT device, fallback_reason FROM gpuann_process")
        [(version,)] = execute("SHOW server_version")
        [(pgvector,)] = execute("SELECT extversion FROM pg_extension WHERE extname = 'vector'")
    if os.environ.get("GPUANN_REQUIRE_GPU") == "1" and device == "cpu":
        raise SystemExit(f"GPUANN_REQUIRE_GPU is 1, but {reason}")
    return (
        f"PostgreSQL {version} with fsync off, pgvector {pgvector}, {PROCESSORS} processors. "
        f"gpuann is on {device}{f' ({reason})' if reason else ''}, and started in {seconds:.1f} s."
    )


def tune(trial: Trial, client: Client, contender: Contender) -> Settings:
    """The fastest settings that reach the recall, or failing that the most thorough."""

    def turn_knob(variant: Settings) -> Settings | None:
        @functools.cache
        def suffices(value: int) -> bool:
            return trial.recall(client, {contender.knob: value} | variant) >= RECALL

        value = least_sufficient(suffices, contender.least, contender.most)
        return {contender.knob: value} | variant if suffices(value) else None

    sufficient = list(filter(None, map(turn_knob, contender.variants)))
    if len(sufficient) > 1:
        return max(sufficient, key=lambda settings: trial.rate(client, settings, 1, seconds=0))
    return (
        sufficient[0] if sufficient else {contender.knob: contender.most} | contender.variants[-1]
    )


def measure(trial: Trial, data: DataSet, method: str, seconds: int) -> Iterator[Result]:
    contender = contenders(len(data.base))[method]
    built = trial.build(method, contender.options)
    say(f"built {method} in {built[0]:.1f} s")

    def result(name: str, client: Client, settings: Settings) -> Result:
        recall, one = trial.recall(client, settings), trial.rate(client, settings, 1, seconds)
        many = (
            trial.rate(client, settings, MANY_CLIENTS, seconds) if client is trial.single else None
        )
        return Result(data.name, name, *built, settings, recall, one, many)

    yield result(method, trial.single, tune(trial, trial.single, contender))
    if method == "gpuann":
        yield result("gpuann_search", trial.batch, tune(trial, trial.batch, contender))
        yield result("gpuann, untuned", trial.single, {})


def compare(server: Server, name: str, flags: argparse.Namespace, results: list[Result]) -> bool:
    """Adds one data set's results. False if an index failed; the others are measured still."""
    data = make_data(name, flags)
    trial = Trial(server, data, DATA_SETS[name][1])
    trial.load()
    say(f"loaded {len(data.base):,} rows of {name}")
    succeeded = True
    for method in flags.indexes:
        try:
            for result in measure(trial, data, method, 0 if flags.tiny else flags.seconds):
                results.append(result)
                say(" | ".join(result.cells()))
        except (psycopg.Error, RuntimeError) as error:
            succeeded = False
            say(f"{method} failed: {error}\n{server.log.read_text()[-2000:]}")
    return succeeded


def main() -> int:
    flags = parse_flags()
    results: list[Result] = []
    settings = SERVER_SETTINGS | (TINY_SETTINGS if flags.tiny else {})
    with (
        private_installation(flags.pg_config, flags.staged) as installation,
        Server(installation, "data", settings) as server,
    ):
        say(about := prepare(server))
        try:
            successes = [compare(server, name, flags, results) for name in flags.data]
        finally:
            print(f"{about}\n\n{markdown(results)}", flush=True)
    return 0 if all(successes) else 1


if __name__ == "__main__":
    sys.exit(main())
