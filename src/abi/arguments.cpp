#include "src/abi/arguments.hpp"

#include <string>
#include <type_traits>

#include "src/backend/backend.hpp"

namespace gpuann {
namespace {

// More than any address space holds, and little enough that sums of sizes cannot overflow.
constexpr int64_t kMaxBufferBytes = int64_t{1} << 56U;

std::string spell_shape(std::initializer_list<int64_t> extents) {
  std::string shape;
  for (const int64_t extent : extents) shape += text(shape.empty() ? "" : " x ", extent);
  return shape;
}

// ---- Structs that begin with their size, and so may come from an older or a newer header

constexpr size_t kMaxStructSize = 4096;  // a larger size was never set, and is not safe to read

// Padding would hold bytes that no caller can be relied on to zero.
template <class... Structs>
constexpr bool kNoPadding = (std::has_unique_object_representations_v<Structs> && ...);

static_assert(kNoPadding<gpuann_limits, gpuann_gpu_info, gpuann_call_options,
                         gpuann_context_options, gpuann_context_info, gpuann_search_report,
                         gpuann_knn_options, gpuann_select_options, gpuann_memory_estimate,
                         gpuann_tuning_options, gpuann_condition, gpuann_kmeans_options>);
static_assert(sizeof(gpuann_knn_graph_options) == 2 * sizeof(int32_t) + 2 * sizeof(double));
static_assert(sizeof(gpuann_index_info) == 8 * sizeof(int32_t) + 11 * sizeof(double));
static_assert(sizeof(gpuann_index_options) == 20 * sizeof(int32_t) + 3 * sizeof(double));
static_assert(sizeof(gpuann_search_options) == 4 * sizeof(int32_t) + 3 * sizeof(double));
static_assert(sizeof(gpuann_tuning) == 4 * sizeof(int32_t) + 3 * sizeof(double));
static_assert(sizeof(gpuann_timings) == 2 * sizeof(uint32_t) + 17 * sizeof(double));

}  // namespace

void check_buffer(const char* name, const void* buffer, size_t element_size,
                  std::initializer_list<int64_t> extents) {
  if (std::ranges::find(extents, 0) != extents.end()) return;
  auto bytes = static_cast<int64_t>(element_size);
  for (const int64_t extent : extents) {
    if (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > kMaxBufferBytes) {
      refuse(name, " would hold ", spell_shape(extents), " elements, but a buffer has at most ",
             kMaxBufferBytes, " bytes");
    }
  }
  if (buffer == nullptr)
    refuse(name, " is NULL, but must hold ", spell_shape(extents), " elements");
  if (reinterpret_cast<uintptr_t>(buffer) % element_size != 0) {
    refuse(name, " is not aligned to its elements, which have ", element_size, " bytes");
  }
}

Rows checked_rows(const RowNames& names, const void* data, int32_t type, int64_t count,
                  int32_t dimension) {
  check_range(names.type, type, GPUANN_TYPE_F32, GPUANN_TYPE_I8);
  check_not_negative(names.count, count);
  const auto element_type = static_cast<ElementType>(type);
  check_buffer(names.data, data, element_bytes(element_type), {count, dimension});
  return {data, element_type, dimension, count};
}

Results checked_results(int64_t queries, int64_t k, int64_t* ids, float* distances,
                        int64_t* hit_counts) {
  check_range("k", k, 1, kMaxK);
  check_buffer("ids", ids, {queries, k});
  check_buffer("distances", distances, {queries, k});
  if (hit_counts != nullptr) check_buffer("hit_counts", hit_counts, {queries});
  return {k, ids, distances, hit_counts};
}

Metric checked_metric(int32_t metric) {
  check_option("metric", metric, GPUANN_METRIC_L2, GPUANN_METRIC_COSINE);
  return metric == 0 ? Metric::l2 : static_cast<Metric>(metric);
}

// ---- Structs that begin with their size, and so may come from an older or a newer header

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
