"""examples/text_map.py, with counts of words in place of its model."""

import runpy
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from sklearn.feature_extraction.text import HashingVectorizer


class Tensor(np.ndarray):
    def cpu(self) -> "Tensor":
        return self

    def numpy(self) -> Any:
        return np.asarray(self)


class Model:
    def __init__(self, name: str) -> None:
        self._words = HashingVectorizer(n_features=256)

    def encode(self, texts: Any, **options: Any) -> Tensor:
        return self._words.transform(np.atleast_1d(texts)).toarray().view(Tensor)


@pytest.mark.filterwarnings("ignore:precomputed_knn", "ignore:compatibility_layout")
def test_text_map(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: Any) -> None:
    words = np.random.default_rng(0).integers(500, size=(40, 6))
    texts = [" ".join(f"w{word}" for word in text) for text in words]
    (tmp_path / "texts").write_text("\n".join([*texts, texts[7].upper()]))
    stand_in = types.SimpleNamespace(SentenceTransformer=Model)
    monkeypatch.setitem(sys.modules, "sentence_transformers", stand_in)
    monkeypatch.setattr(sys, "argv", ["text_map.py", texts[3], "--texts", "texts"])
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # compiling UMAP would take a minute
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples/text_map.py"), run_name="__main__")

    lines = capsys.readouterr().out.splitlines()
    assert lines[1].endswith(texts[3])
    assert lines[6].startswith("1 pairs")
    assert lines[7].endswith(texts[7])
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
