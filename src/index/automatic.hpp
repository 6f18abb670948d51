// What GPUANN_KIND_AUTO chooses before it sees the rows. The shape of its code is chosen from them,
// in src/codec/scalar/scalar_kind.cpp.
#pragma once

#include <algorithm>
#include <cstdint>

#include "src/codec/codec_kind.hpp"

namespace gpuann {

// Resolves those of its options that are 0. A GPU does best with about twice the square root of
// the rows in lists. A CPU pays far more for each centroid, in training too, and does best with the
// root itself. Among a few lists, a second for each row would only lengthen them, and among the
// most rows there is no room for it.
inline void choose_lists(Settings& settings, int64_t training_rows, bool on_gpu) {
  const int64_t over_root = on_gpu ? 2 : 1;
  constexpr int32_t kFewestListsToSpill = 16;
  const int64_t rows = std::min(settings.expected_rows, int64_t{kMaxLists} * kMaxLists);
  if (settings.lists == 0)
    settings.lists = default_lists(over_root * over_root * rows, training_rows);
  const bool spills = settings.lists >= kFewestListsToSpill && rows <= kMaxRows / 2;
  if (settings.second_list == 0) settings.second_list = spills ? GPUANN_ON : GPUANN_OFF;
}

}  // namespace gpuann
