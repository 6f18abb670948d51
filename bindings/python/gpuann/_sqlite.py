"""The SQLite plugin that comes with the package."""

from pathlib import Path
from typing import Any

from ._abi import LIBRARY_PATH
from ._errors import UnavailableError


def sqlite_path() -> Path:
    """The plugin's file, for `.load` or load_extension()."""
    return LIBRARY_PATH.with_name("gpuann_sqlite.so")


def load_sqlite(connection: Any) -> None:
    """Gives a connection the virtual table `gpuann`, and leaves the loading of extensions off."""
    if not hasattr(connection, "enable_load_extension"):
        raise UnavailableError(
            "this Python's sqlite3 cannot load extensions; use that of pysqlite3-binary, or apsw"
        )
    connection.enable_load_extension(True)
    try:
        connection.load_extension(str(sqlite_path()))
    finally:
        connection.enable_load_extension(False)
