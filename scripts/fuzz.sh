#!/usr/bin/env bash
# Usage: fuzz.sh FUZZ_FOLDER SECONDS NAME...
# Runs each fuzzer on its seeds and on what earlier runs kept. An input that fails is saved in the
# folder, and `bin/fuzz_NAME FILE` runs it again.
set -euo pipefail

cd "$1"
seconds=$2
shift 2

for name in "$@"; do
  echo "== $name, for $seconds s"
  mkdir -p "corpus/$name"
  # No input is longer than 16 KiB, so an allocation near the cap was asked for by a header.
  if ! "bin/fuzz_$name" "corpus/$name" "seeds/$name" -max_total_time="$seconds" -max_len=16384 \
    -rss_limit_mb=2048 -malloc_limit_mb=256 -timeout=30 -artifact_prefix="$name-" \
    -print_final_stats=1 2>"$name.log"; then
    tail -n 60 "$name.log"
    exit 1
  fi
  grep -E 'DONE|^stat::' "$name.log"
done
