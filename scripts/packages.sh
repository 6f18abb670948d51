#!/usr/bin/env bash
# Usage: packages.sh check|install GROUP...
# Finds the Debian and Ubuntu packages that the groups need and this machine lacks. `check` names
# them and fails; `install` names them and installs them. It looks for the things themselves, not
# for the packages, so that copies from elsewhere count.
set -euo pipefail

missing=()

need() {
  local package=$1
  shift
  "$@" >/dev/null 2>&1 || missing+=("$package")
}

# CXX may hold several words.
has_header() { printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | ${CXX:-g++} -E -x c++ -; }
has_eigen() { has_header eigen3/Eigen/Core || has_header Eigen/Core; }
has_hdf5() { has_header hdf5/serial/hdf5.h || has_header hdf5.h; }
links_fuzzer() { clang++ -fsanitize=fuzzer-no-link,address -x c++ - -o /dev/null <<<'int main() {}'; }
has_library() { /sbin/ldconfig -p | grep -F "$1"; }

need_for_libraries() {
  need make command -v make
  need g++ has_header vector
  need libxxhash-dev has_header xxhash.h
  need libeigen3-dev has_eigen
  need libsqlite3-dev has_header sqlite3ext.h
}

# Those, and the command.
need_for_build() {
  need_for_libraries
  need libcli11-dev has_header CLI/CLI.hpp
  need zlib1g-dev has_header zlib.h
  need libminizip-dev has_header minizip/unzip.h
  need libcsv-dev has_header csv.h
  need nlohmann-json3-dev has_header nlohmann/json.hpp
  need libhdf5-dev has_hdf5
}

need_for_blas() { need libopenblas0-pthread has_library libopenblas.so.0; }

need_for_dataset() { need dataset-fashion-mnist test -d /usr/share/datasets/fashion-mnist; }

need_for_test() {
  need doctest-dev has_header doctest/doctest.h
  need pkg-config command -v pkg-config
  need cmake command -v cmake
}

need_for_bindings() {
  need cargo cargo --version
  need golang-go command -v go
}

need_for_python() { need python3-venv python3 -c 'import ensurepip, venv'; }

need_for_sqlite_shell() { need sqlite3 command -v sqlite3; }

need_for_lint() {
  need clang-format command -v clang-format
  need clang-tidy command -v clang-tidy
  need rustfmt cargo fmt --version
  need rust-clippy cargo clippy --version
}

need_for_emulator() { [[ $(uname -m) != x86_64 ]] || need qemu-user command -v qemu-x86_64; }

need_for_fuzz() {
  need clang command -v clang++
  need libclang-rt-dev links_fuzzer
}

action=$1
shift
for group in "$@"; do "need_for_$group"; done
((${#missing[@]} > 0)) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)

if [[ $action == check ]] || ! command -v apt-get >/dev/null; then
  echo "Missing packages: ${missing[*]}" >&2
  echo "On Debian or Ubuntu, run:" "${as_root[@]}" "apt-get install ${missing[*]}" >&2
  exit 1
fi

echo "Installing missing packages with apt-get: ${missing[*]}"
"${as_root[@]}" apt-get update -q
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -q -y --no-install-recommends "${missing[@]}"
