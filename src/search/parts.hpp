// The results of several searches for the same queries, in host memory, as a merge reads them.
#pragma once

#include <cstdint>
#include <vector>

#include "src/backend/rows.hpp"
#include "src/base/call.hpp"

namespace gpuann {

class Context;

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

}  // namespace gpuann
