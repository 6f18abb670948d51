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

  Place append(uint32_t list_number, int64_t id) {
    List& list = lists_[list_number];
    if (list.rows == list.committed_rows) grown_.push_back(list_number);
    if (list.rows % kPageRows == 0) list.pages.push_back(std::make_unique_for_overwrite<Page>());
    (*list.pages.back())[list.rows % kPageRows] = id;
    return {list_number, list.rows++};
  }

  void commit() {
    for (const uint32_t number : grown_) lists_[number].committed_rows = lists_[number].rows;
    grown_.clear();
  }

  void roll_back() {
    for (const uint32_t number : grown_) {
      List& list = lists_[number];
      list.rows = list.committed_rows;
      list.pages.resize(ceil_div(list.rows, kPageRows));
    }
    grown_.clear();
  }

  size_t bytes() const {
    size_t total = lists_.size() * sizeof(List) + grown_.capacity() * sizeof(uint32_t);
    for (const List& list : lists_) {
      total += list.pages.size() * sizeof(Page) + list.pages.capacity() * sizeof(list.pages[0]);
    }
    return total;
  }

 private:
  using Page = std::array<int64_t, kPageRows>;

  struct List {
    std::vector<std::unique_ptr<Page>> pages;
    uint32_t rows = 0;
    uint32_t committed_rows = 0;
  };

  std::vector<List> lists_;
  std::vector<uint32_t> grown_;  // since the last commit
};

}  // namespace gpuann
