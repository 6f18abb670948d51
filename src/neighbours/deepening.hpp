// Searching one query again and again, each time for rows that it has not given yet.
#pragma once

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "src/base/id_table.hpp"
#include "src/index/view.hpp"

namespace gpuann {

struct Neighbour {
  int64_t id;
  float distance;
};

// Best first, ties to the lower id.
void sort_neighbours(std::span<Neighbour> neighbours, Metric metric);

// Copies them to buffers of the caller's.
void upload_neighbours(Context& context, std::span<const Neighbour> neighbours, int64_t* ids,
                       float* distances, Call& call);

// The rows that one query has been given.
class Deepening {
 public:
  // `query` is in host or GPU memory, and must outlive this.
  Deepening(const Rows& query, MemoryMeter& meter) : query_(query), charge_(meter) {}

  std::span<Neighbour> found() { return found_; }

  // Appends to found(), best first, at least `wanted` new rows, which is at most kMaxK; or else all
  // that are left in the lists that it probes, and then gives false. A failure appends none.
  bool deepen(const View& view, SearchOptions options, int64_t wanted, Call& call);

 private:
  Rows query_;
  Charge charge_;
  std::vector<Neighbour> found_;
  IdTable<std::monostate> seen_;  // the ids of those
};

}  // namespace gpuann
