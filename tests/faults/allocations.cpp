// Fails each allocation of each call in turn.
#include <memory>
#include <optional>

#include "tests/faults/injection.hpp"
#include "tests/support/attributes.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/rounds.hpp"

namespace gpuann::test {
namespace {

constexpr int32_t kDimension = 4;
constexpr int64_t kRows = 60;

// A new context with all that a call may need, so that each attempt meets the same allocations.
struct Scene {
  Scene(const std::string& where, const Bytes& file)
      : devices(where), saved(file), context(where, {.threads = 2}) {
    index.search(queries, 1, {.filter = stale.get()});
    index.remove({7, 8, 9});  // which leaves row slots to be used again
  }

  std::string devices;
  const Bytes& saved;
  Context context;
  Index index = Index::load(context, saved);
  Filter filter{context, GPUANN_FILTER_DENY_IDS, {3, 4}};
  Filter stale{context, GPUANN_FILTER_DENY_IDS, {5, 8}};  // prepared before the last change
  Matrix rows = clustered(300, kDimension, 2);            // enough to need new pages
  Matrix queries = rows.slice(0, 3);
  Ids mixed = sequence(300, kRows / 2);
  std::optional<Cursor> cursor;
};

// `run` gives what the call wrote, as numbers.
struct Action {
  const char* name;
  Ids (*run)(Scene&);
};

Ids nothing() { return {}; }
Ids ids_in(const Index& index) { return sorted(Cursor(index, filled(1, kDimension, 1)).rest(500)); }

const std::vector<Action> kActions = {
    {"create a context", [](Scene& s) { return Ids{Context(s.devices).info().device_count}; }},
    {"create and train",
     [](Scene& s) {
       Index index(s.context, kDimension, {.lists = 2, .subquantizers = 1, .bits = 4});
       index.train(s.rows.slice(0, 16));
       return Ids{index.info().trained};
     }},
    {"train a rotation",
     [](Scene& s) {
       Index index(s.context, kDimension, {.lists = 1, .bits = 4, .rotation = GPUANN_ON});
       index.train(s.rows.slice(0, 16));
       return Ids{index.info().rotated};
     }},
    {"train a projection",
     [](Scene& s) {
       Index index(s.context, kDimension,
                   {.kind = GPUANN_KIND_IVF_SCALAR, .lists = 1, .components = 2});
       index.train(s.rows.slice(0, 16));
       return Ids{index.info().trained};
     }},
    {"add", [](Scene& s) { return s.index.add(s.rows), nothing(); }},
    {"upsert", [](Scene& s) { return Ids{s.index.upsert(s.rows, s.mixed)}; }},
    {"remove", [](Scene& s) { return Ids{s.index.remove(s.mixed)}; }},
    {"upsert with timers",
     [](Scene& s) {
       auto timings = sized<gpuann_timings>();
       return Ids{s.index.upsert(s.rows, s.mixed, {.options = {.timings = &timings}})};
     }},
    {"encode and add",
     [](Scene& s) {
       return s.index.add_encoded(s.index.encode(s.rows), s.mixed, GPUANN_ON), nothing();
     }},
    {"retrain", [](Scene& s) { return s.index.retrain({.lists = 2}), nothing(); }},
    {"read",
     [](Scene& s) {
       return Ids{s.index.read({5, 1}).rows};
     }},
    {"search", [](Scene& s) { return s.index.search(s.queries, 5).ids; }},
    {"search at fixed probes",
     [](Scene& s) { return s.index.search(s.queries, 5, {.probes = 2}).ids; }},
    {"search codes alone",
     [](Scene& s) { return s.index.search(s.queries, 5, {.rerank = GPUANN_OFF}).ids; }},
    {"search with timers",
     [](Scene& s) {
       auto timings = sized<gpuann_timings>();
       const Call call{.options = {.timings = &timings}};
       return s.index.search(s.rows, 5, {.probes = 3, .scan = GPUANN_SCAN_LIST_MAJOR}, call).ids;
     }},
    {"search with a filter",
     [](Scene& s) { return s.index.search(s.queries, 5, {.filter = s.filter.get()}).ids; }},
    {"search with a filter that follows a write",
     [](Scene& s) { return s.index.search(s.queries, 5, {.filter = s.stale.get()}).ids; }},
    {"create a filter",
     [](Scene& s) { return Filter(s.context, GPUANN_FILTER_ALLOW_BITS, s.mixed), nothing(); }},
    {"search a range", [](Scene& s) { return s.index.search_range(s.queries, 9)[0].ids; }},
    {"page",  // a cursor whose call failed goes on from where it was
     [](Scene& s) {
       if (!s.cursor) s.cursor.emplace(s.index, s.queries);
       return s.cursor->next(kRows).ids;
     }},
    {"copy", [](Scene& s) { return Ids{s.index.copy_to(s.context).info().rows}; }},
    {"load", [](Scene& s) { return Ids{Index::load(s.context, s.saved).info().rows}; }},
    {"save and load for Faiss",
     [](Scene& s) {
       Bytes file(kMiB);
       uint64_t size = 0;
       checked(gpuann_index_save_memory, s.index.get(), GPUANN_FORMAT_FAISS, file.data(), kMiB,
               &size, nullptr);
       file.resize(size);
       return Ids{Index::load(s.context, file).info().rows};
     }},
    {"knn and merge",
     [](Scene& s) { return s.context.merge(0, {s.context.knn(0, s.rows, s.queries, 5)}).ids; }},
    {"toolbox: graph",
     [](Scene& s) {
       Ids ids(s.rows.rows);
       Floats distances(ids.size());
       checked(gpuann_knn_graph, s.context.get(), s.rows.dimension, s.rows.values.data(),
               GPUANN_TYPE_F32, s.rows.rows, 1, nullptr, ids.data(), distances.data(), nullptr);
       return ids;
     }},
    {"toolbox: k-means",
     [](Scene& s) {
       Ids labels(s.rows.rows);
       Floats centroids(2 * s.rows.dimension);
       const auto options = sized<gpuann_kmeans_options>({.iterations = 2});
       checked(gpuann_kmeans, s.context.get(), s.rows.dimension, s.rows.values.data(),
               GPUANN_TYPE_F32, s.rows.rows, 2, &options, centroids.data(), labels.data(), nullptr,
               nullptr);
       return labels;
     }},
    {"select", [](Scene& s) { return s.context.select(s.rows, 2).ids; }},
};

// More rows than are always scanned exactly pass the first of these.
const std::vector<Predicate> kPredicates = {
    {{0, GPUANN_COMPARE_NOT_IN, 0, {1, 3}}},
    {{0, GPUANN_COMPARE_EQUAL, 2}, {1, GPUANN_COMPARE_IS_NOT_NULL}},
    {{1, GPUANN_COMPARE_IN, 0, {0, 2}}}};

Tuples some_tuples(int64_t rows, uint64_t seed) {
  Random random(seed);
  return random_tuples(rows, 2, random);
}

Ids search_where(const Scene& s, gpuann_search_options options = {}) {
  const Predicates predicates(s.context, kPredicates);
  options.predicates = predicates.get();
  return s.index.search(s.queries, 5, options).ids;
}

// For an index with two attributes.
const std::vector<Action> kAttributeActions = {
    {"upsert",
     [](Scene& s) {
       return Ids{add_tuples(s.index, s.rows.slice(0, 70), sequence(70, 480), some_tuples(70, 2),
                             GPUANN_ON)};
     }},
    {"set",
     [](Scene& s) {
       return set_tuples(s.index, sequence(30, 10), some_tuples(30, 2), 0b01), nothing();
     }},
    {"remove", [](Scene& s) { return Ids{s.index.remove(s.mixed)}; }},
    {"read",
     [](Scene& s) {
       return Ids{read_tuples(s.index, {5, 1})[0][0].value_or(-1)};
     }},
    {"search", [](Scene& s) { return search_where(s); }},
    {"search by a mask",
     [](Scene& s) {
       return search_where(s, {.scan = GPUANN_SCAN_LIST_MAJOR, .filter = s.filter.get()});
     }},
    {"search by a test",
     [](Scene& s) { return search_where(s, {.probes = 1, .scan = GPUANN_SCAN_QUERY_MAJOR}); }},
    {"load", [](Scene& s) { return Ids{Index::load(s.context, s.saved).info().rows}; }},
};

// Training repeats the same few allocations in each of its many rounds. Far from both ends of so
// long a call, a stride that the length of a round is unlikely to share still meets them all.
int64_t stride_at(int64_t allocation, int64_t total) {
  constexpr int64_t kEdge = 250;
  constexpr int64_t kPrime = 23;
  return allocation > kEdge && allocation + kEdge < total ? kPrime : 1;
}

Bytes small_file(const gpuann_index_options& options) {
  if (options.attributes == 0)
    return Index::build(Context("cpu"), clustered(kRows, kDimension, 1), options).save();
  const Matrix vectors = clustered(500, kDimension, 1);
  Index index(Context("cpu"), kDimension, options);
  index.train(vectors);
  add_tuples(index, vectors, sequence(500), some_tuples(500, 1));
  return index.save();
}

class Sweep {
 public:
  Sweep(Allocations& allocations, const Layout& layout, const Action& action)
      : allocations_(allocations),
        devices_(layout.devices),
        action_(action),
        saved_(small_file(layout.options)) {
    Scene scene(devices_, saved_);
    before_ = scene.index.save();
    const int64_t earlier = allocations.requests();
    output_ = action.run(scene);
    total_ = allocations.requests() - earlier;
    ids_ = ids_in(scene.index);
    if (layout.options.attributes != 0) found_by_predicates_ = search_where(scene);
  }

  // Gives the number of attempts in which an allocation failed.
  int64_t fail_each(bool for_good) const {
    for (int64_t attempts = 0, allowed = 0;; ++attempts, allowed += stride_at(allowed, total_)) {
      NOTE("allocation ", allowed, " of ", total_, for_good ? " and all after it" : " alone");
      const int64_t host_blocks = host_allocations.live();
      const int64_t gpu_blocks = gpu_allocations.live();
      const bool refused = attempt(allowed, for_good);
      const int64_t leaked_host_blocks = host_allocations.live() - host_blocks;
      REQUIRE(leaked_host_blocks == 0);
      REQUIRE(gpu_allocations.live() == gpu_blocks);
      if (!refused) return attempts;
    }
  }

 private:
  // The call does without the memory; or it says so, changes nothing, and works the next time.
  bool attempt(int64_t allowed, bool for_good) const {
    Scene scene(devices_, saved_);
    std::optional<Ids> output;
    allocations_.refuse_after(allowed, for_good);
    const Verdict out_of_memory = FAILS(GPUANN_OUT_OF_MEMORY, output = action_.run(scene));
    const bool refused = allocations_.relent();
    if (!output) {
      REQUIRE(out_of_memory);
      REQUIRE(refused);
      REQUIRE(scene.index.save() == before_);
      output = action_.run(scene);
    }
    REQUIRE(*output == output_);
    REQUIRE(ids_in(scene.index) == ids_);
    if (!found_by_predicates_.empty()) REQUIRE(search_where(scene) == found_by_predicates_);
    return refused;
  }

  Allocations& allocations_;
  std::string devices_;
  Action action_;
  Bytes saved_;
  Bytes before_;
  Ids output_;
  Ids ids_;
  Ids found_by_predicates_;
  int64_t total_ = 0;
};

const gpuann_index_options kIvfPq{.lists = 3, .subquantizers = 1, .bits = 4, .refine = GPUANN_ON};

const gpuann_index_options kSpilled{
    .lists = 3, .subquantizers = 1, .bits = 4, .refine = GPUANN_ON, .second_list = GPUANN_ON};

const gpuann_index_options kAutomatic{.kind = GPUANN_KIND_AUTO, .lists = 3};

const gpuann_index_options kWithAttributes{
    .kind = GPUANN_KIND_AUTO, .lists = 3, .second_list = GPUANN_ON, .attributes = 2};

gpuann_index_options spread(gpuann_index_options options, int32_t distribution) {
  options.distribution = distribution;
  return options;
}

void fail_each(Allocations& allocations, const Layout& layout, std::initializer_list<bool> modes) {
  int64_t total = 0;
  for (const Action& action : layout.options.attributes == 0 ? kActions : kAttributeActions) {
    const bool for_faiss = std::string_view(action.name).ends_with("Faiss");
    if (for_faiss && layout.options.kind == GPUANN_KIND_AUTO) continue;
    const bool uses_no_index = std::string_view(action.name).starts_with("toolbox");
    if (uses_no_index && layout.options.kind != GPUANN_KIND_FLAT) continue;
    SUBCASE(action.name) {
      const Sweep sweep(allocations, layout, action);
      for (const bool for_good : modes) total += sweep.fail_each(for_good);
      if (std::string_view(action.name) == "load") CHECK(total > 0);  // the injection works
    }
  }
}

// Each attempt has a new context, whose scratch has yet to be taken.
void fail_each_in_rounds(Allocations& allocations, const std::string& device) {
  const UselessCodes useless;
  const Matrix queries = UselessCodes::queries();
  const auto load = [&] { return Index::load(Context(device, {.threads = 1}), useless.saved); };
  Hits expected;
  REQUIRE(UselessCodes::went_on(report_of([&](const Call& call) {
    expected = load().search(queries, UselessCodes::kHits, {}, call);
  })));
  for (int64_t allowed = 0;; ++allowed) {
    NOTE("allocation ", allowed);
    const Index index = load();
    std::optional<Hits> hits;
    allocations.refuse_after(allowed, true);
    const Verdict out_of_memory =
        FAILS(GPUANN_OUT_OF_MEMORY, hits = index.search(queries, UselessCodes::kHits));
    const bool refused = allocations.relent();
    if (!hits) REQUIRE(out_of_memory);
    REQUIRE(same_bytes(hits ? *hits : index.search(queries, UselessCodes::kHits), expected));
    if (!refused) return;
  }
}

}  // namespace

TEST_SUITE_BEGIN("allocations");

DEVICE_CASE("each allocation fails in a search of several rounds") {
  fail_each_in_rounds(host_allocations, device);
  if (is_gpu(device)) fail_each_in_rounds(gpu_allocations, device);
}

TEST_CASE("cpu: each allocation fails in an IVF-PQ index") {
  fail_each(host_allocations, {"cpu", kIvfPq}, {false, true});
}

TEST_CASE("cpu: each allocation fails with two lists a row") {
  fail_each(host_allocations, {"cpu", kSpilled}, {true});
}

TEST_CASE("cpu: each allocation fails in an automatic index") {
  fail_each(host_allocations, {"cpu", kAutomatic}, {false});
}

TEST_CASE("cpu: each allocation fails in a flat index") {
  fail_each(host_allocations, {"cpu", {.kind = GPUANN_KIND_FLAT}}, {false, true});
}

TEST_CASE("cpu: each allocation fails in shards") {
  fail_each(host_allocations, {"cpu,cpu", spread(kIvfPq, GPUANN_DISTRIBUTION_SHARDS)}, {true});
}

TEST_CASE("cpu: each allocation fails in replicas") {
  fail_each(host_allocations, {"cpu,cpu", spread(kIvfPq, GPUANN_DISTRIBUTION_REPLICAS)}, {false});
}

TEST_CASE("cpu: each allocation fails with attributes") {
  fail_each(host_allocations, {"cpu,cpu", kWithAttributes}, {true});
}

TEST_CASE("cuda: each GPU allocation fails with attributes") {
  fail_each(gpu_allocations, {"cuda:0,cuda:0", kWithAttributes}, {true});
}

TEST_CASE("cuda: each GPU allocation fails in an IVF-PQ index") {
  fail_each(gpu_allocations, {"cuda", kIvfPq}, {false, true});
}

TEST_CASE("cuda: each GPU allocation fails with two lists a row") {
  fail_each(gpu_allocations, {"cuda", kSpilled}, {true});
}

TEST_CASE("cuda: each GPU allocation fails in an automatic index") {
  fail_each(gpu_allocations, {"cuda", kAutomatic}, {true});
}

TEST_CASE("cuda: each GPU allocation fails in a flat index") {
  fail_each(gpu_allocations, {"cuda", {.kind = GPUANN_KIND_FLAT}}, {true});
}

TEST_CASE("cuda: each GPU allocation fails in shards") {
  fail_each(gpu_allocations, {"cuda:0,cuda:0", spread(kIvfPq, GPUANN_DISTRIBUTION_SHARDS)}, {true});
}

TEST_CASE("cuda: each host allocation fails in an IVF-PQ index") {
  fail_each(host_allocations, {"cuda", kIvfPq}, {true});
}

TEST_SUITE_END();

}  // namespace gpuann::test
