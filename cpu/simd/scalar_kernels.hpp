// Products of scalar codes with queries in bytes. The instruction that they rest on multiplies the
// four unsigned bytes of each lane by four signed ones. So each row has a lane, a query's four
// components are copied to all the lanes, and no sum crosses them. Codes are stored row by row, so
// a block of rows is first transposed, a word at a time. A field is made unsigned by flipping its
// sign bit, which adds the same to every row's product.
//
// Here an `Isa` gives:
//   Ints, Floats            vectors of one size, made of slices of 16 bytes
//   kShortSums              whether multiply_add() sums pairs of products in 16 bits, not all four
//   in 32 multiply_add(sums, unsigned_bytes, signed_bytes), widen(sums) gather(bytes, apart) loads
//   each slice from `apart` bytes after the one before interleave_low, interleave_high   of the
//   words in one half of each slice of two vectors store_bytes(to, Ints)   the low byte of each
//   lane not_above(a, b)         as in lanes.hpp
#pragma once

#include "cpu/simd/lanes.hpp"

namespace gpuann::cpu {

template <class Isa>
class ScalarCodeKernels {
 public:
  static constexpr ScalarKernels table() {
    return {.products_per_cycle = Isa::kProductsPerCycle,
            .most_level_beside_8_bits = Isa::kShortSums ? 64 : 127,
            .round_query = round_query,
            .score_codes = score_codes,
            .unpack = unpack,
            .score_unpacked = score_unpacked,
            .mask_scores = mask_scores};
  }

 private:
  using V = Lanes<Isa>;
  using Ints = typename Isa::Ints;
  using Floats = typename Isa::Floats;
  static constexpr int32_t kLanes = V::kCount;
  static constexpr int32_t kVectors = 2;  // across a block
  static constexpr int32_t kRows = kVectors * kLanes;
  static constexpr int32_t kFields = 8;  // of each byte lane, in a group
  static constexpr uint32_t kEachByte = 0x01010101;
  static_assert(kRows <= kMostBlockRows);

  // Adding 1.5 * 2^23 leaves a float's nearest integer in its low bits.
  static RoundedQuery round_query(const float* vector, const float* origin, int32_t length,
                                  int32_t most_level, int8_t* levels) {
    constexpr float kRounder = 0x1.8p23F;
    Floats most[kVectors] = {};
    for (int32_t i = 0; i < length; i += kRows) {
      GPUANN_UNROLL
      for (int32_t v = 0, at = i; v < kVectors; ++v, at += kLanes) {
        most[v] = V::greater(most[v], V::magnitude(V::load(vector + at) - V::load(origin + at)));
      }
    }
    const float step = V::template fold<float>(V::greater(most[0], most[1]),
                                               [](auto a, auto b) { return V::greater(a, b); }) /
                       static_cast<float>(most_level);
    const float per_step = step >= std::numeric_limits<float>::min() ? 1 / step : 0;
    Ints sums{};
    for (int32_t i = 0; i < length; i += kLanes) {
      const Floats steps = (V::load(vector + i) - V::load(origin + i)) * per_step;
      const Ints level =
          reinterpret_cast<Ints>(steps + kRounder) - reinterpret_cast<Ints>(V::splat(kRounder));
      Isa::store_bytes(levels + i, level);
      sums += level;
    }
    return {step, V::template sum_lanes<int32_t>(sums)};
  }

  // ---- From rows to lanes. A block is [word][row].

  static Ints word_of(const int32_t* block, int32_t word, int32_t v) {
    return V::template load<Ints>(block + word * kRows + v * kLanes);
  }

  // It reads and writes up to three words past the last.
  [[gnu::always_inline]] static void transpose(const uint8_t* codes, int64_t words,
                                               int32_t* block) {
    const int64_t stride = 4 * words;
    GPUANN_UNROLL
    for (int32_t v = 0; v < kVectors; ++v) {
      for (int64_t word = 0; word < words; word += 4) {
        const auto rows = [&](int32_t first) {
          return Isa::gather(codes + (v * kLanes + first) * stride + 4 * word, 4 * stride);
        };
        const Ints four[] = {rows(0), rows(1), rows(2), rows(3)};
        const Ints low[] = {Isa::interleave_low(four[0], four[2]),
                            Isa::interleave_low(four[1], four[3])};
        const Ints high[] = {Isa::interleave_high(four[0], four[2]),
                             Isa::interleave_high(four[1], four[3])};
        int32_t* out = block + word * kRows + v * kLanes;
        V::store(out, Isa::interleave_low(low[0], low[1]));
        V::store(out + kRows, Isa::interleave_high(low[0], low[1]));
        V::store(out + 2 * kRows, Isa::interleave_low(high[0], high[1]));
        V::store(out + 3 * kRows, Isa::interleave_high(high[0], high[1]));
      }
    }
  }

  // The words of a transposed block, whose fields have `Bits`.
  template <int Bits>
  struct Packed {
    static constexpr int32_t kWords = Bits;  // of a group

    [[gnu::always_inline]] static Ints flipped(const int32_t* group, int32_t word, int32_t v) {
      constexpr uint64_t kSignBits = ~uint64_t{0} >> (64 - kFields * Bits);
      const uint32_t signs = kSignBits / ((1U << Bits) - 1) << (Bits - 1) >> 8 * word & 0xFFU;
      return word_of(group, word, v) ^ static_cast<int32_t>(signs * kEachByte);
    }

    // Field f of each byte lane, unsigned. It may run on into the next word.
    [[gnu::always_inline]] static Ints field(const int32_t* group, int32_t f, int32_t v) {
      constexpr auto kMask = static_cast<int32_t>(((1U << Bits) - 1) * kEachByte);
      const int32_t shift = f * Bits % 8;
      const Ints low = flipped(group, f * Bits / 8, v) >> shift;
      if (shift + Bits <= 8) return low & kMask;
      const auto own = static_cast<int32_t>((0xFFU >> shift) * kEachByte);
      return (low & own) | (flipped(group, f * Bits / 8 + 1, v) << (8 - shift) & (kMask & ~own));
    }
  };

  struct Unpacked {
    static constexpr int32_t kWords = kFields;

    static Ints field(const int32_t* group, int32_t f, int32_t v) { return word_of(group, f, v); }
  };

  template <int Bits>
  static void unpack_as(const ScalarRun& run, int32_t* spare, int32_t* out) {
    const int64_t words = run.groups * Bits + 2;
    for (int32_t row = 0; row < run.rows; row += kRows) {
      fetch(run.upcoming + 4 * words * row, 4 * words * kRows);
      transpose(run.codes + 4 * words * row, words, spare);
      const int32_t* group = spare;
      for (int32_t g = 0; g < run.groups; ++g, group += Bits * kRows, out += kFields * kRows) {
        GPUANN_UNROLL
        for (int32_t v = 0; v < kVectors; ++v) {
          Ints fields[kFields];
          GPUANN_UNROLL
          for (int32_t f = 0; f < kFields; ++f) fields[f] = Packed<Bits>::field(group, f, v);
          GPUANN_UNROLL
          for (int32_t f = 0; f < kFields; ++f) V::store(out + f * kRows + v * kLanes, fields[f]);
        }
      }
      std::memcpy(out, group, 2 * kRows * sizeof(float));
      out += 2 * kRows;
    }
  }

  static void fetch(const uint8_t* memory, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(memory + at);
  }

  // ---- Multiplying

  // A sum of 16 bits holds this many pairs of products of a field and a level of up to 127.
  static constexpr int32_t run_for(int32_t bits) {
    return !Isa::kShortSums || bits <= 4 ? kFields : bits == 5 ? 4 : bits == 6 ? 2 : 1;
  }

  template <class Layout, int Run, int Queries>
  [[gnu::always_inline]] static void score_block(const int32_t* group, int32_t groups,
                                                 const ScalarQuery* queries, int32_t row) {
    Ints totals[Queries][kVectors] = {};
    const int8_t* levels[Queries];
    GPUANN_UNROLL
    for (int32_t q = 0; q < Queries; ++q) levels[q] = queries[q].levels;
    for (int64_t first = 0; first < 4 * kFields * groups;
         first += 4 * kFields, group += Layout::kWords * kRows) {
      Ints partial[Queries][kVectors] = {};
      auto& sums = Isa::kShortSums ? partial : totals;
      GPUANN_UNROLL
      for (int32_t f = 0; f < kFields; ++f) {
        const Ints fields[kVectors] = {Layout::field(group, f, 0), Layout::field(group, f, 1)};
        GPUANN_UNROLL
        for (int32_t q = 0; q < Queries; ++q) {
          const Ints four = Ints{} + V::template load<int32_t>(levels[q] + first + 4 * f);
          GPUANN_UNROLL
          for (int32_t v = 0; v < kVectors; ++v) {
            sums[q][v] = Isa::multiply_add(sums[q][v], fields[v], four);
            if constexpr (Isa::kShortSums) {
              if ((f + 1) % Run == 0)
                totals[q][v] += Isa::widen(partial[q][v]), partial[q][v] = Ints{};
            }
          }
        }
      }
    }
    GPUANN_UNROLL
    for (int32_t q = 0; q < Queries; ++q) {
      GPUANN_UNROLL
      for (int32_t v = 0; v < kVectors; ++v)
        write_scores(totals[q][v], group + v * kLanes, queries[q], row + v * kLanes);
    }
  }

  // `numbers` has the rows' scales, and then their squared lengths.
  [[gnu::always_inline]] static void write_scores(Ints totals, const int32_t* numbers,
                                                  const ScalarQuery& query, int32_t row) {
    const Floats product =
        __builtin_convertvector(totals + totals - query.bias, Floats) * V::load(numbers);
    const Floats score =
        (V::load(numbers + kRows) * query.length_weight + query.base) + product * query.factor;
    V::store(query.scores + row,
             V::greater(V::splat(query.floor),
                        V::lesser(V::splat(std::numeric_limits<float>::infinity()), score)));
  }

  template <int Bits>
  static void score_codes_as(const ScalarRun& run, const ScalarQuery& query, int32_t* spare) {
    const int64_t words = run.groups * Bits + 2;
    for (int32_t row = 0; row < run.rows; row += kRows) {
      fetch(run.upcoming + 4 * words * row, 4 * words * kRows);
      transpose(run.codes + 4 * words * row, words, spare);
      score_block<Packed<Bits>, run_for(Bits), 1>(spare, run.groups, &query, row);
    }
  }

  template <int Run, int Queries>
  static void score_unpacked_as(const UnpackedRows& rows, const ScalarQuery* queries) {
    const int64_t words = rows.groups * kFields + 2;
    for (int32_t row = 0; row < rows.count; row += kRows) {
      score_block<Unpacked, Run, Queries>(rows.words + row * words, rows.groups, queries, row);
    }
  }

  // ---- The kernels of the table

  static void score_codes(const ScalarRun& run, const ScalarQuery& query, int32_t* spare) {
    as_constant<1, 8>(run.bits,
                      [&](auto bits) { score_codes_as<decltype(bits)::value>(run, query, spare); });
  }

  static void unpack(const ScalarRun& run, int32_t* spare, int32_t* out) {
    as_constant<1, 8>(run.bits,
                      [&](auto bits) { unpack_as<decltype(bits)::value>(run, spare, out); });
  }

  static void score_unpacked(const UnpackedRows& rows, const ScalarQuery* queries, int32_t count) {
    as_constant<4, 7>(V::greater(rows.bits, 4), [&](auto bits) {
      constexpr int32_t kRun = run_for(decltype(bits)::value);
      if (count == kScalarQueries) return score_unpacked_as<kRun, kScalarQueries>(rows, queries);
      for (int32_t q = 0; q < count; ++q) score_unpacked_as<kRun, 1>(rows, queries + q);
    });
  }

  static void mask_scores(const float* scores, int32_t words, float limit, uint64_t* masks) {
    for (int32_t word = 0; word < words; ++word, scores += 64) {
      uint64_t mask = 0;
      GPUANN_UNROLL
      for (int32_t i = 0; i < 64; i += kLanes)
        mask |= uint64_t{Isa::not_above(V::load(scores + i), V::splat(limit))} << i;
      masks[word] = mask;
    }
  }
};

}  // namespace gpuann::cpu
