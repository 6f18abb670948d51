"""Every form of a vector file gives the same answers, and every bad one a line that says why."""

import gzip
import io
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_support import bin_bytes, gpuann, hits, nearest, refusal, vecs_bytes

# Every element type holds these exactly.
BASE = np.random.default_rng(2).integers(0, 100, size=(40, 6))
QUERIES = BASE[:7] + 1
FLOATS = BASE.astype(np.float32)
FASHION = Path("/usr/share/datasets/fashion-mnist")


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npy_with_header(header, body=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + body


def npy_with_shape(shape, body=b""):
    return npy_with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}", body)


def idx_bytes(array, code):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


def assert_read_as(base, name, contents, **options):
    if contents is not None:
        Path(name).write_bytes(contents)
    np.save("queries.npy", QUERIES.astype(np.float32))
    ids, distances = hits(gpuann("knn", name, "queries.npy", "-k", len(base), **options), len(base))
    true_ids, true_distances = nearest(base, QUERIES, len(base))
    assert np.array_equal(ids, true_ids)
    assert np.array_equal(distances, true_distances)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "dtype", "<f2 >f2 <f4 >f4 <f8 >f8 u1 i1 <u2 >i2 <i4 >u4 <i8 >i8 <u8 bool".split()
)
def test_npy_types(dtype, order):
    base = (BASE - 50 if np.dtype(dtype).kind in "fib" else BASE + 150).astype(dtype, order=order)
    assert_read_as(base, "base.npy", npy_bytes(base))


GOOD_FILES = {
    "version2.npy": npy_bytes(FLOATS, (2, 0)),
    "version3.npy": npy_bytes(FLOATS, (3, 0)),
    "python2-and-unaligned.npy": npy_with_shape("(40L, 6L)", FLOATS.tobytes()),
    "reordered.npy": npy_with_header(
        '{"shape":(40,6),"fortran_order":True,"descr":"<f4"}', FLOATS.T.tobytes()
    ),
    "npy-without-extension": npy_bytes(FLOATS),
    "a.fvecs": vecs_bytes(FLOATS),
    "a.bvecs": vecs_bytes(BASE.astype("u1")),
    "a.ivecs": vecs_bytes(BASE.astype("i4")),
    "a.fbin": bin_bytes(FLOATS),
    "a.f16bin": bin_bytes(BASE.astype("f2")),
    "a.u8bin": bin_bytes(BASE.astype("u1")),
    "a.i8bin": bin_bytes(BASE.astype("i1")),
    "a.ibin": bin_bytes(BASE.astype("i4")),
    "train-images-idx3-ubyte": idx_bytes(BASE.astype("u1").reshape(40, 2, 3), 0x08),
    "short.idx": idx_bytes(BASE.astype(">i2"), 0x0B),
    "float.idx": idx_bytes(BASE.astype(">f4"), 0x0D),
    "double.idx": idx_bytes(BASE.astype(">f8"), 0x0E),
}


@pytest.mark.parametrize("name", GOOD_FILES)
def test_formats(name):
    contents = GOOD_FILES[name]
    assert_read_as(BASE, name, contents)
    assert_read_as(BASE, f"é {name.upper()}.GZ", gzip.compress(contents))


def test_gzip_is_known_by_content():
    contents = vecs_bytes(FLOATS)
    assert_read_as(BASE, "packed.fvecs", gzip.compress(contents))
    assert_read_as(BASE, "unpacked.fvecs.gz", contents)
    assert_read_as(
        BASE, "two.fvecs.gz", gzip.compress(contents[:50]) + gzip.compress(contents[50:])
    )


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_row_count_that_spells_the_gzip_magic(pack):
    base = np.zeros((0x088B1F, 4), np.uint8)
    base[-1] = 9
    Path("base.u8bin").write_bytes(pack(bin_bytes(base)))
    np.save("query.npy", base[-1])
    assert gpuann("knn", "base.u8bin", "query.npy", "-k", 1).stdout == "0\t0\t559902\t0\n"


def test_pipe():
    np.save("base.npy", FLOATS)
    with subprocess.Popen(["cat", "base.npy"], stdout=subprocess.PIPE) as cat:
        assert_read_as(BASE, "/dev/stdin", None, stdin=cat.stdout)


@pytest.mark.skipif(not FASHION.is_dir(), reason="needs the package dataset-fashion-mnist")
def test_fashion_mnist():
    path = FASHION / "t10k-images-idx3-ubyte.gz"
    images = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)
    np.save("last.npy", images[-784:])
    assert gpuann("knn", path, "last.npy", "-k", 1).stdout == "0\t0\t9999\t0\n"


PACKED = gzip.compress(npy_bytes(FLOATS))
BAD_FILES = {
    "empty.fvecs": (b"", "is empty"),
    "empty.fvecs.gz": (gzip.compress(b""), "is empty"),
    "noise": (bytes(range(1, 99)), "name the format with --format npy|"),
    "table.parquet": (b"PAR1\x15\4", "Parquet, which is not read; in Python"),
    "text.npy": (b"1,2,3\n", "does not start as .npy"),
    "many.npz": (b"PK\3\4....", "zip archive"),
    "set.hdf5": (b"\x89HDF\r\n\x1a\n", "HDF5"),
    "cut.npy": (npy_bytes(FLOATS)[:-1], "cut short"),
    "long.npy": (npy_bytes(FLOATS) * 2, "too long"),
    "future.npy": (b"\x93NUMPY\4\0" + bytes(100), "version 4"),
    "header.npy": (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "cut short in its header"),
    "lying.npy": (npy_with_shape((2**40, 6)), "promises 1099511627776 x 6"),
    "wrapping.npy": (npy_with_shape((2**62, 4)), "cut short"),
    "wide.npy": (npy_with_shape((0, 2**40)), "1099511627776 components"),
    "negative.npy": (npy_with_shape((-1, 6)), "malformed 'shape'"),
    "hollow.npy": (npy_with_shape((2**60, 0)), "no components"),
    "keyless.npy": (npy_with_header("{'shape': (1,)}"), "no 'descr'"),
    "scalar.npy": (npy_bytes(np.array(1.0)), "0 dimensions"),
    "cube.npy": (npy_bytes(FLOATS.reshape(40, 2, 3)), "3 dimensions"),
    "complex.npy": (npy_bytes(FLOATS.astype("c8")), "'<c8'"),
    "pickled.npy": (npy_bytes(FLOATS.astype(object)), "'|O'"),
    "records.npy": (npy_bytes(np.zeros(3, [("x", "f4")])), "named fields"),
    "cut.fvecs": (vecs_bytes(FLOATS)[:-4], "cut short in row 39"),
    "ragged.fvecs": (vecs_bytes([*FLOATS[:3], FLOATS[3, :5]]), "row 3 has 5 components"),
    "negative.fvecs": (struct.pack("<i", -6), "-6 components"),
    "lying.fvecs": (struct.pack("<i", 1000), "cut short in row 0"),
    "lying.fbin": (b"\xff" * 8, "promises 4294967295 x 4294967295"),
    "floats.u8bin": (bin_bytes(FLOATS), "too long"),
    "lying.idx": (b"\0\0\x08\4" + b"\xff" * 16, "cut short"),
    "cut.npy.gz": (PACKED[:-5], "gzip data is cut short"),
    "damaged.npy.gz": (PACKED[:-8] + bytes(8), "gzip data is damaged"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_files(name):
    contents, cause = BAD_FILES[name]
    Path(name).write_bytes(contents)
    line = refusal("build", name, "-o", "index", "--device", "cpu")
    assert name in line
    assert cause in line
    assert not Path("index").exists()


@pytest.mark.parametrize("name", ["version2.npy", "a.fbin", "train-images-idx3-ubyte"])
def test_header_cut_at_any_length(name):
    contents = GOOD_FILES[name]
    for length in [*range(18), 60, 127, 128]:
        Path(name).write_bytes(contents[:length])
        assert name in refusal("build", name, "-o", "index", "--device", "cpu")
