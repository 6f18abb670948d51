#include "src/table/roster.hpp"

#include <algorithm>

namespace gpuann {
namespace {

constexpr size_t kPrefetchRows = 16;

}  // namespace

Roster::Roster(int32_t lists, MemoryMeter& meter)
    : charge_(meter, lists * kListBytes), pages_(meter), lists_(lists) {
  changed_.reserve(lists);
}

uint64_t Roster::estimate_bytes(int32_t lists, int64_t rows) {
  return lists * kListBytes +
         BlockPool<Page>::estimate_bytes(rows / kPageRows + std::min<int64_t>(lists, rows));
}

inline Roster::List& Roster::change(uint32_t list) {
  if (!lists_[list].changed) changed_.push_back(list);
  lists_[list].changed = true;
  return lists_[list];
}

void Roster::add_page(List& list) {
  if (list.pages.size() == list.pages.capacity()) list.pages.reserve(2 * list.pages.size() + 1);
  list.last_page = list.pages.emplace_back(pages_.take());
}

void Roster::append(std::span<const uint32_t> lists, std::span<const int64_t> ids,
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

bool Roster::strike(Place place) {
  int64_t& id = entry(place);
  if (id < 0) return false;
  struck_.push_back(place);
  id = ~id;
  ++change(place.list).struck_rows;
  return true;
}

std::vector<Move> Roster::plan_moves() {
  std::ranges::sort(changed_);  // so that each piece of them that is published is a short span
  std::vector<Move> moves;
  moves.reserve(struck_.size());
  for (const Place hole : struck_) {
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

void Roster::commit() noexcept {
  for (const uint32_t list : changed_) settle(lists_[list], kept_rows(list));
  changed_.clear();
  struck_ = std::vector<Place>();
}

void Roster::unstrike_all() noexcept {
  for (const Place place : struck_) entry(place) = ~entry(place);
  struck_ = std::vector<Place>();
}

void Roster::roll_back() noexcept {
  for (const uint32_t list : changed_) settle(lists_[list], rows(list));
  changed_.clear();
}

void Roster::settle(List& list, uint32_t rows) noexcept {
  rows_ += int64_t{rows} - list.committed_rows;
  list.written_rows = list.committed_rows = rows;
  list.struck_rows = list.passed_rows = 0;
  list.changed = false;
  const size_t pages = ceil_div(rows, uint32_t{kPageRows});
  for (; list.pages.size() > pages; list.pages.pop_back()) pages_.give_back(list.pages.back());
  list.last_page = pages == 0 ? nullptr : list.pages.back();
}

}  // namespace gpuann
