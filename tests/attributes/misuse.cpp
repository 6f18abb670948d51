// Bad attributes, and malformed predicates.
#include "tests/support/attributes.hpp"
#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

struct TwoAttributes {
  TwoAttributes() { add_tuples(index, rows, ids, Tuples(3, {1, 2})); }

  void create(int64_t count, const std::vector<gpuann_condition>& conditions,
              const Ids& offsets = {}, const Ids& members = {}) const {
    gpuann_predicates* made = nullptr;
    checked(gpuann_predicates_create, context.get(), count, conditions.data(),
            std::ssize(conditions), offsets.empty() ? nullptr : offsets.data(), members.data(),
            std::ssize(members), &made, nullptr);
    gpuann_predicates_destroy(made);
  }

  Context context{"cpu"};
  Matrix rows = clustered(3, 4, 1);
  Ids ids = sequence(3);
  Index index{context, 4, {.kind = GPUANN_KIND_FLAT, .attributes = 2}};
  Index plain = Index::build(context, rows, {.kind = GPUANN_KIND_FLAT});
};

}  // namespace

TEST_SUITE_BEGIN("misuse");

TEST_CASE_FIXTURE(TwoAttributes, "the number of attributes is limited and fixed") {
  CHECK(REFUSED(Index(context, 4, {.attributes = 9}), "attributes", "9", "8"));
  CHECK(REFUSED(Index(context, 4, {.attributes = -1}), "attributes", "-1"));
  CHECK(REFUSED(index.copy_to(context, {.attributes = 3}), "attributes", "fixed"));
  CHECK(REFUSED(Index::load(context, plain.save(), {.attributes = 1}), "attributes", "fixed"));
  CHECK(FAILS(GPUANN_UNAVAILABLE, index.save(GPUANN_FORMAT_FAISS), "Faiss", "attributes"));
}

TEST_CASE_FIXTURE(TwoAttributes, "the calls for attributes refuse bad arguments") {
  const Bytes saved = index.save();
  CHECK(REFUSED(add_tuples(plain, rows, ids, Tuples(3, {1})), "no attributes"));
  CHECK(REFUSED(set_tuples(plain, ids, Tuples(3, {1})), "no attributes"));
  CHECK(REFUSED(read_tuples(plain, ids), "no attributes"));
  CHECK(REFUSED(add_tuples(index, rows, ids, Tuples(3, {1, 1}), 5), "replace", "5"));
  CHECK(REFUSED(set_tuples(index, ids, Tuples(3, {1, 1}), 0b100), "which", "4"));

  Ids values(6);
  const Bytes nulls = {0, 0b100, 0};
  const auto add = [&](int64_t count, const int64_t* names, const int64_t* from,
                       const uint8_t* bits) {
    checked(gpuann_index_add_with_attributes, index.get(), rows.values.data(), rows.type, count,
            names, from, bits, GPUANN_ON, nullptr, nullptr);
  };
  const auto set = [&](int64_t count, const int64_t* names, const int64_t* from,
                       const uint8_t* bits) {
    checked(gpuann_index_set_attributes, index.get(), names, count, from, bits,
            GPUANN_ALL_ATTRIBUTES, nullptr, nullptr);
  };
  const auto check_writer = [&](const auto& write) {
    CHECK(REFUSED(write(3, ids.data(), values.data(), nulls.data()), "nulls", "row 1"));
    CHECK(REFUSED(write(3, ids.data(), nullptr, nullptr), "values"));
    CHECK(REFUSED(write(3, nullptr, values.data(), nullptr), "ids"));
    CHECK(REFUSED(write(-3, ids.data(), values.data(), nullptr), "count", "-3"));
    CHECK(REFUSED(write(INT64_MAX, ids.data(), values.data(), nullptr), text(INT64_MAX)));
    write(0, nullptr, nullptr, nullptr);
  };
  check_writer(add);
  check_writer(set);
  CHECK(REFUSED(checked(gpuann_index_read_attributes, index.get(), ids.data(), 3, nullptr, nullptr,
                        nullptr, nullptr),
                "values"));
  CHECK(index.save() == saved);

  set(3, ids.data(), values.data(), nullptr);
  CHECK((read_tuples(index, ids) == Tuples(3, {0, 0})));
}

TEST_CASE_FIXTURE(TwoAttributes, "a malformed predicate is refused by name") {
  gpuann_predicates_destroy(nullptr);
  const gpuann_condition good{0, GPUANN_COMPARE_EQUAL, 1};
  CHECK(REFUSED(create(2, {good, {8, GPUANN_COMPARE_EQUAL, 1}}), "condition 1", "predicate 1",
                "attribute 8"));
  CHECK(REFUSED(create(1, {good, {-1, GPUANN_COMPARE_EQUAL, 1}}), "condition 1", "predicate 0",
                "attribute -1"));
  CHECK(REFUSED(create(1, {{0, 0, 1}}), "comparison 0"));
  CHECK(REFUSED(create(1, {{0, 11, 1}}), "comparison 11"));
  CHECK(REFUSED(create(1, {{0, GPUANN_COMPARE_IS_NULL, 7}}), "value 7", "null"));
  CHECK(REFUSED(create(1, {{0, GPUANN_COMPARE_IN, 3}}, {}, {1, 2}), "value 3", "2 members"));
  CHECK(REFUSED(create(1, {{0, GPUANN_COMPARE_NOT_IN, -1}}), "value -1", "size"));
  CHECK(REFUSED(create(1, {{0, GPUANN_COMPARE_IN, 1}}, {}, {1, 2}), "member_count is 2"));
  CHECK(REFUSED(create(2, {good, good, good}), "offsets is NULL", "3 conditions"));
  CHECK(REFUSED(create(0, {good}), "offsets is NULL"));
  CHECK(REFUSED(create(1, {good}, {1, 1}), "offsets[0]"));
  CHECK(REFUSED(create(2, {good}, {0, 5, 1}), "not sorted"));
  CHECK(REFUSED(create(2, {good, good}, {0, 1, 1}), "offsets[2]", "condition_count"));
  CHECK(REFUSED(create(-1, {}), "count", "-1"));
  CHECK(REFUSED(create(INT64_MAX, {}), "count", "16777216"));
  gpuann_predicates* made = nullptr;
  CHECK(REFUSED(checked(gpuann_predicates_create, context.get(), 1, nullptr, 1, nullptr, nullptr, 0,
                        &made, nullptr),
                "conditions"));
  CHECK(REFUSED(checked(gpuann_predicates_create, context.get(), 1, &good, 1, nullptr, nullptr, 1,
                        &made, nullptr),
                "members"));
}

TEST_CASE_FIXTURE(TwoAttributes, "predicates must suit the search and the index") {
  const Predicates two(context, {{{0, GPUANN_COMPARE_EQUAL, 1}}, {}});
  CHECK(REFUSED(index.search(rows, 1, {.predicates = two.get()}), "2 predicates", "3 queries"));
  CHECK(REFUSED(index.search_range(rows, 1, {.predicates = two.get()}), "2 predicates"));
  CHECK(REFUSED(Cursor(index, rows, {.predicates = two.get()}), "2 predicates"));
  CHECK(REFUSED(index.set_search_defaults({.predicates = two.get()}), "predicates"));

  const Predicates third(context, {{{2, GPUANN_COMPARE_IS_NULL}}});
  CHECK(REFUSED(index.search(rows, 1, {.predicates = third.get()}), "attribute 2", "has 2"));
  CHECK(REFUSED(Cursor(index, rows, {.predicates = third.get()}), "attribute 2"));
  CHECK(REFUSED(Index(context, 4).search(rows, 1, {.predicates = third.get()}), "has 0"));
  CHECK(plain.search(rows, 1, {.predicates = Predicates(context, {Predicate{}}).get()}).ids == ids);
}

TEST_SUITE_END();

}  // namespace gpuann::test
