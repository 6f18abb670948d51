"""Fashion-MNIST with its labels as metadata, and in partitions. Each query has its own filter."""

import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.databases import data_sets
from bench.databases.data_sets import NEIGHBOURS, DataSet, RowNumbers, Vectors

PARTITIONS = 100
CLASSES = 10


@dataclass
class Filter:
    name: str
    term: str
    wanted: RowNumbers  # the term's argument, for each query
    data: DataSet  # whose truth is among the rows that pass

    def search(self, db: sqlite3.Connection, queries: Vectors) -> RowNumbers:
        sql = f"SELECT rowid, distance FROM items WHERE embedding MATCH ? AND k = ? AND {self.term}"
        asked = zip(queries, self.wanted.tolist(), strict=False)
        return np.array(
            [[row[0] for row in db.execute(sql, (q.data, NEIGHBOURS, w))] for q, w in asked]
        )


@dataclass
class Table:
    declaration: str  # of the columns after the vector
    columns: list[list[object]]
    filters: list[Filter]


def tables(folder: Path, data: DataSet) -> Iterator[Table]:
    def make(
        name: str, term: str, wanted: RowNumbers, passes: Callable[[int], NDArray[np.bool_]]
    ) -> Filter:
        truth = np.empty_like(data.truth)
        for argument in np.unique(wanted):
            rows, asking = np.flatnonzero(passes(argument)), wanted == argument
            truth[asking] = rows[data_sets.nearest_rows(data.base[rows], data.queries[asking])]
        return Filter(name, term, wanted, replace(data, truth=truth))

    random = np.random.default_rng(0)
    labels = data_sets.fashion_labels(folder, "train", len(data.base))
    own = data_sets.fashion_labels(folder, "t10k", len(data.queries))
    drawn = random.integers(CLASSES, size=len(own))
    by_label = [
        make("The query's own label", "label = ?", own, labels.__eq__),
        make("Any label but its own", "label != ?", own, labels.__ne__),
        make("A random label", "label = ?", drawn, labels.__eq__),
        make("A random label, as text", "name = 'class ' || ?", drawn, labels.__eq__),
        make("Labels up to a random one", "label <= ?", drawn, labels.__le__),
    ]
    names: list[object] = [f"class {label}" for label in labels]
    yield Table("label integer, name text", [labels.tolist(), names], by_label)

    shops = random.permutation(len(labels)) % PARTITIONS
    drawn = random.integers(PARTITIONS, size=len(own))
    by_shop = make(f"One of {PARTITIONS} partitions", "shop = ?", drawn, shops.__eq__)
    yield Table("shop integer partition key", [shops.tolist()], [by_shop])
