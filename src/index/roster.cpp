#include "src/index/roster.hpp"

#include <algorithm>

namespace gpuann {
namespace {

constexpr size_t kPrefetchRows = 16;

}  // namespace

void Roster::append(std::span<const uint32_t> lists, std::span<const int64_t> ids,
                    std::span<Place> places) {
  const size_t last = ids.size() - 1;
  for (size_t i = 0; i < ids.size(); ++i) {
    __builtin_prefetch(&lists_[lists[std::min(i + 2 * kPrefetchRows, last)]].rows);
    const List& coming = lists_[lists[std::min(i + kPrefetchRows, last)]];
    if (coming.last_page) __builtin_prefetch(&(*coming.last_page)[coming.rows % kPageRows]);

    List& list = lists_[lists[i]];
    if (list.rows == list.committed_rows) grown_.push_back(lists[i]);
    if (list.rows % kPageRows == 0) {
      list.last_page = list.pages.emplace_back(std::make_unique_for_overwrite<Page>()).get();
    }
    (*list.last_page)[list.rows % kPageRows] = ids[i];
    places[i] = {lists[i], list.rows++};
  }
}

void Roster::commit() {
  for (const uint32_t number : grown_) lists_[number].committed_rows = lists_[number].rows;
  grown_.clear();
}

void Roster::roll_back() {
  for (const uint32_t number : grown_) {
    List& list = lists_[number];
    list.rows = list.committed_rows;
    list.pages.resize(ceil_div(list.rows, kPageRows));
    list.last_page = list.pages.empty() ? nullptr : list.pages.back().get();
  }
  grown_.clear();
}

size_t Roster::bytes() const {
  size_t total = lists_.size() * sizeof(List) + grown_.capacity() * sizeof(uint32_t);
  for (const List& list : lists_) {
    total += list.pages.size() * sizeof(Page) + list.pages.capacity() * sizeof(list.pages[0]);
  }
  return total;
}

}  // namespace gpuann
