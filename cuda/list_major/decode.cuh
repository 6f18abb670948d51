// From the codes of a page to a warp's registers of the tile product, a chunk of steps at a time.
#pragma once

#include "cuda/device/tile_product.cuh"
#include "cuda/list_major/decode_table.hpp"
#include "cuda/store/pages.hpp"

namespace gpuann::cuda {

// WIDTH is DecodeView::column_width. In each step a lane has 8 / WIDTH neighbouring columns, whose
// sub-codes therefore lie within 32 bits of each other.
//
// In a plain table (see DecodeView) column c has byte c % 4 of word c / 4. Any other code is spread
// out into that form first. If STEPS is not 0, the table is known to be plain and of so many steps.
template <int WIDTH, bool SHARED_TABLE, int STEPS>
class ChunkDecoder {
 public:
  // A table in global memory is read in smaller chunks, which L1 can hold for all the warpgroups.
  static constexpr int kChunkSteps = SHARED_TABLE || WIDTH == 2 ? 4 : 2;

  __device__ ChunkDecoder(const DecodeView& table, int code_words)
      : table_(table), words_(code_words) {
    if constexpr (WIDTH == 2) {
      const uint32_t g = lane_id() / 4;
      order_ = 0x3210 ^ g * 0x1111;
      place_ = 0x0400 ^ (g / 4 * 64 + threadIdx.x % 4 * 16 + g % 4 * 4) * 0x0101;
      if constexpr (STEPS != 0) order_ = held(order_), place_ = held(place_);
    }
  }

  // Starts fetching the codes of the chunk at `step`. `rows` is the lane's first row in the page. A
  // column past the code's end has only zeros in the table, so any sub-code will do for it.
  __device__ __forceinline__ void fetch(const uint32_t* rows, int step) {
    if (plain()) {
      const int first = first_column(step) / 4;
      rows += first * kPageRows;
#pragma unroll
      for (int s = 0; s < kChunkSteps; ++s) {
        const bool exists =
            s + 1 < STEPS || ((STEPS == 0 || s < STEPS) && s * kColumns < words_ - first);
        if (exists) codes_[s] = load_word(rows + s * kColumns * kPageRows);
      }
      return;
    }
    const auto word = [&](int number) {
      return load_word(rows + min(number, words_ - 1) * kPageRows);
    };
#pragma unroll
    for (int s = 0; s < kChunkSteps; ++s) codes_[s] = word(first_bit(step + s) / 32);
    if (!straddles()) return;
#pragma unroll
    for (int s = 0; s < kChunkSteps; ++s) {
      const uint32_t bit = first_bit(step + s);
      const uint2 next = word(bit / 32 + 1);
      codes_[s] = {__funnelshift_r(codes_[s].x, next.x, bit),
                   __funnelshift_r(codes_[s].y, next.y, bit)};
    }
  }

  // Decodes the chunk that was last fetched, which is the one at `step`.
  __device__ __forceinline__ void decode(int step, uint32_t (&rows)[kChunkSteps][kStepRegisters]) {
    if (!plain()) {
#pragma unroll
      for (int s = 0; s < kChunkSteps; ++s) {
        const uint32_t shift = straddles() ? 0 : first_bit(step + s) % 32;
        codes_[s] = {spread(codes_[s].x >> shift), spread(codes_[s].y >> shift)};
      }
    }
    const std::byte* entries =
        SHARED_TABLE ? dynamic_shared() : reinterpret_cast<const std::byte*>(table_.entries);
    if constexpr (WIDTH == 2) {
      look_up_narrow<0>(entries, step, rows);
      if (step + 2 < steps()) look_up_narrow<2>(entries, step, rows);
    } else {
      entries += first_column(step) * kColumnBytes;
#pragma unroll
      for (int s = 0; s < kChunkSteps; ++s) {
        if (s > 0 && step + s >= steps()) break;
        look_up_wide(entries + s * 4 * kColumns * kColumnBytes, codes_[s].x, rows[s]);
        look_up_wide(entries + s * 4 * kColumns * kColumnBytes, codes_[s].y, rows[s] + 1);
      }
    }
  }

  __device__ int steps() const { return STEPS != 0 ? STEPS : table_.steps; }

 private:
  static constexpr int kColumns = 8 / WIDTH;  // of a lane in a step
  static constexpr int kEntryBytes = 2 * WIDTH;
  static constexpr int kColumnBytes = DecodeView::kColumnEntries * kEntryBytes;

  static __device__ uint2 load_word(const uint32_t* rows) {
    return __ldcg(reinterpret_cast<const uint2*>(rows));
  }
  static __device__ uint32_t first_column(uint32_t step) {
    return (4 * step + threadIdx.x % 4) * kColumns;
  }

  __device__ bool plain() const { return STEPS != 0 || table_.plain; }
  __device__ bool straddles() const { return (table_.shape.bits & 3) != 0; }

  __device__ uint32_t first_bit(int step) const {
    if constexpr (WIDTH < 8) return first_column(step) * table_.shape.bits;
    return (first_column(step) * table_.column_reciprocal >> DecodeView::kReciprocalBits) *
           table_.shape.bits;
  }

  // The lane's sub-codes, as bytes, repeated to fill the word.
  __device__ uint32_t spread(uint32_t code) const {
    const int bits = table_.shape.bits;
    const uint32_t mask = table_.shape.codewords() - 1;
    uint32_t bytes = 0;
#pragma unroll
    for (int c = 0; c < kColumns; ++c) bytes |= code << c * (8 - bits) & mask << 8 * c;
    return bytes * (kColumns == 1 ? 0x01010101U : kColumns == 2 ? 0x00010001U : 1U);
  }

  template <class Entry>
  static __device__ __forceinline__ Entry load(const std::byte* address) {
    const auto* entry = reinterpret_cast<const Entry*>(address);
    if constexpr (SHARED_TABLE) return *entry;
    return __ldg(entry);
  }

  // One row's pairs of a step go to every other register.
  static __device__ __forceinline__ void look_up_wide(const std::byte* columns, uint32_t word,
                                                      uint32_t* pairs) {
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      const uint32_t code = __byte_perm(word, 0, 0x4440 + threadIdx.x * kColumns % 4 + c);
      const std::byte* address = columns + code * kEntryBytes + c * kColumnBytes;
      if constexpr (WIDTH == 4) {
        const uint2 entry = load<uint2>(address);
        pairs[4 * c] = entry.x, pairs[4 * c + 2] = entry.y;
      } else {
        const uint4 entry = load<uint4>(address);
        pairs[0] = entry.x, pairs[2] = entry.y, pairs[4] = entry.z, pairs[6] = entry.w;
      }
    }
  }

  // Random codes would collide in the banks. So over two steps, lane (g, t) reads as its j-th
  // column the one numbered j ^ g: all 32 lanes then use different banks. Swaps restore the order.
  template <int FIRST>
  __device__ __forceinline__ void look_up_narrow(
      const std::byte* entries, uint32_t step,
      uint32_t (&rows)[kChunkSteps][kStepRegisters]) const {
    const bool paired = static_cast<int>(step) + FIRST + 1 < steps();
    const uint32_t order = paired ? order_ : order_ & 0x3333;
    const uint32_t place = place_ + step * (0x10000 / kChunkSteps);
    read_columns(entries + FIRST * 64, codes_[FIRST], codes_[FIRST + 1], order, place, rows[FIRST]);
    if (!paired) return;
    read_columns(entries + FIRST * 64, codes_[FIRST + 1], codes_[FIRST], order, place ^ 0x4040,
                 rows[FIRST + 1]);
#pragma unroll
    for (int i = 0; i < kStepRegisters; ++i)
      swap_if((threadIdx.x & 16) != 0, rows[FIRST][i], rows[FIRST + 1][i]);
  }

  static __device__ __forceinline__ void read_columns(const std::byte* entries, uint2 own,
                                                      uint2 other, uint32_t order, uint32_t place,
                                                      uint32_t (&pairs)[kStepRegisters]) {
    const uint32_t words[2] = {__byte_perm(own.x, other.x, order),
                               __byte_perm(own.y, other.y, order)};
#pragma unroll
    for (int i = 0; i < kStepRegisters; ++i) {
      const int j = i / 2;
      pairs[i] = load<uint32_t>(
          entries + __byte_perm(words[i % 2], place ^ j / 2 * 0x0808, 0x7604 + j * 0x10 + j % 2));
    }
#pragma unroll
    for (int bit = 2; bit <= 4; bit *= 2) {
#pragma unroll
      for (int i = 0; i < kStepRegisters; ++i) {
        if ((i & bit) == 0) swap_if((threadIdx.x & 2 * bit) != 0, pairs[i], pairs[i | bit]);
      }
    }
  }

  static __device__ __forceinline__ void swap_if(bool swap, uint32_t& a, uint32_t& b) {
    const uint32_t first = swap ? b : a;
    b = swap ? a : b;
    a = first;
  }

  const DecodeView& table_;
  int words_;
  // For narrow columns. A selector that puts a lane's sub-codes in the order in which it reads
  // them; and the bytes of an entry's offset other than its code: two columns to choose from, and
  // the chunk.
  uint32_t order_ = 0;
  uint32_t place_ = 0;
  uint2 codes_[kChunkSteps] = {};  // of the lane's two rows
};

}  // namespace gpuann::cuda
