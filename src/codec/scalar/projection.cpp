#include "src/codec/scalar/projection.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>
#include <vector>

#include "src/base/linear_algebra.hpp"

namespace gpuann {
namespace {

constexpr int32_t kAxisIterations = 3;

// The covariance gets this share of its trace added to each variance. The axes then stay
// independent in float, even where the residuals span fewer directions.
constexpr float kVarianceFloor = 1e-5F;

constexpr int64_t kRowsOfTask = 64;

// So that a few long residuals do not take all the axes.
void scale_to_unit_length(const MatrixAlgebra& algebra, std::span<float> residuals,
                          int32_t dimension) {
  algebra.share(std::ssize(residuals) / dimension, kRowsOfTask, [&](Piece rows) {
    for (int64_t i = rows.start; i < rows.end(); ++i) {
      const std::span row = rows_of(residuals, {i, 1}, dimension);
      const float square = dot_product(row, row);
      const float factor = std::isnormal(square) ? 1 / std::sqrt(square) : 0;
      for (float& component : row) component *= factor;
    }
  });
}

}  // namespace

// With fewer points than components, the covariance is larger than its two factors, which then
// multiply the axes in turn.
OwnedMatrix leading_axes(const MatrixAlgebra& algebra, std::span<float> residuals,
                         int32_t dimension, int32_t count, Random& random) {
  scale_to_unit_length(algebra, residuals, dimension);
  const MatrixView directions{residuals, dimension};
  const int64_t points = directions.rows();
  const OwnedMatrix turned = algebra.transposed(directions);
  const OwnedMatrix covariance =
      points < dimension ? OwnedMatrix() : algebra.row_products(turned.view(), turned.view());
  const auto times_covariance = [&](MatrixView axes) {
    if (points >= dimension) return algebra.row_products(axes, covariance.view());
    return algebra.row_products(algebra.row_products(axes, directions).view(), turned.view());
  };

  OwnedMatrix axes(count, dimension);
  std::ranges::generate(axes.values(), [&] { return random.signed_unit(); });
  for (int32_t i = 0; i < kAxisIterations; ++i) {
    OwnedMatrix next = times_covariance(axes.view());
    add_multiple(next.values(), kVarianceFloor * static_cast<float>(points), axes.values());
    axes = std::move(next);
    algebra.orthonormalise(axes.values(), dimension);
  }
  algebra.orthonormalise(axes.values(), dimension);
  return axes;
}

uint64_t leading_axes_bytes(int64_t points, int32_t dimension, int32_t count) {
  return sizeof(float) * dimension * (points + std::min<int64_t>(points, dimension) + 3 * count);
}

// Each round pairs the rows at random, and turns each pair by 45 degrees one way or the other. So
// a row is made of twice as many as before, and twice the logarithm of the rows is ample. No column
// needs another, so a thread takes a slice of columns through all the rounds, in its cache.
void rotate_at_random(const MatrixAlgebra& algebra, std::span<float> axes, int32_t dimension,
                      Random& random) {
  const auto count = static_cast<uint32_t>(axes.size() / dimension);
  std::vector<uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::vector<uint32_t> pairs;
  for (uint32_t round = 0; round < 2 * std::bit_width(count) + 1; ++round) {
    for (uint32_t i = count; i > 1; --i) std::swap(order[i - 1], order[random.next() % i]);
    pairs.insert(pairs.end(), order.begin(), order.end() - count % 2);
  }

  constexpr int64_t kColumns = 16;
  constexpr float kHalfRoot = std::numbers::sqrt2_v<float> / 2;
  algebra.share(dimension, kColumns, [&](Piece columns) {
    const auto start = [&](size_t row) { return &axes[row * dimension + columns.start]; };
    std::vector<std::array<float, kColumns>> slice(count);
    for (size_t row = 0; row < count; ++row)
      std::copy_n(start(row), columns.count, slice[row].begin());
    for (size_t i = 0; i < pairs.size(); i += 2) {
      const auto a = slice[pairs[i]];
      const auto b = slice[pairs[i + 1]];
      for (size_t j = 0; j < kColumns; ++j) slice[pairs[i]][j] = (a[j] + b[j]) * kHalfRoot;
      for (size_t j = 0; j < kColumns; ++j) slice[pairs[i + 1]][j] = (b[j] - a[j]) * kHalfRoot;
    }
    for (size_t row = 0; row < count; ++row)
      std::copy_n(slice[row].begin(), columns.count, start(row));
  });
}

}  // namespace gpuann
