"""Made the files beside it, with gpuann 1.1: one index for each thing that it added to the format.
They stand for the files that users hold, so they are never made again.

Usage, from the root: PYTHONPATH=bindings/python python3 tests/format/release-1.1/make.py FOLDER

The three files of each index are as in release-1.0. `values` and `nulls` are its rows' attributes.
"""

import sys
from pathlib import Path
from typing import Any

import gpuann
import numpy as np
from gpuann import _abi, _options
from numpy.typing import NDArray

DIMENSION = 35  # more than one group of fields, and stored vectors need padding
ROWS = 16
QUERIES = 3
K = 3
# Hits lie at least this share of their distance apart, so that no rounding can reorder them.
LEAST_GAP = 0.1

RANDOM = np.random.default_rng(1)
IDS = np.append(RANDOM.permutation(ROWS - 2) * 3, [2**32 + 5, 2**63 - 1])

SCALAR = {"kind": "ivf-scalar", "lists": 4, "probes": 2, "refine": False}
AUTO = {"kind": "auto", "expected_rows": 64}
INDEXES: dict[str, dict[str, Any]] = {
    "scalar-1-bit": SCALAR | {"bits": 1, "components": 35, "refine": True},
    "scalar-4-bits-two-lists": SCALAR | {"bits": 4, "components": 33, "second_list": True},
    "scalar-5-bits-product": SCALAR | {"bits": 5, "components": 20, "metric": "ip"},
    "scalar-8-bits-cosine": SCALAR | {"bits": 8, "components": 32, "metric": "cosine"},
    "auto": AUTO,
    "auto-int8-recall": AUTO | {"vector_type": "int8", "recall": 0.99, "attributes": 3},
    "auto-untrained-with-rows": AUTO | {"vector_type": "float16", "attributes": 1},
    "pq-two-lists": SCALAR | {"kind": "ivf-pq", "subquantizers": 7, "bits": 4, "second_list": True},
    "flat-attributes": {"kind": "flat", "attributes": 8},
}


def vectors(count: int) -> NDArray[np.float32]:
    """With correlated components, so that a projection is far from the identity."""
    return np.cumsum(RANDOM.normal(size=(count, DIMENSION)), axis=1).round(1).astype(np.float32)


def clear_queries(index: gpuann.Index) -> NDArray[np.float32]:
    queries = vectors(1000)
    distances, ids = index.search(queries, K + 1)
    full = ids[:, -1] >= 0
    gaps = np.abs(np.diff(distances[full])).min(axis=1) / np.abs(distances[full]).max(axis=1)
    return queries[full][gaps > LEAST_GAP][:QUERIES]


def fill(index: gpuann.Index, attributes: int) -> dict[str, Any]:
    given = vectors(ROWS)
    nulls = RANDOM.random((ROWS, attributes)) < 0.2
    values = RANDOM.choice([-(2**63), -1, 0, 7, 2**63 - 1], nulls.shape) * ~nulls
    index.add(given, IDS, attributes=np.ma.array(values, mask=nulls) if attributes else None)

    lists, codes, stored, fingerprint = index.encode(given)
    queries = clear_queries(index)
    distances, hits = index.search(queries, K)
    return (
        dict(ids=IDS, given=given, read=index.read(IDS), values=values, nulls=nulls.astype(int))
        | dict(lists_of_rows=lists, codes=codes, stored=stored, fingerprint=fingerprint)
        | dict(queries=queries, hits=hits, distances=distances)
    )


def keep(index: gpuann.Index, stem: Path) -> None:
    info, options = index.info(), _options.to_struct(_abi.IndexOptions, index.options)
    facts = {name: getattr(options, name) for name, *_ in options._fields_}
    facts |= {name: int(getattr(info, name)) for name in ("dimension", "trained", "rotated")}
    facts |= fill(index, options.attributes)
    lines = (" ".join([name, *map(str, np.ravel(value))]) + "\n" for name, value in facts.items())
    for suffix, contents in {
        ".txt": "".join(lines).encode(),
        ".gpuann": index.to_bytes(),
        ".model": index.to_bytes("model"),
    }.items():
        with stem.with_suffix(suffix).open("xb") as file:
            file.write(contents)


def main(folder: Path) -> None:
    context = gpuann.Context("cpu", threads=1)
    for name, options in INDEXES.items():
        index = gpuann.Index(DIMENSION, device=context, **options)
        if "untrained" not in name:
            index.train(vectors(1000))
        keep(index, folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
