// The kernels, in the compiler's vector types. An `Isa` gives:
//   Floats, Ints, Doubles  vectors of one size
//   kRows                  rows whose sums with a full strip fit in the registers
//   widen(floats)          loads Doubles from floats
//   from_halves(bytes)     loads Floats from halves
//   not_above(a, b)        a bit for each lane in which a > b is false
#pragma once

#include "cpu/simd/target.hpp"

namespace gpuann::cpu {

template <class Isa>
class GenericKernels {
 public:
  static constexpr Kernels table(const char* name, const ByteKernels* bytes) {
    return {.name = name,
            .lanes = kLanes,
            .bytes = bytes,
            .widen = widen,
            .squared_distances = compare<false>,
            .negated_products = compare<true>,
            .nearest_column = nearest_column,
            .scale_halves = scale_halves,
            .extent = extent,
            .estimate_distances = estimate<false>,
            .estimate_products = estimate<true>,
            .centre = centre,
            .weigh_rows = weigh_rows,
            .multiply = multiply,
            .nearest_two = nearest_two,
            .mask_columns = mask_columns,
            .mask_values = mask_values};
  }

 private:
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Doubles = typename Isa::Doubles;
  static constexpr int32_t kLanes = sizeof(Floats) / sizeof(float);
  static constexpr int32_t kDoubleLanes = kLanes / 2;
  static constexpr int32_t kChains = 4;  // independent sums, to hide the latency of each

  // Products of some rows with a strip: [row][SIMD vector].
  template <int Vectors>
  struct Block {
    static constexpr int kRows = Vectors == 1 ? kRowStep : Isa::kRows;
    Floats sums[kRows][Vectors];
  };

  template <class Vector = Floats>
  static Vector load(const void* from) {
    Vector vector;
    std::memcpy(&vector, from, sizeof vector);
    return vector;
  }

  template <class Vector>
  static void store(void* to, Vector vector) {
    std::memcpy(to, &vector, sizeof vector);
  }

  static Floats splat(float value) { return value - Floats{}; }

  // Combines the lanes: first the vector's 16-byte parts, and then the lanes of one.
  template <class Number, class Vector, class Combine>
  static Number fold(Vector vector, Combine combine) {
    using Part [[gnu::vector_size(16)]] = Number;
    constexpr int32_t kParts = kLanes / 4;
    Part parts[kParts];
    std::memcpy(parts, &vector, sizeof vector);
    GPUANN_UNROLL
    for (int32_t i = 1; i < kParts; ++i) parts[0] = combine(parts[0], parts[i]);
    const Number pair = combine(parts[0][0], parts[0][1]);
    if constexpr (sizeof(Number) == sizeof(double))
      return pair;
    else
      return combine(pair, combine(parts[0][2], parts[0][3]));
  }

  template <class Number, class Vector>
  static Number sum_lanes(Vector vector) {
    return fold<Number>(vector, [](auto a, auto b) { return a + b; });
  }

  // These give `a` if `b` is NaN.
  template <class Number>
  static Number lesser(Number a, Number b) {
    return b < a ? b : a;
  }
  template <class Number>
  static Number greater(Number a, Number b) {
    return b > a ? b : a;
  }

  // Into the second-level cache.
  static void prefetch(const float* from, uintptr_t bytes_ahead) {
    __builtin_prefetch(
        reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(from) + bytes_ahead), 0, 2);
  }

  static void widen(const float* vector, const float* origin, int32_t length, double* out) {
    int32_t i = 0;
    for (; i + kDoubleLanes <= length; i += kDoubleLanes) {
      store(out + i, Isa::widen(vector + i) - (origin ? Isa::widen(origin + i) : Doubles{}));
    }
    for (; i < length; ++i) out[i] = double{vector[i]} - (origin ? origin[i] : 0);
  }

  template <bool ByProduct, class Number>
  static Number add_term(Number sum, Number query, Number row) {
    return ByProduct ? sum - query * row : sum + (query - row) * (query - row);
  }

  template <bool ByProduct>
  static double compare_row(const double* query, const float* row, int32_t length,
                            uintptr_t ahead) {
    Doubles sums[kChains] = {};
    int32_t i = 0;
    while (i + kChains * kDoubleLanes <= length) {
      prefetch(row + i, ahead);
      GPUANN_UNROLL
      for (int32_t chain = 0; chain < kChains; ++chain, i += kDoubleLanes) {
        sums[chain] =
            add_term<ByProduct>(sums[chain], load<Doubles>(query + i), Isa::widen(row + i));
      }
    }
    Doubles lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; i + kDoubleLanes <= length; i += kDoubleLanes) {
      lanes = add_term<ByProduct>(lanes, load<Doubles>(query + i), Isa::widen(row + i));
    }
    auto sum = sum_lanes<double>(lanes);
    for (; i < length; ++i) sum = add_term<ByProduct, double>(sum, query[i], row[i]);
    return sum;
  }

  template <bool ByProduct>
  static void compare(const double* query, Matrix rows, double* out) {
    // Left alone, the processor has too few loads in flight to keep memory busy.
    const uintptr_t ahead = rows.rows > 1 ? 2048 : 0;  // bytes
    for (int32_t row = 0; row < rows.rows; ++row) {
      out[row] = compare_row<ByProduct>(query, rows.values + row * rows.stride, rows.length, ahead);
    }
  }

  static uint32_t nearest_column(const float* point, Matrix columns) {
    Doubles least = Doubles{} + std::numeric_limits<double>::infinity();
    Doubles where{};  // the column of lane 0 when each lane saw its least
    for (int32_t first = 0; first < columns.length; first += kChains * kDoubleLanes) {
      Doubles sums[kChains] = {};
      for (int32_t i = 0; i < columns.rows; ++i) {
        const float* row = columns.values + i * columns.stride + first;
        GPUANN_UNROLL
        for (int32_t chain = 0; chain < kChains; ++chain) {
          sums[chain] = add_term<false>(sums[chain], double{point[i]} - Doubles{},
                                        Isa::widen(row + chain * kDoubleLanes));
        }
      }
      GPUANN_UNROLL
      for (int32_t chain = 0; chain < kChains; ++chain) {
        const Doubles here = static_cast<double>(first + chain * kDoubleLanes) - Doubles{};
        where = sums[chain] < least ? here : where;
        least = sums[chain] < least ? sums[chain] : least;
      }
    }
    int32_t best = 0;
    for (int32_t lane = 1; lane < kDoubleLanes; ++lane) {
      const bool tie = least[lane] == least[best];
      if (tie ? where[lane] < where[best] : least[lane] < least[best]) best = lane;
    }
    return static_cast<uint32_t>(where[best]) + best;
  }

  static void scale_halves(const uint8_t* halves, float scale, int32_t length, float* out) {
    int32_t i = 0;
    for (; i + kLanes <= length; i += kLanes) {
      store(out + i, Isa::from_halves(halves + 2 * i) * scale);
    }
    for (; i < length; ++i) out[i] = f16_to_float(load<uint16_t>(halves + 2 * i)) * scale;
  }

  static Extent extent(const float* values, int32_t count) {
    Floats least = splat(std::numeric_limits<float>::infinity());
    Floats most = -least;
    int32_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      least = lesser(least, load(values + i));
      most = greater(most, load(values + i));
    }
    Extent found{fold<float>(least, [](auto a, auto b) { return lesser(a, b); }),
                 fold<float>(most, [](auto a, auto b) { return greater(a, b); })};
    for (; i < count; ++i) found = {lesser(found.least, values[i]), greater(found.most, values[i])};
    return found;
  }

  // A score, and for a product the sizes of its terms. Those of a distance are the terms.
  template <bool ByProduct, class Number>
  struct Estimate {
    Number sum{};
    Number size{};

    void add(Number query, Number row) {
      sum = add_term<ByProduct>(sum, query, row);
      size = ByProduct ? size + greater(query * row, -query * row) : sum;
    }
  };

  // Takes rows that are `apart`: memory serves several streams faster than one.
  template <bool ByProduct, int Rows>
  static float estimate_rows(const float* query, Matrix rows, int32_t first, int32_t apart,
                             float* out) {
    const uintptr_t next_run = kMaskRows * rows.stride * sizeof(float);
    const float* values = rows.values + first * rows.stride;
    const int64_t stride = apart * rows.stride;
    const int32_t whole = rows.length / kLanes * kLanes;
    Estimate<ByProduct, Floats> lanes[Rows];
    for (int32_t i = 0; i < whole; i += kLanes) {
      GPUANN_UNROLL
      for (int r = 0; r < Rows; ++r) {
        prefetch(values + r * stride + i, next_run);
        lanes[r].add(load(query + i), load(values + r * stride + i));
      }
    }
    float largest = 0;
    GPUANN_UNROLL
    for (int r = 0; r < Rows; ++r) {
      Estimate<ByProduct, float> row{sum_lanes<float>(lanes[r].sum),
                                     sum_lanes<float>(lanes[r].size)};
      for (int32_t i = whole; i < rows.length; ++i) row.add(query[i], values[r * stride + i]);
      out[first + r * apart] = row.sum;
      largest = greater(largest, row.size);
    }
    return largest;
  }

  template <bool ByProduct>
  static float estimate(const float* query, Matrix rows, float* out) {
    float largest = 0;
    const int32_t apart = rows.rows / kChains;
    for (int32_t row = 0; row < apart; ++row) {
      largest = greater(largest, estimate_rows<ByProduct, kChains>(query, rows, row, apart, out));
    }
    for (int32_t row = apart * kChains; row < rows.rows; ++row) {
      largest = greater(largest, estimate_rows<ByProduct, 1>(query, rows, row, 0, out));
    }
    return largest;
  }

  static float centre(const float* row, const float* origin, int32_t length, float* out) {
    Floats squares{};
    int32_t i = 0;
    for (; i + kLanes <= length; i += kLanes) {
      const Floats difference = load(row + i) - load(origin + i);
      store(out + i, difference);
      squares += difference * difference;
    }
    auto sum = sum_lanes<float>(squares);
    for (; i < length; ++i) {
      out[i] = row[i] - origin[i];
      sum += out[i] * out[i];
    }
    return sum;
  }

  static void weigh_rows(Matrix rows, const float* weights, float* out) {
    constexpr int32_t kVectors = kMostLanes / kLanes;
    const uintptr_t matrix_bytes = rows.rows * rows.stride * sizeof(float);  // the next one follows
    for (int32_t i = 0; i < rows.length; i += kMostLanes) {
      Floats sums[kVectors] = {};
      for (int32_t row = 0; row < rows.rows; ++row) {
        prefetch(rows.values + row * rows.stride + i, matrix_bytes);
        GPUANN_UNROLL
        for (int32_t v = 0; v < kVectors; ++v) {
          sums[v] += load(rows.values + row * rows.stride + i + v * kLanes) * weights[row];
        }
      }
      GPUANN_UNROLL
      for (int32_t v = 0; v < kVectors; ++v) store(out + i + v * kLanes, sums[v]);
    }
  }

  // Adds the products of the strip with the rows from `first` on.
  template <int Vectors>
  [[gnu::always_inline]] static void accumulate(Block<Vectors>& block, const Matrix& rows,
                                                int32_t first, const float* strip) {
    const float* row = rows.values + first * rows.stride;
    for (int32_t i = 0; i < rows.length; ++i, strip += Vectors * kLanes) {
      GPUANN_UNROLL
      for (int r = 0; r < block.kRows; ++r) {
        const float component = row[r * rows.stride + i];
        GPUANN_UNROLL
        for (int v = 0; v < Vectors; ++v) block.sums[r][v] += load(strip + v * kLanes) * component;
      }
    }
  }

  template <int Vectors>
  static void multiply_strip(Matrix rows, const float* offsets, const float* strip, float* out,
                             int64_t stride) {
    Block<Vectors> block;
    for (int32_t first = 0; first < rows.rows; first += block.kRows) {
      GPUANN_UNROLL
      for (int r = 0; r < block.kRows; ++r) {
        GPUANN_UNROLL
        for (int v = 0; v < Vectors; ++v) block.sums[r][v] = splat(offsets[first + r]);
      }
      accumulate(block, rows, first, strip);
      GPUANN_UNROLL
      for (int r = 0; r < block.kRows; ++r, out += stride) {
        GPUANN_UNROLL
        for (int v = 0; v < Vectors; ++v) store(out + v * kLanes, block.sums[r][v]);
      }
    }
  }

  static void multiply(Matrix rows, const float* offsets, Strip strip, float* out, int64_t stride) {
    const auto kernel = strip.columns == kLanes       ? multiply_strip<1>
                        : strip.columns == 2 * kLanes ? multiply_strip<2>
                                                      : multiply_strip<kStripVectors>;
    kernel(rows, offsets, strip.values, out, stride);
  }

  // Updates the two least keys of one SIMD vector's columns. Floats that are not negative are in
  // the order of their bits, and integers are compared on more ports than floats are.
  template <int Vectors>
  [[gnu::always_inline]] static void keep_two(const Block<Vectors>& block, int v, int32_t first,
                                              const NearestTwo& out) {
    auto best = load<Ints>(out.best_keys + v * kLanes);
    auto second = load<Ints>(out.second_keys + v * kLanes);
    GPUANN_UNROLL
    for (int r = 0; r < block.kRows; ++r) {
      const Ints key = (reinterpret_cast<Ints>(block.sums[r][v]) & -kKeyedRows) | (first + r);
      const Ints loser = key > best ? key : best;
      best = key < best ? key : best;
      second = loser < second ? loser : second;
    }
    store(out.best_keys + v * kLanes, best);
    store(out.second_keys + v * kLanes, second);
  }

  template <int Vectors>
  static void nearest_in_strip(Matrix centres, const float* squared_lengths, const float* strip,
                               NearestTwo out) {
    Floats squares[Vectors] = {};
    for (int32_t i = 0; i < centres.length; ++i) {
      GPUANN_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const Floats doubled = load(strip + (i * Vectors + v) * kLanes);
        squares[v] += doubled * doubled;
      }
    }
    GPUANN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      store(out.squared_lengths + v * kLanes, squares[v] / 4);
      store(out.best_keys + v * kLanes, Ints{} + std::numeric_limits<int32_t>::max());
      store(out.second_keys + v * kLanes, Ints{} + std::numeric_limits<int32_t>::max());
    }
    Block<Vectors> block;
    for (int32_t first = 0; first < centres.rows; first += block.kRows) {
      GPUANN_UNROLL
      for (int r = 0; r < block.kRows; ++r) {
        GPUANN_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          block.sums[r][v] = load(out.squared_lengths + v * kLanes) + squared_lengths[first + r];
        }
      }
      accumulate(block, centres, first, strip);
      GPUANN_UNROLL
      for (int v = 0; v < Vectors; ++v) keep_two(block, v, first, out);
    }
  }

  static void nearest_two(Matrix centres, const float* squared_lengths, Strip strip,
                          NearestTwo out) {
    const auto kernel = strip.columns == kLanes       ? nearest_in_strip<1>
                        : strip.columns == 2 * kLanes ? nearest_in_strip<2>
                                                      : nearest_in_strip<kStripVectors>;
    kernel(centres, squared_lengths, strip.values, out);
  }

  static void mask_columns(const float* scores, int32_t columns, const float* limits,
                           uint32_t* masks) {
    for (int32_t column = 0; column < columns; column += kLanes) {
      const Floats limit = load(limits + column);
      Ints above{};
      GPUANN_UNROLL
      for (int32_t row = 0; row < kMaskRows; ++row) {
        const auto bit = static_cast<int32_t>(1U << row);
        above = load(scores + row * columns + column) > limit ? above | bit : above;
      }
      store(masks + column, ~above);
    }
  }

  static uint32_t mask_values(const float* values, float sign, float limit) {
    uint32_t mask = 0;
    GPUANN_UNROLL
    for (int32_t i = 0; i < kMaskRows; i += kLanes) {
      mask |= Isa::not_above(load(values + i) * sign, splat(limit)) << i;
    }
    return mask;
  }
};

}  // namespace gpuann::cpu
