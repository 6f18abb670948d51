// The functions for the library as a whole and for contexts, and the table of all functions.
#include <array>

#include "gpuann.h"
#include "src/abi/arguments.hpp"
#include "src/abi/boundary.hpp"
#include "src/backend/devices.hpp"
#include "src/context/context.hpp"

using namespace gpuann;

namespace {

constexpr gpuann_api kApi{
    .version = gpuann_version,
    .status_name = gpuann_status_name,
    .get_limits = gpuann_get_limits,
    .get_gpu_info = gpuann_get_gpu_info,
    .cancel = gpuann_cancel,
    .context_create = gpuann_context_create,
    .context_destroy = gpuann_context_destroy,
    .context_get_info = gpuann_context_get_info,
    .index_create = gpuann_index_create,
    .index_destroy = gpuann_index_destroy,
    .index_get_info = gpuann_index_get_info,
    .index_copy = gpuann_index_copy,
    .estimate_memory = gpuann_estimate_memory,
    .index_train = gpuann_index_train,
    .index_retrain = gpuann_index_retrain,
    .is_training_due = gpuann_is_training_due,
    .index_add = gpuann_index_add,
    .index_upsert = gpuann_index_upsert,
    .index_remove = gpuann_index_remove,
    .index_read = gpuann_index_read,
    .index_encode = gpuann_index_encode,
    .index_add_encoded = gpuann_index_add_encoded,
    .filter_create = gpuann_filter_create,
    .filter_destroy = gpuann_filter_destroy,
    .index_search = gpuann_index_search,
    .index_search_range = gpuann_index_search_range,
    .cursor_create = gpuann_cursor_create,
    .cursor_next = gpuann_cursor_next,
    .cursor_destroy = gpuann_cursor_destroy,
    .index_tune = gpuann_index_tune,
    .index_set_search_defaults = gpuann_index_set_search_defaults,
    .index_save = gpuann_index_save,
    .index_save_file = gpuann_index_save_file,
    .index_save_memory = gpuann_index_save_memory,
    .index_load = gpuann_index_load,
    .index_load_file = gpuann_index_load_file,
    .index_load_memory = gpuann_index_load_memory,
    .knn = gpuann_knn,
    .select = gpuann_select,
    .merge = gpuann_merge,
    .index_search_candidates = gpuann_index_search_candidates,
    .index_add_encoded_checked = gpuann_index_add_encoded_checked,
    .index_add_with_attributes = gpuann_index_add_with_attributes,
    .index_set_attributes = gpuann_index_set_attributes,
    .index_read_attributes = gpuann_index_read_attributes,
    .predicates_create = gpuann_predicates_create,
    .predicates_destroy = gpuann_predicates_destroy,
    .knn_graph = gpuann_knn_graph,
    .kmeans = gpuann_kmeans,
};

}  // namespace

const gpuann_api* gpuann_get_api(uint32_t version) {
  return version <= GPUANN_API_VERSION ? &kApi : nullptr;
}

const char* gpuann_version() { return GPUANN_VERSION; }

const char* gpuann_status_name(gpuann_status status) {
  static constexpr std::array kNames{
      "ok",        "invalid argument", "out of memory", "cancelled",        "corrupt data",
      "I/O error", "unavailable",      "device lost",   "buffer too small", "internal error"};
  static_assert(kNames.size() == GPUANN_INTERNAL + 1);
  return status >= 0 && status < std::ssize(kNames) ? kNames[status] : "unknown status";
}

void gpuann_cancel(gpuann_cancel_token* token) {
  if (token != nullptr) __atomic_store_n(&token->triggered, 1, __ATOMIC_RELAXED);
}

gpuann_status gpuann_get_limits(gpuann_limits* limits, gpuann_error* error) {
  return guarded(error, [&] {
    check_not_null("limits", limits);
    check_struct("limits", limits);
    write_struct(limits, {.struct_size = 0,
                          .max_dimension = kMaxDimension,
                          .max_lists = kMaxLists,
                          .max_devices = kMaxDevices,
                          .max_k = kMaxK,
                          .max_rows = kMaxRows});
  });
}

gpuann_status gpuann_get_gpu_info(int32_t gpu, gpuann_gpu_info* info, gpuann_error* error) {
  return guarded(error, [&] {
    check_not_negative("gpu", gpu);
    check_not_null("info", info);
    check_struct("info", info);
    write_struct(info, describe_gpu(gpu));
  });
}

gpuann_status gpuann_context_create(const char* devices, const gpuann_context_options* options,
                                    gpuann_context** context, gpuann_error* error) {
  return create_handle("context", context, nullptr, error, [&](Call&) {
    return std::make_shared<Context>(devices != nullptr ? devices : kAutoDevice,
                                     read_struct("options", options));
  });
}

void gpuann_context_destroy(gpuann_context* context) { destroy_handle(context); }

gpuann_status gpuann_context_get_info(const gpuann_context* context, gpuann_context_info* info,
                                      gpuann_error* error) {
  return guarded(error, [&] {
    const Context& described = *context_of(context);
    check_not_null("info", info);
    check_struct("info", info);
    write_struct(info, described.describe());
  });
}
