#include "src/base/matrix.hpp"

#include <algorithm>
#include <vector>

#include "src/base/integers.hpp"
#include "src/base/linear_algebra.hpp"

namespace gpuann {
namespace {

constexpr int64_t kTileSide = 96;
constexpr int64_t kPanelRows = 24;

void transpose_rows(MatrixView matrix, Piece rows, float* out) {
  const int64_t height = matrix.rows();
  for (int64_t column = 0; column < matrix.columns; ++column) {
    for (int64_t row = rows.start; row < rows.end(); ++row) {
      out[column * height + row] = matrix.values[row * matrix.columns + column];
    }
  }
}

}  // namespace

OwnedMatrix MatrixAlgebra::transposed(MatrixView matrix) const {
  constexpr int64_t kFloatsInLine = 16;
  OwnedMatrix out(matrix.columns, matrix.rows());
  share(matrix.rows(), 2 * kFloatsInLine,
        [&](Piece rows) { transpose_rows(matrix, rows, out.values().data()); });
  return out;
}

// A matrix times itself is symmetric, so half of its tiles are copied.
OwnedMatrix MatrixAlgebra::row_products(MatrixView left, MatrixView right) const {
  const int64_t width = right.rows();
  const int64_t across = ceil_div(width, kTileSide);
  const bool symmetric = left.values.data() == right.values.data() && left.rows() == width;
  OwnedMatrix products(left.rows(), width);
  const std::span out = products.values();
  share(ceil_div(left.rows(), kTileSide) * across, 1, [&](Piece tile) {
    const int64_t top = tile.start / across * kTileSide;
    const int64_t side = tile.start % across * kTileSide;
    if (symmetric && side > top) return;
    const Piece rows{top, std::min(kTileSide, left.rows() - top)};
    const Piece columns{side, std::min(kTileSide, width - side)};
    for (int64_t i = top; i < rows.end(); ++i)
      std::fill_n(&out[i * width + side], columns.count, 0);
    add_row_products(left.slice(rows).values, right.slice(columns).values, left.columns, 1,
                     &out[top * width + side], width);
    for (int64_t j = side; symmetric && side < top && j < columns.end(); ++j) {
      for (int64_t i = top; i < rows.end(); ++i) out[j * width + i] = out[i * width + j];
    }
  });
  return products;
}

// A panel of rows is done on one thread, and then all the threads take it out of the later rows.
void MatrixAlgebra::orthonormalise(std::span<float> values, int64_t columns) const {
  const int64_t count = std::ssize(values) / columns;
  std::vector<float> turned;
  for_each_piece(count, kPanelRows, [&](Piece run) {
    const std::span panel = rows_of(values, run, columns);
    for (int64_t i = 0; i < run.count; ++i) {
      orthonormalise_last(rows_of(panel, {0, i + 1}, columns), columns);
    }
    turned.resize(panel.size());
    transpose_rows({panel, columns}, {0, run.count}, turned.data());
    share(count - run.end(), kPanelRows, [&](Piece later) {
      const std::span rows = rows_of(values, {run.end() + later.start, later.count}, columns);
      std::vector<float> shares(later.count * run.count);
      add_row_products(rows, panel, columns, 1, shares.data(), run.count);
      add_row_products(shares, turned, run.count, -1, rows.data(), columns);
    });
  });
}

}  // namespace gpuann
