#include "tests/support/selection.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <tuple>

#include "tests/support/agreement.hpp"
#include "tests/support/threads.hpp"

namespace gpuann::test {
namespace {

float awkward_value(int64_t pattern, int32_t column, int32_t columns, Random& random) {
  using Float = std::numeric_limits<float>;
  const auto position = static_cast<float>(column);
  switch (pattern) {
    case 0:
      return random.normal();
    case 1:
      return position;
    case 2:
      return -position;
    case 3:
      return 7;
    case 4:  // many ties
      return static_cast<float>(random.below(5));
    case 5:
      return random.pick({0.0F, -0.0F});
    case 6:  // too few numbers to fill k
      return random.below(columns) < 3 ? random.normal() : random.pick({kNaN, -kNaN});
    case 7:
      return random.pick({kInfinity, -kInfinity, kNaN, Float::max(), Float::lowest(),
                          Float::denorm_min(), -Float::denorm_min(), 0.0F});
    case 8:  // every sign and exponent
      return std::bit_cast<float>(static_cast<uint32_t>(random.bits()));
    case 9:  // only the last bits differ
      return 1 + Float::epsilon() * static_cast<float>(random.below(300));
    case 10:  // the extremes fall to one thread, and mislead a strided sample
      return random.normal() * (column % 256 == 0 ? 1000.0F : 1.0F);
    default:  // the extremes come last
      return random.normal() * (column >= columns - 200 ? 1000.0F : 1.0F);
  }
}

Hits sorted_prefix(const Matrix& matrix, int64_t k, int32_t direction) {
  const float sign = direction == GPUANN_SELECT_LARGEST ? -1 : 1;
  Hits hits{k, Ids(matrix.rows * k), Floats(matrix.rows * k), Ids(matrix.rows, k)};
  in_parallel(matrix.rows, [&](int64_t i) {
    const std::span<const float> row = matrix.row(i);
    const auto key = [&](int64_t column) {
      const bool last = std::isnan(row[column]);
      return std::tuple(last, last ? 0 : sign * row[column], column);
    };
    const auto before = [&](int64_t a, int64_t b) { return key(a) < key(b); };
    Ids order = sequence(matrix.dimension);
    std::nth_element(order.begin(), order.begin() + k - 1, order.end(), before);
    std::sort(order.begin(), order.begin() + k, before);
    for (int64_t rank = 0; rank < k; ++rank) {
      hits.ids[i * k + rank] = order[rank];
      hits.distances[i * k + rank] = row[order[rank]];
    }
  });
  return hits;
}

}  // namespace

Matrix awkward_rows(int64_t rows, int32_t columns, uint64_t seed) {
  Random random(seed);
  Matrix matrix = filled(rows, columns, 0);
  for (int64_t i = 0; i < rows; ++i) {
    for (int32_t column = 0; column < columns; ++column) {
      matrix.row(i)[column] = awkward_value(i % kPatterns, column, columns, random);
    }
  }
  return matrix;
}

Verdict every_method_selects(const Context& context, const Matrix& matrix, int64_t k,
                             const Call& call) {
  constexpr std::array kMethodNames = {"default", "warp", "block", "grid"};
  const int32_t last_method = context.info().gpu_count > 0 ? GPUANN_SELECT_BY_GRID : 0;
  Verdict verdict;
  for (const int32_t direction : {GPUANN_SELECT_SMALLEST, GPUANN_SELECT_LARGEST}) {
    const Hits expected = sorted_prefix(matrix, k, direction);
    for (int32_t method = 0; method <= last_method; ++method) {
      const std::string label = text(direction == GPUANN_SELECT_LARGEST ? "largest " : "smallest ",
                                     k, " of ", matrix.rows, " x ", matrix.dimension, " by the ",
                                     kMethodNames.at(method), " method");
      const auto check = [&] {
        return same_bytes(context.select(matrix, k, {0, direction, method, 0}, call), expected);
      };
      verdict.include(catching(check), label);
    }
  }
  return verdict;
}

}  // namespace gpuann::test
