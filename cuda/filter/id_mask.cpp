#include "cuda/filter/id_mask.hpp"

#include <algorithm>
#include <bit>

#include "cuda/pages/gather.hpp"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {

IdMask::IdMask(Heap& heap, const PagedLists& lists)
    : charge_(heap.host, lists.statistics().lists * sizeof(Seen)),
      seen_(lists.statistics().lists),
      words_(heap, lists.directory_entries()),
      excluded_(heap, round_up(seen_.size(), size_t{8})) {
  for (size_t list = 0; list < excluded_.size(); ++list) excluded_.change(list) = 1;
}

void IdMask::take_list(uint32_t list, uint32_t first_entry, const AllowedRows& allowed) {
  Seen now{first_entry};
  size_t entry = first_entry;
  for (uint32_t i = allowed.first_words[list]; i < allowed.first_words[list + 1]; ++i, ++entry) {
    if (words_[entry] != allowed.words[i]) words_.change(entry) = allowed.words[i];
    now.rows += std::popcount(allowed.words[i]);
  }
  rows += int64_t{now.rows} - seen_[list].rows;
  seen_[list] = now;

  const bool probed = allowed.counts[list] != 0;
  if (probed == (excluded_[list] == 0)) return;
  excluded_.change(list) = probed ? 0 : 1;
  probed_lists += probed ? 1 : -1;
}

void IdMask::refresh(Workspace& workspace, const PagedLists& lists, const AllowedRows& allowed,
                     std::span<const uint32_t> changed) {
  Heap& heap = workspace.gpu().heap();
  const bool resized = words_.size() != lists.directory_entries();
  if (resized) words_ = Mirror<uint64_t>(heap, lists.directory_entries());

  // A list that has not changed may yet have moved in the directory.
  for (uint32_t list = 0; list < seen_.size(); ++list) {
    const uint32_t first = lists.head(list).first;
    if (resized || first != seen_[list].first_entry) take_list(list, first, allowed);
  }
  for (const uint32_t list : changed) take_list(list, lists.head(list).first, allowed);

  judge_evenness(lists, [&](uint32_t list) { return seen_[list].rows; });

  const int64_t distinct = rows / lists.layout().copies;
  const size_t bytes = (distinct + 1) * sizeof(uint32_t);
  if (distinct == 0 || distinct > tuning::kMostKeptPositions) {
    positions_ = {};
  } else if (bytes > positions_.bytes()) {
    positions_ = Allocation(heap, std::bit_ceil(bytes));
  }

  words_.flush(workspace);
  excluded_.flush(workspace);
  if (positions_.bytes() != 0)
    gather_positions(workspace, SearchedLists::of(lists, this), positions_.data<uint32_t>());
  workspace.finish();
}

void IdMask::point(SearchedLists& lists) const {
  lists.pages.allowed = words_.on_gpu();
  lists.excluded = probed_lists < lists.statistics.lists ? excluded_.on_gpu() : nullptr;
  lists.positions = positions_.data<uint32_t>();
}

}  // namespace gpuann::cuda
