// The kernels in 128-bit vectors, which every 64-bit processor has.
#include "cpu/simd/float_kernels.hpp"
#include "cpu/simd/scalar_kernels.hpp"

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

  static Ints from_bytes(const uint8_t* bytes) {
    return Ints{bytes[0], bytes[1], bytes[2], bytes[3]} << 24 >> 24;
  }

  static uint32_t not_above(Floats a, Floats b) {
    const Ints bits = ~(a > b) & Ints{1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
  }
};

struct PortableProducts : Portable {
  using Shorts = int16_t __attribute__((vector_size(16)));
  static constexpr bool kShortSums = true;
  static constexpr int32_t kProductsPerCycle = 10;

  static Ints multiply_add(Ints sums, Ints fields, Ints levels) {
    const auto a = reinterpret_cast<Shorts>(fields);
    const auto b = reinterpret_cast<Shorts>(levels);
    return reinterpret_cast<Ints>(reinterpret_cast<Shorts>(sums) + (a & 0xFF) * (b << 8 >> 8) +
                                  (a >> 8 & 0xFF) * (b >> 8));
  }

  static Ints widen(Ints sums) { return (sums << 16 >> 16) + (sums >> 16); }

  static Ints gather(const uint8_t* bytes, int64_t /*apart*/) {
    return Lanes<Portable>::load<Ints>(bytes);
  }
  static Ints interleave_low(Ints a, Ints b) { return Ints{a[0], b[0], a[1], b[1]}; }
  static Ints interleave_high(Ints a, Ints b) { return Ints{a[2], b[2], a[3], b[3]}; }

  template <class Level>
  static void store_levels(Level* to, Ints levels) {
    for (int i = 0; i < 4; ++i) to[i] = static_cast<Level>(levels[i]);
  }

  static Ints load_as_shorts(const int8_t* bytes) {
    using Bytes = int8_t __attribute__((vector_size(8)));
    return reinterpret_cast<Ints>(
        __builtin_convertvector(Lanes<Portable>::load<Bytes>(bytes), Shorts));
  }

  static Ints multiply_add_shorts(Ints sums, Ints a, Ints b) {
    return sums + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
  }
};

constexpr ScalarKernels kPortableScalarKernels = ScalarCodeKernels<PortableProducts>::table();

}  // namespace

constinit const Kernels kPortableKernels =
    kernels_for<Portable>("portable", nullptr, &kPortableScalarKernels);

}  // namespace gpuann::cpu
