"""Opens a connection with an extension, also in a Python that was built without load_extension."""

import _sqlite3
import ctypes
import sqlite3
import threading
from pathlib import Path
from typing import Any

_AUTOMATIC_EXTENSIONS = threading.Lock()


def connect(
    database: Path | str, extension: Path, entry: str = "sqlite3_gpuannsqlite_init", **options: Any
) -> sqlite3.Connection:
    """The connection commits each statement, unless told to BEGIN."""
    options = {"isolation_level": None, **options}
    if hasattr(sqlite3.Connection, "enable_load_extension"):
        connection = sqlite3.connect(database, **options)
        connection.enable_load_extension(True)
        connection.load_extension(str(extension))
        return connection

    host, initialise = ctypes.CDLL(_sqlite3.__file__), ctypes.CDLL(str(extension))[entry]
    with _AUTOMATIC_EXTENSIONS:
        host.sqlite3_auto_extension(initialise)
        try:
            return sqlite3.connect(database, **options)
        finally:
            host.sqlite3_cancel_auto_extension(initialise)
