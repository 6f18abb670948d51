// Upserting, removing and reading rows by id.
#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

uint64_t bytes_held(const Index& index) {
  const gpuann_index_info info = index.info();
  return info.gpu_row_bytes + info.gpu_vector_bytes + info.host_bytes;
}

}  // namespace

TEST_SUITE_BEGIN("changes");

DEVICE_CASE("searches follow upserts and removals in every layout") {
  const Matrix vectors = clustered(2000, 16, 1);
  const Matrix queries = clustered(200, 16, 2);
  const Ids ids = shuffled(sequence(2000, 5, 3), 1);
  for (const Layout& layout : every_layout(device)) {
    Index index = Index::build(Context(layout.devices), vectors, layout.options, ids);
    Contents contents(vectors, ids);
    const auto check = [&](const char* step) {
      NOTE("after ", step);
      CHECK(holds(device, index, contents));
      CHECK(every_scan_agrees(device, index, queries, 10));
    };
    const Ids gone(ids.begin() + 300, ids.begin() + 1500);
    CHECK(index.remove(gone) == contents.remove(gone));
    check("a removal");

    // These are the queries themselves, so a stale row or term would be among the hits.
    const Ids mixed = sequence(queries.rows, 5, 2);
    CHECK(index.upsert(queries, mixed) == contents.upsert(queries, mixed));
    check("an upsert of old and new ids");

    const Ids back = without(gone, mixed);
    const Matrix others = clustered(std::ssize(back), 16, 3);
    index.add(others, back);
    contents.upsert(others, back);
    check("adding the removed ids again");
    CHECK(holds(device, Index::load(Context(device), index.save()), contents));
  }
}

EVERY_DEVICE_CASE("of rows with one id in an upsert the last stays") {
  for (const int32_t kind : {GPUANN_KIND_FLAT, GPUANN_KIND_IVF_PQ}) {
    const Matrix vectors = clustered(100, 8, 1);
    Index index =
        Index::build(Context(device), vectors, {.kind = kind, .bits = 4, .refine = GPUANN_ON});
    const Matrix rows = normal(6, 8, 2);
    CHECK(index.upsert(rows, {7, 500, 7, 500, 7, 501}) == 4);
    CHECK(index.info().rows == 102);
    CHECK(index.read({7, 500, 501}).values == rows.gather({4, 3, 5}).values);
    CHECK(REFUSED(index.add(rows.slice(0, 2), {600, 600}), "600"));
  }
}

EVERY_DEVICE_CASE("removing an absent or negative or repeated id is no error") {
  Index index = Index::build(Context(device), clustered(100, 8, 1), {.bits = 4});
  CHECK(index.remove({}) == 0);
  CHECK(index.remove({3, -1, 100, 3, INT64_MAX, 99, INT64_MIN}) == 2);
  CHECK(index.remove({3}) == 0);
  CHECK(index.info().rows == 98);

  index.add(clustered(1, 8, 2));  // 99 was the largest, and is not given out again
  Bytes found;
  index.read({99, 100}, &found);
  CHECK(found == Bytes{0, 1});
}

EVERY_DEVICE_CASE("an absent id reads as zeros or is refused") {
  const Matrix vectors = normal(50, 3, 1);
  const Ids ids = sequence(50, int64_t{1} << 62U);
  const Index index = Index::build(Context(device), vectors, {.kind = GPUANN_KIND_FLAT}, ids);
  Bytes found;
  const Matrix read = index.read({ids[9], 12345, -1, ids[9]}, &found);
  CHECK(found == Bytes{1, 0, 0, 1});
  CHECK(read.gather({0, 3}).values == vectors.gather({9, 9}).values);
  CHECK(read.slice(1, 2).values == Floats(6));
  CHECK(REFUSED(index.read({ids[9], 12345}), "12345"));
}

DEVICE_CASE("a decoded vector lies at the distance that a search gives") {
  const Matrix vectors = clustered(1000, 23, 1);
  const Matrix queries = clustered(50, 23, 2);
  const Index index = Index::build(
      Context(device), vectors, {.subquantizers = 7, .bits = 5, .scoring_type = GPUANN_TYPE_F32});
  const Hits hits = index.search(queries, 10, {.probes = kAllProbes});
  const Hits exact = Context("cpu").knn(0, index.read(sequence(1000)), queries, 10);
  for (size_t slot = 0; slot < hits.ids.size(); ++slot) {
    REQUIRE(hits.distances[slot] == doctest::Approx(exact.distances[slot]).epsilon(1e-3));
  }
}

DEVICE_CASE("an index with every row removed gives no hits and fills again") {
  const Matrix vectors = clustered(600, 16, 1);
  for (const Layout& layout : every_layout(device)) {
    Index index = Index::build(Context(layout.devices), vectors, layout.options);
    NOTE(describe(index));
    index.search(vectors, 5);
    CHECK(index.remove(shuffled(sequence(600), 1)) == 600);
    for (const int64_t count : {0, 1, 19, 20, 500}) {
      const Hits hits = index.search(vectors.slice(0, count), 5);
      CHECK(hits.counts == Ids(count, 0));
      CHECK(well_formed(hits, index.options().metric));
    }
    index.add(vectors, sequence(600));
    CHECK(holds(device, index, Contents(vectors, sequence(600))));
  }
}

DEVICE_CASE("a failed upsert changes nothing") {
  const Matrix vectors = clustered(600, 16, 1);
  for (const Layout& layout : every_layout(device)) {
    Index index = Index::build(Context(layout.devices), vectors, layout.options);
    NOTE(describe(index));
    const Bytes saved = index.save();
    Matrix rows = clustered(1000, 16, 2);
    Ids ids = sequence(1000, 100);
    ids.back() = -4;
    CHECK(REFUSED(index.upsert(rows, ids), "-4"));
    rows.row(917)[3] = kNaN;
    CHECK(REFUSED(index.upsert(rows, sequence(1000, 100)), "row 917"));
    CHECK(index.save() == saved);
    CHECK(holds(device, index, Contents(vectors, sequence(600))));
  }
}

DEVICE_CASE("memory and file size follow the live rows") {
  constexpr int64_t kRows = 10'000;
  constexpr int64_t kBatch = 1000;
  for (const int32_t kind : {GPUANN_KIND_IVF_PQ, GPUANN_KIND_FLAT}) {
    Index index = Index::build(Context(device), clustered(kRows, 16, 1),
                               {.kind = kind, .lists = 16, .bits = 4, .refine = GPUANN_ON});
    NOTE(describe(index));
    const uint64_t fresh_bytes = bytes_held(index);
    const size_t file_size = index.save().size();
    Matrix rows;
    for (int64_t round = 0; round < 20; ++round) {
      // Each round crowds into other lists, so space must move between them.
      rows = clustered(kRows, 16, 2 + round, 1 + round);
      const Ids order = shuffled(sequence(kRows), round);
      for (int64_t first = 0; first < kRows; first += kBatch) {
        const Ids ids(order.begin() + first, order.begin() + first + kBatch);
        REQUIRE(index.upsert(rows.gather(ids), ids) == kBatch);
      }
    }
    CHECK(bytes_held(index) <= fresh_bytes * 3 / 2);
    CHECK(index.save().size() == file_size);
    CHECK(holds(device, index, Contents(rows, sequence(kRows))));
  }
}

DEVICE_CASE("ids that come and go leave no memory behind") {
  const Matrix rows = clustered(5000, 8, 1);
  Index index = Index::build(Context(device), rows, {.lists = 8, .bits = 4});
  uint64_t early_bytes = 0;
  for (int64_t round = 1; round <= 40; ++round) {
    index.add(rows);
    REQUIRE(index.remove(sequence(rows.rows, (round - 1) * rows.rows)) == rows.rows);
    if (round == 3) early_bytes = bytes_held(index);
  }
  CHECK(bytes_held(index) <= early_bytes * 3 / 2);
}

TEST_CASE("cuda: changes take each buffer in host or GPU memory") {
  const Matrix vectors = clustered(300, 16, 1);
  const Matrix rows = clustered(40, 16, 2);
  const Index first = Index::build(Context("cpu"), vectors, {.bits = 4, .refine = GPUANN_ON});
  const Context context("cuda");
  for (const Call& call : every_placement()) {
    NOTE(describe(call));
    Index index = first.copy_to(context);
    CHECK(index.upsert(rows, sequence(40, 280), call) == 20);
    CHECK(index.remove({5, 999}, call) == 1);
    Bytes found;
    CHECK(index.read(sequence(40, 280), &found, call).values == rows.values);
    CHECK(found == Bytes(40, 1));
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
