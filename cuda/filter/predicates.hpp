// Predicates as kernels test them.
#pragma once

#include <cstdint>

#include "cuda/pages/pages.hpp"
#include "src/backend/predicate.hpp"

namespace gpuann::cuda {

// `code` is a row's first word in its page.
__device__ inline bool row_passes(const PredicateTable& table, uint32_t predicate,
                                  const PageLayout& layout, const uint32_t* code) {
  return table.passes(predicate, code[layout.nulls_at()],
                      [&](int attribute) { return layout.value(code, attribute); });
}

// For a query-major scan.
struct QueryPredicates {
  PredicateTable table;
  const uint32_t* of_query = nullptr;  // null if there are none

  __device__ bool admit(uint32_t query, const PageLayout& layout, const uint32_t* code) const {
    return of_query == nullptr || row_passes(table, of_query[query], layout, code);
  }
};

}  // namespace gpuann::cuda
