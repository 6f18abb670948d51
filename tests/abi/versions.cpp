// What keeps programs working across versions: sized structs and the function table.
#include <cstddef>
#include <cstring>
#include <set>

#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

// A struct as a later header might declare it.
template <class Struct>
struct Newer {
  Newer() { known.struct_size = sizeof(Newer); }

  Struct known{};
  uint64_t added = 0;
};

// A struct from an earlier header, followed by junk that is none of the library's business.
template <class Struct>
Struct older_struct(uint32_t size) {
  Struct older;
  std::memset(&older, 0xFF, sizeof(older));
  std::memset(&older, 0, size);
  older.struct_size = size;
  return older;
}

// `call` passes on a struct that the library reads.
template <class Struct>
void check_options_struct(const std::function<void(Struct*)>& call) {
  call(nullptr);
  Newer<Struct> newer;
  call(&newer.known);
  newer.added = uint64_t{1} << 63U;
  CHECK(REFUSED(call(&newer.known), "struct_size"));

  auto older = older_struct<Struct>(8);
  call(&older);

  for (const uint32_t size : {0U, 3U, UINT32_MAX}) {
    Struct unsized{size};
    CHECK(REFUSED(call(&unsized), "struct_size", text(size)));
  }
}

// `call` passes on a struct that the library fills.
template <class Struct>
void check_output_struct(const std::function<void(Struct*)>& call) {
  Newer<Struct> newer;
  call(&newer.known);
  CHECK(newer.known.struct_size == sizeof(newer));
  CHECK(newer.added == 0);

  constexpr size_t kOlderSize = 16;
  auto older = older_struct<Struct>(kOlderSize);
  call(&older);
  const auto* bytes = reinterpret_cast<const uint8_t*>(&older);
  CHECK(older.struct_size == kOlderSize);
  CHECK(Bytes(bytes + 4, bytes + kOlderSize) != Bytes(kOlderSize - 4, 0));
  CHECK(Bytes(bytes + kOlderSize, bytes + sizeof(older)) ==
        Bytes(sizeof(older) - kOlderSize, 0xFF));

  Struct unsized{};
  CHECK(REFUSED(call(&unsized), "struct_size"));
}

}  // namespace

TEST_SUITE_BEGIN("versions");

TEST_CASE("options from an older or a newer header are accepted") {
  const Context context("cpu");
  const Index flat(context, 1, {.kind = GPUANN_KIND_FLAT});
  const float value = 1;
  int64_t id = 0;
  float distance = 0;

  check_options_struct<gpuann_context_options>([](auto* options) {
    gpuann_context* made = nullptr;
    checked(gpuann_context_create, "cpu", options, &made);
    gpuann_context_destroy(made);
  });
  check_options_struct<gpuann_index_options>([&](auto* options) {
    gpuann_index* made = nullptr;
    checked(gpuann_index_create, context.get(), 4, options, &made);
    CHECK(Index(made).options().bits == 8);
  });
  check_options_struct<gpuann_search_options>([&](auto* options) {
    checked(gpuann_index_search, flat.get(), &value, GPUANN_TYPE_F32, 1, 1, options, &id, &distance,
            nullptr, nullptr);
  });
  check_options_struct<gpuann_knn_options>([&](auto* options) {
    checked(gpuann_knn, context.get(), 1, &value, GPUANN_TYPE_F32, 1, &value, GPUANN_TYPE_F32, 1, 1,
            options, &id, &distance, nullptr, nullptr);
  });
  check_options_struct<gpuann_select_options>([&](auto* options) {
    checked(gpuann_select, context.get(), &value, 1, 1, 1, options, &id, &distance, nullptr);
  });
  check_options_struct<gpuann_call_options>([&](auto* call) {
    checked(gpuann_index_add, flat.get(), &value, GPUANN_TYPE_F32, 1, nullptr, call);
  });
  CHECK(flat.info().rows == 3);
}

TEST_CASE("a size that would cut a field in two is refused") {
  Index flat(Context("cpu"), 1, {.kind = GPUANN_KIND_FLAT});
  const auto cut = older_struct<gpuann_search_options>(offsetof(gpuann_search_options, filter) + 4);
  CHECK(
      REFUSED(checked(gpuann_index_set_search_defaults, flat.get(), &cut, nullptr), "struct_size"));
}

TEST_CASE("a struct is filled only as far as its size") {
  const Context context("cpu");
  Index flat(context, 1, {.kind = GPUANN_KIND_FLAT});
  check_output_struct<gpuann_limits>([](auto* out) { checked(gpuann_get_limits, out); });
  check_output_struct<gpuann_context_info>(
      [&](auto* out) { checked(gpuann_context_get_info, context.get(), out); });
  check_output_struct<gpuann_index_info>(
      [&](auto* out) { checked(gpuann_index_get_info, flat.get(), out, nullptr); });
  check_output_struct<gpuann_index_options>(
      [&](auto* out) { checked(gpuann_index_get_info, flat.get(), nullptr, out); });
  check_output_struct<gpuann_timings>(
      [&](auto* out) { flat.add(filled(1, 1, 1), {}, {.options = {.timings = out}}); });
  CHECK(flat.info().rows == 2);
  const Index coded = Index::build(context, normal(20, 1, 1), {.bits = 4, .probes = 1});
  check_output_struct<gpuann_search_report>(
      [&](auto* out) { coded.search(filled(1, 1, 1), 1, {}, {.options = {.report = out}}); });
}

TEST_CASE("the table holds every function") {
  CHECK(gpuann_get_api(GPUANN_API_VERSION + 1) == nullptr);
  CHECK(gpuann_get_api(UINT32_MAX) == nullptr);
  const gpuann_api* api = gpuann_get_api(GPUANN_API_VERSION);
  REQUIRE(api != nullptr);
  const gpuann_api expected = {gpuann_version,
                               gpuann_status_name,
                               gpuann_get_limits,
                               gpuann_get_gpu_info,
                               gpuann_cancel,
                               gpuann_context_create,
                               gpuann_context_destroy,
                               gpuann_context_get_info,
                               gpuann_index_create,
                               gpuann_index_destroy,
                               gpuann_index_get_info,
                               gpuann_index_copy,
                               gpuann_estimate_memory,
                               gpuann_index_train,
                               gpuann_index_retrain,
                               gpuann_is_training_due,
                               gpuann_index_add,
                               gpuann_index_upsert,
                               gpuann_index_remove,
                               gpuann_index_read,
                               gpuann_index_encode,
                               gpuann_index_add_encoded,
                               gpuann_filter_create,
                               gpuann_filter_destroy,
                               gpuann_index_search,
                               gpuann_index_search_range,
                               gpuann_cursor_create,
                               gpuann_cursor_next,
                               gpuann_cursor_destroy,
                               gpuann_index_tune,
                               gpuann_index_set_search_defaults,
                               gpuann_index_save,
                               gpuann_index_save_file,
                               gpuann_index_save_memory,
                               gpuann_index_load,
                               gpuann_index_load_file,
                               gpuann_index_load_memory,
                               gpuann_knn,
                               gpuann_select,
                               gpuann_merge,
                               gpuann_index_search_candidates,
                               gpuann_index_add_encoded_checked,
                               gpuann_index_add_with_attributes,
                               gpuann_index_set_attributes,
                               gpuann_index_read_attributes,
                               gpuann_predicates_create,
                               gpuann_predicates_destroy,
                               gpuann_knn_graph,
                               gpuann_kmeans};
  CHECK(std::memcmp(api, &expected, sizeof(expected)) == 0);
}

TEST_CASE("the library names its version and every status") {
  CHECK(std::string(gpuann_version()) == GPUANN_VERSION);
  CHECK(std::string(gpuann_status_name(GPUANN_OUT_OF_MEMORY)) == "out of memory");
  std::set<std::string> names = {gpuann_status_name(-1), gpuann_status_name(INT32_MAX)};
  for (gpuann_status status = 0; status <= GPUANN_INTERNAL; ++status) {
    names.insert(gpuann_status_name(status));
  }
  CHECK(names.size() == GPUANN_INTERNAL + 2);
}

TEST_SUITE_END();

}  // namespace gpuann::test
