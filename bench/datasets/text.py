"""The text workloads: passages and questions, embedded once by two models and kept in a folder.

text1536 and text3072 stand in for wider models: text768 joined to the means of inner layers.
"""

import functools
import time
import zlib
from argparse import Namespace
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from bench.datasets import passages
from bench.harness.cells import QUERIES, TEXT_ROWS, TINY_QUERIES, TINY_ROWS


class _Model(NamedTuple):
    name: str  # under sentence-transformers/ on the Hugging Face hub, or in the folder of models
    layers: tuple[int, ...]  # whose means are kept; the first of them is the model's last


_MPNET = "all-mpnet-base-v2"
_MODELS = {
    "text384": _Model("all-MiniLM-L6-v2", (6,)),
    "text768": _Model(_MPNET, (12,)),
    "text1536": _Model(_MPNET, (12, 8)),
    "text3072": _Model(_MPNET, (12, 8, 10, 4)),
}


class Embeddings:
    def __init__(self, flags: Namespace) -> None:
        """By the flags `passages`, `models`, `cache` and `tiny`."""
        self._passages: Path | None = flags.passages
        self._models: Path | None = flags.models
        self._counts = (TINY_ROWS, TINY_QUERIES) if flags.tiny else (TEXT_ROWS, QUERIES)
        origins = [str(path and path.resolve()) for path in (self._passages, self._models)]
        key = zlib.crc32(repr((origins, self._counts)).encode())
        self._folder: Path = flags.cache / f"text_{key:08x}"
        self._sources_file = self._folder / "sources.npy"

    def make(self, workloads: Iterable[str]) -> None:
        """Embeds what the folder lacks."""
        # A model's wider workloads have all the layers of its narrower ones.
        widest = {model.name: model for model in sorted(_MODELS[name] for name in workloads)}
        due = [model for model in widest.values() if not all(map(Path.exists, self._files(model)))]
        if not due:
            return
        from bench.datasets.encoder import Encoder  # only this needs tokenizers and safetensors

        began, device = time.monotonic(), "cuda" if torch.cuda.is_available() else "cpu"
        with ThreadPoolExecutor() as threads:
            drawn = threads.submit(self._draw)
            encoders = [Encoder(functools.partial(self._model_file, each), device) for each in due]
            corpus = drawn.result()
            self._folder.mkdir(parents=True, exist_ok=True)
            saves = [threads.submit(_save, corpus.sources, self._sources_file)]
            for model, encoder in zip(due, encoders, strict=True):
                vectors = encoder.embed(corpus.texts, model.layers)
                if not vectors.isfinite().all():
                    raise ValueError(f"{model.name} gave a vector that is not finite")
                print(f"embedded with {model.name} by {time.monotonic() - began:.1f} s", flush=True)
                for means, file in zip(vectors.unbind(1), self._files(model), strict=True):
                    saves.append(threads.submit(_save, means.contiguous().cpu().numpy(), file))
            for save in saves:
                save.result()

    def vectors(self, workload: str, device: str) -> tuple[Tensor, ...]:
        """The rows, the held-out passages and the questions, as unit vectors in float32."""
        last, *inner = (_load(file, device).float() for file in self._files(_MODELS[workload]))
        parts = [last, *(layer.sub_(layer.mean(0)) for layer in inner)]
        vectors = torch.cat([normalize(part, out=part) for part in parts], 1)
        normalize(vectors, out=vectors)
        rows, queries = self._counts
        return tuple(torch.split(vectors, [rows, queries, queries]))

    def sources(self, device: str) -> Tensor:
        return _load(self._sources_file, device)

    def _draw(self) -> passages.Corpus:
        found = passages.read(self._passages) if self._passages else passages.collect()
        return passages.draw(found, *self._counts)

    def _files(self, model: _Model) -> list[Path]:
        return [self._folder / f"{model.name}_layer{layer}.npy" for layer in model.layers]

    def _model_file(self, model: _Model, name: str) -> Path:
        if self._models:
            return self._models / model.name / name
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(f"sentence-transformers/{model.name}", name))


def _save(array: NDArray[Any], file: Path) -> None:
    """Whole or not at all."""
    partial = file.with_suffix(".partial.npy")
    np.save(partial, array)
    partial.replace(file)


def _load(file: Path, device: str) -> Tensor:
    return torch.from_numpy(np.load(file, mmap_mode="c")).to(device)
