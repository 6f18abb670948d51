"""Files of several arrays, standard input, and files whose names tell nothing."""

import io
import json
import os
import subprocess
import zipfile
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy
from cli_support import (
    PROGRAM,
    attempt,
    bin_bytes,
    gpuann,
    info,
    nearest,
    read_back,
    refusal,
    vecs_bytes,
)

ROWS = np.random.default_rng(4).integers(1, 100, size=(30, 8)).astype(np.float32)
Saver = Callable[..., None]


def save_hdf5(options: dict[str, object]) -> Saver:
    def save(path: str, **arrays: np.ndarray) -> None:
        with h5py.File(path, "w") as file:
            for name, array in arrays.items():
                file.create_dataset(name, data=array, **options)

    return save


def save_npz(save: Saver) -> Saver:
    def to_path(path: str, **arrays: np.ndarray) -> None:
        with open(path, "wb") as file:
            save(file, **arrays)

    return to_path


SAVERS: dict[str, Saver] = {
    "npz": save_npz(np.savez),
    "compressed npz": save_npz(np.savez_compressed),
    "safetensors": lambda path, **arrays: safetensors.numpy.save_file(arrays, path, {"a": "b"}),
    "hdf5": save_hdf5({}),
    "compressed hdf5": save_hdf5({"compression": "gzip", "shuffle": True}),
}
each_saver = pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)


@each_saver
@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "u1", "i1", "i8"])
def test_types(save: Saver, dtype: str) -> None:
    save("base", labels=np.arange(30), rows=ROWS.astype(dtype))
    assert np.array_equal(read_back("base", 8), ROWS)


@each_saver
def test_a_flag_picks_among_several(save: Saver) -> None:
    save("base", a=ROWS + 1, b=ROWS, year=np.arange(30), ids=np.arange(30) + 50)
    assert "'a', 'b'; pick one with --column" in refusal("build", "base", "-o", "index")
    assert "'c', but has" in refusal("build", "base", "-o", "index", "--column", "c")
    knn = "knn", "base", "base", "-k", 1, "--column", "a"
    assert "pick one with --queries-column" in refusal(*knn)
    assert gpuann(*knn, "--queries-column", "b").stdout.startswith("0\t0\t0\t8\n")
    gpuann("build", "base", "-o", "index", "--column", "b", "--row-ids", "base")
    found = gpuann("search", "index", "base", "-k", 1, "--column", "b")
    assert found.stdout.startswith("0\t0\t50\t0\n")


@each_saver
def test_bad_arrays(save: Saver) -> None:
    save("base", cube=ROWS.reshape(30, 2, 4))
    assert "'cube': the array has 3 dimensions" in refusal("build", "base", "-o", "index")
    save("base", rows=ROWS)
    whole = Path("base").read_bytes()
    for length in 12, len(whole) // 2, len(whole) - 30:
        Path("base").write_bytes(whole[:length])
        assert "cut short" in refusal("build", "base", "-o", "index")


def test_bfloat16() -> None:
    safetensors.numpy.save_file({"rows": (ROWS.view("u4") >> 16).astype("u2")}, "base")
    contents = Path("base").read_bytes()
    end = 8 + int.from_bytes(contents[:8], "little")
    header = contents[8:end].replace(b"U16", b"BF16")
    Path("base").write_bytes(len(header).to_bytes(8, "little") + header + contents[end:])
    assert np.array_equal(read_back("base", 8), ROWS)


def write_safetensors(**changed: object) -> str:
    tensor = {"dtype": "F32", "shape": ROWS.shape, "data_offsets": [0, ROWS.nbytes]} | changed
    header = json.dumps({"rows": tensor}, indent=1).encode() + b"   "
    contents = len(header).to_bytes(8, "little") + header + ROWS.tobytes()
    Path("base.safetensors").write_bytes(contents)
    return "base.safetensors"


def test_a_safetensors_header_may_have_spaces() -> None:
    assert np.array_equal(read_back(write_safetensors(), 8), ROWS)


@pytest.mark.parametrize("key", ["shape", "data_offsets"])
@pytest.mark.parametrize("sizes", [[30.5, 960], [0, 1e300], [-1, 8], [True, 8]])
def test_safetensors_sizes_are_integers(key: str, sizes: list[float]) -> None:
    line = refusal("build", write_safetensors(**{key: sizes}), "-o", "index")
    assert f"its {key} must be a list of integers" in line


def test_npz_checksum_and_strings() -> None:
    np.savez("base.npz", text=np.array([["a"]]), rows=np.asfortranarray(ROWS))
    assert np.array_equal(read_back("base.npz", 8), ROWS)
    contents = bytearray(Path("base.npz").read_bytes())
    contents[len(contents) // 2] ^= 1
    Path("base.npz").write_bytes(contents)
    assert "damaged" in refusal("build", "base.npz", "-o", "index")


@pytest.mark.parametrize(
    ("member", "way_out"), [("xl/workbook.xml", "as CSV"), ("a/data.pkl", "as safetensors")]
)
def test_other_zip_archives(member: str, way_out: str) -> None:
    with zipfile.ZipFile("base", "w") as archive:
        archive.writestr(member, "")
    assert way_out in refusal("build", "base", "-o", "index")


def ann_benchmarks_file(distance: str) -> str:
    queries = ROWS[:4] * 9 + 1
    truth, distances = nearest(ROWS, queries, 5, "cosine")
    SAVERS["hdf5"]("set.hdf5", train=ROWS, test=queries, neighbors=truth, distances=distances)
    with h5py.File("set.hdf5", "a") as file:
        file.attrs["distance"] = distance
    return "set.hdf5"


def test_ann_benchmarks_file_has_every_role_and_the_metric() -> None:
    file = ann_benchmarks_file("angular")
    assert "recall@5: 1.0000" in gpuann("knn", file, file, "-k", 5, "--truth", file).stderr
    gpuann("build", file, "-o", "index")
    assert (info("index")["metric"], info("index")["rows"]) == ("cosine", "30")
    assert "'jaccard'" in refusal("build", ann_benchmarks_file("jaccard"), "-o", "index")
    gpuann("build", file, "-o", "index", "--metric", "ip")
    assert info("index")["metric"] == "ip"


def test_hdf5_reads_only_what_the_file_holds() -> None:
    SAVERS["hdf5"]("other.h5", rows=ROWS)
    ROWS.tofile("raw")
    with h5py.File("base", "w") as file:
        file["group/rows"] = ROWS
        file["link"] = h5py.ExternalLink("other.h5", "rows")
        file.create_dataset("outside", ROWS.shape, "f4", external=[("raw", 0, ROWS.nbytes)])
        file.create_dataset("hollow", (2**29, 1024), "f4", compression="gzip")
        file.create_dataset("half", ROWS.shape, "f4", chunks=(5, 8), compression="gzip")[:15] = 1
    assert np.array_equal(read_back("base", 8, "--column", "/group/rows"), ROWS)
    for name, cause in (
        ("link", "no data set"),
        ("outside", "other files"),
        ("hollow", "never written"),
        ("half", "never written"),
    ):
        assert cause in refusal("build", "base", "-o", "index", "--column", name)


def test_hdf5_with_h5pys_options() -> None:
    with h5py.File("base", "w", userblock_size=1024) as file:
        file["rows"] = ROWS
        file.create_dataset("packed", data=np.zeros((64, 8), "f4"), compression="lzf")
    assert np.array_equal(read_back("base", 8, "--column", "rows"), ROWS)
    assert "filter 'lzf'" in refusal("build", "base", "-o", "index", "--column", "packed")

    with h5py.File("base", "w", libver="latest") as file:
        file.create_dataset("rows", data=ROWS, chunks=(5, 8), compression="gzip")
    result = attempt("build", "base", "-o", "index")
    assert result.returncode == 0 or "too new for the installed library" in result.stderr


def test_hdf5_that_would_crash_its_library() -> None:
    """The string of an attribute claims to be an object far past the end of its heap."""
    contents = bytearray(Path(ann_benchmarks_file("angular")).read_bytes())
    reference = contents.index(contents.index(b"GCOL").to_bytes(8, "little") + b"\1\0\0\0")
    contents[reference + 8 : reference + 12] = b"\xff\xff\xff\x0f"
    Path("base").write_bytes(contents)
    assert "damaged" in refusal("build", "base", "-o", "index")


def test_the_command_starts_without_the_readers_libraries() -> None:
    needed = subprocess.check_output(["ldd", PROGRAM], text=True)
    assert not [name for name in ("hdf5", "csv", "minizip") if f"lib{name}" in needed]


def npy_bytes(array: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("contents", "flags"),
    [
        (npy_bytes(ROWS), ""),
        ("\n".join(map(str, ROWS.tolist())).encode(), ""),
        (vecs_bytes(ROWS), ""),
        (vecs_bytes(ROWS.astype("u1")), ""),
        (bin_bytes(ROWS), ""),
        (vecs_bytes(ROWS.astype("i4")), "--format ivecs"),
        (bin_bytes(ROWS.astype("i4")), "--format ibin"),
        (bin_bytes(ROWS.astype("i1")), "--format i8bin"),
        (bin_bytes(ROWS.astype("f2")), "--format f16bin"),
    ],
    ids=range(9),
)
def test_standard_input(contents: bytes, flags: str) -> None:
    def piped() -> int:
        reading, writing = os.pipe()
        os.write(writing, contents)
        os.close(writing)
        return reading

    assert np.array_equal(read_back("-", 8, *flags.split(), stdin=piped()), ROWS)
    if flags:
        line = refusal("build", "-", "-o", "index", stdin=piped())
        assert line.startswith("gpuann: standard input: ")
        assert flags.split()[1] in line


def test_standard_input_is_one_file_and_is_not_overwritten() -> None:
    assert "only one file" in refusal("knn", "-", "-", "-k", 1)
    np.save("base.npy", ROWS)
    with open("base.npy") as file:
        assert "would overwrite" in refusal("build", "-", "-o", "base.npy", stdin=file)


def test_format_overrides_a_name_and_serves_a_nameless_second_file() -> None:
    Path("base.fbin").write_bytes(bin_bytes(ROWS.astype("u1")))
    Path("queries").write_bytes(bin_bytes(ROWS[3:4].astype("u1")))
    found = gpuann("knn", "base.fbin", "queries", "-k", 1, "--format", "u8bin")
    assert found.stdout == "0\t0\t3\t0\n"


@pytest.mark.parametrize("rows_claimed", [30, 10**9])
def test_big_ann_names(rows_claimed: int) -> None:
    base = "base.1B.u8bin.crop_nb_30"
    Path(base).write_bytes(np.uint32(rows_claimed).tobytes() + bin_bytes(ROWS.astype("u1"))[4:])
    Path("query.bin").write_bytes(bin_bytes(ROWS[:4]))
    ids, distances = nearest(ROWS, ROWS[:4], 5)
    Path("bigann-10M").write_bytes(bin_bytes(ids.astype("i4")) + distances.astype("f4").tobytes())
    found = gpuann("knn", base, "query.bin", "-k", 5, "--truth", "bigann-10M")
    assert "recall@5: 1.0000" in found.stderr


def test_unsigned_id_past_int64() -> None:
    np.save("base.npy", ROWS[:2])
    np.save("ids.npy", np.array([1, 2**63], "u8"))
    line = refusal("build", "base.npy", "-o", "index", "--row-ids", "ids.npy")
    assert f"ids.npy: id {2**63} is too large" in line
