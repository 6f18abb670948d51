// The kernels for AVX2.
#ifdef __x86_64__

#include <immintrin.h>

#include "cpu/simd/target.hpp"

GPUANN_BEGIN_TARGET("avx2,fma,f16c")

#include "cpu/simd/float_kernels.hpp"
#include "cpu/simd/pq_lut_kernels.hpp"

namespace gpuann::cpu {
namespace {

struct Avx2 {
  using Floats = float __attribute__((vector_size(32)));
  using Ints = int32_t __attribute__((vector_size(32)));
  using Doubles = double __attribute__((vector_size(32)));
  static constexpr int kRows = 4;

  static Doubles widen(const float* from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }

  static Floats from_halves(const uint8_t* bytes) {
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes)));
  }

  static uint32_t not_above(Floats a, Floats b) {
    return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_NGT_UQ));
  }
};

// Its byte shuffle reaches only 16 entries of a lookup table.
struct Avx2Bytes {
  using Bytes = __m256i;
  using Words = uint16_t __attribute__((vector_size(32)));
  using Ints = int32_t __attribute__((vector_size(32)));
  using Floats = float __attribute__((vector_size(32)));
  static constexpr int32_t kQuarter = 64;  // entries

  static __m128i load_slice(const uint8_t* bytes) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes));
  }

  static Bytes gather(const uint8_t* bytes, int64_t apart) {
    return _mm256_set_m128i(load_slice(bytes + apart), load_slice(bytes));
  }

  static Bytes interleave_low(Bytes a, Bytes b) { return _mm256_unpacklo_epi8(a, b); }
  static Bytes interleave_high(Bytes a, Bytes b) { return _mm256_unpackhi_epi8(a, b); }

  static __m128i levels(const float* entries, float least, float scale) {
    const __m256i words =
        _mm256_packs_epi32(_mm256_cvttps_epi32((_mm256_loadu_ps(entries) - least) * scale),
                           _mm256_cvttps_epi32((_mm256_loadu_ps(entries + 8) - least) * scale));
    const __m128i fours =
        _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    return _mm_shuffle_epi32(fours, _MM_SHUFFLE(3, 1, 2, 0));
  }

  // Within each quarter of a table, a slice is stored as its exclusive-or with the one before.
  static void arrange(uint8_t* levels, int32_t count) {
    for (uint8_t* quarter = levels; quarter + kQuarter <= levels + count; quarter += kQuarter) {
      GPUANN_UNROLL
      for (int32_t i = kQuarter - kSlice; i > 0; i -= kSlice) {
        _mm_storeu_si128(reinterpret_cast<__m128i*>(quarter + i),
                         load_slice(quarter + i) ^ load_slice(quarter + i - kSlice));
      }
    }
  }

  static Bytes look_up_slice(const uint8_t* slice, Bytes indexes) {
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_slice(slice)), indexes);
  }

  // An index is lowered by a slice at a time, and selects nothing once it is negative. So in each
  // quarter the differences that it gathers end with those of its own slice. The code's two highest
  // bits then choose the quarter.
  static Bytes look_up(const uint8_t* table, Bytes codes) {
    Bytes indexes = codes & _mm256_set1_epi8(kQuarter - 1);
    Bytes quarters[4] = {};
    GPUANN_UNROLL
    for (int32_t first = 0; first < kQuarter; first += kSlice) {
      GPUANN_UNROLL
      for (int32_t q = 0; q < 4; ++q) {
        quarters[q] ^= look_up_slice(table + q * kQuarter + first, indexes);
      }
      indexes = _mm256_sub_epi8(indexes, _mm256_set1_epi8(kSlice));
    }
    const Bytes doubled = _mm256_add_epi8(codes, codes);
    return _mm256_blendv_epi8(_mm256_blendv_epi8(quarters[0], quarters[1], doubled),
                              _mm256_blendv_epi8(quarters[2], quarters[3], doubled), codes);
  }
};

}  // namespace

constinit const PqLutKernels kAvx2PqLutKernels = {2, ByteLutKernels<Avx2Bytes>::quantize,
                                                  ByteLutKernels<Avx2Bytes>::sum};

constinit const Kernels kAvx2Kernels = kernels_for<Avx2>("AVX2", &kAvx2PqLutKernels);

}  // namespace gpuann::cpu

GPUANN_END_TARGET

#endif
