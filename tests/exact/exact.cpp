// Exact search, by gpuann_knn and by a flat index, against brute force in double precision.
#include "tests/support/cases.hpp"

namespace gpuann::test {

TEST_SUITE_BEGIN("exact");

EVERY_DEVICE_CASE("exact search gives each metric's own distances") {
  const Context context(device);
  const Matrix vectors{3, 2, {0, 2, -3, 0, 8, 0}};
  const Matrix query{1, 2, {2, 0}};
  CHECK(same_bytes(context.knn(0, vectors, query, 4),
                   {4, {0, 1, 2, -1}, {8, 25, 36, kInfinity}, {3}}));

  const Hits products = context.knn(GPUANN_METRIC_INNER_PRODUCT, vectors, query, 4);
  CHECK(products.ids == Ids{2, 0, 1, -1});
  CHECK(products.distances == Floats{16, 0, -6, -kInfinity});

  const Hits angles = context.knn(GPUANN_METRIC_COSINE, vectors, query, 4);
  CHECK(angles.ids == Ids{2, 0, 1, -1});
  CHECK(angles.distances == Floats{0, 1, 2, kInfinity});
}

EVERY_DEVICE_CASE("exact search takes every pair of element types") {
  const Context context(device);
  for (const int32_t metric : kMetrics) {
    for (const int32_t vector_type : kTypes) {
      const Matrix vectors = fitted_to(clustered(700, 21, 1), vector_type);
      for (const int32_t query_type : kTypes) {
        const Matrix queries = as_type(fitted_to(clustered(20, 21, 2), vector_type), query_type);
        CHECK(searches_exactly(context, metric, vectors, queries, 10));
      }
    }
  }
}

DEVICE_CASE("exact search takes any dimension") {
  const Context context(device);
  for (const int32_t dimension : {1, 2, 3, 15, 16, 17, 64, 65, 128, 200, 784, 1025, 16'384}) {
    const int64_t rows = dimension > 2000 ? 150 : 1500;
    for (const int32_t metric : kMetrics) {
      CHECK(searches_exactly(context, metric, clustered(rows, dimension, 1),
                             clustered(dimension > 500 ? 20 : 140, dimension, 2), 10));
    }
  }
}

DEVICE_CASE("exact search takes any number of rows and of queries") {
  const Context context(device);
  for (const int64_t rows : {1, 9, 63, 64, 65, 1000, 30'001}) {
    for (const int64_t queries : {1, 2, 33, 129, 3000}) {
      CHECK(searches_exactly(context, kMetrics.begin()[(rows + queries) % 3],
                             clustered(rows, 24, 1), clustered(queries, 24, 2), 20));
    }
  }
}

DEVICE_CASE("in exact search a smaller k is a prefix of a larger") {
  const Context context(device);
  const Matrix vectors = clustered(70'000, 12, 1);
  const Matrix queries = clustered(5, 12, 2);
  for (const int32_t metric : kMetrics) {
    const Hits most = context.knn(metric, vectors, queries, 65'536);
    CHECK(BruteForce(metric, vectors, queries, most.k).accepts(most));
    for (const int64_t k : {1, 2, 32, 33, 128, 129, 1024, 1025, 2049, 10'000}) {
      NOTE(metric_name(metric));
      CHECK(same_bytes(context.knn(metric, vectors, queries, k), most.prefix(k)));
    }
  }
}

EVERY_DEVICE_CASE("exact search takes differences and not the expanded square") {
  const Context context(device);
  Matrix vectors = filled(3, 8, 100'000);
  vectors.row(0)[5] += 10;
  vectors.row(1)[2] -= 3;
  const Index flat = Index::build(context, vectors, {.kind = GPUANN_KIND_FLAT});
  for (const int64_t batch : {1, 32, 1024}) {
    Hits expected;
    for (int64_t i = 0; i < batch; ++i) expected.append({3, {2, 1, 0}, {0, 9, 100}, {3}});
    const Matrix queries = filled(batch, 8, 100'000);
    CHECK(same_bytes(context.knn(GPUANN_METRIC_L2, vectors, queries, 3), expected));
    CHECK(same_bytes(flat.search(queries, 3), expected));
  }
}

DEVICE_CASE("exact search parts rows that fp16 cannot tell apart") {
  const Context context(device);
  for (const int32_t metric : kMetrics) {
    for (const float spread : {3e-3F, 1e-4F}) {
      NOTE("spread ", spread);
      const Matrix vectors = clustered(12'000, 48, 1, 3, spread);
      CHECK(searches_exactly(context, metric, vectors, clustered(150, 48, 2, 3, spread), 10));
      CHECK(searches_exactly(context, metric, vectors, normal(3, 48, 3), 100));
    }
  }
}

DEVICE_CASE("exact search takes any scale or offset") {
  const Context context(device);
  for (const int32_t metric : kMetrics) {
    for (const auto& [scale, offset] : {std::pair{1e-15F, 0.0F}, {1e15F, 0.0F}, {1.0F, 1e4F}}) {
      NOTE("scale ", scale, ", offset ", offset);
      CHECK(searches_exactly(context, metric, scaled(clustered(3000, 32, 1), scale, offset),
                             scaled(clustered(70, 32, 2), scale, offset), 10));
    }
  }
}

DEVICE_CASE("exact search takes rows and queries of very different lengths") {
  const Context context(device);
  Matrix vectors = filled(0, 32, 0);
  Matrix queries = vectors;
  for (const float scale : {1.0F, 1e-7F, 1e7F, 1e-3F}) {
    vectors.append(scaled(clustered(1000, 32, 1 + vectors.rows), scale));
    queries.append(scaled(clustered(35, 32, 2 + queries.rows), scale));
  }
  for (const int32_t metric : kMetrics)
    CHECK(searches_exactly(context, metric, vectors, queries, 10));
}

// A bound estimated from the first rows, or from the last, is then of no use.
DEVICE_CASE("exact search takes rows sorted by their distance") {
  const Context context(device);
  Matrix vectors = uniform(40'000, 8, 1);
  for (const int64_t direction : {1, -1}) {
    for (int64_t i = 0; i < vectors.rows; ++i) {
      vectors.row(i)[0] = static_cast<float>(direction > 0 ? i : vectors.rows - i) / 100;
    }
    CHECK(searches_exactly(context, GPUANN_METRIC_L2, vectors, uniform(200, 8, 2), 50));
  }
}

DEVICE_CASE("exact search streams vectors and queries through a small scratch cap") {
  const Context context(device, {.scratch_bytes = 16 * kMiB});
  const Matrix many = clustered(90'000, 128, 1);
  const Matrix few = clustered(150, 128, 2);
  for (const int32_t metric : kMetrics) {
    CHECK(BruteForce(metric, many, few, 200, {}, 8).accepts(context.knn(metric, many, few, 200)));
    CHECK(BruteForce(metric, few, many, 30).accepts(context.knn(metric, few, many, 30)));
  }
  CHECK(context.info().gpu_scratch_bytes <= 16 * kMiB);
}

EVERY_DEVICE_CASE("exact search of no vectors or for no queries finds nothing") {
  const Context context(device);
  const Matrix none = filled(0, 4, 0);
  const Matrix some = normal(2, 4, 1);
  CHECK(same_bytes(context.knn(0, none, some, 1), {1, {-1, -1}, {kInfinity, kInfinity}, {0, 0}}));
  CHECK(context.knn(0, some, none, 1).ids.empty());
}

DEVICE_CASE("a flat index grows between searches and keeps its ids") {
  const Context context(device);
  const Matrix vectors = clustered(9000, 19, 1);
  const Matrix queries = clustered(70, 19, 2);
  const Ids ids = shuffled(sequence(vectors.rows, 5, 400'009), 3);
  for (const int32_t storage : {GPUANN_IDS_DEVICE_64, GPUANN_IDS_DEVICE_32, GPUANN_IDS_HOST}) {
    const int32_t metric = kMetrics.begin()[storage - 1];
    Index index(context, 19, {.kind = GPUANN_KIND_FLAT, .metric = metric, .id_storage = storage});
    for (const int64_t rows : {1, 3, 64, 65, 2000, 9000}) {
      const int64_t held = index.info().rows;
      index.add(vectors.slice(held, rows - held), Ids(ids.begin() + held, ids.begin() + rows));
      CHECK(BruteForce(metric, vectors.slice(0, rows), queries, 10, ids)
                .accepts(index.search(queries, 10)));
    }
  }
}

DEVICE_CASE("a flat index holds fp16 or fp32 vectors on the device or the host") {
  const Context context(device);
  const Matrix queries = scaled(clustered(140, 33, 2), 1e6F);
  for (const int32_t metric : kMetrics) {
    for (const int32_t type : {GPUANN_TYPE_F32, GPUANN_TYPE_F16}) {
      for (const int32_t storage : {GPUANN_VECTORS_DEVICE, GPUANN_VECTORS_HOST}) {
        const Matrix vectors = scaled(clustered(2000, 33, 1), 1e6F);  // past fp16's range
        const Index index = Index::build(context, vectors,
                                         {.kind = GPUANN_KIND_FLAT,
                                          .metric = metric,
                                          .vector_type = type,
                                          .vector_storage = storage});
        CHECK(agrees_with_reference(index, queries, 10));
        CHECK(BruteForce(metric, vectors, queries, 10).recall_of(index.search(queries, 10)) > 0.99);
      }
    }
  }
}

TEST_CASE("cuda: exact search takes each buffer in host or GPU memory") {
  const Context context("cuda");
  for (const int32_t type : {GPUANN_TYPE_F32, GPUANN_TYPE_F16, GPUANN_TYPE_U8}) {
    const Matrix vectors = fitted_to(clustered(3001, 64, 1), type);
    const Matrix queries = fitted_to(clustered(70, 64, 2), type);
    for (const Call& call : every_placement()) {
      NOTE(describe(call));
      CHECK(searches_exactly(context, GPUANN_METRIC_L2, vectors, queries, 7, call));
    }
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
