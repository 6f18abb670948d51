#include "src/search/parts.hpp"

#include "src/context/context.hpp"

namespace gpuann {

Parts::Parts(int64_t part_count, int64_t query_count, int64_t slots)
    : count(part_count),
      queries(query_count),
      k(slots),
      ids(count * queries * k),
      distances(ids.size()) {}

void Parts::download(Context& context, int64_t number, const int64_t* from_ids,
                     const float* from_distances, Call& call) {
  const Results to = part(number);
  context.download(to.ids, from_ids, queries * k * sizeof(int64_t), call);
  context.download(to.distances, from_distances, queries * k * sizeof(float), call);
}

}  // namespace gpuann
