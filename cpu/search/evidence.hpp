// Gathers one query's Evidence; src/backend/evidence.hpp says what that is.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/pages/paged_lists.hpp"
#include "cpu/topk/hit.hpp"
#include "src/backend/blind_spots.hpp"

namespace gpuann::cpu {

// `probes` is in order, and so are the candidates, by their codes. Those that the search re-ranks
// have their exact scores.
Evidence gather_evidence(const PagedLists& lists, const BlindSpots& blind_spots,
                         const Search& search, std::span<const float> query,
                         std::span<const uint32_t> probes, std::span<const Hit> candidates);

}  // namespace gpuann::cpu
