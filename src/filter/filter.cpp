#include "src/filter/filter.hpp"

#include <algorithm>
#include <utility>

#include "src/base/error.hpp"
#include "src/codec/encoded_rows.hpp"
#include "src/dispatch/planner.hpp"
#include "src/dispatch/results.hpp"
#include "src/lists/reading.hpp"

namespace gpuann {
namespace {

constexpr int64_t kLargestExactShare = 8;  // one row in this many

// Following a change costs several times as much for a row as starting again does.
constexpr int64_t kLargestFollowedShare = 8;

}  // namespace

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
      ids_(denied.begin(), denied.end()) {
  std::ranges::sort(ids_);
}

void Filter::check_ids(const Call& call) const {
  if (ids_[0] < 0) refuse("data holds id ", ids_[0], ", but ids must be 0 or more");
  for (size_t i = 1; i < ids_.size(); ++i) {
    call.checkpoint();
    if (ids_[i] >= ids_[i - 1]) continue;
    refuse("data is not sorted: id ", ids_[i], " at position ", i, " follows ", ids_[i - 1]);
  }
}

std::shared_ptr<PreparedFilter> Filter::prepared_for(const InvertedLists& invlists) const {
  const std::lock_guard lock(mutex_);
  const auto is_of_invlists = [&](const Kept& kept) {
    return kept.invlists.lock() == invlists.identity();
  };
  std::erase_if(kept_, [](const Kept& kept) { return kept.invlists.expired(); });
  const auto found = std::ranges::find_if(kept_, is_of_invlists);
  if (found != kept_.end()) return found->prepared;
  kept_.push_back({invlists.identity(), std::make_shared<PreparedFilter>(*this, invlists)});
  return kept_.back().prepared;
}

void Filter::mark(const InvertedLists& invlists, RowBitmap& bitmap, const Call& call) const {
  if (!lists_ids(kind_)) {
    return bitmap.allow_by_id(call, [this](uint64_t id) { return allows_by_bit(id); });
  }
  if (base_) {
    base_->mark(invlists, bitmap, call);
  } else if (kind_ == FilterKind::deny_ids) {
    bitmap.allow_all();
  }
  for (const int64_t id : ids_) {
    call.checkpoint();
    if (const Location* at = invlists.find(id)) bitmap.set(*at, kind_ == FilterKind::allow_ids);
  }
}

bool Filter::allows(int64_t id) const {
  if (!lists_ids(kind_)) return allows_by_bit(id) != 0;
  if (base_ && !base_->allows(id)) return false;
  return std::ranges::binary_search(ids_, id) == (kind_ == FilterKind::allow_ids);
}

inline uint64_t Filter::allows_by_bit(uint64_t id) const {
  const uint64_t byte = id / 8 < bits_.size() ? bits_[id / 8] : 0;
  return ((byte >> (id % 8)) & 1U) ^ (kind_ == FilterKind::deny_bits ? 1 : 0);
}

// No search is using what it changes, since none has begun since the lists changed.
void PreparedFilter::catch_up(Call& call) {
  if (version_ == invlists_.version()) return;
  const auto alone = catching_up_.write(call);
  if (version_ == invlists_.version()) return;
  try {
    if (!follow(call)) forget();
  } catch (...) {
    forget();
    throw;
  }
  log_position_ = log_->end();
  version_ = invlists_.version();
}

// Gives false if it is better to start again.
bool PreparedFilter::follow(Call& call) {
  const auto changes = log_->since(log_position_);
  RowBitmap* const bitmap = bitmap_.made();
  if (bitmap == nullptr || !changes) return false;
  int64_t slots = 0;
  for (const ChangedSlots& changed : *changes) slots += changed.end - changed.first;
  if (slots > invlists_.rows() / kLargestFollowedShare) return false;

  const RowBitmap::Followed followed = bitmap->follow(
      *changes, [this](int64_t id) { return filter_.allows(id); }, call);
  if (!followed.same_rows) copy_.reset();
  const auto* const masks = masks_.made();
  for (int32_t device = 0; masks != nullptr && device < invlists_.devices(); ++device) {
    invlists_.store(device).refresh_mask(
        *(*masks)[device], bitmap->of_shard(device % invlists_.shards()), followed.lists, call);
  }
  return true;
}

void PreparedFilter::forget() {
  copy_.reset();
  masks_.reset();
  bitmap_.reset();
}

// The probes are widened before the search, by what the counts of the lists allow at worst. So no
// query needs a second try, and the results need not come to the host to be looked at.
void PreparedFilter::search(Search search, bool raise_probes, Call& call) {
  const Model& model = *invlists_.model();
  catch_up(call);
  const RowBitmap& bitmap = bitmap_.get(call, [&] { return make_bitmap(call); });
  const auto masks = [&]() -> Masks {
    return masks_.get(call, [&] { return make_masks(bitmap, call); });
  };
  if (bitmap.allowed() == 0) {
    return write_no_hits(*context_, model.metric, search.queries.count, search.results, call);
  }
  if (search.where) return invlists_.search(search, masks(), call);
  if (model.ivf && !search.aim.finds_probes) {
    if (raise_probes) {
      search.probes =
          filtered_probes(search.probes, model.lists(), 1.0 * bitmap.allowed() / invlists_.rows());
    }
    search.probes = std::max(search.probes, bitmap.probes_to_reach(search.results.k));
  }
  // Rounds choose an exact scan for themselves, unless it would change their distances.
  const bool may_scan_exactly =
      search.aim.finds_probes && search.rerank > 0 && bitmap.allowed() > kAlwaysExactRows;
  if (model.ivf && !may_scan_exactly && is_selective(bitmap.allowed(), search.probes)) {
    if (model.vector_type != VectorType::none) {
      search = {search.queries, search.results};
    } else if (const InvertedLists* copy = exact_copy(bitmap, call)) {
      return copy->search({search.queries, search.results}, {}, call);
    } else {
      search.probes = model.lists();
    }
  }
  invlists_.search(search, masks(), call);
}

// Null if it would score differently, or if there is no room for it; a mask is far smaller.
const InvertedLists* PreparedFilter::exact_copy(const RowBitmap& bitmap, Call& call) {
  const Model& model = *invlists_.model();
  if (model.copies() == 2 || !model.codec->scores_decoded_rows()) return nullptr;
  try {
    return copy_.get(call, [&] { return flat_copy(invlists_, bitmap.locations(), call); }).get();
  } catch (const Error& error) {
    if (error.status() != GPUANN_OUT_OF_MEMORY) throw;
    return nullptr;
  }
}

RowBitmap PreparedFilter::make_bitmap(const Call& call) const {
  RowBitmap bitmap(invlists_);
  filter_.mark(invlists_, bitmap, call);
  bitmap.count();
  return bitmap;
}

// Whether the allowed rows are fewer than a scan would pass over, and cheap to keep a copy of.
bool PreparedFilter::is_selective(int64_t allowed, int32_t probes) const {
  const Model& model = *invlists_.model();
  const uint64_t bytes = allowed * decoded_dimension(model) * sizeof(float);
  if (bytes > context_->device(0).memory().scratch_cap) return false;
  const int64_t scanned = invlists_.rows() * model.copies() * probes / model.lists();
  return allowed <=
         std::max(kAlwaysExactRows, std::min(scanned, invlists_.rows() / kLargestExactShare));
}

std::vector<std::unique_ptr<Mask>> PreparedFilter::make_masks(const RowBitmap& bitmap,
                                                              Call& call) const {
  std::vector<std::unique_ptr<Mask>> masks(invlists_.devices());
  for (int32_t device = 0; device < invlists_.devices(); ++device) {
    masks[device] =
        invlists_.store(device).make_mask(bitmap.of_shard(device % invlists_.shards()), call);
  }
  return masks;
}

}  // namespace gpuann
