// An index of scalar codes can do all that one of PQ codes can.
#include <algorithm>
#include <cstring>

#include "tests/scalar/judging.hpp"

namespace gpuann::test {
namespace {

std::vector<Layout> scalar_layouts(const std::string& device) {
  const std::string twice = text(device, ",", device);
  return {
      {device, {.kind = GPUANN_KIND_IVF_SCALAR, .lists = 5, .bits = 3}},
      {device,
       {.kind = GPUANN_KIND_AUTO,
        .metric = GPUANN_METRIC_COSINE,
        .lists = 16,
        .id_storage = GPUANN_IDS_DEVICE_32}},
      {twice,
       {.kind = GPUANN_KIND_AUTO,
        .metric = GPUANN_METRIC_INNER_PRODUCT,
        .lists = 16,
        .bits = 1,
        .vector_type = GPUANN_TYPE_F16,
        .vector_storage = GPUANN_VECTORS_HOST,
        .distribution = GPUANN_DISTRIBUTION_SHARDS}},
      {twice,
       {.kind = GPUANN_KIND_IVF_SCALAR,
        .lists = 4,
        .bits = 4,
        .refine = GPUANN_ON,
        .id_storage = GPUANN_IDS_HOST,
        .components = 9,
        .second_list = GPUANN_ON}},
  };
}

}  // namespace

TEST_SUITE_BEGIN("scalar upkeep");

DEVICE_CASE("scalar indexes hold their rows through changes and saving") {
  const Matrix rows = clustered(1000, 37, 1);
  const Matrix queries = clustered(20, 37, 2);
  for (const auto& [devices, options] : scalar_layouts(device)) {
    const Context context(devices);
    Index index = Index::build(context, rows, options);
    Contents contents(rows, sequence(rows.rows));
    const Ids gone = sequence(300, 1, 3);
    const Ids changed = sequence(400, 800);
    const Matrix others = clustered(400, 37, 3);
    CHECK(index.remove(gone) == contents.remove(gone));
    CHECK(index.upsert(others, changed) == contents.upsert(others, changed));
    CHECK(holds(device, index, contents));
    CHECK(scalar_scans_agree(index, rows, queries, 10, {.probes = 3}));

    const Index loaded = Index::load(context, index.save());
    CHECK(loaded.info().model_fingerprint == index.info().model_fingerprint);
    CHECK(holds(device, loaded, contents));
    CHECK(holds("cpu", index.copy_to(Context("cpu")), contents));
    CHECK(sorted(Cursor(index, queries.slice(0, 1)).rest(97)) == contents.ids());
  }
}

DEVICE_CASE("a range search of scalar codes finds the rows within its radius") {
  const Matrix rows = clustered(3000, 32, 1);
  const Matrix query = clustered(1, 32, 2);
  const Context context(device);
  const Hits nearest = context.knn(GPUANN_METRIC_L2, rows, query, 61);
  const Index index = Index::build(context, rows, {.kind = GPUANN_KIND_AUTO});
  const float radius = (nearest.distances[59] + nearest.distances[60]) / 2;
  const Ids found = index.search_range(query, radius).front().ids_of(0);
  CHECK(found.size() >= 57);
  CHECK(without(found, nearest.prefix(60).ids).empty());
}

DEVICE_CASE("encoded scalar rows are added again unless they are damaged") {
  const Context context(device);
  const Matrix rows = clustered(300, 20, 1);
  const Index index = Index::build(
      context, rows, {.kind = GPUANN_KIND_IVF_SCALAR, .lists = 3, .bits = 2, .components = 20});
  Index copy = Index::load(context, index.save(GPUANN_FORMAT_MODEL));
  const Encoded encoded = index.encode(rows);
  constexpr size_t kLastFields = 7;
  constexpr size_t kScale = 8;
  constexpr size_t kLength = 12;
  for (const auto& [offset, value] : {std::pair{kScale, kNaN},
                                      {kScale, -1.0F},
                                      {kScale, 1e30F},
                                      {kLength, kInfinity},
                                      {kLength, -1.0F}}) {
    Encoded damaged = encoded;
    std::memcpy(&damaged.codes[offset], &value, sizeof value);
    CHECK(FAILS(GPUANN_CORRUPT_DATA, copy.add_encoded(damaged, sequence(rows.rows)), "id 0"));
  }
  Encoded padded = encoded;
  padded.codes[kLastFields] |= 0x80U;
  CHECK(FAILS(GPUANN_CORRUPT_DATA, copy.add_encoded(padded, sequence(rows.rows)), "spare bit"));
  copy.add_encoded(encoded, sequence(rows.rows));
  CHECK(same_bytes(copy.search(rows.slice(0, 20), 5, {.probes = 2}),
                   index.search(rows.slice(0, 20), 5, {.probes = 2})));
}

DEVICE_CASE("a scalar index keeps to its estimate and to a budget") {
  const Matrix rows = low_rank(4000, 200, 1, 20);
  const auto options = sized<gpuann_index_options>({.kind = GPUANN_KIND_AUTO, .lists = 16});
  gpuann_context_options limited{.scratch_bytes = 16 * kMiB};
  (is_gpu(device) ? limited.gpu_budget_bytes : limited.host_budget_bytes) = 48 * kMiB;
  const Context context(device, limited);
  auto estimate = sized<gpuann_memory_estimate>();
  checked(gpuann_estimate_memory, context.get(), 200, &options, rows.rows, &estimate);
  Index index = Index::build(context, rows, options);
  const gpuann_index_info info = index.info();
  CHECK(info.host_bytes <= estimate.host_bytes);
  CHECK(info.gpu_model_bytes + info.gpu_row_bytes + info.gpu_vector_bytes <= estimate.gpu_bytes);

  CHECK(FAILS(GPUANN_OUT_OF_MEMORY, index.add(filled(70'000, 200, 1)), "budget"));
  CHECK(index.info().rows == rows.rows);
  CHECK(index.search(rows, 200, {.probes = 4}).slice(9, 1).ids[0] == 9);
}

DEVICE_CASE("the training of a scalar code stops when it is told to") {
  const Matrix rows = low_rank(1500, 100, 1, 10);
  Index index(Context(device), 100, {.kind = GPUANN_KIND_AUTO, .lists = 1});
  int64_t reports = 0;
  Progress count = [&](int64_t, int64_t) { return ++reports < 0; };
  Index(index.copy_to(Context(device))).train(rows, reporting_to(count));
  for (int64_t allowed = reports - 4; allowed < reports; ++allowed) {
    Progress stop = [left = allowed](int64_t, int64_t) mutable { return left-- == 0; };
    CHECK(FAILS(GPUANN_CANCELLED, index.train(rows, reporting_to(stop)), "projection"));
    CHECK(index.info().trained == 0);
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
