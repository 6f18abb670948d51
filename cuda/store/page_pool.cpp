#include "cuda/store/page_pool.hpp"

#include <algorithm>
#include <numeric>
#include <span>

namespace gpuann::cuda {
namespace {

// A new slab is at least this fraction of all the others. That bounds the spare room, and keeps
// the largest index under 500 slabs.
constexpr size_t kGrowthDivisor = 32;
constexpr size_t kMaxSlabPages = size_t{1} << PageEntry::kIndexBits;

constexpr size_t kMaxSlabs = size_t{1} << PageEntry::kSlabBits;

// Removals may leave this fraction of the pages free before any are moved to release a slab.
constexpr size_t kSpareDivisor = 8;

Space id_space(const StoreOptions& options) {
  return options.ids == IdStorage::host ? Space::pinned : Space::gpu;
}
Space vector_space(const StoreOptions& options) {
  return options.vectors_on_host ? Space::pinned : Space::gpu;
}

StoreMemory memory_of(const PageLayout& layout, const StoreOptions& options, size_t pages) {
  const size_t rows = pages * kPageRows;
  StoreMemory memory{.gpu_model = kMaxSlabs * sizeof(Slab),
                     .gpu_rows = pages * layout.page_words() * sizeof(uint32_t),
                     .host = kMaxSlabs * sizeof(Slab) + pages * sizeof(uint32_t)};
  (id_space(options) == Space::gpu ? memory.gpu_rows : memory.host) += rows * layout.id_bytes;
  (vector_space(options) == Space::gpu ? memory.gpu_vectors : memory.host) +=
      rows * layout.vector_bytes;
  return memory;
}

}  // namespace

PagePool::PagePool(Heap& heap, const PageLayout& layout, const StoreOptions& options)
    : heap_(heap), layout_(layout), options_(options), table_(heap, kMaxSlabs) {}

void PagePool::reserve(size_t pages) {
  while (free_pages_ < pages) {
    const size_t wanted = std::max(pages - free_pages_, ceil_div(pages_, kGrowthDivisor));
    add_slab(std::min(wanted, kMaxSlabPages));
  }
}

void PagePool::add_slab(size_t pages) {
  const size_t rows = pages * kPageRows;
  OwnedSlab slab{Allocation(heap_, pages * layout_.page_words() * sizeof(uint32_t)),
                 Allocation(heap_, rows * layout_.id_bytes, id_space(options_)),
                 Allocation(heap_, rows * layout_.vector_bytes, vector_space(options_)),
                 pages,
                 Charge(heap_.host, pages * sizeof(uint32_t)),
                 std::vector<uint32_t>(pages)};
  std::iota(slab.free.rbegin(), slab.free.rend(), 0U);
  table_.change(slabs_.size()) = {slab.codes.data<uint32_t>(), slab.ids.data(),
                                  slab.vectors.data()};
  slabs_.push_back(std::move(slab));
  pages_ += pages;
  free_pages_ += pages;
}

PageEntry PagePool::take(uint32_t list) {
  while (slabs_[first_with_room_].free.empty()) ++first_with_room_;
  std::vector<uint32_t>& free = slabs_[first_with_room_].free;
  const PageEntry page{static_cast<uint32_t>(first_with_room_), free.back(), list};
  free.pop_back();
  --free_pages_;
  return page;
}

void PagePool::give_back(PageEntry page) {
  slabs_[page.slab].free.push_back(page.index);
  first_with_room_ = std::min<size_t>(first_with_room_, page.slab);
  ++free_pages_;
}

size_t PagePool::slabs_needed(bool keep_spare) const {
  size_t slabs = slabs_.size();
  size_t pages = pages_;
  size_t free = free_pages_;
  while (slabs > 0 && free >= slabs_[slabs - 1].pages &&
         (!keep_spare || free > pages / kSpareDivisor)) {
    --slabs;
    pages -= slabs_[slabs].pages;
    free -= slabs_[slabs].pages;
  }
  return slabs;
}

bool PagePool::in_use_from(size_t slab) const {
  return std::ranges::any_of(std::span(slabs_).subspan(slab),
                             [](const OwnedSlab& own) { return own.free.size() < own.pages; });
}

void PagePool::release_from(size_t slab) {
  while (slabs_.size() > slab) {
    pages_ -= slabs_.back().pages;
    free_pages_ -= slabs_.back().pages;
    slabs_.pop_back();
  }
}

StoreMemory PagePool::memory() const { return memory_of(layout_, options_, pages_); }

StoreMemory PagePool::estimate(const PageLayout& layout, const StoreOptions& options,
                               size_t pages) {
  return memory_of(layout, options, pages + ceil_div(pages, kGrowthDivisor));
}

}  // namespace gpuann::cuda
