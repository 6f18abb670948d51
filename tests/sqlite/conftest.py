from contextlib import closing

import pytest
from sqlite_support import connect, fill


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.db"


@pytest.fixture
def db(path):
    with closing(connect(path)) as connection:
        yield connection


@pytest.fixture(params=["untrained", "trained"])
def rows(db, request):
    """The rows of the table docs in `db`."""
    return fill(db, trained=request.param == "trained")
