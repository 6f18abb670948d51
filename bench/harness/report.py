"""Keeps the results, judges them against the goals, and writes them as JSON and Markdown."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.harness.cells import DATABASE_PARTS, GOALS, PARTS, Cell, Goal


@dataclass
class Result:
    value: float | None = None  # in the part's unit; None if the cell failed
    recall: float | None = None
    note: str = ""

    def measured(self) -> float:
        assert self.value is not None
        return self.value

    def figure(self) -> str:
        if self.value is None:
            return "failed"
        recall = "" if self.recall is None else f" ({self.recall:.4f})"
        return f"{self.value:.4g}{recall}"


class Report:
    """The results of one run, which live in `folder` and so outlast a crash."""

    def __init__(self, folder: Path, judged: bool) -> None:
        self._json, self._markdown = folder / "results.json", folder / "results.md"
        self._judged = judged
        self.about: dict[str, str] = {}
        self.results: dict[Cell, dict[str, Result]] = {}

    def load(self) -> None:
        saved = json.loads(self._json.read_text())
        self.about = saved["about"]
        for row in saved["cells"]:
            results = {engine: Result(**result) for engine, result in row["results"].items()}
            self.results[Cell(**row["cell"])] = results

    def save(self) -> None:
        cells = [
            {
                "cell": asdict(cell),
                "unit": PARTS[cell.part][1],
                "results": {engine: asdict(result) for engine, result in results.items()},
                "verdicts": self._verdicts(cell),
            }
            for cell, results in self.results.items()
        ]
        self._json.write_text(json.dumps({"about": self.about, "cells": cells}, indent=1) + "\n")
        self._markdown.write_text(self.markdown())

    def record(self, cell: Cell, engine: str, result: Result) -> None:
        self.results.setdefault(cell, {})[engine] = result
        self.save()

    def line(self, cell: Cell, engine: str) -> str:
        result = self.results[cell][engine]
        verdicts = self._verdicts(cell).values() if engine == "gpuann" else ()
        remarks = " | ".join(filter(None, [result.figure(), *verdicts, result.note]))
        return f"{engine} {cell.part} {cell}, {PARTS[cell.part][1]}: {remarks}"

    def markdown(self) -> str:
        lines = [f"- {name}: {text}" for name, text in self.about.items()]
        for part, (title, unit) in PARTS.items():
            if cells := [cell for cell in self.results if cell.part == part]:
                lines += ["", f"{title}: {unit} (recall@10)", "", *self._table(cells)]
        return "\n".join(lines) + "\n"

    def _table(self, cells: list[Cell]) -> list[str]:
        rows = [
            {"cell": str(cell)}
            | {engine: result.figure() for engine, result in self.results[cell].items()}
            for cell in cells
        ]
        figures = [name for row in rows for name in row]
        rows = [
            row | self._verdicts(cell) | self._details(cell)
            for row, cell in zip(rows, cells, strict=True)
        ]
        columns = list(dict.fromkeys(figures + [name for row in rows for name in row]))
        body = [[row.get(column, "") for column in columns] for row in rows]
        return [f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *body)]

    def _details(self, cell: Cell) -> dict[str, str]:
        """A ratio or a rate is shown with the times that it comes from."""
        ours = self.results[cell].get("gpuann")
        return {"details": ours.note} if ours and cell.part in DATABASE_PARTS else {}

    def _verdicts(self, cell: Cell) -> dict[str, str]:
        """By column, each goal of the cell and whether gpuann met it."""
        goal, ours = GOALS.get(cell), self.results[cell].get("gpuann")
        if not self._judged or goal is None or ours is None or ours.value is None:
            return {}
        counts = (ours.recall or 0.0) >= goal.recall
        verdicts = {"recall": f"{goal.recall} {_word(counts)}"} if goal.recall else {}
        for column, limit in ("first step", goal.first_step), ("target", goal.target):
            if limit is None:
                continue
            if goal.over:
                verdicts[column] = self._speed_up(cell, goal, ours.value, limit, counts)
            else:
                within = ours.value >= limit if goal.at_least else ours.value <= limit
                verdicts[column] = f"{limit:.4g} {_word(counts and within)}"
        return verdicts

    def _speed_up(self, cell: Cell, goal: Goal, ours: float, limit: float, counts: bool) -> str:
        peers = {peer: self.results[cell].get(peer, Result()).value for peer in goal.over}
        if absent := [peer for peer, value in peers.items() if value is None]:
            return f"{limit:g}x needs {' and '.join(absent)}"
        ratio = min(filter(None, peers.values())) / ours
        return f"{limit:g}x {_word(counts and ratio >= limit)} ({ratio:.2f}x)"


def _word(met: bool) -> str:
    return "met" if met else "MISSED"
