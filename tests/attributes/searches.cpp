// Searches in which each query has a predicate.
#include <algorithm>
#include <chrono>

#include "tests/support/attributes.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/threads.hpp"

namespace gpuann::test {
namespace {

// Rows in clusters. Attribute 0 is one of 100 tenants, attribute 1 the row's cluster, and attribute
// 2 its rank in a random order.
struct Service {
  static constexpr int64_t kTenants = 100;
  static constexpr int64_t kClusters = 20;
  static constexpr int32_t kDimension = 16;

  Service(const std::string& devices, int64_t rows, gpuann_index_options options)
      : context(devices),
        vectors(clustered(rows, kDimension, 1, kClusters)),
        ids(sequence(rows)),
        index(nullptr) {
    const Ids ranks = shuffled(ids, 1);
    for (const int64_t id : ids)
      tuples.push_back({ranks[id] % kTenants, id % kClusters, ranks[id]});
    options.attributes = 3;
    index = Index(context, kDimension, options);
    index.train(vectors.slice(0, std::min<int64_t>(rows, 40 * std::max(options.lists, 8))));
    add_tuples(index, vectors, ids, tuples);
  }

  Hits search(const Matrix& queries, int64_t k, const std::vector<Predicate>& predicates,
              gpuann_search_options options = {}, const Call& call = {}) const {
    const Predicates made(context, predicates);
    options.predicates = made.get();
    return index.search(queries, k, options, call);
  }

  BruteForce truth(const Matrix& queries, int64_t k, const Predicate& predicate) const {
    const Ids passed = passing(predicate, ids, tuples);
    return {index.options().metric, vectors.gather(passed), queries, k, passed};
  }

  Context context;
  Matrix vectors;
  Ids ids;
  Tuples tuples;
  Index index;
};

Predicate of_tenant(int64_t tenant) {
  return {{0, GPUANN_COMPARE_EQUAL, tenant % Service::kTenants}};
}

std::vector<Predicate> tenant_for_each(int64_t queries) {
  std::vector<Predicate> predicates(queries);
  for (int64_t query = 0; query < queries; ++query) predicates[query] = of_tenant(7 * query);
  return predicates;
}

// From none of the rows to most, at random and by cluster.
std::vector<Predicate> of_every_share(int64_t rows) {
  return {{{0, GPUANN_COMPARE_EQUAL, -1}},
          {{2, GPUANN_COMPARE_LESS, 3}},
          of_tenant(5),
          {{0, GPUANN_COMPARE_IN, 0, sequence(30, 1, 3)}},
          {{1, GPUANN_COMPARE_EQUAL, 3}},
          {{1, GPUANN_COMPARE_GREATER_OR_EQUAL, 4}, {1, GPUANN_COMPARE_LESS, 9}},
          {{2, GPUANN_COMPARE_LESS, rows / 10}},
          {{1, GPUANN_COMPARE_NOT_IN, 0, {0, 7}}, {0, GPUANN_COMPARE_NOT_EQUAL, 9}},
          {}};
}

}  // namespace

TEST_SUITE_BEGIN("predicates");

EVERY_DEVICE_CASE("a row passes a predicate as it would in SQL") {
  constexpr int64_t kRows = 300;
  const Context context(device);
  Random random(1);
  const Tuples tuples = random_tuples(kRows, GPUANN_MAX_ATTRIBUTES, random);
  Index index(context, 2, {.kind = GPUANN_KIND_FLAT, .attributes = GPUANN_MAX_ATTRIBUTES});
  add_tuples(index, normal(kRows, 2, 1), sequence(kRows), tuples);
  std::vector<Predicate> predicates(2000);
  for (Predicate& each : predicates) each = random_predicate(GPUANN_MAX_ATTRIBUTES, random);
  const Hits hits = index.search(normal(2000, 2, 2), kRows,
                                 {.predicates = Predicates(context, predicates).get()});
  CHECK(keeps_to(hits, predicates, sequence(kRows), tuples));
}

// Naming a scan sends the predicates that many rows pass to a mask, or to a test in the scan.
EVERY_DEVICE_CASE("each query gets k hits that pass its predicate whichever way it goes") {
  constexpr int64_t kRows = 1500;
  const Matrix queries = clustered(27, Service::kDimension, 2);
  std::vector<Predicate> predicates;
  for (int64_t i = 0; i < queries.rows; ++i) predicates.push_back(of_every_share(kRows)[i % 9]);
  for (const Layout& layout : every_layout(device)) {
    const Service service(layout.devices, kRows, layout.options);
    const Filter even(service.context, GPUANN_FILTER_ALLOW_IDS, sequence(kRows / 2, 0, 2));
    Tuples of_even;
    for (int64_t id = 0; id < kRows; id += 2) of_even.push_back(service.tuples[id]);
    const int32_t metric = service.index.options().metric;
    for (const int32_t scan : {0, GPUANN_SCAN_LIST_MAJOR, GPUANN_SCAN_QUERY_MAJOR}) {
      NOTE(scan_name(scan), " scan of ", describe(service.index));
      const Hits narrow = service.search(queries, 150, predicates, {.probes = 1, .scan = scan});
      CHECK(well_formed(narrow, metric));
      CHECK(keeps_to(narrow, predicates, service.ids, service.tuples));

      const Hits filtered = service.search(queries, 10, predicates,
                                           {.scan = scan, .filter = even.get(), .recall = 0.9});
      CHECK(well_formed(filtered, metric));
      CHECK(keeps_to(filtered, predicates, sequence(kRows / 2, 0, 2), of_even));

      if (service.index.info().vector_bytes != Service::kDimension * sizeof(float)) continue;
      const Hits exact = service.search(queries, 10, predicates,
                                        {.probes = kAllProbes, .rerank = kRows, .scan = scan});
      for (int64_t query = 1; query < 9; ++query) {
        CHECK(service.truth(queries.slice(query, 1), 10, predicates[query])
                  .accepts(exact.slice(query, 1)));
      }
    }
  }
}

DEVICE_CASE("without stored vectors a predicate finds the best codes that pass") {
  const Matrix queries = clustered(20, Service::kDimension, 2);
  for (const gpuann_index_options& options :
       {gpuann_index_options{.lists = 8, .bits = 4},
        {.kind = GPUANN_KIND_IVF_SCALAR, .lists = 8, .bits = 4, .second_list = GPUANN_ON}}) {
    const Service service(device, 3000, options);
    for (const Predicate& predicate : {of_tenant(3), {{2, GPUANN_COMPARE_LESS, 1000}}}) {
      const Filter same(service.context, GPUANN_FILTER_ALLOW_IDS,
                        passing(predicate, service.ids, service.tuples));
      const Hits expected =
          service.index.search(queries, 10, {.probes = kAllProbes, .filter = same.get()});
      const Hits hits = service.search(queries, 10, {predicate}, {.probes = kAllProbes});
      size_t missed = 0;  // since scans round differently
      for (int64_t i = 0; i < queries.rows; ++i)
        missed += without(expected.ids_of(i), hits.ids_of(i)).size();
      CHECK(missed <= hits.ids.size() / 20);
    }
  }
}

DEVICE_CASE("predicates hold the recall however few rows pass and however far they lie") {
  constexpr int64_t kRows = 20'000;
  const Matrix queries = clustered(100, Service::kDimension, 2);
  const Service service(device, kRows, {.kind = GPUANN_KIND_AUTO, .lists = 128});
  for (const Predicate& predicate : of_every_share(kRows)) {
    if (passing(predicate, service.ids, service.tuples).empty()) continue;
    const BruteForce truth = service.truth(queries, 10, predicate);
    for (const int32_t scan : {0, GPUANN_SCAN_LIST_MAJOR, GPUANN_SCAN_QUERY_MAJOR}) {
      NOTE(spelled(predicate), " by the ", scan_name(scan), " scan");
      const Hits hits = service.search(queries, 10, {predicate}, {.scan = scan});
      CHECK(keeps_to(hits, {predicate}, service.ids, service.tuples));
      CHECK(truth.recall_of(hits) >= 0.95);
    }
    const Predicates made(service.context, {predicate});
    CHECK(truth.recall_of(
              service.index.search_in_batches(queries, 1, 10, {.predicates = made.get()})) >= 0.95);
    CHECK(truth.accepts(service.search(queries, 10, {predicate}, {.recall = 1})));
  }
}

// So many rows are judged by a sample, which must hear of changes.
TEST_CASE("cuda: a predicate that once passed many rows finds the few that are left") {
  constexpr int64_t kRows = 150'000;
  Service service("cuda", kRows, {.kind = GPUANN_KIND_AUTO, .lists = 64});
  const Predicate wide{{2, GPUANN_COMPARE_LESS, kRows / 3}};
  const Ids passed = passing(wide, service.ids, service.tuples);
  const Matrix queries = clustered(300, Service::kDimension, 2, Service::kClusters);
  CHECK(keeps_to(service.search(queries, 10, {wide}), {wide}, service.ids, service.tuples));
  const auto middle = passed.begin() + std::ssize(passed) / 2;
  service.index.remove({passed.begin() + 7, middle});
  set_tuples(service.index, {middle, passed.end()}, Tuples(passed.end() - middle, {0, 0, kRows}),
             0b100);
  CHECK(same_bytes(service.search(queries, 10, {wide}, {.rerank = GPUANN_OFF}),
                   service.search(queries, 10, {wide}, {.recall = 1})));
  for (const int64_t count : {1, 300}) {
    const Hits hits = service.search(queries.slice(0, count), 10, {wide});
    for (int64_t query = 0; query < count; ++query)
      REQUIRE(sorted(without(hits.ids_of(query), {-1})) == Ids(passed.begin(), passed.begin() + 7));
  }
}

DEVICE_CASE("a small tenant costs only its own rows") {
  constexpr int64_t kRows = 10'000;
  const Service service(device, kRows, {.kind = GPUANN_KIND_AUTO, .lists = 32});
  const Matrix queries = clustered(300, Service::kDimension, 2);
  const gpuann_search_report report = report_of(
      [&](const Call& call) { service.search(queries, 10, tenant_for_each(300), {}, call); });
  CHECK(report.probes == 0);
  CHECK(report.exact_scans == 300);
  CHECK(report.rows_scanned == 300 * kRows / Service::kTenants);
}

// Progress and the limits of range search both cut a batch into pieces.
DEVICE_CASE("each query keeps its own predicate in a long batch and beside bad ones") {
  constexpr int64_t kQueries = 5000;
  const Service service(text(device, ",", device), 400,
                        {.kind = GPUANN_KIND_IVF_SCALAR, .lists = 4, .bits = 4});
  Matrix queries = clustered(kQueries, Service::kDimension, 2);
  const std::vector<Predicate> predicates = tenant_for_each(kQueries);
  const Predicates made(service.context, predicates);
  const auto options = sized(gpuann_search_options{.predicates = made.get()});

  Progress never = [](int64_t, int64_t) { return false; };
  const Hits hits = service.index.search(queries, 5, options, reporting_to(never));
  CHECK(keeps_to(hits, predicates, service.ids, service.tuples));

  Hits ranges;
  for (const Hits& each : service.index.search_range(queries, kInfinity, options))
    ranges.append(each);
  CHECK(keeps_to(ranges, predicates, service.ids, service.tuples));
  CHECK(ranges.counts == Ids(kQueries, 4));

  Hits candidates = hits;
  Floats bounds(hits.ids.size());
  checked(gpuann_index_search_candidates, service.index.get(), queries.values.data(), queries.type,
          kQueries, 5, &options, candidates.ids.data(), candidates.distances.data(), bounds.data(),
          candidates.counts.data(), nullptr);
  CHECK(keeps_to(candidates, predicates, service.ids, service.tuples));

  queries.row(1)[0] = kNaN;
  const Hits beside_bad = service.index.search(queries, 5, options);
  CHECK(beside_bad.counts[1] == 0);
  CHECK(sorted(beside_bad.ids_of(2)) == sorted(hits.ids_of(2)));
}

EVERY_DEVICE_CASE("cursors and ranges give every row that passes") {
  constexpr int64_t kRows = 1200;
  const std::vector<Predicate> predicates = of_every_share(kRows);
  const Matrix queries = clustered(std::ssize(predicates), Service::kDimension, 2);
  for (const int32_t probes : {0, 1}) {
    const Service service(device, kRows,
                          {.lists = 8, .bits = 4, .refine = GPUANN_ON, .probes = probes});
    const std::vector<Hits> ranges = service.index.search_range(
        queries, kInfinity, {.predicates = Predicates(service.context, predicates).get()});
    for (int64_t query = 0; query < queries.rows; ++query) {
      NOTE(spelled(predicates[query]), " at ", probes, " probes");
      const Ids passed = passing(predicates[query], service.ids, service.tuples);
      Cursor cursor(service.index, queries.slice(query, 1),
                    {.predicates = Predicates(service.context, {predicates[query]}).get()});
      CHECK(sorted(cursor.rest(70)) == passed);
      CHECK(sorted(ranges[query].ids) == passed);
    }
  }
}

TEST_CASE("cuda: searches with predicates take their buffers in any kind of memory") {
  const Service service("cuda:0", 3000, {.kind = GPUANN_KIND_AUTO, .lists = 8});
  const Matrix queries = clustered(9, Service::kDimension, 2);
  const std::vector<Predicate> predicates = of_every_share(3000);
  for (const int32_t scan : {0, GPUANN_SCAN_LIST_MAJOR, GPUANN_SCAN_QUERY_MAJOR}) {
    const Hits expected = service.search(queries, 10, predicates, {.scan = scan});
    for (const Call& call : every_placement()) {
      CHECK(same_bytes(service.search(queries, 10, predicates, {.scan = scan}, call), expected));
    }
  }
}

// The writer replaces rows and changes their attribute 1, and leaves their tenants.
EVERY_DEVICE_CASE(
    "concurrent queries with their own predicates are merged while rows are written") {
  constexpr int64_t kRows = 2000;
  Service service(device, kRows, {.kind = GPUANN_KIND_AUTO, .lists = 8});
  const Matrix queries = clustered(8, Service::kDimension, 2);
  const auto write = [&](int64_t step) {
    const int64_t id = 37 * step % kRows;
    add_tuples(service.index, service.vectors.slice(id, 1), {id}, {service.tuples[id]}, GPUANN_ON);
    set_tuples(service.index, {id}, {{0, step, 0}}, 0b010);
  };
  const auto read = [&](int64_t reader) {
    const Predicate predicate = reader % 4 != 0
                                    ? of_tenant(reader)
                                    : Predicate{{0, GPUANN_COMPARE_NOT_IN, 0, {reader, 50}}};
    return keeps_to(service.search(queries.slice(reader % 8, 1), 30, {predicate}), {predicate},
                    service.ids, service.tuples);
  };
  const bool merges = device != "cpu";
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  do {
    REQUIRE(beside_readers(20, write, 16, read));
  } while (merges && service.index.info().merged_searches == 0 &&
           std::chrono::steady_clock::now() < deadline);
  CHECK((service.index.info().merged_searches > 0) == merges);
}

TEST_SUITE_END();

}  // namespace gpuann::test
