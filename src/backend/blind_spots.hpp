// Codes describe only the directions along which training saw the rows vary, and PQ's only as far
// as it saw them reach. Rows that come later may lie beyond, and nothing in their codes shows it.
// If they are a query's best, they may be at any depth of any list, and leave no trace among its
// candidates. Such a query is hidden, and there are two ways for it to be so:
//
//   - Much of it lies in the unseen directions. That part's squared length is estimated from its
//     products with a few random ones among them (Johnson and Lindenstrauss, 1984).
//   - By product, the index has a row far longer than its lists describe, which could beat the last
//     hit by pointing at random. That counts only for a search that finds its own probes.
#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "src/backend/model.hpp"

namespace gpuann {

struct BlindSpots {
  static constexpr int kDirections = 16;

  // What a back end measures of a query, as it would be encoded, less the centre.
  struct Query {
    float unseen = 0;  // the sum of the squares of its products with the directions
    float square = 0;
    float last_score = -INFINITY;  // of its k-th hit, if that is known
  };

  struct Rule {
    // Whether a Store must keep the squared length of the longest vector that it has held.
    constexpr bool heeds_lengths() const { return usual_square < INFINITY; }

    constexpr bool hides(const Query& query, float longest_square) const {
      if (query.unseen > (by_product ? query.square : 1)) return true;
      const float reach = per_square * query.square + per_unseen * query.unseen;
      return longest_square > usual_square &&
             -query.last_score < sqrtf(longest_square) * sqrtf(reach);
    }

    bool by_product = false;  // the centre is then zero
    float usual_square = INFINITY;
    float per_square = 0;
    float per_unseen = 0;
  };

  explicit BlindSpots(const Model& model);

  static size_t most_bytes(const Model& model) {
    return model.ivf ? sizeof(float) * ((kDirections + 1) * model.ivf->dimension + 1) : 0;
  }

  Query measure(std::span<const float> query) const;

  Rule rule;
  std::vector<float> vectors;  // the directions and then the centre; empty if all are seen
};

}  // namespace gpuann
