"""Writes the results, with their verdicts, as lines, Markdown and JSON."""

import json
from collections.abc import Iterator
from dataclasses import asdict

from bench.harness.cells import DATABASE_PARTS, PARTS, QUERIES, Cell
from bench.harness.results import Journal, Result
from bench.harness.verdicts import MISSED, common_errors, fastest_fit, kmeans_verdict, verdicts

Row = dict[str, str]  # by column

_KMEANS_TITLE = "k-means and labels: the fewest ms that reach a mean squared distance"
_CLIFF_LEGEND = "by batch, with the speed-up over Faiss; a miss is in bold"


class Report:
    def __init__(self, journal: Journal, judged: bool) -> None:
        self._about, self._results, self._judged = journal.about, journal.results, judged

    def line(self, cell: Cell, engine: str) -> str:
        result = self._results[cell][engine]
        judged = self._verdicts(cell).values() if engine == "gpuann" else ()
        settled = [verdict for verdict in judged if "needs" not in verdict]  # peers run later
        remarks = " | ".join(filter(None, [result.figure(), *settled, result.details()]))
        fits = "".join(
            f"\n  {ms:8.1f} ms, error {error:.5g}: {how}" for ms, error, how in result.fits
        )
        return f"{engine} {cell.part} {cell}, {PARTS[cell.part][1]}: {remarks}{fits}"

    def json(self) -> str:
        cells = [
            {
                "cell": asdict(cell),
                "unit": PARTS[cell.part][1],
                "results": {engine: asdict(result) for engine, result in results.items()},
                "verdicts": self._verdicts(cell),
            }
            for cell, results in self._results.items()
        ]
        return json.dumps({"about": self._about, "cells": cells}, indent=1) + "\n"

    def markdown(self) -> str:
        lines = [f"- {name}: {text}" for name, text in self._about.items()]
        for part, (title, unit) in PARTS.items():
            cells = [cell for cell in self._results if cell.part == part]
            if part == "toolbox":
                lines += self._toolbox_tables(cells)
            elif cells and part == "cliffs":
                lines += ["", f"{title}: {unit} {_CLIFF_LEGEND}", "", *self._cliff_table(cells)]
            elif cells:
                at = "k" if part == "defaults" else 10
                lines += ["", f"{title}: {unit} (recall@{at})", "", *self._table(cells)]
        return "\n".join(lines) + "\n"

    def _table(self, cells: list[Cell]) -> list[str]:
        engines = dict.fromkeys((name for cell in cells for name in self._results[cell]), "")
        rows = [
            {"cell": str(cell)}
            | engines
            | {engine: result.figure() for engine, result in self._results[cell].items()}
            | self._verdicts(cell)
            | self._details(cell)
            for cell in cells
        ]
        return _markdown_table(rows)

    def _details(self, cell: Cell) -> Row:
        """A ratio or a rate is shown with the times or the settings that it comes from."""
        ours = self._results[cell].get("gpuann")
        shown = cell.part in (
            *DATABASE_PARTS,
            "defaults",
            "attributes",
            "curves",
            "scale",
            "python",
        )
        return {"details": ours.details()} if ours and shown else {}

    def _toolbox_tables(self, cells: list[Cell]) -> list[str]:
        lines = []
        if graphs := [cell for cell in cells if cell.action == "graph"]:
            lines += ["", "The graph of all rows: ms (recall@k)", "", *self._table(graphs)]
        if rows := [row for cell in cells if cell not in graphs for row in self._kmeans_rows(cell)]:
            lines += ["", _KMEANS_TITLE, "", *_markdown_table(rows)]
        return lines

    def _kmeans_rows(self, cell: Cell) -> Iterator[Row]:
        results = self._results[cell]
        for name, error in common_errors(results).items():
            row = {"cell": str(cell), "error": f"{error:.5g}, {name}"}
            for engine, result in results.items():
                fit = fastest_fit(result, error)
                short = "not reached" if result.fits else result.figure()
                row[engine] = f"{fit.ms:.4g} ({fit.settings})" if fit else short
            yield row | ({"target": kmeans_verdict(results, error)} if self._judged else {})

    def _cliff_table(self, cells: list[Cell]) -> list[str]:
        """A row for each shape and k, and a column for each batch."""
        rows: dict[tuple[str, int], Row] = {}
        for cell in cells:
            row = rows.setdefault(
                (cell.workload, cell.k), {"shape": cell.workload, "k": str(cell.k)}
            )
            row[str(cell.batch)] = self._cliff_entry(cell)
            if cell.batch == QUERIES:
                results = self._results[cell]
                recalls = [result.recall for result in results.values()]
                row["recall@10"] = ", ".join(f"{recall:.3f}" for recall in filter(None, recalls))
                row["its stages, µs"] = results.get("gpuann", Result()).note
        return _markdown_table(list(rows.values()))

    def _cliff_entry(self, cell: Cell) -> str:
        ours = self._results[cell].get("gpuann", Result())
        if ours.value is None:
            return "**failed**"
        faiss = self._results[cell].get("faiss")
        entry = f"{ours.value:.3g}"
        if faiss:
            entry += (
                f" ({faiss.value / ours.value:.1f}x)" if faiss.value else f" ({faiss.figure()})"
            )
        missed = [column for column, verdict in self._verdicts(cell).items() if MISSED in verdict]
        return f"**{entry}{', less recall' * ('recall' in missed)}**" if missed else entry

    def _verdicts(self, cell: Cell) -> Row:
        return verdicts(cell, self._results[cell]) if self._judged else {}


def _markdown_table(rows: list[Row]) -> list[str]:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    body = [[row.get(column, "") for column in columns] for row in rows]
    return [f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *body)]
