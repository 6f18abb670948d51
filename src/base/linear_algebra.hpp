// Dense linear algebra on the host. Eigen does the arithmetic, and only the .cpp file includes it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "src/base/call.hpp"
#include "src/base/thread_pool.hpp"

namespace gpuann {

float largest_magnitude(std::span<const float> values);  // 0 if there are none

// These take spans of one length.
float dot_product(std::span<const float> a, std::span<const float> b);
void add_multiple(std::span<float> sums, float factor, std::span<const float> terms);

// Both matrices have rows of `length`. Adds to out[i * stride + j] the factor times the product of
// row i of `left` and row j of `right`.
void add_row_products(std::span<const float> left, std::span<const float> right, int64_t length,
                      float factor, float* out, int64_t stride);

// Makes the last of the rows a unit vector that is orthogonal to the others, which are orthonormal.
void orthonormalise_last(std::span<float> rows, int64_t length);

// In no order.
struct Eigensystem {
  std::vector<double> values;
  std::vector<float> vectors;  // [value][component]; orthonormal
};

// `matrix` is symmetric, size x size, and its largest elements are about 1. The result does not
// depend on the number of threads. If the iteration does not converge the vectors are orthonormal
// all the same, and each value is the matrix's quadratic form at its vector.
Eigensystem find_eigensystem(std::vector<float> matrix, int32_t size, ThreadPool& threads,
                             const Call& call);

}  // namespace gpuann
