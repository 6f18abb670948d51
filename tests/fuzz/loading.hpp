// What the fuzzers of the two index formats do with a file.
#pragma once

#include <cstdint>
#include <span>

namespace gpuann::fuzz {

// Aborts unless the bytes are refused as a bad file, or give an index that works.
void load_and_use(std::span<const uint8_t> file);

}  // namespace gpuann::fuzz
