// Scalar codes as a kind of code: the choice of their shape, their training, and their part of a
// native file.
#pragma once

#include "src/codec/codec_kind.hpp"

namespace gpuann {

constexpr int32_t kMaxScalarBits = 8;

const CodecKind& scalar_kind();

}  // namespace gpuann
