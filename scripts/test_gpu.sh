#!/usr/bin/env bash
# Usage: test_gpu.sh BUILD_FOLDER
# Runs the GPU's tests, then compute-sanitizer's memcheck and racecheck on the suite `kernels`, and
# records the sources if all pass. It builds and installs nothing, so the folder may have been made
# elsewhere, by `make gpu-test-programs`. JOBS processes run at once; by default one a processor.
#
# What has passed is not run again for the same programs and GPU, so a run that was cut short goes
# on from where it was. Remove BUILD_FOLDER/gpu-logs to start anew.
set -euo pipefail

GPUANN_BUILD=$(realpath "$1")
export GPUANN_BUILD GPUANN_LIBRARY=$GPUANN_BUILD/lib/libgpuann.so GPUANN_REQUIRE_GPU=1
cd "$(dirname "$0")/.."

bin=$GPUANN_BUILD/bin
processes=${JOBS:-$(nproc)}
python=$GPUANN_BUILD/venv/bin/python
[[ -x $python ]] || python=python3

fail() {
  echo "$1" >&2
  exit 1
}

# Starts a job once fewer than `processes` run. It passes if it succeeds and prints the pattern.
start() {
  local log=$logs/$1 pattern=$2
  shift 2
  [[ ! -e $log.passed ]] || return 0
  while (($(jobs -pr | wc -l) >= processes)); do wait -n || true; done
  started+=("$log")
  echo "$*" >"$log"
  # A background job would otherwise ignore Ctrl-C, and keep the GPU.
  { env --default-signal=INT "$@" >>"$log" 2>&1 && grep -aqE "$pattern" "$log" && mv "$log" "$log.passed"; } &
}

# Usage: spread NAME PATTERN CASES_PER_JOB COMMAND...
# Ordering by name scatters the slow cases of one file among the jobs.
spread() {
  local name=$1 pattern=$2 step=$3 count first
  local cases=("${@:4}" '--test-case=cuda:*' --order-by=name)
  count=$("${cases[@]}" --count | sed -n 's/.*passing the current filters: //p')
  ((count > 0)) || fail "There are no cases in: ${cases[*]}"
  echo "$name: $count cases"
  for ((first = 1; first <= count; first += step)); do
    start "$name-$first" "$pattern" "${tool[@]}" "${cases[@]}" --duration \
      "--first=$first" "--last=$((first + step - 1))"
  done
}

# Waits for the jobs, and fails with the logs of those that did.
finish() {
  local log failed=0
  wait
  for log in "${started[@]}"; do
    [[ ! -e $log.passed ]] || continue
    echo "== FAILED: $log"
    tail -n 40 "$log"
    failed=$((failed + 1))
  done
  ((failed == 0)) || fail "$1 failed in $failed of ${#started[@]} jobs, $SECONDS s from the start"
  echo "== $1 passed, $SECONDS s from the start"
  started=()
}

sources=$(scripts/gpu_record.sh verify "$GPUANN_BUILD")
gpu=$("$bin/gpuann" info | sed -n 's/^cuda:0: //p')
[[ $gpu != unavailable* ]] || fail "The GPU is $gpu"
sanitizer=$(PATH=$PATH:/usr/local/cuda/bin type -P compute-sanitizer) ||
  fail 'compute-sanitizer, of the CUDA Toolkit, was not found.'

logs=$GPUANN_BUILD/gpu-logs/$(cat "$bin/gpu_tests.stamp" - <<<"$gpu" | sha256sum | head -c 16)
mkdir -p "$logs"
started=()
tool=()

# Starting CUDA costs more than most cases do, so a job takes several. The large ones share a job,
# lest they need their memory at once.
some_ran='^[0-9.]+ s: cuda:' # as --duration reports a case
spread large "$some_ran" 1000 "$bin/gpuann_tests" --test-suite=large
spread faults "$some_ran" 1 "$bin/gpuann_fault_tests"
spread library "$some_ran" 4 "$bin/gpuann_tests" --test-suite-exclude=large
finish 'The library'

# Alone, since one of these judges a bandwidth.
start hosts '[0-9] passed' "$python" -m pytest tests/cli tests/sqlite tests/python/test_python_frameworks.py -k the_gpu
finish 'The command line, SQLite and Python'

# racecheck keeps a processor busy for each case. A hazard that is only a warning fails too.
for name in memcheck racecheck; do
  tool=("$sanitizer" --tool "$name" --error-exitcode 1)
  spread "$name" 'SUMMARY: 0 (errors|hazards)' 1 "$bin/gpuann_tests" --test-suite=kernels
  finish "$name"
done

[[ $(scripts/gpu_record.sh verify "$GPUANN_BUILD") == "$sources" ]] ||
  fail 'The sources or the programs changed during the run.'
scripts/gpu_record.sh write "$sources" "${gpu%%,*}"
