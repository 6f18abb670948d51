// The eigenvalues and eigenvectors of a symmetric matrix.
#pragma once

#include <cstdint>
#include <vector>

#include "src/base/call.hpp"
#include "src/base/thread_pool.hpp"

namespace gpuann {

// In no order.
struct Eigensystem {
  std::vector<double> values;
  std::vector<float> vectors;  // [value][component]; orthonormal
};

// `matrix` is size x size, and its largest elements are about 1. The result does not depend on the
// number of threads.
Eigensystem find_eigensystem(std::vector<float> matrix, int32_t size, ThreadPool& threads,
                             const Call& call);

}  // namespace gpuann
