// The kernels of kernels.hpp on floats and doubles, for the instruction set `Isa` of lanes.hpp. A
// new kernel is declared there, written here, and named in kernels_for() at the end.
//
// The products with a strip are the micro-kernels of gemm/panel.hpp: a block of accumulators stays
// in registers for a whole pass over the components, and an epilogue then stores it, or keeps only
// the two least of each column.
#pragma once

#include "cpu/simd/lanes.hpp"

namespace gpuann::cpu {

template <class Isa>
struct FloatKernels {
  using V = Lanes<Isa>;
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Doubles = typename Isa::Doubles;
  static constexpr int32_t kLanes = V::kCount;
  static constexpr int32_t kDoubleLanes = kLanes / 2;

  // ---- In double

  static void widen(const float* vector, const float* origin, int32_t length, double* out) {
    int32_t i = 0;
    for (; i + kDoubleLanes <= length; i += kDoubleLanes) {
      V::store(out + i, Isa::widen(vector + i) - (origin ? Isa::widen(origin + i) : Doubles{}));
    }
    for (; i < length; ++i) out[i] = double{vector[i]} - (origin ? origin[i] : 0);
  }

  template <bool InnerProduct>
  static double compare_row(const double* query, const float* row, int32_t length,
                            uintptr_t ahead) {
    Doubles sums[kChains] = {};
    int32_t i = 0;
    while (i + kChains * kDoubleLanes <= length) {
      V::prefetch(row + i, ahead);
      GPUANN_UNROLL
      for (int32_t chain = 0; chain < kChains; ++chain, i += kDoubleLanes) {
        sums[chain] = V::template add_term<InnerProduct>(
            sums[chain], V::template load<Doubles>(query + i), Isa::widen(row + i));
      }
    }
    Doubles lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; i + kDoubleLanes <= length; i += kDoubleLanes) {
      lanes = V::template add_term<InnerProduct>(lanes, V::template load<Doubles>(query + i),
                                                 Isa::widen(row + i));
    }
    auto sum = V::template sum_lanes<double>(lanes);
    for (; i < length; ++i) sum = V::template add_term<InnerProduct, double>(sum, query[i], row[i]);
    return sum;
  }

  template <bool InnerProduct>
  static void compare(const double* query, Matrix rows, double* out) {
    // Left alone, the processor has too few loads in flight to keep memory busy.
    const uintptr_t ahead = rows.rows > 1 ? 2048 : 0;  // bytes
    for (int32_t row = 0; row < rows.rows; ++row) {
      out[row] =
          compare_row<InnerProduct>(query, rows.values + row * rows.stride, rows.length, ahead);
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
          sums[chain] = V::template add_term<false>(sums[chain], double{point[i]} - Doubles{},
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

  // ---- Rows of floats

  static void scale_halves(const uint8_t* halves, float scale, int32_t length, float* out) {
    int32_t i = 0;
    for (; i + kLanes <= length; i += kLanes) {
      V::store(out + i, Isa::from_halves(halves + 2 * i) * scale);
    }
    for (; i < length; ++i)
      out[i] = f16_to_float(V::template load<uint16_t>(halves + 2 * i)) * scale;
  }

  static void scale_bytes(const uint8_t* bytes, float scale, int32_t length, float* out) {
    int32_t i = 0;
    for (; i + kLanes <= length; i += kLanes) {
      V::store(out + i, __builtin_convertvector(Isa::from_bytes(bytes + i), Floats) * scale);
    }
    for (; i < length; ++i) out[i] = static_cast<float>(static_cast<int8_t>(bytes[i])) * scale;
  }

  template <bool InnerProduct>
  static float compare_pair(const float* a, const float* b, int32_t length) {
    Floats sums[kChains] = {};
    const auto add = [&](Floats sum, int32_t at) {
      return V::template add_term<InnerProduct>(sum, V::load(a + at), V::load(b + at));
    };
    int32_t i = 0;
    while (i + kChains * kLanes <= length) {
      GPUANN_UNROLL
      for (int32_t chain = 0; chain < kChains; ++chain, i += kLanes)
        sums[chain] = add(sums[chain], i);
    }
    for (; i + kLanes <= length; i += kLanes) sums[0] = add(sums[0], i);
    auto sum = V::template sum_lanes<float>((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < length; ++i) sum = V::template add_term<InnerProduct>(sum, a[i], b[i]);
    return sum;
  }

  // A score, and the sum of the magnitudes of its terms, which for a distance is the score.
  template <bool InnerProduct, class Number>
  struct Estimate {
    Number sum{};
    Number size{};

    void add(Number query, Number row) {
      sum = V::template add_term<InnerProduct>(sum, query, row);
      size = InnerProduct ? size + V::magnitude(query) * V::magnitude(row) : sum;
    }
  };

  // Takes rows that are `apart`: memory serves several streams faster than one. row_at(i) gives a
  // row, and upcoming_at(i) the bytes from it to the one that is fetched meanwhile.
  template <bool InnerProduct, int Rows, class RowAt, class UpcomingAt>
  static float estimate_rows(const float* query, int32_t length, RowAt row_at,
                             UpcomingAt upcoming_at, int32_t first, int32_t apart, float* out) {
    const float* values[Rows];
    uintptr_t upcoming[Rows];
    GPUANN_UNROLL
    for (int r = 0; r < Rows; ++r) {
      values[r] = row_at(first + r * apart);
      upcoming[r] = upcoming_at(first + r * apart);
    }
    const int32_t whole = length / kLanes * kLanes;
    Estimate<InnerProduct, Floats> lanes[Rows];
    for (int32_t i = 0; i < whole; i += kLanes) {
      GPUANN_UNROLL
      for (int r = 0; r < Rows; ++r) {
        V::prefetch(values[r] + i, upcoming[r]);
        lanes[r].add(V::load(query + i), V::load(values[r] + i));
      }
    }
    float largest = 0;
    GPUANN_UNROLL
    for (int r = 0; r < Rows; ++r) {
      Estimate<InnerProduct, float> row{V::template sum_lanes<float>(lanes[r].sum),
                                        V::template sum_lanes<float>(lanes[r].size)};
      for (int32_t i = whole; i < length; ++i) row.add(query[i], values[r][i]);
      out[first + r * apart] = row.sum;
      largest = V::greater(largest, row.size);
    }
    return largest;
  }

  template <bool InnerProduct>
  static float estimate(const float* query, Matrix rows, float* out) {
    const auto row_at = [rows](int32_t row) { return rows.values + row * rows.stride; };
    const auto next_run = [rows](int32_t) { return kMaskRows * rows.stride * sizeof(float); };
    float largest = 0;
    const int32_t apart = rows.rows / kChains;
    for (int32_t row = 0; row < apart; ++row) {
      largest = V::greater(largest, estimate_rows<InnerProduct, kChains>(
                                        query, rows.length, row_at, next_run, row, apart, out));
    }
    for (int32_t row = apart * kChains; row < rows.rows; ++row) {
      largest = V::greater(largest, estimate_rows<InnerProduct, 1>(query, rows.length, row_at,
                                                                   next_run, row, 0, out));
    }
    return largest;
  }

  template <bool InnerProduct>
  static float estimate_scattered(const float* query, ScatteredRows rows, float* out) {
    const auto row_at = [rows](int32_t row) { return rows.rows[row]; };
    const auto ahead = [rows](int32_t row) {
      return reinterpret_cast<uintptr_t>(rows.rows[row + ScatteredRows::kAhead]) -
             reinterpret_cast<uintptr_t>(rows.rows[row]);
    };
    float largest = 0;
    int32_t row = 0;
    for (; row + kChains <= rows.count; row += kChains) {
      largest = V::greater(largest, estimate_rows<InnerProduct, kChains>(query, rows.length, row_at,
                                                                         ahead, row, 1, out));
    }
    for (; row < rows.count; ++row) {
      largest = V::greater(
          largest, estimate_rows<InnerProduct, 1>(query, rows.length, row_at, ahead, row, 0, out));
    }
    return largest;
  }

  static float centre(const float* row, const float* origin, int32_t length, float* out) {
    Floats squares{};
    int32_t i = 0;
    for (; i + kLanes <= length; i += kLanes) {
      const Floats difference = V::load(row + i) - V::load(origin + i);
      V::store(out + i, difference);
      squares += difference * difference;
    }
    auto sum = V::template sum_lanes<float>(squares);
    for (; i < length; ++i) {
      out[i] = row[i] - origin[i];
      sum += out[i] * out[i];
    }
    return sum;
  }

  static void weighted_sum(Matrix rows, const float* weights, float* out) {
    constexpr int32_t kVectors = kMostLanes / kLanes;
    const uintptr_t matrix_bytes = rows.rows * rows.stride * sizeof(float);  // the next one follows
    for (int32_t i = 0; i < rows.length; i += kMostLanes) {
      Floats sums[kVectors] = {};
      for (int32_t row = 0; row < rows.rows; ++row) {
        V::prefetch(rows.values + row * rows.stride + i, matrix_bytes);
        GPUANN_UNROLL
        for (int32_t v = 0; v < kVectors; ++v) {
          sums[v] += V::load(rows.values + row * rows.stride + i + v * kLanes) * weights[row];
        }
      }
      GPUANN_UNROLL
      for (int32_t v = 0; v < kVectors; ++v) V::store(out + i + v * kLanes, sums[v]);
    }
  }

  // ---- Products with a strip

  // The accumulators of some rows and a strip: [row][SIMD vector].
  template <int Vectors>
  struct Block {
    static constexpr int kRows = Vectors == 1 ? kRowStep : Isa::kRows;
    Floats sums[kRows][Vectors];
  };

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
        for (int v = 0; v < Vectors; ++v)
          block.sums[r][v] += V::load(strip + v * kLanes) * component;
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
        for (int v = 0; v < Vectors; ++v) block.sums[r][v] = V::splat(offsets[first + r]);
      }
      accumulate(block, rows, first, strip);
      GPUANN_UNROLL
      for (int r = 0; r < block.kRows; ++r, out += stride) {
        GPUANN_UNROLL
        for (int v = 0; v < Vectors; ++v) V::store(out + v * kLanes, block.sums[r][v]);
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
    auto best = V::template load<Ints>(out.best_keys + v * kLanes);
    auto second = V::template load<Ints>(out.second_keys + v * kLanes);
    GPUANN_UNROLL
    for (int r = 0; r < block.kRows; ++r) {
      const Ints key = (reinterpret_cast<Ints>(block.sums[r][v]) & -kKeyedRows) | (first + r);
      const Ints larger = key > best ? key : best;
      best = key < best ? key : best;
      second = larger < second ? larger : second;
    }
    V::store(out.best_keys + v * kLanes, best);
    V::store(out.second_keys + v * kLanes, second);
  }

  template <int Vectors>
  static void nearest_in_strip(Matrix centres, const float* squared_lengths, const float* strip,
                               NearestTwo out) {
    Floats squares[Vectors] = {};
    for (int32_t i = 0; i < centres.length; ++i) {
      GPUANN_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const Floats doubled = V::load(strip + (i * Vectors + v) * kLanes);
        squares[v] += doubled * doubled;
      }
    }
    GPUANN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      V::store(out.squared_lengths + v * kLanes, squares[v] / 4);
      V::store(out.best_keys + v * kLanes, Ints{} + std::numeric_limits<int32_t>::max());
      V::store(out.second_keys + v * kLanes, Ints{} + std::numeric_limits<int32_t>::max());
    }
    Block<Vectors> block;
    for (int32_t first = 0; first < centres.rows; first += block.kRows) {
      GPUANN_UNROLL
      for (int r = 0; r < block.kRows; ++r) {
        GPUANN_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          block.sums[r][v] = V::load(out.squared_lengths + v * kLanes) + squared_lengths[first + r];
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

  // ---- Comparing

  static Extent extent(const float* values, int32_t count) {
    Floats least = V::splat(std::numeric_limits<float>::infinity());
    Floats most = -least;
    int32_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      least = V::lesser(least, V::load(values + i));
      most = V::greater(most, V::load(values + i));
    }
    Extent found{V::template fold<float>(least, [](auto a, auto b) { return V::lesser(a, b); }),
                 V::template fold<float>(most, [](auto a, auto b) { return V::greater(a, b); })};
    for (; i < count; ++i)
      found = {V::lesser(found.least, values[i]), V::greater(found.most, values[i])};
    return found;
  }

  static void keep_least(const float* values, int32_t count, float* least) {
    for (int32_t i = 0; i < count; i += kLanes) {
      V::store(least + i, V::lesser(V::load(least + i), V::load(values + i)));
    }
  }

  static void mask_columns(const float* scores, int32_t columns, const float* limits,
                           uint32_t* masks) {
    for (int32_t column = 0; column < columns; column += kLanes) {
      const Floats limit = V::load(limits + column);
      Ints above{};
      GPUANN_UNROLL
      for (int32_t row = 0; row < kMaskRows; ++row) {
        const auto bit = static_cast<int32_t>(1U << row);
        above = V::load(scores + row * columns + column) > limit ? above | bit : above;
      }
      V::store(masks + column, ~above);
    }
  }

  static uint32_t mask_values(const float* values, float sign, float limit) {
    uint32_t mask = 0;
    GPUANN_UNROLL
    for (int32_t i = 0; i < kMaskRows; i += kLanes) {
      mask |= Isa::not_above(V::load(values + i) * sign, V::splat(limit)) << i;
    }
    return mask;
  }
};

template <class Isa>
constexpr Kernels kernels_for(const char* name, const PqLutKernels* pq_lut,
                              const ScalarKernels* scalar) {
  using K = FloatKernels<Isa>;
  return {.name = name,
          .lanes = K::kLanes,
          .pq_lut = pq_lut,
          .scalar = scalar,
          .widen = K::widen,
          .squared_distances = K::template compare<false>,
          .negated_products = K::template compare<true>,
          .nearest_column = K::nearest_column,
          .scale_halves = K::scale_halves,
          .scale_bytes = K::scale_bytes,
          .squared_distance = K::template compare_pair<false>,
          .negated_product = K::template compare_pair<true>,
          .estimate_distances = K::template estimate<false>,
          .estimate_products = K::template estimate<true>,
          .estimate_scattered_distances = K::template estimate_scattered<false>,
          .estimate_scattered_products = K::template estimate_scattered<true>,
          .centre = K::centre,
          .weighted_sum = K::weighted_sum,
          .multiply = K::multiply,
          .nearest_two = K::nearest_two,
          .extent = K::extent,
          .keep_least = K::keep_least,
          .mask_columns = K::mask_columns,
          .mask_values = K::mask_values};
}

}  // namespace gpuann::cpu
