// Gathers one query's Evidence; src/backend/evidence.hpp says what that is.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/pages/paged_lists.hpp"
#include "cpu/topk/hit.hpp"

namespace gpuann::cpu {

// Of candidates that are in order, and have their codes' scores.
inline EstimateRange range_of(std::span<const Hit> candidates) {
  if (candidates.empty()) return {};
  return {static_cast<float>(candidates.front().score),
          static_cast<float>(candidates.back().score)};
}

// `probes` is in order, and so are the candidates, by their codes. If the search re-ranks, they
// have their exact scores.
Evidence gather_evidence(const PagedLists& lists, const Search& search,
                         std::span<const uint32_t> probes, std::span<const Hit> candidates,
                         EstimateRange estimates);

}  // namespace gpuann::cpu
