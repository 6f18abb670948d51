#include "cli/command_line.hpp"

#include <memory>

#include "cli/commands/commands.hpp"
#include "cli/console.hpp"
#include "cli/flags.hpp"

namespace gpuann::cli {
namespace {

CLI::Option* declare(Flags& flags, ContextSettings& context) {
  CLI::Option* device =
      flags.string("--device", "DEVICES", context.devices,
                   text("auto, cpu, cpu:reference, cuda[:N], or several joined by commas (",
                        context.devices, ")"));
  flags.number("--threads", context.options.threads, "most threads to use (all processors)");
  flags.number<int32_t>("--scratch-mib", "cap on each device's scratch memory", 16,
                        std::numeric_limits<int32_t>::max(),
                        [&context](uint64_t mib) { context.options.scratch_bytes = mib << 20; });
  return device;
}

// The options that an index is saved with, and that loading may change.
void declare_placement(Flags& flags, gpuann_index_options& options) {
  flags.choice("--scoring", options.scoring_type, kPrecisions, "precision of the scores of codes");
  flags.choice("--precomputed-terms", options.precomputed_terms, kSwitch,
               "4 bytes a row that speed up small batches");
  flags.choice("--id-storage", options.id_storage, kIdStorages,
               "ids on the device in 64 or 32 bits, or on the host");
  flags.choice("--vector-storage", options.vector_storage, kVectorStorages,
               "where stored vectors are kept");
  flags.choice("--distribution", options.distribution, kDistributions,
               "how several devices share the index");
}

CLI::Option* declare_rerank(Flags& flags, int32_t& rerank) {
  return flags.number<int32_t>(
      "--rerank", "candidates to re-rank from the stored vectors; 0 for none", 0, limits().max_k,
      [&rerank](int32_t depth) { rerank = depth == 0 ? GPUANN_OFF : depth; });
}

void declare_scan(Flags& flags, int32_t& scan) {
  flags.choice("--scan", scan, kScans, "the GPU scan to use wherever it can run");
}

// A search keeps to a recall, or to probes that are given or tuned. Gives the flag for tuning.
template <class Options>
CLI::Option* declare_effort(Flags& flags, Options& options, double& target_recall) {
  CLI::Option* recall =
      flags.share("--recall", options.recall, "share of the true neighbours to find (0.95)");
  CLI::Option* probes =
      flags.number("--probes", options.probes, "lists to scan, whatever the recall")
          ->excludes(recall);
  CLI::Option* rerank = declare_rerank(flags, options.rerank);
  return flags.share("--target-recall", target_recall, "tune those two for the queries given")
      ->excludes(recall, probes, rerank);
}

void declare_tuning(Flags& flags, BuildCommand& command) {
  CLI::Option* target = declare_effort(flags, command.options, command.target.recall);
  flags.number("-k", command.target.k, "neighbours to tune for (10)", 1, limits().max_k - 1)
      ->needs(target);
  flags.number("--batch", command.target.batch, "queries in a call, to tune for (1000)")
      ->needs(target);
  flags.source("--queries", command.queries, "queries to tune on; with none, it acts as --recall")
      ->needs(target);
}

void declare(Flags& flags, QuerySettings& query) {
  flags.source("QUERIES", query.queries, "a file of vectors; - is standard input")->required();
  flags.number("-k", query.k, "neighbours to find for each query", 1, limits().max_k)->required();
  flags.source("--truth", query.truth, "the true neighbours' ids, to report recall");
  flags.path("--ids-out", query.ids_output, "also write the ids: .npy, .ivecs or .ibin");
  flags.path("--distances-out", query.distances_output,
             "also write the distances: .npy, .fvecs or .fbin");
  flags.number("--repeat", query.repeat, "search N more times, and report their median time", 0,
               1'000'000);
  flags.flag("--stages", query.stages, "report the GPU's time by stage");
}

void declare(Flags& flags, BuildCommand& command) {
  gpuann_index_options& options = command.options;
  flags.source("BASE", command.base, "a file of vectors; - is standard input")->required();
  flags.path("-o,--output", command.output, "the index file to write")->required();
  flags.choice("--metric", options.metric, kMetrics, "the distance (l2)");
  flags.choice("--kind", options.kind, kKinds, "the index (auto, or ivf-pq beside a flag of PQ)");
  flags.number("--lists", options.lists, "inverted lists (by the rows)", 1, limits().max_lists);
  flags.choice("--second-list", options.second_list, kSwitch,
               "keep each row in two lists (by the kind)");
  flags.number("--components", options.components,
               "principal components in a scalar code (by the data)", 1, limits().max_dimension);
  flags.number("--subquantizers", options.subquantizers, "parts of a PQ code (by the dimension)", 1,
               limits().max_dimension);
  flags.number("--bits", options.bits, "bits of each component (by the data) or part (8)", 1, 8);
  CLI::Option* refine = flags.flag("--refine", options.refine, GPUANN_ON,
                                   "store the vectors, and re-rank (the default)");
  flags
      .flag("--no-refine", options.refine, GPUANN_OFF, "store codes alone, and measure the recall")
      ->excludes(refine);
  flags.choice("--vector-type", options.vector_type, kVectorTypes, "of stored vectors (fp32)");
  flags.choice("--rotation", options.rotation, kSwitch, "learn a rotation, OPQ (where it pays)");
  declare_tuning(flags, command);
  flags.source("--row-ids", command.row_ids, "an id for each vector (its row number)");
  flags.number("--expected-rows", options.expected_rows, "the rows to size the lists for");
  flags.number("--seed", options.seed, "seeds the training (0)", 0);
  declare_placement(flags, options);
  declare(flags, command.context);
}

void declare(Flags& flags, SearchCommand& command) {
  flags.path("INDEX", command.index, "a gpuann or Faiss index file")->required();
  declare(flags, command.query);
  declare_effort(flags, command.options, command.target_recall);
  flags.flag("--report", command.query.report, "report the probes, and rows scanned and re-ranked");
  declare_scan(flags, command.options.scan);
  declare_placement(flags, command.placement);
  declare(flags, command.context);
}

void declare(Flags& flags, KnnCommand& command) {
  flags.source("BASE", command.base, "a file of vectors; - is standard input")->required();
  declare(flags, command.query);
  flags.choice("--metric", command.metric, kMetrics, "the distance (l2)");
  declare(flags, command.context);
}

void declare(Flags& flags, InfoCommand& command) {
  flags.path("INDEX", command.index, "a gpuann or Faiss index file");
  declare(flags, command.context);
}

void declare(Flags& flags, ConvertCommand& command) {
  flags.path("IN", command.input, "a gpuann or Faiss index file")->required();
  flags.path("OUT", command.output, "the index file to write")->required();
  flags.choice("--to", command.format, kFormats, "the format to write")->required();
}

void declare(Flags& flags, BenchGridCommand& command) {
  flags.path("INDEX", command.index, "a gpuann or Faiss index file")->required();
  flags.source("--queries", command.queries, "real queries (random ones)");
  flags.number("-k", command.k, "neighbours to find for each query (10)", 1, limits().max_k);
  flags.numbers("--batches", command.batches, "queries in a call (1,4,16,...,16384)");
  flags.numbers("--probes", command.probes, "lists to scan (1,4,8,16,...,256)");
  flags.path("--csv", command.csv, "also write the figures as CSV; - prints that alone");
  declare_rerank(flags, command.options.rerank);
  declare_scan(flags, command.options.scan);
  declare_placement(flags, command.placement);
  CLI::Option* device = declare(flags, command.context);
  const auto use_gpus = [&devices = command.context.devices](int32_t count) {
    devices = "cuda:0";
    for (int32_t gpu = 1; gpu < count; ++gpu) devices += text(",cuda:", gpu);
  };
  flags.number<int32_t>("--gpus", "use the first N GPUs", 1, limits().max_devices, use_gpus)
      ->excludes(device);
  flags.string("--baseline", "DEVICES", command.baseline, "what to compare with (cpu)");
}

void declare(Flags& flags, BenchSelectCommand& command) {
  flags.number("--rows", command.rows, "rows of the matrix (10000)");
  flags.number("--columns", command.columns, "columns of the matrix (40000)");
  CLI::Option* k = flags.number("-k", command.k, "elements to select from each row (100)");
  flags.flag("--sweep", command.sweep, "take each power of two to 1024 as k")->excludes(k);
  flags.choice("--direction", command.options.direction, kDirections, "what to select (smallest)");
  flags.choice("--method", command.options.method, kSelectMethods,
               "the GPU kernel to use wherever it can run");
  flags.number("--iterations", command.iterations, "timed calls, after one to warm up (10)");
  declare(flags, command.context);
}

template <class Command>
void add_command(CLI::App& parent, const std::string& name, const std::string& summary) {
  const auto command = std::make_shared<Command>();
  CLI::App* app = parent.add_subcommand(name, summary);
  Flags flags(app);
  declare(flags, *command);
  app->callback([command, flags] {
    flags.settle_sources();
    run(*command);
  });
}

// With CLI11's own requirement of a command, a misspelt one would not be named.
void require_command(CLI::App& app, const std::string& choices) {
  app.callback([&app, choices] {
    if (app.get_subcommands().empty()) throw UsageError("name a command: " + choices);
  });
}

}  // namespace

void parse_and_run(int argc, char** argv) {
  CLI::App app("Vector search on NVIDIA GPUs and on the CPU. Defaults are in brackets.", "gpuann");
  app.set_version_flag("--version", text("gpuann ", gpuann_version()));
  app.require_subcommand(0, 1);
  add_command<BuildCommand>(app, "build", "Build an index from a file of vectors");
  add_command<SearchCommand>(app, "search", "Find the nearest rows of an index");
  add_command<KnnCommand>(app, "knn", "Find the exact nearest rows of a file of vectors");
  add_command<InfoCommand>(app, "info", "Describe an index, or the library and its devices");
  add_command<ConvertCommand>(app, "convert", "Write an index in gpuann's or Faiss's format");
  require_command(app, "build, search, knn, info, convert or bench; --help describes them");

  CLI::App& bench = *app.add_subcommand("bench", "Run a benchmark: grid or select");
  add_command<BenchGridCommand>(bench, "grid", "Time an index on the GPU and the CPU");
  add_command<BenchSelectCommand>(bench, "select", "Time k-selection");
  require_command(bench, "bench grid or bench select");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {  // for help or the version
    std::ostringstream answer;
    app.exit(request, answer);
    print(answer.str());
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
}

}  // namespace gpuann::cli
