#include "cpu/topk/top_k.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "cpu/topk/select.hpp"
#include "src/base/sync/spin.hpp"

namespace gpuann::cpu {
namespace {

// The margin of a score that is exact but for its rounding to float. Rounding keeps the order, and
// this covers the one further step that can make a tie: cosine's halving of a subnormal.
constexpr float kExactMargin = std::numeric_limits<float>::min();

constexpr size_t kRowsAhead = 4;
constexpr size_t kMostBytesAhead = 4096;  // of a row; from there the processor follows on by itself

void prefetch_addresses(const RowSource& source, std::span<const Hit> hits, size_t first) {
  for (size_t i = first; i < std::min(hits.size(), first + kTlbBatch); ++i) {
    const auto memory = source.memory(hits[i].place);
    __builtin_prefetch(&memory.front());
    __builtin_prefetch(&memory.back());
  }
}

// Fetches what will be needed a little after hit `i`.
void look_ahead(const RowSource& source, std::span<const Hit> hits, size_t i) {
  if (i == 0) prefetch_addresses(source, hits, 0);
  if (i % kTlbBatch == 0) prefetch_addresses(source, hits, i + kTlbBatch);
  for (size_t next = i == 0 ? 0 : i + kRowsAhead; next < std::min(hits.size(), i + kRowsAhead + 1);
       ++next) {
    const auto memory = source.memory(hits[next].place);
    prefetch(memory.data(), std::min(memory.size(), kMostBytesAhead));
  }
}

}  // namespace

void Rescorer::score(const float* query, std::span<Hit> hits) {
  const int32_t dimension = source_.dimension();
  const float* origin = nullptr;
  double origin_score = 0;
  widened_query_ = nullptr;
  for (size_t i = 0; i < hits.size(); ++i) {
    look_ahead(source_, hits, i);
    const Place place = hits[i].place;
    if (i == 0 || origin != source_.origin(place.list)) {
      // A distance takes the origin from the query; a product adds the origin's own.
      origin = source_.origin(place.list);
      const bool adds = source_.inner_product() && origin != nullptr;
      source_.kernels().widen(query, adds ? nullptr : origin, dimension, wide_.data());
      if (adds) origin_score = source_.compare(wide_.data(), origin);
    }
    hits[i].score =
        origin_score + source_.compare(wide_.data(), source_.read(place, 1, row_.data()).values);
  }
  // Ids lie anywhere too, and a loop of their own waits for many at once.
  for (Hit& hit : hits) hit = source_.hit(hit.place, hit.score);
}

OriginScore Rescorer::base(const float* query, const float* origin) {
  if (query != widened_query_) {
    widened_query_ = query;
    source_.kernels().widen(query, nullptr, source_.dimension(), wide_.data());
    if (source_.inner_product()) squared_length_ = -source_.compare(wide_.data(), query);
  }
  const double score = source_.compare(wide_.data(), origin);
  const double query_norm = std::sqrt(source_.inner_product() ? squared_length_ : score);
  return {static_cast<float>(score), static_cast<float>(query_norm)};
}

void TopK::open_partial(const TopK& whole) {
  open(whole.query_, whole.k_);
  bound_.store(whole.bound(), std::memory_order_relaxed);
  candidates_.clear();
  runner_up_.reset();
}

void TopK::merge(TopK& part, Rescorer& rescorer) {
  part.tighten();
  const auto lock = lock_briefly(mutex_);
  candidates_.reserve(capacity(k_));
  reduce_bound(part.bound());
  for (const Candidate& candidate : part.candidates_) add(candidate, rescorer);
}

void TopK::offer(const Estimates& estimates, Rescorer& rescorer) {
  const auto lock = lock_briefly(mutex_);
  candidates_.reserve(capacity(k_));
  uint32_t mask = runner_up_ ? better_than(*runner_up_, estimates, rescorer) : estimates.mask;
  for (; mask != 0; mask &= mask - 1) {
    const int row = std::countr_zero(mask);
    const float score = estimates.base + estimates.values[row * estimates.stride];
    Candidate candidate{score - estimates.margin,
                        score + estimates.margin,
                        {estimates.first.list, estimates.first.slot + row}};
    if (!(candidate.lower <= candidate.upper)) {  // the estimate overflowed
      candidate = {-kInfinity, kInfinity, candidate.place};
    }
    add(candidate, rescorer);
  }
}

void TopK::add(const Candidate& candidate, Rescorer& rescorer) {
  if (candidate.lower > bound()) return;
  candidates_.push_back(candidate);
  if (std::ssize(candidates_) < capacity(k_)) return;
  prune();
  if (std::ssize(candidates_) > (k_ + capacity(k_)) / 2) resolve(rescorer);
}

void TopK::tighten() {
  if (std::ssize(candidates_) >= k_) prune();
}

std::vector<Hit> TopK::best(Rescorer& rescorer) {
  tighten();
  if (std::ssize(candidates_) > k_) resolve(rescorer);
  return unscored_hits(candidates_);
}

// The mask of the rows that truly beat the runner-up. Once estimates have failed to tell many rows
// apart, as among ties, more such rows are likely, so they are scored as they come.
uint32_t TopK::better_than(const Hit& runner_up, const Estimates& estimates,
                           Rescorer& rescorer) const {
  const Place first = estimates.first;
  std::array<Hit, kMaskRows> run;
  size_t count = 0;
  for (uint32_t mask = estimates.mask; mask != 0; mask &= mask - 1) {
    run[count++].place = {first.list, first.slot + std::countr_zero(mask)};
  }
  const auto hits = std::span(run).first(count);
  rescorer.score(query_, hits);
  uint32_t better = 0;
  for (const Hit& hit : hits) {
    if (hit < runner_up) better |= 1U << (hit.place.slot - first.slot);
  }
  return better;
}

// Drops the candidates that k others surely beat.
void TopK::prune() {
  std::vector<float> uppers(candidates_.size());
  std::ranges::transform(candidates_, uppers.begin(), &Candidate::upper);
  reduce_bound(value_at_rank(uppers, k_ - 1));
  size_t kept = 0;
  for (const Candidate candidate : candidates_) {
    candidates_[kept] = candidate;
    kept += static_cast<size_t>(candidate.lower <= bound());  // a branch would be mispredicted
  }
  candidates_.resize(kept);
}

// Leaves exactly k. Only those that could be on either side of the k-th place are scored.
void TopK::resolve(Rescorer& rescorer) {
  std::ranges::nth_element(candidates_, candidates_.begin() + k_, {}, &Candidate::lower);
  const float threshold = candidates_[k_].lower;  // k candidates at most can score less
  const auto doubtful =
      std::partition(candidates_.begin(), candidates_.end(),
                     [threshold](const Candidate& one) { return one.upper < threshold; });
  const int64_t sure = doubtful - candidates_.begin();

  std::vector<Hit> hits = unscored_hits(std::span(candidates_).subspan(sure));
  rescorer.score(query_, hits);
  std::nth_element(hits.begin(), hits.begin() + (k_ - sure), hits.end());
  runner_up_ = hits[k_ - sure];
  candidates_.resize(k_);
  for (int64_t i = 0; sure + i < k_; ++i) {
    const float score = rescorer.source().comparable(hits[i]);
    candidates_[sure + i] = {score - kExactMargin, score + kExactMargin, hits[i].place};
  }
}

std::vector<Hit> TopK::unscored_hits(std::span<const Candidate> candidates) {
  std::vector<Hit> hits(candidates.size());
  for (size_t i = 0; i < hits.size(); ++i) hits[i] = {candidates[i].upper, 0, candidates[i].place};
  // A Rescorer prepares the query anew whenever the list changes.
  std::ranges::sort(hits, {}, [](const Hit& hit) { return std::pair(hit.place.list, hit.score); });
  return hits;
}

}  // namespace gpuann::cpu
