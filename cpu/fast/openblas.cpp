#include "cpu/fast/openblas.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "src/base/thread_pool.hpp"

namespace gpuann::cpu {
namespace {

constexpr const char* kLibrary = "libopenblas.so.0";
constexpr int kPthreadBuild = 1;  // from openblas_get_parallel(); 0 is serial, 2 is OpenMP
constexpr int kRowMajor = 101;
constexpr int kNoTranspose = 111;

using Sgemm = void (*)(int order, int transpose_a, int transpose_b, int m, int n, int k,
                       float alpha, const float* a, int stride_a, const float* b, int stride_b,
                       float beta, float* c, int stride_c);

// No lock guards the loading, since a fork could leave it held: while one thread loads, the others
// do without.
constinit std::atomic_flag tried;
constinit std::atomic<pid_t> owner = 0;  // the process that loaded it; a child's copy may be locked
constinit Sgemm sgemm = nullptr;

// OpenBLAS has a fixed table of work buffers, 50 in its smallest build, and prints or exits when
// callers outnumber them.
constexpr int kMostCallers = 32;
constinit std::atomic<int> callers = 0;

template <class Function>
Function find(void* library, const char* name) {
  return reinterpret_cast<Function>(dlsym(library, name));
}

// The host's copy has the host's number of threads, which is neither ours to change nor to use.
bool host_has_it() {
  void* library = dlopen(kLibrary, RTLD_LAZY | RTLD_NOLOAD);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

Sgemm load() {
  if (host_has_it()) return nullptr;
  const SignalBlock block;  // it starts threads as it loads
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  const auto get_parallel = find<int (*)()>(library, "openblas_get_parallel");
  const auto set_threads = find<void (*)(int)>(library, "openblas_set_num_threads");
  // The serial build gives wrong products when several threads call it, and the OpenMP build would
  // bring that runtime into the host.
  if (get_parallel == nullptr || set_threads == nullptr || get_parallel() != kPthreadBuild) {
    dlclose(library);
    return nullptr;
  }
  set_threads(1);
  return find<Sgemm>(library, "cblas_sgemm");
}

}  // namespace

bool openblas_ready() {
  if (!tried.test_and_set()) {
    sgemm = load();
    if (sgemm != nullptr) owner = getpid();
  }
  return owner == getpid();
}

void openblas_add_product(Matrix rows, const float* right, int32_t columns, float* out) {
  while (++callers > kMostCallers) {
    --callers;
    std::this_thread::yield();
  }
  sgemm(kRowMajor, kNoTranspose, kNoTranspose, rows.rows, columns, rows.length, 1, rows.values,
        static_cast<int>(rows.stride), right, columns, 1, out, columns);
  --callers;
}

}  // namespace gpuann::cpu
