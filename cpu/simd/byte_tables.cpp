// Tables of bytes, looked up for 32 rows at once by AVX2's byte shuffle. AVX-512 uses these too:
// its shuffle is twice as wide, and runs half as often.
#ifdef __x86_64__

#include <immintrin.h>

#include "cpu/simd/target.hpp"

GPUANN_BEGIN_TARGET("avx2,fma")

namespace gpuann::cpu {
namespace {

constexpr int32_t kSlice = 16;  // the entries that one shuffle can reach
constexpr int32_t kHalf = 128;  // a shuffle gives 0 for an index with this bit set

__m128i load_slice(const uint8_t* bytes) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes));
}

__m256i look_up_slice(const uint8_t* slice, __m256i indexes) {
  return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_slice(slice)), indexes);
}

// Within each half of a table, a slice is stored as its exclusive-or with the one before.
void quantize(const float* entries, int32_t count, float least, float scale, uint8_t* table) {
  const auto four_levels = [&](int32_t i) {
    return _mm_cvttps_epi32((_mm_loadu_ps(entries + i) - least) * scale);
  };
  __m128i before{};
  for (int32_t i = 0; i < count; i += kSlice) {
    const __m128i slice =
        _mm_packus_epi16(_mm_packs_epi32(four_levels(i), four_levels(i + 4)),
                         _mm_packs_epi32(four_levels(i + 8), four_levels(i + 12)));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(table + i),
                     i % kHalf == 0 ? slice : slice ^ before);
    before = slice;
  }
}

// An index is lowered by a slice at a time, and selects nothing once it is negative. So the
// differences that it gathers end with those of its own slice.
__m256i look_up_byte(const uint8_t* table, __m256i codes) {
  __m256i indexes = codes & _mm256_set1_epi8(kHalf - 1);
  __m256i lower{};
  __m256i upper{};
  GPUANN_UNROLL
  for (int32_t first = 0; first < kHalf; first += kSlice) {
    lower ^= look_up_slice(table + first, indexes);
    upper ^= look_up_slice(table + kHalf + first, indexes);
    indexes = _mm256_sub_epi8(indexes, _mm256_set1_epi8(kSlice));
  }
  return _mm256_blendv_epi8(lower, upper, codes);
}

// Turns 16 bytes of each of 32 rows into 16 columns of 32 bytes.
[[gnu::always_inline]] inline void load_columns(const uint8_t* rows, int64_t stride,
                                                __m256i* columns) {
  GPUANN_UNROLL
  for (int32_t row = 0; row < kSlice; ++row) {
    columns[row] = _mm256_set_m128i(load_slice(rows + (row + kSlice) * stride),
                                    load_slice(rows + row * stride));
  }
  GPUANN_UNROLL
  for (int32_t run = 1; run < kSlice; run *= 2) {
    __m256i riffled[kSlice];
    GPUANN_UNROLL
    for (int32_t i = 0; i < kSlice / 2; ++i) {
      riffled[2 * i] = _mm256_unpacklo_epi8(columns[i], columns[i + kSlice / 2]);
      riffled[2 * i + 1] = _mm256_unpackhi_epi8(columns[i], columns[i + kSlice / 2]);
    }
    GPUANN_UNROLL
    for (int32_t i = 0; i < kSlice; ++i) columns[i] = riffled[i];
  }
}

// The sums of 32 rows, in 16 bits each.
class Totals {
 public:
  void add(__m256i bytes) {
    pairs_ = _mm256_add_epi16(pairs_, bytes);
    odd_ = _mm256_add_epi16(odd_, _mm256_srli_epi16(bytes, 8));
  }

  // out = terms + step * the sums
  void write(const float* terms, float step, float* out) const {
    const __m256i even = _mm256_sub_epi16(pairs_, _mm256_slli_epi16(odd_, 8));
    const __m256i low = _mm256_unpacklo_epi16(even, odd_);
    const __m256i high = _mm256_unpackhi_epi16(even, odd_);
    const auto write_eight = [&](int32_t row, __m128i sums) {
      const __m256 floats = _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(sums));
      _mm256_storeu_ps(out + row, _mm256_loadu_ps(terms + row) + floats * step);
    };
    write_eight(0, _mm256_castsi256_si128(low));
    write_eight(8, _mm256_castsi256_si128(high));
    write_eight(16, _mm256_extracti128_si256(low, 1));
    write_eight(24, _mm256_extracti128_si256(high, 1));
  }

 private:
  __m256i pairs_{};  // an even row's sum, plus 256 times the next row's
  __m256i odd_{};
};

template <int Bits>
void sum_as(const CodeRun& run, const uint8_t* table, float step, float* out) {
  const uint8_t* upcoming = run.upcoming;
  Totals totals;
  for (int32_t first = 0; first < run.code_bytes; first += kSlice) {
    __m256i columns[kSlice];
    load_columns(run.codes + first, run.code_bytes, columns);
    const int32_t count = run.code_bytes - first < kSlice ? run.code_bytes - first : kSlice;
    for (int32_t i = 0; i < count; ++i, upcoming += kMaskRows) {
      __builtin_prefetch(upcoming);
      if constexpr (Bits == 8) {
        totals.add(look_up_byte(table, columns[i]));
      } else {
        const __m256i nibble = _mm256_set1_epi8(kSlice - 1);
        totals.add(look_up_slice(table, columns[i] & nibble));
        totals.add(look_up_slice(table + kSlice, _mm256_srli_epi16(columns[i], 4) & nibble));
      }
      table += (8 / Bits) << Bits;
    }
  }
  totals.write(run.terms, step, out);
}

void sum(const CodeRun& run, const uint8_t* table, float step, float* out) {
  (run.bits == 8 ? sum_as<8> : sum_as<4>)(run, table, step, out);
}

}  // namespace

constinit const ByteKernels kAvx2ByteKernels = {quantize, sum};

}  // namespace gpuann::cpu

GPUANN_END_TARGET

#endif
