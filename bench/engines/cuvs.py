"""cuVS as a peer, on indexes of its own: IVF-PQ and brute force; CAGRA; and IVF-RaBitQ."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator
from ctypes import c_float
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from bench.curves.frontier import Family
from bench.curves.measuring import Curves, SmallBatches, family, graph_steps, probe_steps
from bench.curves.reranking import by_torch, reranked
from bench.datasets.workloads import DEVICE, Data, Workloads, synchronize
from bench.engines import cuvs_binding as cuvs
from bench.engines import cuvs_rabitq as rabitq
from bench.harness.cells import GOALS, QUERIES, Cell
from bench.harness.results import Result
from bench.harness.timing import (
    Call,
    Prepare,
    awaited,
    fastest,
    search_recall,
    seconds,
    time_search,
)
from bench.serving.attributes import among, attributes_of, shared_condition

# (tables; the sums and the choice of lists)
_PRECISIONS = (("fp16", "fp16"), ("fp8", "fp16"), ("fp16", "fp32"), ("fp32", "fp32"))
_TRAINING_ROWS_A_LIST = 256
_WARM_UP_DIVISOR = 16  # of the rows and lists, in a build that loads the kernels

# By workload, the curves' indexes: (lists, as a multiple of the workload's; sub-quantizers; bits).
_CURVE_INDEXES = {
    "text384": ((4, 192, 5), (4, 96, 8)),
    "text768": ((4, 192, 5), (4, 96, 8), (4, 384, 5)),
    "text1536": ((4, 384, 5), (4, 192, 8)),
    "sift1m": ((4, 64, 5), (4, 32, 8), (4, 64, 8)),
    "deep20m": ((1, 48, 8), (2, 48, 5)),
    "embed1m": ((4, 192, 5), (4, 96, 8), (4, 384, 5)),
}
_CURVE_DEPTHS = (32, 16, 64, 128)  # a likely winner first, which cuts the others short

_CAGRA_WINDOWS = ((32, 1), (64, 1), (64, 2), (128, 2), (128, 4), (256, 4), (512, 8))  # and widths
_CAGRA_COMPONENTS_FOR_ONE_GRAPH = 16e8  # past this, a build takes most of a minute
_FILTERED_DEGREE, _FILTERED_WINDOWS = 32, ((32, 1), (64, 1), (128, 2), (256, 4), (512, 8))

_RABITQ_LIST_FACTORS, _RABITQ_BITS = (4, 1), (5, 8)


def _staged(search: Callable[..., Call]) -> Callable[..., Call]:
    """cuVS only queues work, and only on GPU memory. This adds the copies and the wait."""

    def prepare(queries: Tensor, ids: Tensor, distances: Tensor, **options: int) -> Call:
        if queries.device.type == DEVICE:
            return awaited(search(queries, ids, distances, **options))
        there = [torch.empty_like(buffer, device=DEVICE) for buffer in (queries, ids, distances)]
        queue_search = search(*there, **options)

        def call() -> None:
            there[0].copy_(queries, non_blocking=True)
            queue_search()
            distances.copy_(there[2])
            ids.copy_(there[1])

        return call

    return prepare


class _Shape(NamedTuple):
    """Of an IVF-PQ index."""

    metric: int
    lists: int
    subquantizers: int
    bits: int

    @staticmethod
    def of(data: Data) -> "_Shape":
        settings = data.settings
        metric = cuvs.L2 if settings.metric == "l2" else cuvs.INNER_PRODUCT
        return _Shape(metric, settings.lists, settings.subquantizers, settings.bits)


class Cuvs:
    def __init__(self, workloads: Workloads) -> None:
        self.version = cuvs.version()
        self._resources = cuvs.create_resources()
        self._curves = Curves(workloads, self._families)
        self._index = functools.cache(lambda name, shape: self._build(self._data(name).base, shape))
        self._data = functools.cache(lambda name: workloads.data(name).scaled())  # for fp16 sums

    def measure(self, cell: Cell) -> Result:
        if cell.part == "curves":
            return self._curves.measure(cell)
        data = self._data(cell.workload)
        if cell.part == "exact":
            return fastest(self._time_exact(each, cell) for each in (data, data.in_halves()))
        if cell.part == "build":
            return self._time_build(data, cell)
        index = self._index(cell.workload, _Shape.of(data))
        return fastest(
            time_search(self._usual_search(index, data, precision), data, cell, "/".join(precision))
            for precision in _PRECISIONS
        )

    def _time_exact(self, data: Data, cell: Cell) -> Result:
        index = cuvs.create("BruteForceIndex", data.base)
        metric = _Shape.of(data).metric, c_float()
        cuvs.prepare("BruteForceBuild", self._resources, data.base, *metric, index)()

        def search(*buffers: Tensor) -> Call:
            arguments = self._resources, index, *buffers, cuvs.Filter()
            return cuvs.prepare("BruteForceSearch", *arguments)

        return time_search(_staged(search), data, cell, str(data.base.dtype).removeprefix("torch."))

    def _time_build(self, data: Data, cell: Cell) -> Result:
        shape = _Shape.of(data)._replace(metric=cuvs.L2)
        few_rows = data.base[: len(data.base) // _WARM_UP_DIVISOR]
        self._build(few_rows, shape._replace(lists=shape.lists // _WARM_UP_DIVISOR))
        took = seconds(lambda: self._index(cell.workload, shape))  # no cell has asked for it yet
        search = self._usual_search(self._index(cell.workload, shape), data, _PRECISIONS[-1])
        return Result(took, search_recall(search, data, cell))

    def _families(self, unscaled: Data) -> Iterator[Family]:
        data = self._data(unscaled.source)
        halves = data.in_halves()
        for factor, subquantizers, bits in _CURVE_INDEXES[data.source]:
            shape = _Shape(cuvs.L2, factor * data.settings.lists, subquantizers, bits)
            for name, search in self._curve_searches(self._index(data.source, shape), halves):
                settings = f"{shape.lists} lists, PQ{subquantizers}x{bits}, {name}"
                yield family(search, data, settings, "probes", probe_steps(shape.lists))

    def _curve_searches(
        self, index: cuvs.Handle, halves: Data
    ) -> Iterator[tuple[str, Callable[..., Call]]]:
        """Its own re-ranking builds an index of the candidates, so PyTorch's is tried too."""
        for precision in _PRECISIONS[:2]:
            search, tables = (
                functools.partial(self._search, index, precision),
                f"{precision[0]} tables",
            )
            for depth in _CURVE_DEPTHS:
                yield (
                    f"{tables}, PyTorch re-ranks {depth}",
                    reranked(search, by_torch, halves, depth),
                )
            depth = _CURVE_DEPTHS[0]
            yield f"{tables}, cuVS re-ranks {depth}", reranked(search, self._refine, halves, depth)
            yield tables, _staged(search)

    def _build(self, base: Tensor, shape: _Shape) -> cuvs.Handle:
        params = cuvs.create(
            "IvfPqIndexParams",
            metric=shape.metric,
            n_lists=shape.lists,
            kmeans_trainset_fraction=min(0.5, _TRAINING_ROWS_A_LIST * shape.lists / len(base)),
            pq_dim=shape.subquantizers,
            pq_bits=shape.bits,
        )
        index = cuvs.create("IvfPqIndex")
        cuvs.prepare("IvfPqBuild", self._resources, params, base, index)()
        synchronize()
        return index

    def _usual_search(self, index: cuvs.Handle, data: Data, precision: tuple[str, str]) -> Prepare:
        return _staged(
            functools.partial(self._search, index, precision, probes=data.settings.probes)
        )

    def _search(
        self, index: cuvs.Handle, precision: tuple[str, str], *buffers: Tensor, probes: int
    ) -> Call:
        tables, sums = (cuvs.DATA_TYPES[name] for name in precision)
        params = cuvs.create(
            "IvfPqSearchParams",
            n_probes=probes,
            lut_dtype=tables,
            internal_distance_dtype=sums,
            coarse_search_dtype=sums,
            max_internal_batch_size=QUERIES,
        )
        return cuvs.prepare("IvfPqSearch", self._resources, params, index, *buffers)

    def _refine(self, data: Data, candidates: Tensor, ids: Tensor, distances: Tensor) -> Call:
        inputs = data.base, data.queries, candidates
        return cuvs.prepare("Refine", self._resources, *inputs, cuvs.L2, ids, distances)


class CuvsCagra:
    def __init__(self, workloads: Workloads) -> None:
        self.version = cuvs.version()
        self._resources = cuvs.create_resources()
        self._curves = Curves(workloads, self._families, SmallBatches.TUNED)
        self._workloads = workloads
        self._attributes = functools.cache(lambda name: attributes_of(workloads.data(name)))
        self._graph = functools.cache(
            lambda name: self._build(workloads.data(name).in_halves().base, _FILTERED_DEGREE)
        )

    def measure(self, cell: Cell) -> Result:
        return self._curves.measure(cell) if cell.part == "curves" else self._time_filtered(cell)

    def _time_filtered(self, cell: Cell) -> Result:
        """With the first window that reaches the recall, or else the widest."""
        _, passing = shared_condition(cell, self._attributes(cell.workload))
        data = among(self._workloads.data(cell.workload), passing, cell.k)
        data = replace(data, queries=data.in_halves().queries)
        for window, width in _FILTERED_WINDOWS:
            search = functools.partial(
                self._search,
                self._graph(cell.workload),
                window,
                width,
                iterations=0,  # its own choice
                allowed=cuvs.bitset(passing),
            )
            if search_recall(_staged(search), data, cell) >= GOALS[cell].recall:
                break
        return time_search(_staged(search), data, cell, f"itopk {window}, width {width}")

    def _families(self, data: Data) -> Iterator[Family]:
        if data.source == "sift1m":  # its components are bytes, and CAGRA is bound by reading them
            data = replace(data, base=data.base.byte(), queries=data.queries.byte())
        else:
            data = data.in_halves()
        for degree in (32, 64) if data.base.numel() <= _CAGRA_COMPONENTS_FOR_ONE_GRAPH else (32,):
            index = self._build(data.base, degree)
            for window, width in _CAGRA_WINDOWS:
                search = functools.partial(self._search, index, window, width)
                settings = f"degree {degree}, itopk {window}, width {width}"
                efforts = graph_steps(window, width)
                yield family(_staged(search), data, settings, "iterations", efforts)

    def _build(self, base: Tensor, degree: int) -> cuvs.Handle:
        view = cuvs.Handle("Dataset", base)
        cuvs.prepare("DatasetMakePaddedView", self._resources, base, ctypes.byref(view))()
        params = cuvs.create(
            "CagraIndexParams", intermediate_graph_degree=2 * degree, graph_degree=degree
        )
        index = cuvs.create("CagraIndex", view)
        cuvs.prepare("CagraBuild", self._resources, params, view, index)()
        synchronize()
        return index

    def _search(
        self,
        index: cuvs.Handle,
        window: int,
        width: int,
        *buffers: Tensor,
        iterations: int,
        allowed: cuvs.Filter | None = None,
    ) -> Call:
        params = cuvs.create(
            "CagraSearchParams",
            itopk_size=window,
            search_width=width,
            max_iterations=iterations,
            algo=cuvs.CAGRA_AUTO,
            hashmap_mode=cuvs.CAGRA_AUTO,
        )
        return cuvs.prepare(
            "CagraSearch", self._resources, params, index, *buffers, allowed or cuvs.Filter()
        )


class CuvsRabitq:
    def __init__(self, workloads: Workloads) -> None:
        self.version = cuvs.version()
        self._resources = cuvs.create_resources()
        self._curves = Curves(workloads, self._families)
        rabitq.library()  # if it does not compile, that is said once

    def measure(self, cell: Cell) -> Result:
        return self._curves.measure(cell)

    def _families(self, data: Data) -> Iterator[Family]:
        for factor, bits in itertools.product(_RABITQ_LIST_FACTORS, _RABITQ_BITS):
            lists = factor * data.settings.lists
            index = rabitq.Index(self._resources, data.base, lists, bits)
            synchronize()
            for name, mode in rabitq.MODES.items():
                search = _staged(functools.partial(index.prepare_search, mode=mode))
                settings = f"{lists} lists, {bits} bits, {name}"
                yield family(search, data, settings, "probes", probe_steps(lists))
