#include "src/backend/attribute_pages.hpp"

#include <algorithm>
#include <bit>

#include "src/base/prefetch.hpp"

namespace gpuann {
namespace {

// A node of the map, its bucket, and the allocator's share of the node and of the copies.
constexpr uint64_t kValueBytes = 96;

// Each predicate is counted whichever way it then goes, so that must stay far cheaper than a query.
constexpr uint64_t kMostLookUps = 1024;

constexpr uint64_t slot_bit(Place place) { return uint64_t{1} << (place.slot % kPageRows); }

// A value lies in an interval if its distance above the low end, without sign, is within the width.
uint64_t within(const std::array<int64_t, kPageRows>& values, Interval hull) {
  if (hull.low > hull.high) return 0;
  const auto low = static_cast<uint64_t>(hull.low);
  const uint64_t width = static_cast<uint64_t>(hull.high) - low;
  uint64_t bits = 0;
#pragma GCC unroll 16
  for (int32_t i = kPageRows - 1; i >= 0; --i) {
    bits = 2 * bits + (static_cast<uint64_t>(values[i]) - low <= width ? 1 : 0);
  }
  return bits;
}

}  // namespace

// The copies leave their old values before any joins a new one, and no value is forgotten until the
// end, so the room that was made for them stays.
class AttributePages::Change final : public PreparedChange {
 public:
  Change(AttributePages& pages, std::span<const Place> places, const Attributes& rows)
      : pages_(pages), places_(places), rows_(rows) {}
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;

  ~Change() override {
    for (const int64_t value : values_) pages_.tidy(value);
  }

  void make_room() {
    values_.reserve(2 * rows_.nulls.size());
    for (size_t row = 0; row < rows_.nulls.size(); ++row) {
      if ((rows_.nulls[row] & 1U) == 0) values_.push_back(*rows_.of(row));
    }
    std::ranges::sort(values_);
    for (auto run = values_.begin(); run != values_.end();) {
      const auto end = std::upper_bound(run, values_.end(), *run);
      pages_.make_room(*run, (end - run) * pages_.copies_);
      run = end;
    }
  }

  void apply() override {
    const size_t copies = pages_.copies_;
    for (size_t i = 0; i < places_.size(); ++i) {
      if (i % copies == 0) values_.push_back(pages_.first_value(places_[i]));
      pages_.delist(places_[i]);
    }
    for (size_t i = 0; i < places_.size(); ++i) {
      const size_t row = i / copies;
      pages_.store(places_[i], rows_.of(row), rows_.nulls[row], i % copies == 0);
      if ((rows_.nulls[row] & 1U) == 0) pages_.enlist(places_[i]);
    }
  }

 private:
  AttributePages& pages_;
  std::span<const Place> places_;
  Attributes rows_;
  std::vector<int64_t> values_;  // of attribute 0: the new ones, and then the old
};

AttributePages::AttributePages(int32_t lists, int32_t copies, int32_t attributes,
                               MemoryMeter& meter)
    : charge_(meter, lists * sizeof(std::vector<Page>)),
      copies_(copies),
      attributes_(attributes),
      lists_(lists),
      by_value_(0, SaltedHash{scramble(reinterpret_cast<uintptr_t>(this))}) {}

// A value's copies have room for up to twice their number, as they grow.
uint64_t AttributePages::page_bytes(int32_t attributes) {
  return sizeof(Page) + attributes * sizeof(Column) +
         kPageRows * (sizeof(uint32_t) + 2 * sizeof(ListedCopy));
}

uint64_t AttributePages::estimate_bytes(const Model& model, int32_t attributes, int64_t rows) {
  if (attributes == 0) return 0;
  const int64_t copies = rows * model.copies();
  const int64_t pages = copies / kPageRows + std::min<int64_t>(model.lists(), copies);
  return model.lists() * sizeof(std::vector<Page>) + pages * page_bytes(attributes) +
         rows * kValueBytes;
}

void AttributePages::reserve(Place place) {
  std::vector<Page>& pages = lists_[place.list];
  while (pages.size() <= place.slot / kPageRows) {
    charge_.grow(page_bytes(attributes_), [&] {
      pages.push_back({std::make_unique<Column[]>(attributes_),
                       std::make_unique<std::array<uint32_t, kPageRows>>()});
    });
  }
}

void AttributePages::make_room(int64_t value, size_t copies) {
  const auto found = by_value_.find(value);
  if (found == by_value_.end()) {
    std::vector<ListedCopy> listed;
    listed.reserve(copies);
    return charge_.grow(kValueBytes, [&] { by_value_.emplace(value, std::move(listed)); });
  }
  std::vector<ListedCopy>& listed = found->second;
  if (listed.size() + copies > listed.capacity())
    listed.reserve(listed.size() + std::max(copies, listed.size()));
}

void AttributePages::store(Place place, const int64_t* values, uint8_t nulls,
                           bool is_first) noexcept {
  page(place).firsts &= ~slot_bit(place);
  if (is_first) page(place).firsts |= slot_bit(place);
  for (int32_t attribute = 0; attribute < attributes_; ++attribute) {
    Column& column = page(place).columns[attribute];
    column.values[place.slot % kPageRows] = values[attribute];
    column.nulls &= ~slot_bit(place);
    if ((nulls >> attribute & 1) != 0) column.nulls |= slot_bit(place);
  }
}

uint8_t AttributePages::read(Place place, int64_t* values) const {
  uint8_t nulls = 0;
  for (int32_t attribute = 0; attribute < attributes_; ++attribute) {
    const Column& column = page(place).columns[attribute];
    values[attribute] = column.values[place.slot % kPageRows];
    if ((column.nulls & slot_bit(place)) != 0) nulls |= 1U << attribute;
  }
  return nulls;
}

void AttributePages::enlist(Place place) noexcept {
  std::vector<ListedCopy>& listed = by_value_.find(first_value(place))->second;
  (*page(place).positions)[place.slot % kPageRows] = listed.size();
  page(place).listed |= slot_bit(place);
  listed.push_back({place.list, (page(place).firsts & slot_bit(place)) != 0 ? 1U : 0U, place.slot});
}

void AttributePages::delist(Place place) noexcept {
  if ((page(place).listed & slot_bit(place)) == 0) return;
  std::vector<ListedCopy>& listed = by_value_.find(first_value(place))->second;
  const uint32_t position = (*page(place).positions)[place.slot % kPageRows];
  const ListedCopy last = listed[position] = listed.back();
  (*page(last.place()).positions)[last.slot % kPageRows] = position;
  page(place).listed &= ~slot_bit(place);
  listed.pop_back();
}

// Gives back the room that a value no longer needs.
void AttributePages::tidy(int64_t value) noexcept {
  const auto found = by_value_.find(value);
  if (found == by_value_.end()) return;
  std::vector<ListedCopy>& listed = found->second;
  if (listed.empty()) {
    by_value_.erase(found);
    charge_.shrink(kValueBytes);
  } else if (4 * listed.size() < listed.capacity()) {
    try {
      listed.shrink_to_fit();
    } catch (...) {  // NOLINT(bugprone-empty-catch): it keeps its room
    }
  }
}

void AttributePages::drop(Place place) noexcept {
  if ((page(place).listed & slot_bit(place)) == 0) return;
  delist(place);
  tidy(first_value(place));
}

void AttributePages::write(std::span<const Place> places, const Attributes& rows) {
  for (size_t i = 0; i < places.size(); ++i) {
    const size_t row = i / copies_;
    const int64_t* values = rows.of(row);
    reserve(places[i]);
    store(places[i], values, rows.nulls[row], i % copies_ == 0);
    if ((rows.nulls[row] & 1U) != 0) continue;
    make_room(*values, 1);
    enlist(places[i]);
  }
}

void AttributePages::move(std::span<const Move> moves) noexcept {
  std::array<int64_t, kMaxAttributes> values{};
  for (const Move& move : moves) {
    const Place from{move.list, move.from};
    const Place to{move.list, move.to};
    drop(to);
    const uint8_t nulls = read(from, values.data());
    store(to, values.data(), nulls, (page(from).firsts & slot_bit(from)) != 0);
    if ((page(from).listed & slot_bit(from)) == 0) continue;
    const uint32_t position = (*page(from).positions)[from.slot % kPageRows];
    by_value_.find(values[0])->second[position].slot = to.slot;
    (*page(to).positions)[to.slot % kPageRows] = position;
    page(from).listed &= ~slot_bit(from);
    page(to).listed |= slot_bit(to);
  }
}

void AttributePages::publish(const ListState& state) noexcept {
  if (state.list == lists_.size()) return;  // the row slots
  std::vector<Page>& pages = lists_[state.list];
  for (uint32_t slot = state.rows; slot < pages.size() * kPageRows; ++slot)
    drop({state.list, slot});
  for (; pages.size() > ceil_div(state.rows, uint32_t{kPageRows}); pages.pop_back()) {
    charge_.shrink(page_bytes(attributes_));
  }
}

std::unique_ptr<PreparedChange> AttributePages::prepare(std::span<const Place> places,
                                                        const Attributes& rows) {
  auto change = std::make_unique<Change>(*this, places, rows);
  change->make_room();
  return change;
}

bool AttributePages::passes(Place place, const PredicateTable& table, uint32_t predicate) const {
  std::array<int64_t, kMaxAttributes> values{};
  const uint8_t nulls = read(place, values.data());
  return table.passes(predicate, nulls, [&](int32_t attribute) { return values[attribute]; });
}

// Pages are tested in their order, and lie anywhere, so a later one is fetched meanwhile.
uint64_t AttributePages::passing(Place place, uint64_t rows, const PredicateTable& table,
                                 uint32_t predicate) const {
  constexpr size_t kPagesAhead = 2;
  const std::vector<Page>& pages = lists_[place.list];
  const Page& later = pages[std::min(place.slot / kPageRows + kPagesAhead, pages.size() - 1)];
  for (const Clause& clause : table.clauses_of(predicate)) {
    if (rows == 0) break;
    prefetch(&later.columns[clause.attribute], sizeof(Column));
    const Column& column = page(place).columns[clause.attribute];
    rows &= clause.null_passes ? column.nulls : within(column.values, clause.hull) & ~column.nulls;
    for (uint64_t left = clause.intervals != 0 ? rows : 0; left != 0; left &= left - 1) {
      const int slot = std::countr_zero(left);
      if (!clause.passes(column.values[slot], false, table.intervals)) rows ^= uint64_t{1} << slot;
    }
  }
  return rows;
}

// It looks up each value that passes, or tests each that some row has, whichever are fewer. A set
// is looked up whatever its size, since the caller has paid as much to give it.
bool AttributePages::find_listed(const PredicateTable& table, uint32_t predicate,
                                 Listed& out) const {
  const std::span<const Clause> clauses = table.clauses_of(predicate);
  if (clauses.empty() || clauses[0].attribute != 0 || clauses[0].null_passes) return false;
  const Clause& clause = clauses[0];
  const Interval* const intervals = table.intervals;
  if (clause.hull.low > clause.hull.high) return true;
  const std::span<const Interval> own =
      clause.intervals != 0 ? std::span(intervals + clause.first_interval, clause.intervals)
                            : std::span(&clause.hull, 1);
  const auto width = [](Interval each) {
    return static_cast<uint64_t>(each.high) - static_cast<uint64_t>(each.low);
  };
  const uint64_t held = by_value_.size();
  uint64_t wanted = 0;
  for (const Interval each : own) wanted += std::min(width(each), held) + 1;
  if (std::min(wanted, held) > kMostLookUps + 2 * uint64_t{clause.intervals}) return false;

  if (wanted > held) {
    for (const auto& [value, listed] : by_value_) {
      if (clause.passes(value, false, intervals)) out.emplace_back(listed);
    }
    return true;
  }
  for (const Interval each : own) {
    for (uint64_t step = 0; step <= width(each); ++step) {
      const auto found = by_value_.find(each.low + static_cast<int64_t>(step));
      if (found != by_value_.end()) out.emplace_back(found->second);
    }
  }
  return true;
}

}  // namespace gpuann
