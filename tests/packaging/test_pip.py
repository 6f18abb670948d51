"""`pip install` from a wheel, the checkout and a git URL, each used outside the checkout.

None compiles anything: two pack the finished build, and the checkout's make finds it up to date.
"""

import sys
import zipfile
from pathlib import Path

import pytest
from packaging_support import BUILD, ROOT, VERSION, attempt, needs, output

pytest.importorskip("hatchling")

PIP = sys.executable, "-m", "pip", "--disable-pip-version-check"
OFFLINE = "--no-index", "--no-deps", "--no-build-isolation"

PROGRAM = """
import sys
import gpuann

print(gpuann.__version__, gpuann.build([[0, 0], [3, 4]], ids=[7, 8]).search([3, 3], 2).ids)
print(gpuann.sqlite_path().parent, *{"sklearn", "scipy", "torch", "pyarrow"} & set(sys.modules))
try:
    import pysqlite3 as sqlite3
except ImportError:
    import sqlite3
gpuann.load_sqlite(connection := sqlite3.connect(":memory:"))
connection.execute("CREATE VIRTUAL TABLE t USING gpuann(v float[2])")
connection.execute("INSERT INTO t(rowid, v) VALUES (5, '[1, 2]')")
print(*connection.execute("SELECT rowid FROM t WHERE v MATCH '[1, 1]' AND k = 1").fetchone())
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libgpuann" in line})
"""


def assert_installs(source: object, folder: Path, build: object = BUILD) -> None:
    site = folder / "site"
    output(*PIP, "install", *OFFLINE, "--target", site, source, cwd=folder, GPUANN_BUILD=build)
    assert output(sys.executable, "-c", PROGRAM, cwd=folder, PYTHONPATH=site).splitlines() == [
        f"{VERSION} [[8 7]]",
        f"{site}/gpuann/lib",
        "5",
        f"{site}/gpuann/lib/libgpuann.so.1",
    ]


def test_wheel(tmp_path: Path) -> None:
    output(*PIP, "wheel", *OFFLINE, ROOT, cwd=tmp_path, GPUANN_BUILD=BUILD)
    (wheel,) = tmp_path.glob(f"gpuann-{VERSION}-py3-none-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "gpuann/py.typed" in archive.namelist()
        metadata = archive.read(f"gpuann-{VERSION}.dist-info/METADATA").decode().splitlines()
    needed = [line for line in metadata if line.startswith("Requires-Dist") and "extra" not in line]
    assert needed == ["Requires-Dist: numpy>=1.24"]
    assert_installs(wheel, tmp_path)


@needs("make")
def test_checkout(tmp_path: Path) -> None:
    is_current = (
        BUILD == ROOT / "build" and attempt("make", "-C", ROOT, "-q", "python").returncode == 0
    )
    assert_installs(ROOT, tmp_path, build="" if is_current else BUILD)


@needs("git")
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_git_url(tmp_path: Path) -> None:
    assert_installs(f"git+{ROOT.as_uri()}", tmp_path)
