"""The names that SQL can use. Later releases may add to them, and must change none."""

import pytest
from sqlite_support import column, connect, create, fill, info, refusal

HIDDEN = ["distance", "k", "probes", "rerank", "command", "gpuann_recall"]


def columns(db, table, hidden):
    return column(db, "SELECT name FROM pragma_table_xinfo(?) WHERE hidden = ?", table, hidden)


def test_the_modules_and_functions(db):
    modules = "SELECT name FROM pragma_module_list WHERE name LIKE 'gpuann%' ORDER BY name"
    assert column(db, modules) == ["gpuann", "gpuann_search"]
    functions = "SELECT name, narg FROM pragma_function_list WHERE name LIKE 'gpuann%'"
    assert sorted(db.execute(functions)) == [
        ("gpuann_device", 0),
        ("gpuann_info", 1),
        ("gpuann_info", 2),
        ("gpuann_info", 3),
        ("gpuann_set_device", 1),
        ("gpuann_set_device", 2),
        ("gpuann_to_json", 1),
        ("gpuann_version", 0),
    ]


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ("v float[2]", ["rowid", "v"]),
        ("id integer primary key, v float[2]", ["id", "v"]),
        ("v float[2], id integer primary key, kind=flat", ["v", "id"]),
        ("v float[2], +a text, id integer primary key", ["id", "v", "a"]),
        ("v float[2], id text primary key", ["id", "v"]),
    ],
)
def test_the_columns_of_a_table(arguments, shown):
    db = connect()
    db.execute(f"CREATE VIRTUAL TABLE t USING gpuann({arguments})")
    assert (columns(db, "t", False), columns(db, "t", True)) == (shown, HIDDEN)


def test_rows_have_the_shape_that_sqlite_vec_gives_them(db):
    db.execute("CREATE VIRTUAL TABLE t USING gpuann(v float[1])")
    assert column(db, "INSERT INTO t VALUES (7, '[0]') RETURNING rowid") == [7]
    db.execute("INSERT INTO t VALUES (NULL, '[0]')")
    assert db.execute("SELECT * FROM t").fetchall() == [(7, bytes(4)), (8, bytes(4))]


def test_the_columns_of_gpuann_search(db):
    assert columns(db, "gpuann_search", False) == ["query", "rowid", "distance"]
    arguments = ["table_name", "queries", "k", "schema_name", "probes", "rerank", "gpuann_recall"]
    assert columns(db, "gpuann_search", True) == [*arguments, "gpuann_column"]


@pytest.mark.parametrize(
    ("unknown", "known"),
    [
        (
            "x=1",
            "distance_metric, kind, lists, subquantizers, bits, refine, probes, rerank, recall",
        ),
        ("distance_metric=x", "l2, cosine, inner_product, l1, hamming"),
        ("kind=x", "ivf_pq, flat, auto"),
        ("refine=x", "on, off"),
    ],
)
def test_the_options(db, unknown, known):
    message = refusal(db, f"CREATE VIRTUAL TABLE t USING gpuann(v float[2], {unknown})")
    assert message.endswith(f"; it has {known}")


@pytest.mark.parametrize("trained", [False, True])
def test_the_keys_of_gpuann_info(db, trained):
    fill(db, trained)
    found = info(db)
    found.pop("fallback_reason", None)
    assert found.pop("device") and found.pop("gpu_bytes") + found.pop("host_bytes") > 0
    model = {"trained_rows": 300, "lists": 4, "subquantizers": 4, "bits": 4, "probes": 4}
    assert found == {"rows": 300, "dimension": 8} | (model if trained else {"trained_rows": 0})


def test_the_shadow_tables(db):
    create(db)
    shadows = column(db, "SELECT name FROM pragma_table_list WHERE type = 'shadow' ORDER BY name")
    assert shadows == ["docs_changes", "docs_codes", "docs_info", "docs_model", "docs_vectors"]
