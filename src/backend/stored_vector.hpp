// To and from the bytes of a stored vector on the host, as Model::vector_bytes() describes them.
#pragma once

#include <cstdint>
#include <span>

#include "src/backend/model.hpp"

namespace gpuann {

// With VectorType::none it writes nothing.
void pack_vector(std::span<const float> vector, VectorType type, uint8_t* bytes);

// `bytes` need not be aligned.
void unpack_vector(const uint8_t* bytes, VectorType type, std::span<float> vector);

// Whether any scale could be one, and any padding zero. It does not look at the components.
bool is_well_packed(const uint8_t* bytes, VectorType type, int32_t components);

// How far the length of these bytes may be from 1, if they stand for a unit vector.
float most_packing_error(const uint8_t* bytes, VectorType type, int32_t components);

}  // namespace gpuann
