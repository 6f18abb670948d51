// The id in each slot of each list of one shard.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "src/backend/backend.hpp"

namespace gpuann {

// Rows are appended on trial, and then committed or rolled back together. Either takes time in
// proportion to the lists that grew, and cannot fail.
class Roster {
 public:
  explicit Roster(int32_t lists) : lists_(lists) {}

  uint32_t rows(uint32_t list) const { return lists_[list].rows; }
  uint32_t committed_rows(uint32_t list) const { return lists_[list].committed_rows; }
  std::span<const uint32_t> grown_lists() const { return grown_; }

  int64_t id_at(Place place) const {
    return (*lists_[place.list].pages[place.slot / kPageRows])[place.slot % kPageRows];
  }

  // Puts each id at the end of its list, and writes where that is to `places`.
  void append(std::span<const uint32_t> lists, std::span<const int64_t> ids,
              std::span<Place> places);

  void commit();
  void roll_back();

  size_t bytes() const;

 private:
  using Page = std::array<int64_t, kPageRows>;

  struct List {
    std::vector<std::unique_ptr<Page>> pages;
    Page* last_page = nullptr;  // saves a cache miss for each row appended
    uint32_t rows = 0;
    uint32_t committed_rows = 0;
  };

  std::vector<List> lists_;
  std::vector<uint32_t> grown_;  // since the last commit
};

}  // namespace gpuann
