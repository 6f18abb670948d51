// A host with runtimes of its own, and one whose own kernel breaks the GPU.
#include <dlfcn.h>

#include <atomic>
#include <optional>

#include "tests/support/cases.hpp"
#include "tests/support/driver.hpp"
#include "tests/support/process.hpp"

namespace gpuann::test {
namespace {

// A library that the host has loaded, and whose number of threads it has set.
class HostRuntime {
 public:
  HostRuntime(const char* file, const char* setter, const char* getter, int threads)
      : library_(dlopen(file, RTLD_NOW | RTLD_GLOBAL)), getter_(getter) {
    if (library_ == nullptr) throw std::runtime_error(text("this case needs ", file));
    function<void(int)>(setter)(threads);
  }

  template <class Signature>
  Signature* function(const char* name) const {
    return reinterpret_cast<Signature*>(dlsym(library_, name));
  }

  int threads() const { return function<int()>(getter_)(); }

 private:
  void* library_;
  const char* getter_;
};

// What `#pragma omp parallel` compiles to.
void in_openmp_team(const HostRuntime& openmp, unsigned threads, std::function<void()> body) {
  const auto start =
      openmp.function<void(void (*)(void*), void*, unsigned, unsigned)>("GOMP_parallel");
  start([](void* work) { (*static_cast<std::function<void()>*>(work))(); }, &body, threads, 0);
}

}  // namespace

TEST_SUITE_BEGIN("fork");

TEST_CASE("cpu: a host keeps its own OpenMP and BLAS settings under 100 callers") {
  IN_OWN_PROCESS()
  const HostRuntime openmp("libgomp.so.1", "omp_set_num_threads", "omp_get_max_threads", 5);
  const HostRuntime blas("libopenblas.so.0", "openblas_set_num_threads", "openblas_get_num_threads",
                         3);
  const int blas_threads = blas.threads();
  in_openmp_team(openmp, 100, [] {});  // the team's threads stay
  const size_t host_threads = other_threads().size();

  const Context context("cpu", {.threads = 2});
  const Matrix vectors = clustered(2000, 4096, 1);
  const Index index = Index::build(context, vectors, {.kind = GPUANN_KIND_FLAT});
  CHECK(index.search(vectors, 1).ids == sequence(2000));  // large enough for BLAS
  std::atomic<int64_t> right = 0;
  std::atomic<int64_t> callers = 0;
  in_openmp_team(openmp, 100, [&] {
    const int64_t row = callers++;
    const auto search = [&] {
      return Verdict{index.search(vectors.slice(row, 2), 1).ids == sequence(2, row), ""};
    };
    if (catching(search)) ++right;
  });
  CHECK(right == 100);
  CHECK(openmp.threads() == 5);
  CHECK(blas.threads() == blas_threads);
  CHECK(other_threads().size() <= host_threads + 1);
}

TEST_CASE("cuda: a sticky error latches as device lost and the CPU goes on") {
  IN_OWN_PROCESS()
  const Matrix vectors = clustered(1000, 16, 1);
  const Index on_cpu = Index::build(Context("cpu"), vectors, {.refine = GPUANN_ON});
  std::optional<Context> context("cuda");
  std::optional<Index> index = on_cpu.copy_to(*context);
  CHECK(index->search(vectors, 1).ids == sequence(vectors.rows));

  driver::run_faulting_kernel();
  for (int round = 0; round < 2; ++round) {
    NOTE("round ", round);
    CHECK(FAILS(GPUANN_DEVICE_LOST, index->search(vectors.slice(0, 1), 1)));
    CHECK(FAILS(GPUANN_DEVICE_LOST, index->search(vectors, 1)));
    CHECK(FAILS(GPUANN_DEVICE_LOST, index->add(vectors)));
    CHECK(FAILS(GPUANN_DEVICE_LOST, index->save()));
    CHECK(FAILS(GPUANN_DEVICE_LOST, on_cpu.copy_to(*context)));
    CHECK(FAILS(GPUANN_DEVICE_LOST, context->knn(0, vectors, vectors, 1)));
  }
  index.reset();
  context.reset();
  CHECK(on_cpu.copy_to(Context("auto")).search(vectors, 1).ids == sequence(vectors.rows));
}

TEST_SUITE_END();

}  // namespace gpuann::test
