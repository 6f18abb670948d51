// Checks on encoded rows from a file or from the caller, which the back ends take on trust.
#pragma once

#include <cstdint>
#include <span>

#include "src/backend/backend.hpp"

namespace gpuann {

// The rule for bad rows, with room to spare: a vector that was accepted must still load after it
// has been rounded to fp16, and summed in another order. A NaN or an infinity fails it too.
bool has_finite_length(std::span<const float> vector);

// A failure is GPUANN_CORRUPT_DATA. The ids are for its message.
void check_encoded_rows(const Model& model, const EncodedRows& rows, std::span<const int64_t> ids,
                        const Call& call);

}  // namespace gpuann
