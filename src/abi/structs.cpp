#include "src/abi/structs.hpp"

#include <type_traits>

namespace gpuann {
namespace {

constexpr size_t kMaxStructSize = 4096;  // a larger size was never set, and is not safe to read

// Padding would hold bytes that no caller can be relied on to zero.
template <class... Structs>
constexpr bool kNoPadding = (std::has_unique_object_representations_v<Structs> && ...);

static_assert(kNoPadding<gpuann_limits, gpuann_gpu_info, gpuann_call_options,
                         gpuann_context_options, gpuann_context_info, gpuann_index_options,
                         gpuann_index_info, gpuann_search_options, gpuann_knn_options,
                         gpuann_select_options, gpuann_memory_estimate, gpuann_tuning_options>);
static_assert(sizeof(gpuann_tuning) == 4 * sizeof(int32_t) + 3 * sizeof(double));
static_assert(sizeof(gpuann_timings) == 2 * sizeof(uint32_t) + 17 * sizeof(double));

}  // namespace

void read_struct_bytes(const char* name, const void* given, void* known, size_t known_size,
                       size_t step) {
  uint32_t size = 0;
  std::memcpy(&size, given, sizeof size);
  if (size == 0 || size > kMaxStructSize || size % step != 0) {
    refuse(name, "->struct_size is ", size, ", but must be the size of the struct, which is ",
           known_size, " in this version");
  }
  const auto* bytes = static_cast<const uint8_t*>(given);
  for (size_t offset = known_size; offset < size; ++offset) {
    if (bytes[offset] == 0) continue;
    refuse(name, " sets a field that this library does not know: its struct_size is ", size,
           " and byte ", offset, " is not zero, but version " GPUANN_VERSION " knows only ",
           known_size, " bytes");
  }
  std::memcpy(known, given, std::min<size_t>(size, known_size));
}

}  // namespace gpuann
