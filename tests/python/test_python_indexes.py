"""Building, searching, changing and keeping indexes."""

import copy
import io
import itertools
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gpuann
import numpy as np
import pytest
from python_support import BASE, DEVICE, QUERIES, SMALL, nearest, recall, scores

IDS = 2**40 + 3 * np.arange(len(BASE))


@pytest.fixture(scope="module")
def index() -> gpuann.Index:
    return gpuann.build(BASE, device=DEVICE)


@pytest.mark.parametrize("metric", ["l2", "ip", "cosine"])
def test_defaults_reach_their_recall(metric: gpuann.Metric) -> None:
    built = gpuann.build(BASE, metric=metric, ids=IDS, device=DEVICE)
    distances, ids = built.search(QUERIES, k=10)
    rows = (ids - IDS[0]) // 3
    assert (built.options["kind"], built.info().trained, len(built)) == ("auto", True, len(BASE))
    assert recall(rows, nearest(BASE, QUERIES, 10, metric)) >= 0.95
    true = np.take_along_axis(scores(BASE, QUERIES, metric), rows, axis=1)
    np.testing.assert_allclose(distances, true, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", ["auto", "ivf-pq", "ivf-scalar", "flat"])
@pytest.mark.parametrize("rows", [0, 1, 3])
def test_few_rows_are_searched_exactly(kind: Any, rows: int) -> None:
    distances, ids = gpuann.build(SMALL[:rows], kind=kind, device=DEVICE).search(SMALL[0], 4)
    assert ids.tolist() == [[*nearest(SMALL[:rows], SMALL[:1], 4)[0], *[-1] * (4 - rows)]]
    assert np.isinf(distances[0, rows:]).all()


def test_changes() -> None:
    grown = gpuann.Index(16, device=DEVICE)
    grown.add(BASE[:1000])
    assert grown.upsert(BASE[990:], range(990, 2000)) == 10
    assert grown.remove({5, 6, 10**9}) == 2
    grown.retrain(lists=8)
    assert (len(grown), grown.options["lists"]) == (1998, 8)
    assert np.array_equal(grown.read([1999, 7]), BASE[[1999, 7]])
    assert grown.contains([4, 5]).tolist() == [True, False]
    assert 7 in grown and 6 not in grown
    assert gpuann.is_training_due(10**6, 16, grown.options, trained=True)


def test_options_come_back_as_they_were_given() -> None:
    given: gpuann.IndexOptions = {
        "subquantizers": 4,
        "bits": 5,
        "refine": False,
        "rotation": False,
        "probes": 3,
        "rerank": 0,
        "id_storage": "uint32",
        "scoring_type": "float32",
        "seed": 2**64 - 1,
    }
    options = gpuann.Index(16, device=DEVICE, **given).options
    assert (given | {"kind": "ivf-pq", "recall": None}).items() <= options.items()
    assert gpuann.Index(16, device=DEVICE, **options).options == options


def test_ranges_outgrow_their_first_buffer(index: gpuann.Index) -> None:
    true = scores(BASE, QUERIES)
    for radius in 0, 25, 1e9:
        offsets, distances, ids = index.search_range(QUERIES, radius, recall=1)
        assert np.array_equal(np.diff(offsets), (true <= radius).sum(axis=1))
        owners = np.repeat(np.arange(len(QUERIES)), np.diff(offsets))
        np.testing.assert_allclose(distances, true[owners, ids], rtol=1e-4)


def test_cursor_gives_each_row_once(index: gpuann.Index) -> None:
    cursor = index.cursor(QUERIES[0], recall=1)
    found = [each for _, each in itertools.islice(cursor, 3)] + cursor.next(100).ids.tolist()
    assert found[:20] == nearest(BASE, QUERIES[:1], 20)[0].tolist()
    assert sorted(found + [each for _, each in cursor]) == list(range(len(BASE)))


def test_candidates_tuning_and_stats(index: gpuann.Index) -> None:
    estimates, ids, bounds = index.search_candidates(QUERIES, 20)
    true = np.take_along_axis(scores(BASE, QUERIES), ids, axis=1)
    assert np.mean(np.abs(estimates - true) <= bounds + 1e-3) > 0.98

    tuning = index.tune(QUERIES, 10, 0.8, true_ids=nearest(BASE, QUERIES, 10))
    tuned = index.copy()
    tuned.set_search_defaults(probes=tuning.probes, rerank=tuning.rerank)
    assert tuning.reached
    assert tuned.options["probes"] == tuning.probes
    stats = gpuann.Stats()
    for _ in range(2):
        index.search(QUERIES, probes=3, stats=stats)
    assert stats.probes == 2 * 3 * len(QUERIES)
    assert stats.wall_seconds > 0


def test_encoded_rows_suit_only_their_model(index: gpuann.Index) -> None:
    replica = gpuann.load(index.to_bytes("model"), device=DEVICE)
    replica.add_encoded(encoded := index.encode(BASE[:50]), IDS[:50])
    assert replica.add_encoded(encoded, IDS[:50], replace=True) == 50
    assert np.array_equal(replica.search(BASE[:50], 1).ids[:, 0], IDS[:50])
    with pytest.raises(ValueError, match="must have the shapes"):
        replica.add_encoded(encoded._replace(codes=encoded.codes[:-1]))
    with pytest.raises(ValueError, match="another model"):
        gpuann.Index(16, device=DEVICE).add_encoded(encoded)
    shape: Any = {name: index.options[name] for name in ("second_list", "components", "bits")}
    other = gpuann.build(BASE[::-1] + 1, device=DEVICE, **shape)
    assert other.info().code_bytes == index.info().code_bytes
    with pytest.raises(ValueError, match="model") as refusal:
        other.add_encoded(encoded)
    assert "shapes" not in str(refusal.value) and len(other) == len(BASE)


def test_every_way_of_keeping_an_index(index: gpuann.Index, tmp_path: Path) -> None:
    index.save(tmp_path / "é.gpuann")
    index.save(file := io.BytesIO())
    file.seek(0)
    for kept in (
        gpuann.load(tmp_path / "é.gpuann", device=DEVICE),
        gpuann.load(file, device=DEVICE),
        pickle.loads(pickle.dumps(index)),
        copy.deepcopy(index),
    ):
        assert np.array_equal(kept.search(QUERIES, probes=4), index.search(QUERIES, probes=4))


def test_a_full_pipe_is_not_taken_for_written(index: gpuann.Index) -> None:
    reading, writing = os.pipe2(os.O_NONBLOCK)
    with open(reading), open(writing, "wb", 0) as pipe, pytest.raises(OSError, match="is full"):
        index.save(pipe)


def test_the_cpu_is_not_pickled_as_auto(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(gpuann._context, "_shared", {})
    assert b"auto" in pickle.dumps(gpuann.Index(2).context)
    assert b"auto" not in pickle.dumps(gpuann.Index(2, device="cpu").context)


def test_a_pickle_keeps_its_budget_and_opens_without_its_gpu() -> None:
    context = gpuann.Context("cpu", threads=1, host_budget_bytes=20 << 20)
    data = pickle.dumps(gpuann.build(SMALL, device=context))
    kept = pickle.loads(data)
    with pytest.raises(MemoryError, match="budget"):
        kept.add(np.ones((10**6, 6), np.float32))
    assert (len(kept), kept.context.info().threads) == (len(SMALL), 1)
    context._asked = "cuda:99"
    assert pickle.loads(pickle.dumps(context)).devices == gpuann.Context().devices


def test_pickles_name_nothing_private() -> None:
    index = gpuann.build(SMALL, device=DEVICE)
    things = index, index.search(SMALL), gpuann.Filter([1]), gpuann.Attribute(0).is_in([1, 2])
    assert b"gpuann._" not in pickle.dumps(things)


def test_faiss_reads_what_is_saved_for_it() -> None:
    faiss = pytest.importorskip("faiss")
    data = gpuann.build(SMALL, kind="flat", device=DEVICE).to_bytes("faiss")
    theirs = faiss.deserialize_index(np.frombuffer(data, np.uint8))
    assert np.array_equal(theirs.search(SMALL.astype("f4"), 3)[1], nearest(SMALL, SMALL, 3))


def test_repeated_faiss_ids_reach_every_kind_of_search() -> None:
    faiss = pytest.importorskip("faiss")
    theirs, ids = faiss.index_factory(6, "IDMap,Flat"), 100 - np.arange(len(SMALL)) % 7
    theirs.add_with_ids(SMALL.astype("f4"), ids)
    ours = gpuann.load(faiss.serialize_index(theirs).tobytes(), device=DEVICE).copy()
    wanted = ids[nearest(SMALL, SMALL[:1], len(SMALL))[0]].tolist()
    assert ours.search(SMALL[0], 51).ids[0].tolist() == [*wanted, -1]
    assert ours.search_range(SMALL[0], 1e9).ids.tolist() == wanted
    assert [each for _, each in ours.cursor(SMALL[0])] == wanted
    with pytest.raises(gpuann.UnavailableError, match="not with a filter"):
        ours.search(SMALL[0], filter=[100])


def test_what_needs_no_index() -> None:
    truth = nearest(SMALL, SMALL, 6)
    assert np.array_equal(gpuann.knn(SMALL, SMALL, 6, device=DEVICE).ids, truth)
    assert np.array_equal(gpuann.knn_graph(SMALL, 5, device=DEVICE).ids, truth[:, 1:])
    values, columns = gpuann.select(SMALL, 2, largest=True, device=DEVICE)
    assert np.array_equal(values, np.sort(SMALL)[:, :-3:-1])
    assert np.array_equal(np.take_along_axis(SMALL, columns, axis=1), values)

    first, second = (gpuann.knn(half, SMALL, 6, device=DEVICE) for half in np.split(SMALL, 2))
    merged = gpuann.merge([first[0], second[0]], [first.ids, second.ids + 25], device=DEVICE)
    assert np.array_equal(merged.ids, truth)

    centroids, labels = gpuann.kmeans(BASE, 30, device=DEVICE)
    assert np.array_equal(labels, nearest(centroids, BASE, 1)[:, 0])
    assert ((BASE - centroids[labels]) ** 2).mean() < 1.02  # the noise has variance 1, of 5 in all


def test_the_library_describes_itself(index: gpuann.Index) -> None:
    assert gpuann.limits().max_dimension == 16384
    assert bool(gpuann.gpus()) == bool(gpuann.Context().info().gpu_count)
    estimate = gpuann.estimate_memory(10**6, 128, device=DEVICE)
    assert estimate.host_bytes + estimate.gpu_bytes > 10**6 * 128 * 4
    assert "2000 x 16, l2, auto" in repr(index)


def closed() -> gpuann.Index:
    with gpuann.Index(16, device="cpu") as made:
        return made


NAN_ROW = np.where(np.arange(50)[:, None] == 17, np.nan, SMALL)
MISUSES: list[tuple[Callable[[Any], object], type[Exception], str]] = [
    (lambda i: i.search(QUERIES, 0), ValueError, "k is 0"),
    (lambda i: i.search(QUERIES, 2**64 + 1), ValueError, "must be from 1 to 131072"),
    (lambda i: i.search(QUERIES, 2.5), TypeError, "k must be an integer"),
    (lambda i: i.search(QUERIES, nprobe=3), TypeError, "no option 'nprobe' here; there are probes"),
    (lambda i: i.search(QUERIES, probes=2**32 + 1), ValueError, "probes is 4294967297"),
    (lambda i: i.search(QUERIES, recall=95), ValueError, "recall is 95"),
    (lambda i: i.copy(**i.options | {"probes": 3}), ValueError, "finds its own"),
    (lambda i: setattr(i, "dimension", 3), AttributeError, "no setter"),
    (lambda i: i.retrain(progress=lambda *_: i.encode(BASE)), RuntimeError, "may not call"),
    (lambda i: i.search(QUERIES.T), ValueError, "the dimension is 16"),
    (lambda i: i.add(BASE[:2], [1]), ValueError, "one id for each of the 2 vectors"),
    (lambda i: i.add(BASE[:1], [7]), ValueError, "id 7 is in the index already"),
    (lambda i: i.add(BASE[:1], id=[7]), TypeError, "no option 'id'"),
    (lambda i: i.read([10**6]), ValueError, "id 1000000 is not in the index"),
    (lambda i: i.cursor(QUERIES), ValueError, "one query"),
    (lambda i: i.save("/nowhere/index"), OSError, "No such file"),
    (lambda i: i.save("a\0b"), ValueError, "NUL"),
    (lambda i: gpuann.load(i.to_bytes()[:-9]), gpuann.CorruptDataError, "short|damaged|bytes"),
    (lambda _: gpuann.load("/nowhere/index"), FileNotFoundError, "/nowhere/index"),
    (lambda _: gpuann.build(NAN_ROW), ValueError, "row 17 of the vectors holds a NaN"),
    (lambda _: gpuann.build(SMALL, metric="dot"), ValueError, "one of 'l2', 'ip', 'cosine'"),
    (lambda _: gpuann.build(SMALL, refine="no"), TypeError, "True, False or None"),
    (lambda _: gpuann.build(SMALL, device="cuda:99"), gpuann.UnavailableError, "CUDA"),
    (lambda _: gpuann.kmeans(SMALL, 51), ValueError, "clusters is 51"),
    (lambda _: closed().search(QUERIES), ValueError, "the index is closed"),
]


@pytest.mark.parametrize(("misuse", "error", "words"), MISUSES, ids=[each[2] for each in MISUSES])
def test_misuse(index: gpuann.Index, misuse: Any, error: type[Exception], words: str) -> None:
    with pytest.raises(error, match=words):
        misuse(index)
    assert len(index) == len(BASE)
