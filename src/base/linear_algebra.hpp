// Dense linear algebra on the host. Eigen does the arithmetic, and only the .cpp file includes it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "src/base/call.hpp"
#include "src/base/thread_pool.hpp"

namespace gpuann {

// Both take spans of one length.
float dot_product(std::span<const float> a, std::span<const float> b);
void add_elements(std::span<float> sums, std::span<const float> terms);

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
