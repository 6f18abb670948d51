"""The examples of docs/python.md run, one after another."""

import re
from pathlib import Path

import pytest


def test_examples_run(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    blocks = re.findall(r"(?s)```python\n(.*?)```", page)
    monkeypatch.chdir(tmp_path)
    names: dict[str, object] = {}
    for block in blocks:
        if not re.search(r"import (torch|umap|sqlite3)", block):  # these have tests of their own
            exec(block, names)
    assert len(blocks) > 5
    assert (tmp_path / "docs.gpuann").exists()
