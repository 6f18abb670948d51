// What one round of a search shows about the neighbours that it may have missed. Each back end
// gathers it in the same way, from the parts below; src/dispatch/rounds.cpp acts on it.
//
// A query's candidates are its best rows by their codes. If they come from the first few of its
// probes, the lists that it did not probe hold few better rows; if the hits come from the first few
// candidates, few better rows lie past the depth of re-ranking. Copies of one row would make either
// look so, and therefore count once: a witness is a candidate that is no copy of an earlier one.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace gpuann {

// As it starts, it asks for nothing more, which suits a bad query.
struct Evidence {
  float lateness = 0;             // the mean of lateness_of() over the witnesses
  float late_hits = 0;            // the share of the hits to expect among the LateCandidates
  int32_t witnesses = INT32_MAX;  // 0 if the lists ran out of rows; the two above are then unset
  uint32_t rows : 31 = 0;         // in the lists that were probed
  uint32_t hidden : 1 = 0;        // it re-ranks, and the query lies in the model's BlindSpots
};

// Witnesses are taken from the best candidate on, until there are this many.
constexpr int64_t witnesses_wanted(int64_t k) { return std::max<int64_t>(64, 2 * k); }

// Near 0 for a row of the first of `probes` lists, and near 1 for one of the last.
constexpr float lateness_of(int32_t rank, int32_t probes) {
  const float share = (static_cast<float>(rank) + 0.5F) / static_cast<float>(probes);
  return share * share;
}

// A few words from all over a row's code, by which copies are told apart from mere neighbours.
struct CodeSample {
  static constexpr int kWords = 4;
  static constexpr int kRemembered = 32;  // a candidate is compared with the last so many witnesses

  // Which of a code's 32-bit words is words[i]. The last is padded with zeros.
  static constexpr int word_at(int i, int code_words) {
    return (2 * i + 1) * code_words / (2 * kWords);
  }

  constexpr int bytes_unlike(const CodeSample& other) const {
    int count = 0;
    for (int i = 0; i < kWords; ++i) {
      // Sets the top bit of each byte that is not zero, and then adds those bits up.
      const uint32_t unlike = words[i] ^ other.words[i];
      const uint32_t tops = (unlike | ((unlike & 0x7f7f7f7fU) + 0x7f7f7f7fU)) & 0x80808080U;
      count += static_cast<int>((tops >> 7U) * 0x01010101U >> 24U);
    }
    return count;
  }

  // A row is a copy of any other of its list that has at most this many bytes unlike its own. Rows
  // of sparse data share many bytes with all their list, so the measure is the list's first row.
  constexpr int copy_limit(const CodeSample& first_of_list) const {
    return std::max(2, bytes_unlike(first_of_list) / 2);
  }

  uint32_t words[kWords];
};

// The late candidates are the worse half of those past the k-th that were re-ranked.
constexpr int64_t first_late_candidate(int64_t reranked, int64_t k) { return (reranked + k) / 2; }

// Over those, of how far each one's exact score is above the k-th hit's.
struct LateCandidates {
  double count = 0;
  double hits = 0;  // that are under it
  double sum = 0;
  double sum_of_squares = 0;

  constexpr void add(double excess) {
    count += 1, hits += excess < 0 ? 1 : 0, sum += excess, sum_of_squares += excess * excess;
  }

  // For Evidence::late_hits. A normal curve through the scores is far steadier than the few hits
  // that are seen, which stand in only where the scores have a heavier tail.
  constexpr float share_of_hits(int64_t k) const {
    const double mean = sum / count;
    const double variance = sum_of_squares / count - mean * mean;
    const double fitted = variance > 0 ? count / 2 * erfc(mean / sqrt(2 * variance)) : 0;
    return static_cast<float>(std::max(fitted, hits - 1) / static_cast<double>(k));
  }
};

}  // namespace gpuann
