"""The examples of docs/python.md and its reference run, one after another."""

import re
from pathlib import Path

import pytest


def test_examples_run(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    pages = sorted(Path(__file__).parents[2].glob("docs/python*.md"), key=lambda page: page.stem)
    blocks = re.findall(r"(?s)```python\n(.*?)```", "".join(page.read_text() for page in pages))
    monkeypatch.chdir(tmp_path)
    names: dict[str, object] = {}
    for block in blocks:
        if not re.search(r"import (torch|umap|sqlite3)", block):  # these have tests of their own
            exec(block, names)
    assert len(blocks) > 8
    assert (tmp_path / "docs.gpuann").exists()
