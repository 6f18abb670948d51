"""`make install` and `make uninstall`, and how other builds find what they install."""

import shlex

import pytest
from packaging_support import ROOT, VERSION, attempt, files_in, make_from_build, needs, output

INSTALLED = {
    "bin/gpuann",
    "include/gpuann.h",
    "lib/cmake/gpuann/gpuann-config-version.cmake",
    "lib/cmake/gpuann/gpuann-config.cmake",
    "lib/gpuann_sqlite.so",
    "lib/libgpuann.so",
    "lib/libgpuann.so.1",
    "lib/pkgconfig/gpuann.pc",
}


def test_staged_install_runs_in_place(tmp_path):
    make_from_build("install", "PREFIX=/opt/gpuann", f"DESTDIR={tmp_path}")
    assert files_in(tmp_path) == {f"opt/gpuann/{name}" for name in INSTALLED}
    staged = tmp_path / "opt/gpuann"
    assert f"libgpuann.so.1 => {staged}/" in output("ldd", staged / "bin/gpuann")
    assert output(staged / "bin/gpuann", "--version") == f"gpuann {VERSION}\n"


@pytest.mark.parametrize("name", ["two  spaces", "it's", 'a;b&c|"d" (*), 50% #1'])
def test_uninstall_removes_what_was_installed_and_no_more(tmp_path, name):
    prefix = tmp_path / name
    (prefix / "lib").mkdir(parents=True)
    (prefix / "lib/other.so").touch()
    make_from_build("install", f"PREFIX={prefix}")
    assert files_in(prefix) == INSTALLED | {"lib/other.so"}
    for _ in range(2):
        make_from_build("uninstall", f"PREFIX={prefix}")
        assert files_in(tmp_path) == {f"{name}/lib/other.so"}
        assert not (prefix / "lib/cmake/gpuann").exists()


def test_prefix_may_start_with_a_tilde(tmp_path):
    make_from_build("install", "PREFIX=~/a b", f"HOME={tmp_path}")
    assert files_in(tmp_path / "a b") == INSTALLED


def test_system_install_has_no_run_path(tmp_path):
    make_from_build("install", "PREFIX=/usr/", f"DESTDIR={tmp_path}")
    assert "Libs: -L${libdir} -lgpuann\n" in (tmp_path / "usr/lib/pkgconfig/gpuann.pc").read_text()


@needs("pkg-config")
def test_program_builds_with_pkg_config(tmp_path):
    prefix = tmp_path / "a prefix"
    make_from_build("install", f"PREFIX={prefix}")

    def ask(*options):
        return output("pkg-config", *options, "gpuann", PKG_CONFIG_PATH=prefix / "lib/pkgconfig")

    assert ask("--modversion") == f"{VERSION}\n"
    flags = shlex.split(ask("--cflags", "--libs"))
    output("cc", ROOT / "examples/exact_knn.c", *flags, "-o", tmp_path / "exact_knn")
    assert output(tmp_path / "exact_knn").startswith("ok: ")


@needs("cmake")
@pytest.mark.parametrize(
    ("version", "met", "unmet"),
    [
        ("1.2.3", ["", "1.1", "1.2.3 EXACT", "1.1...1.2.3"], ["0.1", "1.2.4", "1.1...<1.2.3", "2"]),
        ("2.1.0", ["2", "2.0.5", "1...<3"], ["1.9", "2.2", "2.0 EXACT", "1...2"]),
    ],
)
def test_cmake_accepts_versions_of_the_same_major_version(tmp_path, version, met, unmet):
    make_from_build("install", f"PREFIX={tmp_path}")
    path = tmp_path / "lib/cmake/gpuann/gpuann-config-version.cmake"
    path.write_text(path.read_text().replace(f'"{VERSION}"', f'"{version}"'))

    def found(request):
        (tmp_path / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.19)\nproject(user NONE)\n"
            f"find_package(gpuann {request} REQUIRED PATHS {tmp_path} NO_DEFAULT_PATH)\n"
        )
        return attempt("cmake", "-S", tmp_path, "-B", tmp_path / "build").returncode == 0

    assert [request for request in met + unmet if found(request)] == met
