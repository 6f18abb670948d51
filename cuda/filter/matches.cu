#include "cuda/filter/matches.hpp"

#include <algorithm>
#include <utility>

#include "cuda/device/warp.cuh"
#include "cuda/filter/predicate_index.hpp"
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

  void write(const Workspace& workspace, Upload upload, uint64_t* place) const;

  const GpuMatches& matches;
  uint32_t predicate;
  Allocation memory;  // empty unless it is large
};

namespace {

constexpr size_t kMostUploadedTableBytes = size_t{1} << 20;

// A warp for each entry of the directory.
__global__ void mark_passing_rows(const Pages pages, uint32_t entries, const PredicateTable table,
                                  uint32_t predicate, uint64_t* words, uint8_t* excluded) {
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
  uint8_t& of_list = excluded[pages.entries[entry].list];
  if (rows != 0 && of_list != 0) of_list = 0;
}

}  // namespace

void PredicateMask::write(const Workspace& workspace, Upload upload, uint64_t* place) const {
  const SearchedLists& lists = matches.lists();
  const PredicateTable table = matches.table_in(upload);
  check(cudaMemsetAsync(excluded_in(place), 1, excluded_bytes(), workspace.stream()));
  upload.send(workspace);
  launch_pdl(mark_passing_rows, warp_each(lists.entries), workspace, lists.pages, lists.entries,
             table, predicate, place, excluded_in(place));
}

GpuMatches::GpuMatches(Gpu& gpu, const SearchedLists& lists, const PredicateTable& table,
                       Call& call)
    : gpu_(gpu), lists_(lists), table_(table), counts_(table.count) {
  Workspace workspace(gpu, call);
  if (upload_bytes() > kMostUploadedTableBytes) {
    first_clauses_ = workspace.upload(std::span(table.first_clauses, table.count + 1));
    clauses_ = workspace.upload(std::span(table.clauses, table.clause_count));
    intervals_ = workspace.upload(std::span(table.intervals, table.interval_count));
  }
  if (lists.allowed_rows > 0) count(workspace);
}

void GpuMatches::count(Workspace& workspace) {
  const size_t bytes = upload_bytes() + PredicateIndex::upload_bytes(table_, table_.count) +
                       Upload::room_for<uint32_t>(PredicateIndex::capacity(table_, table_.count));
  const Upload room = workspace.divide_scratch([&](Arena& arena) { return Upload(arena, bytes); });
  PredicateIndex index(table_, table_.count);
  for (uint32_t next = 0; next < table_.count;) {
    workspace.checkpoint();
    const uint32_t first = next;
    while (next < table_.count && index.add(next)) ++next;
    const std::span counts = std::span(counts_).subspan(first, next - first);
    Upload upload = room;
    const PredicateIndex::View view = index.move_to(upload, table_in(upload));
    uint32_t* const on_gpu = upload.add(counts);
    workspace.begin(Stage::coarse);
    upload.send(workspace);
    count_matches(workspace, lists_, view, on_gpu);
    const uint32_t* const fetched = upload.fetch(workspace, on_gpu, counts.size());
    workspace.finish();
    std::copy_n(fetched, counts.size(), counts.begin());
  }
  largest_count_ = std::ranges::max(counts_);
}

std::unique_ptr<Mask> GpuMatches::make_mask(uint32_t predicate, Call& call) const {
  auto mask = std::make_unique<PredicateMask>(*this, predicate);
  if (mask->words() * sizeof(uint64_t) > gpu_.scratch_cap() / 8)
    mask->memory = Allocation(gpu_.heap(), mask->words() * sizeof(uint64_t));
  auto* const own = mask->memory.data<uint64_t>();
  std::vector<uint8_t> excluded(lists_.statistics.lists);

  Workspace workspace(gpu_, call);
  const auto [upload, place] = workspace.divide_scratch([&](Arena& arena) {
    return std::pair{Upload(arena, upload_bytes()),
                     own != nullptr ? own : arena.take<uint64_t>(mask->words())};
  });
  workspace.begin(Stage::coarse);
  mask->write(workspace, upload, place);
  workspace.copy(excluded.data(), mask->excluded_in(place), excluded.size());
  workspace.finish();
  mask->probed_lists = std::ranges::count(excluded, 0);
  return mask;
}

// Its searches write it again.
double GpuMatches::mask_seconds() const {
  return tuning::kMaskStartSeconds + 2 * tuning::attribute_pass_seconds(lists_.statistics.rows);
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
  if (lists_.unwritten_mask != nullptr) lists_.unwritten_mask->write(workspace, upload_, words_);
}

}  // namespace gpuann::cuda
