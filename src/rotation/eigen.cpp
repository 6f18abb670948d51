// Householder reflections make the matrix tridiagonal, and QR steps with Wilkinson's shift make it
// diagonal. Both are recorded, and then played on the identity, whose columns they keep apart: so
// most of the work is done by many threads, each in its cache.
#include "src/rotation/eigen.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "src/base/integers.hpp"
#include "src/base/pieces.hpp"
#include "src/rotation/floats.hpp"

namespace gpuann {
namespace {

constexpr double kNegligible = 1e-7;  // what rounding to float has made of the elements already
constexpr size_t kSliceColumns = 32;

// Turns the rows `row` and `row` + 1 in their plane.
struct Turn {
  uint32_t row;
  float cosine;
  float sine;
};

using SliceRow = std::array<float, kSliceColumns>;

void turn_rows(Turn turn, std::span<SliceRow> slice) {
  float* upper = slice[turn.row].data();
  float* lower = slice[turn.row + 1].data();
#pragma GCC unroll 8
  for (size_t i = 0; i < kSliceColumns; i += 4) {
    const Four a = load_four(upper + i);
    const Four b = load_four(lower + i);
    store_four(upper + i, turn.cosine * a + turn.sine * b);
    store_four(lower + i, turn.cosine * b - turn.sine * a);
  }
}

// Multiplies the rows by I - v v', for the mirror v.
void reflect(std::span<const float> mirror, std::span<SliceRow> rows) {
  SliceRow along{};
  for (size_t i = 0; i < rows.size(); ++i) add_scaled(along, mirror[i], rows[i].data());
  for (size_t i = 0; i < rows.size(); ++i) add_scaled(rows[i], -mirror[i], along.data());
}

// Turns x into the mirror that reflects it onto the first axis, and gives where it lands there.
double make_mirror(std::span<float> x) {
  const auto add_square = [](double sum, double value) { return sum + value * value; };
  const double length = std::sqrt(std::accumulate(x.begin(), x.end(), 0.0, add_square));
  if (length < kNegligible) {
    std::ranges::fill(x, 0.0F);
    return 0;
  }
  const double landing = -std::copysign(length, x[0]);
  const double factor = 1 / std::sqrt(length * (length + std::abs(x[0])));
  const double first = x[0] - landing;
  for (float& value : x) value = static_cast<float>(value * factor);
  x[0] = static_cast<float>(first * factor);
  return landing;
}

class Solver {
 public:
  Solver(std::vector<float> matrix, size_t size, const Call& call)
      : call_(call), size_(size), matrix_(std::move(matrix)), diagonal_(size), beside_(size) {
    make_tridiagonal();
    make_diagonal();
  }

  const std::vector<double>& values() const { return diagonal_; }

  // Writes some columns of the eigenvectors, at most kSliceColumns.
  void write_columns(Piece columns, std::span<float> vectors) const {
    std::vector<SliceRow> slice(size_);
    for (int64_t i = 0; i < columns.count; ++i) slice[columns.start + i][i] = 1;
    for (size_t k = 0; k + 1 < size_; ++k) {
      call_.checkpoint();
      reflect(std::span(matrix_).subspan(k * size_, size_).subspan(k + 1),
              std::span(slice).subspan(k + 1));
    }
    for_each_piece(std::ssize(turns_), kTurnsBetweenCheckpoints, [&](Piece piece) {
      call_.checkpoint();
      for (const Turn turn : rows_of(std::span(turns_), piece)) turn_rows(turn, slice);
    });
    for (size_t row = 0; row < size_; ++row) {
      std::copy_n(slice[row].begin(), columns.count, &vectors[row * size_ + columns.start]);
    }
  }

 private:
  static constexpr int64_t kTurnsBetweenCheckpoints = 1 << 16;

  // Only the upper triangle is kept up to date.
  std::span<float> from_diagonal(size_t row) {
    return std::span(matrix_).subspan(row * size_, size_).subspan(row);
  }

  // It leaves mirror k to the right of the diagonal, in row k.
  void make_tridiagonal() {
    for (size_t k = 0; k < size_; ++k) {
      call_.checkpoint();
      const std::span<float> mirror = from_diagonal(k).subspan(1);
      diagonal_[k] = from_diagonal(k)[0];
      if (mirror.empty()) break;
      beside_[k] = make_mirror(mirror);
      reflect_corner(mirror);
    }
  }

  // For the lower right corner A and the mirror v: A -= v w' + w v', with w = A v - (v'A v / 2) v.
  void reflect_corner(std::span<const float> v) {
    const size_t first = size_ - v.size();
    std::vector<float> w(v.size());
    for (size_t i = 0; i < v.size(); ++i) {
      const std::span<float> row = from_diagonal(first + i);
      w[i] += dot(row, &v[i]);
      add_scaled(std::span(w).subspan(i + 1), v[i], row.data() + 1);
    }
    add_scaled(w, -dot(v, w.data()) / 2, v.data());
    for (size_t i = 0; i < v.size(); ++i) {
      add_scaled(from_diagonal(first + i), -v[i], &w[i]);
      add_scaled(from_diagonal(first + i), -w[i], &v[i]);
    }
  }

  void make_diagonal() {
    for (size_t last = size_ - 1; last > 0;) {
      call_.checkpoint();
      size_t first = last;
      while (first > 0 && std::abs(beside_[first - 1]) > kNegligible) --first;
      if (first == last) {
        --last;
      } else {
        qr_step(first, last);
      }
    }
  }

  // The eigenvalue of the last 2 x 2 block that is nearer to its last element.
  double shift_for(size_t last) const {
    const double half_gap = (diagonal_[last - 1] - diagonal_[last]) / 2;
    const double beside = beside_[last - 1];
    return diagonal_[last] -
           beside * beside / (half_gap + std::copysign(std::hypot(half_gap, beside), half_gap));
  }

  // The first turn makes a bulge outside the three diagonals, and the others chase it off the end.
  void qr_step(size_t first, size_t last) {
    double kept = diagonal_[first] - shift_for(last);
    double bulge = beside_[first];
    for (size_t k = first; k < last; ++k) {
      const double length = std::sqrt(kept * kept + bulge * bulge);
      const double c = length > 0 ? kept / length : 1;
      const double s = length > 0 ? bulge / length : 0;
      turns_.push_back({static_cast<uint32_t>(k), static_cast<float>(c), static_cast<float>(s)});
      if (k > first) beside_[k - 1] = length;

      const double gap = diagonal_[k + 1] - diagonal_[k];
      const double moved = s * (s * gap + 2 * c * beside_[k]);
      diagonal_[k] += moved;
      diagonal_[k + 1] -= moved;
      kept = beside_[k] = c * s * gap + (c * c - s * s) * beside_[k];
      if (k + 1 == last) break;
      bulge = s * beside_[k + 1];
      beside_[k + 1] *= c;
    }
  }

  const Call& call_;
  size_t size_;
  std::vector<float> matrix_;
  std::vector<double> diagonal_;
  std::vector<double> beside_;  // [k]: between rows k and k + 1
  std::vector<Turn> turns_;
};

}  // namespace

Eigensystem find_eigensystem(std::vector<float> matrix, int32_t size, ThreadPool& threads,
                             const Call& call) {
  std::vector<float> vectors(matrix.size());
  const Solver solver(std::move(matrix), size, call);
  constexpr auto kColumns = static_cast<int64_t>(kSliceColumns);
  threads.parallel_for(ceil_div(int64_t{size}, kColumns), [&](int64_t slice) {
    const int64_t first = slice * kColumns;
    solver.write_columns({first, std::min(kColumns, size - first)}, vectors);
  });
  return {solver.values(), std::move(vectors)};
}

}  // namespace gpuann
