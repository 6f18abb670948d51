// The rounds of a search that names no probes: what they find, what they cost, and where their
// queries and hits may lie.
#include "tests/support/rounds.hpp"

#include <map>

#include "tests/recall/measuring.hpp"
#include "tests/support/threads.hpp"

namespace gpuann::test {
namespace {

// A GPU leaves lists out only where there are many lists and many queries.
constexpr int32_t kManyLists = 1024;
constexpr int64_t kManyQueries = 1500;
constexpr int64_t kTenants = 100;
constexpr int32_t kOddDimension = 15;

// Row i belongs to tenant i % kTenants.
const Matrix& tenants_rows() {
  static const Matrix rows = clustered(20'000, kOddDimension, 1, kTenants, 0.4F);
  return rows;
}

// Like the rows and unlike them, in no order.
Matrix mixed_queries(int64_t count = kManyQueries) {
  Matrix queries = clustered(count / 2, kOddDimension, 2, kTenants, 0.4F);
  queries.append(normal(count - count / 2, kOddDimension, 3));
  return queries.gather(shuffled(sequence(count), 4));
}

Index of_many_lists(const Context& context, int32_t metric, int32_t refine,
                    const gpuann_index_options& holding = {}) {
  static std::map<std::pair<int32_t, int32_t>, Bytes> saved;
  Bytes& file = saved[{metric, refine}];
  if (file.empty()) {
    const gpuann_index_options options{.metric = metric,
                                       .lists = kManyLists,
                                       .subquantizers = 5,
                                       .bits = 6,
                                       .refine = refine,
                                       .rotation = GPUANN_OFF};
    file = built_for(Context("cpu"), tenants_rows(), options, 10'000).save();
  }
  return Index::load(context, file, holding);
}

Hits by_every_list(const Index& index, const Matrix& queries, int64_t k,
                   const gpuann_filter* filter = nullptr) {
  return index.search(queries, k, {.probes = kAllProbes, .rerank = GPUANN_OFF, .filter = filter});
}

struct Reported {
  Reported(const Index& index, const Matrix& queries, int64_t k,
           const gpuann_search_options& options = {}, const Call& how = {})
      : report(report_of([&](const Call& call) { hits = index.search(queries, k, options, call); },
                         how)) {}

  Hits hits;
  gpuann_search_report report;
};

std::vector<Call> placements_on(const std::string& device) {
  return is_gpu(device) ? every_placement() : std::vector<Call>(1);
}

}  // namespace

TEST_SUITE_BEGIN("rounds");

DEVICE_CASE("rounds leave lists out and keep the recall of the codes") {
  const Matrix queries = mixed_queries();
  for (const int32_t metric : kMetrics) {
    const Index index = of_many_lists(Context(device), metric, GPUANN_OFF);
    for (const int64_t k : {1, 10}) {
      NOTE(metric_name(metric));
      const Reported search(index, queries, k);
      CHECK(reaches(kPromised, search.hits, by_every_list(index, queries, k), metric));
      CHECK(search.report.probes < queries.rows * kManyLists * 3 / 4);
      CHECK(search.report.rows_reranked + search.report.exact_scans == 0);
    }
  }
}

DEVICE_CASE("recall holds under each metric for any k") {
  for (const int32_t metric : kMetrics) {
    const Index index = of_many_lists(Context(device), metric, GPUANN_ON);
    for (const int64_t k : {1, 10, 1000})
      check_recall(index, tenants_rows(), mixed_queries(k < 1000 ? 300 : 20), k);
  }
}

DEVICE_CASE("recall holds under any filter") {
  const Context context(device);
  const Matrix& vectors = tenants_rows();
  const Matrix queries = mixed_queries(400);
  const auto tenants = [&](int64_t count) {
    Ids ids = sequence(vectors.rows);
    std::erase_if(ids, [&](int64_t id) { return id % kTenants >= count; });
    return ids;
  };
  const auto at_random = [&](int64_t count) {
    Ids ids = shuffled(sequence(vectors.rows), 1);
    ids.resize(count);
    return sorted(ids);
  };
  const Index refined = of_many_lists(context, GPUANN_METRIC_L2, GPUANN_ON);
  const Index coded = of_many_lists(context, GPUANN_METRIC_L2, GPUANN_OFF);
  for (const Ids& allowed :
       {tenants(30), tenants(2), at_random(10'000), at_random(3000), at_random(7)}) {
    const Filter filter(context, GPUANN_FILTER_ALLOW_IDS, allowed);
    const Index flat =
        Index::build(context, vectors.gather(allowed), {.kind = GPUANN_KIND_FLAT}, allowed);
    for (const Index* index : {&refined, &coded}) {
      NOTE(allowed.size(), " allowed of ", describe(*index));
      const Hits truth = index == &refined ? flat.search(queries, 10)
                                           : by_every_list(coded, queries, 10, filter.get());
      const gpuann_search_options options{.filter = filter.get()};
      CHECK(reaches(kPromised, index->search(queries, 10, options), truth, GPUANN_METRIC_L2));
      CHECK(reaches(kPromised, index->search_in_batches(queries.slice(0, 100), 1, 10, options),
                    truth, GPUANN_METRIC_L2));
    }
  }
}

DEVICE_CASE("recall holds however the index is held") {
  const Matrix queries = mixed_queries(is_gpu(device) ? kManyQueries : 300);
  const Hits truth = Context("cpu").knn(GPUANN_METRIC_L2, tenants_rows(), queries, 10);
  const std::string twice = text(device, ",", device);
  for (const Layout& layout :
       {Layout{device, {.vector_storage = GPUANN_VECTORS_HOST}},
        {device, {.scoring_type = GPUANN_TYPE_F32, .id_storage = GPUANN_IDS_HOST}},
        {twice, {.distribution = GPUANN_DISTRIBUTION_SHARDS}},
        {twice, {.distribution = GPUANN_DISTRIBUTION_REPLICAS}}}) {
    const Index index =
        of_many_lists(Context(layout.devices), GPUANN_METRIC_L2, GPUANN_ON, layout.options);
    NOTE(describe(index), ", distribution ", layout.options.distribution);
    CHECK(reaches(kPromised, index.search(queries, 10), truth, GPUANN_METRIC_L2));
    CHECK(reaches(kPromised, index.search_in_batches(queries.slice(0, 200), 4, 10), truth,
                  GPUANN_METRIC_L2));
    CHECK(reaches(kPromised, index.search(queries, 10, {.rerank = GPUANN_OFF}),
                  by_every_list(index, queries, 10), GPUANN_METRIC_L2));
  }
  const Index halves =
      built_for(Context(device), tenants_rows(),
                {.lists = 100, .refine = GPUANN_ON, .vector_type = GPUANN_TYPE_F16}, 3000);
  check_recall(halves, tenants_rows(), queries.slice(0, 200), 10);
}

TEST_CASE("cuda: merged queries that need later rounds keep their recall") {
  constexpr int64_t kThreads = 24;
  constexpr int64_t kEach = 50;
  const Matrix queries = mixed_queries(kThreads * kEach);
  const Index index = of_many_lists(Context("cuda"), GPUANN_METRIC_L2, GPUANN_OFF);
  std::vector<Hits> found(kThreads);
  on_threads(kThreads, [&](int64_t thread) {
    found[thread] =
        index.search_in_batches(queries.slice(thread * kEach, kEach), 1 + thread % 2, 10);
  });
  Hits all;
  for (const Hits& each : found) all.append(each);
  CHECK(reaches(kPromised, all, by_every_list(index, queries, 10), GPUANN_METRIC_L2));
}

TEST_CASE("cuda: vectors on the host are read only while the hits are in doubt") {
  const Matrix rows = clustered(40'000, 67, 1, 400);
  const Matrix queries = clustered(24, 67, 2, 400);
  for (const int32_t type : {GPUANN_TYPE_F32, GPUANN_TYPE_F16, GPUANN_TYPE_I8}) {
    const Index index = Index::build(Context("cuda"), rows,
                                     {.kind = GPUANN_KIND_AUTO,
                                      .bits = 8,
                                      .vector_type = type,
                                      .vector_storage = GPUANN_VECTORS_HOST,
                                      .components = 67});
    Hits hits;
    const auto read_at = [&](double recall) {
      return report_of([&](const Call& call) {
               hits = index.search(queries, 10, {.recall = recall}, call);
             })
          .rows_reranked;
    };
    const int64_t all = read_at(0.951);
    CHECK(read_at(0.95) < all);
    const Hits exact = index.search(queries, 10, {.recall = 1});
    CHECK(reaches(kPromised, hits, exact, GPUANN_METRIC_L2));
    for (size_t slot = 0; slot < hits.ids.size(); ++slot) {
      if (hits.ids[slot] == exact.ids[slot]) REQUIRE(hits.distances[slot] == exact.distances[slot]);
    }
  }
}

DEVICE_CASE("a lower recall takes less work and each is met") {
  const Matrix queries = mixed_queries();
  const Index index = of_many_lists(Context(device), GPUANN_METRIC_L2, GPUANN_OFF);
  const Hits truth = by_every_list(index, queries, 10);
  int64_t rows_before = 0;
  for (const double recall : {0.9, 0.99, 1.0}) {
    NOTE("recall ", recall);
    const Reported search(index, queries, 10, {.recall = recall});
    CHECK(reaches(std::min(recall, 0.995), search.hits, truth, GPUANN_METRIC_L2));
    CHECK(search.report.rows_scanned > rows_before);
    rows_before = search.report.rows_scanned;
  }
  CHECK(rows_before == queries.rows * tenants_rows().rows);
}

DEVICE_CASE("a search gives k hits whenever there are k rows") {
  const Matrix queries = mixed_queries(600);
  for (const int32_t refine : {GPUANN_OFF, GPUANN_ON}) {
    for (const std::string& devices : {device, text(device, ",", device, ",", device)}) {
      Index index = of_many_lists(Context(devices), GPUANN_METRIC_INNER_PRODUCT, refine,
                                  {.distribution = GPUANN_DISTRIBUTION_SHARDS});
      for (const int64_t rows : {2000, 150, 2, 0}) {  // the last two leave shards empty
        index.remove(sequence(tenants_rows().rows - rows, rows));
        NOTE(devices, ": ", describe(index));
        const Hits hits = index.search(queries, 200);
        CHECK(hits.counts == Ids(queries.rows, std::min<int64_t>(rows, 200)));
        CHECK(well_formed(hits, GPUANN_METRIC_INNER_PRODUCT));
        CHECK(index.search(queries.slice(0, 1), 2001).counts == Ids{rows});
      }
    }
  }
}

// Zero queries are bad under cosine. They are settled at once, and so leave gaps among the others.
DEVICE_CASE("wider rounds take any element type and placement and leave bad queries out") {
  const Index index = of_many_lists(Context(device), GPUANN_METRIC_COSINE, GPUANN_OFF);
  for (const int32_t type : {GPUANN_TYPE_F32, GPUANN_TYPE_BF16, GPUANN_TYPE_I8}) {
    NOTE(type_name(type));
    // A prime, so that the probes do not divide evenly by chance.
    const Matrix queries = with_zero_rows(fitted_to(mixed_queries(3 * 499), type));
    const Reported search(index, queries, 30);
    CHECK(reaches(kPromised, search.hits, by_every_list(index, queries, 30), GPUANN_METRIC_COSINE));
    CHECK(search.report.probes % (queries.rows * 2 / 3) != 0);  // some went on, and some did not
    for (const Call& call : placements_on(device)) {
      NOTE(describe(call));
      CHECK(same_bytes(index.search(queries, 30, {}, call), search.hits));
    }
  }
}

DEVICE_CASE("a last exact round takes any element type and placement") {
  const UselessCodes useless;
  const Context context(device);
  const Index index = Index::load(context, useless.saved);
  const Index flat = Index::build(context, useless.vectors,
                                  {.kind = GPUANN_KIND_FLAT, .metric = GPUANN_METRIC_COSINE});
  for (const int32_t type : kTypes) {
    const Matrix queries = UselessCodes::queries(type);
    const Hits expected = index.search(queries, UselessCodes::kHits);
    CHECK(expected.ids == flat.search(queries, UselessCodes::kHits).ids);
    for (const Call& call : placements_on(device)) {
      NOTE(type_name(type), "; ", describe(call));
      const Reported search(index, queries, UselessCodes::kHits, {}, call);
      CHECK(UselessCodes::went_on(search.report));
      CHECK(same_bytes(search.hits, expected));
    }
  }

  const Matrix queries = UselessCodes::queries();
  const Hits expected = index.search(queries, UselessCodes::kHits);
  Hits uncounted{expected.k, Ids(expected.ids.size()), Floats(expected.ids.size()),
                 expected.counts};
  checked(gpuann_index_search, index.get(), queries.values.data(), GPUANN_TYPE_F32, queries.rows,
          uncounted.k, nullptr, uncounted.ids.data(), uncounted.distances.data(), nullptr, nullptr);
  CHECK(same_bytes(uncounted, expected));
}

DEVICE_CASE("rounds keep to a small scratch and can be cancelled") {
  const Context context(device, {.scratch_bytes = 16 * kMiB});
  const Index index = of_many_lists(context, GPUANN_METRIC_COSINE, GPUANN_OFF);
  const Matrix queries = with_zero_rows(mixed_queries(6000));
  const Hits truth = by_every_list(index, queries, 30);
  gpuann_cancel_token token{};
  Call call = all_in(is_gpu(device) ? Memory::gpu : Memory::host);
  call.options.cancel = &token;
  CHECK(reaches(kPromised, index.search(queries, 30, {}, call), truth, GPUANN_METRIC_COSINE));
  CHECK(context.info().gpu_scratch_bytes <= 16 * kMiB);

  Progress cancel = [&](int64_t, int64_t) { return gpuann_cancel(&token), false; };
  call = reporting_to(cancel);
  call.options.cancel = &token;
  CHECK(FAILS(GPUANN_CANCELLED, index.search(queries, 30, {}, call)));
  CHECK(reaches(kPromised, index.search(queries.slice(0, 300), 30), truth, GPUANN_METRIC_COSINE));
}

DEVICE_CASE("a report counts fixed probes and exact scans") {
  constexpr int64_t kRows = 2000;
  constexpr int64_t kQueries = 50;
  const Matrix vectors = clustered(kRows, 8, 1);
  const Matrix queries = clustered(kQueries, 8, 2);
  const Context context(device);
  const Index index = built_for(context, vectors, {.lists = 8, .bits = 4, .refine = GPUANN_ON});
  const Index flat = Index::build(context, vectors, {.kind = GPUANN_KIND_FLAT});
  const Index replicas = index.copy_to(Context(text(device, ",", device)),
                                       {.distribution = GPUANN_DISTRIBUTION_REPLICAS});
  const Filter filter(context, GPUANN_FILTER_ALLOW_IDS, sequence(700));
  const auto each = [&](const Index& in, const gpuann_search_options& options) {
    const gpuann_search_report report = Reported(in, queries, 5, options).report;
    Ids figures = {report.probes, report.rows_scanned, report.rows_reranked, report.exact_scans};
    for (int64_t& figure : figures) figure = figure % kQueries == 0 ? figure / kQueries : -figure;
    return figures;
  };
  for (const Index* in : {&index, &replicas}) {
    CHECK(each(*in, {.probes = 99, .rerank = 30}) == Ids{8, kRows, 30, 0});
    CHECK(each(*in, {.probes = 8, .rerank = GPUANN_OFF}) == Ids{8, kRows, 0, 0});
    CHECK(each(*in, {.recall = 1}) == Ids{0, kRows, 0, 1});
  }
  CHECK(each(index, {.filter = filter.get(), .recall = 1}) == Ids{0, 700, 0, 1});
  CHECK(each(flat, {}) == Ids{0, kRows, 0, 1});
  CHECK(each(flat, {.filter = filter.get()}) == Ids{0, 700, 0, 1});

  // With one probe and room for every row, the hits are the rows that were scanned.
  const Reported one(index, queries, kRows, {.probes = 1, .rerank = GPUANN_OFF});
  CHECK(one.report.probes == kQueries);
  CHECK(one.report.rows_scanned == std::ssize(without(one.hits.ids, {-1})));
}

DEVICE_CASE("recall 1 gives the bytes of a flat index") {
  const Matrix vectors = clustered(9000, 67, 1);
  const Matrix queries = with_zero_rows(clustered(500, 67, 2));
  const std::string twice = text(device, ",", device);
  for (const Layout& layout :
       {Layout{device, {.metric = GPUANN_METRIC_L2}},
        {device,
         {.metric = GPUANN_METRIC_COSINE,
         .vector_type = GPUANN_TYPE_F16,
         .vector_storage = GPUANN_VECTORS_HOST}},
        {twice,
         {.metric = GPUANN_METRIC_INNER_PRODUCT, .distribution = GPUANN_DISTRIBUTION_SHARDS}}}) {
    const Context context(layout.devices);
    gpuann_index_options options = layout.options;
    options.kind = GPUANN_KIND_FLAT;
    Index flat = Index::build(context, vectors, options);
    options = layout.options;
    options.lists = 30, options.bits = 4, options.refine = GPUANN_ON;
    Index index = built_for(context, vectors, options, 600);
    const Filter most(context, GPUANN_FILTER_DENY_BITS, sequence(300, 0, 30));
    const Filter few(context, GPUANN_FILTER_ALLOW_IDS, sequence(400, 1, 20));
    for (const bool changed : {false, true}) {
      for (const gpuann_filter* filter :
           std::vector<const gpuann_filter*>{nullptr, most.get(), few.get()}) {
        for (const int64_t count : {1, 3, 500}) {
          NOTE(describe(index), changed ? ", changed" : "", filter != nullptr ? ", filtered" : "");
          const Matrix asked = queries.slice(0, count);
          CHECK(same_bytes(index.search(asked, 10, {.filter = filter, .recall = 1}),
                           flat.search(asked, 10, {.filter = filter})));
        }
      }
      for (Index* each : {&index, &flat}) {
        each->remove(sequence(700, 2, 7));
        each->upsert(clustered(2000, 67, 3, 2), sequence(2000, 5000, 3));
      }
    }
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
