#include "src/lists/list_ids.hpp"

#include <algorithm>

namespace gpuann {
namespace {

constexpr size_t kPrefetchRows = 16;

}  // namespace

ListIds::ListIds(int32_t lists, MemoryMeter& meter)
    : charge_(meter, lists * kListBytes), pages_(meter), lists_(lists) {
  changed_.reserve(lists);
}

uint64_t ListIds::estimate_bytes(int32_t lists, int64_t rows) {
  return lists * kListBytes +
         BlockPool<Page>::estimate_bytes(rows / kPageRows + std::min<int64_t>(lists, rows));
}

inline ListIds::List& ListIds::change(uint32_t list) {
  if (!lists_[list].changed) changed_.push_back(list);
  lists_[list].changed = true;
  return lists_[list];
}

void ListIds::add_page(List& list) {
  if (list.pages.size() == list.pages.capacity()) list.pages.reserve(2 * list.pages.size() + 1);
  list.last_page = list.pages.emplace_back(pages_.take());
}

void ListIds::append(std::span<const uint32_t> lists, std::span<const int64_t> ids,
                     std::span<Place> places) {
  const size_t last = ids.size() - 1;
  for (size_t i = 0; i < ids.size(); ++i) {
    __builtin_prefetch(&lists_[lists[std::min(i + 2 * kPrefetchRows, last)]].written_rows);
    const List& coming = lists_[lists[std::min(i + kPrefetchRows, last)]];
    if (coming.last_page) __builtin_prefetch(&(*coming.last_page)[coming.written_rows % kPageRows]);

    List& list = change(lists[i]);
    if (list.written_rows % kPageRows == 0) add_page(list);
    (*list.last_page)[list.written_rows % kPageRows] = ids[i];
    places[i] = {lists[i], list.written_rows++};
  }
}

bool ListIds::mark_deleted(Place place) {
  int64_t& id = entry(place);
  if (id < 0) return false;
  deleted_.push_back(place);
  id = ~id;
  ++change(place.list).deleted_rows;
  return true;
}

std::vector<Move> ListIds::plan_moves() {
  std::ranges::sort(changed_);  // so that each piece of them that is published is a short span
  std::vector<Move> moves;
  moves.reserve(deleted_.size());
  for (const Place hole : deleted_) {
    if (hole.slot >= kept_rows(hole.list)) continue;
    List& list = lists_[hole.list];
    Place source{hole.list, 0};
    do {
      source.slot = list.written_rows - ++list.passed_rows;
    } while (entry(source) < 0);
    moves.push_back({hole.list, source.slot, hole.slot});
  }
  return moves;
}

void ListIds::commit() noexcept {
  for (const uint32_t list : changed_) settle(lists_[list], kept_rows(list));
  changed_.clear();
  deleted_ = std::vector<Place>();
}

void ListIds::unmark_all() noexcept {
  for (const Place place : deleted_) entry(place) = ~entry(place);
  deleted_ = std::vector<Place>();
}

void ListIds::roll_back() noexcept {
  for (const uint32_t list : changed_) settle(lists_[list], rows(list));
  changed_.clear();
}

void ListIds::settle(List& list, uint32_t rows) noexcept {
  rows_ += int64_t{rows} - list.committed_rows;
  list.written_rows = list.committed_rows = rows;
  list.deleted_rows = list.passed_rows = 0;
  list.changed = false;
  const size_t pages = ceil_div(rows, uint32_t{kPageRows});
  for (; list.pages.size() > pages; list.pages.pop_back()) pages_.give_back(list.pages.back());
  list.last_page = pages == 0 ? nullptr : list.pages.back();
}

}  // namespace gpuann
