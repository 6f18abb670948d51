#include "cuda/runtime/blas.hpp"

#include <cublas_v2.h>
#include <dlfcn.h>

#include <string>

#include "src/base/error.hpp"

namespace gpuann::cuda {
namespace {

struct Library {
  decltype(&cublasCreate_v2) create = nullptr;
  decltype(&cublasDestroy_v2) destroy = nullptr;
  decltype(&cublasSetStream_v2) set_stream = nullptr;
  decltype(&cublasSetWorkspace_v2) set_workspace = nullptr;
  decltype(&cublasSgemm_v2) gemm = nullptr;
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
      find(found.set_workspace, "cublasSetWorkspace_v2") && find(found.gemm, "cublasSgemm_v2");
  return found;
}

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

bool succeeded(cublasStatus_t status) { return status == CUBLAS_STATUS_SUCCESS; }

}  // namespace

bool Blas::try_multiply(const Product& product, void* scratch, cudaStream_t stream) {
  const Library& blas = library();
  if (!blas.loaded) return false;
  const std::lock_guard lock(mutex_);
  if (handle_ == nullptr) {
    cublasHandle_t created = nullptr;
    if (!succeeded(blas.create(&created))) return false;
    handle_ = created;
  }
  // Setting the stream resets the workspace. cuBLAS counts in columns, so it is asked for the
  // transpose.
  const float one = 1;
  const float zero = 0;
  return succeeded(blas.set_stream(handle_, stream)) &&
         succeeded(blas.set_workspace(handle_, scratch, kScratchBytes)) &&
         succeeded(blas.gemm(handle_, CUBLAS_OP_T, CUBLAS_OP_N, product.right_rows,
                             product.left_rows, product.depth, &one, product.right, product.depth,
                             product.left, product.depth, &zero, product.out, product.right_rows));
}

void Blas::close() noexcept {
  if (handle_ != nullptr) library().destroy(handle_);
  handle_ = nullptr;
}

}  // namespace gpuann::cuda
