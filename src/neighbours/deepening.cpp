#include "src/neighbours/deepening.hpp"

#include <algorithm>
#include <utility>

#include "src/base/quiet_call.hpp"
#include "src/search/hits.hpp"

namespace gpuann {
namespace {

// A neighbour and its entry in the set, with the spare room of both.
constexpr uint64_t kBytesPerNeighbour = 64;

}  // namespace

void sort_neighbours(std::span<Neighbour> neighbours, Metric metric) {
  std::ranges::sort(neighbours, {}, [metric](const Neighbour& each) {
    return std::pair(rank_of(each.distance, metric), each.id);
  });
}

void upload_neighbours(Context& context, std::span<const Neighbour> neighbours, int64_t* ids,
                       float* distances, Call& call) {
  if (neighbours.empty()) return;
  HostResults columns(1, std::ssize(neighbours));
  std::ranges::transform(neighbours, columns.ids.begin(), &Neighbour::id);
  std::ranges::transform(neighbours, columns.distances.begin(), &Neighbour::distance);
  context.upload(ids, columns.ids.data(), neighbours.size() * sizeof(int64_t), call);
  context.upload(distances, columns.distances.data(), neighbours.size() * sizeof(float), call);
}

// While k allows, it asks for the old rows again and skips them, which is cheaper than preparing a
// filter to deny them.
bool Deepening::deepen(const View& view, SearchOptions options, int64_t wanted, Call& call) {
  int64_t k = std::ssize(found_) + wanted;
  if (k > kMaxK) {
    std::vector<int64_t> ids(found_.size());
    std::ranges::transform(found_, ids.begin(), &Neighbour::id);
    options.filter = std::make_shared<Filter>(view.context(), std::move(options.filter), ids);
    k = wanted;
  }
  HostResults hits(1, k);
  QuietCall quiet(call);
  view.search(query_, options, hits.results(), quiet);

  const int64_t count = hits.counts[0];
  const auto fresh = static_cast<size_t>(std::ranges::count_if(
      std::span(hits.ids).first(count), [&](int64_t id) { return seen_.find(id) == nullptr; }));
  charge_.grow(fresh * kBytesPerNeighbour, [&] {
    found_.reserve(found_.size() + fresh);
    seen_.make_room(fresh);
  });
  for (int64_t i = 0; i < count; ++i) {
    if (seen_.find(hits.ids[i]) != nullptr) continue;
    seen_.insert(hits.ids[i], {});
    found_.push_back({hits.ids[i], hits.distances[i]});
  }
  return count == k;
}

}  // namespace gpuann
