#!/usr/bin/env bash
# Usage: demo.sh BUILD_FOLDER
# Indexes the 60,000 training images of Fashion-MNIST, and searches for its 10,000 test images.
set -euo pipefail

gpuann=$1/bin/gpuann
work=$1
base=/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
queries=/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz

# Shows a command and its report, without the hits.
step() {
  printf '\n%s\n$ %s\n' "$1" "${*:2}"
  "${@:2}" >/dev/null
}

step "1. Find the true neighbours by exact search." \
  "$gpuann" knn "$base" "$queries" -k 10 --ids-out "$work/truth.npy"
step "2. Build an index, which chooses its own shape." \
  "$gpuann" build "$base" -o "$work/fashion.gpuann"
step "3. Search it." \
  "$gpuann" search "$work/fashion.gpuann" "$queries" -k 10 --truth "$work/truth.npy" --repeat 3 --report
