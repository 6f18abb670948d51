"""Throwaway PostgreSQL servers, for the benchmark and for the plugin's tests."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import psycopg

Connection = psycopg.Connection[tuple[Any, ...]]
Settings = dict[str, object]
T = TypeVar("T")

_PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.01
_NOT_COPIED = shutil.ignore_patterns("*.a", "bitcode", "doc", "man", "terminfo", "zoneinfo")


def wait_until(condition: Callable[[], T | None], what: str) -> T:
    """The condition's first true value."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {_PATIENCE_SECONDS} s for {what}")
        time.sleep(_POLL_SECONDS)
    return value


def _repoint(program: Path, old: str, new: Path) -> None:
    """PostgreSQL finds its folders from where it lies, but not as conda builds it. conda writes
    their paths into each program as it installs, and pads them with room for longer ones."""
    path = bytes(new) + b"\0"
    program.write_bytes(
        program.read_bytes().replace(os.fsencode(old).ljust(len(path), b"\0"), path)
    )


class Installation:
    """A private copy of the installation of `pg_config`.

    `staged` is a DESTDIR of `make install-postgres`, and is laid over the copy. PostgreSQL refuses
    to run as root, so root's copy belongs to nobody, and runs as nobody.
    """

    def __init__(self, folder: Path, pg_config: str, staged: Path | None) -> None:
        self.folder = folder
        asked = [pg_config, "--bindir", "--pkglibdir", "--sharedir"]
        originals = subprocess.check_output(asked, text=True).splitlines()
        root = folder / "root"
        copies = [root / Path(original).relative_to("/") for original in originals]
        for original, copy in zip(originals, copies, strict=True):
            shutil.copytree(original, copy, symlinks=True, ignore=_NOT_COPIED, dirs_exist_ok=True)
        if staged:
            # A link that was copied may lead back to the original, which must stay as it is.
            subprocess.run(["cp", "-R", "--remove-destination", f"{staged}/.", root], check=True)
        self.programs, self.libraries, _ = copies
        if (Path(originals[0]).parent / "conda-meta").is_dir():
            for original, copy in zip(originals, copies, strict=True):
                _repoint(self.programs / "postgres", original, copy)
                _repoint(self.programs / "initdb", original, copy)

        # Variables such as PGHOST would send the clients to another server.
        kept = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        environment = kept | {"HOME": str(folder), "TZ": "GMT", "LC_ALL": "C", "PGUSER": "postgres"}
        self.as_owner: dict[str, Any] = {"cwd": folder, "env": environment}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.as_owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            subprocess.run(["chown", "-hR", f"{nobody.pw_uid}:{nobody.pw_gid}", folder], check=True)

    def run(self, program: str, *arguments: object) -> str:
        command = [str(word) for word in (self.programs / program, *arguments)]
        output: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        result = subprocess.run(command, text=True, **output, **self.as_owner)
        if result.returncode != 0:
            raise RuntimeError(f"{program} ended with {result.returncode}: {result.stdout}")
        return str(result.stdout)


@contextlib.contextmanager
def private_installation(pg_config: str, staged: Path | None) -> Iterator[Installation]:
    with tempfile.TemporaryDirectory(prefix="gpuann-") as folder:
        yield Installation(Path(folder), pg_config, staged)


class Server:
    """Runs for the length of a `with`. Its socket is in the installation's private folder."""

    def __init__(self, installation: Installation, name: str, settings: Settings) -> None:
        self.installation = installation
        self.data = installation.folder / name
        self.log = installation.folder / f"{name}.log"
        defaults = {"listen_addresses": "", "port": 5432, "fsync": "off"}
        self._settings = defaults | {"unix_socket_directories": installation.folder} | settings

    def __enter__(self) -> "Server":
        if not self.data.exists():
            access = "--username=postgres", "--auth-local=trust", "--auth-host=scram-sha-256"
            self.installation.run("initdb", self.data, "--no-sync", "--encoding=UTF8", *access)
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in self._settings.items())
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.data)

    def start(self) -> None:
        command = self.installation.programs / "postgres", "-D", self.data
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, **self.installation.as_owner
            )
        wait_until(self.is_ready, "the server to start")

    def stop(self, how: signal.Signals) -> None:
        self.process.send_signal(how)
        self.process.wait(_PATIENCE_SECONDS)

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"the server has ended:\n{self.log.read_text()}")
        with contextlib.suppress(psycopg.OperationalError), self.connect():
            return True
        return False

    def address(self, database: str = "postgres") -> str:
        folder, port = self.installation.folder, self._settings["port"]
        return psycopg.conninfo.make_conninfo(
            host=str(folder), port=str(port), user="postgres", dbname=database
        )

    def connect(self, database: str = "postgres") -> Connection:
        return psycopg.connect(self.address(database), autocommit=True)
