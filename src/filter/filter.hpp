// A set of ids that searches keep to.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "src/backend/backend.hpp"
#include "src/base/memory_meter.hpp"

namespace gpuann {

class Context;
class Marks;
class PreparedFilter;
class Table;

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

  // The same object for as long as the table stays as it is.
  std::shared_ptr<PreparedFilter> prepared_for(const Table& table) const;

  // Marks the rows that it allows. None is marked before.
  void mark(const Table& table, Marks& marks, const Call& call) const;

 private:
  struct Kept {
    std::weak_ptr<const void> table;
    uint64_t version;
    std::shared_ptr<PreparedFilter> prepared;
  };

  void check_ids(const Call& call) const;
  void mark_by_bits(const Table& table, Marks& marks, const Call& call) const;

  std::shared_ptr<Context> context_;  // first, since its meter must outlive the charge
  Charge charge_;
  FilterKind kind_;
  std::shared_ptr<const Filter> base_;
  std::vector<int64_t> ids_;
  std::vector<uint8_t> bits_;  // spare bits are 0

  mutable std::mutex mutex_;
  mutable std::vector<Kept> kept_;  // one for each table that it has been used on
};

}  // namespace gpuann
