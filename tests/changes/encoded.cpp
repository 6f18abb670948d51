// For hosts with their own log: the model alone, and rows that are encoded apart from being added.
#include <cstring>
#include <set>

#include "tests/support/cases.hpp"

namespace gpuann::test {

TEST_SUITE_BEGIN("changes");

DEVICE_CASE("a model and a log of encoded rows rebuild the index on any device") {
  const Matrix vectors = clustered(1000, 16, 1);
  const Ids ids = shuffled(sequence(1000, 3, 7), 1);
  for (const Layout& layout : every_layout(device)) {
    const Context context(layout.devices);
    const Index index = Index::build(context, vectors, layout.options, ids);
    NOTE(describe(index));
    const Bytes model = index.save(GPUANN_FORMAT_MODEL);
    const Encoded log = index.encode(vectors);
    CHECK(index.info().rows == 1000);

    Index rebuilt = Index::load(context, model);
    CHECK(rebuilt.info().rows == 0);
    CHECK(rebuilt.info().trained == 1);
    CHECK(rebuilt.save() == model);
    rebuilt.add_encoded(log, ids);
    CHECK(rebuilt.read(ids).values == index.read(ids).values);
    CHECK(every_scan_agrees(device, rebuilt, vectors.slice(0, 100), 10));

    Index elsewhere = Index::load(Context("cpu:reference"), model);
    elsewhere.add_encoded(log, ids);
    CHECK(holds("cpu", elsewhere, Contents(vectors, ids)));
  }
}

DEVICE_CASE("the fingerprint follows the model, and nothing else") {
  const Context context(device);
  const Matrix vectors = clustered(600, 16, 1);
  const gpuann_index_options options{.lists = 8, .bits = 4, .refine = GPUANN_ON};
  Index index(context, 16, options);
  std::set<uint64_t> seen = {0};
  const auto is_new = [&](const Index& other) {
    return seen.insert(other.info().model_fingerprint).second;
  };
  CHECK(is_new(index));
  CHECK(is_new(Index(context, 16)));
  index.train(vectors);
  CHECK(is_new(index));

  index.add(vectors);
  const Context reference("cpu:reference");
  CHECK(!is_new(index));
  CHECK(!is_new(index.copy_to(reference, {.probes = 3, .id_storage = GPUANN_IDS_HOST})));
  CHECK(!is_new(Index::load(reference, index.save(GPUANN_FORMAT_MODEL))));

  index.retrain({.lists = 8, .seed = 5});
  CHECK(is_new(index));
  for (const int32_t metric : kMetrics) {
    for (const int32_t type : {GPUANN_TYPE_F32, GPUANN_TYPE_F16}) {
      // Before training, an index with stored vectors encodes as a flat one does.
      const bool as_untrained = metric == GPUANN_METRIC_L2 && type == GPUANN_TYPE_F32;
      const Index flat(context, 16,
                       {.kind = GPUANN_KIND_FLAT, .metric = metric, .vector_type = type});
      CHECK(is_new(flat) != as_untrained);
    }
  }
}

DEVICE_CASE("encoded rows replace others only if asked to") {
  const Matrix vectors = clustered(300, 16, 1);
  Index index = Index::build(Context(device), vectors, {.bits = 4, .refine = GPUANN_ON});
  const Matrix rows = clustered(3, 16, 2);
  const Ids ids = {400, 17, 400};
  CHECK(REFUSED(index.add_encoded(index.encode(rows), {400, 17, 401}), "17"));
  index.add_encoded(index.encode(rows), ids, GPUANN_ON);
  Contents contents(vectors, sequence(300));
  contents.upsert(rows, ids);
  CHECK(holds(device, index, contents));
}

DEVICE_CASE("encoded rows are refused by an index that has another fingerprint") {
  const Matrix vectors = clustered(300, 16, 1);
  Index index = Index::build(Context(device), vectors, {.kind = GPUANN_KIND_AUTO, .lists = 4});
  uint64_t fingerprint = index.info().model_fingerprint;
  const Encoded rows = index.encode(vectors);
  const Ids ids = sequence(300, 200);
  int64_t replaced = -1;
  const auto replay = [&](const uint8_t* nulls = nullptr) {
    checked(gpuann_index_add_encoded_checked, index.get(), fingerprint, rows.lists.data(),
            rows.codes.data(), rows.stored.data(), vectors.rows, ids.data(), nullptr, nulls,
            GPUANN_ON, &replaced, nullptr);
  };
  CHECK(REFUSED(replay(Bytes(300).data()), "no attributes"));
  replay();
  CHECK(replaced == 100);

  index.retrain({.seed = 5});
  const Bytes saved = index.save();
  CHECK(REFUSED(replay(), "another model"));
  fingerprint = 0;
  CHECK(REFUSED(replay(), "another model"));
  CHECK(index.save() == saved);
}

DEVICE_CASE("encoded rows are not trusted") {
  const Matrix vectors = clustered(300, 6, 1);
  Index index = Index::build(Context(device), vectors,
                             {.lists = 4, .subquantizers = 3, .bits = 4, .refine = GPUANN_ON});
  const Bytes saved = index.save();
  const auto refuses = [&](const std::function<void(Encoded&)>& damage) {
    Encoded rows = index.encode(vectors);
    damage(rows);
    return FAILS(GPUANN_CORRUPT_DATA, index.add_encoded(rows, sequence(300, 200), GPUANN_ON));
  };
  CHECK(refuses([](Encoded& rows) { rows.lists.back() = 4; }));
  CHECK(refuses([](Encoded& rows) { rows.lists.back() = UINT32_MAX; }));
  CHECK(refuses([](Encoded& rows) { rows.codes.back() |= 0x80U; }));  // a spare bit
  for (const float value : {kNaN, kInfinity, 1e30F}) {
    CHECK(refuses([&](Encoded& rows) { std::memcpy(&rows.stored[2400], &value, sizeof(value)); }));
  }
  CHECK(index.save() == saved);
}

DEVICE_CASE("encoding names a bad row and gives only what is asked for") {
  Matrix vectors = clustered(300, 16, 1);
  const Index index = Index::build(Context(device), vectors, {.bits = 4, .refine = GPUANN_ON});
  const Encoded whole = index.encode(vectors);
  Bytes codes(whole.codes.size());
  checked(gpuann_index_encode, index.get(), vectors.values.data(), GPUANN_TYPE_F32, vectors.rows,
          nullptr, codes.data(), nullptr, nullptr);
  CHECK(codes == whole.codes);
  vectors.row(17)[0] = kInfinity;
  CHECK(REFUSED(index.encode(vectors), "row 17"));
}

DEVICE_CASE("rows encoded before training have no code") {
  const Matrix vectors = clustered(50, 16, 1);
  Index index(Context(device), 16, {.refine = GPUANN_ON});
  const Encoded rows = index.encode(vectors);
  CHECK(rows.lists == std::vector<uint32_t>(50));
  index.add_encoded({rows.lists, {}, rows.stored}, sequence(50));
  CHECK(holds(device, index, Contents(vectors, sequence(50))));
}

TEST_SUITE_END();

}  // namespace gpuann::test
