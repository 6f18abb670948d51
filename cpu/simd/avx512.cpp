// The kernels for AVX-512.
#ifdef __x86_64__

#include <immintrin.h>

#include "cpu/simd/target.hpp"

GPUANN_BEGIN_TARGET("avx512f,avx2,fma")

#include "cpu/simd/float_kernels.hpp"

namespace gpuann::cpu {
namespace {

struct Avx512 {
  using Floats = float __attribute__((vector_size(64)));
  using Ints = int32_t __attribute__((vector_size(64)));
  using Doubles = double __attribute__((vector_size(64)));
  static constexpr int kRows = 8;

  // The forms without a mask draw a false warning from GCC 12.
  static Doubles widen(const float* from) {
    return _mm512_maskz_cvtps_pd(0xFF, _mm256_loadu_ps(from));
  }

  static Floats from_halves(const uint8_t* bytes) {
    return _mm512_maskz_cvtph_ps(0xFFFF,
                                 _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes)));
  }

  static Ints from_bytes(const uint8_t* bytes) {
    return reinterpret_cast<Ints>(_mm512_maskz_cvtepi8_epi32(
        0xFFFF, _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes))));
  }

  static uint32_t not_above(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_NGT_UQ); }
};

}  // namespace

// Without VBMI its byte shuffle is twice as wide as AVX2's, and runs half as often.
constinit const Kernels kAvx512Kernels =
    kernels_for<Avx512>("AVX-512", &kAvx2PqLutKernels, &kAvx2ScalarKernels);
constinit const Kernels kVnniKernels =
    kernels_for<Avx512>("AVX-512 VNNI", &kAvx2PqLutKernels, &kVnniScalarKernels);
constinit const Kernels kVbmiKernels =
    kernels_for<Avx512>("AVX-512 VBMI", &kVbmiPqLutKernels, &kVnniScalarKernels);

}  // namespace gpuann::cpu

GPUANN_END_TARGET

#endif
