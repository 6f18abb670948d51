"""Writes the fuzzers' first inputs to a folder for each in FOLDER. Usage: seeds.py FOLDER"""

import base64
import functools
import gzip
import io
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import faiss
import gpuann
import h5py
import numpy as np

DIMENSION = 4
VECTORS = np.random.default_rng(1).normal(size=(64, DIMENSION)).astype(np.float32)
ROWS = VECTORS[:5]
ENCODED_MODELS = 8  # in encoded.cpp

FAISS_RECIPES = (
    "Flat IDMap,Flat IDMap2,Flat PCA2,Flat L2norm,Flat IVF2,PQ2x4np IVF3,PQ1x5np IDMap,IVF2,PQ2x4np"
    " IVF2_HNSW2,PQ2x4np PCAR2,L2norm,IVF2,PQ2x4np RR4,IVF2,PQ2x4np Pad6,IVF2,PQ3x4np"
    " ITQ2,IVF2,PQ2x4np OPQ2,IVF2,PQ2x4np IVF2,PQ2x4np,RFlat IVF2,PQ2x4np,Refine(SQfp16)"
).split()

TABLES = (
    'Title\r\nid;x0;x1;note\r\n1;0,5;-2e3;"a;""b"""\r\n;;;\r\n2;1,25;3;c\r\n',
    ",0,1\n0,0.5,1.5\n1,2.5,3.5\n",
    "2 2\nthe 0.5 1.5\n# a comment\n[ 2.5\t3.5\n",
    "7\t[1,2,3]\n8\t{4,5,6}\n(2 rows)\n",
    '{"id": 1, "a": {"v": [1, 2.5]}}\n{"id": "2", "a": {"v": "[3,4]"}}\n',
    "[[1, 2], [3, 4]]",
)


DECLARATIONS = (
    "v float[4], label integer",
    "id text primary key, v float[4] distance_metric=cosine not null, +note blob, recall=0.9",
    "v f32[4] kind=ivf_pq bits=4 lists=2 subquantizers=2 refine=off, probes=1, chunk_size=8",
    "id integer not null primary key autoincrement, t text partition key, i int8[4], b bit[8]",
    '"a ""b""" float[ 4 ] /* c */ distance=l1, `probes` boolean null, [x y] double -- d\n',
)


def faiss_files() -> Iterator[bytes]:
    for recipe in FAISS_RECIPES:
        for metric in faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT:
            index = faiss.index_factory(DIMENSION, recipe, metric)
            index.train(np.tile(VECTORS, (4, 1)))
            if recipe.startswith("IDMap"):
                index.add_with_ids(ROWS, np.arange(len(ROWS)) * 3)
            else:
                index.add(ROWS)
            yield faiss.serialize_index(index).tobytes()


def own_indexes(faiss_seeds: Path) -> Iterator[gpuann.Index]:
    context = gpuann.Context("cpu", threads=1)
    create = functools.partial(gpuann.Index, DIMENSION, device=context, kind="ivf-pq")
    yield create(refine=False)
    untrained = create()
    untrained.add(ROWS)
    yield untrained
    for metric in "l2", "ip", "cosine":
        for options in (
            {"kind": "flat", "vector_type": "float16"},
            {"lists": 2, "bits": 5, "subquantizers": 3, "refine": False},
            {"lists": 3, "bits": 4},
            {"lists": 3, "bits": 4, "second_list": True, "refine": False},
            {"kind": "ivf-scalar", "lists": 2, "bits": 3, "components": 3, "refine": False},
            {"kind": "auto", "lists": 3, "vector_type": "int8"},
        ):
            index = create(metric=metric, **options)
            index.train(VECTORS)
            index.add(ROWS)
            yield index
    for attributes, options in (
        (1, {"kind": "flat"}),
        (8, {"lists": 2, "bits": 4, "recall": 0.5}),
        (2, {"kind": "ivf-scalar", "lists": 3, "bits": 8, "second_list": True, "probes": 1}),
        (3, {"kind": "auto", "metric": "ip"}),
    ):
        index = create(attributes=attributes, **options)
        index.train(VECTORS)
        values = np.arange(len(ROWS) * attributes).reshape(len(ROWS), -1) - 2
        index.add(ROWS, attributes=np.ma.masked_where(values % 3 == 0, values))
        yield index
    wide = np.random.default_rng(2).normal(size=(64, 34)).astype(np.float32)
    index = gpuann.Index(34, device=context, kind="ivf-scalar", lists=2, bits=1, components=33)
    index.train(wide)  # its codes have two groups of fields
    index.add(wide[:3])
    yield index
    for path in sorted(faiss_seeds.iterdir()):  # these have transforms
        try:
            yield gpuann.load(path, device=context)
        except gpuann.Error:
            continue  # a record that is not supported seeds only the Faiss fuzzer


def native_files(faiss_seeds: Path) -> Iterator[bytes]:
    files = [index.to_bytes() for index in own_indexes(faiss_seeds)]
    yield files[0]
    yield from (file[32:-8] for file in files)  # the bodies, each of one block


def row_patches() -> Iterator[bytes]:
    for model in range(ENCODED_MODELS):
        yield bytes([model])
        for number in np.nan, 1e30, 1e-40:
            yield bytes([model]) + struct.pack("<HfHf", 20, number, 28, 0.5)


def named_vector_files() -> Iterator[tuple[str, bytes]]:
    for dtype in "<f4 >f8 <f2 u1 i1 >i2 <u4 <i8".split():
        for version, order in ((1, 0), "C"), ((2, 0), "F"), ((3, 0), "C"):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.abs(ROWS).astype(dtype, order=order), version)
            yield "a.npy", file.getvalue()
    for name, dtype in ("fvecs", "f4"), ("bvecs", "u1"), ("ivecs", "i4"):
        rows = np.abs(ROWS).astype(dtype)
        yield f"a.{name}", b"".join(struct.pack("<i", DIMENSION) + row.tobytes() for row in rows)
    for name, dtype in ("f", "f4"), ("f16", "f2"), ("u8", "u1"), ("i8", "i1"), ("i", "i4"):
        yield f"a.{name}bin", struct.pack("<II", *ROWS.shape) + np.abs(ROWS).astype(dtype).tobytes()
    yield "a.ibin", struct.pack("<IIif", 1, 1, 7, 0.5)
    yield "idx", struct.pack(">4B3I", 0, 0, 8, 3, 2, 2, 2) + bytes(8)
    yield "idx", struct.pack(">4BId", 0, 0, 14, 1, 1, 0.5)
    yield "a.fbin.crop_nb_1", struct.pack("<IIf", 9, 1, 0.5)
    yield "-", struct.pack("<IIf", 1, 1, 0.5)
    for save in np.savez, np.savez_compressed:
        save(file := io.BytesIO(), rows=ROWS, ids=np.arange(5))
        yield "a.npz", file.getvalue()
    header = b'{"a":{"dtype":"BF16","shape":[1,2],"data_offsets":[0,4]},"__metadata__":{}}'
    yield "a\ta", struct.pack("<Q", len(header)) + header + bytes(4)
    for options in {}, {"compression": "gzip"}:
        with h5py.File(file := io.BytesIO(), "w") as hdf5:
            hdf5.create_dataset("rows", data=ROWS, **options)
            hdf5.attrs["distance"] = "angular"
        yield "a", file.getvalue()
    for table in TABLES:
        yield "a", table.encode()
    yield "a\t1,x0:", TABLES[0].encode("utf-16")


def vector_files() -> Iterator[bytes]:
    for name, contents in named_vector_files():
        yield f"{name}\n".encode() + contents
        yield f"{name}.GZ\n".encode() + gzip.compress(contents, compresslevel=0, mtime=0)


def predicate_inputs() -> Iterator[bytes]:
    sets, null_tests = (7, 8), (9, 10)
    for comparison in range(1, 11):
        for value in 1, -(2**63), 2**63 - 1:
            members = (value, 0, 2) if comparison in sets else ()
            operand = len(members) if comparison in sets + null_tests else value
            conditions = struct.pack("<iiqiiq", 0, comparison, operand, 0, 2, 2)
            rest = conditions + struct.pack(f"<{len(members)}q", *members)
            yield bytes([2, 0, 2]) + rest
            yield bytes([2, 1, 2, 0, 0, 2]) + rest


def sqlite_inputs() -> Iterator[bytes]:
    yield from (b"d" + declaration.encode() for declaration in DECLARATIONS)
    texts = b"[1, -2.5e1, +.5, 3.,]", b"[1,0,0,1,1,0,1,0]", b"[[1,2,3,4], [5,6,7,-128]]"
    blobs = [VECTORS[:16].astype(dtype).tobytes() for dtype in "f2 f4 f8 i4 i8".split()]
    np.save(npy := io.BytesIO(), ROWS)
    jsonb = b"\x8b" + b"\x131" * 4
    for value in *texts, *blobs, ROWS[0].tobytes(), npy.getvalue(), jsonb, base64.b64encode(ROWS):
        yield b"v" + value


def write(folder: Path, files: Iterator[bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, contents in enumerate(files):
        (folder / str(number)).write_bytes(contents)


if __name__ == "__main__":
    faiss.omp_set_num_threads(1)
    seeds = Path(sys.argv[1])
    write(seeds / "faiss", faiss_files())
    write(seeds / "native", native_files(seeds / "faiss"))
    write(seeds / "encoded", row_patches())
    write(seeds / "sqlite", sqlite_inputs())
    write(seeds / "vectors", vector_files())
    write(seeds / "predicates", predicate_inputs())
