// A host that is not linked to the library. It is silent and exits with 0 if all goes well.
//   dlopen_host LIBRARY DEVICE reopen   opens, searches, destroys and closes, 100 times
//   dlopen_host LIBRARY DEVICE leave    exits with its handles alive
//   dlopen_host LIBRARY DEVICE atexit   destroys them in the last exit handler to run
#include <dlfcn.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <vector>

#include "gpuann.h"

namespace {

constexpr int32_t kDimension = 4;
constexpr int64_t kRows = 64;
constexpr int kReopenings = 100;

const gpuann_api* api = nullptr;
gpuann_context* context = nullptr;
gpuann_index* live_index = nullptr;

void require(bool condition, const char* cause) {
  if (condition) return;
  std::fprintf(stderr, "dlopen_host: %s\n", cause);
  _exit(EXIT_FAILURE);
}

void* open_library(const char* path) {
  void* const library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) require(false, dlerror());
  const auto get_api = reinterpret_cast<gpuann_get_api_fn>(dlsym(library, "gpuann_get_api"));
  require(get_api != nullptr, "the library has no gpuann_get_api");
  api = get_api(GPUANN_API_VERSION);
  require(api != nullptr, "the library is too old");
  return library;
}

void build_and_search(const char* device) {
  std::vector<float> vectors(kRows * kDimension);
  std::iota(vectors.begin(), vectors.end(), 0.0F);
  gpuann_index_options options{};
  options.struct_size = sizeof(options);
  options.bits = 4;
  options.refine = GPUANN_ON;

  gpuann_error error;
  const auto check = [&](gpuann_status status) { require(status == GPUANN_OK, error.message); };
  check(api->context_create(device, nullptr, &context, &error));
  check(api->index_create(context, kDimension, &options, &live_index, &error));
  check(api->index_train(live_index, vectors.data(), GPUANN_TYPE_F32, kRows, nullptr, &error));
  check(
      api->index_add(live_index, vectors.data(), GPUANN_TYPE_F32, kRows, nullptr, nullptr, &error));
  int64_t id = -1;
  float distance = -1;
  check(api->index_search(live_index, &vectors[9 * kDimension], GPUANN_TYPE_F32, 1, 1, nullptr, &id,
                          &distance, nullptr, nullptr, &error));
  require(id == 9 && distance == 0, "the search gave a wrong hit");
}

void destroy_handles() {
  api->context_destroy(context);
  api->index_destroy(live_index);
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 4, "give a library, a device and a mode");
  const char* const path = argv[1];
  const char* const device = argv[2];
  const std::string_view mode = argv[3];
  require(dlopen(path, RTLD_NOW | RTLD_NOLOAD) == nullptr, "the library is loaded already");

  if (mode == "reopen") {
    for (int i = 0; i < kReopenings; ++i) {
      void* const library = open_library(path);
      build_and_search(device);
      destroy_handles();
      require(dlclose(library) == 0, "dlclose failed");
    }
    return EXIT_SUCCESS;
  }

  // Registered first, it runs after the handlers of the library and of CUDA.
  if (mode == "atexit") require(std::atexit(destroy_handles) == 0, "atexit failed");
  open_library(path);
  require(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) == nullptr, "loading touched CUDA");
  build_and_search(device);
  return EXIT_SUCCESS;
}
