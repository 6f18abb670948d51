"""The kind of index that a table trains."""

from contextlib import closing

import pytest
from sqlite_support import (
    assert_holds,
    connect,
    create,
    info,
    insert,
    numbered,
    points,
    train,
    value,
)


@pytest.mark.parametrize(
    ("options", "automatic"),
    [
        ("", True),
        ("kind=auto", True),
        ("lists=4, refine=on, probes=4, rerank=50", True),
        ("kind=ivf_pq", False),
        ("bits=4", False),
        ("subquantizers=2", False),
        ("refine=off", False),
    ],
)
def test_a_table_is_automatic_unless_it_names_an_option_of_pq(db, options, automatic):
    create(db, options)
    insert(db, numbered(points(300)))
    train(db)
    assert ("components" in info(db), info(db)["subquantizers"] == 0) == (automatic, automatic)
    assert value(db, "SELECT format FROM docs_info") == (2 if automatic else 1)


def test_a_table_of_format_1_that_names_no_kind_keeps_to_pq(db):
    rows = numbered(points(300))
    create(db)
    db.execute("UPDATE docs_info SET format = 1")
    insert(db, rows)
    train(db)
    assert info(db)["subquantizers"] > 0
    assert value(db, "SELECT format FROM docs_info") == 1
    assert_holds(db, rows)


def test_stored_codes_follow_their_size_from_one_training_to_the_next(db, path):
    """With the rows of a single list, a code has no second copy."""
    create(db)
    rows, sizes = {}, []
    for count in 1, 40, 2000:
        rows |= (added := numbered(points(count, seed=count), len(rows) + 1))
        insert(db, added)
        train(db)
        sizes.append(value(db, "SELECT DISTINCT length(code) FROM docs_codes"))
        rows |= (changed := numbered(points(len(rows) // 2, seed=3)))
        insert(db, changed)
        assert_holds(db, rows)
    assert sizes[0] < sizes[-1]
    db.close()
    with closing(connect(path)) as reopened:
        assert_holds(reopened, rows)
        assert value(reopened, "PRAGMA integrity_check") == "ok"
