"""The plugin's files in another place than usual, or replaced under a running server."""

import contextlib
import os
import shutil
import socket
import struct

from brute_force import check_index
from processes import has_mapped, wait_until_ended

HEADER = struct.Struct("=IIQ")  # of a message: version, kind, size
SOME_OTHER_VERSION = 0xFFFF_FFFF


def test_the_files_may_lie_anywhere_on_dynamic_library_path(db, clone):
    installation = db.server.installation
    folder = installation.folder / "elsewhere"
    folder.mkdir()
    folder.chmod(0o755)
    for file in installation.libraries.glob("*gpuann*"):
        shutil.copy(file, folder)
    session = clone("moved", port=5433, dynamic_library_path=f"{folder}:$libdir")
    session.create_items(100)
    check_index(session, exact=True, queries=2)
    searcher = session.search_process().pid
    assert has_mapped(session.pid, f"{folder}/gpuann.so")
    assert has_mapped(searcher, f"{folder}/gpuann_searcher")
    assert has_mapped(searcher, f"{folder}/libgpuann")


@contextlib.contextmanager
def as_owner_of(path):
    own = os.geteuid()
    os.seteuid(path.stat().st_uid)
    try:
        yield
    finally:
        os.seteuid(own)


def ask_as_another_version(server):
    """Stands in for the backend of a later release. Gives the start of the reply."""
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(60)
        with as_owner_of(server.data):
            client.connect(str(server.data / "pg_stat_tmp/gpuann.sock"))
        client.sendall(HEADER.pack(SOME_OTHER_VERSION, 1, 0))
        return client.recv(1000)


def test_the_search_process_makes_way_for_another_version_once_that_is_installed(db, catalogue):
    first = db.search_process().pid
    assert b"another version" in ask_as_another_version(db.server)

    program = db.server.installation.libraries / "gpuann_searcher"
    os.replace(shutil.copy(program, program.with_suffix(".new")), program)
    check_index(db, queries=2, table=catalogue)
    assert db.search_process().pid == first, "it still serves the sessions of its own version"

    assert ask_as_another_version(db.server) == b""
    wait_until_ended([first])
    check_index(db, queries=2, table=catalogue)
