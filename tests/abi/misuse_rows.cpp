// Bad arguments to the calls that change, filter, page through and estimate rows.
#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

constexpr int32_t kF32 = GPUANN_TYPE_F32;

struct Fixture {
  Context context{"cpu"};
  Matrix rows = clustered(100, 8, 1);
  Index index = Index::build(context, rows, {.bits = 4, .refine = GPUANN_ON});
  const float* vectors = rows.values.data();
  Ids ids = sequence(100);
  Floats out = Floats(800);
};

}  // namespace

TEST_SUITE_BEGIN("misuse");

TEST_CASE_FIXTURE(Fixture, "changes refuse bad arguments") {
  const Bytes saved = index.save();
  const auto upsert = [&](gpuann_index* to, const float* from, int64_t count,
                          const int64_t* names) {
    checked(gpuann_index_upsert, to, from, kF32, count, names, nullptr, nullptr);
  };
  CHECK(REFUSED(upsert(nullptr, vectors, 1, ids.data()), "index"));
  CHECK(REFUSED(upsert(index.get(), nullptr, 1, ids.data()), "vectors"));
  CHECK(REFUSED(upsert(index.get(), vectors, 1, nullptr), "ids"));
  CHECK(REFUSED(upsert(index.get(), vectors, -3, ids.data()), "count", "-3"));
  CHECK(REFUSED(upsert(index.get(), vectors, INT64_MAX, ids.data()), text(INT64_MAX)));
  CHECK(REFUSED(Index(context, 8).upsert(rows, ids), "train"));

  CHECK(REFUSED(checked(gpuann_index_remove, nullptr, ids.data(), 1, nullptr, nullptr), "index"));
  CHECK(REFUSED(checked(gpuann_index_remove, index.get(), nullptr, 1, nullptr, nullptr), "ids"));
  for (const int64_t count : {int64_t{-3}, INT64_MAX}) {
    CHECK(REFUSED(checked(gpuann_index_remove, index.get(), ids.data(), count, nullptr, nullptr),
                  text(count)));
    CHECK(REFUSED(
        checked(gpuann_index_read, index.get(), ids.data(), count, out.data(), nullptr, nullptr),
        text(count)));
  }
  CHECK(REFUSED(checked(gpuann_index_read, index.get(), ids.data(), 1, nullptr, nullptr, nullptr),
                "vectors"));

  const Encoded encoded = index.encode(rows);
  CHECK(REFUSED(index.add_encoded(encoded, ids, 5), "replace", "5"));
  CHECK(REFUSED(index.add_encoded({encoded.lists, {}, encoded.stored}, ids, GPUANN_ON), "codes"));
  CHECK(REFUSED(index.add_encoded({encoded.lists, encoded.codes, {}}, ids, GPUANN_ON), "stored"));
  CHECK(REFUSED(index.retrain({.metric = GPUANN_METRIC_COSINE}), "metric"));
  CHECK(REFUSED(index.retrain({.lists = 101}), "100", "101"));
  CHECK(index.save() == saved);
}

TEST_CASE_FIXTURE(Fixture, "filters refuse bad arguments") {
  gpuann_filter_destroy(nullptr);
  CHECK(REFUSED(Filter(context, 9, {1}), "kind", "9"));
  CHECK(REFUSED(Filter(context, GPUANN_FILTER_ALLOW_IDS, {1, 70, 60}), "60"));
  CHECK(REFUSED(Filter(context, GPUANN_FILTER_DENY_IDS, {-5, 1}), "-5"));
  gpuann_filter* filter = nullptr;
  const auto create = [&](const void* data, int64_t count, gpuann_filter** made) {
    checked(gpuann_filter_create, context.get(), GPUANN_FILTER_ALLOW_IDS, data, count, made,
            nullptr);
  };
  CHECK(REFUSED(create(nullptr, 1, &filter), "data"));
  CHECK(REFUSED(create(ids.data(), -3, &filter), "count", "-3"));
  CHECK(REFUSED(create(ids.data(), INT64_MAX, &filter), text(INT64_MAX)));
  CHECK(REFUSED(create(ids.data(), 1, nullptr), "filter"));
}

TEST_CASE_FIXTURE(Fixture, "cursors and ranges refuse bad arguments") {
  gpuann_cursor_destroy(nullptr);
  gpuann_cursor* made = nullptr;
  CHECK(REFUSED(checked(gpuann_cursor_create, index.get(), nullptr, kF32, nullptr, &made, nullptr),
                "query"));
  CHECK(REFUSED(Cursor(index, rows, {.probes = -7}), "probes", "-7"));
  const Cursor cursor(index, rows);
  int64_t count = 0;
  const auto next = [&](gpuann_cursor* from, int64_t k, int64_t* to) {
    checked(gpuann_cursor_next, from, k, to, out.data(), &count, nullptr);
  };
  CHECK(REFUSED(next(nullptr, 1, ids.data()), "cursor"));
  CHECK(REFUSED(next(cursor.get(), -3, ids.data()), "k", "-3"));
  CHECK(REFUSED(next(cursor.get(), 1, nullptr), "ids"));

  CHECK(REFUSED(index.search_range(rows, kNaN), "radius"));
  CHECK(REFUSED(checked(gpuann_index_search_range, index.get(), vectors, kF32, 1, 1.0F, nullptr, 9,
                        ids.data(), out.data(), nullptr, nullptr),
                "offsets"));
}

TEST_CASE_FIXTURE(Fixture, "estimates refuse bad arguments") {
  auto estimate = sized<gpuann_memory_estimate>();
  const auto ask = [&](int32_t dimension, int64_t count) {
    checked(gpuann_estimate_memory, context.get(), dimension, nullptr, count, &estimate);
  };
  CHECK(REFUSED(ask(0, 1), "dimension"));
  CHECK(REFUSED(ask(8, -3), "rows", "-3"));
  CHECK(REFUSED(ask(8, INT64_MAX), "rows"));
  int32_t due = 0;
  CHECK(REFUSED(checked(gpuann_is_training_due, 0, nullptr, 0, 1, &due), "dimension"));
  CHECK(REFUSED(checked(gpuann_is_training_due, 8, nullptr, 0, 1, nullptr), "due"));
}

TEST_CASE_FIXTURE(Fixture, "a scan or a filter cannot be an index's default") {
  const auto set = [&](const gpuann_search_options& options) {
    const auto given = sized(options);
    checked(gpuann_index_set_search_defaults, index.get(), &given, nullptr);
  };
  const Filter filter(context, GPUANN_FILTER_ALLOW_IDS, Ids{1});
  CHECK(REFUSED(set({.scan = GPUANN_SCAN_LIST_MAJOR}), "scan is 1"));
  CHECK(REFUSED(set({.filter = filter.get()}), "filter"));
}

TEST_SUITE_END();

}  // namespace gpuann::test
