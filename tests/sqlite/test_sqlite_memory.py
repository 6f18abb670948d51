"""Each of the plugin's allocations fails in turn, in a process that has failing_malloc.c."""

import ctypes
import itertools
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest
from sqlite_support import (
    TRAINS_AT,
    connect,
    fill,
    insert,
    numbered,
    points,
    search,
    start_python,
    value,
)

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")


def model_and_generation(db):
    return db.execute("SELECT (SELECT piece FROM docs_model), generation FROM docs_info").fetchone()


def fail_each_allocation(original, statement):
    """The statement's commit replaces the model, which must go together with its generation."""
    countdown = ctypes.c_int.in_dll(ctypes.CDLL(None), "allocations_to_failure")
    for number in itertools.count(1):
        with closing(connect(shutil.copy(original, f"{original}.copy"))) as db:
            value(db, "SELECT gpuann_set_device('cpu', 1)")
            old_model, old_generation = model_and_generation(db)
            countdown.value = number
            with suppress(MemoryError, sqlite3.OperationalError):
                db.execute(statement)
            failed, countdown.value = countdown.value == 0, 0

            model, generation = model_and_generation(db)
            assert (model == old_model) == (generation == old_generation), number
            assert len(search(db, points(1)[0])) == 5
            if not failed:
                assert number > 1 and model != old_model
                return


@pytest.fixture
def survives(db, path, tmp_path, monkeypatch):
    def check(statement):
        shim = tmp_path / "failing_malloc.so"
        source = Path(__file__).with_name("failing_malloc.c")
        subprocess.check_call(["cc", "-shared", "-fPIC", source, "-ldl", "-o", shim])
        monkeypatch.setenv("LD_PRELOAD", str(shim))
        code = "import sys, test_sqlite_memory as test; test.fail_each_allocation(*sys.argv[1:])"
        return start_python(code, path, statement).wait() == 0

    fill(db, trained=False, count=TRAINS_AT)
    return check


def test_a_commit_that_trains_again(db, survives):
    insert(db, numbered(points(TRAINS_AT - 1, seed=1)))
    assert survives("UPDATE docs SET embedding = embedding WHERE rowid = 1")


def test_a_commit_that_discards_the_model(db, survives):
    db.execute("DELETE FROM docs WHERE rowid > ?", (TRAINS_AT // 2 + 1,))
    assert survives("DELETE FROM docs WHERE rowid = 1")
