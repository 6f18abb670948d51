"""The program and the pickles that each release kept still work. Never edit their folders."""

import inspect
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import gpuann
import gpuann.sklearn
import pytest

PROGRAMS = sorted(Path(__file__).parent.glob("release-*/program.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.parent.name)
def test_the_program_runs(program: Path, tmp_path: Path) -> None:
    """In a process of its own, since the plugin serves one copy of SQLite in each."""
    environment = os.environ | {"PYTHONPATH": str(Path(gpuann.__file__).parents[1])}
    subprocess.run([sys.executable, program], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "index.gpuann").exists()


def public_names(name: str, thing: object) -> Iterator[str]:
    """With its fields, methods and keywords, but for those that it has from other packages."""
    yield name
    if inspect.isfunction(thing):
        yield from set(inspect.signature(thing).parameters) - {"self", "options"}
    for kind in getattr(thing, "__mro__", ()):
        if kind.__module__.startswith("gpuann"):
            for inner, member in (inspect.get_annotations(kind) | dict(vars(kind))).items():
                if inner == "__init__" or not inner.startswith("_"):
                    yield from public_names(inner, member if inspect.isfunction(member) else None)


def test_every_public_name_is_in_a_program() -> None:
    """If a new name is meant to be public, use it in the program of the next release."""
    used = set(re.findall(r"\w+", "".join(program.read_text() for program in PROGRAMS)))
    used |= {"__init__", "set_output"}  # scikit-learn adds the second
    for module in gpuann, gpuann.sklearn:
        for name in module.__all__:
            assert set(public_names(name, getattr(module, name))) - used == set()
    assert {name for name in vars(gpuann) if name[0] != "_"} == {*gpuann.__all__, "sklearn"}
