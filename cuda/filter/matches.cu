#include "cuda/filter/matches.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "cuda/device/warp.cuh"
#include "cuda/filter/predicates.hpp"
#include "cuda/runtime/launch.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {

// Its memory holds Pages::allowed, and after that SearchedLists::excluded.
struct PredicateMask final : GpuMask {
  PredicateMask(const GpuMatches& among, uint32_t number) : matches(among), predicate(number) {
    const SearchedLists& lists = matches.lists();
    rows = int64_t{matches.counts()[predicate]} * lists.pages.layout.copies;
  }

  size_t excluded_bytes() const { return round_up(matches.lists().statistics.lists, 8); }
  size_t words() const { return matches.lists().entries + excluded_bytes() / sizeof(uint64_t); }
  uint8_t* excluded_in(uint64_t* place) const {
    return place != nullptr ? reinterpret_cast<uint8_t*>(place + matches.lists().entries) : nullptr;
  }

  void point_at(uint64_t* place, SearchedLists& lists) const {
    lists.pages.allowed = place;
    lists.excluded = probed_lists < lists.statistics.lists ? excluded_in(place) : nullptr;
  }

  void point(SearchedLists& lists) const override {
    if (memory.bytes() != 0) return point_at(memory.data<uint64_t>(), lists);
    lists.unwritten_mask = this;
  }

  // Adds the copies that pass in each list to `counts`, unless that is null.
  void write(const Workspace& workspace, Upload upload, uint64_t* place, uint32_t* counts) const;

  const GpuMatches& matches;
  uint32_t predicate;
  Allocation memory;  // empty unless it is large
};

namespace {

constexpr size_t kMostUploadedTableBytes = size_t{1} << 20;

// A warp for each entry of the directory.
__global__ void mark_passing_rows(const Pages pages, uint32_t entries, const PredicateTable table,
                                  uint32_t predicate, uint64_t* words, uint8_t* excluded,
                                  uint32_t* counts) {
  pdl_wait();
  if (warp_item() >= entries) return;
  const auto entry = static_cast<uint32_t>(warp_item());
  uint64_t rows = pages.findable_rows(entry);
  if (rows != 0) {
    const uint32_t* const code = pages.codes(entry) + lane_id();
    const bool low = row_passes(table, predicate, pages.layout, code);
    const bool high = row_passes(table, predicate, pages.layout, code + 32);
    rows &= uint64_t{__ballot_sync(kAllLanes, high)} << 32 | __ballot_sync(kAllLanes, low);
  }
  if (lane_id() != 0) return;
  words[entry] = rows;
  if (rows == 0) return;
  const uint32_t list = pages.entries[entry].list;
  if (excluded[list] != 0) excluded[list] = 0;
  if (counts != nullptr) atomicAdd(counts + list, __popcll(rows));
}

constexpr uint32_t kSampledEntries = 512;    // of the directory
constexpr uint32_t kSampledAtATime = 16384;  // predicates
constexpr uint32_t kFewestSampledPredicates = 32;
constexpr uint32_t kLeastSampledRows = 128;  // that pass, for an estimate to be kept

// A thread takes a predicate and one sampled page, and adds the copies that pass. The pages go by
// the golden section, so that no place within the lists is favoured.
__global__ void count_in_sample(const Pages pages, uint32_t entries, const PredicateTable table,
                                uint32_t first, uint32_t count, uint32_t* counts) {
  pdl_wait();
  const auto number = static_cast<uint32_t>(thread_item());
  if (number >= count) return;
  const uint32_t entry = __umulhi(blockIdx.y * 0x9e3779b9U, entries);
  uint64_t rows = pages.findable_rows(entry);
  if (rows == 0) return;
  const uint32_t* const code = pages.codes(entry);
  uint32_t passing = 0;
  for (; rows != 0; rows &= rows - 1)
    passing += row_passes(table, first + number, pages.layout, code + __ffsll(rows) - 1) ? 1 : 0;
  if (passing != 0) atomicAdd(counts + number, passing);
}

bool has_many_without_equality(const PredicateTable& table) {
  uint32_t found = 0;
  for (uint32_t i = 0; i < table.count && found < kFewestSampledPredicates; ++i)
    found += std::ranges::none_of(table.clauses_of(i), &Clause::is_equality) ? 1 : 0;
  return found == kFewestSampledPredicates;
}

}  // namespace

void PredicateMask::write(const Workspace& workspace, Upload upload, uint64_t* place,
                          uint32_t* counts) const {
  const SearchedLists& lists = matches.lists();
  const PredicateTable table = matches.table_in(upload);
  check(cudaMemsetAsync(excluded_in(place), 1, excluded_bytes(), workspace.stream()));
  upload.send(workspace);
  launch_pdl(mark_passing_rows, warp_each(lists.entries), workspace, lists.pages, lists.entries,
             table, predicate, place, excluded_in(place), counts);
}

GpuMatches::GpuMatches(Gpu& gpu, const PagedLists& lists, const Mask* mask,
                       const KnownValues& known, const PredicateTable& table, Call& call)
    : gpu_(gpu),
      paged_(lists),
      lists_(SearchedLists::of(lists, mask)),
      table_(table),
      ranges_(known.ranges),
      counts_(table.count) {
  const bool is_counted =
      lists_.allowed_rows == 0 || list_candidates(*known.first) || estimate_all(known.sample);
  Workspace workspace(gpu, call);
  if (upload_bytes() > kMostUploadedTableBytes) {
    first_clauses_ = workspace.upload(std::span(table.first_clauses, table.count + 1));
    clauses_ = workspace.upload(std::span(table.clauses, table.clause_count));
    intervals_ = workspace.upload(std::span(table.intervals, table.interval_count));
  }
  if (is_counted) return;
  if (listed_.empty() && lists_.entries > 4 * kSampledEntries && has_many_without_equality(table)) {
    count(workspace, estimate(workspace));
    return;
  }
  std::vector<uint32_t> all(table.count);
  std::iota(all.begin(), all.end(), 0U);
  count(workspace, all);
}

// If every predicate names values of attribute 0, and few rows have those, no others are looked at.
// Gives whether that has counted them too.
bool GpuMatches::list_candidates(const AttributePages& first) {
  const size_t most = tuning::most_listed_copies(lists_.statistics.rows, gpu_.scratch_cap());
  AttributePages::Listed values;
  std::vector<size_t> ends;  // [predicate]: of its values
  size_t copies = 0;
  for (uint32_t predicate = 0; predicate < table_.count; ++predicate) {
    const size_t before = values.size();
    if (!first.find_listed(table_, predicate, values)) return false;
    for (const auto& of_value : std::span(values).subspan(before)) copies += of_value.size();
    if (copies > most) return false;
    ends.push_back(values.size());
  }

  const bool has_vectors = lists_.pages.layout.vector_bytes != 0;
  std::unordered_set<const ListedCopy*> taken;  // predicates may share a value
  listed_.reserve(copies);
  for (size_t value = 0, predicate = 0; value < values.size(); ++value) {
    while (ends[predicate] <= value) ++predicate;
    const bool is_new = taken.insert(values[value].data()).second;
    for (const ListedCopy copy : values[value]) {
      const ListHead head = paged_.head(copy.list);
      if (copy.slot >= head.rows || (has_vectors && copy.is_first == 0)) continue;
      counts_[predicate] += copy.is_first;
      if (is_new) listed_.push_back(head.first * kPageRows + copy.slot);
    }
  }
  const bool all_pass = lists_.pages.allowed == nullptr && table_.clause_count == table_.count;
  if (!all_pass && !listed_.empty()) return false;
  largest_count_ = std::ranges::max(counts_);
  if (table_.count == 1 && has_vectors) std::swap(positions_, listed_);
  return true;
}

// A few wide predicates are worth no trip to the GPU. Gives false, and does nothing, for any
// others.
bool GpuMatches::estimate_all(const ValueSample& sample) {
  constexpr uint32_t kMostPredicates = 16;
  constexpr size_t kFewestPassing = 24;
  if (table_.count > kMostPredicates || lists_.pages.allowed != nullptr || !listed_.empty() ||
      lists_.entries <= 4 * kSampledEntries)
    return false;
  std::vector<uint32_t> counts(table_.count);
  for (uint32_t predicate = 0; predicate < table_.count; ++predicate) {
    const auto [rows, passing] = sample.count(paged_, table_, predicate);
    if (passing < kFewestPassing) return false;
    counts[predicate] = passing * lists_.allowed_rows / rows;
  }
  counts_ = std::move(counts);
  is_estimate_.assign(table_.count, true);
  return true;
}

// Gives the predicates that are left to count.
std::vector<uint32_t> GpuMatches::estimate(Workspace& workspace) {
  const size_t bytes = upload_bytes() + Upload::room_for<uint32_t>(kSampledAtATime);
  const Upload room = workspace.divide_scratch([&](Arena& arena) { return Upload(arena, bytes); });
  const double scale = 1.0 * lists_.entries / kSampledEntries / lists_.pages.layout.copies;
  std::vector<uint32_t> left;
  is_estimate_.resize(table_.count);
  for_each_piece(table_.count, kSampledAtATime, [&](Piece piece) {
    workspace.checkpoint();
    Upload upload = room;
    const PredicateTable table = table_in(upload);
    uint32_t* const on_gpu = upload.add(std::vector<uint32_t>(piece.count));
    Grid grid = thread_each(piece.count);
    grid.blocks.y = kSampledEntries;
    workspace.begin(Stage::coarse);
    upload.send(workspace);
    launch_pdl(count_in_sample, grid, workspace, lists_.pages, lists_.entries, table, piece.start,
               piece.count, on_gpu);
    const uint32_t* found = upload.fetch(workspace, on_gpu, piece.count);
    workspace.finish();
    for (auto i = static_cast<uint32_t>(piece.start); i < piece.end(); ++i, ++found) {
      counts_[i] = static_cast<uint32_t>(std::min<double>(*found * scale, lists_.allowed_rows));
      is_estimate_[i] = *found >= kLeastSampledRows;
      if (!is_estimate_[i]) left.push_back(i);
    }
  });
  return left;
}

void GpuMatches::make_exact(std::span<const uint32_t> predicates, Call& call) const {
  if (!has_estimates()) return;
  std::vector<uint32_t> due;
  for (const uint32_t predicate : predicates) {
    if (is_estimate_[predicate]) due.push_back(predicate);
    is_estimate_[predicate] = false;
  }
  Workspace workspace(gpu_, call);
  count(workspace, due);
}

void GpuMatches::count(Workspace& workspace, std::span<const uint32_t> predicates) const {
  if (predicates.empty()) return;
  const size_t bytes = index_bytes(table_.count) +
                       Upload::room_for<uint32_t>(PredicateIndex::capacity(table_, table_.count));
  const auto [room, noted] = workspace.divide_scratch([&](Arena& arena) {
    return std::pair{Upload(arena, bytes),
                     arena.take<uint32_t>(table_.count == 1 ? kMostNotedRows : 0, Space::pinned)};
  });
  PredicateIndex index = new_index(table_.count);
  for (size_t next = 0; next < predicates.size();) {
    workspace.checkpoint();
    const size_t first = next;
    while (next < predicates.size() && index.add(predicates[next])) ++next;
    const std::vector<uint32_t> counts(next - first);
    Upload upload = room;
    const PredicateIndex::View view = index_in(upload, index);
    uint32_t* const on_gpu = upload.add(counts);
    workspace.begin(Stage::coarse);
    upload.send(workspace);
    count_matches(workspace, lists_, view, on_gpu, noted);
    const uint32_t* const fetched = upload.fetch(workspace, on_gpu, counts.size());
    workspace.finish();
    for (size_t i = 0; i < counts.size(); ++i) counts_[predicates[first + i]] = fetched[i];
    largest_count_ = std::max(largest_count_, std::ranges::max(std::span(fetched, counts.size())));
  }
  if (noted != nullptr && counts_[0] <= kMostNotedRows)
    positions_.assign(noted, noted + counts_[0]);
}

std::unique_ptr<Mask> GpuMatches::make_mask(uint32_t predicate, Call& call) const {
  make_exact({&predicate, 1}, call);
  auto mask = std::make_unique<PredicateMask>(*this, predicate);
  if (mask->words() * sizeof(uint64_t) > gpu_.scratch_cap() / 8)
    mask->memory = Allocation(gpu_.heap(), mask->words() * sizeof(uint64_t));
  auto* const own = mask->memory.data<uint64_t>();
  std::vector<uint32_t> counts(lists_.statistics.lists);

  Workspace workspace(gpu_, call);
  const auto [upload, place, counted] = workspace.divide_scratch([&](Arena& arena) {
    return std::tuple{Upload(arena, upload_bytes()),
                      own != nullptr ? own : arena.take<uint64_t>(mask->words()),
                      arena.take<uint32_t>(counts.size())};
  });
  workspace.begin(Stage::coarse);
  workspace.zero(counted, std::span(counts).size_bytes());
  mask->write(workspace, upload, place, counted);
  workspace.copy(counts.data(), counted, std::span(counts).size_bytes());
  workspace.finish();
  mask->probed_lists = std::ssize(counts) - std::ranges::count(counts, 0U);
  mask->judge_evenness(paged_, [&](uint32_t list) { return counts[list]; });
  return mask;
}

// Its searches write it again.
double GpuMatches::mask_seconds() const {
  return tuning::kMaskStartSeconds + 2 * tuning::attribute_pass_seconds(lists_.statistics.rows);
}

double GpuMatches::finding_seconds() const {
  if (!positions_.empty()) return 0;
  return tuning::attribute_pass_seconds(listed_.empty() ? lists_.statistics.rows : listed_.size());
}

PredicateIndex::View GpuMatches::index_in(Upload& upload, PredicateIndex& index) const {
  PredicateIndex::View view =
      index.move_to(upload, index.is_certain() ? PredicateTable{} : table_in(upload));
  view.listed = {upload.add(listed_), listed_.size()};
  return view;
}

size_t GpuMatches::index_bytes(size_t most) const {
  return upload_bytes() + PredicateIndex::upload_bytes(table_, most) +
         Upload::room_for<uint32_t>(listed_.size());
}

size_t GpuMatches::upload_bytes() const {
  if (first_clauses_.bytes() != 0) return 0;
  return Upload::room_for<uint32_t>(table_.count + 1) +
         Upload::room_for<Clause>(table_.clause_count) +
         Upload::room_for<Interval>(table_.interval_count);
}

PredicateTable GpuMatches::table_in(Upload& upload) const {
  PredicateTable table = table_;
  const auto place = [&]<class T>(const T*& array, size_t count, const Allocation& own) {
    array = first_clauses_.bytes() != 0 ? own.data<T>() : upload.add(std::span(array, count));
  };
  place(table.first_clauses, table.count + 1, first_clauses_);
  place(table.clauses, table.clause_count, clauses_);
  place(table.intervals, table.interval_count, intervals_);
  return table;
}

MaskedLists::MaskedLists(Arena& arena, const SearchedLists& lists)
    : lists_(lists),
      upload_(arena, lists.unwritten_mask ? lists.unwritten_mask->matches.upload_bytes() : 0) {
  if (lists.unwritten_mask == nullptr) return;
  words_ = arena.take<uint64_t>(lists.unwritten_mask->words());
  lists.unwritten_mask->point_at(words_, lists_);
}

void MaskedLists::write(const Workspace& workspace) const {
  if (lists_.unwritten_mask != nullptr)
    lists_.unwritten_mask->write(workspace, upload_, words_, nullptr);
}

}  // namespace gpuann::cuda
