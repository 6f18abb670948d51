// The memory that an index reports, against what it may take.
#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

// 1.15 x (code bytes + 16) a row, beside one part-filled page a list.
Verdict rows_are_within_bound(const Index& index) {
  constexpr int64_t kPageRows = 64;
  const gpuann_index_info info = index.info();
  const int64_t slots = info.rows + index.options().lists * kPageRows;
  const auto bound = static_cast<uint64_t>(slots * (info.code_bytes + 16) * 115 / 100);
  const auto codes = static_cast<uint64_t>(info.rows * info.code_bytes);
  return {codes <= info.gpu_row_bytes && info.gpu_row_bytes <= bound,
          text(describe(index), ": ", info.gpu_row_bytes, " bytes; the codes take ", codes,
               " and the bound is ", bound)};
}

uint64_t gpu_bytes_of(const Index& index) {
  const gpuann_index_info info = index.info();
  return info.gpu_model_bytes + info.gpu_row_bytes + info.gpu_vector_bytes;
}

}  // namespace

TEST_SUITE_BEGIN("memory");

TEST_CASE("cuda: rows take little more GPU memory than their codes and ids") {
  const Context context("cuda");
  const Matrix vectors = clustered(100'000, 64, 1);
  for (const auto& [subquantizers, bits] : {std::pair{32, 8}, {64, 4}, {7, 8}, {5, 5}, {32, 6}}) {
    Index index(context, 64, {.lists = 100, .subquantizers = subquantizers, .bits = bits});
    index.train(vectors.slice(0, 2000));
    for (int adds = 1; adds <= 10; ++adds) {
      index.add(vectors);
      if (adds >= 5) CHECK(rows_are_within_bound(index));
    }
    CHECK(index.info().gpu_vector_bytes == 0);
    CHECK(rows_are_within_bound(index.copy_to(context)));
  }
}

TEST_CASE("cuda: each option that saves GPU memory does") {
  const Context context("cuda");
  constexpr uint64_t kRows = 1'000'000;
  const Index full = Index::build(context, normal(kRows, 8, 1), {.lists = 16, .refine = GPUANN_ON});
  const auto saving = [&](const gpuann_index_options& options) {
    const auto bytes = static_cast<double>(gpu_bytes_of(full.copy_to(context, options)));
    return (static_cast<double>(gpu_bytes_of(full.copy_to(context))) - bytes) / kRows;
  };
  CHECK(full.info().gpu_vector_bytes >= kRows * 32);
  CHECK(saving({.precomputed_terms = GPUANN_OFF}) > 3);
  CHECK(saving({.id_storage = GPUANN_IDS_DEVICE_32}) > 3);
  CHECK(saving({.id_storage = GPUANN_IDS_HOST}) > 3);
  CHECK(saving({.vector_storage = GPUANN_VECTORS_HOST}) > 30);
}

TEST_CASE("cuda: a context reports the GPU memory of its indexes and its scratch") {
  const Context context("cuda");
  const Matrix vectors = clustered(50'000, 32, 1);
  const Index refined = Index::build(context, vectors, {.refine = GPUANN_ON});
  const Index flat = Index::build(context, vectors, {.kind = GPUANN_KIND_FLAT});
  CHECK(refined.search(vectors.slice(0, 500), 1).ids == sequence(500));
  CHECK(refined.info().gpu_model_bytes > 0);
  const gpuann_context_info info = context.info();
  CHECK(info.gpu_scratch_bytes > 0);
  CHECK(info.gpu_bytes == info.gpu_scratch_bytes + gpu_bytes_of(refined) + gpu_bytes_of(flat));
}

TEST_CASE("cpu: an index reports host memory alone") {
  const Context context("cpu");
  const Index index = Index::build(context, normal(20'000, 8, 1),
                                   {.lists = 8, .subquantizers = 4, .refine = GPUANN_ON},
                                   shuffled(sequence(20'000, 0, 7), 2));
  const gpuann_index_info info = index.info();
  constexpr uint64_t kPayload = uint64_t{20'000} * (4 + 8 + 32);
  CHECK(gpu_bytes_of(index) == 0);
  CHECK(context.info().gpu_bytes == 0);
  CHECK(info.id_map_bytes > 0);
  CHECK(info.host_bytes - info.id_map_bytes >= kPayload);
  CHECK(info.host_bytes - info.id_map_bytes < 2 * kPayload);
}

TEST_SUITE_END();

}  // namespace gpuann::test
