"""What is measured, and the figures to reach on one H100."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gpuann

QUERIES = 10_000
TEXT_ROWS = 1_000_000
TINY_ROWS, TINY_QUERIES = 2000, 40
SELECT_COLUMNS = 40_000
SWEEP_BATCHES = (1, 4, 16, 32, 64, 128, 256, 1024, QUERIES)
CLIFF_BATCHES = (1, 16, 256, QUERIES)


class Workload(NamedTuple):
    """A data set's size, and the IVF-PQ settings that every library uses on it."""

    rows: int
    metric: gpuann.Metric
    lists: int = 0
    subquantizers: int = 0
    probes: int = 0
    bits: int = 8
    dimension: int = 0  # of a shape; the others' comes with their data
    crowds: int = 0  # if not 0, the queries gather round this many points

    def shape_name(self) -> str:
        metric = " product" * (self.metric == "ip")
        crowds = f" in {self.crowds} crowds" * bool(self.crowds)
        code = f"PQ{self.subquantizers}x{self.bits}"
        return f"{self.dimension}d {code}{metric} {self.probes}/{self.lists}{crowds}"


TEXT_WORKLOADS = {
    "text384": Workload(TEXT_ROWS, "cosine", 1024, 96, 32),
    "text768": Workload(TEXT_ROWS, "cosine", 1024, 192, 32),
    "text1536": Workload(TEXT_ROWS, "cosine", 1024, 384, 32),
    "text3072": Workload(TEXT_ROWS, "cosine", 1024, 768, 32),
}

# sift1m comes last, so that its descriptors have the longest time to get ready.
WORKLOADS = TEXT_WORKLOADS | {
    "gauss1m": Workload(1_000_000, "l2"),
    "embed1m": Workload(1_000_000, "ip", 1024, 96, 32),
    "deep20m": Workload(20_000_000, "l2", 16_384, 48, 64),
    "fashion": Workload(60_000, "l2"),
    "sift1m": Workload(1_000_000, "l2", 1024, 64, 32),
}


def label(workload: str) -> str:
    """As it is shown. The widest join layers of text768's model, to stand for wider ones."""
    return workload + " (stand-in)" * (workload in ("text1536", "text3072"))


# Of the part "scale": the millions of rows at which each is measured.
GROWING = {"deep200m": (25, 50, 100, 200), "embed100m": (100,)}

_BASE = Workload(500_000, "l2", 1024, subquantizers=48, probes=32, dimension=96)
_shape = _BASE._replace

# By dimension, the longest code that Faiss can search; and the codes that it cannot.
_LONGEST_CODES = {64: 32, 100: 50, 200: 40, 384: 96, 784: 56, 960: 96, 1536: 96, 3072: 96}
_LONGER_CODES = {784: 98, 1536: 192, 3072: 384}

# The sweep for cliffs, as (shape, k): one factor at a time away from the base, then corners.
_CLIFFS = [
    *((_BASE, k) for k in (10, 1, 100, 512, 2048)),
    *((_shape(probes=probes), 10) for probes in (1, 8, 128, 1024)),
    *((_shape(crowds=crowds), 10) for crowds in (1, 16)),
    *((_shape(subquantizers=96 // length), 10) for length in (1, 3, 4, 8, 16, 32)),
    (_shape(bits=4), 10),
    (_shape(metric="ip"), 10),
    *(
        (_shape(dimension=dimension, subquantizers=subquantizers), 10)
        for dimension, subquantizers in (*_LONGEST_CODES.items(), *_LONGER_CODES.items())
    ),
    (_shape(subquantizers=96, bits=4), 100),
    (_shape(dimension=960, subquantizers=240, bits=4), 10),
    (_shape(dimension=384, subquantizers=12), 1024),
    (_shape(lists=4096, probes=1024), 2048),
]
SHAPES = {shape.shape_name(): shape for shape, _ in _CLIFFS}

# Index options whose cost is measured, each by itself.
OPTIONS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "ids in 32 bits": {"id_storage": "uint32"},
    "ids on the host": {"id_storage": "host"},
    "no terms": {"precomputed_terms": False},
    "fp32 scoring": {"scoring_type": "float32"},
    "fp32 scoring, no terms": {"scoring_type": "float32", "precomputed_terms": False},
    "fp32 vectors": {"refine": True, "vector_type": "float32"},
    "fp16 vectors": {"refine": True, "vector_type": "float16"},
    "vectors on the host": {"refine": True, "vector_storage": "host"},
}


class Case(NamedTuple):
    """Of the part "defaults"."""

    target: float | None = None  # ms, on text768
    batch: int = QUERIES
    k: int = 10
    buffers: str = "device"


CASES = {
    "plain": Case(2.0),
    "k100": Case(4.0, k=100),
    "questions": Case(3.5),
    "source3": Case(3.0),
    "source7": Case(4.0),
    "drift": Case(),
    "batch1": Case(batch=1, buffers="host"),
    "batch16": Case(batch=16, buffers="host"),
    "batch256": Case(batch=256, buffers="host"),
    "graph": Case(200, k=32),
    "host": Case(4.0),
}
SOURCE_CASES = {"source3": 3, "source7": 7}  # the source that each allows
EXACT, FIXED_PROBES = "exact", "fixed probes"  # what a default search is timed against
NO_OPTION = "no option"
KMEANS_SPEED_UP = 3  # the goal, over the faster peer at the same error

UNFILTERED, NO_ATTRIBUTES = "unfiltered", "without attributes"  # and one in "attributes"

# The cells of "attributes" whose queries all have one predicate: (action, percent of the rows).
SHARED_PREDICATES = [
    *itertools.product(("random", "sources"), (0.001, 0.01, 0.1, 1, 3, 10, 20, 30, 50, 90)),
    *((source, 0) for source in SOURCE_CASES),
]

# part: (title, unit)
PARTS = {
    "defaults": ("The automatic kind, with no other option", "ms"),
    "attributes": ("The automatic kind, with predicates on attributes", "ms"),
    "build": ("Train and add, data on the device (embed1m as cosine)", "s"),
    "memory": ("GPU memory, spare room included", "bytes a row"),
    "ivfpq": ("IVF-PQ, large batches", "ms"),
    "small": ("IVF-PQ, small batches", "ms"),
    "options": ("IVF-PQ with one option changed", "ms"),
    "exact": ("Exact search of a resident flat index", "ms"),
    "select": ("k-selection, sorted", "ms"),
    "threads": ("Single queries from many threads", "times one thread's rate"),
    "merged": ("Single queries from many threads, on the automatic kind", "thousands a second"),
    "filters": ("Filters that allow a share of the rows", "times the unfiltered search"),
    "changes": ("Upserts and removals", "million rows a second"),
    "row": ("Changing one row, in an index with a share of the rows", "µs"),
    "churn": ("After every row has been replaced ten times", "times a fresh index's"),
    "cancel": ("From cancelling a long call to its return", "ms"),
    "python": ("What the Python package adds to a call of one row of 768", "µs"),
    "toolbox": ("The graph of all rows, and k-means", "ms"),
    "sweep": ("IVF-PQ with each scan forced", "ms"),
    "curves": ("The best speed at a recall, with any settings", "million queries a second"),
    "cliffs": ("IVF-PQ over many shapes", "ms"),
    "scale": ("Codes alone, as rows are added in chunks", "ms"),
}
# run only when they are named
OPTIONAL_PARTS = ("toolbox", "sweep", "curves", "cliffs", "scale")
# gpuann alone
DATABASE_PARTS = ("threads", "merged", "filters", "changes", "row", "churn", "cancel")


@dataclass(frozen=True)
class Cell:
    part: str
    workload: str = ""
    batch: int = QUERIES
    k: int = 10
    buffers: str = "device"  # or "host": where the queries and the results are
    action: str = ""
    amount: float = 0  # threads, millions of rows, or a percentage of the rows or of recall

    def __str__(self) -> str:
        workload = label(self.workload)
        if self.part in ("build", "memory"):
            return workload
        if self.part in ("defaults", "churn", "cancel"):
            return f"{workload} {self.action}"
        if self.part == "python":
            return self.action
        if self.part == "toolbox":
            return f"{workload} {self.action} {self.k}"
        if self.part == "attributes":
            is_share = self.amount and self.action != "threads"
            return f"{workload} {self.action}" + f" {self.amount:g}%" * bool(is_share)
        if self.part == "curves":
            batch = f", batch {self.batch}" * (self.batch != QUERIES)
            return f"{workload} recall {self.amount / 100}{batch}"
        shape = self.batch if self.part in ("changes", "row") else f"{self.batch} x {self.k}"
        unit = {"threads": " threads", "merged": " threads", "scale": "M rows"}.get(self.part, "%")
        amount = f"{self.amount:g}{unit}" if self.amount else ""
        return " ".join(f"{workload} {self.action} {shape} {self.buffers} {amount}".split())


@dataclass(frozen=True)
class Goal:
    """Upper limits in the part's unit; or, with `over`, speed-ups over the fastest such peer."""

    first_step: float | None = None
    target: float | None = None
    recall: float = 0.0  # a figure counts only at this recall or more
    over: tuple[str, ...] = ()
    at_least: bool = False  # the limits are lower ones
    over_cuvs: float | None = None  # a speed-up
    same_recall: bool = False  # it must not fall short of the recall of the peers in `over`
    times: dict[str, float] = field(default_factory=dict)  # at most, by the result's baselines
    training_due: bool = False  # the index must say so


_FAISS, _BOTH = ("faiss",), ("faiss", "flashlib")
_SIFT, _DEEP, _EMBED = 0.858, 0.873, 0.584  # Faiss's recall less 0.003
_EXACT = 0.999  # rounding may order near-ties otherwise than the truth does
_EASY = ("text768", "sift1m", "fashion")  # where finding the probes must cost little
_HELD_OUT_MISSES = 1.15  # other queries than those tuned on may miss this many times as much

# workload: the first step and the target, in ms, at recall 0.95 and at 0.99
_TEXT_CURVES = {
    "text384": ((1.0, 0.6), (1.9, 1.2)),
    "text768": ((1.35, 0.8), (2.5, 1.5)),
    "text1536": ((2.4, 1.4), (4.6, 2.8)),
}


def _default_goal(workload: str, case: str) -> Goal:
    return Goal(
        target=CASES[case].target if workload == "text768" else None,
        recall=0.95,
        times={EXACT: 1.2} | ({FIXED_PROBES: 1.3} if case == "plain" and workload in _EASY else {}),
        training_due=case == "drift",
    )


def _curve_goal(
    percent: int, first_step: float | None, target: float | None, over: tuple[str, ...] = ()
) -> Goal:
    recall = 1 - _HELD_OUT_MISSES * (1 - percent / 100)
    return Goal(first_step, target, recall, over, at_least=True)


GOALS = {
    **{
        Cell("defaults", workload, batch, k, buffers, case): _default_goal(workload, case)
        for workload in WORKLOADS
        for case, (_, batch, k, buffers) in CASES.items()
        if workload in TEXT_WORKLOADS or case == "plain"
    },
    Cell("attributes", "text768", action="unfiltered"): Goal(recall=0.95),
    **{
        Cell("attributes", "text768", action=action + vectors): Goal(target=target, recall=0.95)
        for vectors in ("", " fp16")
        for action, target in (("tenants", 1.0), ("zipf", 2.0))
    },
    **{
        Cell("attributes", "text768", action=action, amount=percent): Goal(
            recall=0.95, times={UNFILTERED: 2.5}
        )
        for action, percent in SHARED_PREDICATES
    },
    **{
        Cell("attributes", "text768", action="ranges", amount=percent): Goal(recall=0.95)
        for percent in (0.1, 100)
    },
    **{
        Cell("attributes", "text768", 1, 10, "host", action): Goal(target=0.25, recall=0.95)
        for action in ("write", "write wide", "write ids")
    },
    Cell("attributes", "text768", 1, 10, "host", "threads", 64): Goal(
        recall=0.95,
        times={UNFILTERED: 1.42},  # 70% of its rate
    ),
    Cell("build", "sift1m"): Goal(0.5, 0.03, _SIFT),
    Cell("build", "deep20m"): Goal(8, 1.2, _DEEP),
    Cell("build", "embed1m"): Goal(1.5, 0.10, 0.674),
    Cell("memory", "sift1m"): Goal(1.15 * (64 + 16)),
    Cell("memory", "deep20m"): Goal(1.15 * (48 + 16)),
    Cell("memory", "embed1m"): Goal(1.15 * (96 + 16)),
    Cell("ivfpq", "sift1m"): Goal(0.50, 0.30, _SIFT),
    Cell("ivfpq", "sift1m", k=100): Goal(0.70, 0.42, _SIFT),
    Cell("ivfpq", "deep20m"): Goal(1.7, 1.0, _DEEP),
    Cell("ivfpq", "deep20m", k=100): Goal(2.2, 1.3, _DEEP),
    Cell("ivfpq", "embed1m"): Goal(3.3, 1.7, _EMBED),
    Cell("ivfpq", "embed1m", k=100): Goal(3.7, 2.0, _EMBED),
    Cell("ivfpq", "sift1m", QUERIES, 10, "host"): Goal(None, 7, _SIFT, _BOTH, over_cuvs=4),
    Cell("ivfpq", "sift1m", QUERIES, 100, "host"): Goal(None, 20, _SIFT, _BOTH, over_cuvs=4),
    Cell("ivfpq", "deep20m", QUERIES, 10, "host"): Goal(None, 22, _DEEP, _BOTH, over_cuvs=4),
    Cell("ivfpq", "deep20m", QUERIES, 100, "host"): Goal(None, 20, _DEEP, _BOTH, over_cuvs=4),
    Cell("ivfpq", "embed1m", QUERIES, 10, "host"): Goal(None, 5, _EMBED, _BOTH, over_cuvs=4),
    Cell("ivfpq", "embed1m", QUERIES, 100, "host"): Goal(None, 17, _EMBED, _BOTH, over_cuvs=4),
    **{
        Cell("small", workload, batch, 10, "host"): Goal(1.7, target, over=_FAISS, over_cuvs=2)
        for workload in ("sift1m", "deep20m", "embed1m")
        for batch, target in ((256, 3), (16, 3), (1, 3.5))
    },
    Cell("exact", "sift1m", 1, 10, "host"): Goal(0.5, 0.22),
    Cell("exact", "sift1m", QUERIES, 10, "host"): Goal(15, 6.5, _EXACT),
    Cell("exact", "embed1m", QUERIES, 10, "host"): Goal(70, 33, _EXACT),
    Cell("threads", "sift1m", 1, 10, "host", amount=64): Goal(6, recall=_SIFT, at_least=True),
    **{
        Cell("merged", "text768", 1, 10, "host", action, 64): Goal(None, 500, 0.95, at_least=True)
        for action in (NO_OPTION, FIXED_PROBES)
    },
    **{
        Cell("filters", "sift1m", action=action, amount=percent): Goal(2, recall=recall)
        for action, recall in (("codes", 0), ("refine", 0.95))
        for percent in (50, 1, 0.01)
    },
    **{
        Cell("changes", "sift1m", buffers=buffers, action=action): Goal(rate, at_least=True)
        for action, rate in (("upsert", 2), ("remove", 5))
        for buffers in ("device", "host")
    },
    **{
        Cell("row", "sift1m", 1, 10, "host", action, percent): Goal(100)
        for action in ("upsert", "remove")
        for percent in (1, 100)
    },
    Cell("churn", "sift1m", action="search time"): Goal(1.3, recall=_SIFT),
    Cell("churn", "sift1m", action="GPU memory"): Goal(1.3),
    Cell("churn", "sift1m", action="host memory"): Goal(1.3),
    **{
        Cell("cancel", "sift1m", action=action): Goal(100)
        for action in ("train", "add", "search", "load")
    },
    **{
        Cell("toolbox", workload, k=32, action="graph"): Goal(
            target=200 if workload == "text768" else None, recall=0.95
        )
        for workload in WORKLOADS
    },
    **{
        Cell("python", action=action): Goal(
            target=None if action in ("list", "new predicate") else 10
        )
        for action in (
            *("plain", "recall", "filter", "predicate", "new predicate"),
            *("float64", "strided", "list", "host tensor", "device tensor", "upsert", "remove"),
        )
    },
    Cell("select", k=1): Goal(0.6, 0.54),
    Cell("select", k=10): Goal(0.9, 0.57),
    Cell("select", k=100): Goal(0.9, 0.60),
    Cell("select", k=256): Goal(1.2, 0.65),
    Cell("select", k=1024): Goal(2.0, 0.85),
    Cell("select", k=2048): Goal(2.7, 1.2),
    **{
        Cell("curves", workload, amount=percent): _curve_goal(
            percent, QUERIES / first_step / 1e3, QUERIES / target / 1e3
        )
        for workload, both in _TEXT_CURVES.items()
        for percent, (first_step, target) in zip((95, 99), both, strict=True)
    },
    **{
        Cell("curves", "text768", batch, 10, "host", amount=95): _curve_goal(
            95, None, times, ("cuvs-cagra",)
        )
        for batch, times in ((1, 2.5), (16, 2), (256, 2))
    },
    **{
        Cell("curves", "text384", batch, 10, "host", amount=95): _curve_goal(95, None, None)
        for batch in (1, 256)
    },
    Cell("curves", "text3072", amount=95): _curve_goal(95, None, 8, ("cuvs-cagra", "flashlib")),
    Cell("scale", "embed100m", amount=100): Goal(None, 25, 0.95),
    **{
        Cell("curves", workload, amount=percent): _curve_goal(percent, None, rate)
        for workload, rates in {
            "sift1m": (12, 6),
            "deep20m": (4, None),
            "embed1m": (2, None),
        }.items()
        for percent, rate in zip((95, 99), rates, strict=True)
    },
    **{
        Cell(
            "cliffs", shape.shape_name(), batch, k, "device" if batch == QUERIES else "host"
        ): Goal(None, 5 if batch == QUERIES else 1, over=_FAISS, same_recall=True)
        for shape, k in _CLIFFS
        for batch in CLIFF_BATCHES
    },
}


def _all_cells() -> Iterator[Cell]:
    yield from GOALS
    for name in OPTIONS:
        yield Cell("options", "sift1m", action=name)
        yield Cell("options", "sift1m", 1, 10, "host", name)
    for name, workload in WORKLOADS.items():
        yield from (Cell("toolbox", name, k=k, action="k-means") for k in (1000, 4096))
        if workload.lists:
            yield from (Cell("sweep", name, batch) for batch in SWEEP_BATCHES)
    yield from (Cell("scale", "deep200m", amount=millions) for millions in GROWING["deep200m"])


def chosen_cells(parts: list[str], workloads: list[str]) -> list[Cell]:
    """In the order to run them: those that need no data set, then workload by workload."""
    order = ["", *(name for name in WORKLOADS if name in workloads), *SHAPES, *GROWING]
    cells = [cell for cell in _all_cells() if cell.part in parts and cell.workload in order]
    return sorted(cells, key=lambda cell: order.index(cell.workload))
