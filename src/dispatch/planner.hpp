// Searches in which each query has a predicate on the attributes of rows.
#pragma once

#include "src/backend/backend.hpp"

namespace gpuann {

// So few rows are scanned exactly, whatever the cost model says.
constexpr int64_t kAlwaysExactRows = 256;

// Under a filter that allows one row in n, the k nearest lie as far off as the n k nearest of all,
// and the lists that hold those grow about as the cube root of their number.
int32_t filtered_probes(int32_t probes, int32_t lists, double allowed_share);

// Sends each query the way that is fastest for its predicate. The store has `rows` distinct rows.
void search_with_predicates(const Store& store, int64_t rows, const Search& search, Call& call);

}  // namespace gpuann
