"""Makes each workload's data on the device, once, and keeps it there."""

import functools
import gzip
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bench.datasets.truth import nearest_rows
from bench.harness.cells import QUERIES, SELECT_COLUMNS, WORKLOADS, Workload

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

_TINY_ROWS, _TINY_QUERIES, _TINY_LISTS, _TINY_PROBES, _TINY_COLUMNS = 2000, 40, 16, 4, 3000
_IDX_HEADER_BYTES = 16


@dataclass
class Data:
    settings: Workload
    base: Tensor
    queries: Tensor
    truth: Tensor  # for the first queries


def _learned_like(rows: int, dimension: int, latent: int) -> Tensor:
    """Synthetic unit vectors: overlapping topics of uneven size, through a random network."""

    def normal(*shape: int) -> Tensor:
        return torch.randn(*shape, device=DEVICE)

    topics = normal(2000, latent)
    popularity = torch.arange(1, 2001, device=DEVICE) ** -0.5
    spectrum = torch.arange(1, latent + 1, device=DEVICE) ** -0.5
    first, second, offset = normal(latent, 1024), normal(1024, dimension), normal(dimension)
    vectors = torch.empty(rows, dimension, device=DEVICE)
    for part in torch.split(vectors, 500_000):
        count = len(part)
        chosen = topics[torch.multinomial(popularity, count, replacement=True)]
        hidden = torch.tanh((chosen + normal(count, latent)) * spectrum @ first / 3)
        raw = hidden @ second / 20 + 0.3 * offset + 0.05 * normal(count, dimension)
        part.copy_(torch.nn.functional.normalize(raw, dim=1))
    return vectors


def _distinct_shuffled(descriptors: Path, rows: int) -> Tensor:
    distinct: Tensor = torch.unique(
        torch.from_numpy(np.load(descriptors)).to(DEVICE).float(), dim=0
    )
    if len(distinct) < rows:
        raise ValueError(f"the photos give {len(distinct)} descriptors, and {rows} are needed")
    return distinct[torch.randperm(len(distinct), device=DEVICE)[:rows]]


def _fashion_images(folder: Path, name: str, rows: int) -> Tensor:
    pixels = bytearray(gzip.decompress((folder / f"{name}-images-idx3-ubyte.gz").read_bytes()))
    images = torch.frombuffer(pixels, dtype=torch.uint8, offset=_IDX_HEADER_BYTES)
    return images.view(-1, 28 * 28)[:rows].to(DEVICE).float()


class Workloads:
    def __init__(
        self, descriptors: Callable[[], Path], fashion: Path, truth_queries: int, tiny: bool
    ) -> None:
        """`descriptors` waits for the file of SIFT descriptors. `tiny` shrinks everything."""
        self._descriptors, self._fashion = descriptors, fashion
        self._truth_queries, self._tiny = truth_queries, tiny
        self._queries = _TINY_QUERIES if tiny else QUERIES
        self.data = functools.cache(self._make)

    @functools.cached_property
    def matrix(self) -> Tensor:
        """The input of k-selection."""
        torch.manual_seed(1)
        columns = _TINY_COLUMNS if self._tiny else SELECT_COLUMNS
        matrix = torch.rand(self._queries, columns, device=DEVICE)
        synchronize()
        return matrix

    def _make(self, name: str) -> Data:
        settings = WORKLOADS[name]
        if self._tiny:
            settings = settings._replace(rows=_TINY_ROWS, lists=_TINY_LISTS, probes=_TINY_PROBES)
        vectors = self._queries_then_rows(name, settings.rows)
        queries, base = vectors[: self._queries], vectors[self._queries :]
        truth = nearest_rows(base, queries[: self._truth_queries])
        synchronize()
        torch.cuda.empty_cache()  # the libraries allocate for themselves
        return Data(settings, base, queries, truth)

    def _queries_then_rows(self, name: str, rows: int) -> Tensor:
        torch.manual_seed(1)
        if name == "sift1m":
            return _distinct_shuffled(self._descriptors(), self._queries + rows)
        if name == "fashion":
            files = ("t10k", self._queries), ("train", rows)
            return torch.cat([_fashion_images(self._fashion, *file) for file in files])
        dimension, latent = {"embed1m": (768, 96), "deep20m": (96, 32)}[name]
        return _learned_like(self._queries + rows, dimension, latent)


def synchronize() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
