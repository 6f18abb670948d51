// Codes describe only the directions along which training saw the rows vary. Rows that come later
// may vary along others, and nothing in their codes shows it. That does no harm to a query that has
// no part in those directions. But the best rows of a query that has may lie at any depth of any
// list, and leave no trace among its candidates. So such a query is recognised from itself.
//
// Its squared length in the unseen directions is estimated from its products with a few random ones
// among them (Johnson and Lindenstrauss, 1984), to within about a third.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "src/backend/model.hpp"

namespace gpuann {

// By distance, a query is hidden if the squares of the products of the directions with the query
// less the centre add up to more than 1. By product the centre is zero, and the limit is |q|^2.
struct BlindSpots {
  static constexpr int kDirections = 16;

  explicit BlindSpots(const Model& model);

  static size_t most_bytes(const Model& model) {
    return model.ivf ? sizeof(float) * (kDirections + 1) * model.ivf->dimension : 0;
  }

  // Of a query as it would be encoded.
  bool hide(std::span<const float> query) const;

  std::vector<float> vectors;  // the directions and then the centre; empty if codes miss nothing
  bool by_product;
};

}  // namespace gpuann
