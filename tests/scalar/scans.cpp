// Scalar codes are scanned as the reference scans them, and their estimates are near the truth.
#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/scalar/judging.hpp"

namespace gpuann::test {
namespace {

gpuann_index_options scalar_codes(int32_t metric, int32_t bits, int32_t lists,
                                  int32_t components = 0) {
  return {.kind = GPUANN_KIND_IVF_SCALAR,
          .metric = metric,
          .lists = lists,
          .bits = bits,
          .components = components};
}

// The mean and the rms of the errors of one query's estimates.
std::pair<double, double> errors_of(const Index& index, const Matrix& rows, const Matrix& query) {
  const Hits estimated = index.search(query, rows.rows, {.probes = kAllProbes});
  const Hits exact = Context("cpu").knn(index.options().metric, rows, query, rows.rows);
  Floats truth(rows.rows);
  for (int64_t i = 0; i < rows.rows; ++i) truth[exact.ids[i]] = exact.distances[i];
  double sum = 0;
  double squares = 0;
  for (int64_t i = 0; i < rows.rows; ++i) {
    const double error = estimated.distances[i] - truth[estimated.ids[i]];
    sum += error, squares += error * error;
  }
  return {sum / rows.rows, std::sqrt(squares / rows.rows)};
}

}  // namespace

TEST_SUITE_BEGIN("scalar scans");

DEVICE_CASE("scalar codes of every width agree with the reference") {
  struct Shape {
    int32_t dimension;
    int32_t components;
  };
  constexpr Shape kShapes[] = {{1, 1},    {3, 2},     {31, 31},  {33, 33},
                               {100, 45}, {129, 129}, {270, 257}};
  const Context context(device);
  int turn = 0;
  for (int32_t bits = 1; bits <= 8; ++bits) {
    for (const int32_t metric : kMetrics) {
      const auto [dimension, components] = kShapes[turn++ % std::size(kShapes)];
      gpuann_index_options options = scalar_codes(metric, bits, 6, components);
      options.second_list = turn % 2 == 0 ? GPUANN_ON : GPUANN_OFF;
      const Matrix rows = clustered(1100, dimension, turn);
      const Index index =
          Index::build(context, rows, options, shuffled(sequence(rows.rows, 5, 3), turn));
      CHECK(scalar_scans_agree(index, rows, clustered(301, dimension, 100 + turn), 10,
                               {.probes = 3}));
    }
  }
}

DEVICE_CASE("scalar scans find from one hit to thousands in long lists and short") {
  const Matrix rows = clustered(6000, 40, 1);
  const Matrix queries = clustered(40, 40, 2);
  for (const int32_t lists : {2, 150}) {
    const Index index =
        Index::build(Context(device), rows, scalar_codes(GPUANN_METRIC_L2, 4, lists, 40));
    for (const int64_t k : {1, 100, 2500, 7000})
      CHECK(scalar_scans_agree(index, rows, queries, k, {.probes = lists * 2 / 3}));
  }
}

DEVICE_CASE("scalar scans keep to a filter") {
  const Context context(device);
  const Matrix rows = clustered(5000, 48, 1);
  for (const int32_t second_list : {GPUANN_OFF, GPUANN_ON}) {
    gpuann_index_options options = scalar_codes(GPUANN_METRIC_L2, 2, 8, 48);
    options.second_list = second_list;
    const Index index = Index::build(context, rows, options);
    for (const Ids& allowed : {sequence(2500, 1, 2), sequence(700, 4000), sequence(7, 3, 600)}) {
      const Filter filter(context, GPUANN_FILTER_ALLOW_IDS, allowed);
      CHECK(scalar_scans_agree(index, rows, clustered(60, 48, 2), 10,
                               {.probes = 8, .filter = filter.get()}));
    }
  }
}

DEVICE_CASE("scalar codes take the largest dimension") {
  const int32_t dimension = limits().max_dimension;
  const Matrix rows = low_rank(150, dimension, 1, 8);
  const Matrix queries = low_rank(3, dimension, 2, 8);
  const Index index = Index::build(Context(device), rows, scalar_codes(GPUANN_METRIC_L2, 8, 2, 40));
  CHECK(scalar_scans_agree(index, rows, queries, 5, {.probes = 2}));
  CHECK(BruteForce(GPUANN_METRIC_L2, rows, queries, 10).recall_of(index.search(queries, 10)) >=
        0.9);
}

DEVICE_CASE("scalar codes take rows of any scale and offset") {
  const Context context(device);
  for (const auto& [scale, offset] :
       {std::pair{1e-15F, 0.0F}, {1e15F, 0.0F}, {1.0F, 1e4F}, {1e-3F, -50.0F}}) {
    for (const int32_t metric : {GPUANN_METRIC_L2, GPUANN_METRIC_INNER_PRODUCT}) {
      NOTE("scale ", scale, ", offset ", offset);
      const Matrix rows = scaled(low_rank(1500, 100, 1, 12), scale, offset);
      const Matrix queries =
          scaled(low_rank(40, 100, 2, 12), scale, metric == GPUANN_METRIC_L2 ? offset : 0);
      const Index index = Index::build(context, rows, scalar_codes(metric, 8, 8));
      if (metric == GPUANN_METRIC_L2 || offset == 0)
        CHECK(scalar_scans_agree(index, rows, queries, 10, {.probes = 4}));
      CHECK(BruteForce(metric, rows, queries, 10).recall_of(index.search(queries, 10)) >= 0.85);
    }
  }
}

DEVICE_CASE("scalar codes tell apart the rows of tight clusters that lie far apart") {
  for (const float spread : {1e-2F, 1e-4F}) {
    NOTE("spread ", spread);
    const Matrix rows = clustered(6000, 64, 1, 8, spread);
    const Matrix queries = clustered(200, 64, 2, 8, spread);
    const Index index =
        Index::build(Context(device), rows, {.kind = GPUANN_KIND_AUTO, .lists = 32});
    const BruteForce truth(GPUANN_METRIC_L2, rows, queries, 10);
    CHECK(truth.recall_of(index.search(queries, 10, {.probes = 8})) >= 0.9);
    CHECK(truth.recall_of(index.search_in_batches(queries, 16, 10)) >= 0.9);
  }
}

TEST_CASE("a few queries choose the reference's lists from centroids in bytes") {
  const Context context("cpu", {.threads = 3});
  const Filter filter(context, GPUANN_FILTER_ALLOW_IDS, sequence(1100, 0, 2));
  struct Spread {
    float within;
    float scale;
    float offset;
  };
  for (const Spread spread :
       {Spread{0.5F, 1, 0}, {1e-4F, 1, 100}, {0, 1, 0}, {1, 1e-21F, 0}, {1, 8e17F, 0}}) {
    for (const int32_t metric : {GPUANN_METRIC_L2, GPUANN_METRIC_INNER_PRODUCT}) {
      NOTE(metric_name(metric), ", spread ", spread.within, ", scale ", spread.scale);
      const Matrix all =
          scaled(clustered(2208, 70, 1, 10, spread.within), spread.scale, spread.offset);
      const Index index =
          Index::build(context, all.slice(8, 2200), scalar_codes(metric, 1, 501, 8));
      const Index reference = index.copy_to(Context("cpu:reference"));
      const Matrix queries = all.slice(0, 8);
      for (const gpuann_search_options options : {gpuann_search_options{.probes = 1},
                                                  {.probes = 40},
                                                  {.probes = 7, .filter = filter.get()}}) {
        const int64_t k = options.filter != nullptr ? 1 : 2200;
        const auto rows_met = [&](const Index& searched, int64_t batch) {
          Ids met;
          const gpuann_search_report report = report_of([&](const Call& call) {
            met = searched.search(queries.slice(0, batch), k, options, call).ids;
          });
          return k == 1 ? Ids{report.rows_scanned} : sorted(met);
        };
        for (const int64_t batch : {1, 7})
          CHECK(rows_met(index, batch) == rows_met(reference, batch));
      }
    }
  }
}

TEST_CASE("the CPU gives scalar codes the same scores in any batch and by either scan") {
  const Matrix rows = clustered(3000, 150, 1);
  const Matrix queries = clustered(50, 150, 2);
  for (const int32_t bits : {1, 2, 3, 4, 8}) {
    const Index index = Index::build(Context("cpu", {.threads = 3}), rows,
                                     scalar_codes(GPUANN_METRIC_L2, bits, 4, 150));
    const Hits expected = index.search(queries, 20, {.probes = 3, .scan = GPUANN_SCAN_LIST_MAJOR});
    CHECK(same_bytes(index.search_in_batches(queries, 1, 20, {.probes = 3}), expected));
  }
}

EVERY_DEVICE_CASE("the estimates of scalar codes have no bias and improve with each bit") {
  const Matrix rows = normal(1500, 96, 1);
  const Matrix query = normal(1, 96, 2);
  for (const int32_t metric : kMetrics) {
    double coarser = kInfinity;
    for (int32_t bits = 1; bits <= 7; ++bits) {
      NOTE(metric_name(metric), ", ", bits, " bits");
      const auto [mean, rms] = errors_of(
          Index::build(Context(device), rows, scalar_codes(metric, bits, 3, 96)), rows, query);
      CHECK(std::abs(mean) < 0.15 * rms);
      CHECK(rms < 0.75 * coarser);
      coarser = rms;
    }
  }
}

EVERY_DEVICE_CASE("rows that equal their centroids get their true distances from scalar codes") {
  for (const int32_t bits : {0, 1, 8}) {
    for (const int32_t metric : {GPUANN_METRIC_L2, GPUANN_METRIC_INNER_PRODUCT}) {
      const Matrix rows = filled(1200, 100, 2);
      const Index index = Index::build(Context(device), rows, scalar_codes(metric, bits, 1));
      const Hits hits = index.search(filled(1, 100, 3), 3);
      CHECK(hits.ids == Ids{0, 1, 2});
      CHECK(hits.distances[2] == doctest::Approx(metric == GPUANN_METRIC_L2 ? 100 : 600));
      CHECK(index.read({7}).values == Floats(100, 2));
    }
  }
}

EVERY_DEVICE_CASE("a residual whose square overflows is coded and saved") {
  const float huge = 0.9F * std::sqrt(std::numeric_limits<float>::max() / 4);
  const Context context(device);
  Matrix rows = filled(20, 4, huge);
  Index index = Index::build(context, rows, scalar_codes(GPUANN_METRIC_L2, 4, 1));
  index.add(filled(1, 4, -huge));
  const Hits hits = Index::load(context, index.save()).search(rows.slice(0, 1), 21);
  CHECK(hits.ids == sequence(21));
  CHECK(hits.distances[19] == 0);
}

DEVICE_CASE("stored bytes give their own exact distances") {
  const Context context(device);
  for (const int32_t dimension : {1, 30, 67}) {
    for (const int32_t kind : {GPUANN_KIND_FLAT, GPUANN_KIND_AUTO}) {
      Matrix rows = clustered(900, dimension, 1);
      std::ranges::fill(rows.row(5), 0);
      const Matrix queries = clustered(30, dimension, 2);
      const Index built =
          Index::build(context, rows, {.kind = kind, .vector_type = GPUANN_TYPE_I8});
      const Index index = Index::load(context, built.save());
      CHECK(index.info().vector_bytes == 4 + (dimension + 3) / 4 * 4);
      const Matrix kept = index.read(sequence(rows.rows));
      int64_t wrong = 0;
      for (int64_t i = 0; i < rows.rows; ++i) {
        const float step =
            std::abs(std::ranges::max(rows.row(i), {}, [](float x) { return std::abs(x); })) / 127;
        for (int32_t j = 0; j < dimension; ++j)
          wrong += std::abs(kept.row(i)[j] - rows.row(i)[j]) <= 0.501F * step ? 0 : 1;
      }
      CHECK(wrong == 0);
      const BruteForce truth(GPUANN_METRIC_L2, kept, queries, 5);
      CHECK(truth.accepts(index.search(queries, 5, {.recall = 1})));
      CHECK(truth.accepts(index.search(queries, 5, {.probes = kAllProbes, .rerank = 300})));
    }
  }
}

DEVICE_CASE("unit vectors that bytes round badly still load") {
  Matrix rows = filled(2, 4000, 0.0039F);
  rows.row(0)[0] = 1;
  const Context context(device);
  const Index index = Index::build(
      context, rows,
      {.kind = GPUANN_KIND_FLAT, .metric = GPUANN_METRIC_COSINE, .vector_type = GPUANN_TYPE_I8});
  CHECK(Index::load(context, index.save()).search(rows, 1).ids == Ids{0, 1});
}

TEST_SUITE_END();

}  // namespace gpuann::test
