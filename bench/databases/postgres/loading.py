"""Puts NumPy vectors into a table, by binary COPY."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.databases.postgres.server import Connection

_SIGNATURE = b"PGCOPY\n\xff\r\n\0" + bytes(8)  # then no flags, and no header extension
_TRAILER = b"\xff\xff"
_BLOCK_BYTES = 1 << 20


def _tuples(vectors: NDArray[Any], first_id: int) -> bytes:
    """Each is a count of fields, then each field's length and bytes, all big-endian."""
    count, dimensions = vectors.shape
    fields = [("fields", ">i2"), ("id_bytes", ">i4"), ("id", ">i8"), ("vector_bytes", ">i4")]
    vector_header = [("dimensions", ">i2"), ("unused", ">i2")]
    components = "components", vectors.dtype.newbyteorder(">"), (dimensions,)
    tuples = np.zeros(count, [*fields, *vector_header, components])
    tuples["fields"], tuples["id_bytes"], tuples["id"] = 2, 8, first_id + np.arange(count)
    tuples["vector_bytes"], tuples["dimensions"] = 4 + vectors[0].nbytes, dimensions
    tuples["components"] = vectors
    return tuples.tobytes()


def copy_vectors(
    connection: Connection, table: str, vectors: NDArray[Any], first_id: int = 0
) -> None:
    """Fills `id`, a bigint, and `embedding`: a vector from float32, or a halfvec from float16."""
    step = max(1, _BLOCK_BYTES // vectors[0].nbytes)
    statement = f"COPY {table} (id, embedding) FROM STDIN (FORMAT binary)"
    with connection.cursor().copy(statement) as copy:
        copy.write(_SIGNATURE)
        for start in range(0, len(vectors), step):
            copy.write(_tuples(vectors[start : start + step], first_id + start))
        copy.write(_TRAILER)
