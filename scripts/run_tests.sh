#!/usr/bin/env bash
# Usage: run_tests.sh BUILD_FOLDER
# Runs every test of a finished build, and ends with their count. It builds and installs nothing.
# Tests that need a GPU are skipped without one, unless GPUANN_REQUIRE_GPU=1 makes them fail.
set -uo pipefail

GPUANN_BUILD=$(realpath "$1") || exit
export GPUANN_BUILD GPUANN_LIBRARY=$GPUANN_BUILD/lib/libgpuann.so
cd "$(dirname "$0")/.." || exit

scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT

passed=0 failed=0 skipped=0

# The number before any of the words in the text, summed.
count() { grep -oE "[0-9]+ ($1)" <<<"$2" | awk '{ sum += $1 } END { print sum + 0 }'; }

# Runs a command, and adds up the last line of its output that matches a pattern.
run_suite() {
  local pattern=$1 status summary failures
  shift
  echo "== $*"
  "$@" | tee "$scratch/log"
  status=$?
  summary=$(grep -aE "$pattern" "$scratch/log" | tail -n 1)
  failures=$(count 'failed|error' "$summary")
  # A crash leaves no summary.
  if ((status != 0 && failures == 0)); then failures=1; fi
  ((passed += $(count passed "$summary"), failed += failures))
  ((skipped += $(count skipped "$summary")))
}

run_example() {
  local program status=77 # which means skipped; a build without CUDA lacks the CUDA examples
  program=$GPUANN_BUILD/examples/$(basename "$1" .c)
  echo "== $1"
  if [[ -e $program || $1 != examples/cuda/* ]]; then
    (cd "$scratch" && "$program")
    status=$?
  fi
  if ((status == 0)); then
    ((passed += 1))
  elif ((status == 77)) && [[ ${GPUANN_REQUIRE_GPU:-} != 1 ]]; then
    ((skipped += 1))
  else
    echo "FAILED: $1"
    ((failed += 1))
  fi
}

python=$GPUANN_BUILD/venv/bin/python
[[ -x $python ]] || python=python3

run_suite 'test cases:' "$GPUANN_BUILD/bin/gpuann_cpu_tests"
run_suite 'test cases:' "$GPUANN_BUILD/bin/gpuann_tests"
run_suite 'test cases:' "$GPUANN_BUILD/bin/gpuann_fault_tests"
run_suite ' in [0-9.]+s' "$python" -m pytest
for example in examples/*.c examples/cuda/*.c; do run_example "$example"; done

echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
