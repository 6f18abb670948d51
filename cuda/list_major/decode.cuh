// From the codes of a page to a warp's registers of the tile product, a chunk of steps at a time.
#pragma once

#include "cuda/device/tile_product.cuh"
#include "cuda/list_major/decode_table.hpp"
#include "cuda/store/pages.hpp"

namespace gpuann::cuda {

constexpr int kChunkSteps = 4;

// WIDTH is DecodeView::column_width. In each step a lane has 8 / WIDTH neighbouring columns, whose
// sub-codes therefore lie within 32 bits of each other.
template <int WIDTH, bool SHARED_TABLE>
class ChunkDecoder {
 public:
  __device__ ChunkDecoder(const DecodeView& table, int code_words)
      : table_(table), last_word_(code_words - 1) {}

  // Starts fetching the codes of the chunk at `step`. `rows` is the lane's first row in the page.
  __device__ __forceinline__ void fetch(const uint32_t* rows, int step) {
    const auto word = [&](int number) {
      // A column past the code's end has only zeros in the table, so any word will do for it.
      return __ldcg(reinterpret_cast<const uint2*>(rows + min(number, last_word_) * kPageRows));
    };
#pragma unroll
    for (int s = 0; s < kChunkSteps; ++s) {
      if (s == 0 || step + s < steps()) codes_[s] = word(first_bit(step + s) / 32);
    }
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
  __device__ __forceinline__ void decode(int step,
                                         uint32_t (&rows)[kChunkSteps][kStepRegisters]) const {
#pragma unroll
    for (int s = 0; s < kChunkSteps; ++s) {
      if (s > 0 && step + s >= steps()) break;
      const uint32_t shift = straddles() ? 0 : first_bit(step + s);
      look_up(step + s, __funnelshift_r(codes_[s].x, 0, shift), rows[s]);
      look_up(step + s, __funnelshift_r(codes_[s].y, 0, shift), rows[s] + 1);
    }
  }

  __device__ int steps() const { return table_.depth / kStepDepth; }

 private:
  static constexpr int kColumns = 8 / WIDTH;  // of a lane in a step
  static constexpr int kEntryShift = WIDTH == 2 ? 2 : WIDTH == 4 ? 3 : 4;
  static constexpr int kColumnBytes = DecodeView::kColumnEntries << kEntryShift;

  __device__ bool straddles() const { return table_.shape.bits % 4 != 0; }

  __device__ uint32_t first_bit(int step) const {
    const uint32_t column = (4 * step + lane_id() % 4) * kColumns;
    if constexpr (WIDTH < 8) return column * table_.shape.bits;
    return (column * table_.column_reciprocal >> DecodeView::kReciprocalBits) * table_.shape.bits;
  }

  template <class Entry>
  __device__ __forceinline__ Entry load(const std::byte* address) const {
    const auto* entry = reinterpret_cast<const Entry*>(address);
    if constexpr (SHARED_TABLE) return *entry;
    return __ldg(entry);
  }

  // One row's pairs of a step go to every other register.
  __device__ __forceinline__ void look_up(int step, uint32_t code, uint32_t* pairs) const {
    const std::byte* entries =
        SHARED_TABLE ? dynamic_shared() : reinterpret_cast<const std::byte*>(table_.entries);
    entries += step * (4 * kColumns * kColumnBytes);
    const uint32_t lane_offset = lane_id() % 4 * kColumns * kColumnBytes;
    const uint32_t mask = (table_.shape.codewords() - 1) << kEntryShift;
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      // A rotation brings the sub-code straight to where it counts in bytes.
      const uint32_t rotated = __funnelshift_r(code, code, c * table_.shape.bits - kEntryShift);
      const std::byte* address = entries + ((rotated & mask) | lane_offset) + c * kColumnBytes;
      if constexpr (WIDTH == 2) {
        pairs[2 * c] = load<uint32_t>(address);
      } else if constexpr (WIDTH == 4) {
        const uint2 entry = load<uint2>(address);
        pairs[4 * c] = entry.x, pairs[4 * c + 2] = entry.y;
      } else {
        const uint4 entry = load<uint4>(address);
        pairs[0] = entry.x, pairs[2] = entry.y, pairs[4] = entry.z, pairs[6] = entry.w;
      }
    }
  }

  const DecodeView& table_;
  int last_word_;
  uint2 codes_[kChunkSteps] = {};  // of the lane's two rows
};

}  // namespace gpuann::cuda
