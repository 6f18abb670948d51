// Each function with one argument wrong. The message must name the argument, its value and the
// limit. Arguments are checked before any back end sees them, so the CPU stands for all.
#include <array>
#include <cstddef>

#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

constexpr int32_t kDimension = 4;
constexpr int64_t kHuge = int64_t{1} << 62U;  // times 4 it wraps to 0
constexpr std::array<float, 64> kFloats{};
constexpr std::array<int64_t, 4> kIds = {100, 101, 102, 103};
std::array<int64_t, 64> id_slots;
std::array<float, 64> distance_slots;

const void* misaligned() { return reinterpret_cast<const std::byte*>(kFloats.data()) + 1; }

// Each of these holds right arguments for a call, of which a check replaces one.

struct Rows {
  const void* vectors = kFloats.data();
  int32_t type = GPUANN_TYPE_F32;
  int64_t count = 2;
};

struct Output {
  int64_t k = 2;
  int64_t* ids = id_slots.data();
  float* distances = distance_slots.data();
};

struct Selection {
  const float* matrix = kFloats.data();
  int64_t rows = 2;
  int64_t columns = 8;
  gpuann_select_options options{};
};

struct Parts {
  const int64_t* ids = kIds.data();
  const float* distances = kFloats.data();
  int64_t parts = 2;
  int64_t count = 1;
};

void train(gpuann_index* index, const Rows& in = {}) {
  checked(gpuann_index_train, index, in.vectors, in.type, in.count, nullptr);
}

void add(gpuann_index* index, const Rows& in = {}) {
  checked(gpuann_index_add, index, in.vectors, in.type, in.count, nullptr, nullptr);
}

void search(const gpuann_index* index, const Rows& in = {}, const Output& out = {}) {
  checked(gpuann_index_search, index, in.vectors, in.type, in.count, out.k, nullptr, out.ids,
          out.distances, nullptr, nullptr);
}

void knn(const gpuann_context* context, const Rows& vectors = {}, const Rows& queries = {},
         const Output& out = {}, int32_t metric = 0, int32_t dimension = kDimension) {
  const auto options = sized(gpuann_knn_options{.metric = metric});
  checked(gpuann_knn, context, dimension, vectors.vectors, vectors.type, vectors.count,
          queries.vectors, queries.type, queries.count, out.k, &options, out.ids, out.distances,
          nullptr, nullptr);
}

void select(const gpuann_context* context, const Selection& in = {}, const Output& out = {}) {
  const auto options = sized(in.options);
  checked(gpuann_select, context, in.matrix, in.rows, in.columns, out.k, &options, out.ids,
          out.distances, nullptr);
}

void merge(const gpuann_context* context, const Parts& in = {}, const Output& out = {},
           int32_t metric = 0) {
  checked(gpuann_merge, context, metric, in.ids, in.distances, in.parts, in.count, out.k, out.ids,
          out.distances, nullptr, nullptr);
}

// `call` takes an Rows, whose three fields go by these names.
void check_input(const std::function<void(const Rows&)>& call, const std::string& vectors,
                 const std::string& type, const std::string& count) {
  call({});
  call({.vectors = nullptr, .count = 0});
  CHECK(REFUSED(call({.vectors = nullptr}), vectors, "NULL"));
  CHECK(REFUSED(call({.vectors = misaligned()}), vectors, "aligned"));
  for (const int32_t bad : {-1, 0, 6}) CHECK(REFUSED(call({.type = bad}), type, text(bad), "5"));
  CHECK(REFUSED(call({.count = -1}), count, "-1"));
  for (const int64_t bad : {kHuge, INT64_MAX}) CHECK(REFUSED(call({.count = bad}), text(bad)));
}

void check_output(const std::function<void(const Output&)>& call, int64_t max_k = limits().max_k,
                  const std::string& ids = "ids", const std::string& distances = "distances") {
  call({});
  CHECK(REFUSED(call({.ids = nullptr}), ids, "NULL"));
  CHECK(REFUSED(call({.distances = nullptr}), distances, "NULL"));
  for (const int64_t k : Ids{0, -1, max_k + 1, (int64_t{1} << 32U) + 1, kHuge, INT64_MIN}) {
    CHECK(REFUSED(call({.k = k}), text("k is ", k), text(max_k)));
  }
}

Index small_index(const Context& context, int32_t refine = GPUANN_OFF) {
  return Index::build(context, normal(50, kDimension, 1), {.bits = 4, .refine = refine});
}

}  // namespace

TEST_SUITE_BEGIN("misuse");

TEST_CASE("queries about the library refuse bad arguments") {
  auto gpu = sized<gpuann_gpu_info>();
  CHECK(REFUSED(checked(gpuann_get_limits, nullptr), "limits", "NULL"));
  CHECK(REFUSED(checked(gpuann_get_gpu_info, 0, nullptr), "info", "NULL"));
  CHECK(REFUSED(checked(gpuann_get_gpu_info, -1, &gpu), "gpu", "-1"));
  CHECK(FAILS(GPUANN_UNAVAILABLE, checked(gpuann_get_gpu_info, 999, &gpu)));
}

TEST_CASE("a context refuses bad devices") {
  for (const char* name : {"gpu", "CPU", "cpu:fast", "cpu ", "cuda:", "cuda:-1", "cuda:x",
                           "cuda:0x", "cuda:99999999999"}) {
    CHECK(REFUSED(Context(name), "devices", name));
  }
  for (const char* names : {"", ",", "cpu,", ",cpu", "auto,cpu", "cpu,cuda:0", "cpu\ncpu"}) {
    CHECK(REFUSED(Context(names), "devices"));
  }
  CHECK(REFUSED(Context(std::string(100'000, 'x')), "devices"));
  CHECK(FAILS(GPUANN_UNAVAILABLE, Context("cuda:999")));

  std::string most = "cpu";
  for (int32_t i = 1; i < limits().max_devices; ++i) most += ",cpu";
  CHECK(Context(most).info().device_count == limits().max_devices);
  CHECK(REFUSED(Context(most + ",cpu"), "devices", text(limits().max_devices)));
}

TEST_CASE("a context refuses bad options and pointers") {
  CHECK(REFUSED(Context("cpu", {.threads = -1}), "threads", "-1"));
  CHECK(REFUSED(Context("cpu", {.scratch_bytes = 16 * kMiB - 1}), "scratch_bytes", "16777215",
                "16777216"));
  auto info = sized<gpuann_context_info>();
  CHECK(REFUSED(checked(gpuann_context_create, "cpu", nullptr, nullptr), "context", "NULL"));
  CHECK(REFUSED(checked(gpuann_context_get_info, nullptr, &info), "context", "NULL"));
  CHECK(REFUSED(checked(gpuann_context_get_info, Context("cpu").get(), nullptr), "info", "NULL"));
}

TEST_CASE("an index refuses bad options") {
  using Options = gpuann_index_options;
  struct Bad {
    const char* name;
    int32_t Options::*field;
    int32_t value;
  };
  const Context context("cpu");
  const Index index = small_index(context);
  for (const Bad& bad :
       std::initializer_list<Bad>{{"kind", &Options::kind, GPUANN_KIND_AUTO + 1},
                                  {"metric", &Options::metric, 4},
                                  {"lists", &Options::lists, limits().max_lists + 1},
                                  {"subquantizers", &Options::subquantizers, kDimension + 1},
                                  {"bits", &Options::bits, 3},
                                  {"bits", &Options::bits, 9},
                                  {"refine", &Options::refine, 2},
                                  {"vector_type", &Options::vector_type, GPUANN_TYPE_BF16},
                                  {"probes", &Options::probes, -1},
                                  {"scoring_type", &Options::scoring_type, GPUANN_TYPE_U8},
                                  {"precomputed_terms", &Options::precomputed_terms, 2},
                                  {"id_storage", &Options::id_storage, 4},
                                  {"vector_storage", &Options::vector_storage, 3},
                                  {"distribution", &Options::distribution, 3}}) {
    for (const int32_t value : {bad.value, -2, INT32_MIN}) {
      Options options{};
      options.*bad.field = value;
      CHECK(REFUSED(Index(context, kDimension, options), bad.name, text(value)));
      CHECK(REFUSED(index.copy_to(context, options), bad.name, text(value)));
    }
  }
  CHECK(REFUSED(Index(context, kDimension, {.expected_rows = -1}), "expected_rows", "-1"));
  for (const int32_t dimension : {0, -1, limits().max_dimension + 1, INT32_MAX}) {
    CHECK(REFUSED(Index(context, dimension), "dimension", text(dimension), "16384"));
  }
}

TEST_CASE("a recall is refused outside its range or beside probes") {
  const Context context("cpu");
  Index index = small_index(context);
  const Bytes saved = index.save();
  const Matrix query = normal(1, kDimension, 1);
  const auto check_searches = [&](const gpuann_search_options& options) {
    CHECK(REFUSED(index.search(query, 1, options), "recall"));
    CHECK(REFUSED(index.search_range(query, 1, options), "recall"));
    CHECK(REFUSED(Cursor(index, query, options), "recall"));
    CHECK(REFUSED(index.set_search_defaults(options), "recall"));
  };
  for (const double recall : {kNaN, kInfinity, 1.0001F, 95.0F, -0.5F}) {
    NOTE(recall);
    check_searches({.recall = recall});
    CHECK(REFUSED(Index(context, kDimension, {.recall = recall}), "recall"));
    CHECK(REFUSED(index.copy_to(context, {.recall = recall}), "recall"));
    CHECK(REFUSED(Index::load(context, saved, {.recall = recall}), "recall"));
  }
  check_searches({.probes = 2, .recall = 0.9});
  CHECK(index.save() == saved);
  CHECK(index.search(query, 60, {.recall = 1e-300}).counts == Ids{50});
}

TEST_CASE("functions of an index refuse a NULL handle or output") {
  const Context context("cpu");
  const Index index = small_index(context);
  gpuann_index* made = nullptr;
  const auto create = [](const gpuann_context* home, gpuann_index** out) {
    checked(gpuann_index_create, home, kDimension, nullptr, out);
  };
  const auto copy = [](const gpuann_index* from, const gpuann_context* home, gpuann_index** out) {
    checked(gpuann_index_copy, from, home, nullptr, out, nullptr);
  };
  CHECK(REFUSED(create(nullptr, &made), "context", "NULL"));
  CHECK(REFUSED(create(context.get(), nullptr), "index", "NULL"));
  CHECK(REFUSED(copy(nullptr, context.get(), &made), "index", "NULL"));
  CHECK(REFUSED(copy(index.get(), nullptr, &made), "context", "NULL"));
  CHECK(REFUSED(copy(index.get(), context.get(), nullptr), "copy", "NULL"));
  CHECK(made == nullptr);
  CHECK(REFUSED(checked(gpuann_index_get_info, nullptr, nullptr, nullptr), "index", "NULL"));
  CHECK(REFUSED(train(nullptr), "index", "NULL"));
  CHECK(REFUSED(add(nullptr), "index", "NULL"));
  CHECK(REFUSED(search(nullptr), "index", "NULL"));
  checked(gpuann_index_get_info, index.get(), nullptr, nullptr);
}

TEST_CASE("training and adding refuse bad input and the wrong order") {
  const Context context("cpu");
  const Index flat(context, kDimension, {.kind = GPUANN_KIND_FLAT});
  check_input([&](const Rows& in) { train(flat.get(), in); }, "vectors", "type", "count");
  check_input([&](const Rows& in) { add(flat.get(), in); }, "vectors", "type", "count");
  const int64_t too_many = limits().max_rows;
  CHECK(REFUSED(add(flat.get(), {.count = too_many}), "count", text(too_many)));
  CHECK(flat.info().rows == 2);
  CHECK(REFUSED(train(Index(context, kDimension).get(), {.count = too_many + 1}), "count",
                text(too_many)));

  CHECK(REFUSED(add(Index(context, kDimension).get()), "not trained"));
  CHECK(REFUSED(small_index(context).train(normal(50, kDimension, 1)), "empty", "50"));
}

TEST_CASE("searching refuses bad arguments") {
  const Context context("cpu");
  const Index index = small_index(context, GPUANN_ON);
  check_input([&](const Rows& in) { search(index.get(), in); }, "queries", "type", "count");
  check_output([&](const Output& out) { search(index.get(), {}, out); });
  // The queries would fit in memory, but the slots for their hits would not.
  CHECK(REFUSED(search(index.get(), {.count = int64_t{1} << 48U}, {.k = 65'536}), "65536"));

  const Matrix query = normal(1, kDimension, 2);
  const auto too_deep = static_cast<int32_t>(limits().max_k + 1);
  CHECK(REFUSED(index.search(query, 1, {.probes = -1}), "probes", "-1"));
  CHECK(REFUSED(index.search(query, 1, {.rerank = -2}), "rerank", "-2"));
  CHECK(REFUSED(index.search(query, 1, {.rerank = too_deep}), "rerank", text(limits().max_k)));
  CHECK(REFUSED(index.search(query, 1, {.scan = 4}), "scan", "4"));
  CHECK(REFUSED(small_index(context).search(query, 1, {.rerank = 5}), "rerank", "refine"));
  CHECK(index.search(query, 60, {.probes = INT32_MAX}).counts == Ids{50});
}

TEST_CASE("saving and loading refuse bad arguments") {
  const Context context("cpu");
  const Index index = small_index(context);
  const gpuann_read_fn read = [](void*, void*, uint64_t) { return 1; };
  const gpuann_write_fn write = [](void*, const void*, uint64_t) { return 0; };
  gpuann_index* made = nullptr;
  uint64_t size = 0;
  constexpr auto kNone = nullptr;

  CHECK(REFUSED(index.save(4), "format", "4"));
  CHECK(REFUSED(checked(gpuann_index_save, kNone, 0, write, kNone, kNone), "index"));
  CHECK(REFUSED(checked(gpuann_index_save, index.get(), 0, kNone, kNone, kNone), "write"));
  CHECK(REFUSED(checked(gpuann_index_save_file, kNone, 0, "", kNone), "index"));
  CHECK(REFUSED(checked(gpuann_index_save_file, index.get(), 0, kNone, kNone), "path"));
  CHECK(REFUSED(checked(gpuann_index_save_memory, kNone, 0, kNone, 0, &size, kNone), "index"));
  CHECK(REFUSED(checked(gpuann_index_save_memory, index.get(), 0, kNone, 0, kNone, kNone), "size"));

  gpuann_context* const home = context.get();
  CHECK(REFUSED(checked(gpuann_index_load, kNone, read, kNone, 9, kNone, &made, kNone), "context"));
  CHECK(REFUSED(checked(gpuann_index_load, home, kNone, kNone, 9, kNone, &made, kNone), "read"));
  CHECK(REFUSED(checked(gpuann_index_load, home, read, kNone, 9, kNone, kNone, kNone), "index"));
  CHECK(REFUSED(checked(gpuann_index_load_file, kNone, "", kNone, &made, kNone), "context"));
  CHECK(REFUSED(checked(gpuann_index_load_file, home, kNone, kNone, &made, kNone), "path"));
  CHECK(REFUSED(checked(gpuann_index_load_file, home, "", kNone, kNone, kNone), "index"));
  CHECK(REFUSED(checked(gpuann_index_load_memory, kNone, "", 1, kNone, &made, kNone), "context"));
  CHECK(REFUSED(checked(gpuann_index_load_memory, home, kNone, 1, kNone, &made, kNone), "data"));
  CHECK(REFUSED(checked(gpuann_index_load_memory, home, "", 1, kNone, kNone, kNone), "index"));
  CHECK(made == nullptr);
}

TEST_CASE("exact search refuses bad arguments") {
  const Context context("cpu");
  gpuann_context* const home = context.get();
  CHECK(REFUSED(knn(nullptr), "context", "NULL"));
  check_input([&](const Rows& in) { knn(home, in); }, "vectors", "vector_type", "vector_count");
  check_input([&](const Rows& in) { knn(home, {}, in); }, "queries", "query_type", "query_count");
  check_output([&](const Output& out) { knn(home, {}, {}, out); });
  for (const int32_t metric : {-1, 4}) {
    CHECK(REFUSED(knn(home, {}, {}, {}, metric), "metric", text(metric)));
  }
  for (const int32_t dimension : {-1, 0, limits().max_dimension + 1}) {
    CHECK(REFUSED(knn(home, {}, {}, {}, 0, dimension), "dimension", text(dimension)));
  }
}

TEST_CASE("selection refuses bad arguments") {
  const Context context("cpu");
  gpuann_context* const home = context.get();
  CHECK(REFUSED(select(nullptr), "context", "NULL"));
  check_output([&](const Output& out) { select(home, {}, out); }, 8, "positions", "values");
  CHECK(REFUSED(select(home, {.matrix = nullptr}), "matrix", "NULL"));
  CHECK(REFUSED(select(home, {.rows = -1}), "rows", "-1"));
  CHECK(REFUSED(select(home, {.rows = kHuge}), text(kHuge)));
  for (const int64_t columns : Ids{-1, 0, int64_t{1} << 31U}) {
    CHECK(REFUSED(select(home, {.columns = columns}), "columns", text(columns)));
  }
  CHECK(REFUSED(select(home, {.options = {.direction = 3}}), "direction", "3"));
  CHECK(REFUSED(select(home, {.options = {.method = 4}}), "method", "4"));
}

TEST_CASE("merging refuses bad arguments and unsorted parts") {
  const Context context("cpu");
  gpuann_context* const home = context.get();
  CHECK(REFUSED(merge(nullptr), "context", "NULL"));
  check_output([&](const Output& out) { merge(home, {}, out); });
  CHECK(REFUSED(merge(home, {.ids = nullptr}), "part_ids", "NULL"));
  CHECK(REFUSED(merge(home, {.distances = nullptr}), "part_distances", "NULL"));
  CHECK(REFUSED(merge(home, {.parts = -1}), "parts", "-1"));
  CHECK(REFUSED(merge(home, {.count = -1}), "count", "-1"));
  CHECK(REFUSED(merge(home, {.parts = kHuge}), text(kHuge)));
  CHECK(REFUSED(merge(home, {}, {}, 4), "metric", "4"));

  CHECK(REFUSED(context.merge(0, {{2, {1, 2}, {5, 4}, {2}}}), "not sorted"));
  CHECK(REFUSED(context.merge(0, {{2, {-1, 2}, {kInfinity, 4}, {2}}}), "not sorted"));
  CHECK(REFUSED(context.merge(0, {{2, {1, 2}, {1, kNaN}, {2}}}), "NaN"));
  CHECK(REFUSED(context.merge(0, {{2, {1, -2}, {1, 2}, {2}}}), "part_ids", "-2"));
}

TEST_CASE("a failure needs no error buffer") {
  gpuann_context* context = nullptr;
  CHECK(gpuann_context_create("none", nullptr, &context, nullptr) == GPUANN_INVALID_ARGUMENT);
  CHECK(context == nullptr);
  CHECK(gpuann_get_limits(nullptr, nullptr) == GPUANN_INVALID_ARGUMENT);
}

TEST_SUITE_END();

}  // namespace gpuann::test
