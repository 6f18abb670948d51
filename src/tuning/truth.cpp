// The rows pass through a flat table in rounds, so that the index need not fit in memory twice.
#include "src/tuning/truth.hpp"

#include <algorithm>

#include "src/base/quiet_call.hpp"
#include "src/filter/marks.hpp"
#include "src/search/hits.hpp"
#include "src/search/merge.hpp"
#include "src/table/flat_copy.hpp"

namespace gpuann {
namespace {

constexpr uint64_t kRoundsInScratchCap = 4;
constexpr uint64_t kBytesBesideVector = 64;  // its id and its place

std::vector<Location> allowed_locations(const Table& table, const Filter* filter,
                                        const Call& call) {
  Marks marks(table);
  if (filter != nullptr) {
    filter->mark(table, marks, call);
  } else {
    marks.allow_all(table);
  }
  marks.count();
  return marks.locations();
}

int64_t most_rows_in_round(const Table& table) {
  const uint64_t bytes = table.context().device(0).memory().scratch_cap / kRoundsInScratchCap;
  const uint64_t rows = bytes / (table.model()->vector_bytes() + kBytesBesideVector);
  return std::max<int64_t>(static_cast<int64_t>(rows), 1);
}

}  // namespace

std::vector<int64_t> find_true_ids(const Table& table, const Filter* filter, const Rows& queries,
                                   int64_t k, Call& call) {
  const Charge charge(table.context().host_meter(), table.rows() * sizeof(Location));
  const std::vector<Location> locations = allowed_locations(table, filter, call);

  Parts parts(2, queries.count, k);  // the best hits so far, and those of one round
  std::ranges::fill(parts.ids, kNoHit);
  for_each_piece(std::ssize(locations), most_rows_in_round(table), [&](Piece round) {
    call.report("finding true neighbours", round.start, std::ssize(locations));
    QuietCall quiet(call);
    flat_copy(table, rows_of(std::span(locations), round), quiet)
        ->search({queries, parts.part(1)}, {}, quiet);
    merge_parts(table.context(), table.model()->metric, parts, parts.part(0), quiet);
  });
  return {parts.ids.begin(), parts.ids.begin() + parts.offset(1, 0)};
}

}  // namespace gpuann
