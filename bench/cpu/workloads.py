"""The data that the CPU is measured on, and the index that each gets."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.databases.data_sets import RowNumbers, Vectors, fashion_images, nearest_rows

_OWN_QUERIES = 1000
_TOPICS = 2000
_LATENT_COMPONENTS = 32


class Workload(NamedTuple):
    rows: int
    dimension: int
    by_product: bool
    lists: int
    subquantizers: int
    probes: int
    queries: int = 10_000
    judged_queries: int = 500  # the first, over which recall is taken

    def tiny(self) -> "Workload":
        return self._replace(rows=400, lists=4, probes=2, queries=30, judged_queries=10)


WORKLOADS = {
    "fashion": Workload(60_000, 784, False, lists=256, subquantizers=98, probes=8),
    "topics128": Workload(250_000, 128, False, lists=512, subquantizers=32, probes=16),
    "unit384": Workload(80_000, 384, True, lists=256, subquantizers=48, probes=16),
}


@dataclass
class Data:
    settings: Workload
    base: Vectors
    queries: Vectors
    truth: RowNumbers  # for the first queries


def _topics(rows: int, dimension: int, unit: bool) -> Vectors:
    """Overlapping topics in a few latent components, through a random map, with noise."""
    random = np.random.default_rng(1)

    def normal(*shape: int) -> Vectors:
        return random.standard_normal(shape, np.float32)

    topics = normal(_TOPICS, _LATENT_COMPONENTS)[random.integers(_TOPICS, size=rows)]
    spectrum = np.arange(1, _LATENT_COMPONENTS + 1, dtype=np.float32) ** -0.5
    latent = (topics + normal(rows, _LATENT_COMPONENTS)) * spectrum
    vectors = latent @ normal(_LATENT_COMPONENTS, dimension) + 0.3 * normal(rows, dimension)
    if unit:
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def make_data(name: str, settings: Workload, fashion: Path) -> Data:
    """Rows that are searched by product have unit length, so L2 finds their true neighbours."""
    if name == "fashion":
        base = fashion_images(fashion, "train", settings.rows)
        queries = fashion_images(fashion, "t10k", settings.queries)
    else:
        vectors = _topics(settings.queries + settings.rows, settings.dimension, settings.by_product)
        queries, base = np.split(vectors, [settings.queries])
    return Data(settings, base, queries, nearest_rows(base, queries[: settings.judged_queries]))


def read_data(path: Path) -> Data:
    """For L2. The last rows are the queries, and are repeated to fill a batch."""
    vectors = np.load(path).astype(np.float32)
    if vectors.ndim != 2 or len(vectors) < 10 * _OWN_QUERIES or vectors.shape[1] % 8 != 0:
        wanted = f"{10 * _OWN_QUERIES:,} rows or more, of a multiple of 8 components"
        raise ValueError(f"{path} has the shape {vectors.shape}, but must have {wanted}")
    base, asked = np.split(vectors, [-_OWN_QUERIES])
    rows, dimension = base.shape
    lists = 1 << rows.bit_length() // 2
    settings = Workload(rows, dimension, False, lists, dimension // 8, probes=16)
    queries = np.resize(asked, (settings.queries, dimension))
    return Data(settings, base, queries, nearest_rows(base, queries[: settings.judged_queries]))
