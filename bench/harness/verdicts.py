"""Judges gpuann's results against the goals."""

from bench.harness.cells import GOALS, KMEANS_SPEED_UP, Cell, Goal
from bench.harness.results import Fit, Result

MISSED = "MISSED"

_SAME_RECALL = 0.02  # over a hundred queries, fp16 tables alone move it by half of this
_ERROR_MARGINS = (0.005, 0.01, 0.02)  # over the lowest that any engine's k-means found


def verdicts(cell: Cell, results: dict[str, Result]) -> dict[str, str]:
    """By column, each goal of the cell and whether gpuann met it. `results` is by engine."""
    goal, ours = GOALS.get(cell), results.get("gpuann")
    if goal is None or ours is None or ours.value is None:
        return {}
    floor = _recall_floor(goal, results)
    counts = (ours.recall or 0.0) >= floor
    columns = {"recall": f"{floor:.3g} {_word(counts)}"} if floor else {}
    for column, limit in ("first step", goal.first_step), ("target", goal.target):
        if limit is None:
            continue
        if goal.over:
            columns[column] = _speed_up(results, goal.over, limit, counts, goal.at_least)
        else:
            within = ours.value >= limit if goal.at_least else ours.value <= limit
            columns[column] = f"{limit:.4g} {_word(counts and within)}"
    if goal.over_cuvs:
        columns["against cuvs"] = _speed_up(results, ("cuvs",), goal.over_cuvs, counts)
    for name, limit in goal.times.items():
        baseline = ours.baselines.get(name)
        word = _word(counts and ours.value <= limit * baseline) if baseline else "not measured"
        columns[f"against {name}"] = f"{limit:g}x {name} {word}"
    if goal.training_due:
        columns["training"] = f"due {_word(bool(ours.training_due))}"
    return columns


def common_errors(results: dict[str, Result]) -> dict[str, float]:
    """By name, the errors at which the engines' k-means are compared."""
    errors = [fit.error for result in results.values() for fit in result.fits]
    ours = results.get("gpuann", Result()).fits
    usual = {"gpuann's defaults": ours[0].error} if ours else {}
    margins = _ERROR_MARGINS if errors else ()
    return usual | {f"the lowest + {each:.1%}": min(errors) * (1 + each) for each in margins}


def fastest_fit(result: Result, error: float) -> Fit | None:
    return min((fit for fit in result.fits if fit.error <= error), default=None)


def kmeans_verdict(results: dict[str, Result], error: float) -> str:
    best = {engine: fastest_fit(result, error) for engine, result in results.items()}
    ours, theirs = best.pop("gpuann", None), min(filter(None, best.values()), default=None)
    if theirs is None:
        return f"{KMEANS_SPEED_UP}x: no peer reached the error"
    if ours is None:
        return f"{KMEANS_SPEED_UP}x {MISSED}"
    ratio = theirs.ms / ours.ms
    return f"{KMEANS_SPEED_UP}x {_word(ratio >= KMEANS_SPEED_UP)} ({ratio:.2f}x)"


def _recall_floor(goal: Goal, results: dict[str, Result]) -> float:
    peers = [results[peer] for peer in goal.over if goal.same_recall and peer in results]
    return max([goal.recall, *((peer.recall or 0.0) - _SAME_RECALL for peer in peers)])


def _speed_up(
    results: dict[str, Result],
    peers: tuple[str, ...],
    limit: float,
    counts: bool,
    rates: bool = False,
) -> str:
    times = {peer: results.get(peer, Result()).value for peer in peers}
    if absent := [peer for peer, value in times.items() if value is None]:
        return f"{limit:g}x needs {' and '.join(absent)}"
    theirs, ours = list(filter(None, times.values())), results["gpuann"].measured()
    if not theirs:
        return f"{limit:g}x: no peer reached the recall"
    ratio = ours / max(theirs) if rates else min(theirs) / ours
    return f"{limit:g}x {_word(counts and ratio >= limit)} ({ratio:.2f}x)"


def _word(met: bool) -> str:
    return "met" if met else MISSED
