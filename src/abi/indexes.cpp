// The functions that create, size, train and copy indexes.
#include "src/abi/arguments.hpp"
#include "src/abi/boundary.hpp"
#include "src/index/index.hpp"
#include "src/index/training.hpp"

using namespace gpuann;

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
    const Index& described = any_index_of(index);
    check_struct("info", info);
    check_struct("options", options);
    const View view(described, Call{});
    write_struct(info, view.describe());
    write_struct<gpuann_index_options>(options, view.settings());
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

gpuann_status gpuann_index_retrain(gpuann_index* index, const gpuann_index_options* options,
                                   const gpuann_call_options* call, gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    index_of(index).retrain(read_struct("options", options), this_call);
  });
}

gpuann_status gpuann_is_training_due(int32_t dimension, const gpuann_index_options* options,
                                     int32_t trained, int64_t rows, int32_t* due,
                                     gpuann_error* error) {
  return guarded(error, [&] {
    check_range("dimension", dimension, 1, kMaxDimension);
    // A transform from a Faiss file may leave more sub-quantizers than the rows have components.
    const Settings settings = resolve_settings(kMaxDimension, read_struct("options", options));
    check_range("trained", trained, 0, 1);
    check_not_negative("rows", rows);
    check_not_null("due", due);
    *due = is_training_due(settings, trained == 1, rows, 1) ? 1 : 0;
  });
}

gpuann_status gpuann_estimate_memory(const gpuann_context* context, int32_t dimension,
                                     const gpuann_index_options* options, int64_t rows,
                                     gpuann_memory_estimate* estimate, gpuann_error* error) {
  return guarded(error, [&] {
    Context& home = *context_of(context);
    check_range("dimension", dimension, 1, kMaxDimension);
    check_not_null("estimate", estimate);
    check_struct("estimate", estimate);
    write_struct(estimate, estimate_memory(home, dimension, read_struct("options", options), rows));
  });
}

gpuann_status gpuann_index_copy(const gpuann_index* index, const gpuann_context* context,
                                const gpuann_index_options* options, gpuann_index** copy,
                                const gpuann_call_options* call, gpuann_error* error) {
  return create_handle("copy", copy, call, error, [&](Call& this_call) {
    return any_index_of(index).copy(context_of(context), read_struct("options", options),
                                    this_call);
  });
}
