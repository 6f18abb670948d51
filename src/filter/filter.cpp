#include "src/filter/filter.hpp"

#include <utility>

#include "src/base/checks.hpp"
#include "src/filter/marks.hpp"
#include "src/filter/prepared.hpp"

namespace gpuann {

Filter::Filter(std::shared_ptr<Context> context, FilterKind kind, const void* data, int64_t count,
               Call& call)
    : context_(std::move(context)),
      charge_(context_->host_meter(),
              lists_ids(kind) ? count * sizeof(int64_t) : ceil_div(count, 8)),
      kind_(kind) {
  if (count == 0) return;
  if (lists_ids(kind)) {
    ids_.resize(count);
    context_->download(ids_.data(), data, charge_.bytes(), call);
    check_ids(call);
  } else {
    bits_.resize(charge_.bytes());
    context_->download(bits_.data(), data, bits_.size(), call);
    if (count % 8 != 0) bits_.back() &= (1U << (count % 8)) - 1;
  }
}

Filter::Filter(std::shared_ptr<Context> context, std::shared_ptr<const Filter> base,
               std::span<const int64_t> denied)
    : context_(std::move(context)),
      charge_(context_->host_meter(), denied.size_bytes()),
      kind_(FilterKind::deny_ids),
      base_(std::move(base)),
      ids_(denied.begin(), denied.end()) {}

void Filter::check_ids(const Call& call) const {
  if (ids_[0] < 0) refuse("data holds id ", ids_[0], ", but ids must be 0 or more");
  for (size_t i = 1; i < ids_.size(); ++i) {
    call.checkpoint();
    if (ids_[i] >= ids_[i - 1]) continue;
    refuse("data is not sorted: id ", ids_[i], " at position ", i, " follows ", ids_[i - 1]);
  }
}

std::shared_ptr<PreparedFilter> Filter::prepared_for(const Table& table) const {
  const std::lock_guard lock(mutex_);
  const auto is_of_table = [&](const Kept& kept) { return kept.table.lock() == table.identity(); };
  std::erase_if(kept_, [&](const Kept& kept) {
    return kept.table.expired() || (is_of_table(kept) && kept.version != table.version());
  });
  const auto found = std::ranges::find_if(kept_, is_of_table);
  if (found != kept_.end()) return found->prepared;
  kept_.push_back(
      {table.identity(), table.version(), std::make_shared<PreparedFilter>(*this, table)});
  return kept_.back().prepared;
}

void Filter::mark(const Table& table, Marks& marks, const Call& call) const {
  if (!lists_ids(kind_)) return mark_by_bits(table, marks, call);
  if (base_) {
    base_->mark(table, marks, call);
  } else if (kind_ == FilterKind::deny_ids) {
    marks.allow_all(table);
  }
  for (const int64_t id : ids_) {
    call.checkpoint();
    if (const Location* at = table.find(id)) marks.set(*at, kind_ == FilterKind::allow_ids);
  }
}

void Filter::mark_by_bits(const Table& table, Marks& marks, const Call& call) const {
  const uint64_t flip = kind_ == FilterKind::deny_bits ? 1 : 0;
  marks.allow_by_id(table, call, [&](uint64_t id) {
    const uint64_t byte = id / 8 < bits_.size() ? bits_[id / 8] : 0;
    return ((byte >> (id % 8)) & 1U) ^ flip;
  });
}

}  // namespace gpuann
