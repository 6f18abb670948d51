// The functions that create and describe contexts.
#include "src/abi/handles.hpp"
#include "src/abi/structs.hpp"
#include "src/context/context.hpp"

using namespace gpuann;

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
