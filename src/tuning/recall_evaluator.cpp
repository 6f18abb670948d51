#include "src/tuning/recall_evaluator.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>
#include <utility>

#include "src/base/call.hpp"
#include "src/base/error.hpp"
#include "src/codec/encoded_rows.hpp"
#include "src/filter/filter.hpp"
#include "src/lists/inverted_lists.hpp"
#include "src/lists/reading.hpp"

namespace gpuann {
namespace {

constexpr uint64_t kBytesPerSlot = 48;  // the truth, and hits while they are merged
constexpr double kStandardErrors = 2;

// A timing is the fastest of several rounds of the same queries, or of one if that is long.
constexpr int64_t kLeastQueriesInRound = 64;
constexpr int32_t kRounds = 5;
constexpr double kAmpleSeconds = 0.1;

// The mean of n recalls has the standard error sqrt(S) / n, where S is the sum of their squared
// deviations, and the bound lies two of those below it. For misses too rare to show in the sample,
// S gets what k single misses would add, k (1/k)^2. So a few queries that happen to be perfect do
// not prove a recall of 1.
Recall summarise(std::span<const double> recalls, int64_t k) {
  const auto count = static_cast<double>(recalls.size());
  double sum = 0;
  double squares = 0;
  for (const double recall : recalls) {
    sum += recall;
    squares += recall * recall;
  }
  const double mean = sum / count;
  const double spread = std::max(squares - sum * mean, 0.0) + 1 / static_cast<double>(k);
  return {mean, mean - kStandardErrors * std::sqrt(spread) / count};
}

}  // namespace

RecallEvaluator::RecallEvaluator(const View& view, const Workload& workload, Call& call)
    : view_(view),
      workload_(workload),
      call_(call),
      count_(workload.sample.data != nullptr ? workload.sample.count
                                             : std::min(workload.sample.count, view.rows())),
      batch_(workload.batch != 0 ? workload.batch : count_),
      queries_{nullptr, workload.sample.type, view.dimension(), std::max(count_, batch_)} {
  const uint64_t slot_bytes = queries_.count * (workload.k + 1) * kBytesPerSlot;
  charge_ = Charge(view.context()->host_meter(), queries_.bytes() + slot_bytes);
  bytes_.resize(queries_.bytes());
  queries_.data = bytes_.data();
  if (workload.sample.data != nullptr) {
    copy_queries();
  } else {
    draw_queries();
  }
  const size_t sample_bytes = count_ * queries_.row_bytes();
  for (size_t i = sample_bytes; i < bytes_.size(); ++i) bytes_[i] = bytes_[i - sample_bytes];
  find_truth();
}

void RecallEvaluator::copy_queries() {
  view_.context()->download(bytes_.data(), workload_.sample.data, workload_.sample.bytes(), call_);
}

void RecallEvaluator::draw_queries() {
  const InvertedLists& invlists = *view_.invlists();
  const Model& model = *invlists.model();

  // With the seed of training, these would be the very rows that it has fitted best.
  const std::vector<Location> locations = RowOrder(invlists).draw(count_, ~view_.settings().seed);
  auto* vectors = reinterpret_cast<float*>(bytes_.data());
  HostRows rows;
  for_each_piece(count_, piece_rows(model), [&](Piece piece) {
    rows.read(invlists, rows_of(std::span(locations), piece), call_);
    own_ids_.insert(own_ids_.end(), rows.ids.begin(), rows.ids.end());
    for (int64_t row = 0; row < piece.count; ++row) {
      call_.checkpoint();
      restore_vector(model, rows.encoded(), row,
                     std::span(vectors + (piece.start + row) * model.dimension, model.dimension));
    }
  });
}

void RecallEvaluator::find_truth() {
  if (workload_.true_ids == nullptr) {
    // Only a search that re-ranks is exact, whatever the index's default.
    const SearchOptions exact{{0, 0, static_cast<int32_t>(slots()), 0, nullptr, 1, nullptr},
                              workload_.filter};
    HostResults hits(count_, slots());
    call_.report("finding true neighbours", 0, count_);
    QuietCall quiet(call_);
    search_index(view_, queries_.slice(0, count_), exact, hits.results(), quiet);
    truth_ = std::move(hits.ids);
    return;
  }
  truth_.resize(count_ * slots());
  view_.context()->download(truth_.data(), workload_.true_ids, truth_.size() * sizeof(int64_t),
                            call_);
  for (int64_t i = 0; i < std::ssize(truth_); ++i) {
    if (truth_[i] == kNoHit || view_.invlists()->find(truth_[i]) != nullptr) continue;
    refuse("true_ids holds ", truth_[i], " for query ", i / slots(), ", which is not in the index");
  }
}

// The best k of a query's slots() hits, apart from itself, in ascending order.
std::vector<int64_t> RecallEvaluator::neighbours_of(int64_t query,
                                                    std::span<const int64_t> all) const {
  const std::span<const int64_t> hits = rows_of(all, {query, 1}, slots());
  std::vector<int64_t> ids(hits.begin(), hits.end());
  if (!own_ids_.empty()) std::erase(ids, own_ids_[query]);
  ids.resize(workload_.k);
  std::erase(ids, kNoHit);
  std::ranges::sort(ids);
  return ids;
}

void RecallEvaluator::search(Piece queries, SearchParams params, HostResults& hits) {
  const SearchOptions options{{0, params.probes, params.rerank, 0, nullptr, 0, nullptr},
                              workload_.filter};
  Call quiet = call_.without_progress();
  quiet.timed = false;  // timers would slow it
  search_index(view_, queries_.slice(queries.start, queries.count), options, hits.results(), quiet);
}

Recall RecallEvaluator::recall(SearchParams params) {
  HostResults hits(count_, slots());
  search({0, count_}, params, hits);
  std::vector<double> recalls;
  for (int64_t query = 0; query < count_; ++query) {
    call_.checkpoint();
    const std::vector<int64_t> wanted = neighbours_of(query, truth_);
    if (wanted.empty()) continue;
    const std::vector<int64_t> found = neighbours_of(query, hits.ids);
    const auto right = std::ranges::count_if(
        wanted, [&](int64_t id) { return std::ranges::binary_search(found, id); });
    recalls.push_back(static_cast<double>(right) / static_cast<double>(wanted.size()));
  }
  if (recalls.empty()) refuse("no query of the sample has a true neighbour to find");
  return summarise(recalls, workload_.k);
}

double RecallEvaluator::seconds_per_query(SearchParams params) {
  using Clock = std::chrono::steady_clock;
  const int64_t queries =
      std::max<int64_t>(std::min(count_, kLeastQueriesInRound) / batch_, 1) * batch_;
  HostResults hits(batch_, workload_.k);
  double fastest = std::numeric_limits<double>::infinity();
  double spent = 0;
  for (int32_t round = 0; round < kRounds && spent < kAmpleSeconds; ++round) {
    const Clock::time_point start = Clock::now();
    for_each_piece(queries, batch_, [&](Piece batch) { search(batch, params, hits); });
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    fastest = std::min(fastest, seconds);
    spent += seconds;
  }
  return fastest / static_cast<double>(queries);
}

}  // namespace gpuann
