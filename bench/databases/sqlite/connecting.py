"""Opens a connection with extensions, also in a Python that was built without load_extension."""

import _sqlite3
import ctypes
import sqlite3
import threading
from pathlib import Path
from typing import Any

_AUTOMATIC_EXTENSIONS = threading.Lock()


def _entry_point(extension: Path) -> Any:
    """SQLite names it after the letters of the file's name."""
    letters = "".join(filter(str.isalpha, extension.stem))
    return ctypes.CDLL(str(extension))[f"sqlite3_{letters}_init"]


def connect(database: Path | str, *extensions: Path, **options: Any) -> sqlite3.Connection:
    """The connection commits each statement, unless told to BEGIN."""
    options = {"isolation_level": None, **options}
    if hasattr(sqlite3.Connection, "enable_load_extension"):
        connection = sqlite3.connect(database, **options)
        connection.enable_load_extension(True)
        for extension in extensions:
            connection.load_extension(str(extension))
        return connection

    host = ctypes.CDLL(_sqlite3.__file__)
    entry_points = [_entry_point(extension) for extension in extensions]
    with _AUTOMATIC_EXTENSIONS:
        for entry_point in entry_points:
            host.sqlite3_auto_extension(entry_point)
        try:
            return sqlite3.connect(database, **options)
        finally:
            for entry_point in entry_points:
                host.sqlite3_cancel_auto_extension(entry_point)
