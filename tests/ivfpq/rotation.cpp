// The trained rotation: when it is chosen, what it gains, and that everything works with it.
#include <cmath>

#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

constexpr int32_t kDimension = 24;

// Vectors near a subspace of a quarter of the dimension, which no axis lies in.
Matrix correlated(int64_t rows, int32_t dimension, uint64_t seed) {
  const int32_t rank = (dimension + 3) / 4;
  const Matrix basis = normal(rank, dimension, 99);
  const Matrix weights = normal(rows, rank, seed);
  Matrix vectors = scaled(normal(rows, dimension, seed + 1000), 0.05F, 0.5F);
  for (int64_t row = 0; row < rows; ++row) {
    for (int32_t r = 0; r < rank; ++r) {
      for (int32_t i = 0; i < dimension; ++i) {
        vectors.row(row)[i] += weights.row(row)[r] * basis.row(r)[i];
      }
    }
  }
  return vectors;
}

gpuann_index_options short_codes(int32_t rotation, int32_t metric = GPUANN_METRIC_L2) {
  return {.metric = metric,
          .lists = 4,
          .subquantizers = 6,
          .bits = 4,
          .probes = 4,
          .rotation = rotation};
}

gpuann_index_options refined(gpuann_index_options options) {
  options.refine = GPUANN_ON;
  return options;
}

Index trained(const Context& context, const Matrix& vectors, const gpuann_index_options& options) {
  Index index(context, vectors.dimension, options);
  index.train(vectors);
  return index;
}

// The squared error of the decoded rows, as a share of their squared length.
double decoding_error(const Index& index, const Matrix& vectors) {
  const Matrix decoded = index.read(sequence(vectors.rows));
  double error = 0;
  double length = 0;
  for (size_t i = 0; i < vectors.values.size(); ++i) {
    error += std::pow(double{decoded.values[i]} - vectors.values[i], 2);
    length += std::pow(double{vectors.values[i]}, 2);
  }
  return error / length;
}

}  // namespace

TEST_SUITE_BEGIN("rotation");

DEVICE_CASE("the default rotates correlated vectors and gains recall") {
  const Context context(device);
  const Matrix vectors = correlated(5000, kDimension, 1);
  const Matrix queries = correlated(100, kDimension, 2);
  for (const int32_t metric : kMetrics) {
    NOTE("metric ", metric);
    const Index chosen = Index::build(context, vectors, short_codes(0, metric));
    const Index plain = Index::build(context, vectors, short_codes(GPUANN_OFF, metric));
    CHECK(chosen.info().rotated == 1);
    CHECK(chosen.options().rotation == 0);
    CHECK(plain.info().rotated == 0);
    const BruteForce truth(metric, vectors, queries, 10);
    CHECK(truth.recall_of(chosen.search(queries, 10)) >
          truth.recall_of(plain.search(queries, 10)) + 0.1);
  }
}

DEVICE_CASE("the default does not rotate where that would not pay") {
  const Context context(device);
  const auto rotates = [&](const Matrix& vectors, const gpuann_index_options& options) {
    return trained(context, vectors, options).info().rotated == 1;
  };
  const Matrix vectors = correlated(5000, kDimension, 1);
  CHECK(!rotates(normal(5000, kDimension, 1), short_codes(0)));
  CHECK(!rotates(filled(5000, kDimension, 1), short_codes(0)));
  CHECK(!rotates(vectors.slice(0, 1000), short_codes(0)));       // too few to judge
  CHECK(!rotates(scaled(vectors, 1, 100'000), short_codes(0)));  // it would lose digits
  CHECK(!rotates(vectors, refined(short_codes(0))));             // a bit a component
  CHECK(rotates(vectors, {.lists = 4, .subquantizers = 4, .bits = 4, .refine = GPUANN_ON}));

  // The first component of each sub-vector has all the variance, as a rotation would arrange.
  Matrix arranged = normal(5000, kDimension, 1);
  for (size_t i = 0; i < arranged.values.size(); ++i) arranged.values[i] *= i % 4 == 0 ? 1 : 0.05F;
  CHECK(!rotates(arranged, short_codes(0)));
}

DEVICE_CASE("a rotated index agrees with the reference in every shape") {
  const Context context(device);
  for (const auto& [dimension, subquantizers] :
       {std::pair{1, 1}, {2, 2}, {7, 3}, {33, 1}, {70, 16}}) {
    const Matrix vectors = correlated(500, dimension, 1);
    for (const int32_t metric : kMetrics) {
      NOTE(dimension, " components in ", subquantizers, " parts, metric ", metric);
      gpuann_index_options options = short_codes(GPUANN_ON, metric);
      options.subquantizers = subquantizers;
      const Index index = Index::build(context, vectors, options);
      CHECK(index.info().rotated == 1);
      CHECK(every_scan_agrees(device, index, correlated(60, dimension, 2), 5));
      CHECK(every_scan_agrees(device, index, correlated(6, dimension, 2), 5, {}, 3));
    }
  }
}

EVERY_DEVICE_CASE("a rotation is learned at any scale and is undone by reading") {
  const Context context(device);
  const Matrix vectors = correlated(400, 41, 1);
  const Index plain = Index::build(context, vectors, short_codes(GPUANN_OFF));
  for (const float scale : {1e-15F, 1.0F, 1e16F}) {
    NOTE("scale ", scale);
    const Matrix rows = scaled(vectors, scale);
    const Index index = Index::build(context, rows, short_codes(GPUANN_ON));
    CHECK(decoding_error(index, rows) < decoding_error(plain, vectors) / 2);
  }
}

EVERY_DEVICE_CASE("a rotation is learned from residuals that span nothing or little") {
  const Context context(device);
  for (const Matrix& vectors : {filled(16, 40, 3), normal(16, 40, 1)}) {
    const Index index = Index::build(context, vectors, short_codes(GPUANN_ON));
    CHECK(decoding_error(index, vectors) < 0.01);
    CHECK(Index::load(context, index.save()).save() == index.save());
  }
}

DEVICE_CASE("stored vectors and their distances are not rotated") {
  const Matrix vectors = correlated(600, kDimension, 1);
  const Matrix queries = correlated(40, kDimension, 2);
  for (const int32_t metric : {GPUANN_METRIC_L2, GPUANN_METRIC_INNER_PRODUCT}) {
    const Index index =
        Index::build(Context(device), vectors, refined(short_codes(GPUANN_ON, metric)));
    CHECK(index.read(sequence(vectors.rows)).values == vectors.values);
    CHECK(
        BruteForce(metric, vectors, queries, 5).accepts(index.search(queries, 5, {.rerank = 600})));
  }
}

DEVICE_CASE("a bad query or row among rotated ones is still singled out") {
  Index index =
      Index::build(Context(device), correlated(300, kDimension, 1), short_codes(GPUANN_ON));
  Matrix queries = correlated(100, kDimension, 2);
  const Hits before = index.search(queries, 3);
  queries.row(70)[5] = kNaN;
  const Hits after = index.search(queries, 3);
  CHECK(after.counts[70] == 0);
  CHECK(after.slice(0, 70).ids == before.slice(0, 70).ids);
  CHECK(after.slice(71, 29).ids == before.slice(71, 29).ids);
  CHECK(REFUSED(index.add(queries), "row 70"));
}

DEVICE_CASE("a rotation travels with files and copies and encoded rows") {
  const Context context(device);
  const Matrix vectors = correlated(600, 23, 1);
  const Matrix queries = correlated(20, 23, 2);
  for (const auto& options : {short_codes(GPUANN_ON), refined(short_codes(GPUANN_ON))}) {
    const Index index = Index::build(context, vectors, options);
    Index replayed = Index::load(context, index.save(GPUANN_FORMAT_MODEL));
    replayed.add_encoded(index.encode(vectors), sequence(vectors.rows));
    CHECK(replayed.save() == index.save());
    CHECK(index.copy_to(Context("cpu")).save() == index.save());

    const Index from_faiss = Index::load(context, index.save(GPUANN_FORMAT_FAISS));
    CHECK(from_faiss.info().rotated == 1);
    CHECK(from_faiss.search(queries, 5).ids == index.search(queries, 5).ids);
  }
}

DEVICE_CASE("retraining keeps the switch unless it is given another") {
  const Matrix vectors = correlated(600, kDimension, 1);
  Index index(Context(device), kDimension, refined(short_codes(GPUANN_ON)));
  index.add(vectors);
  CHECK(index.info().rotated == 0);
  for (const auto& [rotation, rotated] : {std::pair{0, 1}, {0, 1}, {GPUANN_OFF, 0}, {0, 0}}) {
    index.retrain({.rotation = rotation});
    CHECK(index.info().rotated == rotated);
    CHECK(index.read(sequence(vectors.rows)).values == vectors.values);
    CHECK(index.search(vectors.slice(0, 50), 1).ids == sequence(50));
  }
}

DEVICE_CASE("a rotation does not depend on the threads") {
  const Matrix vectors = correlated(1200, 70, 1);
  const auto model = [&](int32_t threads) {
    return trained(Context(device, {.threads = threads}), vectors, short_codes(GPUANN_ON)).save();
  };
  CHECK(model(1) == model(3));
}

DEVICE_CASE("training a rotation can be stopped at each report") {
  const Matrix vectors = correlated(100, 8, 1);
  Index index(Context(device), 8, short_codes(GPUANN_ON));
  int64_t reports = 0;
  Progress count = [&](int64_t, int64_t) { return ++reports, false; };
  Index(Context(device), 8, short_codes(GPUANN_ON)).train(vectors, reporting_to(count));
  for (int64_t last = 0; last < reports; ++last) {
    Progress stop = [left = last](int64_t, int64_t) mutable { return left-- == 0; };
    CHECK(FAILS(GPUANN_CANCELLED, index.train(vectors, reporting_to(stop))));
    CHECK(index.info().trained == 0);
  }
}

DEVICE_CASE("the memory estimate covers a rotation") {
  const Matrix vectors = correlated(1500, 200, 1);
  const auto options = sized(short_codes(GPUANN_ON));
  const Context context(device, {.scratch_bytes = 16 * kMiB});
  auto estimate = sized<gpuann_memory_estimate>();
  checked(gpuann_estimate_memory, context.get(), 200, &options, vectors.rows, &estimate);
  const gpuann_index_info info = Index::build(context, vectors, options).info();
  CHECK(info.host_bytes <= estimate.host_bytes);
  CHECK(info.gpu_model_bytes + info.gpu_row_bytes <= estimate.gpu_bytes);
  if (!is_gpu(device)) {
    CHECK(context.info().host_peak_bytes <= estimate.host_bytes + estimate.training_bytes);
  }
}

TEST_CASE("a rotation that is no switch is refused") {
  CHECK(REFUSED(Index(Context("cpu"), 8, {.rotation = 2}), "rotation", "2"));
}

TEST_SUITE_END();

}  // namespace gpuann::test
