#include "cuda/runtime/blas.hpp"

#include <cublas_v2.h>
#include <dlfcn.h>

#include <string>

#include "src/base/error.hpp"

namespace gpuann::cuda {
namespace {

// The header overloads cublasGemmEx, so its type is spelled out.
using Gemm = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                const void*, const void*, cudaDataType, int, const void*,
                                cudaDataType, int, const void*, void*, cudaDataType, int,
                                cublasComputeType_t, cublasGemmAlgo_t);

struct Library {
  decltype(&cublasCreate_v2) create = nullptr;
  decltype(&cublasDestroy_v2) destroy = nullptr;
  decltype(&cublasSetStream_v2) set_stream = nullptr;
  decltype(&cublasSetWorkspace_v2) set_workspace = nullptr;
  Gemm gemm = nullptr;
  bool loaded = false;
};

std::string library_name() { return text("libcublas.so.", CUBLAS_VER_MAJOR); }

Library load() {
  constexpr int kFlags = RTLD_NOW | RTLD_LOCAL;
  void* handle = dlopen(library_name().c_str(), kFlags);
  // The toolkit's installer does not always tell the dynamic loader about its folder.
  if (handle == nullptr)
    handle = dlopen(("/usr/local/cuda/lib64/" + library_name()).c_str(), kFlags);
  const auto find = [handle]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(handle, name));
    return function != nullptr;
  };
  Library found;
  found.loaded =
      handle != nullptr && find(found.create, "cublasCreate_v2") &&
      find(found.destroy, "cublasDestroy_v2") && find(found.set_stream, "cublasSetStream_v2") &&
      find(found.set_workspace, "cublasSetWorkspace_v2") && find(found.gemm, "cublasGemmEx");
  return found;
}

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

void check_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? GPUANN_OUT_OF_MEMORY : GPUANN_INTERNAL,
       "cuBLAS failed with status ", static_cast<int>(status));
}

}  // namespace

bool Blas::available() { return library().loaded; }

void Blas::multiply(const Product& product, void* scratch, cudaStream_t stream) {
  if (!available()) fail(GPUANN_UNAVAILABLE, "cuBLAS could not be loaded (", library_name(), ")");
  const Library& blas = library();
  const std::lock_guard lock(mutex_);
  if (handle_ == nullptr) {
    cublasHandle_t created = nullptr;
    check_blas(blas.create(&created));
    handle_ = created;
  }
  check_blas(blas.set_stream(handle_, stream));
  check_blas(blas.set_workspace(handle_, scratch, kScratchBytes));
  // cuBLAS counts in columns, so it is asked for the transpose.
  const float one = 1;
  const float zero = 0;
  check_blas(blas.gemm(handle_, CUBLAS_OP_T, CUBLAS_OP_N, product.right_rows, product.left_rows,
                       product.depth, &one, product.right, product.type, product.depth,
                       product.left, product.type, product.depth, &zero, product.out, product.type,
                       product.right_rows, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

void Blas::close() noexcept {
  if (handle_ != nullptr) library().destroy(handle_);
  handle_ = nullptr;
}

}  // namespace gpuann::cuda
