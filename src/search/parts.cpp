#include "src/search/parts.hpp"

#include <algorithm>
#include <limits>

#include "src/base/pieces.hpp"
#include "src/context/context.hpp"

namespace gpuann {
namespace {

constexpr int64_t kMostSlots = 1 << 22;  // in one set of parts; each takes 12 or 16 bytes

}  // namespace

Parts::Parts(int64_t part_count, int64_t query_count, int64_t slots)
    : count(part_count),
      queries(query_count),
      k(slots),
      ids(count * queries * k),
      distances(ids.size()) {}

int64_t Parts::most_queries(int64_t part_count, int64_t slots) {
  return std::max<int64_t>(1, kMostSlots / slots / part_count);
}

void Parts::download(Context& context, int64_t number, const int64_t* from_ids,
                     const float* from_distances, Call& call) {
  const Results to = part(number);
  context.download(to.ids, from_ids, queries * k * sizeof(int64_t), call);
  context.download(to.distances, from_distances, queries * k * sizeof(float), call);
}

Hits::Hits(int64_t queries, int64_t k, Metric metric) : slots_(queries, k) {
  std::ranges::fill(slots_.ids, kNoHit);
  std::ranges::fill(slots_.distances, rank_of(std::numeric_limits<float>::infinity(), metric));
}

void Hits::upload(Context& context, const Results& results, Call& call) const {
  const auto upload_all = [&](auto* to, const auto& from) {
    if (to != nullptr) context.upload(to, from.data(), from.size() * sizeof(*to), call);
  };
  upload_all(results.ids, slots_.ids);
  upload_all(results.distances, slots_.distances);
  upload_all(results.counts, slots_.counts);
}

void write_no_hits(Context& context, Metric metric, int64_t queries, const Results& results,
                   Call& call) {
  for_each_piece(queries, Parts::most_queries(1, results.k), [&](Piece piece) {
    call.checkpoint();
    Hits(piece.count, results.k, metric).upload(context, results.from(piece.start), call);
  });
}

}  // namespace gpuann
