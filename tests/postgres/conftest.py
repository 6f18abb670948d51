"""One throwaway server for all the tests, in which each gets an empty schema.

GPUANN_PG_CONFIG names the PostgreSQL to copy, and GPUANN_PG_STAGED the files of gpuann to add.
"""

import contextlib
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("brute_force")

from pg_support import REQUIRE_GPU, TRAINING_ROWS, Session  # noqa: E402
from processes import searchers, wait_until_ended  # noqa: E402

from bench.databases.postgres.server import Server, private_installation, wait_until  # noqa: E402

# gpuann must work with the configuration that it finds. Its one setting here keeps the indexes of
# other tests from being loaded behind the back of a test that counts.
SETTINGS = {
    "autovacuum": "off",
    "gpuann.warm_interval": "0",
    "ignore_checksum_failure": "on",  # tests edit pages
    "jit": "off",
    "search_path": "scratch, public",
    "statement_timeout": "1min",
    "max_wal_size": "64MB",
    "wal_init_zero": "off",
    "wal_keep_size": "32MB",
}


@pytest.fixture(scope="session")
def installation():
    staged = os.environ.get("GPUANN_PG_STAGED")
    pg_config = os.environ.get("GPUANN_PG_CONFIG", "pg_config")
    with private_installation(pg_config, Path(staged) if staged else None) as copy:
        yield copy


@pytest.fixture(scope="session")
def server(installation):
    with Server(installation, "main", SETTINGS) as running:
        with running.connect() as connection:
            connection.execute("CREATE EXTENSION gpuann CASCADE")
        yield running


@pytest.fixture
def db(server):
    """A warning fails the test unless it is taken, so that the fallback cannot hide a fault."""
    logged = server.log.stat().st_size
    session = Session(server)
    session.run("CREATE SCHEMA scratch")
    yield session
    session.close()
    print(server.log.read_bytes()[logged:][-5000:].decode(errors="replace"))
    wait_until(server.is_ready, "the server to recover")
    with server.connect() as connection:
        connection.execute("DROP SCHEMA scratch CASCADE")
        devices = connection.execute(
            "SELECT device, fallback_reason FROM gpuann_process"
        ).fetchall()
    assert not session.warnings
    if REQUIRE_GPU:
        assert all(device.startswith("cuda") for device, _ in devices), devices


@pytest.fixture(scope="session")
def catalogue_table(server):
    with contextlib.closing(Session(server)) as session:
        session.create_items(TRAINING_ROWS, "catalogue")


@pytest.fixture
def catalogue(catalogue_table, db):
    """The name of a table with a trained index, which the tests share and must not change."""
    db.nearest([0] * 8, table="catalogue")
    return "catalogue"


@pytest.fixture
def gpu(db, catalogue):
    process = db.search_process()
    if not process.device.startswith("cuda"):
        (pytest.fail if REQUIRE_GPU else pytest.skip)(f"no GPU: {process.fallback_reason}")


@pytest.fixture
def configure(db):
    """Changes gpuann's server-wide settings for one test, which ends the search process."""

    def reload():
        old = searchers(admin.server)
        before = admin.value("SELECT pg_conf_load_time()")
        admin.run("SELECT pg_reload_conf()")
        admin.wait_for("SELECT pg_conf_load_time() > %s", before)
        wait_until_ended(old)

    def change(**settings):
        for name, value in settings.items():
            admin.run(f"ALTER SYSTEM SET gpuann.{name} = '{value}'")
        reload()

    admin = db.another()
    admin.run("LOAD 'gpuann'")
    yield change
    admin.run("ALTER SYSTEM RESET ALL")
    reload()


@pytest.fixture
def clone(server, db):
    """Starts copies of the server, from base backups."""

    def start(name, *flags, **settings):
        copy = Server(server.installation, name, settings)
        source = f"--dbname={server.address()}", "--checkpoint=fast", "--no-sync", "--no-manifest"
        server.installation.run("pg_basebackup", f"--pgdata={copy.data}", *source, *flags)
        servers.enter_context(copy)
        return servers.enter_context(contextlib.closing(db.another(copy)))

    with contextlib.ExitStack() as servers:
        yield start
