// gpuann build
#include "cli/commands/commands.hpp"
#include "cli/commands/held_out.hpp"
#include "cli/commands/inputs.hpp"
#include "cli/console.hpp"
#include "cli/files/write.hpp"

namespace gpuann::cli {
namespace {

int64_t most_rows(const Context& context, const gpuann_index_options& options) {
  const bool sharded = options.distribution == GPUANN_DISTRIBUTION_SHARDS;
  return limits().max_rows * (sharded ? context.info().device_count : 1);
}

gpuann_index_options as_flat(gpuann_index_options options) {
  options.kind = GPUANN_KIND_FLAT;
  return options;
}

double train(const Index& index, const Vectors& base) {
  ProgressBar bar;
  const Stopwatch watch;
  check(gpuann_index_train, index.handle(), base.data(), base.type, base.count, bar.call());
  return watch.seconds();
}

double add(const Index& index, const Vectors& base, const std::vector<int64_t>& ids) {
  ProgressBar bar;
  const Stopwatch watch;
  check(gpuann_index_add, index.handle(), base.data(), base.type, base.count,
        ids.empty() ? nullptr : ids.data(), bar.call());
  return watch.seconds();
}

// Fewer rows get an exact index. So any that `convert` meets has enough to be trained for Faiss.
constexpr int64_t kFewestRowsForAuto = 256;

// A flag that only PQ has a use for asks for PQ. So does --bits, unless --components is given.
int32_t default_kind(const gpuann_index_options& given) {
  const bool pq = given.subquantizers != 0 || given.rotation != 0 || given.bits != 0;
  if (given.subquantizers != 0 && given.components != 0) {
    throw UsageError("--subquantizers is for PQ codes, and --components for scalar ones");
  }
  return pq && given.components == 0 ? GPUANN_KIND_IVF_PQ : GPUANN_KIND_AUTO;
}

// Stored rows are no guide to the probes that real queries need, so a target with no queries to
// tune on is left to each search.
gpuann_index_options options_of(const BuildCommand& command) {
  gpuann_index_options options = command.options;
  if (options.kind == 0) options.kind = default_kind(options);
  if (options.kind == GPUANN_KIND_IVF_PQ && options.bits != 0 && options.bits < 4) {
    throw UsageError(text("--bits is ", options.bits,
                          ", but PQ takes 4 to 8; for scalar codes, add --kind auto"));
  }
  if (options.refine == 0) options.refine = GPUANN_ON;
  if (command.target.recall == 0 || !command.queries.path.empty()) return options;
  if (options.refine == GPUANN_OFF && options.kind != GPUANN_KIND_FLAT) {
    throw UsageError("--target-recall needs --queries beside --no-refine");
  }
  options.recall = command.target.recall;
  return options;
}

TuningSample read_sample(const BuildCommand& command, int32_t dimension) {
  if (command.queries.path.empty()) return {};
  return sample_of(read_queries(command.queries, dimension), nullptr, command.target.k);
}

// For an index that stores no vectors.
std::vector<int64_t> true_ids(const Context& context, int32_t metric, int64_t k,
                              const Vectors& base, const std::vector<int64_t>& ids,
                              const Vectors& queries) {
  ProgressBar bar;
  Hits hits(queries.count, k);
  context.knn(metric, base, queries, hits, bar.call());
  for (int64_t& id : hits.ids) {
    if (id >= 0 && !ids.empty()) id = ids[id];
  }
  return std::move(hits.ids);
}

}  // namespace

void run(const BuildCommand& command) {
  gpuann_index_options options = options_of(command);
  check_output(command.output, {command.base.path, command.row_ids.path, command.queries.path});
  const Context context(command.context);
  const Vectors base = read_base(command.base, most_rows(context, options));
  options.metric = metric_for(options.metric, base, command.base);
  const std::vector<int64_t> ids = read_row_ids(command.row_ids, base.count, options);
  TuningSample sample = read_sample(command, base.dimension);

  Index index = Index::create(context, base.dimension, options);
  const int64_t rows_to_train = std::max(index.info().min_training_rows,
                                         options.kind == GPUANN_KIND_AUTO ? kFewestRowsForAuto : 0);
  const bool too_few = base.count < rows_to_train;
  if (too_few) index = Index::create(context, base.dimension, as_flat(options));

  std::string times;
  concerning(command.base.name(), [&] {
    if (!index.info().trained) times = text("trained in ", decimal(train(index, base), 3), " s, ");
    times += text("added in ", decimal(add(index, base, ids), 3), " s");
  });
  std::string tuned;
  const bool codes_alone = index.info().vector_bytes == 0;
  if (!command.queries.path.empty()) {
    if (codes_alone) {
      sample.true_ids =
          true_ids(context, options.metric, command.target.k, base, ids, sample.queries);
    }
    tuned = tune(index, sample, command.target);
  }
  const std::string measured = codes_alone ? measure_held_out(context, index, base, ids) : "";
  index.save(command.output, GPUANN_FORMAT_NATIVE);

  note_remark(base);
  if (too_few) {
    note(text("training needs ", rows_to_train, " rows and there are ", base.count,
              ", so the index is exact"));
  }
  note(text("device: ", context.description()));
  note(text("index: ", index.description()));
  note(text("build: ", times));
  if (!tuned.empty()) note(tuned);
  if (codes_alone) note(measured);
  if (!too_few && options.kind != GPUANN_KIND_FLAT && options.probes != 0) {
    note("with --probes, searches do not check their recall unless they are given --recall");
  }
}

}  // namespace gpuann::cli
