"""The make targets that put the plugin into a server, and take it out."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

STAGED = os.environ.get("GPUANN_PG_STAGED")


def make(*arguments):
    environment = os.environ | {"MAKEFLAGS": ""}
    checkout = Path(__file__).parents[2]
    return subprocess.run(
        ["make", "NVCC=", *arguments], cwd=checkout, env=environment, capture_output=True, text=True
    )


def files(folder):
    return sorted(path.name for path in folder.rglob("*") if not path.is_dir())


@pytest.mark.skipif(not STAGED, reason="GPUANN_PG_STAGED is not set")
def test_uninstalling_removes_what_was_installed_and_nothing_else(tmp_path):
    root = Path(shutil.copytree(STAGED, tmp_path / "with a space"))
    next(root.rglob("gpuann.so")).with_name("vector.so").touch()
    next(root.rglob("gpuann.control")).with_name("vector.control").touch()
    make("uninstall-postgres", f"PG_CONFIG={os.environ['GPUANN_PG_CONFIG']}", f"DESTDIR={root}")
    assert files(root) == ["vector.control", "vector.so"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("exit 127", "Cannot run"),
        ("echo PostgreSQL 16.4", "PostgreSQL 16.4, and the plugin needs PostgreSQL 17 or 18"),
        ("echo PostgreSQL 18.1", "install postgresql-server-dev-18"),
    ],
)
def test_a_server_that_cannot_take_the_plugin_is_explained(tmp_path, script, message):
    pg_config = tmp_path / "pg_config"
    pg_config.write_text(f"#!/bin/sh\n{script}\n")
    pg_config.chmod(0o755)
    result = make("check-pg-config", f"PG_CONFIG={pg_config}")
    assert result.returncode != 0
    assert message in result.stderr
