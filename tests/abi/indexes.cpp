// The state of an index: its options, its ids, and changes that happen whole or not at all.
#include <algorithm>

#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

constexpr std::initializer_list<int32_t> kKinds = {GPUANN_KIND_IVF_PQ, GPUANN_KIND_FLAT};
constexpr int64_t kTwoTo32 = int64_t{1} << 32U;

// Empty, and every search probes all of it.
Index ready_index(const Context& context, int32_t kind, int32_t id_storage = 0) {
  Index index(context, 8, {.kind = kind, .lists = 4, .probes = 4, .id_storage = id_storage});
  index.train(normal(300, 8, 1));
  return index;
}

Ids ids_in(const Index& index) {
  Ids ids = index.search(normal(1, 8, 2), index.info().rows + 1).ids_of(0);
  std::ranges::sort(ids);
  return ids;
}

}  // namespace

TEST_SUITE_BEGIN("indexes");

DEVICE_CASE("an index reports its defaults once they are chosen") {
  Index index(Context(device), 24);
  const gpuann_index_options before = index.options();
  CHECK(before.kind == GPUANN_KIND_IVF_PQ);
  CHECK(before.metric == GPUANN_METRIC_L2);
  CHECK(before.lists == 0);
  CHECK(before.bits == 8);
  CHECK(before.refine == GPUANN_OFF);
  CHECK(before.scoring_type == GPUANN_TYPE_F16);
  CHECK(before.precomputed_terms == GPUANN_ON);
  CHECK(before.id_storage == GPUANN_IDS_DEVICE_64);
  CHECK(index.info().trained == 0);

  index.train(normal(4096, 24, 1));
  const gpuann_index_options after = index.options();
  CHECK(after.lists == 64);
  CHECK(std::clamp(after.probes, 1, 64) == after.probes);
  CHECK(std::clamp(after.subquantizers, 24 / 8, 24 / 2) == after.subquantizers);
  CHECK(index.info().code_bytes == after.subquantizers);
  CHECK(index.info().trained == 1);
  CHECK(index.info().rows == 0);

  Index told(Context(device), 24, {.bits = 4, .expected_rows = 256});
  told.train(normal(4096, 24, 1));
  CHECK(told.options().lists == 16);
}

DEVICE_CASE("an empty index can be trained again") {
  Index index = ready_index(Context(device), GPUANN_KIND_IVF_PQ);
  const Matrix far = scaled(normal(300, 8, 3), 1, 1000);
  index.train(far);
  index.add(far);
  CHECK(index.search(far, 1).ids == sequence(300));
}

DEVICE_CASE("rows without ids are numbered on from the largest") {
  for (const int32_t kind : kKinds) {
    Index index = ready_index(Context(device), kind);
    index.add(normal(2, 8, 1));
    index.add(normal(2, 8, 2), {70, 5});
    index.add(normal(0, 8, 3));
    CHECK(REFUSED(index.add(filled(1, 8, kNaN), {900}), "row 0 "));
    index.add(normal(2, 8, 4));
    CHECK(ids_in(index) == Ids{0, 1, 5, 70, 71, 72});

    Index copy = index.copy_to(Context(device));
    copy.add(normal(1, 8, 5));
    CHECK(ids_in(copy).back() == 73);
  }
}

DEVICE_CASE("ids keep all 63 bits") {
  const Ids ids = {5, kTwoTo32 + 5, int64_t{1} << 62U, INT64_MAX - 1, INT64_MAX};
  for (const int32_t kind : kKinds) {
    for (const int32_t storage : {GPUANN_IDS_DEVICE_64, GPUANN_IDS_HOST}) {
      Index index = ready_index(Context(device), kind, storage);
      index.add(filled(5, 8, 1), shuffled(ids, 1));
      for (const int32_t scan : scans_of(device)) {
        NOTE("kind ", kind, ", id_storage ", storage, ", ", scan_name(scan), " scan");
        CHECK(index.search(normal(1, 8, 2), 5, {.scan = scan}).ids == ids);
      }
      CHECK(REFUSED(index.add(normal(1, 8, 3)), text(INT64_MAX)));
      CHECK(REFUSED(index.copy_to(Context(device), {.id_storage = GPUANN_IDS_DEVICE_32}), "32"));
    }
  }
}

DEVICE_CASE("32-bit storage takes ids up to its limit and no further") {
  const Ids ids = {0, INT32_MAX, int64_t{INT32_MAX} + 1, kTwoTo32 - 1};
  for (const int32_t kind : kKinds) {
    Index index = ready_index(Context(device), kind, GPUANN_IDS_DEVICE_32);
    index.add(filled(4, 8, 1), shuffled(ids, 1));
    CHECK(REFUSED(index.add(normal(2, 8, 1), {7, kTwoTo32}), text(kTwoTo32), text(kTwoTo32 - 1)));
    CHECK(REFUSED(index.add(normal(1, 8, 1)), text(kTwoTo32)));
    for (const int32_t scan : scans_of(device)) {
      NOTE("kind ", kind, ", ", scan_name(scan), " scan");
      CHECK(index.search(normal(1, 8, 2), 5, {.scan = scan}).ids_of(0) == ids);
    }
  }
}

DEVICE_CASE("a failed add changes nothing") {
  // So many rows in so little scratch that some are stored before the fault is seen.
  constexpr int64_t kRows = 600'000;
  const Context context(device, {.scratch_bytes = 16 * kMiB});
  const Matrix good = normal(kRows, 8, 1);
  Matrix bad = good;
  bad.row(kRows - 1)[0] = kInfinity;
  const auto ending_with = [](int64_t last) {
    Ids ids = sequence(kRows, 1000);
    ids.back() = last;
    return ids;
  };

  for (const int32_t kind : kKinds) {
    Index index = ready_index(context, kind);
    index.add(good.slice(0, 100));
    const Bytes before = index.save();
    CHECK(REFUSED(index.add(bad, ending_with(999)), text("row ", kRows - 1)));
    CHECK(REFUSED(index.add(good, ending_with(-7)), "id -7"));
    CHECK(REFUSED(index.add(good, ending_with(42)), "id 42"));
    CHECK(REFUSED(index.add(good, ending_with(1234)), "id 1234"));
    CHECK(index.save() == before);
    CHECK(ids_in(index) == sequence(100));

    // The ids and the room of the refused rows are free again.
    index.add(good.slice(100, 2000), sequence(2000, 1000));
    CHECK(index.info().rows == 2100);
    CHECK(every_scan_agrees(device, index, normal(100, 8, 2), 30));
  }
}

DEVICE_CASE("many one-row adds give the index of one large add") {
  const Matrix vectors = normal(700, 8, 1);
  for (const int32_t kind : kKinds) {
    Index piecemeal = ready_index(Context(device), kind);
    Index whole = piecemeal.copy_to(Context(device));
    whole.add(vectors);
    for (int64_t i = 0; i < vectors.rows; ++i) piecemeal.add(vectors.slice(i, 1));
    const Matrix queries = normal(100, 8, 2);
    CHECK(Reference(whole, queries, 30).accepts(piecemeal.search(queries, 30)));
  }
}

DEVICE_CASE("a copy is independent and may be held differently") {
  const Context context(device);
  const Matrix queries = clustered(100, 16, 2);
  Index index = Index::build(context, clustered(2000, 16, 1), {.lists = 8, .refine = GPUANN_ON});
  const Reference reference(index, queries, 20, {.probes = 2});
  const Index copy = index.copy_to(context, {.lists = 8,
                                             .probes = 2,
                                             .scoring_type = GPUANN_TYPE_F32,
                                             .precomputed_terms = GPUANN_OFF,
                                             .id_storage = GPUANN_IDS_HOST,
                                             .vector_storage = GPUANN_VECTORS_HOST});
  index.add(queries);
  CHECK(copy.info().rows == 2000);
  CHECK(copy.options().id_storage == GPUANN_IDS_HOST);
  CHECK(reference.accepts(copy.search(queries, 20), GPUANN_TYPE_F32));

  CHECK(REFUSED(index.copy_to(context, {.lists = 9}), "lists", "9", "8"));
  CHECK(REFUSED(index.copy_to(context, {.metric = GPUANN_METRIC_COSINE}), "metric"));
  CHECK(Index(context, 16, {.bits = 5}).copy_to(context).options().bits == 5);
}

DEVICE_CASE("a copy of a trained index may leave out its vectors") {
  const Context context(device);
  const Matrix queries = clustered(20, 16, 2);
  for (const int32_t kind : {GPUANN_KIND_IVF_PQ, GPUANN_KIND_AUTO}) {
    const gpuann_index_options options{.kind = kind, .lists = 8, .refine = GPUANN_ON, .rerank = 50};
    const Index index = Index::build(context, clustered(2000, 16, 1), options);
    const Index copy = index.copy_to(context, {.refine = GPUANN_OFF});
    CHECK(copy.info().vector_bytes == 0);
    const gpuann_search_options by_codes{.probes = 2, .rerank = GPUANN_OFF};
    CHECK(copy.search(queries, 5, by_codes).ids == index.search(queries, 5, by_codes).ids);
    CHECK(Index::load(context, copy.save()).info().rows == 2000);
    CHECK(REFUSED(copy.copy_to(context, {.refine = GPUANN_ON}), "refine"));
    CHECK(REFUSED(Index(context, 16, options).copy_to(context, {.refine = GPUANN_OFF}), "refine"));
  }
}

DEVICE_CASE("hit counts are optional") {
  const Matrix vectors = normal(300, 8, 1);
  for (const int32_t kind : kKinds) {
    Index index = ready_index(Context(device), kind);
    index.add(vectors);
    Hits hits{4, Ids(8), Floats(8), {4, 4}};
    checked(gpuann_index_search, index.get(), vectors.values.data(), GPUANN_TYPE_F32, 2, 4, nullptr,
            hits.ids.data(), hits.distances.data(), nullptr, nullptr);
    CHECK(same_bytes(hits, index.search(vectors.slice(0, 2), 4)));
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
