// Queries are searched for their k nearest, and those whose last hit is still within the radius
// again, with a larger k.
#include "src/neighbours/range.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "src/base/error.hpp"
#include "src/base/quiet_call.hpp"
#include "src/index/search_settings.hpp"
#include "src/neighbours/deepening.hpp"
#include "src/search/hits.hpp"

namespace gpuann {
namespace {

constexpr int64_t kFirstK = 32;
constexpr int64_t kGrowthOfK = 8;
constexpr int64_t kQueriesInPiece = 4096;

// Answers one piece of the queries.
class RangeFinder {
 public:
  // Hits are kept while they fit in `room`, and after that only counted.
  RangeFinder(const View& view, const RangeSearch& range, Piece piece, int64_t room, Call& call)
      : view_(view),
        range_(range),
        metric_(metric_of(view.settings())),
        call_(call),
        queries_(range.queries.slice(piece.start, piece.count)),
        bytes_(queries_.bytes()),
        room_(room),
        counts_(piece.count),
        hits_(piece.count) {
    view.context()->download(bytes_.data(), queries_.data, bytes_.size(), call);
    queries_.data = bytes_.data();
  }

  void find() {
    std::vector<int64_t> open(queries_.count);
    std::iota(open.begin(), open.end(), 0);
    for (int64_t k = kFirstK; k <= kMaxK && !open.empty(); k *= kGrowthOfK) {
      std::vector<int64_t> still_open;
      for_each_piece(std::ssize(open), most_queries_on_host(k), [&](Piece piece) {
        search(std::span(open).subspan(piece.start, piece.count), k, still_open);
      });
      open = std::move(still_open);
    }
    for (const int64_t query : open) search_past_k(query);
  }

  // offsets[0] is set, and says where the hits go.
  void deliver(int64_t* offsets) const {
    for (size_t i = 0; i < counts_.size(); ++i) offsets[i + 1] = offsets[i] + counts_[i];
    if (room_ < 0) return;
    std::vector<Neighbour> all;
    for (const auto& each : hits_) all.insert(all.end(), each.begin(), each.end());
    upload_neighbours(*view_.context(), all, range_.ids + offsets[0], range_.distances + offsets[0],
                      call_);
  }

 private:
  bool is_within(float distance) const {
    return rank_of(distance, metric_) <= rank_of(range_.radius, metric_);
  }

  void search(std::span<const int64_t> numbers, int64_t k, std::vector<int64_t>& still_open) {
    std::vector<std::byte> gathered;
    for (const int64_t query : numbers) {
      const auto row =
          std::span(bytes_).subspan(query * queries_.row_bytes(), queries_.row_bytes());
      gathered.insert(gathered.end(), row.begin(), row.end());
    }
    const Rows queries{gathered.data(), queries_.type, queries_.dimension, std::ssize(numbers)};
    HostResults found(queries.count, k);
    view_.search(queries, range_.options, found.results(), call_);

    for (int64_t i = 0; i < queries.count; ++i) {
      const Results own = found.results().from(i);
      std::vector<Neighbour> hits;
      for (int64_t slot = 0; slot < *own.counts && is_within(own.distances[slot]); ++slot) {
        hits.push_back({own.ids[slot], own.distances[slot]});
      }
      if (std::ssize(hits) == k) {
        still_open.push_back(numbers[i]);
      } else {
        keep(numbers[i], std::move(hits));
      }
    }
  }

  void search_past_k(int64_t query) {
    Deepening deepening(queries_.slice(query, 1), view_.context()->host_meter());
    while (deepening.deepen(view_, range_.options, kMaxK, call_) &&
           is_within(deepening.found().back().distance)) {
    }
    std::vector<Neighbour> hits(deepening.found().begin(), deepening.found().end());
    std::erase_if(hits, [&](const Neighbour& each) { return !is_within(each.distance); });
    sort_neighbours(hits, metric_);
    keep(query, std::move(hits));
  }

  void keep(int64_t query, std::vector<Neighbour> hits) {
    counts_[query] = std::ssize(hits);
    room_ -= counts_[query];
    if (room_ >= 0) hits_[query] = std::move(hits);
  }

  const View& view_;
  const RangeSearch& range_;
  Metric metric_;
  Call& call_;
  Rows queries_;
  std::vector<std::byte> bytes_;  // of the queries
  int64_t room_;
  std::vector<int64_t> counts_;               // [query]
  std::vector<std::vector<Neighbour>> hits_;  // [query]
};

}  // namespace

void search_range(const View& view, const RangeSearch& range, Call& call) {
  check_search_options(view.settings(), range.options.given);
  const int64_t total = range.queries.count;
  range.offsets[0] = 0;
  for_each_piece(total, kQueriesInPiece, [&](Piece piece) {
    call.report(kSearchTask, piece.start, total);
    const int64_t room = range.ids != nullptr ? range.capacity - range.offsets[piece.start] : -1;
    QuietCall quiet(call);
    RangeFinder finder(view, range, piece, room, quiet);
    finder.find();
    finder.deliver(range.offsets + piece.start);
  });
  call.report(kSearchTask, total, total);
  if (range.ids != nullptr && range.offsets[total] > range.capacity) {
    fail(GPUANN_BUFFER_TOO_SMALL, "capacity is ", range.capacity, ", but there are ",
         range.offsets[total], " hits");
  }
}

}  // namespace gpuann
