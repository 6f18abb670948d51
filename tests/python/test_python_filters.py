"""Filters of ids, attributes and predicates, against NumPy."""

import itertools
import pickle
from typing import Any

import gpuann
import numpy as np
import pyarrow as pa
import pytest
from python_support import BASE, DEVICE, QUERIES, nearest

ROWS = np.arange(len(BASE))
VALUES = np.ma.MaskedArray(np.c_[ROWS % 50, ROWS // 10 - 100], np.c_[ROWS < 0, ROWS % 7 == 0])
TENANT, YEAR = gpuann.Attribute(0), gpuann.Attribute(1)
tenants, years = VALUES.T
EACH = np.arange(len(QUERIES))
COLUMN = EACH[:, None]
known = ~years.mask


@pytest.fixture(scope="module")
def index() -> gpuann.Index:
    return gpuann.build(BASE, attributes=VALUES, device=DEVICE)


CASES: dict[str, tuple[dict[str, Any], Any]] = {
    "ids": ({"filter": [9, 3, -1, 3, 10**12]}, np.isin(ROWS, [3, 9])),
    "no ids": ({"filter": []}, ROWS < 0),
    "mask": ({"filter": ROWS[:1001] % 2 == 0}, (ROWS % 2 == 0) & (ROWS < 1001)),
    "denied ids": ({"filter": gpuann.Filter(deny=range(1500))}, ROWS >= 1500),
    "denied mask": ({"filter": gpuann.Filter(deny=[True] * 1500)}, ROWS >= 1500),
    "equal": ({"where": TENANT == 7}, tenants == 7),
    "not equal": ({"where": YEAR != 0}, years != 0),
    "range": ({"where": (YEAR > -3) & (YEAR <= 2)}, (years > -3) & (years <= 2)),
    "null": ({"where": YEAR.is_null()}, ~known),
    "not null": ({"where": YEAR.is_not_null() & (TENANT < 2)}, known & (tenants < 2)),
    "each": ({"where": (EACH == TENANT) & (YEAR >= 5)}, (tenants == COLUMN) & (years >= 5)),
    "set": ({"where": TENANT.is_not_in(set(range(48)))}, tenants >= 48),
    "sets": (
        {"where": YEAR.is_in([1, 2, 3]) & TENANT.is_in([range(n) for n in EACH])},
        np.isin(years.data, [1, 2, 3]) & known & (tenants < COLUMN),
    ),
    "list": (
        {"where": [TENANT.is_in([n, 49]) if n % 2 else None for n in EACH]},
        (tenants == COLUMN) | (tenants == 49) | (COLUMN % 2 == 0),
    ),
    "both": ({"where": TENANT == 7, "filter": range(500)}, (tenants == 7) & (ROWS < 500)),
}


@pytest.mark.parametrize("name", CASES)
def test_searches_find_what_passes(index: gpuann.Index, name: str) -> None:
    options, allowed = CASES[name]
    wanted = nearest(BASE, QUERIES, 5, allowed=np.ma.filled(allowed, False))
    assert np.array_equal(index.search(QUERIES, 5, recall=1, **options).ids, wanted)
    again = pickle.loads(pickle.dumps(options))
    assert np.array_equal(index.search(QUERIES, 5, recall=1, **again).ids, wanted)


def test_a_filter_or_a_predicate_alone_serves_several_contexts() -> None:
    contexts = [gpuann.Context(DEVICE) for _ in range(2)]
    indexes = [gpuann.build(BASE[:9], attributes=range(9), device=each) for each in contexts]
    only: list[Any] = [{"filter": gpuann.Filter([4])}, {"where": TENANT == 4}]
    for each, options in itertools.product(indexes * 2, only):
        assert each.search(QUERIES[0], 2, **options).ids.tolist() == [[4, -1]]


def test_ranges_and_cursors_take_predicates(index: gpuann.Index) -> None:
    wanted = ROWS[tenants == 3].tolist()
    assert sorted(index.search_range(QUERIES[0], 1e9, where=TENANT == 3).ids) == wanted
    assert sorted(each for _, each in index.cursor(QUERIES[0], where=TENANT == 3)) == wanted


def test_attributes_are_written_and_read() -> None:
    made = gpuann.Index(16, attributes=2, device=DEVICE)
    made.add(BASE[:2], attributes=[[2**63 - 1, None], [3, 4]])
    made.add(BASE[2])
    assert made.upsert(BASE[1], 1, attributes=[[5, 6]]) == 1
    assert made.upsert(BASE[4], 0) == 1  # which keeps its attributes
    made.add_encoded(made.encode(BASE[3]), attributes=[[None, -1]])
    made.set_attributes([1, 2], pa.array([None, 9]), which=1)
    made.set_attributes([3], [[1, 0]], which=[1, 0])
    kept = pickle.loads(pickle.dumps(made)).read_attributes(range(4))
    assert kept.tolist() == [[2**63 - 1, None], [5, None], [None, 9], [0, 1]]


def test_misuse(index: gpuann.Index) -> None:
    with pytest.raises(TypeError, match="join conditions with &"):
        assert 1 < YEAR < 5
    with pytest.raises(TypeError, match="must hold integers"):
        assert YEAR < 1.5
    with pytest.raises(TypeError, match="must be a Predicate"):
        index.search(QUERIES, where="year > 3")  # type: ignore[arg-type]
    with pytest.raises(ValueError, match="values for 1 queries, but there are 40"):
        index.search(QUERIES, where=TENANT == [7])
    with pytest.raises(ValueError, match="attribute 5"):
        index.search(QUERIES, where=gpuann.Attribute(5) == 1)
    with pytest.raises(ValueError, match="has 1 for each row, but must have 2"):
        index.add(BASE[:3], attributes=[1, 2, 3])
