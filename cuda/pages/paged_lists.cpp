#include "cuda/pages/paged_lists.hpp"

#include <numeric>

#include "cuda/pages/row_io.hpp"

namespace gpuann::cuda {
namespace {

// A new extent is at least this fraction of all the others. That bounds the spare room, and keeps
// the largest index under 500 extents.
constexpr size_t kGrowthDivisor = 32;
constexpr size_t kMaxExtentPages = size_t{1} << PageEntry::kIndexBits;

constexpr size_t kMaxExtents = size_t{1} << PageEntry::kExtentBits;

// Removals may leave this fraction of the pages free before any are moved to release an extent.
constexpr size_t kSpareDivisor = 8;

Space id_space(const StoreOptions& options) {
  return options.ids == IdStorage::host ? Space::pinned : Space::gpu;
}
Space vector_space(const StoreOptions& options) {
  return options.vectors_on_host ? Space::pinned : Space::gpu;
}

StoreMemory memory_of(const PageLayout& layout, const StoreOptions& options, size_t pages) {
  const size_t rows = pages * kPageRows;
  StoreMemory memory{.gpu_model = kMaxExtents * sizeof(Extent),
                     .gpu_rows = pages * layout.page_words() * sizeof(uint32_t),
                     .host = kMaxExtents * sizeof(Extent) + pages * sizeof(uint32_t)};
  (id_space(options) == Space::gpu ? memory.gpu_rows : memory.host) += rows * layout.id_bytes;
  (vector_space(options) == Space::gpu ? memory.gpu_vectors : memory.host) +=
      rows * layout.paged_vector_bytes();
  return memory;
}

uint32_t pages_for(uint32_t rows) { return ceil_div(rows, uint32_t{kPageRows}); }

// A run that outgrows this moves to the end of the directory, which is rebuilt when that is full.
uint32_t with_room(uint32_t entries) { return entries + ceil_div(entries, 4U); }

bool has_row_slots(const PageLayout& layout) {
  return layout.paged_vector_bytes() < layout.vector_bytes;
}

StoreMemory operator+(const StoreMemory& a, const StoreMemory& b) {
  return {a.gpu_model + b.gpu_model, a.gpu_rows + b.gpu_rows, a.gpu_vectors + b.gpu_vectors,
          a.host + b.host};
}

}  // namespace

// ---- The pool of pages

PagePool::PagePool(Heap& heap, const PageLayout& layout, const StoreOptions& options)
    : heap_(heap), layout_(layout), options_(options), table_(heap, kMaxExtents) {}

void PagePool::reserve(size_t pages) {
  while (free_pages_ < pages) {
    const size_t wanted = std::max(pages - free_pages_, ceil_div(pages_, kGrowthDivisor));
    add_extent(std::min(wanted, kMaxExtentPages));
  }
}

void PagePool::add_extent(size_t pages) {
  if (extents_.size() == kMaxExtents)
    fail(GPUANN_OUT_OF_MEMORY, "the index has too many extents of pages");
  const size_t rows = pages * kPageRows;
  OwnedExtent extent{Allocation(heap_, pages * layout_.page_words() * sizeof(uint32_t)),
                     Allocation(heap_, rows * layout_.id_bytes, id_space(options_)),
                     Allocation(heap_, rows * layout_.paged_vector_bytes(), vector_space(options_)),
                     pages,
                     Charge(heap_.host, pages * sizeof(uint32_t)),
                     std::vector<uint32_t>(pages)};
  std::iota(extent.free.rbegin(), extent.free.rend(), 0U);
  table_.change(extents_.size()) = {extent.codes.data<uint32_t>(), extent.ids.data(),
                                    extent.vectors.data()};
  extents_.push_back(std::move(extent));
  pages_ += pages;
  free_pages_ += pages;
}

PageEntry PagePool::take(uint32_t list) {
  while (extents_[first_with_room_].free.empty()) ++first_with_room_;
  std::vector<uint32_t>& free = extents_[first_with_room_].free;
  const PageEntry page{static_cast<uint32_t>(first_with_room_), free.back(), list};
  free.pop_back();
  --free_pages_;
  return page;
}

void PagePool::give_back(PageEntry page) {
  extents_[page.extent].free.push_back(page.index);
  first_with_room_ = std::min<size_t>(first_with_room_, page.extent);
  ++free_pages_;
}

size_t PagePool::extents_needed(bool keep_spare) const {
  size_t extents = extents_.size();
  size_t pages = pages_;
  size_t free = free_pages_;
  while (extents > 0 && free >= extents_[extents - 1].pages &&
         (!keep_spare || free > pages / kSpareDivisor)) {
    --extents;
    pages -= extents_[extents].pages;
    free -= extents_[extents].pages;
  }
  return extents;
}

bool PagePool::in_use_from(size_t extent) const {
  return std::ranges::any_of(std::span(extents_).subspan(extent),
                             [](const OwnedExtent& own) { return own.free.size() < own.pages; });
}

void PagePool::release_from(size_t extent) {
  while (extents_.size() > extent) {
    pages_ -= extents_.back().pages;
    free_pages_ -= extents_.back().pages;
    extents_.pop_back();
  }
}

StoreMemory PagePool::memory() const { return memory_of(layout_, options_, pages_); }

StoreMemory PagePool::estimate(const PageLayout& layout, const StoreOptions& options,
                               size_t pages) {
  return memory_of(layout, options, pages + ceil_div(pages, kGrowthDivisor));
}

// ---- The lists

PagedLists::PagedLists(Workspace& workspace, int32_t lists, const PageLayout& layout,
                       const StoreOptions& options)
    : heap_(workspace.gpu().heap()),
      layout_(layout),
      pool_(heap_, layout_, options),
      runs_charge_(heap_.host, lists * sizeof(Run)),
      runs_(lists),
      heads_(heap_, runs_.size()),
      excluded_(heap_, round_up(runs_.size(), size_t{8})),
      entries_(heap_, 0),
      statistics_{.lists = lists} {
  if (has_row_slots(layout))
    row_slots_ = std::make_unique<PagedLists>(workspace, 1, layout.of_row_slots(), options);
  for (size_t list = 0; list < excluded_.size(); ++list) excluded_.change(list) = 1;
  load_move_kernels();
  load_patch_kernel();
  flush(workspace);
}

Pages PagedLists::view() const {
  Pages pages{heads_.on_gpu(), entries_.on_gpu(), pool_.extents(), layout_};
  if (!row_slots_) return pages;
  pages.slot_entries = row_slots_->entries_.on_gpu() + row_slots_->head(0).first;
  pages.slot_extents = row_slots_->pool_.extents();
  return pages;
}

void PagedLists::reach(const Workspace& workspace, std::span<const Place> places,
                       std::span<const uint32_t> row_slots) {
  if (row_slots_ && !row_slots.empty()) {
    const Place last{0, std::ranges::max(row_slots)};
    row_slots_->reach(workspace, {&last, 1});
    workspace.wait();  // a failure below must not leave copies under way
  }
  std::vector<uint32_t> growing;
  growing.reserve(std::min(places.size(), runs_.size()));
  size_t new_pages = 0;
  for (const Place& place : places) {
    Run& run = runs_[place.list];
    const uint32_t pages = pages_for(place.slot + 1);
    if (pages <= run.wanted) continue;
    if (run.wanted == run.pages) growing.push_back(place.list);
    new_pages += pages - run.wanted;
    run.wanted = pages;
  }
  const size_t extents = pool_.extent_count();
  try {
    pool_.reserve(new_pages);
    make_room_in_directory(growing);
  } catch (...) {
    for (const uint32_t list : growing) runs_[list].wanted = runs_[list].pages;
    pool_.release_from(extents);
    throw;
  }
  for (const uint32_t list : growing) {
    for (Run& run = runs_[list]; run.pages < run.wanted; ++run.pages) {
      entries_.change(heads_[list].first + run.pages) = pool_.take(list);
    }
  }
  flush(workspace);
}

void PagedLists::make_room_in_directory(std::span<const uint32_t> growing) {
  size_t needed = entries_used_;
  for (const uint32_t list : growing) {
    if (runs_[list].wanted > runs_[list].capacity) needed += with_room(runs_[list].wanted);
  }
  if (needed > entries_.size()) return rebuild_directory();
  for (const uint32_t list : growing) {
    if (runs_[list].wanted <= runs_[list].capacity) continue;
    move_run(list, entries_, entries_used_, with_room(runs_[list].wanted));
    entries_used_ += runs_[list].capacity;
  }
}

void PagedLists::rebuild_directory() {
  uint32_t needed = 0;
  for (const Run& run : runs_) needed += with_room(run.wanted);
  Mirror<PageEntry> rebuilt(heap_, with_room(needed));
  entries_used_ = 0;
  for (uint32_t list = 0; list < runs_.size(); ++list) {
    move_run(list, rebuilt, entries_used_, with_room(runs_[list].wanted));
    entries_used_ += runs_[list].capacity;
  }
  entries_ = std::move(rebuilt);
}

void PagedLists::move_run(uint32_t list, Mirror<PageEntry>& to, uint32_t first, uint32_t capacity) {
  for (uint32_t page = 0; page < runs_[list].pages; ++page) {
    to.change(first + page) = entries_[heads_[list].first + page];
  }
  heads_.change(list).first = first;
  runs_[list].capacity = capacity;
}

void PagedLists::move(const Workspace& workspace, const SlotMove* moves, int64_t count) {
  move_rows(workspace, view(), moves, count);
  if (row_slots_) row_slots_->churned_ = true;
}

void PagedLists::move(const Workspace& workspace, const Move* moves, int64_t count) {
  move_rows(workspace, view(), moves, count);
  churned_ = true;
}

void PagedLists::publish(const Workspace& workspace, std::span<const ListState> states) {
  ListStatistics& all = statistics_;
  bool longest_shrank = false;
  for (const ListState& state : states) {
    if (state.list == runs_.size()) {
      const ListState slots{0, state.rows, true};
      if (row_slots_) row_slots_->publish(workspace, {&slots, 1});
      continue;
    }
    const uint64_t before = heads_[state.list].rows;
    if (state.rows != before) heads_.change(state.list).rows = state.rows;
    const int64_t pages_before = pages_for(before);
    const int64_t pages = pages_for(state.rows);
    all.rows += int64_t{state.rows} - static_cast<int64_t>(before);
    all.squared_rows += uint64_t{state.rows} * state.rows - before * before;
    all.pages += pages - pages_before;
    longest_shrank |= pages < pages_before && pages_before == all.longest_pages;
    all.longest_pages = std::max(all.longest_pages, pages);

    if (state.probed == (excluded_[state.list] != 0)) {
      excluded_.change(state.list) = state.probed ? 0 : 1;
      all.probed_lists += state.probed ? 1 : -1;
    }
    Run& run = runs_[state.list];
    while (run.pages > pages) pool_.give_back(entries_[heads_[state.list].first + --run.pages]);
    run.wanted = run.pages;
  }
  if (longest_shrank) all.longest_pages = std::ranges::max(runs_, {}, &Run::pages).pages;
  shrink_pool(workspace);
  flush(workspace);
}

// Once rows have been moved, writes come and go, and some spare pages save allocating for each.
void PagedLists::shrink_pool(const Workspace& workspace) {
  const size_t kept = pool_.extents_needed(churned_);
  if (kept == pool_.extent_count()) return;
  PageMoves moves;
  for (uint32_t list = 0; list < runs_.size() && pool_.in_use_from(kept); ++list) {
    for (uint32_t entry = heads_[list].first; entry < heads_[list].first + runs_[list].pages;
         ++entry) {
      if (entries_[entry].extent < kept) continue;
      moves.from.at(moves.count) = entries_[entry];
      moves.to.at(moves.count) = entries_.change(entry) = pool_.take(list);
      pool_.give_back(moves.from.at(moves.count));
      if (++moves.count < PageMoves::kMost) continue;
      move_pages(workspace, view(), moves);
      moves.count = 0;
    }
  }
  move_pages(workspace, view(), moves);
  workspace.wait();
  pool_.release_from(kept);
}

StoreMemory PagedLists::estimate(int32_t lists, const PageLayout& layout,
                                 const StoreOptions& options, int64_t rows) {
  const int64_t copies = rows * layout.copies;
  const size_t pages = copies / kPageRows + std::min<size_t>(lists, copies);
  const size_t directory = sizeof(PageEntry) * 2 * (pages + lists);
  const size_t per_list = (sizeof(ListHead) + 1) * lists + 8;
  StoreMemory memory = PagePool::estimate(layout, options, pages);
  memory.gpu_model += per_list;
  memory.gpu_rows += directory;
  memory.host += per_list + directory + lists * sizeof(Run);
  return has_row_slots(layout) ? memory + estimate(1, layout.of_row_slots(), options, rows)
                               : memory;
}

void PagedLists::flush(const Workspace& workspace) {
  pool_.flush(workspace);
  heads_.flush(workspace);
  excluded_.flush(workspace);
  entries_.flush(workspace);
}

StoreMemory PagedLists::memory() const {
  StoreMemory memory = pool_.memory();
  const size_t per_list = heads_.bytes() + excluded_.bytes();
  memory.gpu_model += per_list;
  memory.gpu_rows += entries_.bytes();
  memory.host += per_list + entries_.bytes() + runs_.size() * sizeof(Run);
  return row_slots_ ? memory + row_slots_->memory() : memory;
}

SearchedLists SearchedLists::of(const PagedLists& lists, const Mask* mask) {
  SearchedLists searched{lists.view(),
                         lists.excluded_lists(),
                         lists.statistics(),
                         lists.head(0),
                         static_cast<uint32_t>(lists.directory_entries()),
                         lists.statistics().rows / lists.view().layout.copies};
  searched.vectors_on_host = lists.vectors_on_host();
  return searched.through(mask);
}

SearchedLists SearchedLists::through(const Mask* mask) const {
  SearchedLists searched = *this;
  if (mask == nullptr) return searched;
  const auto& own = static_cast<const GpuMask&>(*mask);
  searched.statistics.probed_lists = own.probed_lists;
  searched.allowed_rows = own.rows / pages.layout.copies;
  searched.allowed_share =
      static_cast<double>(own.rows + 1) / static_cast<double>(statistics.rows + 1);
  searched.positions = nullptr;
  own.point(searched);
  return searched;
}

}  // namespace gpuann::cuda
