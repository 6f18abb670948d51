// gpuann bench grid: one index on two devices, over batch sizes and probes.
#include <cmath>
#include <functional>
#include <optional>
#include <random>

#include "cli/bench/table.hpp"
#include "cli/commands/commands.hpp"
#include "cli/console.hpp"
#include "cli/files/write.hpp"
#include "cli/statistics.hpp"

namespace gpuann::cli {
namespace {

// Small batches are run over this many different queries, so that caches do not flatter them and
// a cell has enough hits to compare.
constexpr int64_t kQueriesPerCell = 256;
// A cell is run again until it has been timed for this long.
constexpr double kSecondsPerCell = 0.02;
// Each of two devices may differ from the reference in 0.5% of its hits.
constexpr double kLeastAgreement = 0.99;
constexpr double kLeastScalarAgreement = 0.9;  // each device rounds the queries in its own way
// Distances this close, relative to their size, are a tie that rounding may break either way.
constexpr float kTieTolerance = 1e-5F;

struct Measurement {
  Hits hits;
  double microseconds;  // per query, in the median call
};

struct GridCell {
  int32_t batch = 0;
  int32_t probes = 0;  // 0 for a flat index
  double microseconds = 0;
  double baseline_microseconds = 0;
  double agreement = 1;

  double speed_up() const { return baseline_microseconds / microseconds; }
};

struct Grid {
  std::string device;
  std::string baseline;  // empty if it is the same device, which is then measured once
  size_t columns = 0;
  std::vector<GridCell> cells;  // [batch][probes]
};

Vectors random_queries(int64_t count, int32_t dimension) {
  std::mt19937 generator(1);
  std::normal_distribution<float> normal;
  const auto values = std::make_shared<std::vector<float>>(count * dimension);
  for (float& value : *values) value = normal(generator);
  return {bytes_of(values), GPUANN_TYPE_F32, dimension, count};
}

// Repeats the queries until there are `count`.
Vectors cycled(const Vectors& queries, int64_t count) {
  if (queries.count >= count) return queries;
  const auto copies = std::make_shared<std::vector<char>>();
  for (int64_t have = 0; have < count; have += queries.count) {
    copies->insert(copies->end(), queries.bytes.view.begin(), queries.bytes.view.end());
  }
  Vectors all = queries;
  all.bytes = bytes_of(copies);
  all.count *= copies->size() / queries.bytes.view.size();
  return all;
}

Vectors query_pool(const BenchGridCommand& command, int32_t dimension) {
  const int64_t count = std::max<int64_t>(
      kQueriesPerCell, *std::max_element(command.batches.begin(), command.batches.end()));
  if (command.queries.path.empty()) return random_queries(count, dimension);
  const Vectors queries = read_queries(command.queries, dimension);
  if (queries.count == 0) fail(command.queries.name(), ": it holds no queries");
  return cycled(queries, count);
}

Measurement measure(const BenchGridCommand& command, const Index& index, const Vectors& pool,
                    const GridCell& cell) {
  gpuann_search_options options = command.options;
  options.probes = cell.probes;
  const int64_t calls = std::max<int64_t>(1, kQueriesPerCell / cell.batch);
  Hits hits(calls * cell.batch, command.k);
  const auto time_call = [&](int64_t call) {
    const int64_t first = call % calls * cell.batch;
    const Vectors queries = pool.slice(first, cell.batch);
    const Stopwatch watch;
    index.search(queries, options, hits, first, nullptr);
    return watch.seconds();
  };

  time_call(calls - 1);  // warms up
  std::vector<double> seconds;
  const Stopwatch watch;
  for (int64_t call = 0; call < calls || watch.seconds() < kSecondsPerCell; ++call) {
    seconds.push_back(time_call(call));
  }
  return {std::move(hits), 1e6 * median(seconds) / cell.batch};
}

// The share of hits that the baseline also returns, or that tie with its last.
double agreement(const Hits& hits, const Hits& baseline) {
  int64_t total = 0;
  int64_t agreed = 0;
  for (int64_t query = 0; query < hits.queries(); ++query) {
    total += std::max(hits.counts[query], baseline.counts[query]);
    if (baseline.counts[query] == 0) continue;
    const IdSet expected(baseline.ids_of(query));
    const int64_t first = query * hits.k;
    const float last = baseline.distances[first + baseline.counts[query] - 1];
    for (int64_t slot = first; slot < first + hits.counts[query]; ++slot) {
      agreed += expected.contains(hits.ids[slot]) ||
                std::abs(hits.distances[slot] - last) <= kTieTolerance * std::abs(last);
    }
  }
  return total == 0 ? 1 : static_cast<double>(agreed) / total;
}

Grid measure_grid(const BenchGridCommand& command, const Index& index,
                  const std::optional<Index>& baseline) {
  const Vectors pool = query_pool(command, index.info().dimension);
  const bool is_flat = index.options().kind == GPUANN_KIND_FLAT;
  const std::vector<int32_t> probe_counts = is_flat ? std::vector{0} : command.probes;
  Grid grid;
  grid.columns = probe_counts.size();
  ProgressBar bar;
  for (const int32_t batch : command.batches) {
    for (const int32_t probes : probe_counts) {
      bar.show("measuring", grid.cells.size(), command.batches.size() * grid.columns);
      GridCell& cell = grid.cells.emplace_back(GridCell{batch, probes});
      const Measurement measured = measure(command, index, pool, cell);
      cell.microseconds = measured.microseconds;
      if (!baseline) continue;
      const Measurement expected = measure(command, *baseline, pool, cell);
      cell.baseline_microseconds = expected.microseconds;
      cell.agreement = agreement(measured.hits, expected.hits);
    }
  }
  return grid;
}

std::string probes_label(const GridCell& cell) {
  return cell.probes > 0 ? text(cell.probes) : "all";
}

std::string table(const Grid& grid, std::string_view title,
                  const std::function<double(const GridCell&)>& value) {
  std::vector<TableRow> rows = {{"batch \\ probes"}};
  for (size_t place = 0; place < grid.cells.size(); ++place) {
    const GridCell& cell = grid.cells[place];
    if (place < grid.columns) rows.front().push_back(probes_label(cell));
    if (place % grid.columns == 0) rows.push_back({text(cell.batch)});
    rows.back().push_back(decimal(value(cell), value(cell) < 10 ? 3 : 1));
  }
  return text(title, '\n', format_table(rows));
}

std::string tables(const Grid& grid) {
  std::string on_device =
      table(grid, "Microseconds per query on " + grid.device, &GridCell::microseconds);
  if (grid.baseline.empty()) return on_device;
  return text(
      table(grid, text("Speed-up of ", grid.device, " over ", grid.baseline), &GridCell::speed_up),
      '\n', on_device, '\n',
      table(grid, "Microseconds per query on " + grid.baseline, &GridCell::baseline_microseconds));
}

std::string csv(const Grid& grid) {
  std::string lines = "batch,probes,device_us,baseline_us,speed_up,agreement\n";
  for (const GridCell& cell : grid.cells) {
    lines += text(cell.batch, ',', probes_label(cell), ',', cell.microseconds, ',');
    lines += grid.baseline.empty() ? ",,\n"
                                   : text(cell.baseline_microseconds, ',', cell.speed_up(), ',',
                                          cell.agreement, '\n');
  }
  return lines;
}

// Fails if the devices disagree.
std::string verdict(const Grid& grid, const gpuann_index_options& options) {
  if (grid.baseline.empty()) return "the device is also the baseline, so nothing is compared";
  const GridCell& worst = *std::ranges::min_element(grid.cells, {}, &GridCell::agreement);
  const std::string share = text(decimal(100 * worst.agreement, 2), "% of hits");
  if (worst.agreement < (options.components != 0 ? kLeastScalarAgreement : kLeastAgreement)) {
    fail(grid.device, " and ", grid.baseline, " agree on only ", share, " at batch ", worst.batch,
         ", probes ", probes_label(worst));
  }
  return text("agreement: at least ", share, " in every cell");
}

}  // namespace

void run(const BenchGridCommand& command) {
  const bool csv_to_file = !command.csv.empty() && command.csv != "-";
  if (csv_to_file) check_output(command.csv, {command.index, command.queries.path});
  const Context context(command.context);
  const Context baseline_context({command.baseline, command.context.options});
  const std::string device = context.info().devices;
  const std::string baseline_device = baseline_context.info().devices;

  const Index index = Index::load(context, command.index, command.placement);
  std::optional<Index> baseline;
  if (baseline_device != device) {
    baseline = Index::load(baseline_context, command.index, command.placement);
  }
  Grid grid = measure_grid(command, index, baseline);
  grid.device = device;
  if (baseline) grid.baseline = baseline_device;

  if (csv_to_file) concerning(command.csv, [&] { replace_file(command.csv, csv(grid)); });
  print(command.csv == "-" ? csv(grid) : tables(grid));
  const std::string agreed = verdict(grid, index.options());
  note(text("device: ", context.description()));
  if (baseline_context.description() != context.description()) {
    note(text("baseline: ", baseline_context.description()));
  }
  note(text("index: ", index.description()));
  if (command.queries.path.empty()) note("the queries are random; --queries gives truer figures");
  note(agreed);
}

}  // namespace gpuann::cli
