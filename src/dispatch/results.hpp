// Top-k results in host memory, and the merging of several into one: those of shards, of the rounds
// of an exact search, and of other machines. Each part is sorted, so a heap of the parts' best
// remaining hits gives the merged ones in order (a k-way merge).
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

// The results of several searches for the same queries, as a merge reads them.
struct Parts {
  Parts(int64_t part_count, int64_t query_count, int64_t slots);

  int64_t offset(int64_t part, int64_t query) const { return (part * queries + query) * k; }
  Results part(int64_t number) {
    return {k, &ids[offset(number, 0)], &distances[offset(number, 0)]};
  }

  // Fills a part from buffers of the caller's.
  void download(Context& context, int64_t number, const int64_t* from_ids,
                const float* from_distances, Call& call);

  int64_t count;
  int64_t queries;
  int64_t k;
  std::vector<int64_t> ids;            // [part][query][k]
  std::vector<float> distances;        // likewise
  std::vector<float> exact_distances;  // likewise, if the hits are to be re-ranked; else empty
};

// Writes the best hits of each query, each id once. If the parts have exact distances, the best
// `parts.k` hits are the candidates, and those distances order them.
void merge_parts(Context& context, Metric metric, const Parts& parts, const Results& results,
                 Call& call);

// The inputs of gpuann_merge(), in host or GPU memory.
struct CallerParts {
  int64_t count = 0;
  int64_t queries = 0;
  const int64_t* ids = nullptr;      // [part][query][k]
  const float* distances = nullptr;  // likewise
};

// Refuses parts that no search could have given.
void merge_caller_parts(Context& context, Metric metric, const CallerParts& given,
                        const Results& results, Call& call);

}  // namespace gpuann
