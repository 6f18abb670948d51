// Predicates whose tables, rows or keys outgrow a GPU's scratch memory.
#include "tests/support/attributes.hpp"
#include "tests/support/cases.hpp"

namespace gpuann::test {

TEST_SUITE_BEGIN("predicates");

// Attribute 0 is a row's tenant, and attribute 1 its number. The first predicates take most rows,
// so that each fills the scratch or does not fit, and the rest are too many for one pass.
TEST_CASE("cuda: predicates are searched exactly under the least cap on scratch") {
  constexpr int64_t kRows = 600'000;
  constexpr int64_t kTenants = 40'000;
  const Context context("cuda", {.scratch_bytes = 16 * kMiB});
  const Matrix vectors = normal(kRows, 4, 1);
  const Ids ids = sequence(kRows);
  Tuples tuples;
  for (const int64_t id : ids) tuples.push_back({id % kTenants, id});
  Index index(context, 4, {.kind = GPUANN_KIND_FLAT, .attributes = 2});
  add_tuples(index, vectors, ids, tuples);

  std::vector<Predicate> predicates(5, {{1, GPUANN_COMPARE_LESS, 300'000}});
  predicates.push_back({{1, GPUANN_COMPARE_GREATER, 1000}});
  predicates.push_back({{1, GPUANN_COMPARE_IN, 0, sequence(3000, 1, 7)}});
  predicates.push_back(
      {{0, GPUANN_COMPARE_IN, 0, sequence(900, 1, 7)}, {1, GPUANN_COMPARE_GREATER, 99'999}});
  const int64_t wide = std::ssize(predicates);
  for (int64_t i = 0; i < 4000; ++i)  // open ranges, which are sampled before they are counted
    predicates.push_back({{1, GPUANN_COMPARE_GREATER, kRows - 3 * i}});
  for (int64_t tenant = 0; tenant < kTenants; ++tenant)
    predicates.push_back({{0, GPUANN_COMPARE_EQUAL, tenant}});
  const Matrix queries = normal(std::ssize(predicates), 4, 2);

  for (const auto& [count, k] : {std::pair{queries.rows, 10}, {wide, 12'000}}) {
    const Predicates made(context, {predicates.begin(), predicates.begin() + count});
    const Hits hits = index.search(queries.slice(0, count), k, {.predicates = made.get()});
    for (int64_t query = 0; query < count; query += query < wide ? 1 : 1499) {
      NOTE("query ", query, " at k ", k);
      const Ids passed = passing(predicates[query], ids, tuples);
      CHECK(BruteForce(GPUANN_METRIC_L2, vectors.gather(passed), queries.slice(query, 1), k, passed)
                .accepts(hits.slice(query, 1)));
    }
  }
  CHECK(context.info().gpu_scratch_bytes <= 16 * kMiB);
}

TEST_SUITE_END();

}  // namespace gpuann::test
