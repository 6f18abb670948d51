// Plain matrix products, by cuBLAS. It is opened on first need: loading it takes about 150 MB and a
// good part of a second, and a search of a small batch does without it.
#pragma once

#include <cuda_runtime_api.h>
#include <library_types.h>

#include <cstddef>
#include <mutex>

struct cublasContext;

namespace gpuann::cuda {

// out[i][j] = left[i] . right[j], summed in float. All three are dense and of one type.
struct Product {
  cudaDataType type;
  const void* left;
  const void* right;
  void* out;
  int left_rows;
  int right_rows;
  int depth;
};

// Thread-safe. Its GPU's context must be current for multiply() and close().
class Blas {
 public:
  static constexpr size_t kScratchBytes = size_t{1} << 20;

  // Tries to load the library.
  static bool available();

  // `scratch` has kScratchBytes. Throws GPUANN_UNAVAILABLE if the library is missing.
  void multiply(const Product& product, void* scratch, cudaStream_t stream);

  void close() noexcept;

 private:
  std::mutex mutex_;
  cublasContext* handle_ = nullptr;
};

}  // namespace gpuann::cuda
