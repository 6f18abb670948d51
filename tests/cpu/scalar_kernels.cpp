// Each instruction set's products of scalar codes are exact, also where their sums are largest.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "cpu/gemm/byte_matrix.hpp"
#include "src/base/random.hpp"
#include "src/codec/scalar/scalar_quantizer.hpp"

namespace gpuann::cpu {
namespace {

constexpr int32_t kScalarRows = 2 * kMostBlockRows;
constexpr float kScalarScale = 0.5F;

// Row 0 has the highest field throughout, and row 1 the lowest. Row r has the squared length r.
std::vector<uint8_t> random_codes(const ScalarShape& shape, Random& random) {
  std::vector<uint8_t> codes(kScalarRows * shape.code_bytes() + kMostBytes);
  std::ranges::generate(codes, [&] { return static_cast<uint8_t>(random.next()); });
  for (int32_t row = 0; row < kScalarRows; ++row) {
    uint8_t* code = &codes[row * shape.code_bytes()];
    for (int32_t bit = 0; row < 2 && bit < shape.components * shape.bits; ++bit) {
      const int32_t place = bit / 32 % shape.bits * 8 + bit % 8;  // in its lane
      const bool is_set = (place % shape.bits == shape.bits - 1) == (row == 1);
      code[bit / 8] = (code[bit / 8] & ~(1U << bit % 8)) | (is_set ? 1U : 0U) << bit % 8;
    }
    const std::array numbers = {kScalarScale, static_cast<float>(row)};
    std::memcpy(code + 4 * shape.scale_word(), numbers.data(), sizeof numbers);
  }
  return codes;
}

// As ScalarQuery describes it, with no bias or base, and weights of 1.
float expected_score(const ScalarShape& shape, const uint8_t* code, const int8_t* levels,
                     int32_t row) {
  int32_t sum = 0;
  for (int32_t i = 0; i < shape.components; ++i) {
    const uint32_t four = shape.levels(i % 32 / 4, [&](int32_t word) {
      uint32_t value = 0;
      std::memcpy(&value, code + 4 * (i / 32 * shape.bits + word), sizeof value);
      return value;
    });
    sum +=
        levels[i] * static_cast<int32_t>(((four >> i % 4 * 8 & 0xFFU) ^ 0x80U) >> (8 - shape.bits));
  }
  return static_cast<float>(sum + row);
}

void check_products(const ScalarKernels& kernels, const ScalarShape& shape, int32_t rows,
                    Random& random) {
  const std::vector<uint8_t> codes = random_codes(shape, random);
  const int32_t most = shape.bits == 8 ? kernels.most_level_beside_8_bits : 127;
  std::vector<int8_t> levels(kScalarQueries * shape.components);
  std::ranges::generate(levels,
                        [&] { return static_cast<int8_t>(random.next() % (2 * most + 1) - most); });
  std::fill_n(levels.begin(), shape.components, most);
  std::fill_n(levels.begin() + shape.components, shape.components, -most);

  std::vector<float> scores(kScalarQueries * kScalarRows);
  std::array<ScalarQuery, kScalarQueries> queries{};
  for (int32_t q = 0; q < kScalarQueries; ++q)
    queries[q] = {&levels[q * shape.components], 0, 1, 0, 1, -INFINITY, &scores[q * kScalarRows]};
  const auto wrong_scores = [&](int32_t count) {
    int32_t wrong = 0;
    for (int32_t i = 0; i < count * rows; ++i) {
      const ScalarQuery& query = queries[i / rows];
      const int32_t row = i % rows;
      wrong += query.scores[row] ==
                       expected_score(shape, &codes[row * shape.code_bytes()], query.levels, row)
                   ? 0
                   : 1;
    }
    std::ranges::fill(scores, NAN);
    return wrong;
  };

  const ScalarRun run{codes.data(), rows, shape.groups(), shape.bits, codes.data()};
  std::vector<int32_t> spare(kMostBlockRows * (shape.code_bytes() / 4 + 3));
  if (8 % shape.bits == 0) {
    std::vector<int8_t> arranged(kMostArranged, 1);
    for (ScalarQuery query : queries) {
      kernels.arrange_query(query.levels, shape.groups(), shape.bits, arranged.data());
      query.levels = arranged.data();
      kernels.score_codes(run, query);
    }
    CHECK(wrong_scores(kScalarQueries) == 0);
  }
  std::vector<int32_t> words(kScalarRows * (shape.components / 4 + 2));
  kernels.unpack(run, spare.data(), words.data());
  for (int32_t count = 1; count <= kScalarQueries; ++count) {
    kernels.score_unpacked({words.data(), rows, shape.groups(), shape.bits}, queries.data(), count);
    CHECK(wrong_scores(count) == 0);
  }
}

TEST_CASE("scalar codes of every width are multiplied exactly") {
  Random random(1);
  for (const Kernels* kernels : supported_kernels()) {
    for (int32_t bits = 1; bits <= 8; ++bits) {
      for (const auto& [components, rows] : {std::pair{32, kScalarRows}, {96, 3}, {224, 41}}) {
        INFO(doctest::String(kernels->name), ", ", bits, " bits");
        check_products(*kernels->scalar, {components, components, bits}, rows, random);
      }
    }
  }
}

TEST_CASE("a matrix of bytes keeps to its error bound and treats each vector alike") {
  constexpr int64_t kMatrixRows = 37;
  constexpr int64_t kVectors = 3;
  Random random(3);
  for (const int32_t dimension : {1, 70, 16384}) {
    // The first row and vector have the largest sum that there can be.
    std::vector<float> values((kMatrixRows + kVectors) * dimension);
    std::ranges::generate(values, [&] { return random.signed_unit(); });
    const Points rows{values.data(), dimension, kMatrixRows};
    const Points points{rows[kMatrixRows], dimension, kVectors};
    for (const int64_t row : {int64_t{0}, kMatrixRows})
      std::fill_n(&values[row * dimension], dimension, 1);
    const std::vector<float> zeros(dimension + 2 * kMatrixRows);
    for (const Kernels* kernels : supported_kernels()) {
      INFO(doctest::String(kernels->name), ", dimension ", dimension);
      const ByteMatrix matrix(*kernels, rows, zeros.data());
      ByteMatrix::Vectors vectors;
      const auto products = [&](Points some) {
        std::vector<float> out(some.count * matrix.rows());
        matrix.round(some, zeros.data(), -2, vectors);
        matrix.multiply(vectors, {0, matrix.rows()}, zeros.data(), out.data(), matrix.rows());
        return out;
      };
      const std::vector<float> alone = products(points.slice({1, 1}));
      const std::vector<float> all = products(points);
      CHECK(std::equal(alone.begin(), alone.end(), &all[matrix.rows()]));
      double worst = 0;
      for (int64_t i = 0; i < kVectors * kMatrixRows; ++i) {
        const double exact = std::inner_product(rows[i % kMatrixRows], rows[i % kMatrixRows + 1],
                                                points[i / kMatrixRows], 0.0);
        worst = std::max(
            worst, std::abs(all[i / kMatrixRows * matrix.rows() + i % kMatrixRows] + 2 * exact));
      }
      CHECK(worst <= vectors.most_error);
      CHECK(vectors.most_error < 0.01 * dimension);
    }
  }
}

TEST_CASE("queries are rounded and scores masked by every instruction set") {
  Random random(2);
  std::vector<float> values(128);
  std::ranges::generate(values, [&] { return 50 * random.signed_unit(); });
  values[77] = -124;
  const std::vector<float> origin(values.size(), 3);
  std::vector<int8_t> expected;
  std::array<uint64_t, 2> under{};
  for (size_t i = 0; i < values.size(); ++i) {
    expected.push_back(static_cast<int8_t>(std::lrint(values[i] - 3)));
    under[i / 64] |= uint64_t{values[i] <= values[5]} << i % 64;
  }
  for (const Kernels* kernels : supported_kernels()) {
    INFO(doctest::String(kernels->name));
    std::vector<int8_t> levels(values.size());
    const RoundedQuery rounded =
        kernels->scalar->round_query(values.data(), origin.data(), 128, 127, levels.data());
    CHECK((levels == expected && rounded.step == 1 &&
           rounded.sum == std::accumulate(expected.begin(), expected.end(), 0)));
    CHECK(kernels->scalar->round_query(origin.data(), origin.data(), 128, 127, levels.data()).sum ==
          0);
    std::array<uint64_t, 2> masks{};
    kernels->scalar->mask_scores(values.data(), 2, values[5], masks.data());
    CHECK((masks == under));
  }
}

}  // namespace
}  // namespace gpuann::cpu
