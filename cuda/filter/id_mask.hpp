// The mask of a filter of ids, whose bits the host works out. It follows writes by sending only the
// words that they have changed.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cuda/pages/paged_lists.hpp"

namespace gpuann::cuda {

class IdMask final : public GpuMask {
 public:
  // It allows no row until it is refreshed, which then takes every list for changed.
  IdMask(Heap& heap, const PagedLists& lists);

  // As Store::refresh_mask().
  void refresh(Workspace& workspace, const PagedLists& lists, const AllowedRows& allowed,
               std::span<const uint32_t> changed);

  void point(SearchedLists& lists) const override;

 private:
  struct Seen {
    uint32_t first_entry = UINT32_MAX;
    uint32_t rows = 0;  // that are allowed
  };

  void take_list(uint32_t list, uint32_t first_entry, const AllowedRows& allowed);

  Charge charge_;
  std::vector<Seen> seen_;  // [list]
  Mirror<uint64_t> words_;
  Mirror<uint8_t> excluded_;
  Allocation positions_;  // see SearchedLists; empty if the rows are many
};

}  // namespace gpuann::cuda
