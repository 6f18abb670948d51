// The symmetric QR algorithm (Golub and Van Loan, "Matrix Computations", section 8.3). Householder
// reflections make the matrix tridiagonal, and implicit QR steps with Wilkinson's shift, each a
// chain of Givens rotations, make it diagonal. The eigenvectors are the product of them all.
//
// Eigen's SelfAdjointEigenSolver does this on one thread, and cannot be cancelled. So the loops are
// here, around Eigen's reflections, rotations and symmetric updates. They are recorded, and then
// applied to the identity. That is most of the work, and no column needs another, so each thread
// takes a slice of columns that stays in its cache.
#include "src/base/linear_algebra.hpp"

#define EIGEN_NO_DEBUG  // a failed assertion would abort the host's process

#include <Eigen/Householder>
#include <Eigen/Jacobi>
#include <cmath>
#include <utility>

#include "src/base/integers.hpp"
#include "src/base/pieces.hpp"

namespace gpuann {
namespace {

// Floats near 1 lie 2^-23, or 1.2e-7, apart: to drop an element below this changes the matrix by no
// more than rounding has.
constexpr double kNegligible = 1e-7;

constexpr int64_t kMostStepsPerValue = 30;  // as in Eigen and LAPACK; about two are usual
constexpr int64_t kRotationsBetweenCheckpoints = 1 << 16;
constexpr int64_t kSliceColumns = 32;

class SymmetricQr {
 public:
  SymmetricQr(std::span<const float> matrix, int64_t size, const Call& call)
      : call_(call), size_(size), matrix_(size, size), taus_(size), diagonal_(size), off_(size) {
    for (int64_t k = 0; k < size; ++k) {
      call.checkpoint();
      matrix_.col(k) = Eigen::VectorXf::Map(&matrix[k * size], size);
    }
    tridiagonalise();
    diagonalise();
  }

  const std::vector<double>& values() const { return diagonal_; }

  // Writes kSliceColumns components of every eigenvector, or as many as are left from `first`.
  void write_slice(int64_t first, std::span<float> vectors) const {
    using Slice = Eigen::Matrix<float, Eigen::Dynamic, kSliceColumns, Eigen::RowMajor>;
    Slice slice = Slice::Zero(size_, kSliceColumns);
    slice.diagonal(-first).setOnes();
    Eigen::Matrix<float, 1, kSliceColumns> workspace;
    for (int64_t k = 0; k + 1 < size_; ++k) {
      call_.checkpoint();
      slice.bottomRows(size_ - k - 1)
          .applyHouseholderOnTheLeft(matrix_.col(k).tail(size_ - k - 2), taus_[k],
                                     workspace.data());
    }
    for_each_piece(std::ssize(rotations_), kRotationsBetweenCheckpoints, [&](Piece piece) {
      call_.checkpoint();
      for (const Givens each : rows_of(std::span(rotations_), piece)) {
        slice.applyOnTheLeft(each.row, each.row + 1, each.rotation);
      }
    });
    const int64_t columns = std::min(kSliceColumns, size_ - first);
    for (int64_t row = 0; row < size_; ++row) {
      std::copy_n(&slice(row, 0), columns, &vectors[row * size_ + first]);
    }
  }

 private:
  struct Givens {
    int32_t row;  // it mixes this row with the next
    Eigen::JacobiRotation<float> rotation;
  };

  // Reflection k is I - tau v v', and v is left below the diagonal in column k. It takes the lower
  // right corner A to A - v w' - w v', where p = tau A v and w = p - (tau p'v / 2) v.
  void tridiagonalise() {
    Eigen::VectorXf workspace(size_);
    for (int64_t k = 0; k < size_; ++k) {
      call_.checkpoint();
      diagonal_[k] = matrix_(k, k);
      auto v = matrix_.col(k).tail(size_ - k - 1);
      if (v.size() == 0 || v.norm() < kNegligible) continue;
      float beta = 0;
      v.makeHouseholderInPlace(taus_[k], beta);
      off_[k] = beta;
      v[0] = 1;
      auto corner = matrix_.bottomRightCorner(v.size(), v.size());
      auto w = workspace.head(v.size());
      w.noalias() = corner.selfadjointView<Eigen::Lower>() * (taus_[k] * v);
      w -= (taus_[k] * w.dot(v) / 2) * v;
      corner.selfadjointView<Eigen::Lower>().rankUpdate(v, w, -1);
    }
  }

  // Works on the last block that no negligible element splits.
  void diagonalise() {
    int64_t steps_left = kMostStepsPerValue * size_;
    for (int64_t last = size_ - 1; last > 0 && steps_left > 0;) {
      call_.checkpoint();
      int64_t first = last;
      while (first > 0 && std::abs(off_[first - 1]) > kNegligible) --first;
      if (first == last) {
        --last;
      } else {
        qr_step(first, last);
        --steps_left;
      }
    }
  }

  // The shift is the eigenvalue of the last 2 x 2 block that is nearer to its last element. The
  // first rotation makes a bulge outside the three diagonals, and the others chase it off the end.
  void qr_step(int64_t first, int64_t last) {
    const double half_gap = (diagonal_[last - 1] - diagonal_[last]) / 2;
    const double root = std::copysign(std::hypot(half_gap, off_[last - 1]), half_gap);
    const double shift = diagonal_[last] - off_[last - 1] * off_[last - 1] / (half_gap + root);
    double kept = diagonal_[first] - shift;
    double bulge = off_[first];
    for (int64_t k = first; k < last; ++k) {
      Eigen::JacobiRotation<double> givens;
      givens.makeGivens(kept, bulge, k > first ? &off_[k - 1] : nullptr);
      const double c = givens.c();
      const double s = -givens.s();
      rotations_.push_back(
          {static_cast<int32_t>(k), {static_cast<float>(c), static_cast<float>(s)}});

      const double gap = diagonal_[k + 1] - diagonal_[k];
      const double moved = s * (s * gap + 2 * c * off_[k]);
      diagonal_[k] += moved;
      diagonal_[k + 1] -= moved;
      kept = off_[k] = c * s * gap + (c * c - s * s) * off_[k];
      if (k + 1 == last) break;
      bulge = s * off_[k + 1];
      off_[k + 1] *= c;
    }
  }

  const Call& call_;
  int64_t size_;
  Eigen::MatrixXf matrix_;  // only its lower triangle is kept up to date
  std::vector<float> taus_;
  std::vector<double> diagonal_;
  std::vector<double> off_;  // [k]: the element between rows k and k + 1
  std::vector<Givens> rotations_;
};

}  // namespace

float largest_magnitude(std::span<const float> values) {
  return Eigen::VectorXf::Map(values.data(), std::ssize(values)).lpNorm<Eigen::Infinity>();
}

float dot_product(std::span<const float> a, std::span<const float> b) {
  return Eigen::VectorXf::Map(a.data(), std::ssize(a))
      .dot(Eigen::VectorXf::Map(b.data(), std::ssize(b)));
}

void add_multiple(std::span<float> sums, float factor, std::span<const float> terms) {
  Eigen::VectorXf::Map(sums.data(), std::ssize(sums)) +=
      factor * Eigen::VectorXf::Map(terms.data(), std::ssize(terms));
}

// Eigen's matrices lie column after column, so it sees each of these transposed.
void add_row_products(std::span<const float> left, std::span<const float> right, int64_t length,
                      float factor, float* out, int64_t stride) {
  const auto lefts = Eigen::MatrixXf::Map(left.data(), length, std::ssize(left) / length);
  const auto rights = Eigen::MatrixXf::Map(right.data(), length, std::ssize(right) / length);
  Eigen::MatrixXf::Map(out, rights.cols(), lefts.cols(), Eigen::OuterStride<>(stride)).noalias() +=
      factor * rights.transpose() * lefts;
}

// If rounding leaves nothing of it, any other vector will do.
void orthonormalise_last(std::span<float> rows, int64_t length) {
  const std::span last = rows.last(length);
  auto vector = Eigen::VectorXf::Map(last.data(), length);
  for (int64_t spare = 0; spare <= length; ++spare) {
    for (size_t start = 0; start + length < rows.size(); start += length) {
      const std::span earlier = rows.subspan(start, length);
      add_multiple(last, -dot_product(last, earlier), earlier);
    }
    if (std::isnormal(vector.squaredNorm())) break;
    vector.setUnit(spare % length);
  }
  vector.normalize();
}

Eigensystem find_eigensystem(std::vector<float> matrix, int32_t size, ThreadPool& threads,
                             const Call& call) {
  const SymmetricQr solver(matrix, size, call);
  threads.parallel_for(ceil_div(size, kSliceColumns),
                       [&](int64_t slice) { solver.write_slice(slice * kSliceColumns, matrix); });
  return {solver.values(), std::move(matrix)};
}

}  // namespace gpuann
