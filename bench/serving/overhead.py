"""What the Python package adds to a call of one row, over that call with its arguments bound."""

import functools
import statistics
from collections.abc import Callable
from typing import Any

import gpuann
import numpy as np
import torch

from bench.datasets.workloads import DEVICE
from bench.harness import prepared
from bench.harness.cells import Cell
from bench.harness.results import Result
from bench.harness.timing import Call, poisoned_outputs, seconds

_ROWS, _DIMENSION = 16, 768
_TURNS = 2000

# What each case makes of a float32 query in NumPy.
_QUERIES: dict[str, Callable[[Any], Any]] = {
    "float64": lambda query: query.astype(np.float64),
    "strided": lambda query: query.repeat(2, axis=1)[:, ::2],
    "list": lambda query: query[0].tolist(),
    "host tensor": torch.from_numpy,
    "device tensor": lambda query: torch.from_numpy(query).to(DEVICE),
}


def _calls(context: gpuann.Context, cell: Cell) -> tuple[Call, Call]:
    """The package's, and the bound one."""
    rows, ids = np.random.default_rng(1).random((_ROWS, _DIMENSION), np.float32), np.arange(_ROWS)
    index = gpuann.build(rows, attributes=ids % 2, kind="flat", device=context)
    row, tenant = rows[:1], gpuann.Attribute(0)
    if cell.action == "upsert":
        index = gpuann.build(rows, kind="flat", device=context)
        return functools.partial(index.upsert, row, ids[:1]), prepared.upsert(index, row, ids[:1])
    if cell.action == "remove":
        absent = ids[:1] + _ROWS
        return functools.partial(index.remove, absent), prepared.remove(index, absent)

    device = DEVICE if cell.action == "device tensor" else "cpu"
    buffers = torch.from_numpy(row).to(device), *poisoned_outputs(1, cell.k, device)
    if cell.action == "new predicate":
        bound = prepared.search_where(index, tenant == 1, *buffers)
        return lambda: index.search(row, cell.k, where=tenant == 1), bound
    options: Any = {
        "recall": {"recall": 0.9},
        "filter": {"filter": gpuann.Filter(ids[1:])},
        "predicate": {"where": tenant == 1},
    }.get(cell.action, {})
    query = _QUERIES.get(cell.action, np.asarray)(row)
    ours = functools.partial(index.search, query, cell.k, **options)
    return ours, prepared.search(index, *buffers, **options)


def time_overhead(context: gpuann.Context, cell: Cell) -> Result:
    """The two take turns, so that whatever slows one slows the other."""
    calls = _calls(context, cell)
    turns = [[seconds(call) for call in calls] for _ in range(_TURNS)]
    package, bound = (1e6 * statistics.median(times) for times in zip(*turns, strict=True))
    return Result(package - bound, note=f"{package:.1f} against {bound:.1f}")
