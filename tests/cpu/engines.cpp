// The fast engine, in each instruction set and with each scan, against the reference. Its estimates
// only rule rows out, so the two must agree in full, on models that training would never make too.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>
#include <vector>

#include "cpu/device.hpp"
#include "cpu/topk/select.hpp"
#include "src/backend/devices.hpp"
#include "src/base/random.hpp"
#include "src/codec/pq/product_quantizer.hpp"

namespace gpuann::cpu {
namespace {

constexpr int64_t kRows = 700;
constexpr int32_t kLists = 9;
constexpr uint64_t kScratchBytes = 1 << 20;  // small enough to cut batches into pieces
constexpr uint64_t kLargeScratchBytes = 1 << 26;

struct Spread {
  const char* name;
  float scale = 1;
  float offset = 0;
  float gap = 0;  // between three clusters
  float query_scale = 1;
  bool whole = false;  // rounded to integers, which tie often
};

constexpr Spread kSpreads[] = {
    {.name = "plain"},
    {.name = "ties", .scale = 1.4F, .whole = true},
    {.name = "tiny", .scale = 1e-6F},
    {.name = "underflowing", .scale = 1e-23F},
    {.name = "huge", .scale = 1e6F},
    {.name = "overflowing", .scale = 3e18F},
    {.name = "offset", .offset = 1e5F},
    {.name = "far clusters", .gap = 1e5F},
    {.name = "far queries", .query_scale = 1e4F},
};

constexpr PqShape kShapes[] = {{1, 1, 4},  {2, 2, 8},  {35, 5, 5},  {30, 13, 7}, {24, 24, 6},
                               {32, 8, 8}, {33, 2, 4}, {37, 37, 4}, {19, 17, 8}};

std::vector<float> draw(const Spread& spread, int64_t count, int32_t dimension, Random& random) {
  std::vector<float> values(count * dimension);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const float value = spread.scale * random.signed_unit();
    values[i] = (spread.whole ? std::round(value) : value) + spread.offset +
                spread.gap * static_cast<float>(i / dimension % 3);
  }
  return values;
}

Rows rows_of(const std::vector<float>& values, int32_t dimension) {
  return {values.data(), ElementType::f32, dimension, std::ssize(values) / dimension};
}

// Each output is the mean of two inputs, or half their difference. That is rounded only once, so
// the fast engine's products in float equal the reference's in double.
Transform mixing(int32_t inputs, int32_t outputs, Random& random) {
  std::vector<float> matrix(int64_t{outputs} * inputs);
  for (int64_t output = 0; output < outputs; ++output) {
    matrix[output * inputs + random.next() % inputs] = output % 2 == 0 ? 0.5F : -0.5F;
    matrix[output * inputs + output % inputs] = 0.5F;
  }
  return {inputs, outputs, matrix, {}};
}

Model random_model(const Spread& spread, PqShape shape, Metric metric, Random& random) {
  const auto one_in = [&](int n) { return random.next() % n == 0; };
  Model model{shape.dimension, metric, {}, one_in(2) ? VectorType::f16 : VectorType::f32, {}};
  if (one_in(5)) model.transforms = {mixing(shape.dimension, shape.dimension, random)};
  if (one_in(4)) return model;

  const Spread unit{.name = "", .scale = 0.3F};
  const Spread& stored = metric == Metric::cosine ? unit : spread;
  Ivf& ivf = model.ivf.emplace();
  ivf.dimension = shape.dimension;
  const auto pq = std::make_shared<ProductQuantizer>(shape);
  model.codec = pq;
  ivf.lists = kLists;
  ivf.probes_by_product = (metric == Metric::inner_product) != one_in(5);
  ivf.by_residual = !one_in(4);
  ivf.centroids = draw(stored, kLists, shape.dimension, random);
  for (int32_t list = 0; list < kLists && ivf.probes_by_product; ++list) {
    ivf.spreads.push_back(stored.scale * stored.scale * static_cast<float>(list % 3));
  }
  const Spread around_zero{.name = "", .scale = stored.scale, .whole = stored.whole};
  pq->codebook = draw(ivf.by_residual ? around_zero : stored,
                      shape.subquantizers * shape.codewords(), shape.width(), random);
  if (one_in(5)) ivf.transforms = {mixing(shape.dimension, shape.dimension, random)};
  return model;
}

struct Filled {
  std::unique_ptr<Store> store;
  std::vector<uint32_t> lists;
  std::vector<uint8_t> codes;
};

// Ids fall as rows are added. Rows of list 2 are not published, and it is probed all the same.
Filled fill(Device& device, const Model& model, const Rows& rows) {
  Call call;
  Filled filled{device.create_store(std::make_shared<Model>(model), {}), {}, {}};
  std::vector<ListState> states(model.lists());
  const auto batch = filled.store->encode(rows, call);
  filled.lists.assign(batch->lists().begin(), batch->lists().end());
  std::vector<Place> places;
  std::vector<int64_t> ids;
  for (const uint32_t list : filled.lists) {
    places.push_back({list, states[list].rows++});
    ids.push_back(rows.count - std::ssize(ids));
  }
  batch->write(places, ids, {}, {});
  filled.codes.resize(rows.count * model.code_bytes());
  batch->read(filled.codes, {});
  for (uint32_t list = 0; list < states.size(); ++list) {
    states[list] = {list, list == 2 ? 0 : states[list].rows, list == 2 || states[list].rows > 0};
  }
  filled.store->publish(states);
  return filled;
}

struct Found {
  std::vector<int64_t> ids;
  std::vector<float> distances;
  std::vector<int64_t> counts;
  std::vector<float> exact_distances;

  bool operator==(const Found&) const = default;  // false if there is a NaN
};

Found find(const Store& store, Search search) {
  const int64_t slots = search.queries.count * search.results.k;
  Found found{std::vector<int64_t>(slots), std::vector<float>(slots),
              std::vector<int64_t>(search.queries.count), std::vector<float>(slots)};
  search.results = {search.results.k, found.ids.data(), found.distances.data(),
                    found.counts.data()};
  if (search.rerank == 0) search.exact_distances = found.exact_distances.data();
  Call call;
  store.search(search, call);
  return found;
}

class Devices {
 public:
  explicit Devices(uint64_t scratch_bytes = kScratchBytes) : scratch_bytes_(scratch_bytes) {}

  Device& reference() { return *reference_; }

  template <class Check>
  void for_each_fast(const Check& check) {
    for (const Kernels* kernels : supported_kernels()) {
      INFO(doctest::String(kernels->name));
      check(*open_device(make_fast_engine(*kernels, threads_), {meter_, scratch_bytes_}));
    }
  }

 private:
  uint64_t scratch_bytes_;
  ThreadPool threads_{3};
  MemoryMeter meter_{"the budget", 0};
  std::unique_ptr<Device> reference_ = open_reference_device({meter_});
};

void compare(Devices& devices, const Model& model, const Rows& rows, std::vector<Search> searches) {
  const Filled expected = fill(devices.reference(), model, rows);
  std::vector<Found> answers(searches.size());
  std::ranges::transform(searches, answers.begin(),
                         [&](const Search& search) { return find(*expected.store, search); });
  devices.for_each_fast([&](Device& device) {
    const Filled filled = fill(device, model, rows);
    REQUIRE((filled.lists == expected.lists && filled.codes == expected.codes));
    for (size_t i = 0; i < searches.size(); ++i) {
      for (const Scan scan : {Scan::list_major, Scan::query_major}) {
        INFO("search ", i, ", scan ", static_cast<int>(scan));
        searches[i].scan = scan;
        CHECK((find(*filled.store, searches[i]) == answers[i]));
      }
    }
  });
}

void compare_searches(Devices& devices, const Spread& spread, PqShape shape, Metric metric,
                      Random& random) {
  const Model model = random_model(spread, shape, metric, random);
  Spread nonzero = spread;
  if (metric == Metric::cosine && spread.whole) nonzero.offset = 0.5F;
  const auto values = draw(nonzero, kRows, shape.dimension, random);
  auto queries = draw(spread, 30, shape.dimension, random);
  for (float& value : queries) value *= spread.query_scale;
  queries[4 * shape.dimension] = std::nanf("");

  const Rows batch = rows_of(queries, shape.dimension);
  std::vector<Search> searches = {{batch, {.k = 10}, 3},
                                  {batch.slice(0, 2), {.k = 1}, 1},
                                  {batch.slice(2, 1), {.k = 40}, kLists + 1},
                                  {batch.slice(3, 5), {.k = kRows + 1}, 4}};
  if (model.ivf) searches.push_back({batch.slice(0, 9), {.k = 5}, 2, 30});

  compare(devices, model, rows_of(values, shape.dimension), searches);
}

TEST_CASE("the fast engine encodes and searches as the reference does") {
  Devices devices;
  Random random(1);
  for (const Spread& spread : kSpreads) {
    for (const PqShape& shape : kShapes) {
      for (const Metric metric : {Metric::l2, Metric::inner_product, Metric::cosine}) {
        INFO(doctest::String(spread.name), ", dimension ", shape.dimension, ", metric ",
             static_cast<int>(metric));
        compare_searches(devices, spread, shape, metric, random);
      }
    }
  }
}

TEST_CASE("the fast engine searches codes whose bytes would not sum in 16 bits") {
  Devices devices;
  Random random(4);
  for (const Metric metric : {Metric::l2, Metric::inner_product, Metric::cosine}) {
    compare_searches(devices, kSpreads[0], {601, 601, 4}, metric, random);
  }
}

TEST_CASE("the fast engine shares out a lone query's many rows, and takes them in rounds") {
  constexpr int64_t kManyRows = 120'000;
  Devices devices(kLargeScratchBytes);
  Random random(5);
  for (const Spread& spread : {kSpreads[0], kSpreads[1]}) {
    for (const Metric metric : {Metric::l2, Metric::inner_product}) {
      for (const bool flat : {false, true}) {
        Model model = random_model(spread, {3, 3, 4}, metric, random);
        while (model.ivf.has_value() == flat) {
          model = random_model(spread, {3, 3, 4}, metric, random);
        }
        const auto values = draw(spread, kManyRows, model.dimension, random);
        const auto query = draw(spread, 1, model.dimension, random);
        const Rows one = rows_of(query, model.dimension);
        compare(devices, model, rows_of(values, model.dimension),
                {{one, {.k = 10}, kLists}, {one, {.k = 300}, kLists}});
      }
    }
  }
}

TEST_CASE("a row that overflows in a transform is refused, and as a query has no hits") {
  Devices devices;
  const Model model{1, Metric::l2, {{1, 1, {1e15F}, {}}}, VectorType::f32, {}};
  const std::vector<float> good = {1};
  const std::vector<float> both = {1, 1e15F};
  const auto check = [&](Device& device) {
    CHECK_THROWS_WITH(fill(device, model, rows_of(both, 1)),
                      doctest::Contains("row 1 of the vectors is too large"));
    const Filled filled = fill(device, model, rows_of(good, 1));
    CHECK((find(*filled.store, {rows_of(both, 1), {.k = 1}}).counts == std::vector<int64_t>{1, 0}));
  };
  check(devices.reference());
  devices.for_each_fast(check);
}

TEST_CASE("the fast engine takes the reference's step of k-means") {
  Devices devices;
  Random random(2);
  std::vector<int64_t> all(kRows);
  std::iota(all.begin(), all.end(), 0);
  for (const Spread& spread : kSpreads) {
    for (const Centres& blank :
         {Centres{{2, 1}, 601, {}, {}, {}}, Centres{{34, 1}, 150, {}, {}, {}},
          Centres{{30, 7}, 21, {}, {}, {}}}) {
      INFO(doctest::String(spread.name), ", dimension ", blank.shape.dimension);
      const auto values = draw(spread, kRows, blank.shape.dimension, random);
      Centres start = blank;
      start.values =
          draw(spread, start.shape.subquantizers * start.count, start.shape.width(), random);
      const auto step = [&](Device& device) {
        Call call;
        Centres centres = start;
        device.sample(rows_of(values, start.shape.dimension), false, all, call)
            ->improve(centres, call);
        return std::tuple(centres.values, centres.sizes, centres.errors);
      };
      const auto expected = step(devices.reference());
      devices.for_each_fast([&](Device& device) { CHECK((step(device) == expected)); });
    }
  }
}

TEST_CASE("the value at each rank is found, among ties and against bad pivots") {
  Random random(6);
  std::vector<float> pipe(300);
  for (size_t i = 0; i < pipe.size(); ++i) pipe[i] = std::min(i, pipe.size() - i);
  for (const auto& values : {draw(kSpreads[0], 1, 1, random), draw(kSpreads[0], 1, 70, random),
                             draw(kSpreads[1], 1, 70, random), std::vector(9, kInfinity), pipe}) {
    std::vector<float> found;
    for (size_t rank = 0; rank < values.size(); ++rank) {
      std::vector<float> copy = values;
      found.push_back(value_at_rank(copy, rank));
    }
    CHECK((std::ranges::is_sorted(found) && std::ranges::is_permutation(found, values)));
  }
}

TEST_CASE("the fast engine selects as the reference does") {
  Devices devices;
  Random random(3);
  const float oddities[] = {std::nanf(""), -std::nanf(""), kInfinity, -kInfinity, 0.0F, -0.0F};
  for (const int64_t columns : {1, 33, 1000}) {
    auto row = draw({.name = "", .scale = 20, .whole = true}, 1, columns, random);
    for (int64_t i = 0; i < columns; i += 3) row[i] = oddities[random.next() % std::size(oddities)];
    for (const int64_t k :
         {int64_t{1}, ceil_div(columns, 10), ceil_div(columns * 9, 10), columns}) {
      for (const bool largest : {false, true}) {
        const auto select = [&](Device& device) {
          Call call;
          std::vector<int64_t> positions(k);
          std::vector<float> values(k);
          device.select({row.data(), 1, columns, k, largest, {}, positions.data(), values.data()},
                        call);
          return positions;
        };
        const auto expected = select(devices.reference());
        devices.for_each_fast([&](Device& device) { CHECK((select(device) == expected)); });
      }
    }
  }
}

}  // namespace
}  // namespace gpuann::cpu
