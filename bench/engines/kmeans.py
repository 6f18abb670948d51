"""Each engine's ways of running k-means on rows that are in GPU memory."""

import contextlib
import ctypes
import functools
import importlib
from typing import Any

import gpuann
import torch
from torch import Tensor

from bench.datasets.workloads import DEVICE, Workloads
from bench.engines import cuvs_binding as cuvs
from bench.harness.cells import Cell
from bench.harness.results import Result
from bench.toolbox.clustering import Effort, Method, clusters_of, sample, time_kmeans, timed_fit

_Clusters = tuple[Tensor, Tensor]  # the centroids and the labels


def time_our_kmeans(context: gpuann.Context, base: Tensor, cell: Cell) -> Result:
    """Its value, and its first fit, are those of the defaults."""

    def cluster(rows: Tensor, clusters: int, effort: Effort | None = None) -> _Clusters:
        sample_rows, iterations = effort or (None, None)
        return gpuann.kmeans(
            rows, clusters, iterations=iterations, sample_rows=sample_rows, device=context
        )

    result = time_kmeans({"L2": cluster}, base, cell)
    usual = timed_fit(base, lambda: cluster(base, clusters_of(base, cell)), "the defaults")
    return Result(usual.ms, note=result.note, fits=[usual, *result.fits])


class FaissKmeans:
    """Its Clustering takes host memory alone. Its k-means for PyTorch keeps the rows in place."""

    def __init__(self, workloads: Workloads) -> None:
        self._faiss = importlib.import_module("faiss")
        self._for_torch = importlib.import_module("faiss.contrib.torch.clustering")
        self.version = str(self._faiss.__version__)
        self._workloads = workloads
        self._resources = self._faiss.StandardGpuResources() if DEVICE == "cuda" else None
        self._dtypes = (torch.float32, torch.float16) if self._resources else (torch.float32,)

    def measure(self, cell: Cell) -> Result:
        methods: dict[str, Method] = {
            f"for PyTorch in {dtype}".replace("torch.", ""): functools.partial(self._on_gpu, dtype)
            for dtype in self._dtypes
        }
        methods["Clustering"] = self._from_host
        return time_kmeans(methods, self._workloads.data(cell.workload).base, cell)

    def _nearest(self, rows: Tensor, centroids: Tensor) -> Any:
        centroids = centroids.to(rows.dtype)
        if self._resources:
            return self._faiss.knn_gpu(self._resources, rows, centroids, 1)
        return self._faiss.knn(rows, centroids, 1)

    def _on_gpu(self, dtype: torch.dtype, base: Tensor, clusters: int, effort: Effort) -> _Clusters:
        """Distances are found in `dtype`, and sums in float32."""
        rows = self._for_torch.DatasetAssign(sample(base, effort.rows))
        rows.perform_search = functools.partial(self._nearest, rows.x.to(dtype))
        with contextlib.redirect_stdout(None):  # it prints a line, whatever it is told
            centroids = self._for_torch.kmeans(clusters, rows, effort.iterations, verbose=False)
        return centroids, self._nearest(base.to(dtype), centroids)[1].flatten()

    def _from_host(self, base: Tensor, clusters: int, effort: Effort) -> _Clusters:
        dimension = base.shape[1]
        fitting = self._faiss.Clustering(dimension, clusters)
        fitting.niter = effort.iterations
        fitting.min_points_per_centroid = 1
        fitting.max_points_per_centroid = len(base) // clusters + 1  # it takes the whole sample
        if self._resources:
            index = self._faiss.GpuIndexFlatL2(self._resources, dimension)
        else:
            index = self._faiss.IndexFlatL2(dimension)
        fitting.train(sample(base, effort.rows).cpu().numpy(), index)
        centroids = torch.from_numpy(self._faiss.vector_to_array(fitting.centroids))
        centroids = centroids.view(clusters, dimension).to(DEVICE)
        return centroids, self._nearest(base, centroids)[1].flatten()


class CuvsKmeans:
    def __init__(self, workloads: Workloads) -> None:
        self.version = cuvs.version()
        self._workloads, self._resources = workloads, cuvs.create_resources()

    def measure(self, cell: Cell) -> Result:
        methods: dict[str, Method] = {
            "balanced": functools.partial(self._cluster, hierarchical=True),
            "from random rows": functools.partial(self._cluster, init=cuvs.KMEANS_RANDOM),
            "from k-means||": functools.partial(self._cluster, init=cuvs.KMEANS_PLUS_PLUS),
        }
        return time_kmeans(methods, self._workloads.data(cell.workload).base, cell)

    def _cluster(self, base: Tensor, clusters: int, effort: Effort, **how: int) -> _Clusters:
        steps = dict.fromkeys(("max_iter", "hierarchical_n_iters"), effort.iterations)
        params = cuvs.create("KMeansParams", n_clusters=clusters, **steps, **how)
        centroids = torch.empty(clusters, base.shape[1], device=DEVICE)
        labels = torch.empty(len(base), dtype=torch.int32, device=DEVICE)
        inertia, iterations = ctypes.byref(ctypes.c_double()), ctypes.byref(ctypes.c_int())
        rows, first = sample(base, effort.rows), (self._resources, params)
        cuvs.prepare("KMeansFit", *first, rows, None, centroids, inertia, iterations)()
        outputs = labels, ctypes.c_bool(False), inertia
        cuvs.prepare("KMeansPredict", *first, base, None, centroids, *outputs)()
        return centroids, labels
