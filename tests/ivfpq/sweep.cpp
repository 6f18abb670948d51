// IVF-PQ against the reference: one axis at a time, then all of them at random.
#include <algorithm>

#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

constexpr std::initializer_list<int32_t> kScoringTypes = {GPUANN_TYPE_F16, GPUANN_TYPE_F32};

int32_t metric_in_turn(int64_t turn) { return kMetrics.begin()[turn % std::ssize(kMetrics)]; }

// Sixteen lists, of which a search probes four. With the terms on, every scan can run.
Trial plain_trial(uint64_t seed, int32_t dimension = 32, int32_t subquantizers = 8) {
  return {.seed = seed,
          .dimension = dimension,
          .index = {.lists = 16,
                    .subquantizers = subquantizers,
                    .probes = 4,
                    .precomputed_terms = GPUANN_ON}};
}

void draw_shape(Trial& trial, Random& random) {
  const int32_t width = random.pick({1, 2, 3, 4, 5, 8, 12, 16, 24, 32, 50});
  const int32_t most = std::min(random.pick({4, 16, 40, 130}), 1024 / width);
  trial.index.subquantizers = 1 + static_cast<int32_t>(random.below(most));
  trial.dimension = width * trial.index.subquantizers;
  if (random.below(3) == 0) {
    trial.dimension += static_cast<int32_t>(random.below(trial.index.subquantizers));
  }
  trial.index.bits = random.pick({4, 5, 6, 7, 8, 8, 8});
  trial.index.lists = random.pick({1, 3, 16, 37, 100});
  trial.rows = std::min(random.pick({300, 2000, 9000, 30000}), 600'000 / trial.dimension);
  trial.adds = random.pick({1, 1, 2, 7});
}

void draw_data(Trial& trial, Random& random) {
  trial.index.metric = random.pick(kMetrics);
  trial.type = random.below(2) == 0 ? GPUANN_TYPE_F32 : random.pick(kTypes);
  if (trial.type == GPUANN_TYPE_F32) {
    trial.scale = random.pick({1.0F, 1.0F, 1e-5F, 3e4F});
    trial.offset = trial.scale * random.pick({0.0F, 0.0F, 2.0F, -30.0F});
  }
  trial.memory = random.pick({Memory::host, Memory::gpu, Memory::gpu_unaligned});
}

void draw_options(Trial& trial, Random& random) {
  gpuann_index_options& index = trial.index;
  index.scoring_type = random.pick({0, 0, GPUANN_TYPE_F16, GPUANN_TYPE_F32});
  index.precomputed_terms = random.pick({0, GPUANN_ON, GPUANN_OFF});
  index.id_storage = random.pick({0, GPUANN_IDS_DEVICE_64, GPUANN_IDS_DEVICE_32, GPUANN_IDS_HOST});
  if (random.below(3) != 0) return;
  index.refine = GPUANN_ON;
  index.vector_type = random.pick({GPUANN_TYPE_F32, GPUANN_TYPE_F16});
  index.vector_storage = random.pick({GPUANN_VECTORS_DEVICE, GPUANN_VECTORS_HOST});
  trial.search.rerank = random.pick({0, 0, 1, 50, 700, GPUANN_OFF});
}

void draw_search(Trial& trial, Random& random) {
  trial.k = random.pick({1, 5, 10, 10, 32, 100, 129, 500, 2000});
  trial.search.probes = random.pick({0, 1, 2, 5, 16, 1000});
  trial.batch = random.pick({1, 3, 16, 64, 130, 500, 2000});
  trial.crowded = random.below(4) == 0;
  // Enough hits to measure a share of one in a thousand, and not many more.
  trial.batch = std::min(trial.batch, 400'000 / trial.k);
  trial.queries = std::max(trial.batch, std::clamp<int64_t>(3000 / trial.k, 12, 1000));
}

Trial random_trial(uint64_t seed) {
  Random random(seed);
  Trial trial{.seed = seed};
  draw_shape(trial, random);
  draw_data(trial, random);
  draw_options(trial, random);
  draw_search(trial, random);
  return trial;
}

}  // namespace

TEST_SUITE_BEGIN("sweep");

DEVICE_CASE("every sub-dimension agrees with the reference") {
  for (const int32_t width : {1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 33, 64}) {
    for (const int32_t subquantizers : {8, 11}) {
      Trial trial = plain_trial(width, width * subquantizers, subquantizers);
      trial.rows = 1500;
      if (subquantizers == 11) trial.index.metric = metric_in_turn(width);
      CHECK(agrees(device, trial));
    }
  }
}

DEVICE_CASE("every code width agrees with the reference in even and uneven splits") {
  for (int32_t bits = 4; bits <= 8; ++bits) {
    for (const auto& [dimension, subquantizers] : {std::pair{64, 32}, {50, 13}, {19, 17}}) {
      Trial trial = plain_trial(bits, dimension, subquantizers);
      trial.index.bits = bits;
      trial.index.metric = metric_in_turn(bits + dimension);
      CHECK(agrees(device, trial));
    }
  }
}

DEVICE_CASE("short and long vectors agree with the reference") {
  for (const int32_t dimension : {1, 2, 3, 7, 17, 96, 128, 200, 384, 784, 960, 1536, 2050}) {
    Trial trial = plain_trial(dimension, dimension, 0);
    trial.rows = dimension > 500 ? 800 : 2000;
    trial.k = 20;
    trial.queries = 140;
    CHECK(agrees(device, trial));
  }
}

DEVICE_CASE("every metric and element type and scoring type agrees with the reference") {
  for (const int32_t metric : kMetrics) {
    for (const int32_t type : kTypes) {
      Trial trial = plain_trial(type, 27, 9);
      trial.type = type;
      trial.memory = Memory::gpu_unaligned;
      trial.index.metric = metric;
      trial.index.scoring_type = kScoringTypes.begin()[(metric + type) % 2];
      CHECK(agrees(device, trial));
    }
  }
}

DEVICE_CASE("every way to hold an index agrees with the reference") {
  for (const int32_t scoring : kScoringTypes) {
    for (const int32_t terms : {GPUANN_ON, GPUANN_OFF}) {
      for (const int32_t ids : {GPUANN_IDS_DEVICE_64, GPUANN_IDS_DEVICE_32, GPUANN_IDS_HOST}) {
        Trial trial = plain_trial(ids);
        trial.index.scoring_type = scoring;
        trial.index.precomputed_terms = terms;
        trial.index.id_storage = ids;
        CHECK(agrees(device, trial));
      }
    }
  }
}

DEVICE_CASE("re-ranking agrees with the reference") {
  for (const int32_t metric : kMetrics) {
    for (const int32_t type : {GPUANN_TYPE_F32, GPUANN_TYPE_F16}) {
      for (const int32_t storage : {GPUANN_VECTORS_DEVICE, GPUANN_VECTORS_HOST}) {
        Trial trial = plain_trial(metric, metric == GPUANN_METRIC_L2 ? 64 : 37);
        trial.index.metric = metric;
        trial.index.refine = GPUANN_ON;
        trial.index.vector_type = type;
        trial.index.vector_storage = storage;
        trial.adds = 3;
        CHECK(agrees(device, trial));
      }
    }
  }
}

DEVICE_CASE("every batch size agrees with the reference") {
  const Index index =
      Index::build(Context(device), clustered(20'000, 32, 1), {.lists = 64, .subquantizers = 16});
  for (const int64_t clusters : {20, 1}) {
    NOTE("queries from ", clusters, " clusters");
    for (const int64_t batch : {1, 2, 9, 33, 64, 127, 128, 129, 257, 700, 2000}) {
      const Matrix queries = clustered(std::max<int64_t>(batch, 200), 32, 2, clusters);
      CHECK(every_scan_agrees(device, index, queries, 20, {.probes = 5}, batch));
    }
  }
}

DEVICE_CASE("every k and number of probes agrees with the reference") {
  const Index index =
      Index::build(Context(device), clustered(30'000, 16, 1), {.lists = 150, .subquantizers = 8});
  for (const int64_t k : {1, 2, 31, 32, 33, 64, 100, 128, 129, 256, 257, 1000, 1024, 2000}) {
    const Matrix queries = clustered(std::max<int64_t>(2000 / k, 150), 16, 2);
    CHECK(every_scan_agrees(device, index, queries, k, {.probes = 12}));
  }
  for (const int32_t probes : {1, 2, 31, 32, 33, 64, 65, 129, 150}) {
    CHECK(every_scan_agrees(device, index, clustered(150, 16, 3), 50, {.probes = probes}));
  }
}

DEVICE_CASE("lists of a few rows and of many thousands agree with the reference") {
  for (const auto& [rows, lists] :
       {std::pair{40, 16}, {900, 300}, {63, 1}, {64, 1}, {65, 1}, {4097, 1}, {60'000, 3}}) {
    Trial trial = plain_trial(rows, 16, 8);
    trial.rows = rows;
    trial.index.lists = lists;
    trial.k = 30;
    CHECK(agrees(device, trial));
    trial.batch = 1;
    trial.queries = 100;
    CHECK(agrees(device, trial));
  }
}

DEVICE_CASE("lists that grow between searches agree with the reference") {
  const Matrix queries = clustered(150, 24, 1);
  Index index(Context(device), 24, {.lists = 4, .subquantizers = 12, .refine = GPUANN_ON});
  index.train(clustered(600, 24, 2));
  for (const int64_t rows : {1, 2, 60, 1, 200, 64, 3000, 5, 12'000, 1}) {
    index.add(clustered(rows, 24, 3 + index.info().rows));
    CHECK(every_scan_agrees(device, index, queries, 20, {.probes = 2, .rerank = GPUANN_OFF}));
  }
  CHECK(every_scan_agrees(device, index, queries, 20, {.probes = 2}));
}

DEVICE_CASE("data at any scale or offset agrees with the reference") {
  for (const int32_t metric : kMetrics) {
    // Under the other metrics, a larger offset leaves fp32 too few digits to choose the lists.
    const float far = metric == GPUANN_METRIC_L2 ? 10'000 : 100;
    for (const auto& [scale, offset] :
         {std::pair{1e-12F, 0.0F}, {1e12F, 0.0F}, {1.0F, far}, {1e-4F, -1e-4F * far}}) {
      Trial trial = plain_trial(metric);
      trial.index.metric = metric;
      trial.scale = scale;
      trial.offset = offset;
      CHECK(agrees(device, trial));
    }
  }
}

DEVICE_CASE("tight clusters far apart agree with the reference") {
  for (const float spread : {3e-2F, 1e-3F, 1e-4F}) {
    for (const int32_t scoring : kScoringTypes) {
      Trial trial = plain_trial(1);
      trial.clusters = 6;
      trial.spread = spread;
      trial.index.lists = 48;
      trial.index.scoring_type = scoring;
      CHECK(agrees(device, trial));
    }
  }
}

// The residuals are then far longer than the distances between neighbours.
DEVICE_CASE("tight clusters that share a list agree with the reference") {
  for (const float spread : {1e-1F, 1e-2F}) {
    Trial trial = plain_trial(1, 32, 16);
    trial.clusters = 6;
    trial.spread = spread;
    trial.index.lists = 2;
    CHECK(agrees(device, trial));
  }
}

// One trial can be run alone: -sc='seed 17'.
DEVICE_CASE("random shapes and options agree with the reference") {
  const uint64_t trials = is_gpu(device) ? 120 : 60;
  for (uint64_t seed = 1; seed <= trials; ++seed) {
    SUBCASE(text("seed ", seed).c_str()) { CHECK(agrees(device, random_trial(seed))); }
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
