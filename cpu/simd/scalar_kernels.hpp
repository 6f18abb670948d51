// Products of scalar codes with queries in bytes. The instruction that they rest on multiplies the
// four unsigned bytes of each lane by four signed ones. A field is made unsigned by flipping its
// sign bit, which adds the same to every row's product.
//
// For several queries, a block of rows is transposed and unpacked, so that each row has a lane. A
// query's four components are copied to all the lanes, and no sum crosses them. For one query that
// would take longer than the product, so a row fills the lanes as it lies, and they are then
// summed.
//
// Here an `Isa` gives:
//   Ints, Floats                     vectors of one size, made of slices of 16 bytes
//   multiply_add(sums, u, s)         adds the products of unsigned and signed bytes
//   kShortSums, widen(sums)          if that sums pairs in 16 bits, which must then be widened
//   multiply_add_shorts(sums, a, b)  adds the two products of 16-bit numbers in each lane
//   load_as_shorts(bytes)            a vector of those
//   store_levels(to, Ints)           each lane as a byte, or in 16 bits
//   gather(bytes, apart)             loads each slice from `apart` bytes after the one before
//   interleave_low, interleave_high  of the words in one half of each slice of two vectors
//   not_above(a, b)                  as in lanes.hpp
//   kProductsPerCycle                for the cost model
#pragma once

#include "cpu/simd/lanes.hpp"

namespace gpuann::cpu {

template <class Isa>
class ScalarCodeKernels {
 public:
  static constexpr ScalarKernels table() {
    return {.products_per_cycle = Isa::kProductsPerCycle,
            .most_level_beside_8_bits = Isa::kShortSums ? 64 : 127,
            .round_query = round_query<int8_t>,
            .round_to_shorts = round_query<int16_t>,
            .multiply_bytes = multiply_bytes,
            .arrange_query = arrange_query,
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
  template <class Level>
  static RoundedQuery round_query(const float* vector, const float* origin, int32_t length,
                                  int32_t most_level, Level* levels) {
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
      Isa::store_levels(levels + i, level);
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

  // The sign bits of one of a group's words.
  template <int Bits>
  static constexpr int32_t signs_of(int32_t word) {
    constexpr uint64_t kLaneBits = ~uint64_t{0} >> (64 - kFields * Bits);
    const uint32_t signs = kLaneBits / ((1U << Bits) - 1) << (Bits - 1) >> 8 * word & 0xFFU;
    return static_cast<int32_t>(signs * kEachByte);
  }

  template <int Bits>
  static constexpr auto kFieldMask = static_cast<int32_t>(((1U << Bits) - 1) * kEachByte);

  // Field f of each byte lane of a transposed group, unsigned. It may run on into the next word.
  template <int Bits>
  [[gnu::always_inline]] static Ints field_of(const int32_t* group, int32_t f, int32_t v) {
    const int32_t word = f * Bits / 8;
    const int32_t shift = f * Bits % 8;
    const Ints low = (word_of(group, word, v) ^ signs_of<Bits>(word)) >> shift;
    if (shift + Bits <= 8) return low & kFieldMask<Bits>;
    const Ints high = (word_of(group, word + 1, v) ^ signs_of<Bits>(word + 1)) << (8 - shift);
    const auto own = static_cast<int32_t>((0xFFU >> shift) * kEachByte);
    return (low & own) | (high & (kFieldMask<Bits> & ~own));
  }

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
          for (int32_t f = 0; f < kFields; ++f) fields[f] = field_of<Bits>(group, f, v);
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

  template <int Run, int Queries>
  [[gnu::always_inline]] static void score_block(const int32_t* group, int32_t groups,
                                                 const ScalarQuery* queries, int32_t row) {
    Ints totals[Queries][kVectors] = {};
    const int8_t* levels[Queries];
    GPUANN_UNROLL
    for (int32_t q = 0; q < Queries; ++q) levels[q] = queries[q].levels;
    for (int64_t first = 0; first < 4 * kFields * groups;
         first += 4 * kFields, group += kFields * kRows) {
      Ints partial[Queries][kVectors] = {};
      auto& sums = Isa::kShortSums ? partial : totals;
      GPUANN_UNROLL
      for (int32_t f = 0; f < kFields; ++f) {
        const Ints fields[kVectors] = {word_of(group, f, 0), word_of(group, f, 1)};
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
      for (int32_t v = 0; v < kVectors; ++v) {
        const int32_t* numbers = group + v * kLanes;
        write_scores(totals[q][v], V::load(numbers), V::load(numbers + kRows), queries[q],
                     row + v * kLanes);
      }
    }
  }

  template <class Totals, class Numbers>
  [[gnu::always_inline]] static void write_scores(Totals totals, Numbers scales,
                                                  Numbers squared_lengths, const ScalarQuery& query,
                                                  int32_t row) {
    const Numbers product = __builtin_convertvector(totals + totals - query.bias, Numbers) * scales;
    const Numbers score =
        (squared_lengths * query.length_weight + query.base) + product * query.factor;
    const Numbers most = std::numeric_limits<float>::infinity() - Numbers{};
    V::store(query.scores + row, V::greater(query.floor - Numbers{}, V::lesser(most, score)));
  }

  template <int Run, int Queries>
  static void score_unpacked_as(const UnpackedRows& rows, const ScalarQuery* queries) {
    const int64_t words = rows.groups * kFields + 2;
    for (int32_t row = 0; row < rows.count; row += kRows) {
      score_block<Run, Queries>(rows.words + row * words, rows.groups, queries, row);
    }
  }

  // ---- Rows as they lie, four at a time

  using FourInts [[gnu::vector_size(16)]] = int32_t;
  using FourFloats [[gnu::vector_size(16)]] = float;
  using TwoWords [[gnu::vector_size(16)]] = uint64_t;

  static Ints merged(Ints a, Ints b) {
    return Isa::interleave_low(a, b) + Isa::interleave_high(a, b);
  }

  // The sum of each vector's lanes.
  [[gnu::always_inline]] static FourInts sum_each(const Ints* four) {
    const Ints by_slice = merged(merged(four[0], four[2]), merged(four[1], four[3]));
    FourInts slices[kLanes / 4];
    std::memcpy(slices, &by_slice, sizeof slices);
    GPUANN_UNROLL
    for (int32_t i = 1; i < kLanes / 4; ++i) slices[0] += slices[i];
    return slices[0];
  }

  // A vector's worth of each row. Whatever follows the last field meets levels of zero.
  template <int Bits>
  [[gnu::always_inline]] static void add_fields(const uint8_t* codes, int64_t stride,
                                                const int8_t* levels, Ints* totals) {
    GPUANN_UNROLL
    for (int32_t r = 0; r < 4; ++r) {
      const Ints words = V::template load<Ints>(codes + r * stride) ^ signs_of<Bits>(0);
      Ints sums = Isa::kShortSums ? Ints{} : totals[r];
      GPUANN_UNROLL
      for (int32_t f = 0; f < 8 / Bits; ++f) {
        sums = Isa::multiply_add(sums, words >> f * Bits & kFieldMask<Bits>,
                                 V::template load<Ints>(levels + f * sizeof words));
      }
      if constexpr (Isa::kShortSums) sums = totals[r] + Isa::widen(sums);
      totals[r] = sums;
    }
  }

  template <int Bits>
  static void score_codes_as(const ScalarRun run, const ScalarQuery query) {
    const int64_t field_bytes = 4 * run.groups * Bits;
    const int64_t stride = field_bytes + 2 * sizeof(float);
    for (int32_t row = 0; row < run.rows; row += 4) {
      const uint8_t* codes = run.codes + row * stride;
      fetch(run.upcoming + row * stride, 4 * stride);
      Ints totals[4] = {};
      for (int64_t at = 0; at < field_bytes; at += sizeof(Ints))
        add_fields<Bits>(codes + at, stride, query.levels + at * (8 / Bits), totals);
      const auto numbers = [&](int32_t r) {
        const uint8_t* first = codes + r * stride + field_bytes;
        return reinterpret_cast<FourFloats>(TwoWords{V::template load<uint64_t>(first),
                                                     V::template load<uint64_t>(first + stride)});
      };
      const FourFloats a = numbers(0);
      const FourFloats b = numbers(2);
      write_scores(sum_each(totals), FourFloats{a[0], a[2], b[0], b[2]},
                   FourFloats{a[1], a[3], b[1], b[3]}, query, row);
    }
  }

  // Four rows, for a few vectors.
  template <int Vectors>
  static void multiply_four(const ByteRows& rows, int32_t row, const int16_t* vectors,
                            const float* factors, float* out, int64_t stride) {
    constexpr int64_t kFetchAhead = 8;  // rows
    const int64_t width = rows.width;
    const int8_t* levels = rows.levels + row * width;
    Ints sums[Vectors][4] = {};
    for (int64_t i = 0; i < width; i += 2 * kLanes) {
      V::prefetch(levels, kFetchAhead * width + 4 * i);
      GPUANN_UNROLL
      for (int32_t r = 0; r < 4; ++r) {
        const Ints shorts = Isa::load_as_shorts(levels + r * width + i);
        GPUANN_UNROLL
        for (int32_t v = 0; v < Vectors; ++v)
          sums[v][r] = Isa::multiply_add_shorts(sums[v][r], shorts,
                                                V::template load<Ints>(vectors + v * width + i));
      }
    }
    GPUANN_UNROLL
    for (int32_t v = 0; v < Vectors; ++v) {
      const FourFloats products = __builtin_convertvector(sum_each(sums[v]), FourFloats) *
                                  V::template load<FourFloats>(rows.scales + row);
      V::store(out + v * stride + row,
               V::template load<FourFloats>(rows.offsets + row) + products * factors[v]);
    }
  }

  // ---- The kernels of the table

  static void multiply_bytes(const ByteRows& rows, const ShortVectors& vectors, float* out,
                             int64_t stride) {
    for (int32_t row = 0; row < rows.count; row += 4) {
      for (int64_t v = 0; v < vectors.count; v += 2) {
        const auto kernel = v + 1 < vectors.count ? multiply_four<2> : multiply_four<1>;
        kernel(rows, row, vectors.levels + v * rows.width, vectors.factors + v, out + v * stride,
               stride);
      }
    }
  }

  // Each vector's worth of words gets its levels as [field of a byte][word].
  static void arrange_query(const int8_t* levels, int32_t groups, int32_t bits, int8_t* arranged) {
    const int32_t fields = 8 / bits;
    const int32_t words = groups * bits;
    for (int32_t first = 0; first < words; first += kLanes) {
      const int32_t count = V::lesser(words - first, kLanes);
      for (int32_t f = 0; f < fields; ++f, arranged += sizeof(Ints)) {
        V::store(arranged, Ints{});
        for (int32_t i = 0; i < count; ++i)
          std::memcpy(arranged + 4 * i, levels + 4 * ((first + i) * fields + f), 4);
      }
    }
  }

  static void score_codes(const ScalarRun& run, const ScalarQuery& query) {
    as_constant<0, 3>(__builtin_ctz(run.bits),
                      [&](auto power) { score_codes_as<1 << decltype(power)::value>(run, query); });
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
