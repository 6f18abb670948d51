#include "cpu/fast/shortlist.hpp"

#include <algorithm>
#include <bit>

namespace gpuann::cpu {

void Shortlist::open(const float* query, int64_t k) {
  query_ = query;
  k_ = k;
}

void Shortlist::offer(const Estimates& estimates, Judge& judge) {
  const std::lock_guard lock(mutex_);
  candidates_.reserve(capacity(k_));
  for (uint32_t mask = estimates.mask; mask != 0; mask &= mask - 1) {
    const int row = std::countr_zero(mask);
    const float score = estimates.base + estimates.values[row * estimates.stride];
    Candidate candidate{score - estimates.margin,
                        score + estimates.margin,
                        {estimates.first.list, estimates.first.slot + row}};
    if (!(candidate.least <= candidate.most)) {  // the estimate overflowed
      candidate = {-kInfinity, kInfinity, candidate.place};
    }
    if (candidate.least > bound_.load(std::memory_order_relaxed)) continue;
    candidates_.push_back(candidate);
    if (std::ssize(candidates_) < capacity(k_)) continue;
    prune();
    if (std::ssize(candidates_) > (k_ + capacity(k_)) / 2) settle(judge);
  }
}

std::vector<Hit> Shortlist::best(Judge& judge) {
  if (std::ssize(candidates_) > k_) prune();
  if (std::ssize(candidates_) > k_) settle(judge);
  return unscored_hits();
}

// Drops the candidates that k others surely beat.
void Shortlist::prune() {
  const auto kth = candidates_.begin() + k_ - 1;
  std::ranges::nth_element(candidates_, kth, {}, &Candidate::most);
  const float bound = std::min(kth->most, bound_.load(std::memory_order_relaxed));
  bound_.store(bound, std::memory_order_relaxed);
  std::erase_if(candidates_, [bound](const Candidate& other) { return other.least > bound; });
}

// Leaves exactly k, where the estimates cannot tell which.
void Shortlist::settle(Judge& judge) {
  std::vector<Hit> hits = unscored_hits();
  judge.score(query_, hits);
  std::nth_element(hits.begin(), hits.begin() + k_, hits.end());
  candidates_.resize(k_);
  for (int64_t i = 0; i < k_; ++i) {
    const float score = judge.source().comparable(hits[i]);
    candidates_[i] = {score - kExactMargin, score + kExactMargin, hits[i].place};
  }
}

std::vector<Hit> Shortlist::unscored_hits() const {
  std::vector<Hit> hits(candidates_.size());
  for (size_t i = 0; i < hits.size(); ++i) hits[i].place = candidates_[i].place;
  // A judge prepares the query anew whenever the list changes.
  std::ranges::sort(hits, {}, [](const Hit& hit) { return hit.place.list; });
  return hits;
}

}  // namespace gpuann::cpu
