#include "tests/fuzz/loading.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace gpuann::fuzz {
namespace {

gpuann_context* make_context() {
  gpuann_context_options options{};
  options.struct_size = sizeof(options);
  options.threads = 1;
  gpuann_context* context = nullptr;
  require(gpuann_context_create("cpu", &options, &context, &error) == GPUANN_OK, "the CPU works");
  return context;
}

// Null if the file is refused.
Index load(std::span<const uint8_t> file) {
  gpuann_index* index = nullptr;
  const gpuann_status status = gpuann_index_load_memory(the_context(), file.data(), file.size(),
                                                        nullptr, &index, nullptr, &error);
  require(status == GPUANN_OK || status == GPUANN_CORRUPT_DATA || status == GPUANN_UNAVAILABLE,
          "a file loads, is corrupt, or is not supported");
  return {index, gpuann_index_destroy};
}

// Gives the number of hits.
int64_t search(const Index& index, gpuann_search_options options = {}) {
  gpuann_index_info info{};
  info.struct_size = sizeof(info);
  require(gpuann_index_get_info(index.get(), &info, nullptr, &error) == GPUANN_OK, "it has info");

  constexpr int64_t kHits = 3;
  const std::vector<float> query(info.dimension, 1);
  std::array<int64_t, kHits> ids{};
  std::array<float, kHits> distances{};
  int64_t count = 0;
  options.struct_size = sizeof(options);
  require(gpuann_index_search(index.get(), query.data(), GPUANN_TYPE_F32, 1, kHits, &options,
                              ids.data(), distances.data(), &count, nullptr, &error) == GPUANN_OK,
          "it can be searched");
  require(count <= info.rows && std::ranges::count(ids, -1) == kHits - count, "the hits add up");
  return count;
}

void search_by_attribute(const Index& index) {
  gpuann_index_options options{};
  options.struct_size = sizeof(options);
  require(gpuann_index_get_info(index.get(), nullptr, &options, &error) == GPUANN_OK,
          "it has options");
  if (options.attributes == 0) return;
  int64_t hits = 0;
  for (const int32_t comparison :
       {GPUANN_COMPARE_IS_NULL, GPUANN_COMPARE_LESS, GPUANN_COMPARE_GREATER_OR_EQUAL}) {
    const gpuann_condition condition{0, comparison, 0};
    gpuann_predicates* predicate = nullptr;
    require(gpuann_predicates_create(the_context(), 1, &condition, 1, nullptr, nullptr, 0,
                                     &predicate, nullptr, &error) == GPUANN_OK,
            "a predicate can be made");
    gpuann_search_options filtered{};
    filtered.predicates = predicate;
    hits += search(index, filtered);
    gpuann_predicates_destroy(predicate);
  }
  require(hits >= search(index), "each row is null, negative or neither");
}

std::vector<uint8_t> save(const Index& index) {
  const gpuann_write_fn append = [](void* user, const void* data, uint64_t size) {
    auto& file = *static_cast<std::vector<uint8_t>*>(user);
    const auto* bytes = static_cast<const uint8_t*>(data);
    file.insert(file.end(), bytes, bytes + size);
    return 0;
  };
  std::vector<uint8_t> file;
  require(gpuann_index_save(index.get(), 0, append, &file, nullptr, &error) == GPUANN_OK,
          "it can be saved");
  return file;
}

}  // namespace

void require(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "it is not true that %s; the last message was: %s\n", claim, error.message);
  std::abort();
}

const gpuann_context* the_context() {
  static const gpuann_context* const context = make_context();
  return context;
}

void use(const Index& index) {
  search(index);
  gpuann_search_options by_codes{};  // so few rows might otherwise be scanned exactly
  by_codes.probes = 2;
  search(index, by_codes);
  search_by_attribute(index);
  const bool repeats_ids =  // as a Faiss file may; then it can be neither changed nor saved
      gpuann_index_remove(index.get(), nullptr, 0, nullptr, nullptr, &error) == GPUANN_UNAVAILABLE;
  require(repeats_ids || load(save(index)) != nullptr, "what was saved loads again");
}

void load_and_use(std::span<const uint8_t> file) {
  if (const Index index = load(file)) use(index);
}

}  // namespace gpuann::fuzz
