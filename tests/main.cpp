// Runs the doctest cases. Those that need a GPU have names that start with "cuda:".
//   -tc='cuda:*'   only the GPU cases
//   -tse=large     without the cases that need gigabytes
//   -tse=fork      without the cases that start processes, which sanitizers dislike
//   -ts=kernels    every GPU path on small data, for compute-sanitizer
// With no usable GPU its cases are skipped, unless GPUANN_REQUIRE_GPU=1 makes that a failure.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdlib>
#include <iostream>
#include <string_view>

#include "gpuann.h"
#include "tests/support/process.hpp"

namespace {

bool gpu_required() {
  const char* value = std::getenv("GPUANN_REQUIRE_GPU");
  return value != nullptr && std::string_view(value) == "1";
}

bool gpu_usable(gpuann_error& reason) {
  gpuann_context* context = nullptr;
  const gpuann_status status = gpuann_context_create("cuda", nullptr, &context, &reason);
  gpuann_context_destroy(context);
  return status == GPUANN_OK;
}

}  // namespace

int main(int argc, char** argv) {
  doctest::Context runner(argc, argv);
  gpuann_error reason{};
  // A case that runs in a process of its own must find CUDA untouched.
  if (!gpuann::test::in_own_process() && !gpu_usable(reason)) {
    if (gpu_required()) {
      std::cerr << "GPUANN_REQUIRE_GPU=1, but there is no usable GPU: " << reason.message << '\n';
      return EXIT_FAILURE;
    }
    std::cerr << "The \"cuda:\" cases are SKIPPED: " << reason.message << '\n';
    runner.addFilter("test-case-exclude", "cuda:*");
  }
  return runner.run();
}
