"""The decisions of the Makefile."""

import os
import re
from pathlib import Path

import pytest
from packaging_support import ROOT, attempt, fake_program, make


@pytest.fixture
def tools(tmp_path):
    """Settings that name a compiler which makes empty files."""
    script = 'for last; do :; done; if [ "$last" = - ]; then cat; else : >"$last"; fi'
    compiler = fake_program(tmp_path / "c++", script)
    return f"CXX={compiler}", f"CC={compiler}", "NVCC="


def test_changed_flags_rebuild(tmp_path, tools):
    def compiles(flags):
        return " -c " in make(tmp_path, *tools, flags, tmp_path / "obj/cuda/absent.cpp.o")

    assert compiles("CXXFLAGS=-O0")
    assert not compiles("CXXFLAGS=-O0")
    assert compiles("CXXFLAGS=-O0 -DQUOTED='1'")
    assert not compiles("CXXFLAGS=-O0 -DQUOTED='1'")


@pytest.mark.parametrize(
    ("release", "expected"),
    [("11.8", []), ("12.0", []), ("12.1", ["compute_80", "sm_80", "sm_89", "sm_90a"])],
)
def test_architectures_follow_nvcc(tmp_path, release, expected):
    script = f"[ $1 = --version ] && echo release {release}, V1 || echo sm_75 sm_80 sm_89 sm_90"
    nvcc = fake_program(tmp_path / "nvcc", script)
    plan = make(tmp_path, "--dry-run", f"NVCC={nvcc}", "library", tmp_path / "settings/COMPILE_CU")
    assert sorted(set(re.findall(r"code=(\w+)", plan))) == expected
    assert (f"is from CUDA {release}, and gpuann needs CUDA 12.1" in plan) == (not expected)
    assert ("absent.cpp" in plan) == (not expected)


@pytest.mark.parametrize(
    ("architectures", "ptx"), [("90a", "90"), ("120 90a", "90"), ("89", "80"), ("100f", "100")]
)
def test_ptx_is_generic_and_of_the_oldest(tmp_path: Path, architectures: str, ptx: str) -> None:
    nvcc = fake_program(tmp_path / "nvcc", "echo release 13.0, V1")
    settings = tmp_path / "settings/COMPILE_CU"
    make(tmp_path, f"NVCC={nvcc}", f"CUDA_ARCHS={architectures}", settings)
    assert re.findall(r"compute_(\w+),code=compute_(\w+)", settings.read_text()) == [(ptx, ptx)]


@pytest.mark.parametrize("status", [0, 1])
def test_nvcc_is_heard_but_for_its_figures(tmp_path: Path, status: int) -> None:
    figures = "ptxas info    : Used 31 registers"
    script = f"""echo release 13.0, V1; case $1 in --*) exit; esac
        echo '{figures}\na.cu: a complaint' >&2; exit {status}"""
    nvcc = fake_program(tmp_path / "nvcc", script)
    target = tmp_path / "obj" / f"{next(ROOT.glob('cuda/**/*.cu')).relative_to(ROOT)}.o"
    result = attempt(
        "make", "-C", ROOT, f"BUILD={tmp_path}", f"NVCC={nvcc}", "CUDA_ARCHS=80", target
    )
    assert bool(result.returncode) == bool(status)
    assert "a complaint" in result.stderr
    assert figures not in result.stderr
    assert figures in Path(f"{target}.log").read_text()


def test_only_a_real_build_is_stamped_for_the_gpu(tmp_path: Path, tools: tuple[str, ...]) -> None:
    script = f'case $1 in --*) echo release 13.0, V1 ;; *) {tmp_path}/c++ "$@" ;; esac'
    nvcc = fake_program(tmp_path / "nvcc", script)
    goal = *tools, f"NVCC={nvcc}", "CUDA_ARCHS=80", "gpu-test-programs"
    verify = ROOT / "scripts/gpu_record.sh", "verify", tmp_path
    make(tmp_path, *goal)
    assert attempt(*verify).returncode == 0

    (tmp_path / "bin/gpu_tests.stamp").unlink()
    make(tmp_path, "--dry-run", *goal)
    assert attempt(*verify).returncode != 0


def demo_tools(folder: Path, cards: str) -> tuple[list[str], str]:
    """Settings and a PATH under which nothing is installed, and all that is built does nothing."""
    output = """while [ $# -gt 1 ] && [ "$1" != -o ]; do shift; done
        if [ "$1" = -o ]; then echo '#!/bin/sh' >"$2"; chmod +x "$2"; else cat; fi"""
    compiler = fake_program(folder / "c++", output)
    version = "echo release 13.0, V1 sm_80 sm_89 sm_90 sm_100"
    nvcc = fake_program(folder / "nvcc", f'case $1 in --*) {version} ;; *) {compiler} "$@" ;; esac')
    fake_program(folder / "nvidia-smi", f"printf '%s\\n' {cards}")
    settings = [f"CXX={compiler}", f"NVCC={nvcc}", "INSTALL_PACKAGES=true"]
    return settings, f"{folder}:{os.environ['PATH']}"


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        ("9.0 9.0", ["sm_90a", "compute_90a"]),
        ("10.3 8.6 7.5", ["sm_80", "sm_100", "compute_80"]),
        ("8.9", ["sm_89", "compute_80"]),
        ("12.0", ["sm_80", "compute_80"]),
        ("7.5", []),
        ("NVIDIA-SMI has failed", []),
    ],
)
def test_the_demo_compiles_for_the_cards_that_it_finds(
    tmp_path: Path, cards: str, expected: list[str]
) -> None:
    settings, path = demo_tools(tmp_path, cards)
    build = tmp_path / "build"
    result = attempt("make", "-C", ROOT, f"BUILD={build}", *settings, "demo", PATH=path)
    assert result.returncode == 0, result.stderr
    command = "".join(file.read_text() for file in build.glob("demo/settings/COMPILE_CU"))
    assert re.findall(r"code=(\w+)", command) == expected
    assert ("the CPU alone: nvidia-smi shows no card" in result.stdout) == (not expected)

    steps = re.findall(r"^\[(\d+)/(\d+)\] Compiling", result.stdout, re.MULTILINE)
    objects = len(list(build.glob("demo/obj/**/*.o")))
    assert sorted((int(step), int(of)) for step, of in steps) == [
        (step + 1, objects) for step in range(objects)
    ]
    assert " -std=" not in result.stdout and "3. Search it." in result.stdout
    assert [folder.name for folder in build.iterdir()] == ["demo"]


def test_missing_package_is_named(tmp_path):
    compiler = fake_program(tmp_path / "c++", "! grep -q CLI.hpp")
    result = attempt("make", "-C", ROOT, f"BUILD={tmp_path}", f"CXX={compiler}")
    assert result.returncode != 0
    assert "apt-get install libcli11-dev\n" in result.stderr
    assert not (tmp_path / "obj").exists()


@pytest.fixture
def built(tmp_path, tools):
    make(tmp_path / "build", *tools, "CXXFLAGS=-DA='#1'", "LDFLAGS=-Wl,-rpath,'$$ORIGIN'")
    return tmp_path / "build"


def test_install_keeps_the_settings_of_the_build(built, tmp_path):
    install = "install", f"PREFIX={tmp_path}/prefix"
    assert " -o " not in make(built, *install)
    assert " -O1 " in make(built, *install, "CXXFLAGS=-O1")


def test_install_under_sudo_never_builds(built, tmp_path):
    install = "make", "-C", ROOT, f"BUILD={built}", "install"
    owner = ROOT.stat().st_uid
    assert attempt(*install, f"PREFIX={tmp_path}/first", SUDO_UID=owner).returncode == 0
    assert (tmp_path / "first/bin/gpuann").exists()

    os.utime(built / "bin/gpuann", (0, 0))
    stale = attempt(*install, f"PREFIX={tmp_path}/second", SUDO_UID=owner)
    assert stale.returncode != 0
    assert "Run `make` without sudo first" in stale.stderr
    assert (built / "bin/gpuann").stat().st_mtime == 0
    assert not (tmp_path / "second").exists()
