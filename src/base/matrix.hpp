// Products of large matrices on the host's threads. No result depends on how many those are.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>

#include "src/base/call.hpp"
#include "src/base/integers.hpp"
#include "src/base/pieces.hpp"
#include "src/base/thread_pool.hpp"

namespace gpuann {

// Row after row. It belongs to someone else.
struct MatrixView {
  std::span<const float> values;
  int64_t columns = 0;

  int64_t rows() const { return std::ssize(values) / columns; }
  MatrixView slice(Piece run) const { return {rows_of(values, run, columns), columns}; }
  std::span<const float> operator[](int64_t row) const { return slice({row, 1}).values; }
};

// It is not cleared, so that the threads that fill it also take its page faults.
class OwnedMatrix {
 public:
  OwnedMatrix() = default;
  OwnedMatrix(int64_t rows, int64_t columns)
      : values_(std::make_unique_for_overwrite<float[]>(rows * columns)),
        size_(rows * columns),
        columns_(columns) {}

  std::span<float> values() { return {values_.get(), size_}; }
  MatrixView view() const { return {{values_.get(), size_}, columns_}; }

 private:
  std::unique_ptr<float[]> values_;
  size_t size_ = 0;
  int64_t columns_ = 1;
};

class MatrixAlgebra {
 public:
  MatrixAlgebra(ThreadPool& threads, const Call& call) : threads_(threads), call_(call) {}

  void checkpoint() const { call_.checkpoint(); }

  // Calls task(piece) for pieces of `most`, on any of the threads.
  template <class Task>
  void share(int64_t total, int64_t most, const Task& task) const {
    threads_.parallel_for(ceil_div(total, most), [&](int64_t i) {
      call_.checkpoint();
      task(Piece{i * most, std::min(most, total - i * most)});
    });
  }

  OwnedMatrix transposed(MatrixView matrix) const;

  // The product of each row of `left` with each row of `right`: [left's row][right's row].
  OwnedMatrix row_products(MatrixView left, MatrixView right) const;

  // Makes each row a unit vector, orthogonal to those before it, by Gram-Schmidt. They must be
  // independent. What is left of their products grows with how nearly they are not, and a second
  // call removes it.
  void orthonormalise(std::span<float> values, int64_t columns) const;

 private:
  ThreadPool& threads_;
  const Call& call_;
};

}  // namespace gpuann
