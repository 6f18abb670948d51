// What the fuzzers of stored indexes and rows share.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "gpuann.h"

namespace gpuann::fuzz {

using Index = std::unique_ptr<gpuann_index, decltype(&gpuann_index_destroy)>;

inline gpuann_error error;  // of the last call

// Aborts unless it holds.
void require(bool holds, const char* claim);

const gpuann_context* the_context();

// Aborts unless the index can be searched, saved and loaded again.
void use(const Index& index);

// Aborts unless the bytes are refused as a bad file, or give an index that works.
void load_and_use(std::span<const uint8_t> file);

}  // namespace gpuann::fuzz
