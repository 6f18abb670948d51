// The three ways to pass over rows. Each offers its estimates to the queries' shortlists.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/fast/shortlist.hpp"

namespace gpuann::cpu {

// The lists that each query visits.
struct Probes {
  int64_t each = 0;
  std::vector<uint32_t> lists;  // [query][each]

  std::span<const uint32_t> of(int64_t query) const {
    return std::span(lists).subspan(query * each, each);
  }
};

// The same the other way round: the queries that visit each list.
class Visits {
 public:
  Visits(const Probes& probes, uint32_t lists);

  uint32_t lists() const { return starts_.size() - 1; }
  std::span<const uint32_t> to(uint32_t list) const {
    return std::span(queries_).subspan(starts_[list], starts_[list + 1] - starts_[list]);
  }

 private:
  std::vector<uint32_t> starts_;
  std::vector<uint32_t> queries_;
};

// For a few queries and a source of one list: takes the rows one by one.
void scan_rows(const Machine& machine, const RowSource& source, const Scope& scope,
               std::span<Shortlist> shortlists);

// For many queries: unpacks a tile of a list once, and multiplies it by all that visit the list.
void scan_tiles(const Machine& machine, const RowSource& source, const Scope& scope,
                const Visits& visits, std::span<Shortlist> shortlists);

// For a few queries and codes: one table serves all of a query's lists.
void scan_tables(const Machine& machine, const CodeSource& source, const Scope& scope,
                 const Probes& probes, std::span<Shortlist> shortlists);

// The terms that scans of codes need beside each.
void measure_codes(const Machine& machine, const CodeSource& source, const EncodedRows& rows,
                   std::span<CodeTerms> terms);

// Rough costs in processor cycles, for choosing between the scans and for sharing them out.
int64_t tile_cycles(const CodeSource& source, const Visits& visits);
int64_t table_cycles(const CodeSource& source, const Probes& probes);

}  // namespace gpuann::cpu
