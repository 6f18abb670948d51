// Rows that lie in two lists. The cases that take every_layout() cover them too.
#include <algorithm>
#include <cstring>
#include <map>

#include "tests/recall/measuring.hpp"

namespace gpuann::test {
namespace {

constexpr int32_t kDimension = 24;
constexpr int32_t kLists = 40;

const std::vector<gpuann_index_options> kCodes = {
    {.lists = kLists, .subquantizers = 7, .bits = 5, .rotation = GPUANN_OFF},
    {.kind = GPUANN_KIND_IVF_SCALAR, .lists = kLists, .bits = 4, .components = kDimension},
};

gpuann_index_options spilled(gpuann_index_options options, int32_t refine = GPUANN_OFF) {
  options.second_list = GPUANN_ON;
  options.refine = refine;
  return options;
}

// Every device then has the same model, with or without second lists.
Index trained_for(const std::string& device, const gpuann_index_options& options) {
  Index index(Context("cpu"), kDimension, options);
  index.train(clustered(1500, kDimension, 1));
  return index.copy_to(Context(device));
}

// One of the two copies of each row, as an index with one list a row takes them.
Encoded copies_of(const Encoded& rows, int copy) {
  const size_t code_bytes = rows.codes.size() / rows.lists.size();
  const size_t copy_bytes = (code_bytes - sizeof(uint32_t)) / 2;
  Encoded part{rows.lists, {}, rows.stored};
  for (size_t row = 0; row < rows.lists.size(); ++row) {
    const uint8_t* code = &rows.codes[row * code_bytes];
    if (copy == 1) std::memcpy(&part.lists[row], code + copy_bytes, sizeof(uint32_t));
    code += copy * (copy_bytes + sizeof(uint32_t));
    part.codes.insert(part.codes.end(), code, code + copy_bytes);
  }
  return part;
}

// From the native file of a model with no transforms.
Matrix centroids_of(const Index& index) {
  constexpr size_t kBytesBeforeCentroids = 4 + 8 + 4 + 1 + 4 + 2;
  const Bytes file = index.save(GPUANN_FORMAT_MODEL);
  constexpr std::string_view kTag = "MODL";
  const auto section = std::search(file.begin(), file.end(), kTag.begin(), kTag.end());
  Matrix centroids = filled(kLists, kDimension, 0);
  std::memcpy(centroids.values.data(), &section[kBytesBeforeCentroids],
              centroids.values.size() * sizeof(float));
  return centroids;
}

// The loss of each list that may be the second of a row whose first is `own`.
std::map<uint32_t, double> losses_of(std::span<const float> row, uint32_t own,
                                     const Matrix& centroids) {
  const auto product = [&](uint32_t a, uint32_t b) {
    double sum = 0;
    for (int32_t i = 0; i < kDimension; ++i) {
      sum += (double{row[i]} - centroids.row(a)[i]) * (double{row[i]} - centroids.row(b)[i]);
    }
    return sum;
  };
  Ids nearest = sequence(kLists);
  std::ranges::sort(nearest, {}, [&](int64_t list) { return product(list, list); });
  std::map<uint32_t, double> losses;
  for (const int64_t list : std::span(nearest).first(16)) {
    if (list == own) continue;
    losses[list] =
        product(list, list) + product(list, own) * product(list, own) / product(own, own);
  }
  return losses;
}

uint64_t bytes_of_rows(const Index& index) {
  const gpuann_index_info info = index.info();
  return info.host_bytes + info.gpu_row_bytes + info.gpu_vector_bytes;
}

}  // namespace

TEST_SUITE_BEGIN("spilling");

EVERY_DEVICE_CASE("a row's second list has a short residual that is orthogonal to its first") {
  const Matrix rows = clustered(1000, kDimension, 2);
  const Index index = trained_for(device, spilled(kCodes[0]));
  const Matrix centroids = centroids_of(index);
  const Encoded encoded = index.encode(rows);
  const std::vector<uint32_t> seconds = copies_of(encoded, 1).lists;
  CHECK(encoded.lists == trained_for(device, kCodes[0]).encode(rows).lists);
  int64_t wrong = 0;
  for (int64_t i = 0; i < rows.rows; ++i) {
    REQUIRE(seconds[i] != encoded.lists[i]);
    const auto losses = losses_of(rows.row(i), encoded.lists[i], centroids);
    const double least =
        std::ranges::min_element(losses, {}, [](auto each) { return each.second; })->second;
    const double tolerance = is_gpu(device) ? 1e-2 : 1e-9;
    if (!losses.contains(seconds[i]) || losses.at(seconds[i]) > least * (1 + tolerance)) ++wrong;
  }
  CHECK(wrong <= (is_gpu(device) ? 5 : 0));
}

EVERY_DEVICE_CASE("a row on its centroid or among equal centroids still has two lists") {
  for (const gpuann_index_options& code : kCodes) {
    const Matrix rows = clustered(400, kDimension, 1, 3, 0);
    const Index index = Index::build(Context(device), rows, spilled(code, GPUANN_ON));
    CHECK(holds(device, index, Contents(rows, sequence(400))));
    CHECK(Index::load(Context(device), index.save()).info().rows == 400);
  }
}

EVERY_DEVICE_CASE("one probe finds the rows of a list by either copy") {
  const Matrix rows = clustered(1000, kDimension, 2);
  for (const gpuann_index_options& code : kCodes) {
    Index index = trained_for(device, spilled(code));
    const Encoded encoded = index.encode(rows);
    index.add_encoded(encoded, sequence(rows.rows));
    index.remove(sequence(300, 0, 3));
    const std::vector<uint32_t> seconds = copies_of(encoded, 1).lists;
    const Hits hits = index.search(centroids_of(index), 1000, {.probes = 1});
    int64_t longest = 0;
    for (uint32_t list = 0; list < kLists; ++list) {
      Ids members = without(sequence(1000), sequence(300, 0, 3));
      std::erase_if(members,
                    [&](int64_t id) { return encoded.lists[id] != list && seconds[id] != list; });
      if (!members.empty()) CHECK(sorted(hits.ids_of(list)) == members);
      longest = std::max(longest, std::ssize(members));
    }
    CHECK(index.info().longest_list == longest);
  }
}

EVERY_DEVICE_CASE("a row that is met twice has the better of its two scores") {
  const Matrix rows = clustered(300, kDimension, 2);
  const Matrix query = clustered(1, kDimension, 3);
  const gpuann_search_options everywhere{.probes = kAllProbes};
  const double tolerance = is_gpu(device) ? 2e-2 : 1e-3;
  for (gpuann_index_options code : kCodes) {
    code.scoring_type = GPUANN_TYPE_F32;
    Index index = trained_for(device, spilled(code));
    const Encoded encoded = index.encode(rows);
    index.add_encoded(encoded, sequence(rows.rows));
    Floats best(rows.rows, kInfinity);
    for (const int copy : {0, 1}) {
      Index single = trained_for(device, code);
      single.add_encoded(copies_of(encoded, copy), sequence(rows.rows));
      const Hits hits = single.search(query, rows.rows, everywhere);
      for (int64_t i = 0; i < rows.rows; ++i) {
        best[hits.ids[i]] = std::min(best[hits.ids[i]], hits.distances[i]);
      }
    }
    for (const int64_t k : {1, 10, 300}) {
      const Hits hits = index.search(query, k, everywhere);
      REQUIRE(well_formed(hits, GPUANN_METRIC_L2));
      REQUIRE(hits.counts == Ids{k});
      Floats ordered = best;
      std::ranges::sort(ordered);
      for (int64_t i = 0; i < k; ++i) {
        REQUIRE(hits.distances[i] == doctest::Approx(best[hits.ids[i]]).epsilon(tolerance));
        REQUIRE(hits.distances[i] == doctest::Approx(ordered[i]).epsilon(tolerance));
      }
    }
  }
}

DEVICE_CASE("scans of two lists a row agree with the reference") {
  uint64_t seed = 0;
  for (const int32_t metric : kMetrics) {
    for (const auto& [k, batch] : {std::pair{10, 0}, {1, 7}, {150, 0}}) {
      gpuann_index_options options = spilled(kCodes[0], ++seed % 2 == 0 ? GPUANN_ON : GPUANN_OFF);
      options.metric = metric;
      options.lists = k == 1 ? 2 : kLists;
      CHECK(agrees(device, {.seed = seed, .index = options, .adds = 3, .batch = batch, .k = k}));
    }
  }
}

DEVICE_CASE("shards and replicas of two lists a row give the answers of one device") {
  const Matrix rows = clustered(2000, kDimension, 2);
  const Matrix queries = clustered(50, kDimension, 3);
  const Context two(text(device, ",", device));
  for (const int32_t distribution : {GPUANN_DISTRIBUTION_SHARDS, GPUANN_DISTRIBUTION_REPLICAS}) {
    Index index = trained_for(device, spilled(kCodes[0], GPUANN_ON))
                      .copy_to(two, {.distribution = distribution});
    index.add(rows);
    index.upsert(rows.slice(0, 500), sequence(500, 0, 3));
    index.remove(sequence(300, 1, 5));
    CHECK(every_scan_agrees(device, index, queries, 10, {.probes = 3, .rerank = 25}));
  }
}

DEVICE_CASE("an exact scan meets each row that is left once") {
  const Matrix rows = clustered(2000, kDimension, 2);
  const Matrix queries = clustered(20, kDimension, 3);
  const Context context(device);
  Index index = Index::build(context, rows, spilled(kCodes[0], GPUANN_ON));
  index.remove(sequence(1000, 0, 2));
  const Filter filter(context, GPUANN_FILTER_ALLOW_IDS, sequence(600));
  for (const auto& [allowed, count] : {std::pair{filter.get(), 300}, {nullptr, 1000}}) {
    const Ids ids = sequence(count, 1, 2);
    const BruteForce truth(GPUANN_METRIC_L2, rows.gather(ids), queries, 10, ids);
    const gpuann_search_report report = report_of([&, only = allowed](const Call& call) {
      CHECK(truth.accepts(index.search(queries, 10, {.filter = only, .recall = 1}, call)));
    });
    CHECK(report.exact_scans == queries.rows);
    CHECK(report.rows_scanned == queries.rows * count);
  }
}

DEVICE_CASE("a second list finds more at the same probes and keeps the default recall") {
  const Matrix rows = clustered(12'000, kDimension, 1, 300, 1);
  const Matrix queries = clustered(200, kDimension, 2, 300, 1);
  const BruteForce truth(GPUANN_METRIC_L2, rows, queries, 10);
  const Context context(device);
  for (gpuann_index_options code : kCodes) {
    code.lists = 128;
    code.refine = GPUANN_ON;
    const Index one = built_for(context, rows, code, 4000);
    const Index two = built_for(context, rows, spilled(code, GPUANN_ON), 4000);
    const gpuann_search_options few{.probes = 4, .rerank = 200};
    CHECK(truth.recall_of(two.search(queries, 10, few)) >
          truth.recall_of(one.search(queries, 10, few)) + 0.1);
    CHECK(truth.recall_of(two.search(queries, 10)) >= kPromised);
    CHECK(two.info().drift == one.info().drift);
  }
}

DEVICE_CASE("a vector is stored once and its room is given back") {
  constexpr int32_t kWide = 512;
  constexpr int64_t kRows = 8000;
  const Matrix rows = clustered(kRows, kWide, 1);
  const uint64_t vector_bytes = rows.values.size() * sizeof(float);
  const Context context(device);
  const gpuann_index_options options = sized(
      spilled({.lists = 4, .subquantizers = 4, .bits = 4, .rotation = GPUANN_OFF}, GPUANN_ON));
  Index index(context, kWide, options);
  index.train(rows.slice(0, 200));
  const uint64_t empty = bytes_of_rows(index);
  for (int64_t first = 0; first < kRows; first += kRows / 8)
    index.add(rows.slice(first, kRows / 8));
  const uint64_t full = bytes_of_rows(index);
  CHECK(full - empty > vector_bytes);
  CHECK(full - empty < vector_bytes * 3 / 2);

  auto estimate = sized<gpuann_memory_estimate>();
  checked(gpuann_estimate_memory, context.get(), kWide, &options, kRows, &estimate);
  CHECK(index.info().host_bytes <= estimate.host_bytes);
  CHECK(estimate.host_bytes + estimate.gpu_bytes < empty + vector_bytes * 7 / 4);

  for (int64_t first = 0; first < 4; ++first) {
    index.remove(sequence(kRows / 4, first, 4));
    index.add(rows.slice(0, kRows / 4), sequence(kRows / 4, first, 4));
  }
  CHECK(bytes_of_rows(index) < full + vector_bytes / 8);
  index.upsert(rows, sequence(kRows));
  CHECK(bytes_of_rows(index) < full + vector_bytes / 4);

  const Ids left = sequence(kRows / 8, 7, 8);
  index.remove(without(sequence(kRows), left));
  CHECK(bytes_of_rows(index) < empty + vector_bytes / 2);
  CHECK(index.read(left).values == rows.gather(left).values);
}

DEVICE_CASE("a damaged second copy is refused") {
  const Matrix rows = clustered(3, kDimension, 2);
  for (const gpuann_index_options& code : kCodes) {
    Index index = trained_for(device, spilled(code));
    const Encoded sound = index.encode(rows);
    const size_t list_at = sound.codes.size() - 4 - (index.info().code_bytes - 4) / 2;
    const auto with_second_list = [&](uint32_t list) {
      Encoded damaged = sound;
      std::memcpy(&damaged.codes[list_at], &list, sizeof list);
      return damaged;
    };
    const auto is_refused = [&](const Encoded& damaged, const std::string& words) {
      return FAILS(GPUANN_CORRUPT_DATA, index.add_encoded(damaged, {7, 8, 9}), "id 9", words);
    };
    CHECK(is_refused(with_second_list(kLists), "in list 40, but there are 40"));
    CHECK(is_refused(with_second_list(UINT32_MAX), "in list 4294967295"));
    CHECK(is_refused(with_second_list(sound.lists[2]), "both its first and its second"));
    Encoded spare_bits = sound;
    spare_bits.codes.back() = 0xFF;
    CHECK(is_refused(spare_bits, "spare bit"));
    CHECK(index.info().rows == 0);
  }
}

DEVICE_CASE("a Faiss file gets the first copies") {
  const Matrix rows = clustered(500, kDimension, 2);
  for (const int32_t refine : {GPUANN_OFF, GPUANN_ON}) {
    gpuann_index_options options = kCodes[0];
    options.refine = refine;
    Index one = trained_for(device, options);
    Index two = trained_for(device, spilled(options, refine));
    const Encoded encoded = two.encode(rows);
    two.add_encoded(encoded, sequence(500, 3, 7));
    one.add_encoded(copies_of(encoded, 0), sequence(500, 3, 7));
    CHECK(two.save(GPUANN_FORMAT_FAISS) == one.save(GPUANN_FORMAT_FAISS));
  }
}

TEST_CASE("a Faiss file is refused for scalar codes") {
  const Index scalar = trained_for("cpu", kCodes[1]);
  CHECK(FAILS(GPUANN_UNAVAILABLE, scalar.save(GPUANN_FORMAT_FAISS), "GPUANN_KIND_IVF_SCALAR"));
  const Index automatic(Context("cpu"), kDimension, {.kind = GPUANN_KIND_AUTO, .lists = 4});
  CHECK(FAILS(GPUANN_UNAVAILABLE, automatic.save(GPUANN_FORMAT_FAISS), "GPUANN_KIND_AUTO"));
}

TEST_CASE("the fingerprint and the size of a code tell whether rows have two lists") {
  gpuann_index_options options = kCodes[0];
  for (const int32_t lists : {1, 2}) {
    options.lists = lists;
    const gpuann_index_info one = trained_for("cpu", options).info();
    const gpuann_index_info two = trained_for("cpu", spilled(options)).info();
    CHECK((one.model_fingerprint == two.model_fingerprint) == (lists == 1));
    CHECK(two.code_bytes == (lists == 1 ? one.code_bytes : 2 * one.code_bytes + 4));
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
