// Which searches have fixed probes, and which aim at a recall.
#include "tests/recall/measuring.hpp"

namespace gpuann::test {
namespace {

constexpr int32_t kListsOfDefaults = 16;
constexpr int32_t kProbesThatSuit = 8;

Index index_with_defaults(const Context& context, int32_t probes, double recall) {
  return Index(context, 8,
               {.lists = kListsOfDefaults,
                .bits = 4,
                .refine = GPUANN_ON,
                .probes = probes,
                .recall = recall});
}

Verdict is_fixed_at(const Index& index, int32_t probes) {
  const gpuann_search_report report = report_of([&](const Call& call) {
    index.search(normal(1, 8, 2), 1, {.rerank = GPUANN_OFF}, call);  // so there is one round
  });
  const gpuann_index_options options = index.options();
  return {options.recall == 0 && options.probes == probes && report.probes == probes,
          text("recall ", options.recall, ", probes ", options.probes, ", and it probed ",
               report.probes)};
}

}  // namespace

TEST_SUITE_BEGIN("defaults");

DEVICE_CASE("named probes stay as they are even if they suit the lists") {
  const Context context(device);
  for (const int32_t probes : {3, kProbesThatSuit}) {
    Index index = index_with_defaults(context, probes, 0);
    index.add(normal(1000, 8, 1));
    index = Index::load(context, index.save());
    index.retrain();
    CHECK(is_fixed_at(index, probes));
    CHECK(is_fixed_at(Index::load(context, index.save()), probes));
    CHECK(is_fixed_at(index.copy_to(context, {.rerank = 20}), probes));
    CHECK(is_fixed_at(Index::load(context, index.save(GPUANN_FORMAT_FAISS), {.probes = probes}),
                      probes));
    CHECK(Index::load(context, index.save(GPUANN_FORMAT_MODEL)).options().recall == 0);

    index.retrain({.lists = kListsOfDefaults, .probes = probes});
    CHECK(is_fixed_at(index, probes));
    index.retrain();  // new lists have no use for the probes of the old
    CHECK(index.options().recall == kPromised);
    index.set_search_defaults({.probes = probes});
    CHECK(is_fixed_at(Index::load(context, index.save()), probes));
  }
}

DEVICE_CASE("options that are given back keep their recall, unless the probes were changed") {
  const Context context(device);
  const Matrix vectors = normal(1000, 8, 1);
  Index index = index_with_defaults(context, 0, 0);
  index.add(vectors);
  index.retrain();
  gpuann_index_options options = index.options();
  CHECK(Index(context, 8, options).options().recall == kPromised);

  options.probes = 3;
  CHECK(is_fixed_at(Index::build(context, vectors, options), 3));
  CHECK(is_fixed_at(index.copy_to(context, options), 3));
  CHECK(is_fixed_at(Index::load(context, index.save(), options), 3));

  options.lists = 2 * kListsOfDefaults;
  options.probes = kProbesThatSuit;
  index.retrain(options);
  CHECK(index.options().recall == kPromised);
  options.probes = 3;
  index.retrain(options);
  CHECK(is_fixed_at(index, 3));
}

DEVICE_CASE("a recall stays until probes or another are given") {
  const Context context(device);
  for (const double recall : {0.0, 0.9, 1.0}) {
    const double expected = recall != 0 ? recall : kPromised;
    Index index = index_with_defaults(context, 0, recall);
    index.add(normal(1000, 8, 1));
    index.retrain();
    CHECK(index.options().probes == kProbesThatSuit);
    index.retrain();
    const Bytes saved = index.save();
    CHECK(Index::load(context, saved).options().recall == expected);
    CHECK(Index::load(context, saved, index.options()).save() == saved);
    CHECK(index.copy_to(context).options().recall == expected);
    CHECK(Index::load(context, saved, {.recall = 0.5}).options().recall == 0.5);
    CHECK(is_fixed_at(index.copy_to(context, {.probes = 2}), 2));

    index.set_search_defaults({.probes = 2});
    CHECK(report_of([&](const Call& call) {
            index.search(normal(1, 8, 2), 1, {.recall = 1}, call);
          }).exact_scans == 1);
    index.set_search_defaults({.recall = recall});
    CHECK(index.save() == saved);
  }
  CHECK(Index(context, 8, {.kind = GPUANN_KIND_FLAT, .recall = 0.9}).options().recall == 0);
}

TEST_SUITE_END();

}  // namespace gpuann::test
