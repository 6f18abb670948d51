"""What release 1.0 fixed for good: its SQL, and the pages that it wrote."""

import contextlib
import zipfile
from pathlib import Path

import pytest
from brute_force import Truth, check_index, mean_recall
from kept_pages import KEPT, RELATIONS
from pg_support import points
from processes import kill
from psycopg import errors

FROZEN = Path(__file__).with_name("release-1.0")

SURFACE = """
    WITH members AS (
        SELECT classid, objid FROM pg_depend JOIN pg_extension ON pg_extension.oid = refobjid
        WHERE deptype = 'e' AND extname = 'gpuann')
    SELECT pg_describe_object(classid, objid, 0) FROM members
    WHERE classid NOT IN ('pg_type'::regclass, 'pg_proc'::regclass, 'pg_opclass'::regclass)
  UNION ALL
    SELECT format('function %s(%s) returns %s: volatility %s, strict %s, symbol %s in %s',
        proname, pg_get_function_arguments(oid), pg_get_function_result(oid),
        provolatile, proisstrict, prosrc, probin)
    FROM members JOIN pg_proc ON oid = objid AND classid = tableoid
  UNION ALL
    SELECT format('operator class %s: strategy %s is %s, default %s',
        opcname, amopstrategy, amopopr::regoperator, opcdefault)
    FROM members JOIN pg_opclass AS class ON class.oid = objid AND classid = class.tableoid
    JOIN pg_amop ON amopfamily = opcfamily
  UNION ALL
    SELECT format('view %s, column %s: %s %s, public %s', attrelid::regclass,
        to_char(attnum, 'FM00'), attname, atttypid::regtype,
        has_table_privilege('public', attrelid, 'SELECT'))
    FROM members JOIN pg_attribute ON attrelid = objid AND classid = 'pg_class'::regclass
  UNION ALL
    SELECT format('setting %s: %s, context %s, default %s', name,
        concat_ws(' ', vartype, unit, min_val || ' to ' || max_val, enumvals), context, boot_val)
    FROM pg_settings WHERE name LIKE 'gpuann.%'
  UNION ALL
    SELECT 'wait event ' || name FROM pg_wait_events WHERE name LIKE 'Gpuann%'
"""


def describe_option(db, name):
    """No catalog lists index options, but the refusal of a bad value gives the good ones."""
    with pytest.raises(errors.InvalidParameterValue) as refusal:
        db.create_index(options=f"{name} = -1")
    return f"option {name}: {refusal.value.diag.message_detail}"


def test_the_sql_surface(db, catalogue):
    """A later release may add lines and widen a range. One default differs: it broke ORDER BY."""
    db.create_table(points(0))
    options = "lists", "subquantizers", "bits", "vector_storage"
    found = db.column(SURFACE) + [describe_option(db, name) for name in options]
    frozen = (FROZEN / "surface.txt").read_text()
    expected = frozen.replace("default relaxed_order", "default strict_order")
    expected = expected.replace('"device" and "host"', '"device", "host" and "pages"')
    lost = set(expected.splitlines()) - set(found)
    assert [line.partition("(")[0] for line in lost] == ["function gpuann_index_status"], (
        "only that may go, since it was not for direct use"
    )


def test_the_sql_of_release_1_0_works_and_is_updated_in_place(db, catalogue):
    db.run("CREATE DATABASE older")
    with contextlib.closing(db.another(database="older")) as older:
        older.run("CREATE EXTENSION gpuann VERSION '1.0.0' CASCADE")
        older.create_items(100)
        older.run("CREATE VIEW own AS SELECT index_name, state FROM gpuann_indexes")
        check_index(older, exact=True, queries=2)
        assert len(older.index_state()) == 13
        older.run("ALTER EXTENSION gpuann UPDATE")
        assert sorted(older.column(SURFACE)) == sorted(db.column(SURFACE))
        assert older.rows("SELECT * FROM own") == [("items_index", "loaded")]
        older.run("CREATE INDEX ON items USING gpuann (embedding, shop)")
        check_index(older, exact=True, queries=2, where="shop < 50")
    db.run("DROP DATABASE older")


def check_kept(db, kept):
    scope = {"table": kept.table, "operator": kept.operator}
    index, is_trained = f"{kept.table}_index", kept.table.startswith("trained")

    def check(rows, trained):
        check_index(db, exact=not trained, queries=10, **scope)
        state = db.index_state(index)
        assert (state.rows, state.loaded_rows, state.trained) == (rows, rows, trained)

    check(kept.final_rows, is_trained)
    if is_trained:
        assert kept.options.startswith(f"lists = {db.index_state(index).lists}")
        truth = Truth(db, **scope)
        with db.connection.transaction():  # the kept model alone must now find the rows
            db.run("SET LOCAL gpuann.probes = 4; SET LOCAL gpuann.rerank_factor = 1")
            assert mean_recall(db, truth, truth.queries(10), **scope) > 0.6

        assert db.index_state(index).encoded_rows == kept.final_rows
        db.run(f"ANALYZE {kept.table}")  # adds the codes, which are enough
        db.run(f"ALTER INDEX {index} SET (vector_storage = pages)")
        kill(db.search_process().pid)
        check(kept.final_rows, True)
        assert (db.index_state(index).holds, db.index_state(index).encoded_rows) == ("codes", 0)

    size, added = db.index_bytes(index), kept.final_rows // 2
    db.add(kept.vectors(added, seed=2), 2 * kept.built_rows, kept.table)
    assert db.index_bytes(index) == size, "the freed slots take the rows"
    check(kept.final_rows + added, is_trained)

    gone = db.run(f"DELETE FROM {kept.table} WHERE id % 2 = 0").rowcount
    db.run(f"VACUUM {kept.table}")
    check(kept.final_rows + added - gone, False)


def test_pages_of_format_version_1(db):
    for kept in KEPT:
        kept.create_table(db)
        kept.create_index(db)
    with zipfile.ZipFile(FROZEN / "pages.zip") as archive, db.files_at_rest(*RELATIONS) as files:
        for name, file in zip(RELATIONS, files, strict=True):
            file.write_bytes(archive.read(name))
    for kept in KEPT:
        check_kept(db, kept)
