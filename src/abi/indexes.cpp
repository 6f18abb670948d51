// The functions that create, fill and search indexes.
#include "src/abi/handles.hpp"
#include "src/abi/structs.hpp"

using namespace gpuann;

namespace {

constexpr RowNames kVectors{"vectors", "type", "count"};
constexpr RowNames kQueries{"queries", "type", "count"};

}  // namespace

gpuann_status gpuann_index_create(const gpuann_context* context, int32_t dimension,
                                  const gpuann_index_options* options, gpuann_index** index,
                                  gpuann_error* error) {
  return create_handle("index", index, nullptr, error, [&](Call&) {
    const auto& home = context_of(context);
    check_range("dimension", dimension, 1, kMaxDimension);
    return std::make_unique<Index>(home, dimension, read_struct("options", options));
  });
}

void gpuann_index_destroy(gpuann_index* index) { destroy_handle(index); }

gpuann_status gpuann_index_get_info(const gpuann_index* index, gpuann_index_info* info,
                                    gpuann_index_options* options, gpuann_error* error) {
  return guarded(error, [&] {
    const Index& described = index_of(index);
    check_struct("info", info);
    check_struct("options", options);
    gpuann_index_info full_info{};
    Settings settings{};
    described.describe(full_info, settings);
    write_struct(info, full_info);
    write_struct(options, settings);
  });
}

gpuann_status gpuann_index_train(gpuann_index* index, const void* vectors, int32_t type,
                                 int64_t count, const gpuann_call_options* call,
                                 gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Index& target = index_of(index);
    target.train(checked_rows(kVectors, vectors, type, count, target.dimension()), this_call);
  });
}

gpuann_status gpuann_index_add(gpuann_index* index, const void* vectors, int32_t type,
                               int64_t count, const int64_t* ids, const gpuann_call_options* call,
                               gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Index& target = index_of(index);
    const Rows rows = checked_rows(kVectors, vectors, type, count, target.dimension());
    if (ids != nullptr) check_buffer("ids", ids, {count});
    target.add(rows, ids, this_call);
  });
}

gpuann_status gpuann_index_search(const gpuann_index* index, const void* queries, int32_t type,
                                  int64_t count, int64_t k, const gpuann_search_options* options,
                                  int64_t* ids, float* distances, int64_t* hit_counts,
                                  const gpuann_call_options* call, gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    const Index& searched = index_of(index);
    const Rows rows = checked_rows(kQueries, queries, type, count, searched.dimension());
    const Results results = checked_results(count, k, ids, distances, hit_counts);
    searched.search(rows, read_struct("options", options), results, this_call);
  });
}

gpuann_status gpuann_index_copy(const gpuann_index* index, const gpuann_context* context,
                                const gpuann_index_options* options, gpuann_index** copy,
                                const gpuann_call_options* call, gpuann_error* error) {
  return create_handle("copy", copy, call, error, [&](Call& this_call) {
    return index_of(index).copy(context_of(context), read_struct("options", options), this_call);
  });
}
