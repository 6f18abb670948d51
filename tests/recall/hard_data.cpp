// Default options on data that no fixed number of probes serves.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/recall/measuring.hpp"

namespace gpuann::test {
namespace {

constexpr gpuann_index_options kByDistance{.refine = GPUANN_ON};
constexpr gpuann_index_options kByProduct{.metric = GPUANN_METRIC_INNER_PRODUCT,
                                          .refine = GPUANN_ON};

void add_to(Matrix& matrix, const Matrix& more) {
  for (size_t i = 0; i < matrix.values.size(); ++i) matrix.values[i] += more.values[i];
}

void set_length(std::span<float> row, float length) {
  const float factor =
      length / std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0F));
  for (float& value : row) value *= factor;
}

Matrix absolute(Matrix matrix) {
  for (float& value : matrix.values) value = std::abs(value);
  return matrix;
}

// Unit vectors near the space that the rows of `axes` span.
Matrix embedded(const Matrix& points, const Matrix& axes, float noise, uint64_t seed) {
  Matrix vectors = scaled(normal(points.rows, axes.dimension, seed), noise);
  for (int64_t i = 0; i < points.rows; ++i) {
    const std::span<float> row = vectors.row(i);
    for (int64_t axis = 0; axis < axes.rows; ++axis) {
      const float weight = points.row(i)[axis];
      const std::span<const float> direction = axes.row(axis);
      for (size_t j = 0; j < row.size(); ++j) row[j] += weight * direction[j];
    }
    set_length(row, 1);
  }
  return vectors;
}

Matrix embeddings(int64_t rows, uint64_t seed) {
  return embedded(clustered(rows, 24, seed, 200, 0.8F), normal(24, 64, 99), 1.5F, seed + 100);
}

// Each topic has a centre and a subspace of its own.
Matrix topic(uint64_t number, int64_t rows, uint64_t seed) {
  Matrix points = normal(rows, 25, 10 * number + seed);
  for (int64_t i = 0; i < rows; ++i) points.row(i)[0] = 15;
  return embedded(points, normal(25, 96, 1000 + number), 1, 2000 + 10 * number + seed);
}

// Points of 300 towns, of which the n-th has a share of 1 / n, with a long tail around each.
Matrix places(int64_t rows, uint64_t seed) {
  const Matrix towns = scaled(uniform(300, 2, 99), 120, -60);
  Matrix points = normal(rows, 2, seed);
  Random random(seed + 100);
  for (int64_t i = 0; i < rows; ++i) {
    const auto town = static_cast<int64_t>(std::pow(300.0F, random.uniform())) - 1;
    const float reach = 0.02F / std::cbrt(1 - random.uniform());
    for (const int j : {0, 1}) points.row(i)[j] = towns.row(town)[j] + reach * points.row(i)[j];
  }
  return points;
}

Matrix city(int64_t number, int64_t rows) {
  Matrix points = scaled(normal(rows, 2, 1 + number), 0.05F);
  add_to(points, scaled(uniform(6, 2, 99), 120, -60).gather(Ids(rows, number)));
  return points;
}

// Of queries that come one at a time, and so are not worth an exact scan.
double recall_alone(const Index& index, const Matrix& queries) {
  Hits found;
  for (int64_t i = 0; i < queries.rows; ++i) found.append(index.search(queries.slice(i, 1), 10));
  return recall_among(found, index.search(queries, 10, {.recall = 1}), index.options().metric);
}

}  // namespace

TEST_SUITE_BEGIN("recall");

DEVICE_CASE("recall holds on rows with no structure") {
  const Matrix vectors = normal(16'000, 64, 1);
  const Index index = built_for(Context(device), vectors, kByDistance);
  for (const int64_t k : {1, 10, 1000})
    check_recall(index, vectors, normal(k < 1000 ? 200 : 30, 64, 2), k);
}

DEVICE_CASE("recall holds among exact and near copies") {
  constexpr int64_t kRows = 16'000;
  for (const auto& [copies, noise] : {std::pair{16, 0.01F}, {16, 0.0F}, {100, 0.01F}}) {
    NOTE(copies, " copies with noise ", noise);
    Ids originals = shuffled(sequence(kRows), 1);
    for (int64_t& row : originals) row /= copies;
    Matrix vectors = normal(kRows / copies, 32, 2).gather(originals);
    add_to(vectors, scaled(normal(kRows, 32, 3), noise));
    check_recall(built_for(Context(device), vectors, kByDistance), vectors, normal(200, 32, 4), 10);
  }
}

DEVICE_CASE("recall holds on crowded points of a map") {
  const Matrix vectors = places(100'000, 1);
  const Index index = built_for(Context(device), vectors,
                                {.refine = GPUANN_ON, .expected_rows = vectors.rows}, 20'000);
  check_recall(index, vectors, places(200, 2), 10);
}

// Rows are sheared one way and queries the other, which keeps every product.
DEVICE_CASE("recall holds by inner product when queries are unlike the rows") {
  Matrix vectors = embeddings(12'000, 1);
  Matrix queries = embeddings(200, 2);
  Random random(3);
  for (int shear = 0; shear < 200; ++shear) {
    const int64_t to = random.below(64);
    const int64_t from = (to + 1 + random.below(63)) % 64;
    const float factor = random.normal();
    for (int64_t i = 0; i < vectors.rows; ++i) vectors.row(i)[to] += factor * vectors.row(i)[from];
    for (int64_t i = 0; i < queries.rows; ++i) queries.row(i)[from] -= factor * queries.row(i)[to];
  }
  check_recall(built_for(Context(device), vectors, kByProduct), vectors, queries, 10);
}

DEVICE_CASE("recall holds by inner product beside a few very long rows") {
  Matrix vectors = embeddings(12'000, 1);
  for (int64_t i = 0; i < vectors.rows; i += 500) set_length(vectors.row(i), 20);
  check_recall(built_for(Context(device), vectors, kByProduct), vectors, embeddings(200, 2), 10);
}

DEVICE_CASE("recall holds by inner product for positive rows and queries of any sign") {
  Matrix vectors = absolute(normal(16'000, 64, 1));
  Random random(2);
  for (int64_t i = 0; i < vectors.rows; ++i)
    set_length(vectors.row(i), 0.1F * std::pow(1000.0F, random.uniform()));
  const Context context(device);
  const Index index = built_for(context, vectors, kByProduct);
  const Index flat = Index::build(
      context, vectors, {.kind = GPUANN_KIND_FLAT, .metric = GPUANN_METRIC_INNER_PRODUCT});
  const Matrix mixed = normal(100, 64, 3);
  for (const Matrix& queries : {mixed, absolute(mixed), scaled(absolute(mixed), -1)}) {
    NOTE("queries that start ", listed(queries.slice(0, 1).values));
    check_recall(index, vectors, queries, 10);
    // Named probes leave the search its depth to find.
    CHECK(reaches(kPromised, index.search(queries, 10, {.probes = kAllProbes}),
                  flat.search(queries, 10), GPUANN_METRIC_INNER_PRODUCT));
  }
}

DEVICE_CASE("recall holds on topics that training has not seen") {
  Matrix vectors = topic(0, 5000, 1);
  Matrix queries{0, vectors.dimension};
  for (uint64_t number = 1; number <= 5; ++number) {
    vectors.append(topic(number, 2900, 1));
    queries.append(topic(number, 20, 2));
  }
  const Index index = built_for(Context(device), vectors,
                                {.metric = GPUANN_METRIC_COSINE, .refine = GPUANN_ON}, 5000);
  check_recall(index, vectors, queries, 10);
}

DEVICE_CASE("recall holds on cities that training has not seen") {
  Matrix vectors = city(0, 10'000);
  for (int64_t number = 1; number <= 5; ++number) vectors.append(city(number, 5800));
  const Index index = built_for(Context(device), vectors, kByDistance, 10'000);
  check_recall(index, vectors, vectors.gather(sequence(50, 10'000, 580)), 10);
}

DEVICE_CASE("ranges and cursors keep the recall of a search") {
  const Matrix vectors = embeddings(12'000, 1);
  const Matrix queries = embeddings(20, 2);
  const Context context(device);
  const Index index = built_for(context, vectors, kByDistance);
  const Index flat = Index::build(context, vectors, {.kind = GPUANN_KIND_FLAT});
  for (const int64_t hits : {20, 200, 2000}) {
    NOTE("about ", hits, " hits");
    const Hits truth = flat.search(queries, hits);
    const auto rows_within = [&](const Index& in) {
      double rows = 0;
      for (const Hits& each : in.search_range(queries, truth.distances.back()))
        rows += static_cast<double>(each.k);
      return rows;
    };
    CHECK(rows_within(index) / rows_within(flat) >= kPromised);

    Hits paged;
    for (int64_t query = 0; query < queries.rows; ++query) {
      Cursor cursor(index, queries.slice(query, 1));
      Hits pages;
      for (int page = 0; page < 10; ++page) pages.append(cursor.next(hits / 10));
      paged.append({hits, pages.ids, pages.distances, {hits}});
    }
    CHECK(recall_among(paged, truth, GPUANN_METRIC_L2) >= kPromised);
  }
}

DEVICE_CASE("rows that vary where training saw nothing are found") {
  constexpr int32_t kDimension = 192;
  constexpr int32_t kUsualAxis = 0;
  constexpr int32_t kNewAxis = 100;
  const auto along = [](int64_t count, int32_t first, uint64_t seed, float offset = 0) {
    Matrix rows = normal(count, kDimension, seed);
    for (int64_t row = 0; row < count; ++row) {
      for (int32_t i = 0; i < kDimension; ++i)
        rows.row(row)[i] *= i >= first && i < first + 12 ? 1 : 0.01F;
      rows.row(row)[150] += offset;
      rows.row(row)[160] += first == kUsualAxis || offset != 0 ? 3 : 0;  // as a bias is
    }
    return rows;
  };
  const Context context(device);
  const Matrix usual = along(12'000, kUsualAxis, 1);
  for (const int32_t kind : {GPUANN_KIND_AUTO, GPUANN_KIND_IVF_PQ}) {
    for (const int32_t metric : {GPUANN_METRIC_L2, GPUANN_METRIC_INNER_PRODUCT}) {
      Index model(context, kDimension, {.kind = kind, .metric = metric, .refine = GPUANN_ON});
      model.train(usual);
      model.add(usual);
      REQUIRE(model.options().components < kDimension);
      for (const auto& [offset, mixed] : {std::pair{0.0F, false}, {4.0F, false}, {0.0F, true}}) {
        NOTE(describe(model), ", offset ", offset, mixed ? ", along the usual axes too" : "");
        Matrix rows = along(200, kNewAxis, 2, offset);
        Matrix queries = along(12, kNewAxis, 3, offset);
        if (mixed)
          add_to(rows, along(200, kUsualAxis, 4)), add_to(queries, along(12, kUsualAxis, 5));
        Index index = model.copy_to(context);
        index.add(rows);
        const Hits truth = index.search(queries, 10, {.recall = 1});
        CHECK(recall_alone(index, queries) >= kPromised);
        CHECK(recall_among(index.search(queries, 10, {.probes = kAllProbes}), truth, metric) >=
              kPromised);
      }
      // Queries like the rows are not taken for such.
      const Matrix queries = along(20, kUsualAxis, 6);
      CHECK(report_of([&](const Call& call) {
              model.search(queries, 10, {.probes = kAllProbes}, call);
            }).rows_reranked < usual.rows);
    }
  }
}

DEVICE_CASE("recall holds by inner product for queries that share an offset with a few new rows") {
  constexpr int32_t kDimension = 128;
  const auto made = [](int64_t count, uint64_t seed, float share, float offset) {
    const Matrix usual = clustered(count, 16, seed, 100, 0.4F);
    Matrix rows = normal(count, kDimension, seed + 100);
    for (int64_t row = 0; row < count; ++row) {
      for (int32_t i = 0; i < kDimension; ++i) {
        rows.row(row)[i] *= offset != 0 && i >= 40 && i < 52 ? 1.1F : 0.03F;
        if (i < usual.dimension) rows.row(row)[i] += share * usual.row(row)[i];
      }
      rows.row(row)[60] += offset;
    }
    return rows;
  };
  const Context context(device);
  const Index model = Index::build(context, made(12'000, 1, 1, 0), kByProduct);
  for (const auto& [share, offset] : {std::pair{1.0F, 3.0F}, {0.7F, 2.0F}}) {
    NOTE("offset ", offset);
    Index index = model.copy_to(context);
    index.add(made(200, 2, share, offset));
    CHECK(recall_alone(index, made(60, 3, share, offset)) >= kPromised);
  }
}

DEVICE_CASE("recall holds by inner product beside later rows that are far longer") {
  const Matrix axes = normal(16, 128, 99);
  const auto usual = [&](int64_t count, uint64_t seed) {
    return embedded(clustered(count, 16, seed, 100, 0.4F), axes, 0.35F, seed + 100);
  };
  const Matrix rows = usual(12'000, 1);
  const Context context(device);
  for (const int32_t kind : {GPUANN_KIND_AUTO, GPUANN_KIND_IVF_PQ}) {
    const Index model = Index::build(
        context, rows, {.kind = kind, .metric = GPUANN_METRIC_INNER_PRODUCT, .refine = GPUANN_ON});
    // Of each component: that of the later rows, and what the queries have beside their usual part.
    for (const auto& [spread, in_queries] :
         {std::pair{0.25F, 0.25F}, {0.75F, 0.1F}, {8.0F, 0.0F}}) {
      NOTE(describe(model), ", spreads ", spread, " and ", in_queries);
      Index index = model.copy_to(context);
      index.add(scaled(normal(100, 128, 2), spread));
      Matrix queries = usual(12, 3);
      add_to(queries, scaled(normal(12, 128, 4), in_queries));
      CHECK(recall_alone(index, queries) >= kPromised);
    }
  }
}

DEVICE_CASE("recall holds beside later rows from another oblique subspace") {
  const Matrix axes = normal(16, 128, 99);
  const auto usual = [&](int64_t count, uint64_t seed) {
    return embedded(clustered(count, 16, seed, 100, 0.3F), axes, 0.35F, seed + 100);
  };
  const auto later = [&](int64_t count, uint64_t seed) {
    Matrix rows = embedded(normal(count, 12, seed), normal(12, 128, 98), 0, seed);
    add_to(rows, scaled(usual(count, seed), 0.5F));
    return rows;
  };
  const Matrix rows = usual(12'000, 1);
  for (const int32_t metric : kMetrics) {
    Index index = Index::build(Context(device), rows,
                               {.metric = metric, .refine = GPUANN_ON, .rotation = GPUANN_OFF});
    index.add(later(200, 2));
    NOTE(describe(index));
    CHECK(recall_alone(index, later(20, 3)) >= kPromised);
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
