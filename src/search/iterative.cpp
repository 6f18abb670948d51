#include "src/search/iterative.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "src/base/call.hpp"
#include "src/base/error.hpp"
#include "src/dispatch/results.hpp"
#include "src/index/settings.hpp"

namespace gpuann {
namespace {

// A neighbour and its entry in the set, with the spare room of both.
constexpr uint64_t kBytesPerNeighbour = 64;

// Best first, ties to the lower id.
void sort_neighbours(std::span<Neighbour> neighbours, Metric metric) {
  std::ranges::sort(neighbours, {}, [metric](const Neighbour& each) {
    return std::pair(rank_of(each.distance, metric), each.id);
  });
}

// Copies them to buffers of the caller's.
void upload_neighbours(Context& context, std::span<const Neighbour> neighbours, int64_t* ids,
                       float* distances, Call& call) {
  if (neighbours.empty()) return;
  HostResults columns(1, std::ssize(neighbours));
  std::ranges::transform(neighbours, columns.ids.begin(), &Neighbour::id);
  std::ranges::transform(neighbours, columns.distances.begin(), &Neighbour::distance);
  context.upload(ids, columns.ids.data(), neighbours.size() * sizeof(int64_t), call);
  context.upload(distances, columns.distances.data(), neighbours.size() * sizeof(float), call);
}

constexpr int64_t kFewestRowsInRound = 16;

// A round that is full takes the rows to this many times as many, and doubles the probes.
constexpr int64_t kRowGrowth = 4;

// One that falls short has emptied its lists, and widens the probes by this factor.
constexpr int32_t kWideningWhenShort = 8;

constexpr int64_t kFirstK = 32;
constexpr int64_t kGrowthOfK = 8;
constexpr int64_t kQueriesInPiece = 4096;

// Answers one piece of the queries.
class RangeSearcher {
 public:
  // Hits are kept while they fit in `room`, and after that only counted.
  RangeSearcher(const View& view, const RangeSearch& range, Piece piece, int64_t room, Call& call)
      : view_(view),
        range_(range),
        metric_(metric_of(view.settings())),
        call_(call),
        first_query_(piece.start),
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

  SearchOptions options_for(std::span<const int64_t> numbers) const {
    SearchOptions options = range_.options;
    options.first_query = first_query_;
    options.picked = numbers;
    return options;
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
    search_index(view_, queries, options_for(numbers), found.results(), call_);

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
    IterativeSearch iterative(queries_.slice(query, 1), view_.context()->host_meter());
    while (iterative.advance(view_, options_for({&query, 1}), kMaxK, call_) &&
           is_within(iterative.found().back().distance)) {
    }
    std::vector<Neighbour> hits(iterative.found().begin(), iterative.found().end());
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
  int64_t first_query_;  // of the caller's
  Rows queries_;
  std::vector<std::byte> bytes_;  // of the queries
  int64_t room_;
  std::vector<int64_t> counts_;               // [query]
  std::vector<std::vector<Neighbour>> hits_;  // [query]
};

}  // namespace

// While k allows, it asks for the old rows again and skips them, which is cheaper than preparing a
// filter to deny them.
bool IterativeSearch::advance(const View& view, SearchOptions options, int64_t wanted, Call& call) {
  int64_t k = std::ssize(found_) + wanted;
  if (k > kMaxK) {
    std::vector<int64_t> ids(found_.size());
    std::ranges::transform(found_, ids.begin(), &Neighbour::id);
    options.filter = std::make_shared<Filter>(view.context(), std::move(options.filter), ids);
    k = wanted;
  }
  HostResults hits(1, k);
  QuietCall quiet(call);
  search_index(view, query_, options, hits.results(), quiet);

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

Cursor::Cursor(std::shared_ptr<const Index> index, const Rows& query, SearchOptions options,
               Call& call)
    : index_(std::move(index)),
      query_(query.bytes()),
      options_(std::move(options)),
      iterative_({query_.data(), query.type, query.dimension, 1}, index_->context()->host_meter()) {
  index_->context()->download(query_.data(), query.data, query_.size(), call);
  const View view(*index_, call);
  check_search(view.settings(), options_);
  metric_ = metric_of(view.settings());
}

int64_t Cursor::next(const Results& results, Call& call) {
  const auto ready = [&] { return iterative_.found().subspan(given_); };
  while (!exhausted_ && std::ssize(ready()) < results.k) {
    call.report(kSearchTask, std::ssize(ready()), results.k);
    fetch(results.k - std::ssize(ready()), call);
  }
  const int64_t count = std::min(results.k, std::ssize(ready()));
  Hits hits(1, results.k, metric_);
  for (const Neighbour& each : ready().first(count)) hits.append(0, each.id, each.distance);
  call.report(kSearchTask, results.k, results.k);
  hits.upload(*index_->context(), results, call);
  given_ += count;
  return count;
}

void Cursor::fetch(int64_t wanted, Call& call) {
  const View view(*index_, call);
  const int32_t lists = view.invlists() != nullptr ? view.invlists()->model()->lists() : 1;
  const int64_t growth = (kRowGrowth - 1) * std::ssize(iterative_.found());
  wanted = std::min(kMaxK, std::max({wanted, growth, kFewestRowsInRound}));

  const bool full = iterative_.advance(view, options_, wanted, call);
  sort_neighbours(iterative_.found().subspan(given_), metric_);
  exhausted_ = !full && (options_.widening >= lists ||
                         recall_aimed_at(view.settings(), options_.given) != 0);
  options_.widening = std::min(kMaxLists, options_.widening * (full ? 2 : kWideningWhenShort));
}

void search_range(const View& view, const RangeSearch& range, Call& call) {
  check_search(view.settings(), range.options);
  const int64_t total = range.queries.count;
  range.offsets[0] = 0;
  for_each_piece(total, kQueriesInPiece, [&](Piece piece) {
    call.report(kSearchTask, piece.start, total);
    const int64_t room = range.ids != nullptr ? range.capacity - range.offsets[piece.start] : -1;
    QuietCall quiet(call);
    RangeSearcher finder(view, range, piece, room, quiet);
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
