"""Times an engine's k-means at growing efforts, and finds the error that each reaches.

A time covers drawing the sample, fitting the centroids and labelling all the rows. The error is the
mean squared distance of all the rows from the centroids that their labels name.
"""

import functools
import itertools
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from bench.datasets.workloads import synchronize
from bench.harness.cells import Cell
from bench.harness.results import Fit, Result
from bench.harness.timing import describe_error


class Effort(NamedTuple):
    rows: int  # of the sample
    iterations: int


# From the rows, the number of clusters and the effort, to the centroids and the labels.
Method = Callable[[Tensor, int, Effort], tuple[Tensor, Tensor]]

# (rows of the sample for each cluster, iterations)
_EFFORTS = (
    *((32, 5), (64, 5), (64, 10), (128, 10), (256, 10)),
    *((256, 20), (1024, 10), (1024, 20), (1024, 40)),
)
_BUDGET_SECONDS = 12  # for one engine in one cell; no fit starts after it
_TWICE_BELOW_MS = 200
_FEWEST_ROWS_A_CLUSTER = 40  # a small workload gets fewer clusters
_WARM_UP_ROWS, _WARM_UP_CLUSTERS = 4096, 32

# So that the budget goes to an engine's best methods, one is given up once its last fit was costly,
# and another has reached the same error this many times as fast.
_COSTLY_MS, _COSTLY_RATIO, _SAME_ERROR = 300, 1.3, 1.001


def sample(base: Tensor, rows: int) -> Tensor:
    if rows >= len(base):
        return base
    torch.manual_seed(1)
    return base[torch.randperm(len(base), device=base.device)[:rows]]


def clusters_of(base: Tensor, cell: Cell) -> int:
    return min(cell.k, len(base) // _FEWEST_ROWS_A_CLUSTER)


def _error(base: Tensor, centroids: Tensor, labels: Tensor) -> float:
    blocks = zip(base.split(1 << 17), labels.long().split(1 << 17), strict=True)
    sums = (centroids[own].sub_(rows).square_().sum().item() for rows, own in blocks)
    return sum(sums) / len(base)


def timed_fit(base: Tensor, cluster: Callable[[], tuple[Tensor, Tensor]], settings: str) -> Fit:
    """A short one is run twice, and the faster counts."""

    def once() -> Fit:
        synchronize()
        began = time.perf_counter()
        found = cluster()
        synchronize()
        return Fit(1e3 * (time.perf_counter() - began), _error(base, *found), settings)

    first = once()
    return min(first, once()) if first.ms < _TWICE_BELOW_MS else first


def _efforts(rows: int, clusters: int) -> Iterator[Effort]:
    yield from dict.fromkeys(Effort(min(each * clusters, rows), steps) for each, steps in _EFFORTS)


def _is_beaten(method: str, fits: dict[str, list[Fit]]) -> bool:
    others = [fit for name, own in fits.items() if name != method for fit in own]
    return any(
        last.ms > max(_COSTLY_MS, other.ms * _COSTLY_RATIO)
        and other.error <= last.error * _SAME_ERROR
        for last, other in itertools.product(fits[method][-1:], others)
    )


def time_kmeans(methods: dict[str, Method], base: Tensor, cell: Cell) -> Result:
    """Its value is the time of the fit with the lowest error. A failure costs only that method."""
    clusters, methods = clusters_of(base, cell), dict(methods)
    fits: dict[str, list[Fit]] = {name: [] for name in methods}
    notes = []

    def attempt(name: str, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            notes.append(f"{name} failed, as {describe_error(error)}")
            del methods[name]

    def fit(name: str, effort: Effort) -> None:
        settings = f"{name}, {effort.iterations} iterations on {effort.rows} rows"
        fits[name].append(timed_fit(base, lambda: methods[name](base, clusters, effort), settings))

    few = base[:_WARM_UP_ROWS]
    for name, method in list(methods.items()):
        attempt(name, functools.partial(method, few, _WARM_UP_CLUSTERS, Effort(len(few) // 2, 2)))
    deadline = time.monotonic() + _BUDGET_SECONDS
    for effort, name in itertools.product(_efforts(len(base), clusters), list(methods)):
        if time.monotonic() > deadline:
            notes.append(f"stopped after {_BUDGET_SECONDS} s")
            break
        if name in methods and not _is_beaten(name, fits):
            attempt(name, functools.partial(fit, name, effort))
    every = list(itertools.chain(*fits.values()))
    best = min(every, key=lambda each: each.error, default=None)
    return Result(best.ms if best else None, note="; ".join(notes), fits=every)
