// The results of one search, in host memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "src/backend/model.hpp"
#include "src/backend/rows.hpp"
#include "src/base/call.hpp"

namespace gpuann {

class Context;

constexpr int64_t kNoHit = -1;  // the id in a spare slot

// Orders hits under a metric: the lower rank is the better hit, ties to the lower id.
constexpr float rank_of(float distance, Metric metric) {
  return traits_of(metric).distance_factor < 0 ? -distance : distance;
}

// Most queries to take at a time, so that their results fit in a bounded amount of host memory.
constexpr int64_t most_queries_on_host(int64_t slots_of_query) {
  constexpr int64_t kMostSlots = 1 << 22;  // each takes 12 or 16 bytes
  return std::max<int64_t>(1, kMostSlots / slots_of_query);
}

// Room for the results of one search.
struct HostResults {
  HostResults() = default;
  HostResults(int64_t queries, int64_t slots)
      : k(slots), ids(queries * k), distances(queries * k), counts(queries) {}

  Results results() { return {k, ids.data(), distances.data(), counts.data()}; }

  int64_t k = 0;
  std::vector<int64_t> ids;      // [query][k]
  std::vector<float> distances;  // [query][k]
  std::vector<int64_t> counts;   // [query]
};

// Results on their way to the caller. Every slot starts spare.
class Hits {
 public:
  Hits(int64_t queries, int64_t k, Metric metric);

  bool full(int64_t query) const { return slots_.counts[query] == slots_.k; }

  void append(int64_t query, int64_t id, float distance) {
    const int64_t slot = query * slots_.k + slots_.counts[query]++;
    slots_.ids[slot] = id;
    slots_.distances[slot] = distance;
  }

  void upload(Context& context, const Results& results, Call& call) const;

 private:
  HostResults slots_;
};

void write_no_hits(Context& context, Metric metric, int64_t queries, const Results& results,
                   Call& call);

}  // namespace gpuann
