// Adds of many batches, several of which are under way at once.
#include "tests/support/cases.hpp"

namespace gpuann::test {

TEST_SUITE_BEGIN("changes");

TEST_CASE("cuda: a long add gives the same index on any number of threads or none of it") {
  const Matrix vectors = clustered(100'000, 32, 1);  // some twenty batches, in so little scratch
  const Bytes empty = [&] {
    Index trained(Context("cuda"), 32, {.lists = 50});
    trained.train(vectors);
    return trained.save();
  }();
  Matrix spoiled = vectors;
  spoiled.row(70'001)[3] = spoiled.row(77'000)[0] = kNaN;
  Ids repeating = sequence(vectors.rows);
  repeating[90'000] = 17;

  for (const int32_t distribution : {GPUANN_DISTRIBUTION_REPLICAS, GPUANN_DISTRIBUTION_SHARDS}) {
    for (const char* devices : {"cuda", "cuda:0,cuda:0"}) {
      NOTE(devices, ", distribution ", distribution);
      const auto add_on = [&](int32_t threads) {
        const Context context(devices, {.threads = threads, .scratch_bytes = 16 * kMiB});
        Index index = Index::load(context, empty, {.distribution = distribution});
        CHECK(REFUSED(index.add(spoiled), "70001"));
        CHECK(REFUSED(index.add(vectors, repeating), "id 17"));
        CHECK(index.info().rows == 0);
        CHECK(index.upsert(vectors, repeating) == 1);
        return index.save();
      };
      CHECK(add_on(16) == add_on(1));
    }
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
