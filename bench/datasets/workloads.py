"""Makes each workload's data on the device, once, and keeps it there."""

import ctypes
import functools
import gzip
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bench.datasets.text import Embeddings
from bench.datasets.truth import nearest_rows
from bench.harness.cells import (
    QUERIES,
    SELECT_COLUMNS,
    SHAPES,
    TEXT_WORKLOADS,
    TINY_QUERIES,
    TINY_ROWS,
    WORKLOADS,
    Workload,
)

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

_TINY_LISTS, _TINY_PROBES, _TINY_COLUMNS = 16, 4, 3000
_SHAPE_TRUTH_QUERIES = 2000
_GAUSSIAN_DIMENSION = 128
_IDX_HEADER_BYTES = 16


@dataclass
class Data:
    settings: Workload
    base: Tensor
    queries: Tensor
    truth: Tensor  # for the first queries
    source: str = ""  # the same for workloads that have the same rows
    questions: Tensor | None = None  # of text: queries that are unlike the rows
    sources: Tensor | None = None  # of text: each row's package

    def scaled(self) -> "Data":
        """To about unit length, by a power of two, so that distances fit float16."""
        scale = 2.0 ** -round(math.log2(self.queries.norm(dim=1).max().item()))
        if scale == 1:
            return self
        return replace(self, base=self.base * scale, queries=self.queries * scale)

    def in_halves(self) -> "Data":
        scaled = self.scaled()
        return replace(self, base=scaled.base.half(), queries=scaled.queries.half())


def normal(*shape: int) -> Tensor:
    return torch.randn(*shape, device=DEVICE)


class Topics:
    """Synthetic unit vectors: overlapping topics of uneven size, through a random network."""

    def __init__(self, dimension: int) -> None:
        torch.manual_seed(1)
        self._dimension, latent = dimension, 32 if dimension < 384 else 96
        self._topics = normal(2000, latent)
        self._popularity = torch.arange(1, 2001, device=DEVICE) ** -0.5
        self._spectrum = torch.arange(1, latent + 1, device=DEVICE) ** -0.5
        self._layers = normal(latent, 1024), normal(1024, dimension), normal(dimension)

    def draw(self, rows: int) -> Tensor:
        first, second, offset = self._layers
        vectors = torch.empty(rows, self._dimension, device=DEVICE)
        for part in torch.split(vectors, 500_000):
            chosen = self._topics[torch.multinomial(self._popularity, len(part), replacement=True)]
            hidden = torch.tanh((chosen + normal(*chosen.shape)) * self._spectrum @ first / 3)
            raw = hidden @ second / 20 + 0.3 * offset + 0.05 * normal(*part.shape)
            part.copy_(torch.nn.functional.normalize(raw, dim=1))
        return vectors


def _crowded(queries: Tensor, crowds: int) -> Tensor:
    """Each query moves most of the way to one of the first few."""
    centres = queries[torch.arange(len(queries), device=DEVICE) % crowds]
    return torch.lerp(queries, centres, 0.9)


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
        self,
        descriptors: Callable[[], Path],
        fashion: Path,
        truth_queries: int,
        tiny: bool,
        cache: Path | None = None,
        embeddings: Embeddings | None = None,
    ) -> None:
        """`descriptors` waits for the file of SIFT descriptors. `tiny` shrinks everything.

        The folder `cache` shares the true neighbours with other processes. The text workloads
        need `embeddings`, which must have been made.
        """
        self._descriptors, self._fashion, self._embeddings = descriptors, fashion, embeddings
        self._truth_queries, self._tiny, self._cache = truth_queries, tiny, cache
        self.queries = TINY_QUERIES if tiny else QUERIES
        self.data = functools.cache(self._make)
        self._vectors = functools.cache(self._queries_then_rows)

    @functools.cached_property
    def matrix(self) -> Tensor:
        """The input of k-selection."""
        torch.manual_seed(1)
        columns = _TINY_COLUMNS if self._tiny else SELECT_COLUMNS
        matrix = torch.rand(self.queries, columns, device=DEVICE)
        synchronize()
        return matrix

    def settings(self, name: str) -> Workload:
        full = (WORKLOADS | SHAPES)[name]
        tiny = full._replace(rows=TINY_ROWS, lists=_TINY_LISTS, probes=_TINY_PROBES)
        return tiny if self._tiny else full

    def _make(self, name: str) -> Data:
        settings = self.settings(name)
        source = f"{settings.dimension}d" if name in SHAPES else name
        questions = sources = None
        if name in TEXT_WORKLOADS:
            assert self._embeddings is not None
            base, queries, questions = self._embeddings.vectors(name, DEVICE)
            sources = self._embeddings.sources(DEVICE)
        else:
            vectors = self._vectors(source, settings.rows)
            queries, base = vectors[: self.queries], vectors[self.queries :]
        if settings.crowds:
            queries = _crowded(queries, settings.crowds)
        judged = min(self._truth_queries, _SHAPE_TRUTH_QUERIES if name in SHAPES else QUERIES)
        truth = self._truth(base, queries[:judged])
        synchronize()
        torch.cuda.empty_cache()  # the libraries allocate for themselves
        return Data(settings, base, queries, truth, source, questions, sources)

    def _truth(self, base: Tensor, queries: Tensor) -> Tensor:
        if self._cache is None:
            return nearest_rows(base, queries)
        file = self._cache / f"truth_{_fingerprint(base)}_{_fingerprint(queries)}.npy"
        if not file.exists():
            partial = file.with_suffix(".partial.npy")
            np.save(partial, nearest_rows(base, queries).cpu().numpy())
            partial.replace(file)
        return torch.from_numpy(np.load(file)).to(DEVICE)

    def _queries_then_rows(self, source: str, rows: int) -> Tensor:
        torch.manual_seed(1)
        if source == "sift1m":
            return _distinct_shuffled(self._descriptors(), self.queries + rows)
        if source == "fashion":
            files = ("t10k", self.queries), ("train", rows)
            return torch.cat([_fashion_images(self._fashion, *file) for file in files])
        if source == "gauss1m":
            return normal(self.queries + rows, _GAUSSIAN_DIMENSION)
        dimension = {"embed1m": 768, "deep20m": 96}.get(source) or int(source.removesuffix("d"))
        return Topics(dimension).draw(self.queries + rows)


def _fingerprint(vectors: Tensor) -> str:
    sample = vectors[:: max(1, len(vectors) // 100)].cpu().numpy()
    return f"{len(vectors)}-{zlib.crc32(sample.tobytes()):x}"


def address(tensor: Tensor) -> ctypes.c_void_p:
    """Of a contiguous tensor, which it keeps alive."""
    pointer = ctypes.c_void_p(tensor.data_ptr())
    pointer.__dict__["owner"] = tensor
    return pointer


def synchronize() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
