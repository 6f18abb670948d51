"""Blobs that hold something other than float32, and float32 that could be taken for them."""

import base64
import io
import json
import sqlite3

import numpy as np
import pytest
from sqlite_support import column, connect, refusal, value

NORMAL = np.random.default_rng(0).normal(size=768)


def table_of(dimension):
    db = connect()
    db.execute(f"CREATE VIRTUAL TABLE t USING gpuann(v float[{dimension}], kind=flat)")
    db.execute("INSERT INTO t VALUES (1, ?)", (np.ones(dimension, np.float32),))
    return db


def assert_refused_by_the_table(db, expression, cause, *arguments):
    for sql in (
        "INSERT INTO t(v) VALUES ({})",
        "UPDATE t SET v = {} WHERE rowid = 1",
        "SELECT * FROM t WHERE v MATCH {} AND k = 1",
        "SELECT * FROM gpuann_search('t', {}, 1)",
    ):
        assert cause in refusal(db, sql.format(expression), *arguments), sql


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def bfloat16(array):
    return (array.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)


OTHER_CONTENTS = [
    (b"[90, 10, 50, 20]", "is a blob that holds JSON text, not float32"),
    (b"[10]", "holds JSON text"),
    (b" [[1.5,-2e3]] \n\0", "holds JSON text"),
    (json.dumps(NORMAL.tolist()).encode().ljust(20_000), "holds JSON text"),
    (b"\x7b\x131\x132\x2334", "JSONB"),
    (b"\xcb\x0e\x6b\x131\x351.5\x6b\x132\x352.5", "JSONB"),
    (base64.b64encode(NORMAL.astype(np.float32)), "holds text"),
    (npy(NORMAL.astype(np.float32)), "a .npy file"),
    (np.int32([90, 10, 50, 20]), "integers"),
    (np.int32([-3, 0, 7]), "integers"),
    (np.int32([1]), "integers"),
    (np.int64([5, -6]), "integers"),
    (np.int16([1, 2, 3, 4]), "integers"),
    (np.float64([0.1, 0.2]), "float64"),
    (np.float64([1, 0, 27.35]), "float64"),
    (NORMAL[:32], "float64"),
    (NORMAL, "float64"),
    (NORMAL[:8].astype(np.float32).astype(np.float64), "float64"),
    (np.arange(64.0), "float64"),
    (NORMAL[:96].astype(np.float16), "float16"),
    ((NORMAL / 28).astype(np.float16), "float16"),
    (np.maximum(NORMAL, 0).astype(np.float16), "float16"),
    (bfloat16(NORMAL[:64]), "float16"),
]


@pytest.mark.parametrize(("blob", "contents"), OTHER_CONTENTS, ids=range(len(OTHER_CONTENTS)))
def test_a_blob_of_the_right_length_is_refused_for_what_it_holds(blob, contents):
    length = len(bytes(blob))
    assert length % 4 == 0
    db = table_of(length // 4)
    assert_refused_by_the_table(db, "?", contents, blob)
    assert contents in refusal(db, "SELECT gpuann_to_json(?)", blob)


@pytest.mark.parametrize("kind", ["float64", "float16", "int32", "int64"])
def test_a_batch_of_another_type_is_refused_though_it_divides_into_queries(kind):
    queries = (NORMAL * 50).astype(kind)
    cause = "integers" if "int" in kind else kind
    assert cause in refusal(table_of(8), "SELECT * FROM gpuann_search('t', ?, 1)", queries)


@pytest.mark.skipif(sqlite3.sqlite_version_info < (3, 45), reason="JSONB came with SQLite 3.45")
def test_what_jsonb_gives_is_refused():
    db = connect()
    for size in 2, 3, 10, 100, 768:
        text = json.dumps(NORMAL[:size].tolist())
        assert "JSONB" in refusal(db, "SELECT gpuann_to_json(jsonb(?))", text)


def test_the_types_of_sqlite_vec_are_heeded():
    db = table_of(2)
    int8, bits = "vec_int8('[1,2,3,4,5,6,7,8]')", "vec_bit(x'0000803f00000040')"
    assert_refused_by_the_table(db, int8, "is marked as int8")
    assert_refused_by_the_table(db, bits, "is marked as bit")
    subnormal = np.float32([1e-42, 0])
    db.execute("UPDATE t SET v = vec_f32(?) WHERE rowid = 1", (subnormal,))
    assert value(db, "SELECT v FROM t") == subnormal.tobytes()
    assert value(db, "SELECT vec_length(v) FROM t") == 2


def real_vectors(count, dimension):
    random = np.random.default_rng(dimension)
    shape = count, dimension
    normal = random.normal(size=shape)
    logits = np.exp(20 * normal)
    yield from (normal * scale for scale in (1, 1e-4, 1e-8, 1e-30, 1e4, 1e15))
    yield random.random(shape)
    yield normal.round(1)
    yield normal.astype(np.float16)
    yield (bfloat16(normal).astype(np.uint32) << 16).view(np.float32)
    yield normal * (random.random(shape) < 0.3)
    yield 40.7 + normal / 1000
    yield logits / logits.sum(1, keepdims=True)
    yield random.lognormal(0, 5, shape)
    yield random.integers(-2, 3, shape)
    yield random.integers(0, 16, shape) * (np.arange(dimension) % 2)
    yield random.integers(0, 256, shape) / 255
    yield random.integers(0, 2**24, shape)
    yield np.repeat(normal[:, :1].round(2), dimension, axis=1)
    yield np.cos(np.pi / 2 * random.integers(0, 40, shape))


@pytest.mark.parametrize("dimension", [1, 2, 3, 4, 6, 8, 16, 64, 384])
def test_no_real_vector_is_refused(dimension):
    db = table_of(dimension)
    sql = "SELECT count(*) FROM t WHERE v MATCH ? AND k = 0"
    for vectors in real_vectors(min(500, 20_000 // dimension), dimension):
        floats = vectors.astype(np.float32)
        assert {value(db, sql, vector) for vector in floats} == {0}
        assert value(db, "SELECT count(*) FROM gpuann_search('t', ?, 1)", floats) == len(floats)


def test_a_row_that_was_stored_unchecked_is_read_searched_and_moved():
    db, blob = table_of(4), b"[90, 10, 50, 20]"
    db.execute("INSERT INTO t SELECT 2, v FROM t")
    db.execute("UPDATE t_vectors SET vector = ?", (blob,))
    db.execute("UPDATE t SET rowid = rowid + 10")
    assert column(db, "SELECT v FROM t") == [blob, blob]
    shown = json.loads(value(db, "SELECT gpuann_to_json(v) FROM t WHERE rowid = 11"))
    assert np.float32(shown).tobytes() == blob
    similar = "SELECT b.rowid FROM t a, t b WHERE a.rowid = 11 AND b.v MATCH a.v AND b.k = 2"
    assert column(db, similar) == [11, 12]
