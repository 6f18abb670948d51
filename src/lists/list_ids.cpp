#include "src/lists/list_ids.hpp"

#include <algorithm>

namespace gpuann {
namespace {

constexpr size_t kPrefetchRows = 16;

}  // namespace

ListIds::ListIds(const Model& model, MemoryMeter& meter)
    : charge_(meter, model.lists() * kListBytes), pages_(meter), lists_(model.lists()) {
  changed_.reserve(model.lists());
  if (model.copies() == 2) row_slots_.emplace(model.lists(), meter);
}

uint64_t ListIds::estimate_bytes(const Model& model, int64_t rows) {
  const int32_t lists = model.lists();
  const int64_t copies = rows * model.copies();
  return lists * kListBytes +
         BlockPool<Page>::estimate_bytes(copies / kPageRows + std::min<int64_t>(lists, copies)) +
         (model.copies() == 2 ? RowSlots::estimate_bytes(lists, rows) : 0);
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
                     Placement& placement) {
  placement.places.resize(lists.size());
  const std::span places(placement.places);
  const size_t last = lists.size() - 1;
  const size_t copy_bits = copies_of_row() - 1;
  for (size_t i = 0; i < lists.size(); ++i) {
    __builtin_prefetch(&lists_[lists[std::min(i + 2 * kPrefetchRows, last)]].written_rows);
    const List& coming = lists_[lists[std::min(i + kPrefetchRows, last)]];
    if (coming.last_page) __builtin_prefetch(&(*coming.last_page)[coming.written_rows % kPageRows]);

    List& list = change(lists[i]);
    if (list.written_rows % kPageRows == 0) add_page(list);
    (*list.last_page)[list.written_rows % kPageRows] = ids[i >> copy_bits];
    places[i] = {lists[i], list.written_rows++};
  }
  if (!row_slots_) return;
  placement.row_slots.resize(ids.size());
  placement.slots_as_places.resize(ids.size());
  row_slots_->assign(places, placement.row_slots);
  for (size_t i = 0; i < ids.size(); ++i) {
    placement.slots_as_places[i] = {static_cast<uint32_t>(lists_.size()), placement.row_slots[i]};
  }
}

bool ListIds::mark_deleted(Place row) {
  for (int32_t copy = 0; copy < copies_of_row(); ++copy) {
    const Place place = place_of(row, copy);
    int64_t& id = entry(place);
    if (id < 0) return false;
    deleted_.push_back(place);
    id = ~id;
    ++change(place.list).deleted_rows;
  }
  if (row_slots_) row_slots_->mark_deleted(row.slot);
  return true;
}

Moves ListIds::plan_moves() {
  std::ranges::sort(changed_);  // so that each piece of them that is published is a short span
  Moves moves;
  if (row_slots_)
    moves.of_row_slots = row_slots_->plan_moves([&](Place copy) { return entry(copy) < 0; });
  moves.in_lists.reserve(deleted_.size());
  for (const Place hole : deleted_) {
    if (hole.slot >= kept_rows(hole.list)) continue;
    List& list = lists_[hole.list];
    Place source{hole.list, 0};
    do {
      source.slot = list.written_rows - ++list.passed_rows;
    } while (entry(source) < 0);
    moves.in_lists.push_back({hole.list, source.slot, hole.slot});
  }
  return moves;
}

void ListIds::commit() noexcept {
  if (row_slots_) {
    row_slots_->commit();
    for (const uint32_t list : changed_) row_slots_->settle(list, kept_rows(list), true);
  }
  for (const uint32_t list : changed_) settle(lists_[list], kept_rows(list));
  changed_.clear();
  deleted_ = std::vector<Place>();
}

void ListIds::unmark_all() noexcept {
  for (const Place place : deleted_) entry(place) = ~entry(place);
  deleted_ = std::vector<Place>();
}

void ListIds::roll_back() noexcept {
  if (row_slots_) {
    row_slots_->roll_back();
    for (const uint32_t list : changed_) row_slots_->settle(list, rows(list), false);
  }
  for (const uint32_t list : changed_) settle(lists_[list], rows(list));
  changed_.clear();
}

void ListIds::settle(List& list, uint32_t rows) noexcept {
  copies_ += int64_t{rows} - list.committed_rows;
  list.written_rows = list.committed_rows = rows;
  list.deleted_rows = list.passed_rows = 0;
  list.changed = false;
  const size_t pages = ceil_div(rows, uint32_t{kPageRows});
  for (; list.pages.size() > pages; list.pages.pop_back()) pages_.give_back(list.pages.back());
  list.last_page = pages == 0 ? nullptr : list.pages.back();
}

}  // namespace gpuann
