"""The cells of the curves, from the families of settings that an engine offers."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto

from bench.curves.frontier import Family, Frontier, least_effort
from bench.datasets.truth import recall_by_halves
from bench.datasets.workloads import Data, Workloads
from bench.harness.cells import GOALS, QUERIES, Cell
from bench.harness.results import Point, Result
from bench.harness.timing import Call, describe_error, search_recall, timed_ids

_PROBES = (4, 8, 16, 32, 64, 128, 256, 512, 1024)

_LARGE = Cell("curves")
_SMALL_BATCH_QUERIES, _FEWEST_SMALL_BATCHES = 800, 8


def probe_steps(lists: int) -> list[int]:
    return [probes for probes in _PROBES if probes <= lists]


def graph_steps(window: int, width: int) -> list[int]:
    """Iterations for CAGRA, around those that visit each of `window` candidates."""
    return [8 + window // width * quarters // 4 for quarters in (1, 2, 4, 6)]


def family(
    prepare: Callable[..., Call], data: Data, settings: str, knob: str, efforts: Sequence[int]
) -> Family:
    """`prepare` takes the effort as its keyword `knob`."""

    def measure(effort: int, cell: Cell = _LARGE) -> Point:
        judged, turns = data, None
        if cell.batch != QUERIES:
            count = max(_SMALL_BATCH_QUERIES, _FEWEST_SMALL_BATCHES * cell.batch)
            judged = replace(data, queries=data.queries[:count].half(), truth=data.truth[:count])
            turns = max(len(judged.queries) // cell.batch, 1)
        ms, ids = timed_ids(functools.partial(prepare, **{knob: effort}), judged, cell, turns)
        tuning, held_out = recall_by_halves(ids, judged.truth)
        rate = min(cell.batch, len(data.queries)) / ms / 1e3
        return Point(tuning, rate, f"{settings}, {effort} {knob}", held_out)

    return Family(measure, efforts)


def fewest_probes(prepare: Callable[..., Call], data: Data, most: int, goal: float) -> int:
    """With which the judged queries reach a recall; or else `most`."""
    judged = replace(data, queries=data.queries[: len(data.truth)])

    def suffices(probes: int) -> bool:
        return search_recall(functools.partial(prepare, probes=probes), judged, _LARGE) >= goal

    return least_effort(suffices, most) or most


class SmallBatches(Enum):
    NOT_RUN = auto()
    TUNED = auto()  # each size has the settings that are best for it
    AS_LARGE = auto()  # each has the indexes and the settings that are best for large batches


class _Small:
    """The curve of one small batch, made of the settings of the large batch's."""

    def __init__(self, large: Frontier, cell: Cell) -> None:
        self._large, self._cell = large, cell
        self._points: dict[Point, Point] = {}  # by the large batch's

    def explore(self, family: Family) -> None:
        """The large batch has just explored it."""
        for point in self._large.curve():
            if point not in self._points:
                self._points[point] = family.measure(self._large.efforts[point], self._cell)

    def best(self, recall: float) -> Point | None:
        best = self._large.best(recall)
        return self._points.get(best) if best else None

    def curve(self) -> list[Point]:
        return [self._points[point] for point in self._large.curve() if point in self._points]


class _TunedSmall(Frontier):
    def __init__(self, cell: Cell) -> None:
        super().__init__([cell.amount / 100])
        self._cell = cell

    def explore(self, family: Family) -> None:
        super().explore(family._replace(measure=functools.partial(family.measure, cell=self._cell)))


class Curves:
    def __init__(
        self,
        workloads: Workloads,
        families: Callable[[Data], Iterable[Family]],
        small_batches: SmallBatches = SmallBatches.NOT_RUN,
    ) -> None:
        """A family is done with before the next is asked for, so its index may be freed then."""
        self._workloads, self._families, self._small_batches = workloads, families, small_batches
        self._traced = functools.cache(self._trace)

    def measure(self, cell: Cell) -> Result:
        frontiers, failure = self._traced(cell.workload)
        frontier = frontiers[cell.batch]
        curve = sorted(point.reported() for point in frontier.curve())
        if not curve:
            return Result(note=failure)
        if (best := frontier.best(cell.amount / 100)) is None:
            return Result(0, curve[-1].recall, f"not reached{failure}", curve=curve)
        return Result(best.rate, best.held_out, best.settings + failure, curve=curve)

    def _trace(self, workload: str) -> tuple[dict[int, Frontier | _Small], str]:
        """By batch. Settings that fail cost only their own points. Also describes the first."""
        cells = [cell for cell in GOALS if (cell.part, cell.workload) == ("curves", workload)]
        recalls = sorted({cell.amount / 100 for cell in cells})
        large = Frontier(recalls) if len(recalls) > 1 else Frontier(recalls, recalls[0])
        frontiers: dict[int, Frontier | _Small] = {QUERIES: large}
        for cell in cells:
            if cell.batch != QUERIES and self._small_batches != SmallBatches.NOT_RUN:
                tuned = self._small_batches == SmallBatches.TUNED
                frontiers[cell.batch] = _TunedSmall(cell) if tuned else _Small(large, cell)

        errors = []
        try:
            for each in self._families(self._workloads.data(workload)):
                try:
                    for frontier in frontiers.values():
                        frontier.explore(each)
                except Exception as error:
                    errors.append(error)
        except Exception as error:
            if not large.curve():
                raise
            errors.append(error)
        failure = f"; {len(errors)} failed, as {describe_error(errors[0])}" if errors else ""
        return frontiers, failure
