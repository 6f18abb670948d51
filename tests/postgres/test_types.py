"""pgvector's types and operators, at every size, and the values that cannot be indexed."""

import numpy as np
import pytest
from brute_force import Truth, check_index
from pg_support import DIMENSIONS, OPERATOR_CLASSES, TRAINING_ROWS, literal, points
from psycopg import DatabaseError, DataError, errors

ELEMENTS = {"vector": np.float32, "halfvec": np.float16}
ZERO = literal([0] * DIMENSIONS)


@pytest.mark.parametrize("rows", [300, TRAINING_ROWS])
@pytest.mark.parametrize("operator", OPERATOR_CLASSES)
@pytest.mark.parametrize("kind", ELEMENTS)
def test_each_type_and_operator(db, kind, operator, rows):
    db.create_table(points(rows).astype(ELEMENTS[kind]))
    db.create_index(operator, kind=kind)
    db.add(points(100, seed=1).astype(ELEMENTS[kind]), rows)
    assert db.index_state().trained == (rows == TRAINING_ROWS)
    check_index(db, exact=rows < TRAINING_ROWS, operator=operator)


# An entry fills a page at about 2,040 floats or 4,080 halves.
@pytest.mark.parametrize(
    ("kind", "dimensions"),
    [("vector", n) for n in (1, 3, 2001, 2040, 16_000)]
    + [("halfvec", n) for n in (3, 4081, 16_000)],
)
def test_any_dimensions_through_build_insert_and_vacuum(db, kind, dimensions):
    vectors = points(60, dimensions).astype(ELEMENTS[kind])
    db.create_table(vectors[:30])
    db.create_index(options="", kind=kind)
    db.add(vectors[30:45], 30)
    db.run("DELETE FROM items WHERE id % 3 = 0")
    db.run("VACUUM items")
    db.add(vectors[45:], 45)
    check_index(db, exact=True, queries=2)


def test_a_trained_index_whose_vectors_straddle_pages(db):
    db.create_table(points(TRAINING_ROWS, 500), persistence="UNLOGGED")
    db.create_index(options="lists = 4, bits = 4, subquantizers = 30")
    assert db.index_state().trained
    check_index(db, queries=5)


@pytest.mark.parametrize("kind", ELEMENTS)
def test_l2_is_the_default_operator_class(db, kind):
    db.create_table(points(50).astype(ELEMENTS[kind]))
    db.run("CREATE INDEX ON items USING gpuann (embedding)")
    check_index(db, exact=True)


def test_the_operator_classes_are_valid(db):
    classes = "pg_opclass JOIN pg_am ON pg_am.oid = opcmethod WHERE amname = 'gpuann'"
    validity = dict(db.rows(f"SELECT opcname, amvalidate(pg_opclass.oid) FROM {classes}"))
    assert set(validity) > {f"{k}_{name}" for k in ELEMENTS for name in OPERATOR_CLASSES.values()}
    assert all(validity.values())


def test_the_properties_of_an_index(db, catalogue):
    def column_has(name):
        return db.value("SELECT pg_index_column_has_property('catalogue_index', 1, %s)", name)

    def index_has(name):
        return db.value("SELECT pg_index_has_property('catalogue_index', %s)", name)

    assert column_has("distance_orderable") is index_has("index_scan") is True
    assert column_has("orderable") is column_has("returnable") is index_has("bitmap_scan") is False
    assert index_has("distance_orderable") is column_has("index_scan") is None


@pytest.mark.parametrize("operator", OPERATOR_CLASSES)
def test_nulls_and_zero_vectors_under_cosine_are_not_indexed_and_come_last(db, operator):
    db.create_table(points(50))
    db.run("INSERT INTO items VALUES (100, NULL), (101, %s)", ZERO)
    db.create_index(operator)
    db.run("INSERT INTO items VALUES (102, NULL), (103, %s)", ZERO)
    assert db.index_state().rows == (50 if operator == "<=>" else 52)
    check_index(db, exact=True, operator=operator)


def test_equal_vectors_all_come_back(db):
    db.create_table(np.ones((TRAINING_ROWS, DIMENSIONS), np.float32))
    db.create_index()
    check_index(db, exact=True, queries=2)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_tiny_and_huge_components(db, scale):
    db.create_table(points(TRAINING_ROWS) * np.float32(scale))
    db.create_index()
    truth = Truth(db)
    for row in 0, 5000:
        assert db.nearest(truth.vectors[row], 1) == [row]


def test_a_vector_that_overflows_is_refused_and_nothing_is_lost(db):
    insert = f"INSERT INTO items VALUES (99, '{literal([3e38] * DIMENSIONS)}')"
    db.create_items(50)
    with pytest.raises(DataError, match="overflow"):
        db.run(insert)
    check_index(db, exact=True)
    db.run(f"DROP INDEX items_index; {insert}")
    with pytest.raises(DataError, match="overflow"):
        db.create_index()


def test_a_query_of_other_dimensions_is_refused(db, catalogue):
    with pytest.raises(DataError, match=r"8.*3|3.*8"):
        db.nearest([1, 2, 3], table=catalogue)


@pytest.mark.parametrize(
    ("columns", "error", "message"),
    [
        ("unsized", DatabaseError, "dimensions"),
        ("sized, sized", errors.FeatureNotSupported, "only the first column"),
        ("sized DESC", errors.FeatureNotSupported, "ASC/DESC"),
        ("sparse", errors.UndefinedObject, "sparsevec"),
    ],
)
def test_columns_that_cannot_be_indexed(db, columns, error, message):
    db.run("CREATE TABLE odd (unsized vector, sized vector(3), sparse sparsevec(3))")
    with pytest.raises(error, match=message):
        db.run(f"CREATE INDEX ON odd USING gpuann ({columns})")
