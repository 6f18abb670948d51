// Machines that lack something which the library would use.
#include "tests/faults/injection.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/faiss_model.hpp"
#include "tests/support/process.hpp"

namespace gpuann::test {
namespace {

void check_only_the_cpu_works(const std::string& reason) {
  CHECK(FAILS(GPUANN_UNAVAILABLE, Context("cuda"), reason));
  const gpuann_context_info info = Context("auto").info();
  NOTE(info.fallback_reason);
  CHECK(std::string(info.devices) == "cpu");
  CHECK(std::string(info.fallback_reason).find(reason) != std::string::npos);
  CHECK(agrees("auto", {.rows = 500, .queries = 20}));
}

// Large enough to go to OpenBLAS on any processor.
Verdict large_product_is_right() {
  const Matrix vectors = clustered(1300, 4096, 1);
  const Matrix queries = clustered(2000, 4096, 2);
  const Hits hits = Context("cpu", {.threads = 2}).knn(0, vectors, queries, 10);
  return BruteForce(GPUANN_METRIC_L2, vectors, queries, 10, {}, 20).accepts(hits);
}

}  // namespace

TEST_SUITE_BEGIN("fork");

TEST_CASE("cpu: a large product is right with OpenBLAS where it is installed") {
  IN_OWN_PROCESS()
  CHECK(large_product_is_right());
}

TEST_CASE("cpu: with no OpenBLAS a large product is still right") {
  IN_OWN_PROCESS()
  hide_library("openblas");
  CHECK(large_product_is_right());
  CHECK(hidden_library_was_sought());
}

TEST_CASE("cuda: thousands of lists are searched without loading cuBLAS") {
  IN_OWN_PROCESS()
  hide_library("cublas");
  const Context context("cuda");

  Index index = index_from_model(context, normal(5000, 8, 1), scaled(normal(512, 4, 2), 0.3F));
  index.add(normal(20'000, 8, 3));
  CHECK(agrees_with_reference(index, normal(2000, 8, 4), 5, {.probes = 4}));
  CHECK(!hidden_library_was_sought());
}

TEST_CASE("cuda: with no cuBLAS a rotation is still trained and applied") {
  IN_OWN_PROCESS()
  hide_library("cublas");
  CHECK(agrees("cuda", {.dimension = 45, .index = {.rotation = GPUANN_ON}, .queries = 301}));
  CHECK(hidden_library_was_sought());
}

TEST_CASE("with no driver the CPU works and the GPU says why not") {
  IN_OWN_PROCESS()
  hide_library("libcuda.so");
  const Context context("auto");
  check_only_the_cpu_works(hidden_library_was_sought() ? "driver" : "CUDA");
}

TEST_CASE("cuda: with no code for the card the CPU works and the GPU says why not") {
  IN_OWN_PROCESS()
  hide_gpu_code();
  check_only_the_cpu_works("compute capability");
}

TEST_SUITE_END();

}  // namespace gpuann::test
