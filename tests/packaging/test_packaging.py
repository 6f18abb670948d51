"""The shared library as a file, `make install`, and the decisions of the Makefile."""

import os
import platform
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("GPUANN_BUILD", ROOT / "build")).resolve()
LIBRARY = BUILD / "lib" / "libgpuann.so"


def attempt(*command, **settings):
    # The options of a make that started these tests must not reach the makes that they start.
    options = ("MAKEFLAGS", "MAKELEVEL", "CUDA_ARCHS")
    inherited = {name: value for name, value in os.environ.items() if name not in options}
    return subprocess.run(command, env=inherited | settings, capture_output=True, text=True)


def output(*command, **settings):
    result = attempt(*command, **settings)
    assert result.returncode == 0, result.stderr
    return result.stdout


def make(build, *arguments):
    return output("make", "-C", ROOT, f"BUILD={build}", *arguments)


def install(*settings):
    make(BUILD, "--assume-old=all", "install", *settings)


def dynamic_entries(path, tag):
    return re.findall(rf"\({tag}\).*\[(.*)\]", output("readelf", "--dynamic", path))


def test_library_is_at_most_20_mib():
    assert LIBRARY.stat().st_size <= 20 << 20


def test_library_needs_only_glibc():
    assert dynamic_entries(LIBRARY, "SONAME") == ["libgpuann.so.0"]
    for needed in dynamic_entries(LIBRARY, "NEEDED"):
        assert re.match(r"lib(c|m|dl|rt|pthread)\.so|ld-linux", needed)


def test_library_exports_exactly_the_header():
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "include/gpuann.h").read_text(), flags=re.DOTALL)
    symbols = output("nm", "--dynamic", "--defined-only", LIBRARY).splitlines()
    assert {line.split()[-1] for line in symbols} == set(re.findall(r"(gpuann_\w+)\(", header))


def test_dlopen_example_is_not_linked_to_the_library():
    assert "libgpuann.so.0" not in dynamic_entries(BUILD / "examples/dlopen", "NEEDED")


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user"
)
@pytest.mark.parametrize(
    "command",
    [
        ["examples/exact_knn"],
        ["examples/k_selection"],
        ["bin/dlopen_host", LIBRARY, "cpu", "leave"],
    ],
)
def test_library_runs_on_a_processor_without_avx(command):
    emulator = "qemu-x86_64", "-cpu", "Nehalem"
    result = attempt(*emulator, BUILD / command[0], *command[1:], CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 0, result.stderr


def test_program_builds_with_pkg_config(tmp_path):
    prefix = tmp_path / "a prefix"
    install(f"PREFIX={prefix}")
    search_path = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = shlex.split(output("pkg-config", "--cflags", "--libs", "gpuann", **search_path))
    strict = ["-std=c99", "-pedantic", "-Wall", "-Werror"]
    output("cc", *strict, ROOT / "examples/quickstart.c", *flags, "-o", tmp_path / "quickstart")
    printed = output(tmp_path / "quickstart", LD_LIBRARY_PATH=str(prefix / "lib"))
    assert printed.startswith("query 0:  id     0 at 0.000")

    version = output("pkg-config", "--modversion", "gpuann", **search_path)
    assert output(prefix / "bin/gpuann", "--version") == f"gpuann {version}"


def test_staged_install_runs_in_place(tmp_path):
    install("PREFIX=/opt/gpuann", f"DESTDIR={tmp_path}")
    staged = tmp_path / "opt/gpuann"
    assert {str(path.relative_to(staged)) for path in tmp_path.rglob("*") if path.is_file()} == {
        "bin/gpuann",
        "include/gpuann.h",
        "lib/libgpuann.so",
        "lib/libgpuann.so.0",
        "lib/pkgconfig/gpuann.pc",
    }
    assert "prefix=/opt/gpuann\n" in (staged / "lib/pkgconfig/gpuann.pc").read_text()
    assert f"libgpuann.so.0 => {staged}/" in output("ldd", staged / "bin/gpuann")


def test_changed_flags_rebuild(tmp_path):
    def compiles(flags):
        return " -c " in make(tmp_path, "NVCC=", flags, tmp_path / "obj/cuda/absent.cpp.o")

    assert compiles("CXXFLAGS=-O0")
    assert not compiles("CXXFLAGS=-O0")
    assert compiles("CXXFLAGS=-O0 -DQUOTED='1'")
    assert not compiles("CXXFLAGS=-O0 -DQUOTED='1'")


def fake_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("release", "expected"),
    [("11.8", []), ("12.0", ["sm_80", "sm_89", "sm_90a"])],
)
def test_architectures_follow_nvcc(tmp_path, release, expected):
    script = f"[ $1 = --version ] && echo release {release}, V1 || echo sm_75 sm_80 sm_89 sm_90"
    nvcc = fake_program(tmp_path / "nvcc", script)
    plan = make(tmp_path, "--dry-run", f"NVCC={nvcc}", "library", tmp_path / "settings/COMPILE_CU")
    assert sorted(set(re.findall(r"code=(\w+)", plan))) == expected
    assert ("is from CUDA 11, and gpuann needs CUDA 12" in plan) == (not expected)
    assert ("absent.cpp" in plan) == (not expected)


def test_missing_package_is_named(tmp_path):
    compiler = fake_program(tmp_path / "c++", "! grep -q CLI.hpp")
    result = attempt("make", "-C", ROOT, f"BUILD={tmp_path}", f"CXX={compiler}")
    assert result.returncode != 0
    assert "apt-get install libcli11-dev\n" in result.stderr
    assert not (tmp_path / "obj").exists()
