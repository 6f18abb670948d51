"""An automatic index with no other option, beside an exact search of the allowed rows."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import gpuann
from torch import Tensor

from bench.curves.frontier import least_effort
from bench.datasets.truth import nearest_rows, recall, recall_by_halves
from bench.datasets.workloads import DEVICE, Data
from bench.harness import prepared
from bench.harness.cells import EXACT, FIXED_PROBES, GOALS, SOURCE_CASES, Cell
from bench.harness.results import Result
from bench.harness.timing import (
    Call,
    poisoned_outputs,
    search_calls,
    seconds,
    time_search,
    timed_ids,
)

_TRAINED_SHARE = 0.26  # in "drift": the first three sources, which are manuals
_MOST_SMALL_BATCHES = 2000
_DEPTH_OVER_K = 4  # at which the library starts beside fixed probes


@dataclass
class _Trial:
    """What a case searches."""

    index: gpuann.Index
    data: Data  # with the case's queries and their true neighbours
    allowed: Tensor | None = None  # the rows; None for all
    filter: gpuann.Filter | None = None  # that allows them

    def prepare(self, *buffers: Tensor, **options: object) -> Call:
        """Every search of the index under test is made here."""
        return prepared.search(self.index, *buffers, filter=self.filter, **options)


def describe_work(prepare: Callable[..., Call], data: Data, cell: Cell) -> str:
    """For each query of one batch."""
    report = gpuann.Stats()
    search_calls(functools.partial(prepare, stats=report), data, cell)[0][0]()
    count = min(cell.batch, len(data.queries))
    return (
        f"{report.probes / count:.0f} probes, {report.rows_scanned / count:.0f} rows scanned, "
        f"{report.rows_reranked / count:.0f} re-ranked, {report.exact_scans / count:.1%} exact"
    )


def describe_model(index: gpuann.Index) -> str:
    options = index.options
    lists = f"{options['lists']} lists" + ", two a row" * bool(options["second_list"])
    if options["components"]:
        return f"{lists}, {options['components']} x {options['bits']} bits"
    rotated = ", rotated" * index.info().rotated
    return f"{lists}, {options['subquantizers']} sub-quantizers{rotated}"


class Defaults:
    """The cases of one workload. They share the indexes that hold all of its rows."""

    def __init__(self, context: gpuann.Context, data: Data) -> None:
        self._context, self._data = context, data

    def measure(self, cell: Cell) -> Result:
        with self._trial(cell) as trial, ExitStack() as stack:
            whole = trial.allowed is None
            flat = self._whole_flat if whole else stack.enter_context(self._flat(trial.allowed))
            time = self._time_graph if cell.action == "graph" else _time
            result = time(trial, flat, cell)
            if FIXED_PROBES in GOALS[cell].times:
                _compare_with_fixed_probes(trial, cell, result)
            if cell.action == "drift":
                result.training_due = bool(trial.index.info().training_due)
            is_batch = time is _time and cell.batch > 1
            work = describe_work(trial.prepare, trial.data, cell) if is_batch else None
            result.note = "; ".join(filter(None, [result.note, work, describe_model(trial.index)]))
            return result

    @contextmanager
    def search_call(self, cell: Cell, stats: gpuann.Stats) -> Iterator[Call]:
        """One search of the case, for a profile."""
        with self._trial(cell) as trial:
            prepare = functools.partial(trial.prepare, stats=stats)
            yield search_calls(prepare, trial.data, cell)[0][0]

    @contextmanager
    def _trial(self, cell: Cell) -> Iterator[_Trial]:
        with ExitStack() as stack:
            if cell.action == "drift":
                index = stack.enter_context(self._build(_TRAINED_SHARE))
            elif cell.action == "host":
                index = stack.enter_context(self._build(vector_storage="host"))
            else:
                index = self._whole
            allowed = self._allowed(cell)
            only = None if allowed is None else gpuann.Filter(allowed)
            yield _Trial(index, self._asked(cell, allowed), allowed, only)

    def _allowed(self, cell: Cell) -> Tensor | None:
        if cell.action in SOURCE_CASES:
            assert self._data.sources is not None
            return (self._data.sources == SOURCE_CASES[cell.action]).nonzero().flatten()
        return None

    def _asked(self, cell: Cell, allowed: Tensor | None) -> Data:
        data, queries = self._data, self._data.queries
        if cell.action == "questions":
            assert data.questions is not None
            queries = data.questions
        elif cell.action == "graph":
            queries = data.base[:: len(data.base) // len(queries)].contiguous()
        elif allowed is None and cell.k == data.truth.shape[1]:
            return data
        rows = data.base if allowed is None else data.base[allowed]
        truth = nearest_rows(rows, queries[: len(data.truth)], cell.k)
        return replace(data, queries=queries, truth=truth if allowed is None else allowed[truth])

    @functools.cached_property
    def _whole(self) -> gpuann.Index:
        return self._build()

    @functools.cached_property
    def _whole_flat(self) -> gpuann.Index:
        return self._flat(None)

    def _create(self, **options: Any) -> gpuann.Index:
        dimension, metric = self._data.base.shape[1], self._data.settings.metric
        return gpuann.Index(dimension, device=self._context, metric=metric, **options)

    def _build(self, trained_share: float = 1, **options: Any) -> gpuann.Index:
        base, index = self._data.base, self._create(kind="auto", **options)
        index.train(base[: round(trained_share * len(base))])
        index.add(base)
        return index

    def _flat(self, allowed: Tensor | None) -> gpuann.Index:
        index = self._create(kind="flat")
        index.add(self._data.base if allowed is None else self._data.base[allowed], allowed)
        return index

    def _time_graph(self, trial: _Trial, flat: gpuann.Index, cell: Cell) -> Result:
        """One call for all rows. The trial's queries are a sample of them, evenly spaced."""
        base, sample = self._data.base, trial.data
        stride = len(base) // len(sample.queries)
        exact = stride * time_search(prepared.searches(flat), sample, cell).measured()
        search_calls(trial.prepare, sample, cell)[0][0]()  # a warm-up
        ids, distances = poisoned_outputs(len(base), cell.k, DEVICE)
        took = 1e3 * seconds(trial.prepare(base, ids, distances))
        return Result(took, recall(ids[::stride], sample.truth), baselines={EXACT: exact})


def _time(trial: _Trial, flat: gpuann.Index, cell: Cell) -> Result:
    """Small batches go on until their recall has been taken over many queries."""
    batches = len(trial.data.queries) // cell.batch
    turns = min(batches, _MOST_SMALL_BATCHES) if batches > 1 else None
    result = time_search(trial.prepare, trial.data, cell, turns=turns)
    result.baselines[EXACT] = time_search(prepared.searches(flat), trial.data, cell).measured()
    return result


def _compare_with_fixed_probes(trial: _Trial, cell: Cell, result: Result) -> None:
    """Adds the fewest probes that match the default's recall on the queries that are for tuning."""

    def with_probes(probes: int | None) -> Callable[..., Call]:
        """A named depth spares fixed probes the check that the default depth makes."""
        depth = _DEPTH_OVER_K * cell.k if probes else None
        return functools.partial(trial.prepare, probes=probes, rerank=depth)

    def recalls(probes: int | None) -> tuple[float, float]:
        calls, ids = search_calls(with_probes(probes), trial.data, cell)
        calls[0]()
        return recall_by_halves(ids[0], trial.data.truth)

    goal, ours = recalls(None)
    lists = trial.index.options["lists"] or 1
    probes = least_effort(lambda each: recalls(each)[0] >= goal, lists)
    if probes is None:
        result.note = "no fixed probes reach this recall"
        return
    result.baselines[FIXED_PROBES], ids = timed_ids(with_probes(probes), trial.data, cell)
    theirs = recall_by_halves(ids, trial.data.truth)[1]
    result.note = f"on held-out queries {ours:.4f}, and {theirs:.4f} with {probes} fixed probes"
