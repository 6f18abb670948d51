"""Indexes of gpuann and of Faiss, each with its settings, behind one way of searching."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import faiss
import gpuann
import numpy as np

from bench.cpu.workloads import Data
from bench.databases.data_sets import NEIGHBOURS, RowNumbers, Vectors
from bench.harness import prepared

FaissIndex = Any  # Faiss's stubs lack the attributes that it finds at run time

_CODEBOOK_ROWS = 8192  # twice as many as Faiss takes for 16 codewords
_PARALLEL_QUERIES, _PARALLEL_LISTS = 0, 1  # Faiss's parallel_mode


@dataclass
class Searcher:
    note: str

    # Binds the queries, the ids and the distances, outside the timed region.
    prepare: Callable[[Vectors, RowNumbers, Vectors], prepared.Call]

    # Comes before its calls, for settings that are kept in the index or in the process.
    enter: prepared.Call = lambda: None


def build_ours(context: gpuann.Context, data: Data, **options: Any) -> gpuann.Index:
    metric: gpuann.Metric = "ip" if data.settings.by_product else "l2"
    index = gpuann.Index(data.settings.dimension, device=context, metric=metric, **options)
    if options.get("kind") != "flat":
        index.train(data.base)
    index.add(data.base)
    return index


def ours(index: gpuann.Index, note: str = "", **options: Any) -> Searcher:
    return Searcher(note, prepared.searches(index, **options))


def _metric(data: Data) -> int:
    return int(faiss.METRIC_INNER_PRODUCT if data.settings.by_product else faiss.METRIC_L2)


def _filled(index: FaissIndex, data: Data) -> FaissIndex:
    index.train(data.base)
    index.add(data.base)
    return index


def build_flat(data: Data) -> FaissIndex:
    return _filled(faiss.IndexFlat(data.settings.dimension, _metric(data)), data)


def build_ivfpq(data: Data) -> FaissIndex:
    settings = data.settings
    lists = faiss.IndexFlat(settings.dimension, _metric(data))
    shape = settings.dimension, settings.lists, settings.subquantizers, 8
    return _filled(faiss.IndexIVFPQ(lists, *shape, _metric(data)), data)


def build_fast_scans(data: Data, lists: int) -> Iterator[tuple[str, FaissIndex]]:
    """Faiss's FastScan indexes of PQ and of RaBitQ, by name. Each re-ranks from the vectors."""
    dimension, metric = data.settings.dimension, _metric(data)
    vectors = build_flat(data)
    kmeans: Any = faiss.Kmeans(dimension, lists, niter=10, spherical=data.settings.by_product)
    kmeans.train(data.base)

    def quantizer(centroids: Vectors) -> FaissIndex:
        flat: FaissIndex = faiss.IndexFlat(dimension, metric)
        flat.add(centroids)
        return flat

    def refined(codes: FaissIndex) -> FaissIndex:
        codes.train(data.base[:: 1 + len(data.base) // _CODEBOOK_ROWS])
        codes.add(data.base)
        return faiss.IndexRefine(codes, vectors)

    for width, by_residual in (2, False), (4, False), (4, True):
        shape = dimension, lists, dimension // width, 4
        pq: FaissIndex = faiss.IndexIVFPQFastScan(quantizer(kmeans.centroids), *shape, metric)
        pq.by_residual = by_residual
        yield f"PQ {pq.M} x 4 bits{' of residuals' if by_residual else ''}", refined(pq)

    rotation: FaissIndex = faiss.RandomRotationMatrix(dimension, dimension)
    rotation.init(1)
    for bits in 1, 4:
        turned = quantizer(rotation.apply(kmeans.centroids))
        rabitq = faiss.IndexIVFRaBitQFastScan(turned, dimension, lists, metric, 32, True, bits)
        yield (
            f"RaBitQ {dimension} x {bits} bits",
            refined(faiss.IndexPreTransform(rotation, rabitq)),
        )


def export_codes(index: gpuann.Index) -> FaissIndex:
    """The IndexIVFPQ within an index that re-ranks, with the ids of the whole."""
    whole: FaissIndex = faiss.deserialize_index(np.frombuffer(index.to_bytes("faiss"), np.uint8))
    id_map = faiss.vector_to_array(whole.id_map)
    codes: FaissIndex = faiss.clone_index(faiss.extract_index_ivf(whole))
    for number in range(codes.nlist):
        if size := codes.invlists.list_size(number):
            ids = faiss.rev_swig_ptr(codes.invlists.get_ids(number), size)
            ids[:] = id_map[ids]
    return codes


def theirs(
    index: FaissIndex, threads: int, note: str = "", probes: int = 0, rerank: int = 0
) -> list[Searcher]:
    """Faiss with all the threads, and then its other ways to search for a single query."""

    def prepare(queries: Vectors, ids: RowNumbers, distances: Vectors) -> prepared.Call:
        vectors, results = faiss.swig_ptr(queries), (faiss.swig_ptr(distances), faiss.swig_ptr(ids))
        return functools.partial(index.search_c, len(queries), vectors, NEIGHBOURS, *results)

    def enter(used_threads: int, mode: int) -> None:
        faiss.omp_set_num_threads(used_threads)
        if probes:
            lists = faiss.extract_index_ivf(index)
            lists.nprobe, lists.parallel_mode = probes, mode
        if rerank:
            index.k_factor = rerank / NEIGHBOURS

    ways = {"": (threads, _PARALLEL_QUERIES)}
    if threads > 1:
        ways["one thread"] = 1, _PARALLEL_QUERIES
        if isinstance(index, faiss.IndexIVFPQ):
            ways["threads share the lists"] = threads, _PARALLEL_LISTS
    return [
        Searcher(", ".join(filter(None, (note, way))), prepare, functools.partial(enter, *setting))
        for way, setting in ways.items()
    ]
