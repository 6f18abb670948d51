// The kernels in 128-bit vectors, which every 64-bit processor has.
#include "cpu/simd/float_kernels.hpp"

namespace gpuann::cpu {
namespace {

struct Portable {
  using Floats = float __attribute__((vector_size(16)));
  using Ints = int32_t __attribute__((vector_size(16)));
  using Doubles = double __attribute__((vector_size(16)));
  static constexpr int kRows = 4;

  static Doubles widen(const float* from) { return Doubles{from[0], from[1]}; }

  static Floats from_halves(const uint8_t* bytes) {
    uint16_t halves[4];
    std::memcpy(halves, bytes, sizeof halves);
    return Floats{f16_to_float(halves[0]), f16_to_float(halves[1]), f16_to_float(halves[2]),
                  f16_to_float(halves[3])};
  }

  static uint32_t not_above(Floats a, Floats b) {
    const Ints bits = ~(a > b) & Ints{1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
  }
};

}  // namespace

constinit const Kernels kPortableKernels = kernels_for<Portable>("portable", nullptr);

}  // namespace gpuann::cpu
