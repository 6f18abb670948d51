// A query's table with each entry rounded down to a byte. Its sums take a fraction of the time of
// those in float and are never greater, so most rows are ruled out before they are estimated.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/fast/machine.hpp"

namespace gpuann::cpu {

// Each thread needs its own.
class Screen {
 public:
  // Whether these kernels can screen such codes.
  static bool exists(const Kernels& kernels, const CodeShape& shape);

  Screen(const Kernels& kernels, const CodeShape& shape) : kernels_(kernels), shape_(shape) {}

  // The table is [subquantizers][codewords]. Returns whether it could be rounded.
  bool fill(const float* table);

  // Sets bit r unless row r's term and its entries in the table surely sum to more than the limit.
  uint32_t pass(const CodeRun& run, float limit) const;

 private:
  const Kernels& kernels_;
  CodeShape shape_;
  std::vector<float> least_;  // of each sub-quantizer's entries
  Aligned<uint8_t> levels_;   // of each entry, above that least
  float step_ = 0;            // between levels
  float floor_ = 0;           // what level 0 of every sub-quantizer sums to, on the low side
};

}  // namespace gpuann::cpu
