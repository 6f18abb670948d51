"""The kind of index that training gives."""

import re
import struct

import pytest
from brute_force import check_index
from metapages import turn_into_format_1
from pg_support import TRAINING_ROWS, points

KIND_IVF_PQ, KIND_AUTO = 1, 4  # as in gpuann.h
VERSION_AT = 28  # in the first page


def version_and_kind(db):
    with db.files_at_rest("items_index") as [file]:
        pages = file.read_bytes()
    (kind,) = re.findall(rb"\x89GPUANN\n.{24}OPTS.{12}(.)", pages, re.DOTALL)
    return struct.unpack_from("=I", pages, VERSION_AT)[0], kind[0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", (2, KIND_AUTO)),
        ("lists = 20, vector_storage = host", (2, KIND_AUTO)),
        ("bits = 4", (2, KIND_IVF_PQ)),
        ("subquantizers = 2", (2, KIND_IVF_PQ)),
    ],
)
def test_an_index_is_automatic_unless_it_names_an_option_of_pq(db, options, expected):
    db.create_table(points(TRAINING_ROWS))
    db.create_index(options=options)
    assert version_and_kind(db) == expected
    check_index(db)
    db.run("DELETE FROM items WHERE id % 3 = 0")
    db.add(points(TRAINING_ROWS // 2, seed=1), TRAINING_ROWS)
    db.run("VACUUM items")
    check_index(db)


def test_an_index_of_version_1_keeps_to_pq_until_reindex(db):
    db.create_table(points(100))
    db.create_index(options="")
    turn_into_format_1(db)
    db.add(points(TRAINING_ROWS, seed=1), 100)
    db.run("VACUUM items")
    assert version_and_kind(db) == (1, KIND_IVF_PQ)
    db.run("REINDEX INDEX items_index")
    assert version_and_kind(db) == (2, KIND_AUTO)
    check_index(db)


def test_a_budget_goes_by_the_codes_that_training_chose(db, configure):
    """The vectors take 20 MB, the scratch a quarter, and the largest codes would take 11 MB."""
    db.create_table(points(TRAINING_ROWS, 512), persistence="UNLOGGED")
    db.create_index(options="")
    check_index(db, queries=2)
    memory = "host" if db.search_process().device == "cpu" else "gpu"
    held = getattr(db.index_state(), f"{memory}_bytes") >> 20
    for megabytes, holds in (held * 3 // 2, "vectors"), (held, "codes"):
        configure(**{f"{memory}_memory": f"{max(megabytes, 24)}MB"})
        check_index(db, queries=2)
        assert db.index_state().holds == holds

    configure(**{f"{memory}_memory": f"{held * 3 // 2}MB"})
    check_index(db, queries=2)
    db.add(points(TRAINING_ROWS, 512, seed=1), TRAINING_ROWS)
    check_index(db, queries=2)
    assert db.index_state().holds == "codes", "its vectors have outgrown the budget"
