#include "cpu/topk/select.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace gpuann::cpu {
namespace {

constexpr int64_t kColumns = int64_t{1} << 32;

// An integer in the order of (value, column), in which -0 is 0 and NaN comes last.
int64_t key_of(float value, int64_t column) {
  const int32_t magnitude = std::bit_cast<int32_t>(value) & std::numeric_limits<int32_t>::max();
  const int32_t rank = std::isnan(value)     ? std::numeric_limits<int32_t>::max()
                       : std::signbit(value) ? -magnitude
                                             : magnitude;
  return rank * kColumns + column;
}

int64_t column_of(int64_t key) { return key & (kColumns - 1); }

void replace_top(std::span<int64_t> heap, int64_t key) {
  size_t hole = 0;
  for (size_t child = 1; child < heap.size(); child = 2 * hole + 1) {
    const size_t sibling = std::min(child + 1, heap.size() - 1);
    child += static_cast<size_t>(heap[sibling] > heap[child]);
    if (heap[child] < key) break;
    heap[hole] = heap[child];
    hole = child;
  }
  heap[hole] = key;
}

// Moves the values that pass to the front, and counts them.
template <class Test>
size_t move_forward(std::span<float> values, const Test& passes) {
  size_t count = 0;
  for (float& place : values) {
    const float value = place;
    place = values[count];
    values[count] = value;
    count += static_cast<size_t>(passes(value));
  }
  return count;
}

}  // namespace

// The output serves as a heap of keys, with the worst on top, and SIMD passes over the elements
// that cannot beat it.
void select_best(const Kernels& kernels, std::span<const float> row, bool largest,
                 std::span<int64_t> positions) {
  const float sign = largest ? -1 : 1;
  const std::span<int64_t> heap = positions;
  const auto offer = [&](int64_t column) {
    const int64_t key = key_of(sign * row[column], column);
    if (key < heap[0]) replace_top(heap, key);
  };
  int64_t column = 0;
  for (; column < std::ssize(heap); ++column) heap[column] = key_of(sign * row[column], column);
  std::ranges::make_heap(heap);
  for (; column + kMaskRows <= std::ssize(row); column += kMaskRows) {
    uint32_t mask = kernels.mask_values(&row[column], sign, sign * row[column_of(heap[0])]);
    for (; mask != 0; mask &= mask - 1) offer(column + std::countr_zero(mask));
  }
  for (; column < std::ssize(row); ++column) offer(column);
  std::ranges::sort(heap);
  std::ranges::transform(heap, positions.begin(), column_of);
}

// Quickselect (Hoare, "Algorithm 65: Find", 1961), with no branch on a comparison. If bad pivots
// use up its rounds, std::nth_element, whose branches often mispredict, finishes the work.
float value_at_rank(std::span<float> values, size_t rank) {
  for (auto rounds = 2 * std::bit_width(values.size()); rounds > 0; --rounds) {
    const auto [low, high] = std::minmax(values.front(), values.back());
    const float pivot = std::max(low, std::min(values[values.size() / 2], high));
    const size_t below = move_forward(values, [pivot](float value) { return value < pivot; });
    if (rank < below) {
      values = values.first(below);
      continue;
    }
    if (rank == below) return pivot;
    size_t passed = below;
    if (below == 0) {  // the pivot is the least
      passed = move_forward(values, [pivot](float value) { return value <= pivot; });
      if (rank < passed) return pivot;
    }
    values = values.subspan(passed);
    rank -= passed;
  }
  std::ranges::nth_element(values, values.begin() + rank);
  return values[rank];
}

// Value i goes to bucket i modulo about 2 `count`, so that few of the least share one, and the
// bound is the count-th least of the buckets' minima.
float bound_of_least(const Kernels& kernels, std::span<const float> values, int64_t count,
                     Uncleared<float>& spare) {
  if (std::ssize(values) < count) return kInfinity;
  const int64_t buckets = std::min(round_up(2 * count, kMostLanes), std::ssize(values));
  spare.resize(buckets);
  std::copy_n(values.begin(), buckets, spare.begin());
  for_each_piece(std::ssize(values) - buckets, buckets, [&](Piece run) {
    kernels.keep_least(&values[buckets + run.start], static_cast<int32_t>(run.count), spare.data());
  });
  return value_at_rank(spare, count - 1);
}

}  // namespace gpuann::cpu
