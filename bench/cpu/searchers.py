"""Indexes of gpuann and of Faiss, each with its settings, behind one way of searching."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import faiss

from bench import gpuann_binding as gpuann
from bench.cpu.workloads import Data
from bench.databases.data_sets import NEIGHBOURS, RowNumbers, Vectors

FaissIndex = Any  # Faiss's stubs lack the attributes that it finds at run time

_PARALLEL_QUERIES, _PARALLEL_LISTS = 0, 1  # Faiss's parallel_mode


@dataclass
class Searcher:
    note: str

    # Binds the queries, the ids and the distances, outside the timed region.
    prepare: Callable[[Vectors, RowNumbers, Vectors], gpuann.Call]

    # Comes before its calls, for settings that are kept in the index or in the process.
    enter: gpuann.Call = lambda: None


def build_ours(context: gpuann.Context, data: Data, **options: int) -> gpuann.Index:
    metric = gpuann.METRIC_INNER_PRODUCT if data.settings.by_product else gpuann.METRIC_L2
    index = context.create_index(data.settings.dimension, metric=metric, **options)
    if options.get("kind") != gpuann.KIND_FLAT:
        index.train(data.base)
    index.add(data.base)
    return index


def ours(index: gpuann.Index, note: str = "", **options: int) -> Searcher:
    def prepare(queries: Vectors, ids: RowNumbers, distances: Vectors) -> gpuann.Call:
        return index.prepare_search(queries, ids, distances, None, None, None, **options)

    return Searcher(note, prepare)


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


def build_fast_scan(data: Data, lists: FaissIndex, by_residual: bool) -> FaissIndex:
    """Two components a sub-code, on centroids that are trained already, with re-ranking."""
    shape = lists.d, lists.ntotal, lists.d // 2, 4
    codes = faiss.IndexIVFPQFastScan(lists, *shape, _metric(data))
    codes.by_residual = by_residual
    return _filled(faiss.IndexRefineFlat(codes), data)


def export_codes(index: gpuann.Index) -> FaissIndex:
    """The IndexIVFPQ within an index that re-ranks, with the ids of the whole."""
    whole: FaissIndex = faiss.deserialize_index(index.to_bytes(gpuann.FORMAT_FAISS))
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

    def prepare(queries: Vectors, ids: RowNumbers, distances: Vectors) -> gpuann.Call:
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
