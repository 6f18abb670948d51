// From the bytes of an encoded row back to floats.
#pragma once

#include <cstdint>
#include <span>

#include "src/backend/backend.hpp"

namespace gpuann {

// What a row stands for: its stored vector if there is one, or else its decoded code. Either is in
// the space that the transforms before it lead to.
int32_t decoded_dimension(const Model& model);
void decode_row(const Model& model, const EncodedRows& rows, int64_t row, std::span<float> out);

// The same, taken back through the transforms to the caller's space.
void restore_vector(const Model& model, const EncodedRows& rows, int64_t row, std::span<float> out);

}  // namespace gpuann
