// A set of ids that searches keep to, like Faiss's IDSelector. It is applied before the scan
// (pre-filtering): the ids become a bitmap of rows, which the scans read as a mask, and lists with
// no allowed row take no probe. If very few rows are allowed, they are searched exactly instead.
// After a change the bitmap catches up from the lists' log, and the masks from it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "src/backend/backend.hpp"
#include "src/base/memory_meter.hpp"
#include "src/base/sync/fair_mutex.hpp"
#include "src/filter/row_bitmap.hpp"

namespace gpuann {

class PreparedFilter;

enum class FilterKind : uint8_t {
  allow_ids = GPUANN_FILTER_ALLOW_IDS,
  deny_ids = GPUANN_FILTER_DENY_IDS,
  allow_bits = GPUANN_FILTER_ALLOW_BITS,
  deny_bits = GPUANN_FILTER_DENY_BITS,
};

constexpr bool lists_ids(FilterKind kind) {
  return kind == FilterKind::allow_ids || kind == FilterKind::deny_ids;
}

// Thread-safe. Its ids never change.
class Filter {
 public:
  // The arguments of gpuann_filter_create().
  Filter(std::shared_ptr<Context> context, FilterKind kind, const void* data, int64_t count,
         Call& call);

  // Allows what `base` does, or everything if that is null, except `denied`, in any order.
  Filter(std::shared_ptr<Context> context, std::shared_ptr<const Filter> base,
         std::span<const int64_t> denied);

  // The same object for as long as the lists live.
  std::shared_ptr<PreparedFilter> prepared_for(const InvertedLists& invlists) const;

  // Sets the bits of the rows that it allows. None is set before.
  void mark(const InvertedLists& invlists, RowBitmap& bitmap, const Call& call) const;

  bool allows(int64_t id) const;

 private:
  struct Kept {
    std::weak_ptr<const void> invlists;
    std::shared_ptr<PreparedFilter> prepared;
  };

  void check_ids(const Call& call) const;
  uint64_t allows_by_bit(uint64_t id) const;

  std::shared_ptr<Context> context_;  // first, since its meter must outlive the charge
  Charge charge_;
  FilterKind kind_;
  std::shared_ptr<const Filter> base_;
  std::vector<int64_t> ids_;   // ascending
  std::vector<uint8_t> bits_;  // spare bits are 0

  mutable std::mutex mutex_;
  mutable std::vector<Kept> kept_;  // one for each InvertedLists that it has been used on
};

// A filter resolved against some lists. Thread-safe, for callers that keep those from changing. It
// may outlive them.
class PreparedFilter {
 public:
  PreparedFilter(const Filter& filter, const InvertedLists& invlists)
      : context_(invlists.context().shared_from_this()),
        filter_(filter),
        invlists_(invlists),
        log_(invlists.change_log()) {}

  // `raise_probes` is for probes that are a default, which was chosen for no filter.
  void search(Search search, bool raise_probes, Call& call);

 private:
  void catch_up(Call& call);
  bool follow(Call& call);
  void forget();
  const InvertedLists* exact_copy(const RowBitmap& bitmap, Call& call);
  RowBitmap make_bitmap(const Call& call) const;
  bool is_selective(int64_t allowed, int32_t probes) const;
  std::vector<std::unique_ptr<Mask>> make_masks(const RowBitmap& bitmap, Call& call) const;

  std::shared_ptr<Context> context_;  // first, since its devices must outlive the rest
  const Filter& filter_;
  const InvertedLists& invlists_;
  std::shared_ptr<const ChangeLog> log_;

  FairMutex catching_up_;
  std::atomic<uint64_t> version_ = UINT64_MAX;  // of the lists that what follows is for
  uint64_t log_position_ = 0;
  Lazy<RowBitmap> bitmap_;
  Lazy<std::vector<std::unique_ptr<Mask>>> masks_;  // [device]
  Lazy<std::unique_ptr<InvertedLists>> copy_;       // flat, of the allowed rows
};

}  // namespace gpuann
