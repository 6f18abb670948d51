// Searches with no fixed k, made by repeating a top-k search. A cursor asks each time for more
// rows, from more lists, and gives out those that it has not given yet (pgvector calls this an
// iterative scan). Range search asks for the k nearest, and again with a larger k for the queries
// whose last hit is still within the radius.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "src/base/id_table.hpp"
#include "src/index/index.hpp"
#include "src/search/search.hpp"

namespace gpuann {

struct Neighbour {
  int64_t id;
  float distance;
};

// The rows that one query has been given.
class IterativeSearch {
 public:
  // `query` is in host or GPU memory, and must outlive this.
  IterativeSearch(const Rows& query, MemoryMeter& meter) : query_(query), charge_(meter) {}

  std::span<Neighbour> found() { return found_; }

  // Appends to found(), best first, at least `wanted` new rows, which is at most kMaxK; or else all
  // that are left in the lists that it probes, and then gives false. A failure appends none.
  bool advance(const View& view, SearchOptions options, int64_t wanted, Call& call);

 private:
  Rows query_;
  Charge charge_;
  std::vector<Neighbour> found_;
  IdTable<std::monostate> seen_;  // the ids of those
};

// The neighbours of one query, a few at a time, until the index is exhausted. For one thread at a
// time.
class Cursor {
 public:
  Cursor(std::shared_ptr<const Index> index, const Rows& query, SearchOptions options, Call& call);

  const Index& index() const { return *index_; }

  // Fills k slots of `results`, and gives the number of hits. A failure loses none.
  int64_t next(const Results& results, Call& call);

 private:
  void fetch(int64_t wanted, Call& call);

  std::shared_ptr<const Index> index_;
  Metric metric_ = Metric::l2;
  std::vector<std::byte> query_;
  SearchOptions options_;
  IterativeSearch iterative_;
  int64_t given_ = 0;  // of the rows found; the rest are in order
  bool exhausted_ = false;
};

// The arguments of gpuann_index_search_range().
struct RangeSearch {
  Rows queries;
  float radius = 0;
  SearchOptions options;
  int64_t capacity = 0;
  int64_t* ids = nullptr;  // null to count only
  float* distances = nullptr;
  int64_t* offsets = nullptr;
};

void search_range(const View& view, const RangeSearch& range, Call& call);

}  // namespace gpuann
