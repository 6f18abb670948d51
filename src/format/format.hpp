// Saving and loading: what stands behind the six functions of that name in gpuann.h. Pointers have
// been checked, and `overrides` is the caller's options, at full size, as for copying an index.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "gpuann.h"
#include "src/base/call.hpp"

namespace gpuann {

class Context;
class Index;

enum class Format : uint8_t {
  native = GPUANN_FORMAT_NATIVE,
  faiss = GPUANN_FORMAT_FAISS,
  model = GPUANN_FORMAT_MODEL,
};

void save_to_callback(const Index& index, Format format, gpuann_write_fn write, void* user,
                      Call& call);

void save_to_file(const Index& index, Format format, const char* path, Call& call);

// Sets `size` first, so that it is set also when `buffer` is refused as too small. A buffer with
// no address only measures.
void save_to_memory(const Index& index, Format format, std::span<std::byte> buffer, uint64_t& size,
                    Call& call);

std::unique_ptr<Index> load_from_callback(std::shared_ptr<Context> context, gpuann_read_fn read,
                                          void* user, uint64_t size,
                                          const gpuann_index_options& overrides, Call& call);

std::unique_ptr<Index> load_from_file(std::shared_ptr<Context> context, const char* path,
                                      const gpuann_index_options& overrides, Call& call);

std::unique_ptr<Index> load_from_memory(std::shared_ptr<Context> context,
                                        std::span<const std::byte> data,
                                        const gpuann_index_options& overrides, Call& call);

}  // namespace gpuann
