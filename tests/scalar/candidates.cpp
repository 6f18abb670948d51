// gpuann_index_search_candidates: the hits of the codes, each with a bound on its error.
#include <algorithm>
#include <cmath>

#include "tests/scalar/judging.hpp"

namespace gpuann::test {
namespace {

struct Candidates {
  Hits hits;
  Floats errors;
};

Candidates candidates_of(const Index& index, const Matrix& queries, int64_t k,
                         gpuann_search_options options = {}, Memory memory = Memory::host) {
  const Input input(queries, memory);
  const Buffer ids(memory, queries.rows * k, sizeof(int64_t));
  const Buffer distances(memory, queries.rows * k, sizeof(float));
  const Buffer errors(memory, queries.rows * k, sizeof(float));
  const Buffer counts(memory, queries.rows, sizeof(int64_t));
  options = sized(options);
  checked(gpuann_index_search_candidates, index.get(), input.data(), queries.type, queries.rows, k,
          &options, ids.data<int64_t>(), distances.data<float>(), errors.data<float>(),
          counts.data<int64_t>(), nullptr);
  return {{k, ids.read<int64_t>(), distances.read<float>(), counts.read<int64_t>()},
          errors.read<float>()};
}

// How far each estimate is off, as a share of its bound; ascending.
Floats shares_of_bounds(const Candidates& found, int32_t metric, const Matrix& rows,
                        const Matrix& queries) {
  const Context context("cpu");
  Floats shares;
  for (int64_t query = 0; query < queries.rows; ++query) {
    const Ids ids = found.hits.ids_of(query);
    const Hits exact =
        context.knn(metric, rows.gather(ids), queries.slice(query, 1), std::ssize(ids));
    for (size_t i = 0; i < ids.size(); ++i) {
      const int64_t slot = query * found.hits.k + exact.ids[i];
      shares.push_back(std::abs(found.hits.distances[slot] - exact.distances[i]) /
                       found.errors[slot]);
    }
  }
  std::ranges::sort(shares);
  return shares;
}

}  // namespace

TEST_SUITE_BEGIN("scalar candidates");

DEVICE_CASE("the bounds of candidates hold and are not far too wide") {
  const Matrix rows = low_rank(3000, 120, 1, 20, 0.3F);
  Matrix queries = low_rank(60, 120, 2, 20, 0.3F);
  queries.append(rows.slice(0, 20));
  int turn = 0;
  for (const int32_t metric : kMetrics) {
    for (const auto& [components, bits] : {std::pair{120, 1}, {120, 4}, {64, 2}, {40, 6}}) {
      const bool shards = ++turn % 3 == 0;
      const Index index = Index::build(Context(shards ? text(device, ",", device) : device), rows,
                                       {.kind = GPUANN_KIND_IVF_SCALAR,
                                        .metric = metric,
                                        .lists = 12,
                                        .bits = bits,
                                        .distribution = GPUANN_DISTRIBUTION_SHARDS,
                                        .components = components,
                                        .second_list = turn % 2});
      NOTE(describe(index), ", ", components, " components");
      const Candidates found = candidates_of(index, queries, 40, {.probes = 4});
      CHECK(same_bytes(found.hits, index.search(queries, 40, {.probes = 4})));
      const Floats shares = shares_of_bounds(found, metric, rows, queries);
      CHECK(shares[shares.size() * 997 / 1000] <= 1);
      CHECK(shares[shares.size() / 2] >= 0.02);
    }
  }
}

DEVICE_CASE("the bounds hold for rows that vary along the axes that are dropped") {
  const Matrix usual = low_rank(3000, 120, 1, 20, 0.05F);
  Matrix later = low_rank(320, 120, 2, 20, 0.05F);
  for (int64_t row = 0; row < later.rows; ++row) std::ranges::reverse(later.row(row));
  Matrix rows = usual;
  rows.append(later.slice(0, 300));
  const Matrix queries = later.slice(300, 20);
  for (const int32_t metric : kMetrics) {
    Index index(Context(device), 120,
                {.kind = GPUANN_KIND_IVF_SCALAR,
                 .metric = metric,
                 .lists = 12,
                 .bits = 4,
                 .components = 32});
    index.train(usual);
    index.add(rows);
    NOTE(describe(index));
    CHECK(shares_of_bounds(candidates_of(index, queries, 40), metric, rows, queries).back() <= 1);
  }
}

DEVICE_CASE("candidates take queries of every type from any memory") {
  const Matrix rows = fitted_to(clustered(600, 50, 1), GPUANN_TYPE_I8);
  const Index index = Index::build(Context(device), rows, {.kind = GPUANN_KIND_AUTO, .bits = 3});
  Matrix queries = as_type(scaled(uniform(5, 50, 2), 100), GPUANN_TYPE_U8);
  queries.type = GPUANN_TYPE_F32;
  const Candidates expected = candidates_of(index, queries, 8, {.probes = 3});
  for (const int32_t type : kTypes) {
    queries.type = type;
    const Candidates found = candidates_of(index, queries, 8, {.probes = 3},
                                           is_gpu(device) ? Memory::gpu : Memory::host);
    CHECK(same_bytes(found.hits, expected.hits));
    CHECK(found.errors == expected.errors);
  }
}

EVERY_DEVICE_CASE("spare slots and exact hits have no error") {
  const Context context(device);
  const Matrix rows = normal(3, 8, 1);
  Matrix queries = normal(2, 8, 2);
  queries.row(0)[3] = kNaN;
  Index index(context, 8, {.kind = GPUANN_KIND_AUTO});
  CHECK(candidates_of(index, queries, 4).hits.counts == Ids{0, 0});
  index.add(rows);
  CHECK(candidates_of(index, queries, 4).errors == Floats(8, 0));
  CHECK(candidates_of(Index::build(context, rows, {.kind = GPUANN_KIND_FLAT}), queries, 4).errors ==
        Floats(8, 0));

  index.retrain();
  const Candidates found = candidates_of(index, queries, 4);
  CHECK(found.hits.counts == Ids{0, 3});
  for (int slot = 0; slot < 8; ++slot)
    CHECK((found.errors[slot] > 0) == (found.hits.ids[slot] >= 0));
}

TEST_CASE("candidates are refused where they have no meaning") {
  const Context context("cpu");
  const Matrix query = normal(1, 8, 1);
  const Index index(context, 8, {.kind = GPUANN_KIND_AUTO});
  CHECK(REFUSED(candidates_of(Index(context, 8), query, 1), "error bounds"));
  CHECK(REFUSED(candidates_of(index, query, 1, {.rerank = 5}), "rerank is 5"));
  CHECK(REFUSED(candidates_of(index, query, 1, {.probes = -1}), "probes"));
  int64_t id = 0;
  float distance = 0;
  CHECK(REFUSED(checked(gpuann_index_search_candidates, index.get(), query.values.data(),
                        GPUANN_TYPE_F32, 1, 1, nullptr, &id, &distance, nullptr, nullptr, nullptr),
                "error_bounds is NULL"));
}

TEST_SUITE_END();

}  // namespace gpuann::test
