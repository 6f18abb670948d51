// The memory of one index's pages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cuda/store/mirror.hpp"
#include "cuda/store/pages.hpp"

namespace gpuann::cuda {

class PagePool {
 public:
  PagePool(Heap& heap, const PageLayout& layout, const StoreOptions& options);

  // Makes sure that the next `pages` calls of take() succeed.
  void reserve(size_t pages);

  PageEntry take(uint32_t list);
  void give_back(PageEntry page);

  // Frees the newest slabs, if no page of theirs is in use.
  void trim();

  void flush(const Workspace& workspace) { table_.flush(workspace); }
  const Slab* slabs() const { return table_.on_gpu(); }
  StoreMemory memory() const;

 private:
  struct OwnedSlab {
    Allocation codes;
    Allocation ids;
    Allocation vectors;
    size_t pages;
    std::vector<uint32_t> free;  // has room for every page, so giving back cannot fail
  };

  void add_slab(size_t pages);

  Heap& heap_;
  PageLayout layout_;
  Space id_space_;
  Space vector_space_;
  std::vector<OwnedSlab> slabs_;
  Mirror<Slab> table_;
  size_t pages_ = 0;
  size_t free_pages_ = 0;
  size_t first_with_room_ = 0;
};

}  // namespace gpuann::cuda
