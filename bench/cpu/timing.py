"""Times searches, and takes the recall of what the timed calls returned."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from bench.cpu.searchers import Searcher
from bench.cpu.workloads import Data
from bench.databases.data_sets import NEIGHBOURS, recall

_TRIAL_SINGLES = 100
_MOST_TURNS = 3
_BUDGET_SECONDS = 0.5

_Made = TypeVar("_Made")


class Figure(NamedTuple):
    seconds: float  # for each query, or for a whole build
    recall: float
    note: str


def timed(make: Callable[[], _Made]) -> tuple[float, _Made]:
    began = time.perf_counter()
    made = make()
    return time.perf_counter() - began, made


def search_once(searcher: Searcher, data: Data, batch: int, count: int) -> Figure:
    """The first `count` queries, `batch` at a time. The time is that of the median batch."""
    queries = data.queries[:count]
    ids = np.full((len(queries), NEIGHBOURS), -2, np.int64)
    buffers = queries, ids, np.empty(ids.shape, np.float32)
    batches = (np.split(buffer, len(queries) // batch) for buffer in buffers)
    calls = [searcher.prepare(*parts) for parts in zip(*batches, strict=True)]
    searcher.enter()
    seconds = statistics.median(timed(call)[0] for call in calls) / batch
    judged = min(len(ids), len(data.truth))
    return Figure(seconds, recall(ids[:judged], data.truth[:judged]), searcher.note)


def search(searcher: Searcher, data: Data, batch: int, count: int) -> Figure:
    """The best of a few turns, or of one if it is slow."""
    began = time.perf_counter()
    turns = [search_once(searcher, data, batch, count)]
    while len(turns) < _MOST_TURNS and time.perf_counter() - began < _BUDGET_SECONDS:
        turns.append(search_once(searcher, data, batch, count))
    return min(turns)


def fastest(searchers: Sequence[Searcher], data: Data, batch: int) -> Searcher:
    """By a short trial."""
    if len(searchers) == 1:
        return searchers[0]
    size = min(batch, len(data.truth))
    count = min(_TRIAL_SINGLES, len(data.truth)) if batch == 1 else size
    return min(searchers, key=lambda searcher: search_once(searcher, data, size, count).seconds)
