// The lists of one index: which pages each has, and how many rows of them searches see.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cuda/pages/pages.hpp"
#include "cuda/runtime/upload.hpp"
#include "cuda/runtime/workspace.hpp"

namespace gpuann::cuda {

// ---- The pool of pages
//
// The memory of one index's pages. They are cut from extents, a few large allocations.

// An array that the host changes and kernels read. Only its constructor allocates.
template <class T>
class Mirror {
 public:
  Mirror(Heap& heap, size_t size)
      : charge_(heap.host, size * sizeof(T)),
        host_(size),
        gpu_(heap, size * sizeof(T)),
        last_(size) {}

  size_t size() const { return host_.size(); }
  size_t bytes() const { return gpu_.bytes(); }
  const T* on_gpu() const { return gpu_.data<T>(); }
  const T& operator[](size_t i) const { return host_[i]; }

  T& change(size_t i) {
    if (changes_ < few_.size()) few_[changes_] = i;
    ++changes_;
    first_ = std::min(first_, i);
    last_ = std::max(last_, i + 1);
    return host_[i];
  }

  // Queues the copying of what has changed: a few elements, or else their whole span.
  void flush(const Workspace& workspace) {
    static_assert(sizeof(T) <= Patches::kMostBytes);
    if (changes_ <= few_.size()) {
      patch(workspace, gpu_.data(), host_.data(), sizeof(T), std::span(few_).first(changes_));
    } else if (first_ < last_) {
      workspace.copy(gpu_.data<T>() + first_, &host_[first_], (last_ - first_) * sizeof(T));
    }
    changes_ = last_ = 0;
    first_ = size();
  }

 private:
  Charge charge_;
  std::vector<T> host_;
  Allocation gpu_;
  std::array<size_t, Patches::kMost> few_{};
  size_t changes_ = few_.size() + 1;  // at first, everything
  size_t first_ = 0;
  size_t last_;
};

class PagePool {
 public:
  PagePool(Heap& heap, const PageLayout& layout, const StoreOptions& options);

  // Makes sure that the next `pages` calls of take() succeed.
  void reserve(size_t pages);

  // From the oldest extent that has room.
  PageEntry take(uint32_t list);
  void give_back(PageEntry page);

  // How many of the oldest extents are enough for the pages in use. Unless `keep_spare` is set, any
  // that can go are left out; otherwise only while much is free.
  size_t extents_needed(bool keep_spare) const;

  const StoreOptions& options() const { return options_; }
  size_t extent_count() const { return extents_.size(); }
  bool in_use_from(size_t extent) const;

  // Frees the extents from this one on, which must not be in use.
  void release_from(size_t extent);

  void flush(const Workspace& workspace) { table_.flush(workspace); }
  const Extent* extents() const { return table_.on_gpu(); }
  StoreMemory memory() const;
  static StoreMemory estimate(const PageLayout& layout, const StoreOptions& options, size_t pages);

 private:
  struct OwnedExtent {
    Allocation codes;
    Allocation ids;
    Allocation vectors;
    size_t pages;
    Charge free_charge;
    std::vector<uint32_t> free;  // has room for every page, so giving back cannot fail
  };

  void add_extent(size_t pages);

  Heap& heap_;
  PageLayout layout_;
  StoreOptions options_;
  std::vector<OwnedExtent> extents_;
  Mirror<Extent> table_;
  size_t pages_ = 0;
  size_t free_pages_ = 0;
  size_t first_with_room_ = 0;
};

// ---- The lists

// What a search is planned from. Each copy of a row counts as one.
struct ListStatistics {
  int64_t lists = 0;
  int64_t probed_lists = 0;
  int64_t rows = 0;
  int64_t pages = 0;
  int64_t longest_pages = 0;
  uint64_t squared_rows = 0;  // summed over the lists

  // The length of the list that a typical row is in. Queries fall where rows do.
  double typical_rows() const {
    return rows == 0 ? 0 : static_cast<double>(squared_rows) / static_cast<double>(rows);
  }

  // That a typical query scans.
  double rows_probed(int probes) const {
    return std::min(static_cast<double>(rows), probes * typical_rows());
  }

  // The most pages that `probes` lists can have.
  int64_t most_pages(int64_t probes) const { return std::min(pages, probes * longest_pages); }
};

class PagedLists {
 public:
  PagedLists(Workspace& workspace, int32_t lists, const PageLayout& layout,
             const StoreOptions& options);

  // Gives the lists pages for all these places, and tells the GPU.
  void reach(const Workspace& workspace, std::span<const Place> places,
             std::span<const uint32_t> row_slots = {});

  // As Store::publish().
  void publish(const Workspace& workspace, std::span<const ListState> states);

  // Queues moves, which are for kernels.
  void move(const Workspace& workspace, const SlotMove* moves, int64_t count);
  void move(const Workspace& workspace, const Move* moves, int64_t count);

  Pages view() const;
  const PageLayout& layout() const { return layout_; }
  const ListHead& head(uint32_t list) const { return heads_[list]; }
  bool vectors_on_host() const { return pool_.options().vectors_on_host; }
  size_t directory_entries() const { return entries_.size(); }
  const ListStatistics& statistics() const { return statistics_; }

  // On the GPU: a byte for each list, padded to eight, that is 1 if the list is not to be probed.
  // Null if all are.
  const uint8_t* excluded_lists() const {
    return statistics_.probed_lists < statistics_.lists ? excluded_.on_gpu() : nullptr;
  }

  StoreMemory memory() const;
  static StoreMemory estimate(int32_t lists, const PageLayout& layout, const StoreOptions& options,
                              int64_t rows);

 private:
  struct Run {
    uint32_t pages = 0;     // in use, published or not
    uint32_t capacity = 0;  // entries set aside
    uint32_t wanted = 0;    // pages that reach() is about to give it
  };

  void make_room_in_directory(std::span<const uint32_t> growing);
  void rebuild_directory();
  void move_run(uint32_t list, Mirror<PageEntry>& to, uint32_t first, uint32_t capacity);
  void shrink_pool(const Workspace& workspace);
  void flush(const Workspace& workspace);

  Heap& heap_;
  PageLayout layout_;
  PagePool pool_;
  Charge runs_charge_;
  std::vector<Run> runs_;
  Mirror<ListHead> heads_;
  Mirror<uint8_t> excluded_;
  Mirror<PageEntry> entries_;
  uint32_t entries_used_ = 0;
  ListStatistics statistics_;
  bool churned_ = false;
  std::unique_ptr<PagedLists> row_slots_;  // one list of the vectors, if they are not in these
};

struct PredicateMask;

// The lists as one search sees them: whole, or through a filter.
struct SearchedLists {
  Pages pages;
  const uint8_t* excluded;  // see PagedLists::excluded_lists()
  ListStatistics statistics;
  ListHead first_list;       // all that a flat index has
  uint32_t entries;          // of the directory
  int64_t allowed_rows;      // distinct
  double allowed_share = 1;  // of the rows
  bool vectors_on_host = false;
  const uint32_t* positions = nullptr;  // see gather_positions(); a mask of few rows keeps them

  // If set, `pages` and `excluded` have yet to be narrowed by it; see filter/matches.hpp.
  const PredicateMask* unwritten_mask = nullptr;

  // `mask`, if not null, must be a GpuMask of these lists.
  static SearchedLists of(const PagedLists& lists, const Mask* mask);
  SearchedLists through(const Mask* mask) const;
};

struct GpuMask : Mask {
  // Points the lists at its memory.
  virtual void point(SearchedLists& lists) const = 0;

  // It is even if nine in ten rows lie in lists that keep half of their share or more.
  // allowed(list) gives the copies that one keeps, and `rows` must be their sum.
  template <class Allowed>
  void judge_evenness(const PagedLists& lists, const Allowed& allowed) {
    const ListStatistics& all = lists.statistics();
    int64_t in_starved = 0;
    for (uint32_t list = 0; list < all.lists; ++list) {
      const uint32_t held = lists.head(list).rows;
      if (2 * all.rows * allowed(list) < rows * held) in_starved += held;
    }
    is_even = 10 * in_starved <= all.rows;
  }

  int64_t probed_lists = 0;
  int64_t rows = 0;  // with each copy counted
};

}  // namespace gpuann::cuda
