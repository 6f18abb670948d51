// What stands behind the opaque handles.
#pragma once

#include <cstdint>
#include <memory>

#include "gpuann.h"
#include "src/abi/arguments.hpp"
#include "src/abi/boundary.hpp"
#include "src/index/index.hpp"

namespace gpuann {

// Remembers the process that made it. A forked child has the memory of a handle, but not its
// threads or its GPU, and its locks may be held for ever.
class Origin {
 public:
  Origin();
  bool is_this_process() const;

 private:
  uint64_t forks_;
};

}  // namespace gpuann

struct gpuann_context {
  gpuann::Origin origin;
  std::shared_ptr<gpuann::Context> object;  // its indexes share it
};

struct gpuann_index {
  gpuann::Origin origin;
  std::unique_ptr<gpuann::Index> object;
};

namespace gpuann {

const std::shared_ptr<Context>& context_of(const gpuann_context* handle);
Index& index_of(const gpuann_index* handle);

// Sets `*out` to a new handle for what `make` returns, or to null if anything fails.
template <class Handle, class Make>
gpuann_status create_handle(const char* name, Handle** out, const gpuann_call_options* options,
                            gpuann_error* error, const Make& make) noexcept {
  if (out != nullptr) *out = nullptr;
  return guarded(options, error, [&](Call& call) {
    check_not_null(name, out);
    auto handle = std::make_unique<Handle>();
    handle->object = make(call);
    *out = handle.release();
  });
}

// An inherited handle is left as it is, since nothing in it is safe to touch.
template <class Handle>
void destroy_handle(Handle* handle) noexcept {
  if (handle != nullptr && handle->origin.is_this_process()) delete handle;
}

}  // namespace gpuann
