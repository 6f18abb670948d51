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

  // From the oldest slab that has room.
  PageEntry take(uint32_t list);
  void give_back(PageEntry page);

  // How many of the oldest slabs are enough for the pages in use. Unless `keep_spare` is set, any
  // that can go are left out; otherwise only while much is free.
  size_t slabs_needed(bool keep_spare) const;

  size_t slab_count() const { return slabs_.size(); }
  bool in_use_from(size_t slab) const;

  // Frees the slabs from this one on, which must not be in use.
  void release_from(size_t slab);

  void flush(const Workspace& workspace) { table_.flush(workspace); }
  const Slab* slabs() const { return table_.on_gpu(); }
  StoreMemory memory() const;
  static StoreMemory estimate(const PageLayout& layout, const StoreOptions& options, size_t pages);

 private:
  struct OwnedSlab {
    Allocation codes;
    Allocation ids;
    Allocation vectors;
    size_t pages;
    Charge free_charge;
    std::vector<uint32_t> free;  // has room for every page, so giving back cannot fail
  };

  void add_slab(size_t pages);

  Heap& heap_;
  PageLayout layout_;
  StoreOptions options_;
  std::vector<OwnedSlab> slabs_;
  Mirror<Slab> table_;
  size_t pages_ = 0;
  size_t free_pages_ = 0;
  size_t first_with_room_ = 0;
};

}  // namespace gpuann::cuda
