"""The indexes that are compared, and the search for each one's cheapest sufficient setting."""

import math
from collections.abc import Callable
from typing import NamedTuple

from bench.databases.postgres.server import Settings

_CLOSE_ENOUGH = 1.05  # the ratio between a sufficient and an insufficient value that ends a search


class Contender(NamedTuple):
    options: str  # of CREATE INDEX
    knob: str  # the setting that buys recall with time
    least: int
    most: int
    variants: list[Settings]  # other settings; the knob is tuned for each, and the fastest wins


def contenders(rows: int) -> dict[str, Contender]:
    """By access method. hnsw has pgvector's defaults, and ivfflat as many lists as gpuann."""
    lists = math.isqrt(rows)
    factors: list[Settings] = [{"gpuann.rerank_factor": factor} for factor in (2, 4, 16)]
    return {
        "gpuann": Contender("", "gpuann.probes", 1, lists, factors),
        "ivfflat": Contender(f"WITH (lists = {lists})", "ivfflat.probes", 1, lists, [{}]),
        "hnsw": Contender("", "hnsw.ef_search", 10, 1000, [{}]),
    }


def least_sufficient(suffices: Callable[[int], bool], least: int, most: int) -> int:
    """About the least value that suffices, or `most` if none does. Small values are tried first."""
    low, high = least - 1, least
    while not suffices(high):
        if high == most:
            return most
        low, high = high, min(2 * high, most)
    while high > max(low + 1, low * _CLOSE_ENOUGH):
        middle = (low + high) // 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high
