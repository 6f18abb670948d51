#include "cuda/store/page_pool.hpp"

#include <algorithm>
#include <numeric>

namespace gpuann::cuda {
namespace {

// A new slab is at least this fraction of all the others. That bounds the spare room, and keeps
// the largest index under 500 slabs.
constexpr size_t kGrowthDivisor = 32;
constexpr size_t kMaxSlabPages = size_t{1} << PageEntry::kIndexBits;

}  // namespace

PagePool::PagePool(Heap& heap, const PageLayout& layout, const StoreOptions& options)
    : heap_(heap),
      layout_(layout),
      id_space_(options.ids == IdStorage::host ? Space::pinned : Space::gpu),
      vector_space_(options.vectors_on_host ? Space::pinned : Space::gpu),
      table_(heap, size_t{1} << PageEntry::kSlabBits) {}

void PagePool::reserve(size_t pages) {
  while (free_pages_ < pages) {
    const size_t wanted = std::max(pages - free_pages_, ceil_div(pages_, kGrowthDivisor));
    add_slab(std::min(wanted, kMaxSlabPages));
  }
}

void PagePool::add_slab(size_t pages) {
  const size_t rows = pages * kPageRows;
  OwnedSlab slab{Allocation(heap_, pages * layout_.page_words() * sizeof(uint32_t)),
                 Allocation(heap_, rows * layout_.id_bytes, id_space_),
                 Allocation(heap_, rows * layout_.vector_bytes, vector_space_), pages,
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

void PagePool::trim() {
  while (!slabs_.empty() && slabs_.back().free.size() == slabs_.back().pages) {
    pages_ -= slabs_.back().pages;
    free_pages_ -= slabs_.back().pages;
    slabs_.pop_back();
  }
}

StoreMemory PagePool::memory() const {
  StoreMemory memory{.gpu_model = table_.bytes(), .host = table_.bytes()};
  for (const OwnedSlab& slab : slabs_) {
    memory.gpu_rows += slab.codes.bytes();
    (id_space_ == Space::gpu ? memory.gpu_rows : memory.host) += slab.ids.bytes();
    (vector_space_ == Space::gpu ? memory.gpu_vectors : memory.host) += slab.vectors.bytes();
    memory.host += slab.pages * sizeof(uint32_t);
  }
  return memory;
}

}  // namespace gpuann::cuda
