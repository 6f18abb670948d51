#!/usr/bin/env bash
# Usage: sanitize.sh address|thread BUILD_FOLDER SEED_FOLDER
# Runs the CPU's cases in a folder that was built with that sanitizer. The address sanitizer also
# replays the fuzzers' seeds.
set -euo pipefail

export UBSAN_OPTIONS=print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1
export OPENBLAS_NUM_THREADS=1

# Each of these takes seconds even without a sanitizer, and smaller cases run the same code.
slow=(
  '*200000 copies of one vector*'
  '*a few queries choose the*'
  '*a smaller k is a prefix*'
  '*default options with refine reach*'
  '*default scalar codes reach*'
  '*degenerate data*'
  '*each allocation fails in a flat*'
  '*each allocation fails in replicas*'
  '*exact search parts rows*'
  '*exact search streams*'
  '*exact search takes any dimension*'
  '*exact search takes any number*'
  '*inner product takes rows of very*'
  '*IVF-PQ orders copies*'
  '*queries far larger*'
  '*recall 1 gives the bytes*'
  '*recall holds*'
  '*ranges and cursors keep*'
  '*rounds leave lists out*'
  '*rounds keep to a small*'
  '*scalar codes keep the components*'
  '*scans of two lists a row*'
  '*the largest k works*'
  '*thousands of hits*'
  '*training is as good*'
)

run() {
  echo "== $*"
  "$@" --test-case-exclude="$(IFS=, && echo "${slow[*]}")"
}

# The pool's other cases count the process's threads, limit its memory, or fork.
pool='--test-case=a pool runs each*,the caller gets*'

case $1 in
  address)
    run "$2/bin/gpuann_tests" --test-suite-exclude=large,fork,sweep # "kernels" is a small sweep
    run "$2/bin/gpuann_fault_tests" --test-suite-exclude=fork
    run "$2/bin/gpuann_cpu_tests" --source-file-exclude='*thread_pool*'
    run "$2/bin/gpuann_cpu_tests" "$pool"
    for replayer in "$2"/bin/replay_*; do "$replayer" "$3/${replayer##*/replay_}"; done
    ;;
  thread)
    run "$2/bin/gpuann_tests" --test-suite=threads,host,kernels
    run "$2/bin/gpuann_cpu_tests" "$pool"
    ;;
esac
