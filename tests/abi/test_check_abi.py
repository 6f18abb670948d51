"""`make check-abi` refuses every kind of break, and lets additions pass."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RELEASE = Path(__file__).parent / "release-1.0"
ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "scripts/check_abi.py"
HEADER = (RELEASE / "gpuann.h").read_text()


def functions_of(header):
    return sorted(set(re.findall(r" (gpuann_\w+)\(", re.sub(r"(?s)/\*.*?\*/", "", header))))


FUNCTIONS = functions_of(HEADER)

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")

DESTROY = "void gpuann_cursor_destroy(gpuann_cursor* cursor);"
NEW_FUNCTION = DESTROY, f"{DESTROY} void gpuann_added(void);"
NEW_ENTRY = "} gpuann_api;", "void (*added)(void); } gpuann_api;"
NEW_VERSION = "GPUANN_API_VERSION 1", "GPUANN_API_VERSION 2"

# What the check must say, and the edits that call for it.
BREAKS = {
    "the offset of gpuann_limits.max_lists was `8`, and is `4`": [
        ("max_dimension;\n  int32_t max_lists;", "max_lists;\n  int32_t max_dimension;")
    ],
    "gpuann_tuning.probes was `int32_t probes`, and is `float probes`": [
        ("int32_t probes; /* these", "float probes; /* these")
    ],
    "gpuann_index_options.seed is gone": [("uint64_t seed;", "")],
    "sizeof(gpuann_cancel_token) was `4`, and is `8`": [("triggered;", "triggered; int32_t more;")],
    "the offset of gpuann_api.merge was": [
        ("void (*cancel)", "void (*added)(void); void (*cancel)")
    ],
    "GPUANN_TYPE_I8 was `5`, and is `6`": [("GPUANN_TYPE_I8 5", "GPUANN_TYPE_I8 6")],
    "GPUANN_OFF is gone": [("#define GPUANN_OFF (-1)", "")],
    "gpuann_get_gpu_info was": [("gpuann_get_gpu_info(int32_t", "gpuann_get_gpu_info(int64_t")],
    "gpuann_merge was": [("int64_t parts, int64_t count", "int64_t count, int64_t parts")],
    "gpuann_read_fn was": [
        ("void* user, void* data, uint64_t", "void* user, void* data, uint32_t")
    ],
    "gpuann_cursor_destroy is gone": [(DESTROY, "")],
    "needs an entry at the end of gpuann_api": [NEW_FUNCTION, NEW_VERSION],
    "needs a higher GPUANN_API_VERSION": [NEW_FUNCTION, NEW_ENTRY],
}

ADDITIONS = [
    NEW_FUNCTION,
    NEW_ENTRY,
    NEW_VERSION,
    ('GPUANN_VERSION "1.0.0"', 'GPUANN_VERSION "1.1.0"'),
    ("#define GPUANN_KIND_FLAT", "#define GPUANN_KIND_GRAPH 3\n#define GPUANN_KIND_FLAT"),
    ("} gpuann_search_options;", "int64_t beam_width; } gpuann_search_options;"),
    ("uint32_t reserved;", "int32_t no_longer_reserved;"),
    ("/* Accepts NULL", "/* Takes NULL"),
]


def build_library(folder, functions, soname="libgpuann.so.1"):
    source = "".join(f"void {name}(void) {{}}\n" for name in functions)
    command = "cc", "-shared", f"-Wl,-soname,{soname}", "-o", folder / soname, "-x", "c", "-"
    subprocess.run(command, input=source, text=True, check=True)
    return folder / soname


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("library"), FUNCTIONS)


def write_header(folder, edits):
    header = HEADER
    for old, new in edits:
        assert old in header
        header = header.replace(old, new)
    (folder / "gpuann.h").write_text(header)


def check(folder, edits, library):
    write_header(folder, edits)
    command = sys.executable, SCRIPT, RELEASE / "gpuann.h", folder / "gpuann.h", library
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("complaint", BREAKS)
def test_a_break_in_the_header_fails(tmp_path, library, complaint):
    result = check(tmp_path, BREAKS[complaint], library)
    assert result.returncode == 1
    assert complaint in result.stderr


def test_a_break_in_the_library_fails(tmp_path):
    result = check(tmp_path, [], build_library(tmp_path, FUNCTIONS[1:], "libgpuann.so.2"))
    assert result.returncode == 1
    assert f"{FUNCTIONS[0]} is not exported" in result.stderr
    assert "the SONAME is no longer libgpuann.so.1" in result.stderr


def test_additions_pass(tmp_path, library):
    result = check(tmp_path, ADDITIONS, library)
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    "complaint",
    [
        "gpuann_cursor_destroy is gone",
        "the offset of gpuann_limits.max_lists was `8`, and is `4`",
        "GPUANN_TYPE_I8 was `5`, and is `6`",
    ],
)
def test_make_fails_in_a_checkout_with_a_break(tmp_path, library, complaint):
    """The library and the client are stand-ins, so that nothing is built."""
    for name in "Makefile", "mk", "scripts", "tests":
        (tmp_path / name).symlink_to(ROOT / name)
    for name in "include", "build/lib", "build/bin":
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "build/lib/libgpuann.so").symlink_to(library)
    client = "build/bin/abi_client_1.0"
    (tmp_path / client).touch(0o755)

    def make_check(edits):
        write_header(tmp_path / "include", edits)
        command = "make", f"--assume-old={client}", "NVCC=", "ABI_RELEASES=1.0", "check-abi"
        environment = {"PATH": os.environ["PATH"]}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    assert make_check([]).returncode == 0
    broken = make_check(BREAKS[complaint])
    assert broken.returncode != 0
    assert complaint in broken.stderr


def test_the_clients_call_every_function():
    clients = "".join(path.read_text() for path in RELEASE.parent.glob("release-*/client.c"))
    called = set(re.findall(r"(?:CALL\(|api->|\(gpuann_(?=get_api))(\w+)", clients))
    for header in RELEASE.parent.glob("release-*/gpuann.h"):
        assert {name.removeprefix("gpuann_") for name in functions_of(header.read_text())} <= called
