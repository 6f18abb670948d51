// The kernels for AVX2.
#ifdef __x86_64__

#include <immintrin.h>

#include "cpu/simd/target.hpp"

GPUANN_BEGIN_TARGET("avx2,fma,f16c")

#include "cpu/simd/float_kernels.hpp"
#include "cpu/simd/pq_lut_kernels.hpp"
#include "cpu/simd/scalar_kernels.hpp"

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

  static Ints from_bytes(const uint8_t* bytes) {
    return reinterpret_cast<Ints>(_mm256_cvtepi8_epi32(_mm_loadu_si64(bytes)));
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

struct Avx2Products : Avx2 {
  static constexpr bool kShortSums = true;
  static constexpr int32_t kProductsPerCycle = 48;

  static __m256i raw(Ints words) { return reinterpret_cast<__m256i>(words); }
  static Ints ints(__m256i words) { return reinterpret_cast<Ints>(words); }

  // The empty statement keeps the compiler from regrouping the sums, which it then has to spill.
  static Ints multiply_add(Ints sums, Ints fields, Ints levels) {
    __m256i added = _mm256_add_epi16(raw(sums), _mm256_maddubs_epi16(raw(fields), raw(levels)));
    asm("" : "+x"(added));
    return ints(added);
  }

  static Ints widen(Ints sums) { return ints(_mm256_madd_epi16(raw(sums), _mm256_set1_epi16(1))); }

  static Ints gather(const uint8_t* bytes, int64_t apart) {
    return ints(Avx2Bytes::gather(bytes, apart));
  }
  static Ints interleave_low(Ints a, Ints b) { return ints(_mm256_unpacklo_epi32(raw(a), raw(b))); }
  static Ints interleave_high(Ints a, Ints b) {
    return ints(_mm256_unpackhi_epi32(raw(a), raw(b)));
  }

  static __m128i narrow(Ints levels) {
    return _mm_packs_epi32(_mm256_castsi256_si128(raw(levels)),
                           _mm256_extracti128_si256(raw(levels), 1));
  }
  static void store_levels(int8_t* to, Ints levels) {
    _mm_storeu_si64(to, _mm_packs_epi16(narrow(levels), __m128i{}));
  }
  static void store_levels(int16_t* to, Ints levels) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), narrow(levels));
  }

  static Ints load_as_shorts(const int8_t* bytes) {
    return ints(_mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes))));
  }
  static Ints multiply_add_shorts(Ints sums, Ints a, Ints b) {
    return sums + ints(_mm256_madd_epi16(raw(a), raw(b)));
  }
};

}  // namespace

constinit const ScalarKernels kAvx2ScalarKernels = ScalarCodeKernels<Avx2Products>::table();

constinit const PqLutKernels kAvx2PqLutKernels = {2, ByteLutKernels<Avx2Bytes>::quantize,
                                                  ByteLutKernels<Avx2Bytes>::sum};

constinit const Kernels kAvx2Kernels =
    kernels_for<Avx2>("AVX2", &kAvx2PqLutKernels, &kAvx2ScalarKernels);

}  // namespace gpuann::cpu

GPUANN_END_TARGET

#endif
