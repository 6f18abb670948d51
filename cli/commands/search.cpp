// gpuann search and gpuann knn, which differ only in the call that finds the hits.
#include <charconv>
#include <functional>
#include <limits>
#include <optional>
#include <utility>

#include "cli/commands/commands.hpp"
#include "cli/commands/inputs.hpp"
#include "cli/console.hpp"
#include "cli/files/write.hpp"
#include "cli/names.hpp"
#include "cli/statistics.hpp"

namespace gpuann::cli {
namespace {

using FindHits = std::function<void(const Vectors& queries, Hits&, const gpuann_call_options*)>;

void check_outputs(const QuerySettings& settings, const std::string& source) {
  const std::string& ids = settings.ids_output;
  const std::string& distances = settings.distances_output;
  const std::string& queries = settings.queries.path;
  const std::string& truth = settings.truth.path;
  if (!ids.empty()) check_ids_output(ids, {source, queries, truth, distances});
  if (!distances.empty()) check_distances_output(distances, {source, queries, truth});
}

std::optional<IdMatrix> read_truth(const QuerySettings& settings, int64_t queries) {
  if (settings.truth.path.empty()) return {};
  const auto mismatch = [&](uint64_t rows) {
    return text("the truth has ", counted(rows, "row", "rows"), ", for ",
                counted(queries, "query", "queries"));
  };
  IdMatrix truth = read_ids(settings.truth, [&](uint64_t rows, uint64_t) {
    if (std::cmp_greater(rows, queries)) fail(mismatch(rows));
  });
  if (truth.rows != queries) fail(settings.truth.name(), ": ", mismatch(truth.rows));
  if (truth.columns < settings.k) {
    fail(settings.truth.name(), ": the truth has ",
         counted(truth.columns, "neighbour", "neighbours"), " for each query, and k is ",
         settings.k);
  }
  return truth;
}

// The share of each query's first k true neighbours that were found. Negative ids are padding.
double recall(const Hits& hits, const IdMatrix& truth) {
  int64_t wanted = 0;
  int64_t found = 0;
  for (int64_t query = 0; query < hits.queries(); ++query) {
    const IdSet returned(hits.ids_of(query));
    for (const int64_t id : truth.row(query).first(hits.k)) {
      wanted += id >= 0;
      found += returned.contains(id);
    }
  }
  return wanted == 0 ? 1 : static_cast<double>(found) / wanted;
}

template <class Number, class... Format>
void append(std::string& line, Number number, char separator, Format... format) {
  char digits[32];
  line.append(digits, std::to_chars(std::begin(digits), std::end(digits), number, format...).ptr);
  line += separator;
}

void print_hits(const Hits& hits) {
  constexpr size_t kBufferBytes = 1 << 16;
  constexpr int kAllDigits = std::numeric_limits<float>::max_digits10;
  std::string lines;
  for (int64_t query = 0; query < hits.queries(); ++query) {
    for (int64_t rank = 0; rank < hits.counts[query]; ++rank) {
      const int64_t slot = query * hits.k + rank;
      append(lines, query, '\t');
      append(lines, rank, '\t');
      append(lines, hits.ids[slot], '\t');
      append(lines, hits.distances[slot], '\n', std::chars_format::general, kAllDigits);
    }
    if (lines.size() < kBufferBytes) continue;
    print(lines);
    lines.clear();
  }
  print(lines);
}

void note_unanswered(const Hits& hits) {
  const auto first = std::find(hits.counts.begin(), hits.counts.end(), 0);
  if (first == hits.counts.end()) return;
  note(text("no hits for ", counted(std::count(first, hits.counts.end(), 0), "query", "queries"),
            ", first for query ", first - hits.counts.begin(),
            ": it is not finite, is too large or is zero under cosine, or there are no rows"));
}

void note_stages(const gpuann_timings& timings) {
  std::string line = "GPU ms:";
  for (const Name& stage : kStages) {
    line += text(' ', stage.word, ' ', decimal(1e3 * timings.gpu_seconds[stage.value], 3));
  }
  note(line);
}

void note_work(const gpuann_search_report& report, int64_t queries) {
  const auto mean = [&](int64_t total) {
    return decimal(static_cast<double>(total) / std::max<int64_t>(queries, 1), 1);
  };
  note(text("per query: ", mean(report.probes), " probes, ", mean(report.rows_scanned),
            " rows scanned, ", mean(report.rows_reranked), " rows re-ranked"));
  note(text("exact scans: ", report.exact_scans));
}

// Seconds for one run: the only one, or the median of the repeats that follow it.
double time_runs(const QuerySettings& settings, const FindHits& find, const Vectors& queries,
                 Hits& hits, gpuann_timings* timings, gpuann_search_report* report) {
  ProgressBar bar;
  gpuann_call_options call = *bar.call();
  call.timings = timings;
  call.report = report;
  std::vector<double> seconds;
  for (int32_t run = 0; run <= settings.repeat; ++run) {
    const Stopwatch watch;
    find(queries, hits, &call);
    if (run > 0 || settings.repeat == 0) seconds.push_back(watch.seconds());
  }
  return median(seconds);
}

struct Questions {
  Questions(const QuerySettings& settings, int32_t dimension)
      : queries(read_queries(settings.queries, dimension)),
        truth(read_truth(settings, queries.count)) {}

  Vectors queries;
  std::optional<IdMatrix> truth;
};

// Gives a line that describes the result.
std::string tune_for(const SearchCommand& command, const Index& index, const Questions& questions) {
  const auto& [queries, truth] = questions;
  if (!truth && index.info().vector_bytes == 0) {
    fail("--target-recall needs --truth, since the index stores no vectors");
  }
  const int64_t k = command.query.k;
  return tune(index, sample_of(queries, truth ? &*truth : nullptr, k),
              {command.target_recall, k, queries.count});
}

void answer(const QuerySettings& settings, const Context& context, const Questions& questions,
            const FindHits& find) {
  const auto& [queries, truth] = questions;
  Hits hits(queries.count, settings.k);
  auto timings = sized<gpuann_timings>();
  auto report = sized<gpuann_search_report>();
  const double seconds =
      time_runs(settings, find, queries, hits, settings.stages ? &timings : nullptr,
                settings.report ? &report : nullptr);

  // The files come first, since a reader of standard output such as `head` may end the process.
  if (!settings.ids_output.empty()) write_ids(settings.ids_output, hits.ids, hits.k);
  if (!settings.distances_output.empty()) {
    write_distances(settings.distances_output, hits.distances, hits.k);
  }
  print_hits(hits);

  note_remark(queries);
  note_unanswered(hits);
  note(text("device: ", context.description()));
  note(text("search: ", counted(queries.count, "query", "queries"), " in ",
            decimal(1e3 * seconds, 3), " ms, ", decimal(queries.count / seconds, 0),
            " queries per second"));
  if (settings.stages) note_stages(timings);
  if (settings.report) note_work(report, queries.count);
  if (truth) note(text("recall@", hits.k, ": ", decimal(recall(hits, *truth), 4)));
}

}  // namespace

void run(const SearchCommand& command) {
  if (command.target_recall > 0 && command.query.k == limits().max_k) {
    throw UsageError(text("--target-recall needs a k below ", command.query.k));
  }
  check_outputs(command.query, command.index);
  const Context context(command.context);
  const Index index = Index::load(context, command.index, command.placement);
  const Questions questions(command.query, index.info().dimension);
  const std::string tuned = command.target_recall > 0 ? tune_for(command, index, questions) : "";
  answer(command.query, context, questions,
         [&](const Vectors& queries, Hits& hits, const gpuann_call_options* call) {
           index.search(queries, command.options, hits, 0, call);
         });
  if (!tuned.empty()) note(tuned);
}

void run(const KnnCommand& command) {
  check_outputs(command.query, command.base.path);
  const Context context(command.context);
  const Vectors base = read_base(command.base);
  const int32_t metric = metric_for(command.metric, base, command.base);
  answer(command.query, context, Questions(command.query, base.dimension),
         [&](const Vectors& queries, Hits& hits, const gpuann_call_options* call) {
           concerning(command.base.name(), [&] { context.knn(metric, base, queries, hits, call); });
         });
  note_remark(base);
}

}  // namespace gpuann::cli
