// The products of scalar codes for AVX-512 with VNNI, which sums four products of bytes at once.
#ifdef __x86_64__

#include <immintrin.h>

#include "cpu/simd/target.hpp"

GPUANN_BEGIN_TARGET("avx512f,avx512bw,avx512vnni,avx2,fma")

#include "cpu/simd/scalar_kernels.hpp"

namespace gpuann::cpu {
namespace {

// The forms without a mask draw a false warning from GCC 12.
struct Vnni {
  using Ints = int32_t __attribute__((vector_size(64)));
  using Floats = float __attribute__((vector_size(64)));
  static constexpr bool kShortSums = false;
  static constexpr int32_t kProductsPerCycle = 80;
  static constexpr __mmask16 kAll = 0xFFFF;

  static __m512i raw(Ints words) { return reinterpret_cast<__m512i>(words); }
  static Ints ints(__m512i words) { return reinterpret_cast<Ints>(words); }

  static Ints multiply_add(Ints sums, Ints fields, Ints levels) {
    return ints(_mm512_dpbusd_epi32(raw(sums), raw(fields), raw(levels)));
  }

  static __m128i load_slice(const uint8_t* bytes) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes));
  }

  static Ints gather(const uint8_t* bytes, int64_t apart) {
    __m512i slices = _mm512_maskz_broadcast_i32x4(kAll, load_slice(bytes));
    slices = _mm512_mask_broadcast_i32x4(slices, 0x00F0, load_slice(bytes + apart));
    slices = _mm512_mask_broadcast_i32x4(slices, 0x0F00, load_slice(bytes + 2 * apart));
    return ints(_mm512_mask_broadcast_i32x4(slices, 0xF000, load_slice(bytes + 3 * apart)));
  }

  static Ints interleave_low(Ints a, Ints b) {
    return ints(_mm512_maskz_unpacklo_epi32(kAll, raw(a), raw(b)));
  }
  static Ints interleave_high(Ints a, Ints b) {
    return ints(_mm512_maskz_unpackhi_epi32(kAll, raw(a), raw(b)));
  }

  static void store_levels(int8_t* to, Ints levels) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_maskz_cvtepi32_epi8(kAll, raw(levels)));
  }

  static void store_levels(int16_t* to, Ints levels) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                        _mm512_maskz_cvtepi32_epi16(kAll, raw(levels)));
  }

  static Ints load_as_shorts(const int8_t* bytes) {
    return ints(_mm512_cvtepi8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes))));
  }
  static Ints multiply_add_shorts(Ints sums, Ints a, Ints b) {
    return ints(_mm512_dpwssd_epi32(raw(sums), raw(a), raw(b)));
  }

  static uint32_t not_above(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_NGT_UQ); }
};

}  // namespace

constinit const ScalarKernels kVnniScalarKernels = ScalarCodeKernels<Vnni>::table();

}  // namespace gpuann::cpu

GPUANN_END_TARGET

#endif
