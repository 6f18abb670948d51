"""What has been measured. It is written as it comes, and so outlasts a crash."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from bench.harness.cells import Cell

CRASHED = "the process ended here"


class Point(NamedTuple):
    """Of a curve."""

    recall: float
    rate: float  # million queries a second
    settings: str
    held_out: float = 0.0  # the recall on other queries than those that `recall` was tuned on

    def reported(self) -> "Point":
        return self._replace(recall=self.held_out)


class Fit(NamedTuple):
    """One run of k-means."""

    ms: float
    error: float  # the mean squared distance
    settings: str


@dataclass
class Result:
    value: float | None = None  # in the part's unit; None if the cell did not run
    recall: float | None = None
    note: str = ""
    supported: bool = True  # else the missing value is no failure
    curve: list[Point] = field(default_factory=list)
    fits: list[Fit] = field(default_factory=list)
    baselines: dict[str, float] = field(default_factory=dict)  # the times of other ways, by name
    training_due: bool | None = None

    def measured(self) -> float:
        assert self.value is not None
        return self.value

    def failed(self) -> bool:
        return self.value is None and self.supported

    def figure(self) -> str:
        if self.value is None:
            return "failed" if self.supported else "n/a"
        recall = "" if self.recall is None else f" ({self.recall:.4f})"
        return f"{self.value:.4g}{recall}"

    def details(self) -> str:
        ratios = (
            f"{self.measured() / time:.2f} times {name} ({time:.4g})"
            for name, time in self.baselines.items()
        )
        due = "" if self.training_due is None else f"training_due {self.training_due:d}"
        return "; ".join(filter(None, [*ratios, due, self.note]))


def _likeness(cell: Cell) -> tuple[str, ...]:
    """Equal for cells that would probably all crash if one did."""
    by_action = cell.part in ("defaults", "attributes", "toolbox")
    return cell.part, cell.workload, cell.action if by_action else ""


class Journal:
    """A file with one line of JSON for each fact, of which a later one replaces an earlier."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self.about: dict[str, str] = {}
        self.results: dict[Cell, dict[str, Result]] = {}
        self.load()

    def load(self) -> None:
        """Takes in what other processes have written."""
        if self._file.exists():
            for line in self._file.read_text().splitlines():
                self._take(json.loads(line))

    def describe(self, name: str, text: str) -> None:
        self._append({"about": {name: text}})

    def record(self, cell: Cell, engine: str, result: Result) -> None:
        self._append({"cell": asdict(cell), "engine": engine, "result": asdict(result)})

    def due(self, engine: str, cells: list[Cell]) -> list[Cell]:
        """Those that have no result, unless one like them crashed."""
        done = {
            cell: results[engine] for cell, results in self.results.items() if engine in results
        }
        crashed = {_likeness(at) for at in done if done[at].note.startswith(CRASHED)}
        return [at for at in cells if at not in done and _likeness(at) not in crashed]

    def _append(self, fact: dict[str, Any]) -> None:
        with self._file.open("a") as file:
            file.write(json.dumps(fact) + "\n")
        self._take(fact)

    def _take(self, fact: dict[str, Any]) -> None:
        if "about" in fact:
            self.about |= fact["about"]
            return
        result = Result(**fact["result"])
        result.curve = [Point(*point) for point in result.curve]
        result.fits = [Fit(*fit) for fit in result.fits]
        self.results.setdefault(Cell(**fact["cell"]), {})[fact["engine"]] = result
