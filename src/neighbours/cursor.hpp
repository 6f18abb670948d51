// The neighbours of one query, a few at a time, until the index is exhausted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "src/neighbours/deepening.hpp"

namespace gpuann {

// For one thread at a time.
class Cursor {
 public:
  Cursor(std::shared_ptr<const Index> index, const Rows& query, SearchOptions options, Call& call);

  // Fills k slots of `results`, and gives the number of hits. A failure loses none.
  int64_t next(const Results& results, Call& call);

 private:
  void fetch(int64_t wanted, Call& call);

  std::shared_ptr<const Index> index_;
  Metric metric_ = Metric::l2;
  std::vector<std::byte> query_;
  SearchOptions options_;
  Deepening deepening_;
  int64_t given_ = 0;  // of the rows found; the rest are in order
  bool exhausted_ = false;
};

}  // namespace gpuann
