"""Made the files beside it, with gpuann 1.0. They stand for the files that users hold, so they are
never made again: a later release adds a folder of its own.

Usage, from the root: PYTHONPATH=. python3 tests/format/release-1.0/make.py EMPTY_FOLDER

Each index has three files. NAME.gpuann is the index, and NAME.model its model alone. NAME.txt says
what went into it and what it answered before it was saved, one named row of numbers to a line.
"""

import ctypes
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from bench import gpuann_binding as gpuann

DIMENSION = 5
ROWS = 24
QUERIES = 3
K = 3
# Hits lie at least this share of their distance apart, so that no rounding can reorder them.
LEAST_GAP = 0.05

RANDOM = np.random.default_rng(1)
SMALL_IDS = RANDOM.permutation(ROWS) * 3
LARGE_IDS = np.append(SMALL_IDS[:-2], [2**32 + 5, 2**63 - 1])

FLAT = {"kind": gpuann.KIND_FLAT}
IVF_PQ = {"lists": 4, "subquantizers": 2, "bits": 4, "probes": 2}
REFINED = IVF_PQ | {"refine": gpuann.ON}
HALVES = {"vector_type": gpuann.TYPE_F16}
PRODUCT = {"metric": gpuann.METRIC_INNER_PRODUCT}
COSINE = {"metric": gpuann.METRIC_COSINE}
# The numbers are GPUANN_IDS_DEVICE_32, GPUANN_VECTORS_HOST and GPUANN_DISTRIBUTION_SHARDS.
HELD_OTHERWISE = {"id_storage": 2, "vector_storage": 2, "distribution": 2}
HELD_OTHERWISE |= {"scoring_type": gpuann.TYPE_F32, "precomputed_terms": gpuann.ON}
HELD_OTHERWISE |= {"rotation": gpuann.OFF, "expected_rows": 2**33, "seed": 2**64 - 3}

TRAINED = {
    "flat-l2": FLAT,
    "flat-product-f16": FLAT | PRODUCT | HALVES,
    "flat-cosine": FLAT | COSINE,
    "l2-8-bits": IVF_PQ | {"subquantizers": 1, "bits": 8},
    "product-5-bits": IVF_PQ | PRODUCT | {"subquantizers": 3, "bits": 5},
    "cosine-7-bits": IVF_PQ | COSINE | {"subquantizers": 5, "bits": 7},
    "rotated-6-bits": IVF_PQ | {"bits": 6, "rotation": gpuann.ON},
    "refine-f32": REFINED | HELD_OTHERWISE | {"rerank": 50},
    "refine-f16-cosine-rotated": REFINED | HALVES | COSINE | {"rotation": gpuann.ON},
}


def vectors(count: int) -> NDArray[np.float32]:
    """With correlated components, so that a rotation is far from the identity."""
    return np.cumsum(RANDOM.normal(size=(count, DIMENSION)), axis=1).round(2).astype(np.float32)


def trained(context: gpuann.Context, options: dict[str, int]) -> gpuann.Index:
    index = context.create_index(DIMENSION, **options)
    index.train(vectors(1000))
    return index


def from_faiss(context: gpuann.Context) -> gpuann.Index:
    """Only Faiss gives a bias, a normalising transform, and codes that are not of residuals."""
    theirs = faiss.index_factory(DIMENSION, "PCA4,L2norm,IVF4,PQ2x4np")
    inner = faiss.extract_index_ivf(theirs)
    inner.by_residual = False
    inner.nprobe = 2
    theirs.train(vectors(1000) + 1)
    return context.load_bytes(faiss.serialize_index(theirs))


def empty_indexes(context: gpuann.Context) -> Iterator[tuple[str, gpuann.Index]]:
    for name, options in TRAINED.items():
        yield name, trained(context, options)
    tuned = trained(context, REFINED)
    tuned.set_search_defaults(1, gpuann.OFF)
    yield "search-defaults", tuned
    yield "from-faiss", from_faiss(context)
    yield "untrained", context.create_index(DIMENSION, bits=6, **PRODUCT)
    yield "untrained-with-rows", context.create_index(DIMENSION, **REFINED, **HALVES)


def call(name: str, index: gpuann.Index, *arguments: Any) -> None:
    """For the functions that the binding lacks. An int is passed as 64 bits."""
    passed = [ctypes.c_int64(a) if isinstance(a, int) else gpuann.address(a) for a in arguments]
    if status := getattr(gpuann.library(), name)(index.handle, *passed, None, None):
        raise RuntimeError(f"{name} gave status {status}")


def clear_queries(index: gpuann.Index) -> NDArray[np.float32]:
    queries = vectors(1000)
    ids, distances = index.search(queries, K + 1)
    full = ids[:, -1] >= 0
    gaps = np.abs(np.diff(distances[full])).min(axis=1) / np.abs(distances[full]).max(axis=1)
    return queries[full][gaps > LEAST_GAP][:QUERIES]


def fill(index: gpuann.Index) -> dict[str, Any]:
    info = index.info()
    ids = SMALL_IDS if index.options().id_storage == HELD_OTHERWISE["id_storage"] else LARGE_IDS
    given = vectors(ROWS)
    index.add(given, ids)

    read = np.empty_like(given)
    call("gpuann_index_read", index, ids, ROWS, read, None)
    lists = np.empty(ROWS, np.uint32)
    codes = np.empty(ROWS * info.code_bytes * info.trained, np.uint8)
    stored = np.empty(ROWS * info.vector_bytes, np.uint8)
    call("gpuann_index_encode", index, given, gpuann.TYPE_F32, ROWS, lists, codes, stored)
    queries = clear_queries(index)
    hits, distances = index.search(queries, K)
    rows = dict(ids=ids, given=given, read=read, lists_of_rows=lists, codes=codes, stored=stored)
    return rows | dict(queries=queries, hits=hits, distances=distances)


def keep(index: gpuann.Index, stem: Path) -> None:
    info, options = index.info(), index.options()
    facts = {name: getattr(options, name) for name, *_ in options._fields_}
    facts |= {name: getattr(info, name) for name in ("dimension", "trained", "rotated")}
    if info.trained or info.vector_bytes:
        facts |= fill(index)
    lines = (" ".join([name, *map(str, np.ravel(value))]) + "\n" for name, value in facts.items())
    for suffix, contents in {
        ".txt": "".join(lines).encode(),
        ".gpuann": index.to_bytes().tobytes(),
        ".model": index.to_bytes(gpuann.FORMAT_MODEL).tobytes(),
    }.items():
        with stem.with_suffix(suffix).open("xb") as file:
            file.write(contents)


def main(folder: Path) -> None:
    faiss.omp_set_num_threads(1)
    for name, index in empty_indexes(gpuann.Context("cpu", threads=1)):
        keep(index, folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
