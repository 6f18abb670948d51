// Scalar codes on the GPU; src/codec/scalar/scalar_quantizer.hpp describes them.
#pragma once

#include "cuda/codec/codec.hpp"

namespace gpuann::cuda {

extern const CodecKind kScalarCodec;

}  // namespace gpuann::cuda
