// Writing, changing, reading and saving the attributes of rows.
#include "tests/support/attributes.hpp"
#include "tests/support/cases.hpp"

namespace gpuann::test {

TEST_SUITE_BEGIN("attributes");

EVERY_DEVICE_CASE(
    "attributes go with their rows through removal and copying and saving and retraining") {
  Random random(1);
  const Matrix vectors = clustered(700, 16, 1);
  const Ids ids = shuffled(sequence(700, 0, 3), 1);
  int32_t attributes = 0;
  for (Layout layout : every_layout(device)) {
    layout.options.attributes = attributes = attributes % GPUANN_MAX_ATTRIBUTES + 1;
    const Context context(layout.devices);
    Index index(context, 16, layout.options);
    index.train(vectors.slice(0, 256));
    NOTE(describe(index), " with ", attributes, " attributes");
    const Tuples tuples = random_tuples(700, attributes, random);
    CHECK(add_tuples(index, vectors, ids, tuples) == 0);
    index.remove({ids.begin(), ids.begin() + 300});

    const Ids kept(ids.begin() + 300, ids.end());
    const Tuples expected(tuples.begin() + 300, tuples.end());
    CHECK((read_tuples(index, kept) == expected));
    CHECK((read_tuples(index.copy_to(Context("cpu")), kept) == expected));
    CHECK((read_tuples(Index::load(context, index.save()), kept) == expected));
    CHECK(Index::load(context, index.save(GPUANN_FORMAT_MODEL)).options().attributes == attributes);
    if (layout.options.refine != GPUANN_ON) continue;
    index.retrain({.lists = 3});
    CHECK((read_tuples(index, kept) == expected));
  }
}

EVERY_DEVICE_CASE("attributes change alone or with their row") {
  const Context context(device);
  const Matrix vectors = clustered(3, 8, 1);
  const auto null = std::nullopt;
  Index index(context, 8, {.refine = GPUANN_ON, .attributes = 2});
  add_tuples(index, vectors, {5, 6, 7}, {{1, 2}, {null, INT64_MIN}, {INT64_MAX, null}});

  Bytes found;
  set_tuples(index, {5, 9, 6, 5}, {{3, 3}, {4, 4}, {5, null}, {8, 9}}, 0b10, &found);
  CHECK(found == Bytes{1, 0, 1, 1});
  CHECK((read_tuples(index, {5, 6, -1, 7}, &found) ==
         Tuples{{1, 9}, {null, null}, {null, null}, {INT64_MAX, null}}));
  CHECK(found == Bytes{1, 1, 0, 1});
  CHECK(index.read({5, 6, 7}).values == vectors.values);

  CHECK(REFUSED(set_tuples(index, {5, 9}, {{0, 0}, {0, 0}}), "id 9", "not in the index"));
  CHECK(REFUSED(read_tuples(index, {5, 9}), "id 9", "not in the index"));
  CHECK(REFUSED(add_tuples(index, vectors, {1, 2, 5}, Tuples(3, {0, 0})), "id 5"));
  CHECK((read_tuples(index, {5}) == Tuples{{1, 9}}));

  CHECK(add_tuples(index, vectors, {6, 6, 8}, {{1, 1}, {2, 2}, {3, 3}}, GPUANN_ON) == 2);
  add_tuples(index, index.encode(vectors.slice(0, 1)), {7}, {{null, 4}}, GPUANN_ON);
  index.upsert(vectors.slice(0, 2), {5, 9});
  index.add_encoded(index.encode(vectors.slice(0, 1)), {8}, GPUANN_ON);
  set_tuples(index, {6}, {{0, 0}}, 0);
  CHECK((read_tuples(index, {5, 6, 7, 8, 9}) ==
         Tuples{{1, 9}, {2, 2}, {null, 4}, {3, 3}, {null, null}}));
}

TEST_CASE("cuda: attributes may lie in any kind of memory") {
  const Context context("cuda:0");
  Random random(1);
  const Ids ids = sequence(100);
  for (const Call& call : every_placement()) {
    Index index(context, 8, {.kind = GPUANN_KIND_FLAT, .attributes = 3});
    Tuples tuples = random_tuples(100, 3, random);
    add_tuples(index, clustered(100, 8, 1), ids, tuples, 0, call);
    CHECK((read_tuples(index, ids, nullptr, call) == tuples));
    Bytes found;
    tuples = random_tuples(100, 3, random);
    set_tuples(index, ids, tuples, GPUANN_ALL_ATTRIBUTES, &found, call);
    CHECK(found == Bytes(100, 1));
    CHECK((read_tuples(index, ids, &found, call) == tuples));
  }
}

DEVICE_CASE("attributes are counted and estimated and their memory is given back") {
  constexpr int64_t kRows = 5000;
  const Context context(device);
  const gpuann_index_options options =
      sized<gpuann_index_options>({.kind = GPUANN_KIND_FLAT, .attributes = 4});
  const Matrix vectors = clustered(kRows, 4, 1);
  Tuples tuples;
  for (int64_t row = 0; row < kRows; ++row) tuples.emplace_back(4, row);
  const auto bytes = [](const Index& index) {
    return index.info().host_bytes + index.info().gpu_row_bytes;
  };

  Index index(context, 4, options);
  add_tuples(index, vectors, sequence(kRows), tuples);
  const uint64_t full = bytes(index);
  CHECK(full >= bytes(Index::build(context, vectors, {.kind = GPUANN_KIND_FLAT})) +
                    kRows * 4 * sizeof(int64_t));
  auto estimate = sized<gpuann_memory_estimate>();
  checked(gpuann_estimate_memory, context.get(), 4, &options, kRows, &estimate);
  CHECK(estimate.host_bytes + estimate.gpu_bytes >= full);

  for (Tuple& tuple : tuples) tuple[0] = -1 - tuple[1].value_or(0);
  set_tuples(index, sequence(kRows), tuples);
  CHECK(bytes(index) == full);
  index.remove(sequence(kRows));
  if (!is_gpu(device)) CHECK(bytes(index) < full / 4);
}

TEST_SUITE_END();

}  // namespace gpuann::test
