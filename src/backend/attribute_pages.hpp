// The attributes of a Store's rows in host memory, in pages that come and go with its own. A page
// holds each attribute as a column, so that a predicate tests its 64 rows at once. The copies that
// have each value of attribute 0 are listed too, so that a tenant costs only its own rows. A GPU
// keeps that one attribute here, for those lists alone.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "src/backend/backend.hpp"
#include "src/base/memory_meter.hpp"
#include "src/base/random.hpp"

namespace gpuann {

// A copy of a row. It is listed once it is written, and so may not be published yet.
struct ListedCopy {
  uint32_t list : 31;
  uint32_t is_first : 1;
  uint32_t slot;

  Place place() const { return {list, slot}; }
};

class AttributePages {
 public:
  // It holds the first so many `attributes` of the rows that it is given.
  AttributePages(int32_t lists, int32_t copies, int32_t attributes, MemoryMeter& meter);

  // As Batch::write(), Store::prepare_moves() and Store::publish(), with which they go.
  void write(std::span<const Place> places, const Attributes& rows);
  void move(std::span<const Move> moves) noexcept;
  void publish(const ListState& state) noexcept;

  // As Store::prepare_attributes().
  std::unique_ptr<PreparedChange> prepare(std::span<const Place> places, const Attributes& rows);

  // Fills in the values at a place, and gives its nulls.
  uint8_t read(Place place, int64_t* values) const;

  bool passes(Place place, const PredicateTable& table, uint32_t predicate) const;

  // Those of `rows` that pass, where bit i is for slot i of the page that holds `place`.
  uint64_t passing(Place place, uint64_t rows, const PredicateTable& table,
                   uint32_t predicate) const;

  uint64_t first_copies(Place place) const { return page(place).firsts; }  // likewise

  // Appends the copies of each value that passes a predicate's clause on attribute 0. Gives false,
  // and appends none, if it has no such clause, or that passes nulls or too many values.
  using Listed = std::vector<std::span<const ListedCopy>>;
  bool find_listed(const PredicateTable& table, uint32_t predicate, Listed& out) const;

  uint64_t bytes() const { return charge_.bytes(); }

  // For the worst case, in which each row has a value of its own.
  static uint64_t estimate_bytes(const Model& model, int32_t attributes, int64_t rows);

 private:
  class Change;

  struct Column {
    std::array<int64_t, kPageRows> values;
    uint64_t nulls;
  };

  struct Page {
    std::unique_ptr<Column[]> columns;
    std::unique_ptr<std::array<uint32_t, kPageRows>> positions;  // among the copies of its value
    uint64_t listed = 0;
    uint64_t firsts = 0;
  };

  struct SaltedHash {
    size_t operator()(int64_t value) const { return scramble(static_cast<uint64_t>(value) ^ salt); }
    uint64_t salt;  // differs from run to run, so that no file can hold values chosen to collide
  };

  static uint64_t page_bytes(int32_t attributes);

  const Page& page(Place place) const { return lists_[place.list][place.slot / kPageRows]; }
  Page& page(Place place) { return lists_[place.list][place.slot / kPageRows]; }
  int64_t first_value(Place place) const {
    return page(place).columns[0].values[place.slot % kPageRows];
  }

  void reserve(Place place);
  void make_room(int64_t value, size_t copies);
  void store(Place place, const int64_t* values, uint8_t nulls, bool is_first) noexcept;
  void enlist(Place place) noexcept;  // after make_room()
  void delist(Place place) noexcept;  // before tidy()
  void tidy(int64_t value) noexcept;
  void drop(Place place) noexcept;

  Charge charge_;
  int32_t copies_;
  int32_t attributes_;
  std::vector<std::vector<Page>> lists_;
  std::unordered_map<int64_t, std::vector<ListedCopy>, SaltedHash> by_value_;
};

}  // namespace gpuann
