"""The adapters for other people's benchmarks, on a small set."""

import json
import os
import runpy
import subprocess
import sys
import types
from importlib.util import find_spec
from pathlib import Path

import gpuann
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
BASE, QUERIES = np.split(np.random.default_rng(0).normal(size=(1520, 12)).astype("f4"), [1500])


@pytest.mark.parametrize(("theirs", "ours"), [("euclidean", "l2"), ("angular", "cosine")])
def test_ann_benchmarks(theirs: str, ours: gpuann.Metric, monkeypatch: pytest.MonkeyPatch) -> None:
    """ann-benchmarks is no package, so this makes the calls that its runner makes."""
    base = types.SimpleNamespace(BaseANN=object)
    monkeypatch.setitem(sys.modules, "ann_benchmarks.algorithms.base.module", base)
    adapter = runpy.run_path(f"{ROOT}/bench/adapters/ann_benchmarks/module.py")["Gpuann"](
        theirs, "cpu"
    )
    before = adapter.get_memory_usage()
    adapter.fit(BASE)
    assert adapter.get_memory_usage() - before > BASE.nbytes / 1024
    adapter.set_query_arguments(1)
    truth = gpuann.knn(BASE, QUERIES, 10, metric=ours).ids
    adapter.batch_query(QUERIES, 10)
    assert np.array_equal(adapter.get_batch_results(), truth)
    assert np.array_equal([adapter.query(query, 10) for query in QUERIES], truth)
    assert str(adapter) == "gpuann(cpu, recall=1)"
    adapter.done()


@pytest.mark.skipif(not find_spec("vectordb_bench"), reason="needs vectordb-bench")
def test_vectordbbench(tmp_path: Path) -> None:
    """Its own runner, with a filter on labels. Importing it writes a log in the current folder."""
    import pyarrow as pa
    from pyarrow.parquet import write_table

    ids = np.arange(len(BASE))
    truth = gpuann.knn(BASE[::2], QUERIES, 10, metric="cosine").ids * 2
    for name, columns in {
        "train": {"id": ids, "emb": BASE.tolist()},
        "test": {"id": ids[: len(QUERIES)], "emb": QUERIES.tolist()},
        "scalar_labels": {"id": ids, "labels": np.where(ids % 2, "other", "label_50p")},
        "neighbors_labels_label_50p": {"id": ids[: len(QUERIES)], "neighbors_id": truth.tolist()},
    }.items():
        write_table(pa.table(columns), tmp_path / f"{name}.parquet")
    case = {
        "name": "small",
        "description": "",
        "load_timeout": 600,
        "optimize_timeout": 600,
        "use_filter": True,
        "label_percentage": 0.5,
        "dataset_config": {"dir": str(tmp_path), "size": 1500, "dim": 12, "metric_type": "COSINE"},
    }
    flags = (
        f"PerformanceCustomDataset -k 10 --clients 1 --seconds 1 --custom-case {json.dumps(case)}"
    )
    printed = subprocess.check_output(
        [sys.executable, "-m", "bench.adapters.vectordbbench", *flags.split(maxsplit=8)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": f"{ROOT}:{ROOT}/bindings/python"},
    )
    result = json.loads(printed.splitlines()[-1])
    assert result["recall"] >= 0.95
    assert result["qps"] > 0
