// Top-k search: the k best rows for each query. In an IVF index a query probes its nearest lists
// (Faiss's nprobe), their codes are scored against it, and the best of those may be re-ranked by
// their stored vectors (Faiss's refine). This resolves the options; src/filter/ applies any filter,
// src/dispatch/ cuts the batch, and each device's Store does the rest.
#pragma once

#include "src/backend/model.hpp"
#include "src/backend/rows.hpp"
#include "src/base/call.hpp"
#include "src/filter/filter.hpp"
#include "src/filter/predicates.hpp"
#include "src/index/index.hpp"

namespace gpuann {

// The options of a search, with their filter and predicates behind their handles.
struct SearchOptions {
  gpuann_search_options given{};
  std::shared_ptr<const Filter> filter;
  int32_t widening = 1;       // a factor on fixed probes; kMaxLists reaches every list
  Scan scan = Scan::fastest;  // for a search that needs one, and is given none

  // One, or one for each of the caller's queries. Query i of the search is the caller's
  // first_query + i, or first_query + picked[i] if any are picked.
  std::shared_ptr<const Predicates> predicates = nullptr;
  int64_t first_query = 0;
  std::span<const int64_t> picked = {};
};

void check_search(const Settings& settings, const SearchOptions& options);

void search_index(const View& view, const Rows& queries, const SearchOptions& options,
                  const Results& results, Call& call);

// Brute-force search of the caller's vectors, with no index.
void search_exactly(Context& context, Metric metric, const Rows& vectors, const Rows& queries,
                    const Results& results, Call& call);

}  // namespace gpuann
