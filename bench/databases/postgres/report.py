"""The benchmark's results, as Markdown."""

from typing import NamedTuple

from bench.databases.markdown import table
from bench.databases.postgres.server import Settings

RECALL = 0.95
MANY_CLIENTS = 16


class Result(NamedTuple):
    data_set: str
    method: str
    build_seconds: float
    size_bytes: int
    settings: Settings
    recall: float
    one_client: float  # queries a second
    many_clients: float | None

    def cells(self) -> list[str]:
        settings = ", ".join(f"{name.split('.')[1]} {n}" for name, n in self.settings.items())
        return [
            self.data_set,
            self.method,
            f"{self.build_seconds:.1f}",
            f"{self.size_bytes / 1e6:,.0f}",
            settings or "defaults",
            f"{self.recall:.4f}" + ("" if self.recall >= RECALL else " (too low)"),
            f"{self.one_client:,.0f}",
            f"{self.many_clients:,.0f}" if self.many_clients else "",
        ]


def _ratios(ours: Result, theirs: Result) -> list[str]:
    many = ours.many_clients and theirs.many_clients and ours.many_clients / theirs.many_clients
    ratios = theirs.build_seconds / ours.build_seconds, ours.one_client / theirs.one_client, many
    return [f"{ratio:.2f}x" if ratio else "" for ratio in ratios]


def markdown(results: list[Result]) -> str:
    rates = ["Queries/s, 1 client", f"Queries/s, {MANY_CLIENTS} clients"]
    header = ["Data", "Index", "Build, s", "Size, MB", "Search settings", "Recall@10", *rates]
    text = table(header, [result.cells() for result in results])
    comparisons = [
        [ours.data_set, ours.method, theirs.method, *_ratios(ours, theirs)]
        for ours in results
        for theirs in results
        if ours.data_set == theirs.data_set and min(ours.recall, theirs.recall) >= RECALL
        if ours.method.startswith("gpuann") and not theirs.method.startswith("gpuann")
    ]
    if comparisons:
        text += "\n\n" + table(["Data", "Speed of", "Over", "Build", *rates], comparisons)
    return text
