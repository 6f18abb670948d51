#include "cli/commands/inputs.hpp"

#include <algorithm>
#include <utility>

#include "cli/console.hpp"
#include "cli/names.hpp"
#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

// The library would refuse the same ids, but only after training, and it knows of no files.
void check_ids(const std::vector<int64_t>& ids, const gpuann_index_options& options) {
  for (size_t row = 0; row < ids.size(); ++row) {
    const int64_t id = ids[row];
    if (id < 0) fail("id ", id, " of row ", row, " is negative, but ids must be 0 or more");
    if (options.id_storage == GPUANN_IDS_DEVICE_32 && !std::in_range<uint32_t>(id)) {
      fail("id ", id, " of row ", row, " does not fit in the 32 bits of --id-storage");
    }
  }
  if (std::ranges::adjacent_find(ids, std::greater_equal()) == ids.end()) return;
  std::vector<int64_t> sorted = ids;
  std::ranges::sort(sorted);
  const auto twice = std::ranges::adjacent_find(sorted);
  if (twice == sorted.end()) return;
  const auto first = std::ranges::find(ids, *twice);
  fail("id ", *twice, " is repeated, in rows ", first - ids.begin(), " and ",
       std::find(first + 1, ids.end(), *twice) - ids.begin());
}

}  // namespace

int32_t metric_for(int32_t given, const Vectors& base, const Source& source) {
  // ann-benchmarks' words. Between vectors of 0 and 1, the squared distance is Hamming's.
  constexpr Name kDistances[] = {
      {"", GPUANN_METRIC_L2},
      {"euclidean", GPUANN_METRIC_L2},
      {"hamming", GPUANN_METRIC_L2},
      {"angular", GPUANN_METRIC_COSINE},
      {"dot", GPUANN_METRIC_INNER_PRODUCT},
  };
  if (given != 0) return given;
  for (const std::span<const Name> names : {std::span<const Name>(kDistances), {kMetrics}}) {
    const auto known = std::ranges::find(names, base.distance, &Name::word);
    if (known != names.end()) return known->value;
  }
  fail(source.name(), ": its distance is ", excerpt(base.distance),
       ", which gpuann lacks; choose one with --metric");
}

std::vector<int64_t> read_row_ids(const Source& source, uint64_t vectors,
                                  const gpuann_index_options& options) {
  if (source.path.empty()) return {};
  IdMatrix matrix = read_ids(source, [&](uint64_t rows, uint64_t columns) {
    if (rows <= vectors / columns) return;
    fail("it holds ", rows, " x ", columns, " ids, but there are ", vectors, " vectors");
  });
  concerning(source.name(), [&] {
    if (matrix.ids.size() != vectors) {
      fail("it holds ", matrix.ids.size(), " ids, but there are ", vectors, " vectors");
    }
    check_ids(matrix.ids, options);
  });
  return std::move(matrix.ids);
}

void note_remark(const Vectors& vectors) {
  if (!vectors.remark.empty()) note(vectors.remark);
}

}  // namespace gpuann::cli
