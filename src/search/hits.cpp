#include "src/search/hits.hpp"

#include <limits>

#include "src/base/pieces.hpp"
#include "src/context/context.hpp"

namespace gpuann {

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
  for_each_piece(queries, most_queries_on_host(results.k), [&](Piece piece) {
    call.checkpoint();
    Hits(piece.count, results.k, metric).upload(context, results.from(piece.start), call);
  });
}

}  // namespace gpuann
