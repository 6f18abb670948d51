"""What each release fixed for good: its SQL, and the pages that it wrote."""

import contextlib
import zipfile
from pathlib import Path

import kept_pages_1_1
import pytest
from brute_force import Truth, check_index, mean_recall
from kept_pages import KEPT, relations
from pg_support import ordered, points
from processes import kill
from psycopg import errors

RELEASE_1_0, RELEASE_1_1 = (Path(__file__).with_name(f"release-1.{minor}") for minor in (0, 1))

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
    SELECT format('operator class %s: for %s, default %s', opcname, opcintype::regtype, opcdefault)
    FROM members JOIN pg_opclass ON oid = objid AND classid = tableoid
  UNION ALL
    SELECT format('view %s, column %s: %s %s, public %s', attrelid::regclass,
        to_char(attnum, 'FM00'), attname, atttypid::regtype,
        has_table_privilege('public', attrelid, 'SELECT'))
    FROM members JOIN pg_attribute ON attrelid = objid AND classid = 'pg_class'::regclass
  UNION ALL
    SELECT format('setting %s: %s, context %s, default %s', name,
        concat_ws(' ', vartype, unit, min_val || ' to ' || max_val, enumvals), context, boot_val)
    FROM pg_settings WHERE name LIKE 'gpuann.%'
"""
WAIT_EVENTS = "SELECT 'wait event ' || name FROM pg_wait_events WHERE name LIKE 'Gpuann%'"


def describe_option(db, name):
    """No catalog lists index options, but the refusal of a bad value gives the good ones."""
    with pytest.raises(errors.InvalidParameterValue) as refusal:
        db.create_index(options=f"{name} = -1")
    return f"option {name}: {refusal.value.diag.message_detail}"


def surface(db):
    db.create_table(points(0))
    options = "lists", "subquantizers", "bits", "vector_storage"
    return {*db.column(SURFACE), *(describe_option(db, name) for name in options)}


def test_the_sql_surface(db, catalogue):
    """A later release may add lines, values and columns. One default differs: it broke ORDER BY."""
    older = (RELEASE_1_0 / "surface.txt").read_text()
    older = older.replace("default relaxed_order", "default strict_order")
    older = older.replace('"device" and "host"', '"device", "host" and "pages"')
    added = "holds text, encoded_rows bigint, loads bigint, evictions bigint"
    older = older.replace("merged_searches bigint)", f"merged_searches bigint, {added})")
    expected = older + (RELEASE_1_1 / "surface.txt").read_text()
    missing = set(expected.splitlines()) - surface(db)
    if db.connection.info.server_version >= 170000:
        assert missing - set(db.column(WAIT_EVENTS)) == set()
    else:  # which names no extension's wait events
        assert missing == {"wait event GpuannSearchProcess"}


def test_the_sql_of_release_1_1_makes_the_objects_that_it_did_and_no_others(db):
    def objects(lines):
        return {line for line in lines if not line.startswith(("setting", "option", "wait event"))}

    db.run("CREATE DATABASE pinned")
    with contextlib.closing(db.another(database="pinned")) as pinned:
        pinned.run("CREATE EXTENSION gpuann VERSION '1.1.0' CASCADE")
        found = pinned.column(SURFACE)
    db.run("DROP DATABASE pinned")
    assert objects(found) == objects((RELEASE_1_1 / "surface.txt").read_text().splitlines())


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


def restore(db, release, tables):
    for kept in tables:
        kept.create_table(db)
        kept.create_index(db)
    names = relations(tables)
    with zipfile.ZipFile(release / "pages.zip") as archive, db.files_at_rest(*names) as files:
        for name, file in zip(names, files, strict=True):
            file.write_bytes(archive.read(name))


def test_pages_of_format_version_1(db):
    restore(db, RELEASE_1_0, KEPT)
    for kept in KEPT:
        check_kept(db, kept)


def check_kept_1_1(db, kept):
    scope = {"table": kept.table, "operator": kept.operator}
    index, is_trained = f"{kept.table}_index", kept.table != "untrained"
    conditions = [kept_pages_1_1.COLUMNS[name][2] for name in kept.columns]

    def check(trained):
        for where in "true", *conditions:
            check_index(db, exact=not trained, queries=5, where=where, **scope)
        state = db.index_state(index)
        assert (state.loaded_rows, state.trained) == (len(Truth(db, **scope).ids), trained)

    check(is_trained)
    for where in conditions:
        assert "Index Cond" in db.plan(ordered([1] * kept.dimensions, where=where, **scope))
    if is_trained:
        state = db.index_state(index)
        assert state.holds == ("codes" if kept.options == "pages" else "vectors")
        assert state.encoded_rows == kept_pages_1_1.LATE_ROWS, "the others have their kept codes"
        truth = Truth(db, **scope)
        with db.connection.transaction():  # those alone must now find the rows
            db.run(f"SET LOCAL gpuann.probes = {state.lists}; SET LOCAL gpuann.rerank_factor = 1")
            assert mean_recall(db, truth, truth.queries(10), **scope) > 0.6

    size = db.index_bytes(index)
    db.add(kept.vectors(kept.built_rows // 10, seed=2), 2 * kept.built_rows, kept.table)
    kept_pages_1_1.add_blanks(db, kept, -200)
    assert db.index_bytes(index) == size, "the freed slots take the rows"
    check(is_trained)

    db.run(f"DELETE FROM {kept.table} WHERE id / 100 % 2 = 1 OR id % 11 < 4")
    db.run(f"VACUUM {kept.table}")
    check(False)


def test_pages_of_format_version_2(db):
    restore(db, RELEASE_1_1, kept_pages_1_1.KEPT)
    for kept in kept_pages_1_1.KEPT:
        check_kept_1_1(db, kept)
