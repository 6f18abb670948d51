#include "src/filter/predicates.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <iterator>
#include <utility>

#include "src/base/error.hpp"

namespace gpuann {
namespace {

constexpr Interval kEveryValue{INT64_MIN, INT64_MAX};
constexpr Interval kNoValue{INT64_MAX, INT64_MIN};

// The values that may meet a condition. A set, or an inequality, then leaves gaps in them.
Interval bounds_of(const gpuann_condition& condition) {
  const int64_t value = condition.value;
  switch (condition.comparison) {
    case GPUANN_COMPARE_EQUAL:
      return {value, value};
    case GPUANN_COMPARE_LESS:
      return value == INT64_MIN ? kNoValue : Interval{INT64_MIN, value - 1};
    case GPUANN_COMPARE_LESS_OR_EQUAL:
      return {INT64_MIN, value};
    case GPUANN_COMPARE_GREATER:
      return value == INT64_MAX ? kNoValue : Interval{value + 1, INT64_MAX};
    case GPUANN_COMPARE_GREATER_OR_EQUAL:
      return {value, INT64_MAX};
    case GPUANN_COMPARE_IS_NULL:
      return kNoValue;
    default:
      return kEveryValue;
  }
}

void sort_distinct(std::vector<int64_t>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

// What the conditions of one predicate say of one attribute.
class Constraint {
 public:
  void reset() {
    bounds_ = kEveryValue;
    null_passes_ = true;
    has_set_ = false;
    denied_.clear();
  }

  void add(const gpuann_condition& condition, std::span<const int64_t> members) {
    const Interval bounds = bounds_of(condition);
    bounds_ = {std::max(bounds_.low, bounds.low), std::min(bounds_.high, bounds.high)};
    if (condition.comparison != GPUANN_COMPARE_IS_NULL) null_passes_ = false;
    if (condition.comparison == GPUANN_COMPARE_NOT_EQUAL) denied_.push_back(condition.value);
    if (condition.comparison == GPUANN_COMPARE_NOT_IN) {
      denied_.insert(denied_.end(), members.begin(), members.end());
    }
    if (condition.comparison == GPUANN_COMPARE_IN) keep_only(members);
  }

  // Appends its intervals, if it has gaps.
  Clause clause(int32_t attribute, std::vector<Interval>& intervals) {
    Clause clause{bounds_.low <= bounds_.high ? bounds_ : kNoValue, 0, 0, attribute, null_passes_};
    if (clause.hull == kNoValue || (!has_set_ && denied_.empty())) return clause;

    const size_t first = intervals.size();
    sort_distinct(denied_);
    if (has_set_) {
      append_allowed(intervals);
    } else {
      append_undenied(intervals);
    }
    const size_t count = intervals.size() - first;
    clause.hull = count == 0 ? kNoValue : Interval{intervals[first].low, intervals.back().high};
    if (count > 1) {
      clause.first_interval = static_cast<uint32_t>(first);
      clause.intervals = static_cast<uint32_t>(count);
    }
    return clause;
  }

 private:
  void keep_only(std::span<const int64_t> members) {
    std::vector<int64_t> given(members.begin(), members.end());
    sort_distinct(given);
    if (std::exchange(has_set_, true)) {
      std::erase_if(given,
                    [&](int64_t value) { return !std::ranges::binary_search(allowed_, value); });
    }
    allowed_ = std::move(given);
  }

  void append_allowed(std::vector<Interval>& intervals) const {
    const size_t first = intervals.size();
    for (const int64_t value : allowed_) {
      if (!bounds_.holds(value) || std::ranges::binary_search(denied_, value)) continue;
      if (intervals.size() > first && intervals.back().high == value - 1) {
        intervals.back().high = value;
      } else {
        intervals.push_back({value, value});
      }
    }
  }

  void append_undenied(std::vector<Interval>& intervals) const {
    Interval rest = bounds_;
    for (const int64_t value : denied_) {
      if (!rest.holds(value)) continue;
      if (value > rest.low) intervals.push_back({rest.low, value - 1});
      if (value == rest.high) return;
      rest.low = value + 1;
    }
    intervals.push_back(rest);
  }

  Interval bounds_ = kEveryValue;
  bool null_passes_ = true;
  bool has_set_ = false;
  std::vector<int64_t> allowed_;  // if it has a set; ascending
  std::vector<int64_t> denied_;
};

// Takes the caller's predicates in their order, and keeps its memory from one to the next.
class Normaliser {
 public:
  explicit Normaliser(const Conditions& given) : given_(given), members_(given.members) {}

  // Gives its number in the set.
  uint32_t add(int64_t predicate, Piece conditions, PredicateSet& set) {
    if (conditions.count == 1) {  // a tenant each is the commonest batch, and the largest
      const auto [attribute, comparison, value] = given_.conditions[conditions.start];
      if (comparison == GPUANN_COMPARE_EQUAL && attribute >= 0 && attribute < kMaxAttributes) {
        ever_named_ |= 1U << attribute;
        const Clause equality{{value, value}, 0, 0, attribute, false};
        return set.add({&equality, 1}, nullptr);
      }
    }
    return add_any(predicate, conditions, set);
  }

  int32_t attributes_needed() const { return static_cast<int32_t>(std::bit_width(ever_named_)); }
  int64_t members_left() const { return std::ssize(members_); }

 private:
  [[gnu::noinline]] uint32_t add_any(int64_t predicate, Piece conditions, PredicateSet& set) {
    uint32_t named = 0;
    for (int64_t i = conditions.start; i < conditions.end(); ++i) {
      const gpuann_condition& condition = given_.conditions[i];
      const std::span<const int64_t> members = check(condition, i, predicate);
      const uint32_t bit = 1U << condition.attribute;
      if ((named & bit) == 0) constraints_[condition.attribute].reset();
      named |= bit;
      constraints_[condition.attribute].add(condition, members);
    }
    ever_named_ |= named;
    intervals_.clear();
    size_t count = 0;
    for (; named != 0; named &= named - 1) {
      const int32_t attribute = std::countr_zero(named);
      clauses_[count++] = constraints_[attribute].clause(attribute, intervals_);
    }
    return set.add(std::span(clauses_).first(count), intervals_.data());
  }

  // Takes its set from the members, if it has one.
  std::span<const int64_t> check(const gpuann_condition& condition, int64_t number,
                                 int64_t predicate) {
    const auto malformed = [&](const auto&... cause) {
      refuse("condition ", number, ", of predicate ", predicate, ", ", cause...);
    };
    const auto [attribute, comparison, value] = condition;
    if (attribute < 0 || attribute >= kMaxAttributes) {
      malformed("has attribute ", attribute, ", but that must be from 0 to ", kMaxAttributes - 1);
    }
    if (comparison < GPUANN_COMPARE_EQUAL || comparison > GPUANN_COMPARE_IS_NOT_NULL) {
      malformed("has comparison ", comparison, ", but that must be from GPUANN_COMPARE_EQUAL, ",
                GPUANN_COMPARE_EQUAL, ", to GPUANN_COMPARE_IS_NOT_NULL, ",
                GPUANN_COMPARE_IS_NOT_NULL);
    }
    if (comparison >= GPUANN_COMPARE_IS_NULL && value != 0) {
      malformed("has value ", value, ", but a test for null must have 0");
    }
    if (comparison != GPUANN_COMPARE_IN && comparison != GPUANN_COMPARE_NOT_IN) return {};
    if (value < 0 || value > members_left()) {
      malformed("has value ", value, ", but that is the size of its set, and ", members_left(),
                " members are left");
    }
    return std::exchange(members_, members_.subspan(value)).first(value);
  }

  const Conditions& given_;
  std::span<const int64_t> members_;  // that no condition has taken yet
  uint32_t ever_named_ = 0;           // a bit for each attribute
  std::array<Constraint, kMaxAttributes> constraints_;
  std::array<Clause, kMaxAttributes> clauses_{};
  std::vector<Interval> intervals_;
};

void check_shares(const Conditions& given) {
  const int64_t total = std::ssize(given.conditions);
  if (given.offsets == nullptr) {
    if (given.predicates == 0 ? total == 0 : total % given.predicates == 0) return;
    refuse("offsets is NULL, but ", total, " conditions cannot be shared equally among ",
           given.predicates, " predicates");
  }
  if (given.offsets[0] != 0) refuse("offsets[0] is ", given.offsets[0], ", but must be 0");
  for (int64_t i = 1; i <= given.predicates; ++i) {
    if (given.offsets[i] >= given.offsets[i - 1]) continue;
    refuse("offsets is not sorted: offsets[", i, "] is ", given.offsets[i], " and follows ",
           given.offsets[i - 1]);
  }
  if (given.offsets[given.predicates] != total) {
    refuse("offsets[", given.predicates, "] is ", given.offsets[given.predicates],
           ", but must be condition_count, ", total);
  }
}

}  // namespace

Predicates::Predicates(std::shared_ptr<Context> context, const Conditions& given, const Call& call)
    : context_(std::move(context)), charge_(context_->host_meter()) {
  // Room for more would be wasted on a batch in which many are equal.
  constexpr int64_t kMostExpected = 1 << 14;
  check_shares(given);
  charge_.grow(given.predicates * sizeof(uint32_t), [&] { numbers_.resize(given.predicates); });
  distinct_.expect(std::min(given.predicates, kMostExpected));

  Normaliser normaliser(given);
  const int64_t share = std::ssize(given.conditions) / std::max<int64_t>(given.predicates, 1);
  const int64_t* const offsets = given.offsets;
  for (int64_t i = 0; i < given.predicates; ++i) {
    call.checkpoint();
    const Piece own = offsets != nullptr ? Piece{offsets[i], offsets[i + 1] - offsets[i]}
                                         : Piece{i * share, share};
    numbers_[i] = normaliser.add(i, own, distinct_);
  }
  if (normaliser.members_left() != 0) {
    refuse("member_count is ", given.members.size(), ", but the sets of the conditions have only ",
           std::ssize(given.members) - normaliser.members_left(), " members");
  }
  charge_.grow(distinct_.bytes());
  table_ = distinct_.table();
  attributes_needed_ = normaliser.attributes_needed();
}

}  // namespace gpuann
