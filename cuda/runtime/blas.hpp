// Plain matrix products, by cuBLAS. It is opened on first need: loading it takes about 150 MB and a
// good part of a second, and a search of a small batch does without it.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <mutex>

struct cublasContext;

namespace gpuann::cuda {

// out[i][j] = left[i] . right[j], of dense matrices.
struct Product {
  const float* left;
  const float* right;
  float* out;
  int left_rows;
  int right_rows;
  int depth;
};

// Thread-safe. Its GPU's context must be current in every call.
class Blas {
 public:
  static constexpr size_t kScratchBytes = size_t{1} << 20;

  // `scratch` has kScratchBytes. Gives false if cuBLAS is missing, or fails, as it does on a full
  // card.
  bool try_multiply(const Product& product, void* scratch, cudaStream_t stream);

  void close() noexcept;

 private:
  std::mutex mutex_;
  cublasContext* handle_ = nullptr;
};

}  // namespace gpuann::cuda
