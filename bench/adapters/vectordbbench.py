"""gpuann for VectorDBBench, and a command that runs one of its performance cases.

VectorDBBench loads, optimizes and searches in separate processes, so the index passes between them
as a file, and each concurrent client holds a copy of its own.
"""

import argparse
import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gpuann
import numpy as np
from vectordb_bench.backend.assembler import Assembler
from vectordb_bench.backend.cases import CaseType
from vectordb_bench.backend.clients import DB
from vectordb_bench.backend.clients.api import DBCaseConfig, DBConfig, MetricType, VectorDB
from vectordb_bench.backend.data_source import DatasetSource
from vectordb_bench.backend.filter import Filter, FilterOp
from vectordb_bench.backend.task_runner import CaseRunner
from vectordb_bench.base import BaseModel
from vectordb_bench.models import CaseConfig, ConcurrencySearchConfig, TaskConfig

_METRICS = {MetricType.L2: "l2", MetricType.IP: "ip", MetricType.COSINE: "cosine"}
_LABEL, _ID = gpuann.Attribute(0), gpuann.Attribute(1)


class GpuannConfig(DBConfig):
    path: str
    device: str = "auto"

    def to_dict(self) -> dict[str, str]:
        return {"path": self.path, "device": self.device}


class GpuannCaseConfig(BaseModel, DBCaseConfig):
    metric_type: MetricType = MetricType.L2
    recall: float = 0.95

    def index_param(self) -> dict[str, Any]:
        return {"metric": _METRICS[self.metric_type]}

    def search_param(self) -> dict[str, Any]:
        return {"recall": self.recall}


def _number_of(label: str) -> int:
    return int.from_bytes(hashlib.blake2b(label.encode(), digest_size=8).digest(), signed=True)


class Gpuann(VectorDB):
    name = "gpuann"
    supported_filter_types = [FilterOp.NonFilter, FilterOp.NumGE, FilterOp.StrEqual]

    def __init__(
        self,
        dim: int,
        db_config: dict[str, str],
        db_case_config: GpuannCaseConfig,
        drop_old: bool = False,
        **_: object,
    ) -> None:
        self._path, self._device = Path(db_config["path"]), db_config["device"]
        self._search = db_case_config.search_param()
        if drop_old:  # on the CPU, since a GPU that this process had used would not survive a fork
            empty = gpuann.Index(dim, attributes=2, device="cpu", **db_case_config.index_param())
            empty.save(self._path)

    @contextmanager
    def init(self) -> Iterator[None]:
        self._index, self._changed = gpuann.load(self._path, device=self._device), False
        try:
            yield
            if self._changed:
                self._index.save(self._path)
        finally:
            del self._index

    def insert_embeddings(
        self,
        embeddings: list[list[float]],
        metadata: list[int],
        labels_data: list[str] | None = None,
        **_: object,
    ) -> tuple[int, Exception | None]:
        labels = [0] * len(metadata) if labels_data is None else list(map(_number_of, labels_data))
        try:
            self._index.add(embeddings, metadata, attributes=np.c_[labels, metadata])
        except gpuann.Error as error:
            return 0, error
        self._changed = True
        return len(metadata), None

    def optimize(self, data_size: int | None = None) -> None:
        self._index.retrain()
        self._changed = True

    def prepare_filter(self, filters: Filter) -> None:
        self._search["where"] = None
        if filters.type == FilterOp.NumGE:
            self._search["where"] = filters.int_value <= _ID
        elif filters.type == FilterOp.StrEqual:
            self._search["where"] = _number_of(filters.label_value) == _LABEL

    def search_embedding(self, query: list[float], k: int = 100, **_: object) -> list[int]:
        ids = self._index.search(query, k, **self._search).ids[0]
        return list(ids[ids >= 0].tolist())


class _Runner(CaseRunner):
    """VectorDBBench's list of databases is closed, so the task names its placeholder."""

    def init_db(self, drop_old: bool = True) -> None:
        settings = self.config.db_config.to_dict(), self.config.db_case_config
        self.db = Gpuann(self.ca.dataset.data.dim, *settings, drop_old=drop_old)


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a performance case of VectorDBBench.")
    parser.add_argument("case", choices=[case.name for case in CaseType], metavar="CASE")
    parser.add_argument("--custom-case", type=json.loads, help="the case's settings, as JSON")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--recall", type=float, default=0.95)
    parser.add_argument("-k", type=int, default=100)
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 5, 10])
    parser.add_argument("--seconds", type=int, default=30, help="for each number of clients")
    flags = parser.parse_args()
    clients = ConcurrencySearchConfig(
        num_concurrency=flags.clients, concurrency_duration=flags.seconds
    )
    with tempfile.TemporaryDirectory() as folder:
        task = TaskConfig(
            db=DB.Test,
            db_config=GpuannConfig(path=f"{folder}/index.gpuann", device=flags.device),
            db_case_config=GpuannCaseConfig(recall=flags.recall),
            case_config=CaseConfig(
                case_id=CaseType[flags.case],
                custom_case=flags.custom_case,
                k=flags.k,
                concurrency_search_config=clients,
            ),
        )
        metric = _Runner(**dict(Assembler.assemble("gpuann", task, DatasetSource.S3))).run()
    names = "load_duration", "qps", "serial_latency_p99", "recall"
    print(json.dumps({name: float(getattr(metric, name)) for name in names}))


if __name__ == "__main__":
    main()
