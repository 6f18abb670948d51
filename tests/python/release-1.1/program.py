"""A program of release 1.1, which uses every public name. Later releases run it as it is.

It writes its files into the current folder, and opens the pickles that make.py wrote.
"""

import copy
import io
import pickle
from pathlib import Path

import gpuann
import numpy as np
from gpuann.sklearn import KNeighborsTransformer, NearestNeighbors

try:
    import pysqlite3 as sqlite3
except ImportError:
    import sqlite3

ROWS = np.arange(300)
VECTORS = (np.arange(300 * 8).reshape(300, 8) ** 3 % 10007 % 101).astype(np.float32)
QUERIES = VECTORS[:3] + 0.25
SQUARES = ((QUERIES[:, None] - VECTORS) ** 2).sum(axis=2)
IDS = ROWS + 1000
ATTRIBUTES = np.ma.MaskedArray(np.c_[ROWS % 3, ROWS], np.c_[ROWS < 0, ROWS == 7])
TENANT, YEAR = gpuann.Attribute(0), gpuann.Attribute(number=1)


def nearest(k, allowed=True):
    return np.argsort(np.where(allowed, SQUARES, np.inf), kind="stable")[:, :k].tolist()


def raises(kind, call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except kind:
        return True
    return False


def check_the_machine():
    assert tuple(map(int, gpuann.__version__.split("."))) >= (1, 1, 0)
    limits: gpuann.Limits = gpuann.limits()
    assert limits.max_dimension >= 16384 and limits.max_k >= 131072 and limits.max_rows >= 2**30
    assert limits.max_lists > 0 and limits.max_devices > 0
    gpu: gpuann.GpuInfo
    for gpu in gpuann.gpus():
        assert gpu.name and gpu.compute_capability and gpu.multiprocessors
        assert gpu.memory_bytes and gpu.memory_bytes_per_second

    budgets = {"scratch_bytes": 1 << 24, "gpu_budget_bytes": 1 << 30, "host_budget_bytes": 1 << 30}
    context = gpuann.Context(devices="cpu", threads=1, **budgets)
    device: gpuann.Device = context
    assert gpuann.build(VECTORS[:9], device=device).context is context
    info: gpuann.ContextInfo = context.info()
    assert (context.devices, info.devices, info.fallback_reason) == ("cpu", "cpu", "")
    assert (info.device_count, info.gpu_count, info.threads) == (1, 0, 1)
    assert info.gpu_bytes == info.gpu_scratch_bytes == info.gpu_peak_bytes == 0
    assert info.host_bytes <= info.host_peak_bytes

    estimate: gpuann.MemoryEstimate = gpuann.estimate_memory(rows=10**6, dimension=8, device="cpu")
    assert estimate.host_bytes > 32 * 10**6 and estimate.gpu_bytes == 0
    assert estimate.training_bytes > 0 and estimate.scratch_bytes >= 0


def check_searches(index):
    hits: gpuann.Hits = index.search(QUERIES)
    assert hits.ids.shape == hits.distances.shape == (3, 10)
    distances, ids = index.search(queries=QUERIES, k=5, recall=1)
    assert (ids - 1000).tolist() == nearest(5)
    assert np.allclose(distances, np.sort(SQUARES)[:, :5])
    fixed: gpuann.SearchOptions = {"probes": 300, "rerank": 300, "scan": "query-major"}
    assert np.array_equal(index.search(QUERIES.tolist(), 5, **fixed).ids, ids)

    within: gpuann.RangeHits = index.search_range(queries=QUERIES, radius=1, recall=1)
    assert [part.tolist() for part in within] == [[0, 1, 2, 3], [0.5] * 3, [1000, 1001, 1002]]
    assert (within.offsets[-1], within.distances[0], within.ids[0]) == (3, 0.5, 1000)

    cursor: gpuann.Cursor = index.cursor(query=QUERIES[0], recall=1)
    assert next(cursor) == (0.5, 1000)
    assert cursor.next(k=4).ids.tolist() == ids[0, 1:].tolist()
    assert len(list(cursor)) == 295

    candidates: gpuann.Candidates = index.search_candidates(queries=QUERIES, k=20)
    estimates, found, bounds = candidates
    assert estimates is candidates.distances and found is candidates.ids
    assert bounds is candidates.error_bounds and (bounds >= 0).all()
    assert 1000 in found[0]


def check_filters(index):
    for options, allowed in [
        ({"filter": IDS[::2]}, ROWS % 2 == 0),
        ({"filter": np.arange(1300) % 2 == 1}, ROWS % 2 == 1),
        ({"filter": gpuann.Filter(allow=IDS[9:])}, ROWS >= 9),
        ({"filter": gpuann.Filter(deny=IDS[:9])}, ROWS >= 9),
        ({"where": (TENANT == 1) & (YEAR >= 20)}, (ROWS % 3 == 1) & (ROWS >= 20)),
        ({"where": (YEAR > 9) & (YEAR < 15)}, (ROWS > 9) & (ROWS < 15)),
        ({"where": (YEAR <= 6) & (TENANT != 0)}, (ROWS <= 6) & (ROWS % 3 != 0)),
        ({"where": TENANT == [2, 0, 1]}, ROWS % 3 == np.c_[[2, 0, 1]]),
        ({"where": TENANT.is_in(values={0, 2})}, ROWS % 3 != 1),
        ({"where": TENANT.is_not_in([[0], [1], [2]])}, ROWS % 3 != np.c_[[0, 1, 2]]),
        ({"where": [YEAR.is_not_null(), None, gpuann.Predicate()]}, ROWS != np.c_[[7, -1, -1]]),
    ]:
        assert (index.search(QUERIES, 3, recall=1, **options).ids - 1000).tolist() == nearest(
            3, allowed
        )
    assert index.search(QUERIES[0], 2, where=YEAR.is_null()).ids.tolist() == [[1007, -1]]


def check_description(index):
    info: gpuann.IndexInfo = index.info()
    assert (index.dimension, info.dimension, len(index), info.rows) == (8, 8, 300, 300)
    assert info.trained and not info.training_due and info.rotated in (False, True)
    assert 0 < info.min_training_rows <= 300 and 0 < info.longest_list <= 300
    assert info.code_bytes > 0 and info.vector_bytes == 32 and 0 < info.drift < 2
    assert info.gpu_model_bytes == info.gpu_row_bytes == info.gpu_vector_bytes == 0
    assert info.host_bytes > info.id_map_bytes >= info.merged_searches == 0
    assert info.model_fingerprint != 0
    options = index.options
    assert (options["kind"], options["metric"], options["attributes"]) == ("auto", "l2", 2)
    assert (options["recall"], options["probes"], options["refine"]) == (0.95, None, True)
    assert gpuann.is_training_due(rows=10**6, dimension=8, options=options, trained=True)
    assert gpuann.build(VECTORS, device="cpu", **options).options == options


def check_options():
    metric: gpuann.Metric = "ip"
    of_pq: gpuann.IndexOptions = {
        "kind": "ivf-pq",
        "metric": metric,
        "lists": 4,
        "subquantizers": 4,
        "bits": 4,
        "rotation": False,
        "refine": False,
        "probes": 2,
        "rerank": 0,
        "scoring_type": "float32",
        "precomputed_terms": True,
        "id_storage": "uint32",
        "distribution": "shards",
        "expected_rows": 1000,
        "seed": 3,
    }
    of_scalar: gpuann.IndexOptions = {
        "kind": "ivf-scalar",
        "metric": "cosine",
        "components": 8,
        "second_list": True,
        "vector_type": "int8",
        "recall": 0.9,
        "id_storage": "host",
        "vector_storage": "host",
        "attributes": 1,
    }
    of_flat: gpuann.IndexOptions = {
        "kind": "flat",
        "vector_type": "float16",
        "scoring_type": "float16",
        "id_storage": "int64",
        "vector_storage": "device",
        "distribution": "replicas",
    }
    for options in of_pq, of_scalar, of_flat:
        index = gpuann.Index(dimension=8, device="cpu", **options)
        index.train(vectors=VECTORS)
        assert options.items() <= index.options.items()


def check_changes():
    index = gpuann.Index(8, device="cpu", attributes=2)
    index.add(VECTORS[:290])
    index.add(vectors=VECTORS[290:], ids=ROWS[290:], attributes=ATTRIBUTES[290:])
    assert index.upsert(vectors=QUERIES[:2], ids=[299, 300], attributes=[[1, None], [2, 3]]) == 1
    assert index.remove(ids=[5, 10**6]) == 1
    index.retrain(lists=4)
    assert index.contains(ids=[4, 5]).tolist() == [True, False] and 300 in index
    assert np.array_equal(index.read(ids=[299, 300]), QUERIES[:2])
    index.set_attributes(ids=[0], attributes=[[8, 9]])
    index.set_attributes([300], [None], which=0)
    assert index.read_attributes(ids=[0, 299, 300]).tolist() == [[8, 9], [1, None], [None, 3]]

    encoded: gpuann.Encoded = index.encode(vectors=VECTORS[:2])
    logged = encoded.lists, encoded.codes, encoded.stored, encoded.model_fingerprint
    replica = gpuann.load(index.to_bytes(format="model"), device="cpu")
    assert replica.add_encoded(gpuann.Encoded(*logged), [1, 2], attributes=[[1, 2], [3, 4]]) == 0
    assert replica.add_encoded(encoded=encoded, ids=[2, 3], replace=True) == 1
    assert np.array_equal(replica.read([2, 3]), VECTORS[:2])


def check_tuning(index):
    tuning: gpuann.Tuning = index.tune(
        queries=QUERIES, k=1, recall=0.1, true_ids=IDS[:3, None], batch=1, filter=IDS
    )
    assert tuning.reached == (tuning.recall_bound >= 0.1) and tuning.recall >= tuning.recall_bound
    assert tuning.queries_per_second > 0
    tuned = index.copy()
    tuned.set_search_defaults(probes=tuning.probes, rerank=tuning.rerank)
    assert tuned.options["probes"] == tuning.probes
    tuned.set_search_defaults(recall=0.99)
    assert tuned.options["recall"] == 0.99


def check_keeping(index):
    index.save("index.gpuann")
    index.save(file=(file := io.BytesIO()), format="gpuann")
    for kept in (
        gpuann.load(Path("index.gpuann"), device="cpu", recall=0.99),
        gpuann.load(source=io.BytesIO(file.getvalue()), device="cpu"),
        gpuann.load(index.to_bytes(), device="cpu"),
        index.copy(device="cpu", probes=3),
        copy.deepcopy(index),
        pickle.loads(pickle.dumps(index)),
    ):
        with kept as opened:
            assert np.array_equal(opened.read(IDS), VECTORS)
        assert raises(gpuann.InvalidArgumentError, kept.search, QUERIES)
    flat = gpuann.build(VECTORS, kind="flat", device="cpu")
    assert len(gpuann.load(flat.to_bytes("faiss"), device="cpu")) == 300
    flat.close()


def check_calls(index):
    reports, stats, token = [], gpuann.Stats(), gpuann.CancelToken()
    watched: gpuann.CallOptions = {"stats": stats, "cancel": token, "stream": 0, "progress": False}
    index.search(QUERIES, probes=2, **watched)
    assert (stats.probes, stats.exact_scans) == (6, 0) and stats.wall_seconds > 0
    assert stats.rows_scanned >= stats.rows_reranked > 0
    stages = "transfer", "coarse", "bound", "scan", "select", "rerank", "train", "encode"
    assert [stats.gpu_seconds[stage] for stage in stages] == [0] * 8
    stats.reset()
    assert stats.probes == 0
    index.copy().add(QUERIES, progress=lambda task, done, total: reports.append((done, total)))
    assert reports[-1] == (3, 3)

    token.cancel()
    assert token.cancelled and raises(gpuann.CancelledError, index.retrain, cancel=token)
    assert raises(gpuann.CorruptDataError, gpuann.load, index.to_bytes()[:-9], device="cpu")
    assert raises(gpuann.FileError, index.save, "no such folder/index")
    assert raises(FileNotFoundError, gpuann.load, "no such file", device="cpu")
    assert raises(gpuann.UnavailableError, index.to_bytes, "faiss")
    assert raises(TypeError, index.search, QUERIES, k="ten")
    for kind, also in [
        (gpuann.InvalidArgumentError, ValueError),
        (gpuann.OutOfMemoryError, MemoryError),
        (gpuann.CorruptDataError, ValueError),
        (gpuann.FileError, OSError),
        (gpuann.UnavailableError, RuntimeError),
        (gpuann.DeviceLostError, RuntimeError),
        (gpuann.CancelledError, Exception),
    ]:
        assert issubclass(kind, gpuann.Error) and issubclass(kind, also)


def check_toolbox():
    hits = gpuann.knn(vectors=VECTORS, queries=QUERIES, k=4, metric="l2", device="cpu")
    assert hits.ids.tolist() == nearest(4)
    graph = gpuann.knn_graph(vectors=VECTORS, k=2, metric="l2", recall=1, seed=1, device="cpu")
    assert np.array_equal(graph.ids, gpuann.knn(VECTORS, VECTORS, 3, device="cpu").ids[:, 1:])

    how = {"metric": "l2", "iterations": 3, "sample_rows": 100, "seed": 1, "device": "cpu"}
    clusters: gpuann.Clusters = gpuann.kmeans(vectors=VECTORS, clusters=4, **how)
    centroids, labels = clusters
    assert centroids is clusters.centroids and labels is clusters.labels
    assert np.array_equal(labels, gpuann.knn(centroids, VECTORS, 1, device="cpu").ids[:, 0])

    best: gpuann.Selection = gpuann.select(matrix=-SQUARES, k=4, largest=True, device="cpu")
    assert best.positions.tolist() == nearest(4) and np.allclose(best.values, -hits.distances)
    assert gpuann.select(SQUARES, 4, method="block", device="cpu")[1].tolist() == nearest(4)
    parts = {"distances": [hits.distances + 10**6, hits.distances], "ids": [hits.ids + 9, hits.ids]}
    assert gpuann.merge(**parts, metric="l2", device="cpu").ids.tolist() == nearest(4)


def check_estimators(search, transformer):
    distances, rows = search.kneighbors(X=QUERIES)
    assert rows.tolist() == nearest(4) and np.allclose(distances**2, np.sort(SQUARES)[:, :4])
    assert search.kneighbors(n_neighbors=2, return_distance=False).shape == (300, 2)
    assert search.kneighbors_graph(QUERIES, mode="distance").shape == (3, 300)
    assert [*map(list, search.radius_neighbors(QUERIES, sort_results=True)[1])] == [[0], [1], [2]]
    assert search.radius_neighbors_graph(QUERIES, radius=0.5, mode="connectivity").nnz == 0
    assert (search.n_samples_fit_, search.n_features_in_) == (300, 8)
    assert (search.effective_metric_, search.effective_metric_params_) == ("euclidean", {})
    assert transformer.transform(QUERIES).indices.reshape(3, 4).tolist() == nearest(4)
    assert len(transformer.get_feature_names_out()) == 300


def check_sqlite():
    connection = sqlite3.connect(":memory:")
    gpuann.load_sqlite(connection=connection)
    connection.execute("CREATE VIRTUAL TABLE docs USING gpuann(embedding float[8])")
    assert gpuann.sqlite_path().is_file()


def built():
    return gpuann.build(vectors=VECTORS, ids=IDS, attributes=ATTRIBUTES, device="cpu")


def fitted():
    shared = {"metric": "euclidean", "recall": 0.95, "device": "cpu"}
    return (
        NearestNeighbors(n_neighbors=4, radius=1.0, **shared).fit(X=VECTORS, y=None),
        KNeighborsTransformer(mode="distance", n_neighbors=3, **shared).fit(VECTORS),
    )


def kept(name):
    return pickle.loads(Path(__file__).with_name(name).read_bytes())


if __name__ == "__main__":
    for check in check_the_machine, check_options, check_changes, check_toolbox, check_sqlite:
        check()
    old, context, hidden, predicate, encoded = kept("index.pickle")
    for index in built(), old:
        for check in check_description, check_searches, check_filters, check_tuning:
            check(index)
        check_keeping(index)
        check_calls(index)
    assert (old.context.devices, context.devices, context.info().threads) == ("cpu", "cpu", 3)
    found = old.search(QUERIES, 3, recall=1, filter=hidden, where=predicate).ids - 1000
    assert found.tolist() == nearest(
        3, (ROWS >= 9) & (ROWS % 3 != 1) & (ROWS > np.c_[[0, 99, 199]])
    )
    assert old.add_encoded(encoded, IDS[:3], replace=True) == 3
    assert np.array_equal(old.read(IDS[:3]), QUERIES)
    check_estimators(*fitted())
    check_estimators(*kept("estimators.pickle"))
