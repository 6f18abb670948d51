"""The make targets that put the plugin into a server, and take it out."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from brute_force import check_index
from pg_support import Session

from bench.databases.postgres.server import Server, private_installation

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
        ("echo PostgreSQL 14.4", "PostgreSQL 14.4, and the plugin needs PostgreSQL 15 to 18"),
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


@pytest.mark.skipif(not STAGED or not shutil.which("dpkg"), reason="needs dpkg, and staged files")
def test_the_deb_installs_a_plugin_that_works_and_is_removed_whole(tmp_path):
    """Into a root of its own, which has no server for the package to depend on."""
    pg_config, root = os.environ["GPUANN_PG_CONFIG"], tmp_path / "root"
    release = re.findall(r"[\d.]+", subprocess.check_output([pg_config, "--version"], text=True))[0]
    major = release.partition(".")[0]
    script = Path(__file__).parents[2] / "scripts/postgres.sh"
    subprocess.run([script, "deb", STAGED, release, "1.1.0", tmp_path], check=True)
    [package] = tmp_path.glob(f"postgresql-{major}-gpuann_1.1.0_*.deb")
    depends = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    assert depends.startswith(f"postgresql-{major} (>= {release}), postgresql-{major}-pgvector ")
    (tmp_path / "records").mkdir()
    root.mkdir()
    dpkg = ["dpkg", f"--instdir={root}", f"--admindir={tmp_path}/records", f"--log={tmp_path}/log"]
    dpkg += ["--force-depends", "--force-not-root", "--force-bad-path"]
    subprocess.run([*dpkg, "--install", package], check=True)
    assert files(root) == files(Path(STAGED))
    with (
        private_installation(pg_config, root) as installation,
        Server(installation, "packaged", {}) as server,
        contextlib.closing(Session(server)) as db,
    ):
        db.run("CREATE EXTENSION gpuann CASCADE")
        db.create_items(100)
        check_index(db, exact=True, queries=2)
        assert not db.warnings
    subprocess.run([*dpkg, "--purge", f"postgresql-{major}-gpuann"], check=True)
    assert files(root) == []
