#!/usr/bin/env bash
# Usage: card_archs.sh ARCHITECTURE...
# Prints those of the architectures, which ascend, that this machine's cards would run: for each card
# the newest of its family that it can, or else the first, whose PTX runs on every later card.
set -euo pipefail

for card in $(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | tr -d .); do
  [[ $card =~ ^[0-9]+$ ]] && ((card >= ${1%a})) || continue
  chosen=$1
  for architecture in "$@"; do
    number=${architecture%a}
    if ((number / 10 == card / 10 && number <= card)); then chosen=$architecture; fi
  done
  echo "$chosen"
done | sort -nu
