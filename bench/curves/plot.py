"""Draws recall against queries a second, from a run's results.json, as SVG."""

import argparse
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

from bench.harness.cells import QUERIES, WORKLOADS, label
from bench.harness.results import Point

Curves = dict[str, list[Point]]  # by engine

# engine: (label, colour, dashes). Graph indexes are dashed.
_STYLES = {
    "gpuann": ("gpuann", "#d55e00", "none"),
    "cuvs": ("cuVS IVF-PQ", "#009e73", "none"),
    "cuvs-cagra": ("cuVS CAGRA", "#009e73", "5 3"),
    "cuvs-rabitq": ("cuVS IVF-RaBitQ", "#cc79a7", "none"),
    "flashlib": ("FlashLib IVF", "#0072b2", "none"),
    "flashlib-cagra": ("FlashLib CAGRA", "#0072b2", "5 3"),
    "faiss": ("Faiss IVF", "#777777", "none"),
}
_RECALL_TICKS = (0.8, 0.9, 0.95, 0.99, 0.999)
_TITLES = {
    "sift1m": "sift1m (not SIFT1M)",
    "deep20m": "deep20m (synthetic)",
    "embed1m": "embed1m (synthetic)",
}
_FEWEST_MISSES = 1e-5  # one neighbour of one query, which stands in for none

# In pixels. A panel is the area within the axes.
_PANEL_WIDTH, _PANEL_HEIGHT = 250, 220
_LEFT, _ABOVE, _BELOW = 68, 34, 42  # of each panel
_LEGEND_HEIGHT, _LEGEND_ENTRY_WIDTH, _CAPTION_HEIGHT = 30, 138, 26
_COLUMNS = 3


def read_curves(
    results: dict[str, Any], workloads: Sequence[str], batches: Sequence[int]
) -> dict[str, Curves]:
    """By title, in the order of the workloads, and within each of the batches."""
    found: dict[tuple[str, int], Curves] = {}
    for row in results["cells"]:
        for engine, result in row["results"].items():
            if curve := [Point(*point) for point in result["curve"]]:
                key = row["cell"]["workload"], row["cell"]["batch"]
                found.setdefault(key, {})[engine] = curve
    return {
        f"{_TITLES.get(workload, label(workload))}, batch {batch:,}": found[workload, batch]
        for workload, batch in itertools.product(workloads, batches)
        if (workload, batch) in found
    }


def _text(x: float, y: float, words: str, anchor: str = "middle", extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {extra}>{escape(words)}</text>'


def _stroke(engine: str) -> str:
    _, colour, dashes = _STYLES[engine]
    width = 3 if engine == "gpuann" else 1.75
    return f'fill="none" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}"'


def _rate_label(millions: float) -> str:
    return f"{millions:g}M" if millions >= 1 else f"{1000 * millions:g}k"


class _Axes:
    """Logarithmic in the rate, and in the share of neighbours that are missed."""

    def __init__(self, curves: Curves) -> None:
        points = [point for curve in curves.values() for point in curve]
        shown = [point for point in points if point.recall >= _RECALL_TICKS[0]] or points
        self._lowest = math.log10(min(point.rate for point in shown) / 1.2)
        self._highest = math.log10(1.2 * max(point.rate for point in shown))
        powers = range(math.floor(self._lowest), math.ceil(self._highest))
        rates = (step * 10.0**power for power in powers for step in (1, 2, 5))
        self.rate_ticks = [rate for rate in rates if 0 <= self.y(rate) <= _PANEL_HEIGHT]

    def x(self, recall: float) -> float:
        most, least = 1 - _RECALL_TICKS[0], 1 - _RECALL_TICKS[-1]
        return _PANEL_WIDTH * math.log(most / max(1 - recall, _FEWEST_MISSES), most / least)

    def y(self, rate: float) -> float:
        return _PANEL_HEIGHT * (self._highest - math.log10(rate)) / (self._highest - self._lowest)


def _panel(title: str, curves: Curves) -> Iterator[str]:
    axes = _Axes(curves)
    yield _text(_PANEL_WIDTH / 2, -10, title, extra='font-weight="bold"')
    for recall in _RECALL_TICKS:
        yield f'<path d="M{axes.x(recall):.1f} 0v{_PANEL_HEIGHT}" stroke="#e4e4e4"/>'
        yield _text(axes.x(recall), _PANEL_HEIGHT + 16, f"{recall:g}")
    for rate in axes.rate_ticks:
        yield f'<path d="M0 {axes.y(rate):.1f}h{_PANEL_WIDTH}" stroke="#e4e4e4"/>'
        yield _text(-6, axes.y(rate) + 4, _rate_label(rate), "end")
    yield _text(_PANEL_WIDTH / 2, _PANEL_HEIGHT + 35, "recall@10")
    yield _text(-_PANEL_HEIGHT / 2, -44, "queries a second", extra='transform="rotate(-90)"')
    yield f'<svg width="{_PANEL_WIDTH}" height="{_PANEL_HEIGHT}">'  # clips the curves
    for engine, curve in reversed(curves.items()):
        places = " ".join(f"{axes.x(point.recall):.1f},{axes.y(point.rate):.1f}" for point in curve)
        yield f'<polyline points="{places}" stroke-linejoin="round" {_stroke(engine)}/>'
    yield "</svg>"
    yield f'<rect width="{_PANEL_WIDTH}" height="{_PANEL_HEIGHT}" fill="none" stroke="#999"/>'


def _legend(engines: list[str]) -> Iterator[str]:
    for place, engine in enumerate(engines):
        x = _LEFT + place * _LEGEND_ENTRY_WIDTH
        yield f'<path d="M{x} 18h24" {_stroke(engine)}/>'
        yield _text(x + 30, 22, _STYLES[engine][0], "start")


def draw(panels: dict[str, Curves], caption: str) -> str:
    engines = [engine for engine in _STYLES if any(engine in each for each in panels.values())]
    across, down = _LEFT + _PANEL_WIDTH, _ABOVE + _PANEL_HEIGHT + _BELOW
    legend_width = _LEFT + len(engines) * _LEGEND_ENTRY_WIDTH
    width = max(min(len(panels), _COLUMNS) * across + _LEFT // 2, legend_width)
    height = _LEGEND_HEIGHT + math.ceil(len(panels) / _COLUMNS) * down + _CAPTION_HEIGHT
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"',
        f' viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#222">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        *_legend(engines),
        _text(_LEFT, height - 8, caption, "start", 'fill="#666"'),
    ]
    for place, (title, curves) in enumerate(panels.items()):
        row, column = divmod(place, _COLUMNS)
        corner = f"{_LEFT + column * across} {_LEGEND_HEIGHT + _ABOVE + row * down}"
        lines += [f'<g transform="translate({corner})">', *_panel(title, curves), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m bench.curves.plot", description=__doc__)
    parser.add_argument("results", type=Path, help="of a run with --parts curves")
    parser.add_argument("picture", type=Path, help="the .svg to write")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 256, QUERIES])
    flags = parser.parse_args()
    try:
        results = json.loads(flags.results.read_text())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {flags.results}: {error}")
    if not (panels := read_curves(results, flags.workloads, flags.batches)):
        parser.error(f"{flags.results} has no such curves: run the benchmark with --parts curves")
    where = f"Batches of {QUERIES:,} are in GPU memory, and smaller ones in host memory."
    flags.picture.write_text(draw(panels, f"{results['about']['device']}. {where}"))


if __name__ == "__main__":
    main()
