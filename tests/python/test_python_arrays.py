"""Every form of the same numbers gives the same answer, and what is no matrix an error."""

import weakref
from types import SimpleNamespace
from typing import Any

import gpuann
import numpy as np
import pyarrow as pa
import pytest
from python_support import SMALL, nearest

FLOATS = SMALL.astype(np.float32)
TRUTH = nearest(SMALL, SMALL, 4)
LISTS = pa.array(SMALL.tolist())


class Exported:
    """An array of which nothing is known but DLPack."""

    def __init__(self, array: Any) -> None:
        self.__dict__.update(array=array, streams=[])

    def __dlpack__(self, stream: int | None = None, **options: Any) -> Any:
        self.streams.append(stream)
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


class ExportedUnversioned(Exported):
    def __dlpack__(self, stream: int | None = None) -> Any:
        return self.array.__dlpack__()


class ExportedFromGpu(Exported):
    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, 0


def objects(rows: Any) -> Any:
    """As a pandas column of arrays is."""
    return np.fromiter(rows, object)


FORMS = {
    **{name: SMALL.astype(name) for name in "f2 f4 f8 g >f4 >f2 i1 u1 >i2 u4 i8 u8 O".split()},
    "fortran": np.asfortranarray(FLOATS),
    "strided": np.repeat(FLOATS, 2, axis=1)[:, ::2],
    "reversed": FLOATS[::-1].copy()[::-1],
    "read-only": np.frombuffer(FLOATS.tobytes(), "f4").reshape(SMALL.shape),
    "unaligned": np.frombuffer(b"." + FLOATS.tobytes(), "f4", offset=1).reshape(SMALL.shape),
    "masked": np.ma.MaskedArray(FLOATS),
    "lists": SMALL.tolist(),
    "list of arrays": list(FLOATS),
    "column of arrays": objects(FLOATS),
    "arrow": LISTS,
    "arrow slice": pa.array([[0]] + SMALL.tolist(), pa.large_list(pa.float64()))[1:],
    "arrow fixed": pa.array([[0] * 6] + SMALL.tolist(), pa.list_(pa.float32(), 6))[1:],
    "arrow chunks": pa.chunked_array([LISTS[:7], LISTS[7:]]),
    "arrow table": pa.table({"embedding": LISTS}),
    "arrow tensors": pa.FixedShapeTensorArray.from_numpy_ndarray(FLOATS),
    "dlpack": Exported(FLOATS),
    "dlpack before 1.0": ExportedUnversioned(FLOATS),
    "dlpack, read-only": Exported(np.broadcast_to(FLOATS, FLOATS.shape)),
    "dlpack of doubles": Exported(SMALL.astype("f8")),
    "dlpack in fortran order": Exported(np.asfortranarray(FLOATS)),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms_of_vectors(name: str) -> None:
    form = FORMS[name]
    assert np.array_equal(gpuann.knn(form, FLOATS, 4, device="cpu").ids, TRUTH)
    assert np.array_equal(gpuann.build(form, device="cpu").search(form, 4).ids, TRUTH)


IDS = np.arange(50) * 2


@pytest.mark.parametrize(
    "ids",
    [range(0, 100, 2), IDS.tolist(), IDS.astype(">u8"), IDS.astype(object), pa.array(IDS)]
    + [Exported(IDS), Exported(IDS.astype("i4")), Exported(np.arange(100)[::2])],
    ids=range(8),
)
def test_forms_of_ids(ids: Any) -> None:
    assert np.array_equal(
        gpuann.build(SMALL, ids=ids, device="cpu").search(SMALL, 4).ids, TRUTH * 2
    )


@pytest.mark.parametrize(
    ("vectors", "words"),
    [
        ([[1, 2], [3]], "row 1 of vectors has 1 components, but row 0 has 2"),
        (objects([[1, 2], None]), "row 1 of vectors is None"),
        (pa.array([[1, 2], [3], [4, 5, 6]]), "row 1 of vectors has 1 components"),
        (pa.array([[1, 2], None]), "row 1 of vectors is null"),
        (pa.array([[1, 2], [3, None]]), "row 1 of vectors holds a null"),
        (np.ma.masked_equal(SMALL, SMALL[0, 0]), "masked"),
        (SMALL * 1j, "real numbers"),
        (Exported(SMALL * 1j), "real numbers"),
        ([["1", "2"]], "embed the text first"),
        (SMALL * 1e300, "row 0 of the vectors holds a NaN or an infinity"),
        (SMALL.reshape(50, 2, 3), r"shape \(50, 2, 3\)"),
        ([], "the dimension of vectors is 0"),
        (ExportedFromGpu(FLOATS), "vectors is on cuda:0, but the work is on cpu"),
        (SimpleNamespace(__cuda_array_interface__={}), "wrap it by cupy.asarray"),
    ],
    ids=range(14),
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_bad_vectors(vectors: Any, words: str) -> None:
    with pytest.raises((TypeError, ValueError), match=words):
        gpuann.build(vectors, device="cpu")


@pytest.mark.parametrize(
    "ids", [[0.5, 1], ["a", "b"], [True, False], [1, 2**63], [1, 2**70], np.array([1, 2**63], "u8")]
)
def test_bad_ids(ids: Any) -> None:
    with pytest.raises((TypeError, ValueError), match="ids .*(integers|past int64)"):
        gpuann.build(SMALL[:2], ids=ids, device="cpu")


def test_a_set_of_ids_is_not_matched_with_rows() -> None:
    with pytest.raises(TypeError, match="no order"):
        gpuann.build(SMALL[:2], ids={9, 1}, device="cpu")
    index = gpuann.build(SMALL, attributes=range(50), device="cpu")
    with pytest.raises(TypeError, match="no order"):
        index.upsert(SMALL[:2], {9, 1}, attributes=[1, 2])
    with pytest.raises(TypeError, match="no order"):
        index.set_attributes({9, 1}, [1, 2])
    assert index.remove({9, 1}) == 2


def test_pandas() -> None:
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"v": list(FLOATS[:2]), "a": pandas.array([None, 2**60 + 1]), "b": 3})
    index = gpuann.build(table[["v"]], ids=table.index, attributes=table[["a", "b"]], device="cpu")
    assert index.read_attributes([0, 1]).tolist() == [[None, 3], [2**60 + 1, 3]]
    index.set_attributes([1, 0], table.a, which=1)
    assert index.read_attributes([0, 1]).tolist() == [[None, 2**60 + 1], [2**60 + 1, None]]


STREAM = SimpleNamespace(__cuda_stream__=lambda: (0, 0xABC0))


@pytest.mark.parametrize(("stream", "told"), [(None, 1), (0, 1), (2, 2), (STREAM, 0xABC0)])
def test_producers_are_told_the_stream(stream: Any, told: int) -> None:
    """The CPU ignores streams, so it can stand in for the GPU that the arrays claim to be on."""
    context = gpuann.Context("cpu")
    context._gpus = {0}
    vectors, ids, on_host = ExportedFromGpu(FLOATS), ExportedFromGpu(IDS), Exported(FLOATS)
    index = gpuann.Index(6, device=context)
    index.add(vectors, ids, stream=stream)
    assert np.array_equal(index.search(on_host, 4, stream=stream).ids, TRUTH * 2)
    assert (vectors.streams, ids.streams, on_host.streams) == ([told], [told], [None])


def test_producers_get_their_memory_back() -> None:
    for export in Exported, ExportedUnversioned:
        rows = FLOATS.copy()
        gone = weakref.ref(rows)
        gpuann.build(export(rows), device="cpu")
        del rows
        assert gone() is None


def test_dense_arrays_are_not_copied() -> None:
    """The rows change once the call has begun, and it sees that."""
    for wrap in (
        np.asarray,
        Exported,
        lambda rows: pa.FixedSizeListArray.from_arrays(rows.ravel(), 6),
    ):
        rows, index = np.zeros((1, 6), np.float32), gpuann.Index(6, device="cpu")
        index.add(wrap(rows), progress=lambda *_, rows=rows: rows.fill(7))
        assert index.read(0).tolist() == [[7] * 6]
