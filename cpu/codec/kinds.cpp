// The kinds of code that the CPU has.

#include "cpu/codec/pq/pq_codec.hpp"
#include "cpu/codec/scalar/scalar_codec.hpp"
#include "src/base/error.hpp"

namespace gpuann::cpu {

const CodecKind& kind_of(const Codec& codec) {
  if (dynamic_cast<const ProductQuantizer*>(&codec) != nullptr) return kPqKind;
  if (dynamic_cast<const ScalarQuantizer*>(&codec) != nullptr) return kScalarKind;
  fail(GPUANN_INTERNAL, "the CPU has no such kind of code");
}

}  // namespace gpuann::cpu
