"""Finds the settings that are fastest for their recall. Every engine is searched the same way."""

import bisect
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bench.harness.results import Point

_TOP_RECALL = 0.995
_LEAST_GAIN = 0.03  # the share of the misses that a step must remove, for another to be taken


class Family(NamedTuple):
    """Settings that differ in one number, the effort, which buys recall with time."""

    measure: Callable[..., Point]  # of the effort, and of a Cell if the batch is small
    efforts: Sequence[int]  # ascending
    bisections: int = 4  # efforts in between that may be tried, for each goal


def least_effort(suffices: Callable[[int], bool], most: int) -> int | None:
    """From 1 to `most`. It doubles and then bisects, since small efforts are quick to try."""
    short, enough = 0, 1
    while not suffices(enough):
        if enough == most:
            return None
        short, enough = enough, min(2 * enough, most)
    return short + 1 + bisect.bisect_left(range(short + 1, enough), True, key=suffices)


class Frontier:
    def __init__(self, goals: Sequence[float], top: float = _TOP_RECALL) -> None:
        """`goals` are the recalls whose best speeds are wanted closely. None past `top` is."""
        self._goals, self._top = goals, top
        self.efforts: dict[Point, int] = {}

    def explore(self, family: Family) -> None:
        steps = self._climb(family)
        for goal in self._goals:
            below = [step for step in steps if step[1].recall < goal]
            if 0 < len(below) < len(steps):
                self._bisect(family, goal, *below[-1], steps[len(below)][0])

    def best(self, recall: float) -> Point | None:
        """The fastest point that reaches `recall`."""
        reaching = [point for point in self.efforts if point.recall >= recall]
        return max(reaching, key=lambda point: point.rate, default=None)

    def curve(self) -> list[Point]:
        """The points that no other beats in both recall and speed, by ascending recall."""
        kept: list[Point] = []
        for point in sorted(self.efforts, reverse=True):
            if not kept or point.rate > kept[-1].rate:
                kept.append(point)
        return kept[::-1]

    def _measure(self, family: Family, effort: int) -> Point:
        point = family.measure(effort)
        self.efforts[point] = effort
        return point

    def _is_outrun(self, point: Point, recall: float) -> bool:
        """True if more effort than this point's cannot be the fastest way to `recall`."""
        best = self.best(recall)
        return best is not None and best.rate >= point.rate

    def _climb(self, family: Family) -> list[tuple[int, Point]]:
        steps, misses = [], float("inf")
        for effort in family.efforts:
            point = self._measure(family, effort)
            steps.append((effort, point))
            if self._is_outrun(point, self._top) or 1 - point.recall > misses * (1 - _LEAST_GAIN):
                break
            misses = 1 - point.recall
        return steps

    def _bisect(self, family: Family, goal: float, low: int, short: Point, high: int) -> None:
        """Effort `low` gave `short`, which misses the goal, and `high` meets it."""
        for _ in range(family.bisections):
            middle = (low + high) // 2
            if middle == low or self._is_outrun(short, goal):
                return
            point = self._measure(family, middle)
            if point.recall >= goal:
                high = middle
            else:
                low, short = middle, point
