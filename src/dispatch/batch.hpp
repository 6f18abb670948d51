// The one place where src/ cuts a batch of queries: into pieces between which progress is reported
// and cancellation is seen, among the devices that hold replicas, and into runs whose partial
// results fit in host memory while those of shards are merged. A back end cuts further only to fit
// its scratch memory.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "src/context/context.hpp"

namespace gpuann {

constexpr const char* kSearchTask = "searching";

using Masks = std::span<const std::unique_ptr<Mask>>;  // one for each store, or none

// Store i is on device i of the context.
struct Stores {
  std::span<const std::unique_ptr<Store>> stores;
  Metric metric;
  bool sharded;  // each holds some rows and takes every query; otherwise all rows, and some queries
  Masks masks = {};
  int64_t rows = 0;  // about how many each holds; only predicates need it

  // For rows that pass through shards in several rounds, with no re-ranking. After the first, the
  // results hold the hits so far, and the new ones are merged with them.
  int64_t round = 0;
  int64_t rounds = 1;
};

// Reports progress after each piece; the caller reports the start.
void search_batch(Context& context, const Stores& stores, const Search& search, Call& call);

// The same for a batch that is known to be small, with no reports.
void search_piece(Context& context, const Stores& stores, const Search& search, Call& call);

}  // namespace gpuann
