// The ids of rows that are about to be added.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gpuann.h"
#include "src/base/pieces.hpp"

namespace gpuann {

// One or more ids, none of them negative.
class NewIds {
 public:
  // Refers to `ids`. A fault in them is thrown with the status `blame`.
  NewIds(std::span<const int64_t> ids, gpuann_status blame);

  // The `count` ids after `last`.
  NewIds(int64_t last, int64_t count);

  int64_t count() const { return count_; }
  int64_t least() const { return least_; }
  int64_t largest() const { return largest_; }
  gpuann_status blame() const { return blame_; }

  // The result may refer to `buffer`.
  std::span<const int64_t> of(Piece rows, std::vector<int64_t>& buffer) const;

 private:
  std::span<const int64_t> given_;  // empty if the ids are consecutive
  int64_t count_;
  int64_t least_ = 0;
  int64_t largest_ = 0;
  gpuann_status blame_ = GPUANN_INVALID_ARGUMENT;
};

}  // namespace gpuann
